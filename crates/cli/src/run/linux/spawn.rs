//! Starts the process of one rank.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, io};

use clap::ValueEnum;
use nix::errno::Errno;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;
use rankwise_transport::{Job, MAX_RANKS};

use super::cause::Verdict;
use super::output::Output;
use super::placement::Machine;
use crate::run::{Args, Transport};

/// What the ranks of a job have in common.
pub struct Spawner<'a> {
    args: &'a Args,
    machine: Machine,
    /// The user's soft and hard limits on descriptors. Programs that call `select` rely on them.
    descriptors: (rlim_t, rlim_t),
}

impl<'a> Spawner<'a> {
    /// Also raises this process's limit on descriptors, since it holds two for each rank.
    pub fn new(args: &'a Args) -> io::Result<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        // If this is refused the old limit may still do, and `start` will say so if not.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        Ok(Self { args, machine: Machine::detect(), descriptors: (soft, hard) })
    }

    /// How many ranks the job has.
    pub fn size(&self) -> usize {
        self.args.ranks.unwrap_or(self.machine.capacity().min(MAX_RANKS))
    }

    pub fn start(&self, rank: usize, job: &Job, output: &Output) -> Result<Pid, Verdict> {
        self.try_start(rank, job, output).map_err(|error| self.explain(rank, &error))
    }

    fn try_start(&self, rank: usize, job: &Job, output: &Output) -> io::Result<Pid> {
        let share = self.machine.share(self.size(), rank);
        let (stdout, stderr) = output.connect(rank)?;

        let mut command = Command::new(self.program());
        command.args(&self.args.command[1..]).envs(job.environment(rank));
        if let Some(transport) = self.args.transport.and_then(|choice| choice.to_possible_value()) {
            command.env(rankwise_transport::TRANSPORT_VARIABLE, transport.get_name());
        }
        command.stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() });
        command.stdout(stdout).stderr(stderr);
        // A wrapper script's `kill 0` then ends its own rank only.
        command.process_group(0);
        if env::var_os("OMP_NUM_THREADS").is_none() {
            command.env("OMP_NUM_THREADS", share.threads.to_string());
        }
        if let Some(Transport::Shm) = self.args.transport {
            command.env("RANKWISE_TRANSPORT", "shm");
        }

        let cpus = share.cpus.filter(|_| !self.args.no_bind).map(cpu_set).transpose()?;
        let (supervisor, descriptors) = (Pid::this(), self.descriptors);
        // SAFETY: `prepare` makes system calls only; it neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || Ok(prepare(supervisor, cpus.as_ref(), descriptors)?)) };

        // The supervisor reaps by process id, since it also has children that it did not start.
        Ok(Pid::from_raw(command.spawn()?.id().cast_signed()))
    }

    fn program(&self) -> &OsStr {
        &self.args.command[0]
    }

    /// Blames the host or else the program, with the exit statuses of a shell.
    fn explain(&self, rank: usize, error: &io::Error) -> Verdict {
        if let Some(shortage) = shortage(error) {
            let message = format!("cannot start rank {rank} of {}: {shortage}", self.size());
            return Verdict::new(1, message);
        }
        let program = self.program();
        let errno = error.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw);
        let (status, hint) = if errno == Errno::ENOENT { (127, hint(program)) } else { (126, "") };
        Verdict::new(status, format!("cannot run {program:?}: {}{hint}", errno.desc()))
    }
}

/// What the host has run out of, if that is why a process, thread or pipe could not be made.
pub fn shortage(error: &io::Error) -> Option<&'static str> {
    match Errno::from_raw(error.raw_os_error()?) {
        Errno::EMFILE => Some("too many open files (each rank takes two; see `ulimit -Hn`)"),
        Errno::ENFILE => Some("too many open files on this host"),
        Errno::EAGAIN => Some("too many processes (see `ulimit -u`)"),
        Errno::ENOMEM => Some("out of memory"),
        _ => None,
    }
}

/// Why a program that plainly exists was not found.
fn hint(program: &OsStr) -> &'static str {
    match (Path::new(program).is_file(), program.as_bytes().contains(&b'/')) {
        (false, _) => "",
        (true, false) => " (write ./ before a program in this directory)",
        (true, true) => " (the file exists, but its interpreter does not)",
    }
}

fn cpu_set(cpus: Vec<usize>) -> nix::Result<CpuSet> {
    let mut set = CpuSet::new();
    cpus.into_iter().try_for_each(|cpu| set.set(cpu))?;
    Ok(set)
}

/// Runs in the new process, between `fork` and `exec`.
fn prepare(
    supervisor: Pid,
    cpus: Option<&CpuSet>,
    (soft, hard): (rlim_t, rlim_t),
) -> nix::Result<()> {
    // The last resort, for when the launcher and the supervisor are killed together.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if Pid::parent() != supervisor {
        return Err(Errno::ESRCH);
    }
    // Some sandboxes forbid these two calls, and the rank can do without.
    if let Some(cpus) = cpus {
        let _ = sched_setaffinity(Pid::from_raw(0), cpus);
    }
    let _ = setrlimit(Resource::RLIMIT_NOFILE, soft, hard);
    SigSet::empty().thread_set_mask()
}
