//! Failures to stage, and what the other ranks see of them.

use crate::oracle::{Audit, data, sum};
use crate::report;
use anyhow::{Result, bail};
use rankwise::{Error, World, op};
use serde_json::json;
use std::time::{Duration, SystemTime};

const ROWS: usize = 1000;

fn report_error(world: &World, event: &str, error: &Error) -> Result<()> {
    let facts = json!({
        "kind": format!("{:?}", error.kind()),
        "culprit": error.rank(),
        "text": error.to_string(),
        "time": SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64(),
    });
    report(world, event, facts)
}

/// Rank `culprit` calls `depart` and returns, while the others wait for it or, if it goes
/// `unheeded`, sleep.
pub fn leave(culprit: usize, unheeded: bool, depart: fn()) -> Result<()> {
    let world = rankwise::init()?;
    world.barrier()?;
    if world.rank() == culprit {
        depart();
        return Ok(());
    }
    if unheeded {
        std::thread::sleep(Duration::MAX);
    }
    match world.all_reduce(&data(world.rank(), ROWS), op::Sum) {
        Ok(_) => bail!("a call succeeded without rank {culprit}"),
        Err(error) => recover(&world, &error),
    }
}

pub fn endure() -> Result<()> {
    let world = rankwise::init()?;
    let (mine, total) = (data(world.rank(), ROWS), sum(0..world.size(), ROWS));
    world.barrier()?;
    report(&world, "ready", json!({ "process": std::process::id() }))?;
    let error = loop {
        match world.all_reduce(&mine, op::Sum) {
            Ok(got) => Audit::default().same("all_reduce", &got, &total)?,
            Err(error) => break error,
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    recover(&world, &error)
}

fn recover(world: &World, error: &Error) -> Result<()> {
    report_error(world, "failed", error)?;
    let survivors = match world.recover() {
        Ok(survivors) => survivors,
        Err(error) => return report_error(world, "refused", &error),
    };
    let got = survivors.all_reduce(&data(world.rank(), ROWS), op::Sum)?;
    Audit::default().same("all_reduce after recovery", &got, &sum(survivors.members(), ROWS))?;
    report(&survivors, "recovered", json!({ "members": survivors.members() }))
}
