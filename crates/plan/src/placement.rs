//! Where a group's ranks run.

use crate::order::subtrees;
use std::collections::HashMap;
use std::ops::Range;

/// The process and the host of each rank of a group. The ids are arbitrary, and may interleave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement<'a> {
    /// Ranks of one process can borrow any of each other's buffers.
    pub processes: &'a [u32],
    /// Nothing is borrowed between hosts, and a stream between them has one reader and no twin.
    pub hosts: &'a [u32],
}

impl Placement<'_> {
    /// The number of ranks.
    ///
    /// # Panics
    ///
    /// If the two lists differ in length.
    pub fn size(&self) -> usize {
        assert_eq!(self.processes.len(), self.hosts.len(), "each rank has a process and a host");
        self.hosts.len()
    }

    /// The number of different hosts. It looks at every rank, so keep the answer.
    pub fn host_count(&self) -> usize {
        Hosts::new(*self).count()
    }

    pub(crate) fn same_host(&self, one: usize, other: usize) -> bool {
        self.hosts[one] == self.hosts[other]
    }

    /// Quicker to tell than how many hosts there are.
    pub(crate) fn spans_hosts(&self) -> bool {
        self.hosts[1..] != self.hosts[..self.hosts.len() - 1]
    }

    /// Whether two ranks can borrow each other's buffers, which are in `shared` memory or not.
    pub(crate) fn reaches(&self, one: usize, other: usize, shared: bool) -> bool {
        self.same_host(one, other) && (shared || self.processes[one] == self.processes[other])
    }
}

/// A placement by host. Hosts are numbered from 0, in the order of their first ranks.
pub(crate) struct Hosts<'a> {
    pub placement: Placement<'a>,
    of: Vec<usize>,
    /// By rank: where its run of ranks on one host ends.
    run_ends: Vec<usize>,
    members: Vec<Vec<usize>>,
}

impl<'a> Hosts<'a> {
    pub fn new(placement: Placement<'a>) -> Self {
        let (mut of, mut members) = (Vec::with_capacity(placement.size()), Vec::new());
        let (mut numbers, mut run_ends) = (HashMap::new(), Vec::with_capacity(placement.size()));
        for run in placement.hosts.chunk_by(u32::eq) {
            let host = *numbers.entry(run[0]).or_insert_with(|| {
                members.push(Vec::new());
                members.len() - 1
            });
            members[host].extend(of.len()..of.len() + run.len());
            of.resize(of.len() + run.len(), host);
            run_ends.resize(of.len(), of.len());
        }
        Self { placement, of, run_ends, members }
    }

    pub fn count(&self) -> usize {
        self.members.len()
    }

    pub fn of(&self, rank: usize) -> usize {
        self.of[rank]
    }

    /// Whether one host has all of `ranks`.
    pub fn one_has(&self, ranks: &Range<usize>) -> bool {
        ranks.end <= self.run_ends[ranks.start]
    }

    /// Ascending.
    pub fn members(&self, host: usize) -> &[usize] {
        &self.members[host]
    }

    /// How far `to` comes after `from`, counting round.
    pub fn distance(&self, from: usize, to: usize) -> usize {
        (to + self.count() - from) % self.count()
    }

    /// Whether all of a host's ranks can borrow from each other, and so need no streams.
    pub fn all_borrow(&self, host: usize, shared: bool) -> bool {
        let members = self.members(host);
        members.iter().all(|&member| self.placement.reaches(members[0], member, shared))
    }

    /// The largest subtrees of the promised order that each lie on one host, in order.
    pub fn subtrees(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.of.chunk_by(usize::eq).flat_map(move |run| {
            end += run.len();
            subtrees(end - run.len()..end, self.of.len())
        })
    }
}
