//! `GFORTRAN_NUM_IMAGES`: with no launcher, the program forks its images and stands by.

use rankwise_transport::{Job, MAX_RANKS, launch, signal_name};
use rustix::process::{self, Pid, Signal, WaitOptions};
use std::error::Error;
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr::null_mut;

const VARIABLE: &str = "GFORTRAN_NUM_IMAGES";
/// Signals that end the job. The images get them too.
const ENDING: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
/// How long the other images have to end by themselves, after a crash or one of those.
const GRACE_SECONDS: u32 = 1;

fn wanted() -> Result<usize, String> {
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Some(1),
        text => text.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count)),
    }
    .ok_or_else(|| format!("{VARIABLE} must be a number from 1 to {MAX_RANKS}, not {value:?}"))
}

/// Returns in each image, with the environment that `rankwise run` would have given it.
pub fn multiply() -> Result<(), Box<dyn Error>> {
    if Job::has_launched_this_process() || launch::detect()?.is_some() {
        return Ok(());
    }
    let count = wanted()?;
    if count == 1 {
        return Ok(());
    }
    let (job, parent) = (Job::create(count)?, process::getpid());
    // Only the process that made the job can give its address.
    let environments: Vec<_> = (0..count).map(|image| job.environment(image)).collect();
    let signals = Signals::block();
    let mut images = Vec::new();
    for (image, environment) in environments.into_iter().enumerate() {
        // SAFETY: the program has yet to begin, so this is its only thread.
        match unsafe { libc::fork() } {
            -1 => return Err(format!("image {}: {}", image + 1, io::Error::last_os_error()).into()),
            0 => {
                signals.restore();
                return Ok(become_image(image, parent, environment)?);
            }
            child => images.push(Pid::from_raw(child)),
        }
    }
    let status = stand_by(&job, images, &signals);
    // SAFETY: `_exit` has no preconditions. This process has run none of the program.
    unsafe { libc::_exit(status) }
}

fn become_image(image: usize, parent: Pid, environment: Vec<(&str, String)>) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(parent) {
        return Err(io::Error::other("the job was killed"));
    }
    for (name, value) in environment {
        // SAFETY: a forked child has one thread.
        unsafe { std::env::set_var(name, value) };
    }
    if image > 0 {
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    }
    Ok(())
}

/// Waits for all the images. Gives 128 plus the first signal, or else the first status but 0.
fn stand_by(job: &Job, mut images: Vec<Option<Pid>>, signals: &Signals) -> i32 {
    let (mut first_signal, mut first_code, mut is_ending) = (None, None, false);
    while images.iter().any(Option::is_some) {
        let (signal, was_ending) = (signals.next(), is_ending);
        while let Ok(Some((child, status))) = process::wait(WaitOptions::NOHANG) {
            let Some(image) = images.iter().position(|&id| id == Some(child)) else { continue };
            let status = ExitStatus::from_raw(status.as_raw());
            images[image] = None;
            job.record_exit(image, status);
            first_code = first_code.or(status.code().filter(|&code| code != 0));
            if let Some(killer) = status.signal().filter(|_| !is_ending && signal == libc::SIGCHLD)
            {
                let (index, name) = (image + 1, signal_name(killer));
                let _ = writeln!(io::stderr(), "image {index} was killed by {name}");
                first_signal.get_or_insert(killer);
                // An image that is killed outright has failed, and the others may carry on.
                is_ending = killer != libc::SIGKILL;
            }
        }
        let passed = if signal == libc::SIGALRM { libc::SIGKILL } else { signal };
        if let Some(passed) = Signal::from_named_raw(passed).filter(|_| signal != libc::SIGCHLD) {
            first_signal.get_or_insert(signal);
            is_ending = true;
            for &image in images.iter().flatten() {
                let _ = process::kill_process(image, passed);
            }
        }
        if is_ending && !was_ending {
            // SAFETY: `alarm` has no preconditions.
            unsafe { libc::alarm(GRACE_SECONDS) };
        }
    }
    first_signal.map(|signal| 128 + signal).or(first_code).unwrap_or(0)
}

/// The signals that the parent waits for, and what the program had in their place.
struct Signals {
    awaited: libc::sigset_t,
    mask: libc::sigset_t,
    on_child: libc::sighandler_t,
}

impl Signals {
    fn block() -> Self {
        let (mut awaited, mut mask) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: each set and action is filled before it is read.
        unsafe {
            let is_heeded = |&signal: &i32| {
                let mut action = MaybeUninit::<libc::sigaction>::zeroed();
                libc::sigaction(signal, null_mut(), action.as_mut_ptr());
                action.assume_init().sa_sigaction != libc::SIG_IGN
            };
            libc::sigemptyset(awaited.as_mut_ptr());
            for signal in ENDING.into_iter().filter(is_heeded).chain([libc::SIGCHLD, libc::SIGALRM])
            {
                libc::sigaddset(awaited.as_mut_ptr(), signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, awaited.as_ptr(), mask.as_mut_ptr());
            // While this is ignored, children leave no status.
            let on_child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            Self { awaited: awaited.assume_init(), mask: mask.assume_init(), on_child }
        }
    }

    fn restore(&self) {
        // SAFETY: both are as the system gave them.
        unsafe {
            libc::signal(libc::SIGCHLD, self.on_child);
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.mask, null_mut());
        }
    }

    fn next(&self) -> i32 {
        let mut signal = libc::SIGCHLD;
        // SAFETY: the set is filled.
        unsafe { libc::sigwait(&raw const self.awaited, &raw mut signal) };
        signal
    }
}
