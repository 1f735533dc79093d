//! Starts the test binary again as a rank, with nothing but the variables that a test gives it.

use rankwise_testkit::{DEADLINE, under_signals, wait_until};
use rankwise_transport::launch::{self, Launch, PIECE_BYTES};
use std::error::Error;
use std::io::Read;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

/// What a rank does: see `act`.
const ACT: &str = "ACT";
const OUTCOME: &str = "\noutcome: ";

pub const SECRET: &str = "RANKWISE_SECRET=correct-horse-battery-staple";

/// Runs `body`, unless this process is one of the ranks that it started.
pub fn test(body: impl FnOnce()) {
    let Ok(part) = std::env::var(ACT) else { return body() };
    println!("{OUTCOME}{}", act(&part).unwrap_or_else(|error| format!("error: {error}")));
    std::process::exit(0);
}

fn act(part: &str) -> Result<String, Box<dyn Error>> {
    if let Some(variables) = part.strip_prefix("launch:") {
        return Ok(descendant(&(variables.replace(',', " ") + " RANKWISE_WRAPPED=1")));
    }
    if part == "meet-under-signals" {
        return under_signals(|| act("meet"));
    }
    let Some(launch) = launch::detect()? else { return Ok("alone".into()) };
    let Launch { rank, size, launcher, is_mpi, on_one_host, .. } = launch;
    if part == "detect" {
        let mpi = if is_mpi { ", MPI" } else { "" };
        let host = if on_one_host { ", one host" } else { "" };
        return Ok(format!("{rank} of {size} by {launcher}{mpi}{host}"));
    }
    let mut meeting = launch.meet()?;
    if part == "vanish" {
        std::process::exit(0);
    }
    for length in [0, 1, 255, PIECE_BYTES] {
        let piece = |rank| (0..length).map(|at| (at * 7 + rank) as u8).collect::<Vec<_>>();
        let expected: Vec<_> = (0..size).map(piece).collect();
        assert_eq!(meeting.exchange.all_gather(&piece(rank))?, expected);
    }
    Ok(match part {
        "spawn" => descendant("ACT=meet"),
        "spawn-launcher" => descendant("ACT=detect RANK=1 WORLD_SIZE=5 TORCHELASTIC_RUN_ID=x"),
        "again" => format!("{:?}", launch::detect()?),
        _ => format!("met by {:?} with {:02x?}", meeting.route, meeting.secret),
    })
}

/// The outcome of a grandchild that inherits this process's variables.
fn descendant(variables: &str) -> String {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#""$@"; true"#, "sh"]).args(std::env::args_os());
    Rank::start(shell.envs(pairs(variables))).outcome()
}

/// `NAME=value` words, in which `·` stands for a space.
fn pairs(variables: &str) -> impl Iterator<Item = (&str, String)> {
    let pairs = variables.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(name, value)| (name, value.replace('·', " ")))
}

pub fn command(variables: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env_clear().env("HOME", "/nonexistent").env(ACT, "meet");
    command.env("RANKWISE_JOIN_TIMEOUT", (DEADLINE / 2).as_secs().to_string());
    command.envs(pairs(variables)).stdin(Stdio::null());
    command
}

/// Ends its process if the test fails first.
pub struct Rank(Child);

impl Rank {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    pub fn with(variables: &str) -> Self {
        Self::start(&mut command(variables))
    }

    pub fn outcome(mut self) -> String {
        wait_until("a rank to end", || self.0.try_wait().unwrap().is_some());
        let mut output = String::new();
        self.0.stdout.take().unwrap().read_to_string(&mut output).unwrap();
        output.split_once(OUTCOME).map_or("none", |(_, outcome)| outcome.trim()).into()
    }

    #[track_caller]
    pub fn fails_with(self, words: &str) {
        let outcome = self.outcome();
        assert!(outcome.starts_with("error: ") && outcome.contains(words), "{outcome}");
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Starts each of `ranks` with `variables`, in which `#` stands for its number.
pub fn start(ranks: impl IntoIterator<Item = usize>, variables: &str) -> Vec<Rank> {
    ranks.into_iter().map(|rank| Rank::with(&variables.replace('#', &rank.to_string()))).collect()
}

/// Checks that all met and have one secret, and gives their outcome.
#[track_caller]
pub fn all_meet(ranks: impl IntoIterator<Item = Rank>) -> String {
    let mut outcomes: Vec<_> = ranks.into_iter().map(Rank::outcome).collect();
    outcomes.dedup();
    assert!(outcomes.len() == 1 && outcomes[0].starts_with("met"), "{outcomes:#?}");
    outcomes.remove(0)
}

/// A number that no other test has while the listener lives, to name a job by.
pub fn reserve() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}
