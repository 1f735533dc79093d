//! Checks that a user's edges make a tree.

use super::Edge;
use std::collections::{BTreeSet, HashMap, HashSet};

/// Why some edges are not a tree over the ranks that they should span.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what it and its fields are")]
pub enum ScheduleError {
    #[error("unknown rank: {rank} is not one of the {size} members")]
    UnknownRank { rank: usize, size: usize },
    #[error("cycle: {}", round_trip(ranks))]
    Cycle { ranks: Vec<usize> },
    #[error("two parents: rank {rank} is sent to by {} and by {}", parents[0], parents[1])]
    TwoParents { rank: usize, parents: [usize; 2] },
    #[error("unreached rank: no path leads from the root, {root}, to rank {rank}")]
    Unreached { rank: usize, root: usize },
}

fn round_trip(ranks: &[usize]) -> String {
    Vec::from_iter(ranks.iter().chain(ranks.first()).map(usize::to_string)).join(" -> ")
}

pub(super) fn all_known(
    members: &BTreeSet<usize>,
    root: usize,
    edges: &[Edge],
) -> Result<(), ScheduleError> {
    let mut named = edges.iter().flat_map(|&(from, to)| [from, to]).chain([root]);
    let unknown = named.find(|rank| !members.contains(rank));
    unknown.map_or(Ok(()), |rank| Err(ScheduleError::UnknownRank { rank, size: members.len() }))
}

/// Cycles are looked for first: an edge back to an ancestor gives that one a second parent too.
pub(super) fn forest(
    edges: &[Edge],
    children: &HashMap<usize, Vec<usize>>,
) -> Result<(), ScheduleError> {
    if let Some(ranks) = cycle(edges, children) {
        return Err(ScheduleError::Cycle { ranks });
    }
    let mut parents = HashMap::new();
    edges.iter().try_for_each(|&(from, rank)| match parents.insert(rank, from) {
        Some(first) => Err(ScheduleError::TwoParents { rank, parents: [first, from] }),
        None => Ok(()),
    })
}

/// A search in depth, with a stack of its own since a tree can be one long chain.
fn cycle(edges: &[Edge], children: &HashMap<usize, Vec<usize>>) -> Option<Vec<usize>> {
    let visit = |rank| (rank, children.get(&rank).into_iter().flatten());
    let (mut entered, mut left) = (HashSet::new(), HashSet::new());
    for &(start, _) in edges {
        let mut path = Vec::from_iter(entered.insert(start).then(|| visit(start)));
        while let Some((rank, untried)) = path.last_mut() {
            match untried.next() {
                Some(&child) if entered.insert(child) => path.push(visit(child)),
                Some(child) if left.contains(child) => {}
                Some(&child) => {
                    let ranks = path.iter().map(|&(rank, _)| rank);
                    return Some(ranks.skip_while(|&rank| rank != child).collect());
                }
                None => {
                    left.insert(*rank);
                    path.pop();
                }
            }
        }
    }
    None
}
