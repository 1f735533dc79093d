//! Finds and signals every process of a job, wherever it has moved.
//!
//! The *family* of a supervisor is its descendants and the members of its session. While it lives
//! it adopts orphans, so nothing escapes the first kind; once it is dead, the second kind remains.
//! This reads all of `/proc`, which a job that ends by itself never needs.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// Sends `signal` once to each process of the family. Says whether there was any to send it to.
pub fn signal_all(supervisor: Pid, signal: Signal) -> bool {
    let mut reached = false;
    // A signal to a whole group also catches a child that was forked after the scan.
    for group in groups(supervisor.as_raw(), scan()) {
        reached |= killpg(Pid::from_raw(group), signal).is_ok();
    }
    reached
}

/// Kills the family, and returns when only zombies and other users' processes are left of it.
pub fn kill_all(supervisor: Pid) {
    let mut pause = Duration::from_millis(1);
    while signal_all(supervisor, Signal::SIGKILL) {
        rankwise_transport::platform::pause(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

#[derive(Debug, PartialEq)]
struct Process {
    id: i32,
    parent: i32,
    group: i32,
    session: i32,
    alive: bool,
}

impl Process {
    /// Reads the content of `/proc/<id>/stat`.
    fn parse(stat: &str) -> Option<Self> {
        // The name between the brackets may hold anything, spaces and brackets included.
        let (id, rest) = stat.split_once(" (")?;
        let fields: Vec<_> = rest.rsplit_once(") ")?.1.split(' ').collect();
        let number = |index: usize| fields.get(index)?.parse::<i32>().ok();
        let threads = number(17)?;
        Some(Self {
            id: id.parse().ok()?,
            parent: number(1)?,
            group: number(2)?,
            session: number(3)?,
            // The state is that of the main thread, which others may outlive.
            alive: !matches!(fields[0], "Z" | "X") || threads > 1,
        })
    }
}

/// The processes of this host, less those that vanish as they are read.
fn scan() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok())
        .filter_map(|id| fs::read(format!("/proc/{id}/stat")).ok())
        .filter_map(|stat| Process::parse(&String::from_utf8_lossy(&stat)))
        .collect()
}

/// The process groups that have a living member of the family in them.
fn groups(supervisor: i32, processes: Vec<Process>) -> BTreeSet<i32> {
    let mut family = Vec::new();
    let mut children_of = HashMap::<i32, Vec<Process>>::new();
    for process in processes {
        if process.session == supervisor {
            family.push(process);
        } else {
            children_of.entry(process.parent).or_default().push(process);
        }
    }
    let mut groups = BTreeSet::new();
    while let Some(process) = family.pop() {
        family.extend(children_of.remove(&process.id).unwrap_or_default());
        if process.alive && process.group != supervisor {
            groups.insert(process.group);
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(id: i32, parent: i32, group: i32, session: i32) -> Process {
        Process { id, parent, group, session, alive: true }
    }

    #[test]
    fn a_name_may_look_like_fields() {
        let stat = "12 (a) Z 1 (b) S 10 11 9 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 1 0 77";
        assert_eq!(Process::parse(stat), Some(process(12, 10, 11, 9)));
    }

    #[test]
    fn a_zombie_lives_while_it_has_threads() {
        let alive = |threads| {
            let stat = format!("12 (a) Z 10 11 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 77");
            Process::parse(&stat).unwrap().alive
        };
        assert_eq!((alive(1), alive(2)), (false, true));
    }

    #[test]
    fn the_family_is_the_session_and_all_below_it() {
        let processes = vec![
            process(9, 5, 9, 5),     // the launcher
            process(8, 9, 8, 5),     // a child that the launcher already had
            process(10, 9, 10, 10),  // the supervisor
            process(11, 10, 11, 10), // a rank
            process(12, 11, 12, 12), // its child, in a new session
            process(13, 12, 13, 12), // and that one's child
            process(14, 1, 14, 10),  // an orphan
            Process { alive: false, ..process(15, 10, 15, 10) },
        ];
        assert_eq!(groups(10, processes), BTreeSet::from([11, 12, 13, 14]));
    }
}
