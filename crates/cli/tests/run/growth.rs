//! At ten times the size, a job takes about ten times the processor time and memory.
//!
//! `cargo xtask test limits` runs these, and prints the figures.

use std::fs;
use std::time::Duration;

use rankwise::{Axis, Result, World, op};

use crate::harness::lines_of;
use crate::limits::{cpu_time, list, memory, noise};
use crate::program::case;

/// Far below the hundred of a cost that grows with the square, and above what caches can add.
const MOST: f64 = 35.0;

/// This process's share of the memory that it has touched, with its page tables.
fn footprint() -> usize {
    let text = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let bytes = |name| field(name).trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10;
    bytes("Pss_Anon:") + bytes("Pss_Shmem:") + memory("VmPTE")
}

/// Runs `scene` at the `usual` size and at ten times that. It calls its last argument when it holds
/// the most.
fn grows(
    usual: usize,
    options: impl Fn(usize) -> String,
    scene: impl Fn(&World, usize, &mut dyn FnMut() -> Result<()>) -> Result<()>,
) {
    let program = |size| {
        let (start, before, mut peak) = (cpu_time(), footprint(), 0);
        let world = rankwise::init()?;
        scene(&world, size, &mut || {
            world.barrier()?;
            peak = footprint();
            world.barrier()
        })?;
        let own = [(cpu_time() - start).as_micros() as usize, peak.saturating_sub(before)];
        let [time, bytes] = world.all_reduce(&own, op::Sum)?[..] else { unreachable!() };
        eprintln!("{time} {bytes}");
        Ok(())
    };
    let [small, large] = [usual, 10 * usual].map(|size| {
        let outcome = case(&options(size), size, program).finish().expect(0);
        let (time, bytes) = lines_of(&outcome.stderr, 0)[0].split_once(' ').unwrap();
        let (time, bytes) =
            (Duration::from_micros(time.parse().unwrap()), bytes.parse::<f64>().unwrap());
        print!("{size}: {time:.0?}, {:.1} MiB; ", bytes / f64::from(1 << 20));
        [time.as_secs_f64(), bytes]
    });
    let [time, bytes] = [0, 1].map(|figure| large[figure] / small[figure]);
    println!("{time:.1}× the time, {bytes:.1}× the memory");
    assert!(time < MOST && bytes < MOST);
}

fn three(_: usize) -> String {
    "-n 3".into()
}

fn reductions(world: &World) -> Result<()> {
    let mut array = list(world.rank(), 1 << 15);
    for turn in 0..20 {
        assert_eq!(world.all_reduce(&(turn + world.rank()), op::Min)?, turn);
        world.all_reduce_in_place(&mut array, op::Max)?;
    }
    assert_eq!(Some(array[9]), (0..world.size()).map(|rank| noise(rank, 9)).max());
    Ok(())
}

#[test]
#[ignore = "it measures"]
fn with_processes() {
    grows(
        25,
        |ranks| format!("-n {ranks}"),
        |world, _, peak| reductions(world).and_then(|()| peak()),
    );
}

#[test]
#[ignore = "it measures"]
fn with_threads() {
    let scene = |world: &World, ranks, peak: &mut dyn FnMut() -> Result<()>| {
        let rank = |all: &World| reductions(all).and_then(|()| all.duplicate());
        let _held = world.threads(ranks, rank)?;
        peak()
    };
    grows(25, |_| "-n 1".into(), scene);
}

#[test]
#[ignore = "it measures"]
fn with_bytes() {
    grows(16 << 20, three, |world, bytes, peak| {
        let mut array = list(world.rank(), bytes / 8);
        world.all_reduce_in_place(&mut array, op::Xor)?;
        let dealt = world.all_to_all(&array, Axis(0), Axis(0))?;
        assert_eq!(dealt.len() % world.size(), 0);
        peak()
    });
}

#[test]
#[ignore = "it measures"]
fn with_groups() {
    grows(500, three, |world, count, peak| {
        let groups = (0..count).map(|key| world.split(0, key * world.rank() % 3));
        let groups = groups.collect::<Result<Vec<_>>>()?;
        for group in &groups {
            assert_eq!(group.all_reduce(&world.rank(), op::Sum)?, 3);
        }
        peak()
    });
}

#[test]
#[ignore = "it measures"]
fn with_pending_collectives() {
    grows(10_000, three, |world, count, peak| {
        let group = world.duplicate()?;
        let start = || (0..count).map(|turn| group.start_all_reduce(turn, op::Sum)).collect();
        // Rank 0 is late, so that the others' calls all wait.
        let early: Option<Result<Vec<_>>> = (world.rank() > 0).then(start);
        peak()?;
        for (turn, call) in early.unwrap_or_else(start)?.into_iter().enumerate() {
            assert_eq!(call.wait()?, 3 * turn);
        }
        Ok(())
    });
}

#[test]
#[ignore = "it measures"]
fn with_unreceived_messages() {
    grows(30_000, three, |world, count, peak| {
        let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
        (0..count).try_for_each(|tag| world.send(&noise(world.rank(), tag), next, tag as u32))?;
        // The last comes first, so that all the others are set aside.
        for tag in (0..count).rev() {
            assert_eq!(world.receive::<u64>(previous, tag as u32)?, noise(previous, tag));
            if tag == count - 1 {
                peak()?;
            }
        }
        Ok(())
    });
}

#[test]
#[ignore = "it measures"]
fn with_values() {
    grows(50_000, three, |world, count, peak| {
        let record = |rank, at| (format!("{:x}", noise(rank, at)), at);
        let own = Vec::from_iter((0..count).map(|at| record(world.rank(), at)));
        let all = world.all_gather_value(&own)?;
        assert_eq!(all[2][count - 1], record(2, count - 1));
        peak()
    });
}
