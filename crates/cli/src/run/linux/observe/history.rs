//! The ranks' records, with what only the launcher knows: when each process ended.

use std::collections::BTreeMap;

use rankwise_transport::journal::{Record, WorldId};

/// A world, and a number in it.
pub type RankId = (WorldId, u32);

pub struct History {
    /// An unfinished call ends here when its process did.
    pub records: Vec<Record>,
    pub start: u64,
    /// From the start until the last rank exited.
    pub length: u64,
    /// The process of each rank that is not itself one of the job's processes.
    threads: BTreeMap<RankId, u32>,
}

pub fn id(record: &Record) -> RankId {
    (record.author.world, record.author.rank)
}

impl History {
    /// A process whose exit was not seen counts as having ended at `end`.
    pub fn new(mut records: Vec<Record>, start: u64, exits: &[Option<u64>], end: u64) -> Self {
        let exit = |process: usize| exits[process].unwrap_or(end);
        for record in &mut records {
            for call in &mut record.unfinished {
                call.end = exit(record.author.process as usize).max(call.start);
            }
        }
        let job = WorldId::of_job(exits.len());
        let threads = records.iter().filter(|record| record.author.world != job && exits.len() > 1);
        let threads = threads.map(|record| (id(record), record.author.process)).collect();
        let length = (0..exits.len()).map(exit).max().unwrap_or(end) - start;
        Self { records, start, length, threads }
    }

    /// As "rank 3". Each world counts from 0, so a thread is "rank 3 (in process 1)".
    pub fn name(&self, rank: RankId) -> String {
        match self.threads.get(&rank) {
            Some(process) => format!("rank {} (in process {process})", rank.1),
            None => format!("rank {}", rank.1),
        }
    }
}

/// Nanoseconds, to three figures or so.
pub fn duration(nanoseconds: u128) -> String {
    const UNITS: [&str; 4] = ["ns", "µs", "ms", "s"];
    let unit = (nanoseconds.max(1).ilog10() as usize / 3).min(UNITS.len() - 1);
    let number = nanoseconds as f64 / 1000f64.powi(unit as i32);
    let decimals =
        if unit == 0 { 0 } else { usize::from(number < 100.0) + usize::from(number < 10.0) };
    format!("{number:.decimals$} {}", UNITS[unit])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_duration_has_three_figures() {
        let shown =
            [0, 999, 1_234, 45_678_000, 123_456_789, 7_200_000_000_000].map(super::duration);
        assert_eq!(shown, ["0 ns", "999 ns", "1.23 µs", "45.7 ms", "123 ms", "7200 s"]);
    }
}
