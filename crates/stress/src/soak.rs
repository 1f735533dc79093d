//! Random programs for a long time, in worlds that last, with an eye on what each process holds.
//!
//! Buffers keep the largest size that any program has needed, and caches fill and are emptied. So the
//! programs repeat, the first cycle of them does not count, and what is compared is the least that a
//! process holds in whole cycles.

use crate::job::{Event, Launchers, Order, Role, Setup, Transport, report};
use crate::program;
use anyhow::{Result, ensure};
use rankwise::op;
use rustix::fs::{SeekFrom, seek};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::num::NonZero;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pace: Pace,
    /// Just these of threads, shm, hybrid and hosts
    #[arg(long, value_delimiter = ',')]
    only: Vec<Transport>,
    #[command(flatten)]
    launchers: Launchers,
}

#[derive(Clone, Copy, Debug, clap::Args, Serialize, Deserialize)]
pub struct Pace {
    /// How long it runs
    #[arg(long, default_value_t = 60.0)]
    minutes: f64,
    /// How many cores it may keep busy
    #[arg(long, default_value_t = 1.0)]
    cores: f64,
    /// That of the first program
    #[arg(long, default_value_t = 0)]
    seed: usize,
    /// After this many the programs repeat. Each world must have time for four cycles
    #[arg(long, default_value = "500")]
    cycle: NonZero<usize>,
}

/// What a figure may do.
#[derive(Clone, Copy)]
enum Allowance {
    /// Its least may not rise by more than this from each span of cycles to the next.
    Rise(u64),
    /// It may never pass this, for each rank of the process.
    Most(u64),
}

const FIGURES: [(&str, Allowance); 7] = [
    ("heap KiB", Allowance::Rise(128)),
    ("private KiB", Allowance::Rise(2048)),
    ("shared file KiB", Allowance::Rise(1024)),
    ("mappings", Allowance::Rise(2)),
    // Those of peers' arrays that have since been freed. A group's calls and its messages each let
    // go of theirs at about 300, which between hosts can take more than an hour to reach.
    ("empty mappings", Allowance::Most(620)),
    ("descriptors", Allowance::Rise(0)),
    ("threads", Allowance::Rise(0)),
];

const SHARED_FILE: &str = "/memfd:rankwise";

/// What a process holds between two programs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sample {
    process: usize,
    figures: [u64; FIGURES.len()],
}

/// What is in use. The rest goes back to the system, or the resident size would be that of the
/// largest program so far.
fn heap_bytes() -> usize {
    #[cfg(target_env = "gnu")]
    // SAFETY: they take no pointers.
    return unsafe {
        libc::malloc_trim(0);
        let heap = libc::mallinfo();
        (heap.uordblks + heap.hblkhd) as usize
    };
    #[cfg(not(target_env = "gnu"))]
    0
}

fn figures() -> Result<[u64; FIGURES.len()]> {
    let heap = heap_bytes() as u64 / 1024;
    let status = fs::read_to_string("/proc/self/status")?;
    let field = |name| {
        let value =
            status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        value.unwrap_or_default().parse::<u64>()
    };
    let descriptors =
        Vec::from_iter(fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.path()));
    let is_shared = |file: PathBuf| file.to_string_lossy().starts_with(SHARED_FILE);
    let file = descriptors.iter().find(|path| path.read_link().is_ok_and(is_shared));
    let file = file.map(File::open).transpose()?;
    let blocks = file.as_ref().map(File::metadata).transpose()?.map_or(0, |file| file.blocks());
    let maps = fs::read_to_string("/proc/self/maps")?;
    let shared = maps.lines().filter(|line| line.contains(SHARED_FILE));
    let empty = file.map_or(0, |file| shared.filter(|line| is_empty(&file, line)).count());
    Ok([
        heap,
        field("RssAnon:")?,
        blocks / 2,
        (maps.lines().count() - empty) as u64,
        empty as u64,
        descriptors.len() as u64,
        field("Threads:")?,
    ])
}

/// Whether a line of `/proc/self/maps` is for a part of `file` that has no memory.
fn is_empty(file: &File, line: &str) -> bool {
    let words = Vec::from_iter(line.split_whitespace());
    let (start, end) = words[0].split_once('-').expect("it opens with a range");
    let [start, end, offset] =
        [start, end, words[2]].map(|word| u64::from_str_radix(word, 16).expect("it is a number"));
    seek(file, SeekFrom::Data(offset)).ok().is_none_or(|data| data >= offset + (end - start))
}

pub fn play(setup: &Setup, &Pace { minutes, cores, seed, cycle }: &Pace) -> Result<()> {
    // By default this rises, and the heap of each thread then keeps megabytes that are free.
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointers.
    assert_eq!(unsafe { libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 10) }, 1);
    Ok(setup.enter(|world| {
        let (start, leads) = (Instant::now(), world.rank() % setup.threads == 0);
        for programs in 1usize.. {
            program::run(world, seed + programs % cycle)?;
            let used =
                Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap().as_secs_f64();
            let used = world.all_reduce(&if leads { used } else { 0.0 }, op::Sum)?;
            let seconds = world.all_reduce(&start.elapsed().as_secs_f64(), op::Max)?;
            if leads {
                let (process, figures) = (world.rank() / setup.threads, figures().unwrap());
                report(&Event::Sample(Sample { process, figures }));
                if world.rank() == 0 && programs.is_multiple_of(25) {
                    eprintln!(
                        "{:?} after {seconds:.0} s and {programs} programs: {figures:?}",
                        setup.transport
                    );
                }
            }
            world.barrier()?;
            if seconds > 60.0 * minutes {
                break;
            }
            std::thread::sleep(Duration::from_secs_f64((used / cores - seconds).clamp(0.0, 5.0)));
        }
        report(&Event::Done(world.rank()));
        Ok(())
    })?)
}

/// Compares three equal spans of whole cycles, at the end of the samples and after the first cycle.
fn growth(samples: &[&Sample], cycle: usize, ranks: usize) -> Vec<String> {
    let length = (samples.len() / cycle).saturating_sub(1) / 3 * cycle;
    if length == 0 {
        return vec![format!("{} programs are less than four cycles", samples.len())];
    }
    let compare = |(index, (name, allowance))| {
        let values = Vec::from_iter(samples.iter().map(|sample| sample.figures[index]));
        let spans = [3, 2, 1].map(|back| {
            let span = &values[values.len() - back * length..][..length];
            span.iter().fold((u64::MAX, 0), |(least, most), &at| (least.min(at), most.max(at)))
        });
        println!("  {name}: {}", spans.map(|(least, most)| format!("{least}-{most}")).join(", "));
        let grew = match allowance {
            Allowance::Rise(slack) => spans.windows(2).all(|pair| pair[1].0 > pair[0].0 + slack),
            Allowance::Most(most) => values.iter().any(|&value| value > most * ranks as u64),
        };
        grew.then(|| format!("{name} grew"))
    };
    FIGURES.into_iter().enumerate().filter_map(compare).collect()
}

pub fn run(Args { pace, only, launchers }: &Args) -> Result<()> {
    // With what a program costs in each, so that all get through about as many.
    let mut worlds = vec![
        (Transport::Threads, vec![0], 3, 1.0),
        (Transport::Shm, vec![0; 3], 1, 1.1),
        (Transport::Hybrid, vec![0; 2], 2, 1.7),
        (Transport::Hosts, vec![0, 1, 0, 2], 1, 2.2),
    ];
    worlds.retain(|world| only.is_empty() || only.contains(&world.0));
    ensure!(!worlds.is_empty(), "there is no soak on those transports");
    let total: f64 = worlds.iter().map(|world| world.3).sum();
    let orders =
        Vec::from_iter(worlds.into_iter().map(|(transport, hosts, threads, cost)| Order {
            setup: Setup { transport, hosts, threads },
            role: Role::Soak(Pace { cores: pace.cores * cost / total, ..*pace }),
            launchers: launchers.clone(),
        }));
    eprintln!("the figures are {:?}", FIGURES.map(|figure| figure.0));
    let transcripts = std::thread::scope(|scope| {
        let jobs = Vec::from_iter(orders.iter().map(|order| scope.spawn(|| order.run(true))));
        Vec::from_iter(jobs.into_iter().map(|job| job.join().unwrap()))
    });
    let mut flaws = Vec::new();
    for (Order { setup, .. }, transcript) in orders.iter().zip(transcripts) {
        let transcript = transcript?;
        let mut own = [transcript.flaws(), transcript.failures(setup)].concat();
        for process in 0..setup.hosts.len() {
            let samples =
                Vec::from_iter(transcript.events.iter().filter_map(|event| match event {
                    Event::Sample(sample) if sample.process == process => Some(sample),
                    _ => None,
                }));
            println!("{:?}, process {process}, {} programs:", setup.transport, samples.len());
            own.extend(growth(&samples, pace.cycle.get(), setup.threads));
        }
        flaws.extend(own.iter().map(|flaw| format!("{:?}: {flaw}", setup.transport)));
    }
    ensure!(flaws.is_empty(), "{}", flaws.join("; "));
    Ok(())
}
