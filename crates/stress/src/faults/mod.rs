//! Faults at random moments.
//!
//! A [`scenario`] says which rank is to suffer what, and about when. Each rank follows the
//! [`script`], in which a [`trigger`] sets the fault off and notes where it landed. The [`judge`]
//! then holds what the ranks reported against the promises.

mod judge;
mod large;
mod scenario;
mod script;
mod trigger;

use crate::campaign;
use crate::job::{Event, Order, Role, Transport};
pub use scenario::Scenario;
use scenario::{Act, Kind};
pub use script::play;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

/// The text of the panics that are meant to happen.
pub const PLANTED_PANIC: &str = "a planted panic";

/// Ranks are numbered as in the first world.
#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// The scenario's fault at this index is happening.
    Struck { fault: usize, phase: Cow<'static, str> },
    /// A process has no world.
    Unjoined(String),
    /// A call failed, after so many recoveries.
    Failed { rank: usize, recoveries: usize, kind: String, culprit: Option<usize>, text: String },
    /// That failure was mended.
    Recovered { rank: usize, recoveries: usize, members: Vec<usize> },
}

pub fn campaign(args: &campaign::Args) -> anyhow::Result<()> {
    let mut landings = Vec::<(Act, String, Transport, Kind)>::new();
    let outcome = args.run(
        |_, setup, dice| {
            let role = Role::Fault(Scenario::random(&setup, dice));
            Order { setup, role, launchers: args.launchers.clone() }
        },
        |Order { setup, role, .. }, transcript| {
            let Role::Fault(scenario) = role else { unreachable!() };
            for event in &transcript.events {
                if let Event::Fault(News::Struck { fault, phase }) = event {
                    let fault = scenario.faults[*fault];
                    landings.push((fault.act, phase.to_string(), setup.transport, fault.kind));
                }
            }
            judge::flaws(setup, scenario, transcript)
        },
    );
    let place = |(act, phase, ..): &(Act, String, _, _)| format!("{act:?}: {phase}");
    tabulate(landings.iter().map(|landing| (place(landing), landing.2)));
    tabulate(landings.iter().map(|landing| (place(landing), landing.3)));
    tabulate(landings.iter().map(|landing| (format!("{:?}", landing.3), landing.2)));
    outcome
}

/// Prints how often each row and column meet.
fn tabulate<C: Copy + Ord + Debug>(cells: impl Iterator<Item = (String, C)>) {
    let (mut rows, mut columns) = (BTreeMap::<String, Vec<C>>::new(), BTreeSet::new());
    for (row, column) in cells {
        rows.entry(row).or_default().push(column);
        columns.insert(column);
    }
    let print = |name: &str, cell: &dyn Fn(C) -> String, last: String| {
        let cells = columns.iter().map(|&column| format!("{:>11}", cell(column)));
        println!("{name:<32}{}{last:>8}", String::from_iter(cells));
    };
    print("", &|column| format!("{column:?}"), "all".into());
    let all = ("all".to_owned(), rows.values().flatten().copied().collect());
    for (name, row) in rows.into_iter().chain([all]) {
        let count = |column| row.iter().filter(|&&cell| cell == column).count().to_string();
        print(&name, &count, row.len().to_string());
    }
    println!();
}
