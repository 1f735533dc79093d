//! `rankwise bench`: times the collectives on this machine.

mod args;
mod job;
mod pin;
mod report;
mod serve;

use std::num::NonZero;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rankwise::World;
use rankwise_timing::{Case, Mode, Timing};

pub use self::args::Args;
use self::job::Job;
use self::report::{Measurement, Report};
use crate::write_lines;

/// Runs the command, and gives its exit status.
pub fn main(args: Args) -> Result<u8> {
    let world = rankwise::init()?;
    if world.size() == 1 && env::var_os("RANKWISE_RANK").is_none() {
        return start_ranks(&args).map(|()| 0);
    }
    let (modes, cases) = match check(&args, &world) {
        Ok(choice) => choice,
        // Every rank finds the same fault in the options. One is enough to report it and fail.
        Err(_) if world.rank() > 0 => return Ok(0),
        Err(error) => return Err(error),
    };
    use_job(&args, &world, modes, &cases).map(|()| 0)
}

/// The modes and cases to time in a job that a launcher has started.
fn check(args: &Args, world: &World) -> Result<(Vec<Mode>, Vec<Case>)> {
    let ranks = world.size();
    if let Some(wanted) = args.ranks {
        ensure!(wanted == ranks, "-n asks for {wanted} ranks, but this job has {ranks}");
    }
    let modes = args.modes_or(&[Mode::Processes, Mode::Alloc]);
    ensure!(!modes.contains(&Mode::Threads), "to time threads, start this without a launcher");
    let cases = if args.serve { Vec::new() } else { select(args, ranks, world.rank() == 0)? };
    Ok((modes, cases))
}

/// Acts as one rank of that job.
fn use_job(args: &Args, world: &World, modes: Vec<Mode>, cases: &[Case]) -> Result<()> {
    let (ranks, speaks) = (world.size(), world.rank() == 0);
    if args.serve {
        return serve::serve(world, only_mode(&modes)?, args.figure());
    }
    if args.list {
        return if speaks { list(args, cases) } else { Ok(()) };
    }
    let results = measure_all(cases, &modes, speaks, |case, index| {
        rankwise_timing::measure(world, modes[index], case, args.time, args.figure())
    })?;
    if speaks { print(args, &Report { ranks, modes, results }) } else { Ok(()) }
}

/// Starts ranks of its own for each mode.
fn start_ranks(args: &Args) -> Result<()> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let ranks = args.ranks.unwrap_or(cores.max(2));
    let modes = args.modes_or(match cfg!(target_os = "linux") {
        true => &[Mode::Processes, Mode::Threads, Mode::Alloc],
        false => &[Mode::Threads],
    });
    if args.serve {
        ensure!(only_mode(&modes)? == Mode::Threads, "processes serve under `rankwise run`");
        let pin = pin::pinner(ranks);
        rankwise::threads(ranks, |world| {
            pin(world.rank())?;
            serve::serve(world, Mode::Threads, args.figure())
        })?;
        return Ok(());
    }
    let cases = select(args, ranks, true)?;
    if args.list {
        return list(args, &cases);
    }
    let mut jobs = modes.iter().map(|&mode| Job::start(mode, ranks)).collect::<Result<Vec<_>>>()?;
    let results =
        measure_all(&cases, &modes, true, |case, index| jobs[index].measure(case, args.time))?;
    print(args, &Report { ranks, modes, results })
}

/// The cases to time. Says which are left out, if this rank `speaks`.
fn select(args: &Args, ranks: usize, speaks: bool) -> Result<Vec<Case>> {
    let (cases, too_large) = args.cases(ranks);
    let limit = args.max_memory;
    ensure!(!cases.is_empty(), "every case needs more than {limit}; raise --max-memory");
    if speaks && !too_large.is_empty() {
        let names: Vec<_> = too_large.iter().map(Case::to_string).collect();
        crate::complain(&format!("over --max-memory {limit}, so left out: {}", names.join(", ")));
    }
    Ok(cases)
}

/// Calls `measure` with each case and the index of each mode.
fn measure_all(
    cases: &[Case],
    modes: &[Mode],
    show_progress: bool,
    mut measure: impl FnMut(Case, usize) -> Result<Timing>,
) -> Result<Vec<Measurement>> {
    let steps = (cases.len() * modes.len()) as u64;
    let bar = if show_progress { ProgressBar::new(steps) } else { ProgressBar::hidden() }
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?)
        .with_finish(ProgressFinish::AndClear);
    let mut results = Vec::new();
    for &case in cases {
        for (index, &mode) in modes.iter().enumerate() {
            bar.set_message(format!("{case}, {}", mode.name()));
            let timing = measure(case, index).with_context(|| format!("timing {case}"))?;
            results.push(Measurement { case, mode, timing });
            bar.inc(1);
        }
    }
    Ok(results)
}

fn print(args: &Args, report: &Report) -> Result<()> {
    let text = if args.json { serde_json::to_string_pretty(report)? } else { report.to_string() };
    write_lines(text.lines().map(str::trim_end))
}

fn list(args: &Args, cases: &[Case]) -> Result<()> {
    if args.json { write_lines([serde_json::to_string_pretty(cases)?]) } else { write_lines(cases) }
}

fn only_mode(modes: &[Mode]) -> Result<Mode> {
    let &[mode] = modes else { bail!("--serve takes one mode") };
    Ok(mode)
}
