//! A rank's side of a job.

use super::control::{self, Control, LastWords, MASK_WORDS, Vitals};
use super::file::MemoryFile;
use super::lifeline::Holder;
use super::{JOB_VARIABLE, RANK_VARIABLE, SIZE_VARIABLE};
use crate::MAX_RANKS;
use crate::departure::Departure;
use crate::host::Census;
use crate::joining::JoinError;
use crate::launch::ancestry;
use crate::segment::Ticket;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use std::fs::{self, File};
use std::io;
use std::mem::ManuallyDrop;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::{Duration, Instant};

/// How long the news of a death is held back for the launcher to add the cause.
const INQUEST: Duration = Duration::from_millis(25);
/// The status of a Rust program that panicked.
const PANICKED: i32 = 101;

/// This process's place in a job. By default it is kept until the process ends.
pub(crate) struct Membership {
    /// The kernel writes the lifeline when its holder ends, so it must stay mapped till then.
    file: ManuallyDrop<MemoryFile>,
    holder: Option<Holder>,
    ends_when_dropped: bool,
    rank: usize,
    size: usize,
}

impl Drop for Membership {
    fn drop(&mut self) {
        let holder = self.holder.take();
        if !self.ends_when_dropped || self.file.is_inherited() {
            // A forked child has no such thread, and must not touch its handle.
            return std::mem::forget(holder);
        }
        holder.into_iter().for_each(Holder::release);
        // SAFETY: nothing uses it after this.
        unsafe { ManuallyDrop::drop(&mut self.file) };
    }
}

fn variable<T>(name: &'static str, parse: impl Fn(&str) -> Option<T>) -> Result<T, JoinError> {
    let value = std::env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
    parse(value.trim()).ok_or(JoinError::Variable { name, value })
}

/// Opens the launcher's file, and makes sure that it is the job's before anything is mapped.
fn open(address: &str, size: usize) -> Result<MemoryFile, JoinError> {
    let parse = |text: &str| {
        let (launcher, rest) = text.split_once(':')?;
        let (descriptor, token) = rest.split_once(':')?;
        Some((launcher.parse().ok()?, descriptor.parse::<u32>().ok()?, token.parse::<u64>().ok()?))
    };
    let garbled = || JoinError::Variable { name: JOB_VARIABLE, value: address.into() };
    let (launcher, descriptor, token) = parse(address).ok_or_else(garbled)?;
    let unreachable = |cause| JoinError::Unreachable { launcher, cause };
    let ended = || unreachable(io::Error::other("that job has ended"));
    let path = format!("/proc/{launcher}/fd/{descriptor}");
    if !fs::read_link(&path).map_err(unreachable)?.to_string_lossy().starts_with("/memfd:rankwise")
    {
        return Err(ended());
    }
    let file = File::options().read(true).write(true).open(path).map_err(unreachable)?;
    let word = |offset: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes, offset as u64).map(|()| u64::from_ne_bytes(bytes))
    };
    if word(std::mem::offset_of!(Control, token))? != token {
        return Err(ended());
    }
    if word(std::mem::offset_of!(Control, version))? != control::version() {
        return Err(JoinError::Version);
    }
    let file = MemoryFile::open(file.into(), control::head_bytes(size))?;
    if file.control().size.load(Relaxed) as usize != size {
        return Err(JoinError::Variable { name: SIZE_VARIABLE, value: size.to_string() });
    }
    Ok(file)
}

/// The rank and the size that the environment names.
fn place() -> Result<(usize, usize), JoinError> {
    let number = |text: &str| text.parse::<usize>().ok();
    let size = variable(SIZE_VARIABLE, |text| number(text).filter(|&size| size <= MAX_RANKS))?;
    let rank = variable(RANK_VARIABLE, |text| number(text).filter(|&rank| rank < size))?;
    Ok((rank, size))
}

/// The job's file, this process's rank and the job's size, without taking the rank's place.
pub(crate) fn visit() -> Option<(MemoryFile, usize, usize)> {
    let (rank, size) = place().ok()?;
    Some((open(&std::env::var(JOB_VARIABLE).ok()?, size).ok()?, rank, size))
}

impl Membership {
    /// Takes the place that the environment names. `None` if an ancestor holds it, or is to.
    pub fn join() -> Result<Option<Self>, JoinError> {
        let (rank, size) = place()?;
        let file = open(&variable(JOB_VARIABLE, |text| Some(text.to_owned()))?, size)?;
        if ancestry::has_prior_right(&[JOB_VARIABLE, RANK_VARIABLE]) {
            // SAFETY: the head was mapped for `size` ranks.
            unsafe { file.last_words(rank) }.deferred.store(true, Relaxed);
            return Ok(None);
        }
        Self::take(file, rank, size)
    }

    /// Takes a place in the job that a peer has made at `address`.
    pub fn enter(address: &str, rank: usize, size: usize) -> Result<Self, JoinError> {
        let file = open(address, size)?;
        // Root can open anyone's, and the address may have come from anyone.
        if File::from(file.descriptor().try_clone_to_owned()?).metadata()?.uid()
            != geteuid().as_raw()
        {
            return Err(JoinError::Refused("the job's memory belongs to another user".into()));
        }
        Self::take(file, rank, size)?.ok_or(JoinError::Taken { rank })
    }

    /// `None` if an ancestor holds the place.
    fn take(file: MemoryFile, rank: usize, size: usize) -> Result<Option<Self>, JoinError> {
        super::watch_forks();
        let vitals = &file.control().vitals[rank];
        match vitals.process_id.compare_exchange(0, std::process::id(), Relaxed, Relaxed) {
            Ok(_) => {}
            Err(holder) if ancestry::ancestors().any(|process| process == holder) => {
                return Ok(None);
            }
            Err(_) => return Err(JoinError::Taken { rank }),
        }
        // SAFETY: the file is dropped only after the holder has been released.
        let holder = Some(unsafe { vitals.lifeline.hold() }?);
        let file = ManuallyDrop::new(file);
        let membership = Self { file, holder, ends_when_dropped: false, rank, size };
        membership.count_cores()?;
        Ok(Some(membership))
    }

    /// For a process that goes on after the job: to its peers it then counts as ended.
    pub fn until_dropped(mut self) -> Self {
        self.ends_when_dropped = true;
        self
    }

    /// The job has the cores that any of its processes may use. One process's own mask says little,
    /// since launchers bind each to a share.
    fn count_cores(&self) -> io::Result<()> {
        let (control, allowed) = (self.file.control(), rustix::thread::sched_getaffinity(None)?);
        for word in 0..MASK_WORDS {
            let bits = (0..64).filter(|bit| allowed.is_set(64 * word + bit));
            control.affinity[word].fetch_or(bits.map(|bit| 1 << bit).sum(), AcqRel);
        }
        // A read-modify-write sees the latest mask, so the last process to join counts them all.
        let cores: u32 = control.affinity.iter().map(|w| w.fetch_or(0, AcqRel).count_ones()).sum();
        control.census.cores.fetch_max(cores.min(control.core_limit.load(Relaxed)), Relaxed);
        Ok(())
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn file(&self) -> &MemoryFile {
        &self.file
    }

    pub fn world(&self) -> Ticket {
        Ticket(self.file.control().world.load(Relaxed))
    }

    #[inline]
    pub fn census(&self) -> &Census {
        &self.file.control().census
    }

    fn last_words(&self, rank: usize) -> &LastWords {
        assert!(rank < self.size);
        // SAFETY: the head was mapped for `size` ranks.
        unsafe { self.file.last_words(rank) }
    }

    /// Known only to those who can read the job's memory.
    pub fn secret(&self) -> [u8; 32] {
        bytemuck::cast(self.file.control().secret.each_ref().map(|word| word.load(Relaxed)))
    }

    /// Leaves `card` for the other processes, and waits for theirs.
    pub fn swap_cards(&self, card: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        self.last_words(self.rank).card.write_bytes(card);
        let card_of = |rank| {
            let mut waiter = crate::wait::Waiter::new();
            loop {
                let death = self.death(rank);
                match (self.last_words(rank).card.read_bytes(), death) {
                    (Some(card), _) => return Ok(card),
                    (None, Some(death)) => {
                        let how = death.failure().unwrap_or_else(|| "finished".into());
                        return Err(format!("rank {rank} {how} before it joined"));
                    }
                    (None, None) => waiter.doze(),
                }
            }
        };
        (0..self.size).map(card_of).collect()
    }

    pub fn note_panic(&self, text: &str) {
        self.last_words(self.rank).panic.write(text);
    }

    /// Whether there is a launcher to tell.
    pub fn note_wait(&self, text: &str) -> bool {
        self.last_words(self.rank).long_wait.write(text);
        let launcher = Pid::from_raw(self.file.control().launcher.load(Relaxed) as i32);
        launcher.is_some_and(|launcher| kill_process(launcher, Signal::URG).is_ok())
    }

    /// Keeps the first error only.
    pub fn note_error(&self, text: &str, culprit: Option<usize>) {
        let words = self.last_words(self.rank);
        let blames = culprit.unwrap_or(self.rank) as u32 + 1;
        if words.blames.compare_exchange(0, blames, Relaxed, Relaxed).is_ok() {
            words.error.write(text);
        }
    }

    fn vitals(&self, rank: usize) -> &Vitals {
        &self.file.control().vitals[rank]
    }

    /// The lifeline outranks the launcher, whose child may be a wrapper round the real process.
    pub fn is_dead(&self, rank: usize) -> bool {
        let vitals = self.vitals(rank);
        vitals.lifeline.is_cut().unwrap_or_else(|| vitals.exit.load(Acquire) != 0)
    }

    /// The status of a dead process, if the launcher learns it soon enough.
    fn inquest(&self, rank: usize) -> Option<ExitStatus> {
        let (exit, start) = (&self.vitals(rank).exit, Instant::now());
        while exit.load(Relaxed) == 0 && start.elapsed() < INQUEST {
            crate::platform::pause(Duration::from_millis(1));
        }
        let word = exit.compare_exchange(0, Vitals::UNEXPLAINED, Acquire, Acquire).err()?;
        (word & Vitals::EXITED != 0).then(|| ExitStatus::from_raw((word ^ Vitals::EXITED) as i32))
    }

    /// How the process `rank` ended, if it has.
    pub fn death(&self, rank: usize) -> Option<Departure> {
        if !self.is_dead(rank) {
            return None;
        }
        let ending = self.inquest(rank).map(|status| (status.code(), status.signal()));
        Some(Departure::Failed(match (ending, self.last_words(rank).panic.read()) {
            (Some((Some(0), _)), _) => return Some(Departure::Finished),
            (Some((Some(PANICKED), _) | (_, Some(libc::SIGABRT))), Some(panic)) => panic,
            (Some((Some(code), _)), _) => format!("exited with status {code}"),
            (Some((_, Some(signal))), _) => {
                let cause = self.last_words(rank).kill.read().unwrap_or_default();
                format!("was killed by {}{cause}", super::signal_name(signal))
            }
            (_, panic) => {
                let clue = panic.map(|panic| format!("; earlier it {panic}"));
                return Some(Departure::Vanished(clue.unwrap_or_default()));
            }
        }))
    }
}
