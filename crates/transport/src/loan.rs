//! Loans: a member lets peers read or write its own buffers for the length of one call.
//!
//! A peer in the same process can borrow any buffer, and one in another process a [`Buffer`].
//!
//! [`Buffer`]: crate::Buffer

use crate::job::{self, Mapping, Membership, Share};
use crate::link::Link;
use crate::platform::AtomicU64;
use crate::protocol::{Claim, Counter};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

/// The most words that can describe a lent buffer.
pub const LOAN_WORDS: usize = 160;
/// A member lends at most its input and its output.
const BUFFERS: usize = 2;
/// The lookups that a member remembers, so that a warm call takes no lock.
const REMEMBERED: usize = 16;

#[repr(C)]
struct BufferRecord {
    address: AtomicU64,
    /// Where the buffer's block lies in the job's file, and where the lender has mapped it.
    share: [AtomicU64; 3],
    words: [AtomicU64; LOAN_WORDS],
}

/// What a member lends in the current call.
#[repr(C)]
pub(crate) struct LoanRecord {
    lent: crate::region::Line<Counter>,
    buffers: [BufferRecord; BUFFERS],
}

/// A peer's buffer.
pub struct Lent<'a> {
    /// The address that the lender gave, as it is in this process.
    pub address: *mut u8,
    words: &'a [AtomicU64; LOAN_WORDS],
}

impl Lent<'_> {
    /// A word of the lender's description.
    #[inline]
    pub fn word(&self, index: usize) -> u64 {
        self.words[index].load(Relaxed)
    }
}

/// Leave to touch lent memory. Keep it for one bounded chunk, and never wait while holding it.
pub struct Touch<'a>(&'a Claim);

impl Drop for Touch<'_> {
    fn drop(&mut self) {
        self.0.release();
    }
}

/// One member's side of the loans in its group. It keeps its mappings from call to call.
#[derive(Default)]
pub struct Loans {
    /// Recent answers of the registry, which hold as long as it is at this version.
    located: Vec<(usize, Option<Share>)>,
    version: u64,
    /// Peers' blocks, by their offset in the job's file. An offset is never used twice.
    mapped: BTreeMap<u64, Mapping>,
}

/// A loop lends the same buffers again and again. Unchanged lines stay in the borrowers' caches.
#[inline]
fn update(cell: &AtomicU64, value: u64) {
    if cell.load(Relaxed) != value {
        cell.store(value, Relaxed);
    }
}

impl Loans {
    #[inline]
    pub(crate) fn locate(&mut self, link: &Link, address: *const u8) -> Option<Share> {
        let file = link.host().job()?.file();
        let version = job::registry_version();
        if self.version != version || self.located.len() > REMEMBERED {
            self.version = version;
            self.located.clear();
            self.located.reserve(REMEMBERED + 1);
        }
        if let Some((_, share)) = self.located.iter().find(|(known, _)| *known == address.addr()) {
            return *share;
        }
        let share = job::locate(file, address.addr());
        self.located.push((address.addr(), share));
        share
    }

    /// Whether this process has ever had a buffer that others can borrow.
    #[inline]
    pub fn any_shared() -> bool {
        job::registry_version() != 0
    }

    /// Whether members in other processes can borrow the buffer that holds `address`.
    #[inline]
    pub fn is_shared(&mut self, link: &Link, address: *const u8) -> bool {
        Self::any_shared() && self.locate(link, address).is_some()
    }

    /// Describes one of the two buffers that this member will [`lend`](Loans::lend). What it gives
    /// takes the words of the description, one by one.
    #[inline]
    pub fn describe<'a>(
        &mut self,
        link: &'a Link,
        buffer: usize,
        address: *const u8,
    ) -> impl FnMut(u64) + use<'a> {
        let record = &link.region.seat(link.rank()).loan.buffers[buffer];
        let Share { offset, bytes, base, .. } = self.locate(link, address).unwrap_or_default();
        update(&record.address, address.expose_provenance() as u64);
        for (cell, value) in record.share.iter().zip([offset, bytes as u64, base as u64]) {
            update(cell, value);
        }
        let mut cells = record.words.iter();
        move |word| update(cells.next().expect("a description has room"), word)
    }

    /// Lends the described buffers. The borrowers are owed a [`Link::wake`].
    ///
    /// The member must keep them until each borrower [has returned](Loans::has_returned) them, or
    /// else [`Link::leave`] and [`Link::await_borrowers`].
    pub fn lend(&self, link: &Link, call: u64, borrowers: &[usize]) {
        link.region.seat(link.rank()).loan.lent.set(call, 1);
        link.nudge_all(borrowers);
    }

    /// Whether `lender` has lent its buffers in `call`.
    #[inline]
    pub fn has_lent(&self, link: &Link, call: u64, lender: usize) -> bool {
        link.region.seat(lender).loan.lent.get(call) != 0
    }

    /// Unmaps peers' blocks if many have piled up. No borrowed address may be in use.
    #[inline]
    pub fn tidy(&mut self, link: &Link) {
        if self.mapped.len() > 256 + 8 * link.size() {
            self.mapped.clear();
        }
    }

    /// A buffer of a member that [has lent](Loans::has_lent) it. Its address is of no use if it is
    /// in another process and not [shared](Loans::is_shared).
    #[inline]
    pub fn borrow<'a>(
        &mut self,
        link: &'a Link,
        lender: usize,
        buffer: usize,
    ) -> io::Result<Lent<'a>> {
        let record = &link.region.seat(lender).loan.buffers[buffer];
        let theirs = record.address.load(Relaxed) as usize;
        let [offset, bytes, base] = record.share.each_ref().map(|cell| cell.load(Relaxed));
        let apart = link.processes()[lender] != link.processes()[link.rank()];
        let address = match link.host().job() {
            Some(job) if apart && bytes != 0 => {
                self.map(job, offset, bytes as usize)?.wrapping_add(theirs - base as usize)
            }
            _ => std::ptr::with_exposed_provenance_mut(theirs),
        };
        Ok(Lent { address, words: &record.words })
    }

    /// Where a peer's block starts in this process.
    pub(crate) fn map(
        &mut self,
        job: &Membership,
        offset: u64,
        bytes: usize,
    ) -> io::Result<*mut u8> {
        Ok(match self.mapped.entry(offset) {
            Entry::Occupied(entry) => entry.get().base(),
            Entry::Vacant(entry) => entry.insert(job.file().map(offset, bytes)?).base(),
        })
    }

    /// Leave to touch the buffers of `lenders`, unless one of them has left the group.
    #[inline]
    pub fn touch<'a>(&self, link: &'a Link, lenders: &[usize]) -> Option<Touch<'a>> {
        let touch = Touch(&link.region.seat(link.rank()).claim);
        touch.0.take(lenders.iter().map(|&lender| link.region.standing(lender))).then_some(touch)
    }

    /// Returns all that this member borrowed in `call`. The lenders are owed a [`Link::wake`].
    #[inline]
    pub fn give_back(&self, link: &Link, call: u64, lenders: &[usize]) {
        link.region.seat(link.rank()).returned.set(call, 1);
        link.nudge_all(lenders);
    }

    /// Whether `borrower` has returned all that it borrowed in `call`.
    #[inline]
    pub fn has_returned(&self, link: &Link, call: u64, borrower: usize) -> bool {
        link.region.seat(borrower).returned.get(call) != 0
    }
}
