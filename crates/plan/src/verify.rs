//! Proves a group's plans right, by running them on symbols.

use crate::call::{Call, Collective};
use crate::interpret::{Flaw, Values, ensure, interpret};
use crate::opening::Round;
use crate::order::split;
use crate::placement::Placement;
use crate::plan::{Plan, Portion, Sink, Source, most_outlets};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

/// The promised tree over some ranks' inputs. Any other combination gives `None`.
type Symbol = Option<Subtree>;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Subtree {
    ranks: Range<usize>,
    /// Stored as elements after being combined: to combine it again would round twice.
    rounded: bool,
}

fn subtree(ranks: Range<usize>) -> Symbol {
    Some(Subtree { ranks, rounded: false })
}

struct Symbols;

impl Values for Symbols {
    type Value = Symbol;

    fn input(&self, rank: usize, _: Portion) -> Symbol {
        subtree(rank..rank + 1)
    }

    fn combine(&self, left: &Symbol, right: &Symbol) -> Symbol {
        let (left, right) = (left.as_ref()?, right.as_ref()?);
        let ranks = left.ranks.start..right.ranks.end;
        let promised =
            left.ranks.end == right.ranks.start && split(ranks.clone()) == left.ranks.end;
        subtree(ranks).filter(|_| promised && !left.rounded && !right.rounded)
    }

    fn round(&self, value: Symbol) -> Symbol {
        value.map(|tree| Subtree { rounded: tree.ranks.len() > 1, ..tree })
    }
}

/// Checks one plan for each rank of a group. If they pass, then with buffers of any size:
///
/// - they finish, and leave nothing in any stream;
/// - each portion of each output is written once, with the promised tree, rounded once;
/// - a rank touches only buffers that it can reach and that are lent to it;
/// - a stream between hosts has one reader and no twin, and no rank has too many streams;
/// - in place, no input is overwritten before it has been read.
pub fn verify(placement: Placement, call: Call, plans: &[Plan]) -> Result<(), Flaw> {
    let (size, collective) = (placement.size(), call.collective);
    ensure(plans.len() == size, 0, || format!("there are {} plans", plans.len()))?;
    for (rank, output) in interpret(plans, &Symbols)?.into_iter().enumerate() {
        let shape = |plan: &Plan| (plan.parts, plan.outlet_limit);
        ensure(shape(&plans[rank]) == shape(&plans[0]), rank, || "its parts differ".into())?;
        let pieces = match collective.gives_to(rank, call.root) {
            false => 0,
            true if collective.joins() => size,
            true => 1,
        };
        let expected = (0..pieces).flat_map(|piece| {
            let from = collective.joins().then_some(piece);
            let ranks = match from.unwrap_or(call.root) {
                _ if collective.combines() => 0..collective.combines_up_to(rank, size),
                sender => sender..sender + 1,
            };
            let (to, symbol) = (collective.splits().then_some(rank), Symbols.round(subtree(ranks)));
            (0..plans[0].parts).map(move |part| (Portion { from, to, part }, symbol.clone()))
        });
        ensure(expected.eq(output.iter().cloned()), rank, || format!("its output is {output:?}"))?;
    }
    check_loans(placement, call, plans)?;
    check_outlets(placement, plans)?;
    check_twins(plans)?;
    match collective {
        Collective::Reduce | Collective::AllReduce | Collective::Scan => check_in_place(plans),
        _ => Ok(()),
    }
}

fn check_loans(placement: Placement, call: Call, plans: &[Plan]) -> Result<(), Flaw> {
    let mut borrowers = vec![Vec::new(); plans.len()];
    for (rank, plan) in plans.iter().enumerate() {
        let mut lenders = BTreeSet::new();
        for step in &plan.steps {
            let inputs = step.terms.iter().filter_map(|term| match term.source {
                Source::Input(holder) => Some((holder, call.reach.inputs)),
                Source::Inlet(_) => None,
            });
            let outputs = step.sinks.iter().filter_map(|sink| match *sink {
                Sink::Output(holder) => Some((holder, call.reach.outputs)),
                Sink::Outlet(_) => None,
            });
            for (holder, shared) in inputs.chain(outputs).filter(|&(holder, _)| holder != rank) {
                let reached = placement.reaches(rank, holder, shared);
                ensure(reached, rank, || format!("it cannot reach rank {holder}'s buffer"))?;
                lenders.insert(holder);
            }
        }
        ensure(lenders.iter().eq(&plan.lenders), rank, || format!("it borrows from {lenders:?}"))?;
        lenders.into_iter().for_each(|lender| borrowers[lender].push(rank));
    }
    plans.iter().zip(borrowers).enumerate().try_for_each(|(rank, (plan, actual))| {
        ensure(plan.borrowers == actual, rank, || format!("its borrowers are {actual:?}"))
    })
}

fn check_outlets(placement: Placement, plans: &[Plan]) -> Result<(), Flaw> {
    for (rank, plan) in plans.iter().enumerate() {
        let limit = plan.outlet_limit;
        ensure(limit <= most_outlets(plans.len()), rank, || {
            format!("{limit} outlets are too many")
        })?;
        for outlet in &plan.outlets {
            let local = outlet.readers.iter().all(|&reader| placement.same_host(rank, reader));
            let private = (outlet.readers.len(), outlet.twin) == (1, None);
            ensure(local || private, rank, || format!("{outlet:?} cannot cross hosts"))?;
        }
    }
    Ok(())
}

fn check_twins(plans: &[Plan]) -> Result<(), Flaw> {
    let mut twins = BTreeSet::new();
    for (rank, plan) in plans.iter().enumerate() {
        for outlet in &plan.outlets {
            let Some(inlet) = outlet.twin.map(|twin| &plan.inlets[twin]) else { continue };
            let opposite = outlet.readers == [inlet.writer] && outlet.lane == inlet.lane;
            ensure(opposite, rank, || format!("{outlet:?} and {inlet:?} cannot be twins"))?;
            twins.insert((rank, inlet.writer, inlet.lane));
        }
    }
    twins.iter().try_for_each(|&(rank, peer, lane)| {
        ensure(twins.contains(&(peer, rank, lane)), rank, || format!("rank {peer} has no twin"))
    })
}

/// A rank's result depends on its own input, so it is written after *some* read of that input.
/// That is enough if there is only one read, apart from those that the writer names in `after`.
fn check_in_place(plans: &[Plan]) -> Result<(), Flaw> {
    let mut reads = HashMap::<_, usize>::new();
    for step in plans.iter().flat_map(|plan| &plan.steps) {
        for term in &step.terms {
            if let Source::Input(holder) = term.source {
                *reads.entry((holder, step.portion)).or_default() += 1;
            }
        }
    }
    for (rank, plan) in plans.iter().enumerate() {
        for (step, sink) in plan.steps.iter().flat_map(|s| s.sinks.iter().map(move |k| (s, k))) {
            let Sink::Output(holder) = *sink else { continue };
            let awaited = step.after.map(|earlier| &plan.steps[earlier]).is_some_and(|earlier| {
                earlier.portion == step.portion
                    && earlier.terms.iter().any(|term| term.source == Source::Input(holder))
            });
            let safe =
                reads.get(&(holder, step.portion)).is_none_or(|&n| n <= 1 + awaited as usize);
            ensure(safe, rank, || format!("it may overwrite rank {holder}'s input too soon"))?;
        }
    }
    Ok(())
}

/// Checks each rank's rounds of the opening exchange: every rank hears of all the others, the
/// reductions and scans that ride along are the promised trees, and every reader is woken.
pub fn verify_opening(rounds: &[Vec<Round>]) -> Result<(), Flaw> {
    fn tree(leaves: &[Symbol]) -> Symbol {
        if let [leaf] = leaves {
            return leaf.clone();
        }
        let (left, right) = leaves.split_at(split(0..leaves.len()));
        Symbols.combine(&tree(left), &tree(right))
    }

    let size = rounds.len();
    let mut totals: Vec<Symbol> = (0..size).map(|rank| subtree(rank..rank + 1)).collect();
    let mut prefixes = totals.clone();
    for index in 0..rounds[0].len() {
        let posts = totals.clone();
        let mut readers = vec![Vec::new(); size];
        for (rank, round) in rounds.iter().map(|own| &own[index]).enumerate() {
            ensure(round.speakers[round.own] == rank, rank, || "it misplaces itself".into())?;
            let mut heard: Vec<_> =
                round.speakers.iter().map(|&peer| posts[peer].clone()).collect();
            totals[rank] = tree(&heard);
            heard[round.own] = prefixes[rank].clone();
            prefixes[rank] = tree(&heard[..=round.own]);
            round
                .speakers
                .iter()
                .filter(|&&peer| peer != rank)
                .for_each(|&p| readers[p].push(rank));
        }
        for (rank, actual) in readers.iter().enumerate() {
            let woken = rounds[rank][index].readers == *actual;
            ensure(woken, rank, || format!("its readers in round {index} are {actual:?}"))?;
        }
    }
    (0..size).try_for_each(|rank| {
        let found = (&totals[rank], &prefixes[rank]);
        ensure(found == (&subtree(0..size), &subtree(0..rank + 1)), rank, || {
            format!("it has {found:?}")
        })
    })
}
