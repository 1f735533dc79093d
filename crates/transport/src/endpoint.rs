//! A rank, apart from the groups that it belongs to.

use crate::departure::Departure;
use crate::host::Host;
use crate::mail::Ledger;
use crate::protocol::{Bell, Status, fence};
use crate::region::Region;
use crate::spares::Spares;
use crate::stall::StallRecord;
use std::sync::Arc;

/// A rank. It is numbered by its place in its first group, whose region holds its bell and fate.
pub struct Endpoint {
    first: Region,
    number: usize,
    /// The process that each rank of the first group runs in.
    processes: Arc<[u32]>,
    ledger: Ledger,
    pub(crate) spares: Spares,
}

impl Endpoint {
    pub(crate) fn new(first: Region, number: usize, processes: Arc<[u32]>) -> Arc<Self> {
        let (ledger, spares) = Default::default();
        Arc::new(Self { first, number, processes, ledger, spares })
    }

    /// The machine that this rank runs on.
    #[inline]
    pub fn host(&self) -> &Arc<Host> {
        self.first.host()
    }

    /// This rank's number in its first group.
    #[inline]
    pub fn number(&self) -> usize {
        self.number
    }

    pub(crate) fn first(&self) -> &Region {
        &self.first
    }

    /// The number of ranks in its first group.
    pub(crate) fn ranks(&self) -> usize {
        self.processes.len()
    }

    #[inline]
    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The numbers of the ranks that have yet to receive mail from this one.
    pub fn debtors(&self) -> Vec<usize> {
        self.ledger.debts().into_iter().map(|debt| debt.0).collect()
    }

    pub(crate) fn stall_record(&self, number: usize) -> &StallRecord {
        &self.first.seat(number).stall
    }

    /// Wakes this rank's own sleeping threads.
    pub fn rouse(&self) {
        self.ring_all([self.number].into_iter());
    }

    pub(crate) fn process(&self, number: usize) -> u32 {
        self.processes[number]
    }

    #[inline]
    pub(crate) fn bell(&self, number: usize) -> &Bell {
        self.first.bell(number)
    }

    /// Ends the rank in all its groups at once. Only the first call counts.
    pub fn end(&self, departure: &Departure) {
        if self.host().is_inherited() || self.first.fate(self.number).get() != Status::Present {
            return;
        }
        let status = self.first.seat(self.number).fate.write(departure);
        self.first.fate(self.number).leave(status);
        self.ring_all(0..self.ranks());
    }

    pub(crate) fn ring_all(&self, numbers: impl Iterator<Item = usize>) {
        fence();
        numbers.for_each(|number| self.bell(number).ring(None));
    }

    /// Why rank `number` has ended, if it has.
    pub(crate) fn fate(&self, number: usize) -> Option<Departure> {
        let own_word = || self.first.seat(number).fate.read(self.first.fate(number).get());
        own_word().or_else(|| {
            let death = self.host().launcher()?.death(self.process(number) as usize)?;
            // It may have spoken between the first look and its death.
            own_word().or(Some(death))
        })
    }

    /// Whether rank `number` can never again touch memory.
    pub(crate) fn is_dead(&self, number: usize) -> bool {
        self.host().launcher().is_some_and(|job| job.is_dead(self.process(number) as usize))
    }
}
