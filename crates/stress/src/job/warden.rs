//! The process that runs one job, and looks for hangs, orphans and left-over files.
//!
//! Every process that loses its parent falls to the warden. Every place where a file might be put
//! is one of the warden's own.

use super::report::PIPE_VARIABLE;
use super::{Event, Order, Role, Transcript, Transport};
use anyhow::Result;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

/// A job that is silent for this long hangs.
const PATIENCE: Duration = Duration::from_secs(30);
/// A longer gap between two looks is a pause of the whole machine, and does not count.
const LOOK: Duration = Duration::from_millis(100);
/// Another's launcher may end before the helpers that it has told to.
const MPI_GRACE: Duration = Duration::from_secs(2);

enum Tidings {
    Event(Event),
    Ended(Pid, ExitStatus),
    /// No child is left.
    Alone,
    /// No rank can say more.
    Silence,
}

/// Runs the job, and prints its transcript.
pub fn ward(order: &Order) -> Result<()> {
    process::set_child_subreaper(Some(process::getpid()))?;
    let (folder, shm) = (tempfile::tempdir()?, SharedMemory::watch());
    let (reports, pipe) = io::pipe()?;
    let (commands, job) = order.commands()?;
    let mut started = Vec::new();
    for mut command in commands {
        command.env(PIPE_VARIABLE, format!("/proc/{}/fd/{}", std::process::id(), pipe.as_raw_fd()));
        command.envs(["HOME", "TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name, folder.path())));
        if let Role::Fault(scenario) = &order.role {
            command.envs(scenario.variables(&order.setup));
        }
        if let Role::Soak(_) = order.role {
            // What each thread keeps of its freed blocks counts as in use, and slowly grows.
            command.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
        }
        // A backtrace costs more than all the rest of a job.
        command.env("RUST_BACKTRACE", "0");
        command.current_dir(&folder).stdin(Stdio::null()).stdout(io::stderr());
        started.push(Pid::from_child(&command.spawn()?));
    }
    let (sender, tidings) = mpsc::channel();
    listen(reports, sender);

    let mut transcript = Transcript::default();
    let (mut pipe, mut stopped, mut idle) = (Some(pipe), Vec::<Stopped>::new(), Duration::ZERO);
    let grace = if order.setup.transport == Transport::Mpi { MPI_GRACE } else { Duration::ZERO };
    loop {
        let (look, soonest) = (Instant::now(), stopped.iter().map(|stopped| stopped.due).min());
        let rest = soonest.map_or(LOOK, |due| due.saturating_duration_since(look).min(LOOK));
        match tidings.recv_timeout(rest) {
            Ok(Tidings::Event(event)) => {
                stopped.extend(Stopped::by(&event));
                transcript.events.push(event);
                idle = Duration::ZERO;
            }
            Ok(Tidings::Ended(child, status)) => {
                if let Some(rank) = started.iter().position(|&own| own == child) {
                    job.iter().for_each(|job| job.record_exit(rank, status));
                    transcript.successes.push(status.success());
                    idle = Duration::ZERO;
                }
            }
            Ok(Tidings::Alone) => drop(pipe.take()),
            Ok(Tidings::Silence) => break,
            Err(_) => idle += look.elapsed().min(2 * LOOK),
        }
        stopped.retain_mut(Stopped::is_still_owed);
        let list = match transcript.successes.len() == started.len() {
            true if idle >= grace => &mut transcript.orphans,
            false if idle > PATIENCE => &mut transcript.hung,
            _ => continue,
        };
        // Those that are found again are still dying.
        let living = end_descendants();
        if list.is_empty() {
            *list = living;
        }
    }
    let mut files = [names(folder.path())?, shm.new_files()].concat();
    // MPICH does not remove its own when its launcher kills the job.
    files.retain(|file| !file.to_string_lossy().starts_with("/dev/shm/mpich_shm_"));
    transcript.files = files.iter().map(|file| file.display().to_string()).collect();
    Ok(io::stdout().write_all(&serde_json::to_vec(&transcript)?)?)
}

fn listen(reports: io::PipeReader, sender: Sender<Tidings>) {
    let reaper = sender.clone();
    thread::spawn(move || {
        while let Ok(Some((child, status))) =
            rustix::io::retry_on_intr(|| process::wait(WaitOptions::empty()))
        {
            let _ = reaper.send(Tidings::Ended(child, ExitStatus::from_raw(status.as_raw())));
        }
        reaper.send(Tidings::Alone)
    });
    thread::spawn(move || {
        for line in BufReader::new(reports).lines().map_while(Result::ok) {
            let event = serde_json::from_str(&line).unwrap_or(Event::Wrong(line));
            let _ = sender.send(Tidings::Event(event));
        }
        sender.send(Tidings::Silence)
    });
}

/// A process that has stopped, or is about to.
struct Stopped {
    process: Pid,
    handle: OwnedFd,
    due: Instant,
    signal: Signal,
}

impl Stopped {
    fn by(event: &Event) -> Option<Self> {
        let &Event::Stopping { process, milliseconds, kill } = event else { return None };
        let (process, due) =
            (Pid::from_raw(process)?, Instant::now() + Duration::from_millis(milliseconds));
        let handle = process::pidfd_open(process, PidfdFlags::empty()).ok()?;
        Some(Self { process, handle, due, signal: if kill { Signal::KILL } else { Signal::CONT } })
    }

    /// Sends the signal if it is due.
    fn is_still_owed(&mut self) -> bool {
        if Instant::now() < self.due {
            return true;
        }
        let stopped = state(self.process) == Some('T');
        let alive = process::pidfd_send_signal(&self.handle, self.signal).is_ok();
        // A process that is resumed before it has stopped would stay stopped for good.
        self.due = Instant::now() + LOOK / 10;
        alive && !stopped && self.signal == Signal::CONT
    }
}

fn state(process: Pid) -> Option<char> {
    fs::read_to_string(format!("/proc/{process}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

/// Kills the living processes under this one, and says what their threads were doing.
fn end_descendants() -> Vec<String> {
    let threads =
        |process: Pid| names(Path::new(&format!("/proc/{process}/task"))).unwrap_or_default();
    let read = |thread: &Path, file| fs::read_to_string(thread.join(file)).unwrap_or_default();
    let (mut family, mut next) = (vec![process::getpid()], 0);
    while let Some(&parent) = family.get(next) {
        for children in threads(parent).iter().map(|thread| read(thread, "children")) {
            family.extend(
                children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)),
            );
        }
        next += 1;
    }
    let describe = |&process: &Pid| {
        let state = state(process).filter(|&state| !"ZX".contains(state))?;
        let doing = |thread: &PathBuf| {
            format!("{} in {}", read(thread, "comm").trim(), read(thread, "wchan"))
        };
        Some(format!(
            "{process} ({state}): {}",
            Vec::from_iter(threads(process).iter().map(doing)).join(", ")
        ))
    };
    let living = family[1..].iter().filter_map(describe).collect();
    family[1..].iter().for_each(|&process| _ = process::kill_process(process, Signal::KILL));
    living
}

fn names(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// `/dev/shm`: the warden's own if it may mount one, or else the files that were there before.
struct SharedMemory(Option<Vec<PathBuf>>);

impl SharedMemory {
    const PATH: &str = "/dev/shm";

    fn watch() -> Self {
        use rustix::mount::{MountFlags, MountPropagationFlags as Flags, mount, mount_change};
        // SAFETY: no other thread has started, and the descriptors stay as they are.
        let own = unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNS) }
            .and_then(|()| mount_change("/", Flags::PRIVATE | Flags::REC))
            .and_then(|()| mount("none", Self::PATH, "tmpfs", MountFlags::empty(), None));
        Self(own.is_err().then(|| names(Self::PATH.as_ref()).unwrap_or_default()))
    }

    /// Among other programs' files, only a name can tell.
    fn new_files(&self) -> Vec<PathBuf> {
        let mut files = names(Self::PATH.as_ref()).unwrap_or_default();
        if let Some(before) = &self.0 {
            files.retain(|file| {
                !before.contains(file) && file.to_string_lossy().contains("rankwise")
            });
        }
        files
    }
}
