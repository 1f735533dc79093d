//! Runs a test's body as a job of real processes, under a deadline.
//!
//! Each process is the test binary again, told to run just the current test. It passes over that
//! test's jobs until it comes to its own, runs the body, and exits. So a test's assertions belong
//! inside the bodies, and the code between its jobs must be cheap and do the same every time.

mod board;
#[cfg(target_os = "linux")]
mod signals;

pub use board::Board;
use rankwise_transport::Job;
#[cfg(target_os = "linux")]
pub use signals::under_signals;
use std::cell::Cell;
use std::io::Read;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// Far longer than any job should take, even on a busy machine.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// Tells a process which of its test's jobs it belongs to.
const JOB_INDEX: &str = "RANKWISE_TEST_JOB";
/// Leaves out the jobs of processes. ThreadSanitizer cannot see what another process has ordered.
const THREADS_ONLY: &str = "RANKWISE_TEST_THREADS_ONLY";
/// What a process prints when its body has returned. A test filter that matched nothing would
/// exit with 0 too.
const FINISHED: &str = "<the rank's body returned>";

thread_local! {
    static JOBS_SO_FAR: Cell<usize> = const { Cell::new(0) };
}

fn own_job() -> Option<usize> {
    std::env::var(JOB_INDEX).ok()?.parse().ok()
}

/// Runs `body`, which starts threads of its own, and aborts the test binary if it hangs. A process
/// that was started for one of the test's jobs skips it.
pub fn in_this_process(body: impl FnOnce()) {
    if own_job().is_some() {
        return;
    }
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let (_running, ended) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if ended.recv_timeout(DEADLINE) == Err(RecvTimeoutError::Timeout) {
            let text = format!("{test} hangs\n");
            // The test harness would capture `eprintln!`, and an abort would lose it.
            let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
            std::process::abort();
        }
    });
    body();
}

/// Runs `body` in each of `size` processes of one job. The test fails unless it returns in all,
/// except for the ranks in `doomed`, where it must not.
pub fn processes(size: usize, doomed: &[usize], body: impl FnOnce()) {
    job(size, None, doomed, body);
}

/// Like [`processes`], but each process takes itself to be on the host given for it. They find each
/// other by plain variables, and the hosts talk by TCP on loopback.
pub fn on_hosts(hosts: &[u32], doomed: &[usize], body: impl FnOnce()) {
    job(hosts.len(), Some(hosts), doomed, body);
}

/// The variables of each of the processes of a job on `hosts`.
pub fn plain_variables(hosts: &[u32]) -> impl Fn(usize) -> Vec<(&'static str, String)> {
    static JOBS: AtomicU32 = AtomicU32::new(0);
    // Linux takes all of 127.0.0.0/8 for loopback, so each process can have an address to itself.
    let host = std::net::Ipv4Addr::from_bits(127 << 24 | std::process::id());
    // Below the ports that the system hands out.
    let next = || 10_000 + JOBS.fetch_add(1, Relaxed) % 20_000;
    let mut addresses = std::iter::repeat_with(next).map(|port| format!("{host}:{port}"));
    let rendezvous = addresses.find(|address| std::net::TcpListener::bind(address).is_ok());
    let rendezvous = rendezvous.expect("the search goes on until a port is free");
    move |rank| {
        vec![
            ("RANKWISE_RANK", rank.to_string()),
            ("RANKWISE_SIZE", hosts.len().to_string()),
            ("RANKWISE_HOST", hosts[rank].to_string()),
            ("RANKWISE_RENDEZVOUS", rendezvous.clone()),
            ("RANKWISE_SECRET", format!("a secret for the test job at {rendezvous}")),
            ("RANKWISE_INTERFACE", "127.0.0.1".into()),
        ]
    }
}

fn job(size: usize, hosts: Option<&[u32]>, doomed: &[usize], body: impl FnOnce()) {
    let index = JOBS_SO_FAR.replace(JOBS_SO_FAR.get() + 1);
    match own_job() {
        None if std::env::var_os(THREADS_ONLY).is_some() => {}
        None => supervise(index, size, hosts, doomed),
        Some(own) if own == index => {
            body();
            println!("{FINISHED}");
            std::process::exit(0);
        }
        Some(_) => {}
    }
}

/// In a body of [`processes`], a command that runs the same body again in a child of this rank.
pub fn same_body() -> Command {
    assert!(own_job().is_some(), "this process is not a rank");
    let mut command = Command::new(std::env::current_exe().expect("the test binary has a path"));
    command.args(std::env::args_os().skip(1));
    command
}

/// Polls until `holds` does, and panics at the deadline.
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE, "waited in vain for: {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Ends its process if the test fails first.
struct Rank(Child);

impl Drop for Rank {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[cfg_attr(not(target_os = "linux"), allow(unused, reason = "no job can be made there"))]
fn supervise(index: usize, size: usize, hosts: Option<&[u32]>, doomed: &[usize]) {
    let plain = hosts.map(plain_variables);
    let job = Job::create(size).expect("a job can be made");
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let start = |rank| {
        let (mut output, writer) = std::io::pipe().expect("a pipe can be made");
        let child = Command::new(std::env::current_exe().expect("the test binary has a path"))
            .args([&test, "--exact", "--nocapture", "--include-ignored", "--test-threads=1"])
            .envs(plain.as_ref().map_or_else(|| job.environment(rank), |plain| plain(rank)))
            .env(JOB_INDEX, index.to_string())
            .env(board::SUPERVISOR, std::process::id().to_string())
            .stdin(Stdio::null())
            .stdout(writer.try_clone().expect("a pipe can be shared"))
            .stderr(writer)
            .spawn();
        let reader = std::thread::spawn(move || {
            let mut bytes = Vec::new();
            output.read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned())
        });
        (Rank(child.expect("the test binary starts")), reader)
    };
    let (mut ranks, readers): (Vec<_>, Vec<_>) = (0..size).map(start).unzip();

    let (mut statuses, started) = (vec![None::<ExitStatus>; size], Instant::now());
    while statuses.contains(&None) && started.elapsed() < DEADLINE {
        std::thread::sleep(Duration::from_millis(1));
        for (rank, status) in statuses.iter_mut().enumerate().filter(|(_, status)| status.is_none())
        {
            *status = ranks[rank].0.try_wait().expect("a child can be waited for");
            status.inspect(|&status| job.record_exit(rank, status));
        }
    }
    drop(ranks);

    let mut faults = String::new();
    for (rank, (status, reader)) in statuses.into_iter().zip(readers).enumerate() {
        let output = reader.join().expect("reading does not panic").expect("a pipe can be read");
        // A failing rank may quote the output of a child, so the words alone are not enough.
        let returned = status.is_some_and(|status| status.success()) && output.contains(FINISHED);
        if status.is_none() || returned == doomed.contains(&rank) {
            let ending = status.map_or("hangs".into(), |status| format!("ended with {status}"));
            faults += &format!("--- rank {rank} of {size} {ending}\n{output}\n");
        }
    }
    assert!(faults.is_empty(), "job {index} of this test failed\n{faults}");
}
