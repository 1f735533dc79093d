//! The calls that are built on the array collectives, each beside the plain code that it replaces:
//! `cargo bench --bench layers [-- SECTION..]`.
//!
//! Two ranks run as threads. The two contenders take turns, and each one's median round counts.

use std::hint::black_box;
use std::time::{Duration, Instant};

use rankwise::half::bf16;
use rankwise::ndarray::Array2;
use rankwise::{Axis, Result, World, op};
use serde::{Deserialize, Serialize};

const ROUNDS: usize = 9;
const ROUND: Duration = Duration::from_millis(4);
/// Elements a rank: one, some that stay in cache, and many.
const LENGTHS: [usize; 3] = [1, 32_768, 4_000_000];

type Section = (&'static str, fn(&World) -> Result<()>);

fn main() -> Result<()> {
    let sections: [Section; 5] = [
        ("exact", exact),
        ("shards", shards),
        ("elements", elements),
        ("batches", batches),
        ("values", values),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, section) in sections {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n{name:<48} {:>10} {:>10}", "call µs", "plain µs");
            rankwise::threads(2, section)?;
        }
    }
    Ok(())
}

/// Plain: a loop over the piece, then `all_reduce`.
fn exact(world: &World) -> Result<()> {
    for len in LENGTHS {
        let (x, y) = (sample(len), sample(len));
        let plain = || world.all_reduce(&black_box(&x).iter().sum::<f64>(), op::Sum);
        compare(world, &format!("exact_sum, {len}"), || world.exact_sum(&x), plain)?;
        let dot = || black_box(&x).iter().zip(&y).map(|(x, y)| x * y).sum::<f64>();
        let plain = || world.all_reduce(&dot(), op::Sum);
        compare(world, &format!("exact_dot, {len}"), || world.exact_dot(&x, &y), plain)?;
    }
    let plain = || world.all_reduce(&1e300, op::Sum);
    compare(world, "exact_sum, 1, near 1e300", || world.exact_sum(&1e300), plain)?;
    for shape @ (rows, columns) in [(100_000, 3), (1000, 1000), (16, 10_000)] {
        let x = Array2::from_shape_vec(shape, sample(rows * columns)).expect("the lengths agree");
        let (name, axis) = (format!("exact_sum_along, {rows} x {columns}"), Axis(0));
        let plain = || world.all_reduce(&x.sum_axis(axis), op::Sum);
        compare(world, &name, || world.exact_sum_along(&x, axis), plain)?;
    }
    Ok(())
}

/// Plain: a loop over the piece, then `all_reduce`.
fn shards(world: &World) -> Result<()> {
    for len in LENGTHS {
        // An odd start cuts the second rank's piece into the most subtrees.
        let x = sample(len + 1 - world.rank());
        let plain = || world.all_reduce(&black_box(&x).iter().sum::<f64>(), op::Sum);
        let name = format!("reduce_shards, Sum, {len}");
        compare(world, &name, || world.reduce_shards(&x, op::Sum), plain)?;
        let least = || black_box(&x).iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1));
        let plain = || world.all_reduce(black_box(least()).map_or(&0.0, |least| least.1), op::Min);
        compare(world, &format!("arg_min_shards, {len}"), || world.arg_min_shards(&x), plain)?;
    }
    Ok(())
}

/// Plain: the array collective that moves the same elements.
fn elements(world: &World) -> Result<()> {
    for len in LENGTHS {
        let x = sample(len);
        let (name, plain) =
            (format!("all_reduce_arg_min, {len}"), || world.all_reduce(&x, op::Min));
        compare(world, &name, || world.all_reduce_arg_min(&x), plain)?;
        let (name, plain) = (format!("all_reduce_mean, {len}"), || world.all_reduce(&x, op::Sum));
        compare(world, &name, || world.all_reduce_mean(&x), plain)?;
        let (name, lengths) = (format!("all_to_all_pieces, {len}"), [len / 2, len - len / 2]);
        let plain = || world.all_to_all(&x, Axis(0), Axis(0));
        compare(world, &name, || world.all_to_all_pieces(&x, &lengths, Axis(0)), plain)?;
        let x: Vec<_> = x.into_iter().map(bf16::from_f64).collect();
        let name = format!("all_reduce_mean, bf16, {len}");
        compare(world, &name, || world.all_reduce_mean(&x), || world.all_reduce(&x, op::Sum))?;
    }
    Ok(())
}

/// Plain: a call for each array.
fn batches(world: &World) -> Result<()> {
    for (count, len) in [(2, 1), (100, 4), (100, 64), (100, 256), (100, 1000), (10, 100_000)] {
        let (mut a, mut b) = (vec![sample(len); count], vec![sample(len); count]);
        let batch = || world.all_reduce_batch(a.iter_mut().collect(), op::Max);
        let plain = || b.iter_mut().try_for_each(|b| world.all_reduce_in_place(b, op::Max));
        compare(world, &format!("all_reduce_batch, {count} arrays of {len}"), batch, plain)?;
    }
    Ok(())
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Particle {
    id: u64,
    position: [f64; 3],
    mass: f64,
}

/// Plain: the array collective on the same numbers.
fn values(world: &World) -> Result<()> {
    let gather = |x: &[f64]| world.all_gather(x, Axis(0));
    for len in LENGTHS {
        let x = sample(len);
        let name = |kind| format!("all_gather_value, {kind}, {} B", 8 * len);
        compare(world, &name("Vec<f64>"), || world.all_gather_value(&x), || gather(&x))?;
        let bytes: Vec<u8> = bytemuck::cast_slice(&x).to_vec();
        compare(world, &name("Vec<u8>"), || world.all_gather_value(&bytes), || gather(&x))?;
        let matrix = Array2::from_shape_vec((1, len), x.clone()).expect("the lengths agree");
        compare(world, &name("Array2<f64>"), || world.all_gather_value(&matrix), || gather(&x))?;
    }
    let (x, particles) =
        (sample(50_000), vec![Particle { id: 1, position: [0.5; 3], mass: 2.0 }; 10_000]);
    let name = "all_gather_value, 10000 structs of 5 numbers";
    compare(world, name, || world.all_gather_value(&particles), || gather(&x))?;
    let call = || world.all_reduce_value(1.0, |left: f64, right| left + right);
    compare(world, "all_reduce_value, f64", call, || world.all_reduce(&1.0, op::Sum))?;
    let call = || world.broadcast_value(Some(1.0), 0);
    compare(world, "broadcast_value, f64", call, || world.broadcast(Some(&1.0), 0))
}

/// Prints a row: the microseconds that each contender takes on the slower rank.
fn compare<A, B>(
    world: &World,
    name: &str,
    mut call: impl FnMut() -> Result<A>,
    mut plain: impl FnMut() -> Result<B>,
) -> Result<()> {
    fn time<R>(world: &World, repeats: usize, mut run: impl FnMut() -> Result<R>) -> Result<f64> {
        let start = Instant::now();
        (0..repeats).try_for_each(|_| run().map(|result| drop(black_box(result))))?;
        world.all_reduce(&(start.elapsed().as_secs_f64() / repeats as f64), op::Max)
    }
    // Each round sets the length of the next, so the first ones are short and only warm up.
    let mut rounds = vec![[1.0; 2]];
    for round in 0..ROUNDS + 2 {
        let [a, b] = rounds[round].map(|seconds| (ROUND.as_secs_f64() / seconds) as usize + 1);
        rounds.push([time(world, a, &mut call)?, time(world, b, &mut plain)?]);
    }
    let [call, plain] = [0, 1].map(|contender| {
        let mut times: Vec<_> = rounds[3..].iter().map(|round| round[contender] * 1e6).collect();
        *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
    });
    if world.rank() == 0 {
        println!("{name:<48} {call:>10.2} {plain:>10.2}");
    }
    Ok(())
}

/// Between -1 and 1, with all their bits in use.
fn sample(len: usize) -> Vec<f64> {
    (1..=len).map(|index| (index as f64).sin()).collect()
}
