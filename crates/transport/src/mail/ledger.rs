//! How much of a rank's mail, in all its groups, has not been received.

use crate::link::Link;
use crate::protocol::Status;
use crate::region::Region;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// The most that a rank's unreceived messages may hold before its sends wait for their receivers.
pub const HELD_BYTES: usize = 1 << 30;

/// Even an empty message takes a cache line.
#[inline]
pub(super) fn charge_for(bytes: usize) -> u64 {
    bytes.max(64) as u64
}

/// What one queue has been charged. Its reader's receipts say how much of that is settled.
pub(super) struct Account {
    region: Region,
    reader: usize,
    writer: usize,
    /// The reader's number in its first group.
    number: usize,
    charged: AtomicU64,
}

impl Account {
    /// Mail in a group that either end has left will never be received, and no longer counts.
    fn outstanding(&self) -> u64 {
        let present = |member| self.region.standing(member).get() == Status::Present;
        let credited = self.region.receipts(self.reader, self.writer).credited.load(Relaxed);
        let open = present(self.reader) && present(self.writer);
        if open { self.charged.load(Relaxed).saturating_sub(credited) } else { 0 }
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// What was outstanding at the last count, and all that has been charged since. Receipts are
    /// on other cores, so they are counted only when this reaches the limit.
    at_most: AtomicU64,
    accounts: Mutex<Vec<Weak<Account>>>,
}

impl Ledger {
    pub(super) fn open(&self, link: &Link, reader: usize) -> Arc<Account> {
        let (region, writer, number) = (link.region.clone(), link.rank(), link.members()[reader]);
        let account = Arc::new(Account { region, reader, writer, number, charged: 0.into() });
        let mut accounts = self.accounts.lock().unwrap_or_else(PoisonError::into_inner);
        if accounts.len() == accounts.capacity() {
            accounts.retain(|account| account.strong_count() > 0);
        }
        accounts.push(Arc::downgrade(&account));
        account
    }

    /// What is outstanding with each reader, by its number in its first group.
    pub fn debts(&self) -> Vec<(usize, u64)> {
        let accounts = self.accounts.lock().unwrap_or_else(PoisonError::into_inner);
        let open = accounts.iter().filter_map(Weak::upgrade);
        open.map(|account| (account.number, account.outstanding()))
            .filter(|debt| debt.1 > 0)
            .collect()
    }

    #[inline]
    pub(super) fn try_charge(&self, account: &Account, bytes: usize) -> bool {
        let fits =
            || self.at_most.load(Relaxed).saturating_add(charge_for(bytes)) <= HELD_BYTES as u64;
        if !fits() {
            self.at_most.store(self.debts().iter().map(|debt| debt.1).sum(), Relaxed);
            if !fits() {
                return false;
            }
        }
        self.charge(account, bytes);
        true
    }

    #[inline]
    pub(super) fn charge(&self, account: &Account, bytes: usize) {
        self.at_most.fetch_add(charge_for(bytes), Relaxed);
        account.charged.store(account.charged.load(Relaxed) + charge_for(bytes), Relaxed);
    }
}
