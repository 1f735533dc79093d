//! What the browser's tests run: `scenes NAME [WORD..]`.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use rankwise::{World, op, page};
use serde::Serialize;

fn main() -> Result<()> {
    let words = Vec::from_iter(page::args());
    let words = Vec::from_iter(words.iter().map(String::as_str));
    if words[1..] == ["panic-first"] {
        panic!("before init");
    }
    let world = rankwise::init()?;
    match words[1..] {
        ["echo", ..] => echo(&world, &words),
        ["values"] => values(),
        ["fail", how, culprit] => fail(&world, how, culprit.parse()?),
        ["mismatch"] => Ok(world.all_reduce(&vec![1; 3 + world.rank() / 2], op::Sum).map(drop)?),
        ["deadlock"] => Ok(world.receive_value((world.rank() + 1) % world.size(), 0)?),
        ["timeout"] => timeout(&world),
        ["threads"] => Ok(rankwise::threads(2, |world| world.barrier()).map(drop)?),
        ["twice"] => Ok(rankwise::init().map(drop)?),
        ["clocks"] => clocks(),
        ["nap", milliseconds] => nap(&world, milliseconds.parse()?),
        ["forever"] => forever(&world),
        ["flood", count] => (0..count.parse()?).try_for_each(|n: u32| Ok(page::progress(&n)?)),
        ["post", mebibytes] => post(&world, mebibytes.parse()?),
        ["overlap"] => overlap(&world),
        ["churn"] => churn(&world),
        _ => bail!("no scene <b>{}</b>", words.get(1).unwrap_or(&"")),
    }
}

fn echo(world: &World, words: &[&str]) -> Result<()> {
    print!("rank {}", world.rank());
    println!(" of {}\n<b>é</b>", world.size());
    eprintln!("aside");
    let mut buffered = BufWriter::with_capacity(1, io::stdout().lock());
    "thé\n".bytes().try_for_each(|byte| buffered.write_all(&[byte]))?;
    drop(buffered);
    writeln!(io::stderr(), "{:>7}", words[1])?;
    page::log("logged");
    print!("unfinished");
    page::progress(&world.rank())?;
    Ok(page::result(words)?)
}

fn values() -> Result<()> {
    #[derive(Serialize)]
    enum Shape {
        Dot,
        Line { from: (i8, char) },
    }
    let numbers = (-3i16, u64::MAX, i128::MIN, f64::NAN, -0.0f32);
    let lists = (vec![1.5, f64::INFINITY], vec![7u8], vec![-1i64], vec![1u128 << 100], [0u8; 0]);
    let maps = (BTreeMap::from([(1u8, true)]), BTreeMap::from([("__proto__", Some(()))]));
    let others = ([Shape::Dot, Shape::Line { from: (-1, '𝜋') }], "\u{feff}é".repeat(100));
    Ok(page::result(&(numbers, lists, maps, others))?)
}

fn overflow(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box([overflow(depth + 1); 64])[7] }
}

/// The others wait for `culprit`, and report the error that they get.
fn fail(world: &World, how: &str, culprit: usize) -> Result<()> {
    world.barrier()?;
    if world.rank() == culprit {
        match how {
            "panic" | "unheeded" => panic!("boom <i>"),
            "trap" => std::process::abort(),
            "overflow" => ensure!(overflow(0) == 0),
            "exit" => std::process::exit(3),
            "error" => bail!("bad input"),
            _ => return Ok(()),
        }
    }
    if how == "unheeded" {
        std::thread::sleep(Duration::from_secs(3600));
    }
    let error = world.all_reduce(&vec![1.0; 100_000], op::Sum).expect_err("a rank is missing");
    let kind = format!("{:?}", error.kind());
    page::result(&(kind, error.rank(), error.to_string()))?;
    Err(error.into())
}

fn timeout(world: &World) -> Result<()> {
    world.set_timeout(Some(Duration::from_millis(50)));
    if world.rank() == 1 {
        std::thread::sleep(Duration::from_secs(3600));
    }
    Ok(world.barrier()?)
}

fn clocks() -> Result<()> {
    let (start, own, date) = (Instant::now(), page::Instant::now(), SystemTime::now());
    std::thread::sleep(Duration::from_millis(60));
    let since_1970 = date.duration_since(SystemTime::UNIX_EPOCH)?;
    let times = [start.elapsed(), Instant::now() - start, own.elapsed(), date.elapsed()?];
    Ok(page::result(&(times.map(|time| time.as_secs_f64()), since_1970.as_secs_f64()))?)
}

/// Rank 0 sleeps while the others wait for it.
fn nap(world: &World, milliseconds: u64) -> Result<()> {
    world.barrier()?;
    if world.rank() == 0 {
        page::progress("asleep")?;
        std::thread::sleep(Duration::from_millis(milliseconds));
        page::progress("awake")?;
    }
    Ok(world.barrier()?)
}

fn forever(world: &World) -> Result<()> {
    for turn in 0u64.. {
        if world.all_reduce(&turn, op::Max)? % 1000 == 0 {
            page::progress(&turn)?;
        }
    }
    Ok(())
}

/// Rank 0 sends a long message and ends, before rank 1 has begun to receive it.
fn post(world: &World, mebibytes: u32) -> Result<()> {
    let (letter, sender) = (Vec::from_iter(0..mebibytes << 18), world.duplicate()?);
    if world.rank() == 0 {
        return Ok(world.send(&letter, 1, 0)?);
    }
    ensure!(sender.barrier().is_err(), "rank 0 ends without that call");
    ensure!(world.receive::<Vec<u32>>(0, 0)? == letter);
    Ok(())
}

/// Each rank blocks in a receive, which ends only if the others' non-blocking calls move meanwhile.
fn overlap(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (other, previous) = (world.duplicate()?, (rank + size - 1) % size);
    let letter = |rank: usize| Vec::from_iter(rank..rank + (16 << 20));
    world.set_timeout(Some(Duration::from_secs(20)));
    let send = world.start_send(letter(rank), (rank + 1) % size, 0)?;
    let total = other.start_all_reduce(letter(0), op::Max)?;
    ensure!(world.receive::<Vec<usize>>(previous, 0)? == letter(previous));
    if rank == 0 {
        // The others answer only once the reduction has ended.
        (1..size).try_for_each(|peer| world.receive_value::<()>(peer, 1))?;
    }
    ensure!(total.wait()? == letter(0) && send.wait()? == letter(rank));
    Ok(world.send_value(&(), 0, 1)?)
}

/// Makes many more groups and queues than the shared memory would hold if none were freed.
fn churn(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for round in 0..60 {
        let group = world.split(0, (rank + round) % size)?;
        let (next, previous) = ((group.rank() + 1) % size, (group.rank() + size - 1) % size);
        group.send(&vec![round + group.rank(); 1 << 18], next, 0)?;
        ensure!(group.all_reduce(&vec![round; 50_000], op::Sum)? == vec![round * size; 50_000]);
        ensure!(group.receive::<Vec<usize>>(previous, 0)? == vec![round + previous; 1 << 18]);
    }
    Ok(())
}
