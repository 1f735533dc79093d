//! Random programs for a long time, in worlds that last, with an eye on what each process holds.

use crate::job::{Event, Launchers, Order, Role, Setup, Transport, report};
use crate::program;
use anyhow::{Result, ensure};
use rankwise::op;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use std::fs;
use std::num::NonZero;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pace: Pace,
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
    /// After this many the programs repeat, so that no buffer has cause to grow again
    #[arg(long, default_value = "500")]
    cycle: NonZero<usize>,
}

/// Each figure's name, and by how much it may rise in a quarter: buffers keep their largest size, and
/// a rank keeps a few hundred mappings of its peers' arrays.
const FIGURES: [(&str, u64); 6] = [
    ("heap KiB", 128),
    ("private KiB", 2048),
    ("shared file KiB", 1024),
    ("mappings", 100),
    ("descriptors", 0),
    ("threads", 0),
];

/// What a process holds between two programs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sample {
    process: usize,
    programs: usize,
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
    let is_shared =
        |file: std::path::PathBuf| file.to_string_lossy().starts_with("/memfd:rankwise");
    let file = descriptors.iter().find(|path| path.read_link().is_ok_and(is_shared));
    let blocks = file.map(|file| file.metadata()).transpose()?.map_or(0, |file| file.blocks());
    let mappings = fs::read_to_string("/proc/self/maps")?.lines().count();
    Ok([
        heap,
        field("RssAnon:")?,
        blocks / 2,
        mappings as u64,
        descriptors.len() as u64,
        field("Threads:")?,
    ])
}

pub fn play(setup: &Setup, &Pace { minutes, cores, seed, cycle }: &Pace) -> Result<()> {
    // By default this rises, and the heap of each thread then keeps megabytes that are free.
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointers.
    assert_eq!(unsafe { libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 10) }, 1);
    Ok(setup.enter(|world| {
        let (start, leads, mut next_sample) =
            (Instant::now(), world.rank() % setup.threads == 0, 0.0);
        for programs in 1usize.. {
            program::run(world, seed + programs % cycle)?;
            let used =
                Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap().as_secs_f64();
            let used = world.all_reduce(&if leads { used } else { 0.0 }, op::Sum)?;
            let seconds = world.all_reduce(&start.elapsed().as_secs_f64(), op::Max)?;
            if leads && seconds >= next_sample {
                let (process, figures) = (world.rank() / setup.threads, figures().unwrap());
                report(&Event::Sample(Sample { process, programs, figures }));
                next_sample = seconds + (minutes / 4.0).min(5.0);
                if world.rank() == 0 {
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

/// Compares the quarters of a process's samples, but for the first, in which it warms up.
fn growth(samples: &[&Sample]) -> Vec<String> {
    let quarter = samples.len() / 4;
    if quarter == 0 {
        return vec!["too few samples".into()];
    }
    let compare = |(index, (name, slack))| {
        let span = |samples: &[&Sample]| {
            let values = samples.iter().map(|sample| sample.figures[index]);
            values.fold((u64::MAX, 0), |(least, most), value: u64| {
                (least.min(value), most.max(value))
            })
        };
        let spans = [1, 2, 3].map(|index| span(&samples[index * quarter..][..quarter]));
        println!("  {name}: {}", spans.map(|(least, most)| format!("{least}-{most}")).join(", "));
        // A leak raises the least in each.
        spans.windows(2).all(|pair| pair[1].0 > pair[0].0 + slack).then(|| format!("{name} grew"))
    };
    FIGURES.into_iter().enumerate().filter_map(compare).collect()
}

pub fn run(Args { pace, launchers }: &Args) -> Result<()> {
    let setups = [
        (Transport::Threads, vec![0], 3),
        (Transport::Shm, vec![0; 3], 1),
        (Transport::Hybrid, vec![0; 2], 2),
        (Transport::Hosts, vec![0, 1, 0, 2], 1),
    ];
    let role = Role::Soak(Pace { cores: pace.cores / setups.len() as f64, ..*pace });
    let orders = setups.map(|(transport, hosts, threads)| Order {
        setup: Setup { transport, hosts, threads },
        role: role.clone(),
        launchers: launchers.clone(),
    });
    eprintln!("the figures are {:?}", FIGURES.map(|figure| figure.0));
    let transcripts = std::thread::scope(|scope| {
        orders
            .each_ref()
            .map(|order| scope.spawn(|| order.run(true)))
            .map(|job| job.join().unwrap())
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
            let programs = samples.last().map_or(0, |sample| sample.programs);
            println!("{:?}, process {process}, {programs} programs:", setup.transport);
            own.extend(growth(&samples));
        }
        flaws.extend(own.iter().map(|flaw| format!("{:?}: {flaw}", setup.transport)));
    }
    ensure!(flaws.is_empty(), "{}", flaws.join("; "));
    Ok(())
}
