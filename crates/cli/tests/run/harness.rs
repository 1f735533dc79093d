//! Starts launchers, waits for them with a deadline, and checks that they leave nothing behind.
//!
//! Each job runs in a directory of its own. Ranks and tests signal each other through files in it,
//! and a process belongs to the job if that is its working directory.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

pub const RANKWISE: &str = env!("CARGO_BIN_EXE_rankwise");

const DEADLINE: Duration = Duration::from_secs(60);

/// What every script can use. `idle` outlasts the deadline, and lets traps run.
const PRELUDE: &str = r#"
rank=$RANKWISE_RANK
await() { until [ -e "$1" ]; do sleep 0.01; done; }
idle() { while :; do sleep 600 & wait $!; done; }
"#;

/// Waits until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A job that has not started yet. Its stdout and stderr go to files unless the test says otherwise.
pub struct Setup {
    command: Command,
    directory: TempDir,
}

/// `rankwise run OPTIONS`, with the options split at spaces.
pub fn run(options: &str) -> Setup {
    Setup::new(RANKWISE).arg("run").args(options.split_whitespace())
}

/// Like [`run`], from a shell command line in which `"$@"` stands for the launcher.
pub fn run_within(shell_line: &str, options: &str) -> Setup {
    Setup::new("sh")
        .args(["-c", shell_line, "sh", RANKWISE, "run"])
        .args(options.split_whitespace())
}

impl Setup {
    fn new(program: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let file = |name| File::create(directory.path().join(name)).unwrap();
        let mut command = Command::new(program);
        command.current_dir(&directory).env_remove("OMP_NUM_THREADS");
        command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr"));
        Self { command, directory }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.with(|command| command.args(args))
    }

    pub fn script(self, script: &str) -> Self {
        self.args(["sh", "-c", &format!("{PRELUDE}{script}")])
    }

    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    pub fn start(mut self) -> Job {
        Job { launcher: self.command.spawn().unwrap(), directory: self.directory }
    }

    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.start().finish()
    }
}

pub struct Job {
    pub launcher: Child,
    directory: TempDir,
}

impl Job {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.launcher.id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.directory.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(file)).unwrap_or_default()).into_owned()
    }

    /// Releases the scripts that `await` this file.
    pub fn touch(&self, file: &str) {
        File::create(self.path(file)).unwrap();
    }

    /// Waits until `file` holds `text` at least `times` times.
    #[track_caller]
    pub fn await_text(&self, file: &str, text: &str, times: usize) {
        eventually(text, || (self.read(file).matches(text).count() >= times).then_some(()));
    }

    /// The job's living processes, the launcher's own included.
    pub fn processes(&self) -> Vec<Pid> {
        let directory = self.directory.path().canonicalize().unwrap();
        let entries = fs::read_dir("/proc").unwrap().flatten();
        entries
            .filter(|entry| fs::read_link(entry.path().join("cwd")).is_ok_and(|d| d == directory))
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
            .collect()
    }

    /// Waits until exactly `count` of the job's processes are stopped.
    #[track_caller]
    pub fn await_stopped(&self, count: usize) {
        let is_stopped =
            |&pid: &Pid| status_field(pid, "State").is_some_and(|s| s.starts_with('T'));
        let stopped = || self.processes().into_iter().filter(is_stopped).count();
        eventually("processes to stop or resume", || (stopped() == count).then_some(()));
    }

    /// The launcher's only child.
    pub fn supervisor(&self) -> Pid {
        let is_child = |&pid: &Pid| status_field(pid, "PPid") == Some(self.pid().to_string());
        eventually("the supervisor", || self.processes().into_iter().find(is_child))
    }

    /// Waits for the launcher, which must be the last of the job to go unless it was killed.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.wait()
    }

    /// The same, but the job's files can still be read.
    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        let status = eventually("the launcher's exit", || self.launcher.try_wait().unwrap());
        if status.code().is_none() {
            eventually("the job's end", || self.processes().is_empty().then_some(()));
        }
        assert_eq!(self.processes(), [], "processes were left behind");
        let bytes = fs::read(self.path("stdout")).unwrap();
        Outcome { status, bytes, stdout: self.read("stdout"), stderr: self.read("stderr") }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!(
                "stdout: {:.2000}\nstderr: {:.2000}",
                self.read("stdout"),
                self.read("stderr")
            );
        }
        for pid in self.processes() {
            let _ = kill(pid, Signal::SIGKILL);
        }
        let _ = self.launcher.wait();
    }
}

/// One field of `/proc/<pid>/status`, if the process still exists.
pub fn status_field(pid: Pid, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

pub struct Outcome {
    pub status: ExitStatus,
    /// Stdout as it was written.
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status.code(), Some(status), "stderr: {}", self.stderr);
        self
    }

    /// The launcher's message, which must be its only one and must follow all the ranks' lines.
    #[track_caller]
    pub fn last_word(&self) -> &str {
        let (before, message) = self.stderr.split_once("rankwise: ").expect(&self.stderr);
        assert!(before.is_empty() || before.ends_with('\n'), "{}", self.stderr);
        assert!(!message.contains("rankwise: ") && !message.contains("\n["), "{}", self.stderr);
        message.strip_suffix('\n').unwrap()
    }
}

/// The lines of one rank, without their tags.
pub fn lines_of(text: &str, rank: usize) -> Vec<&str> {
    let tag = format!("[{rank}] ");
    text.lines().filter_map(|line| line.strip_prefix(&tag)).collect()
}

pub fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}
