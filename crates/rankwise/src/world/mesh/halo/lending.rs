//! Large parts that a rank copies straight from its neighbour's array, where it can reach that.
//!
//! A rank that would lend sends an *offer* in place of its first data: where its sides lie. If both
//! of two neighbours do, each copies the other's, and says so with one more chunk. Otherwise the
//! data follows as usual.

use super::parts::Part;
use crate::Result;
use crate::executor::{BORROWED_CHUNK, Layout, Port, borrow_failure, copy_stretches};
use crate::raw::View;
use rankwise_transport::{Link, Loans};

/// Shorter runs share too many cache lines with what their own rank works on.
const LEAST_RUN: usize = 1024;

/// Each side's offset and strides, if they are worth lending.
pub(super) fn offer(sides: &[Part], by_columns: bool) -> Option<Vec<isize>> {
    let long = |side: &Part| side.layout(by_columns).run() >= LEAST_RUN.min(side.bytes);
    sides.iter().all(long).then(|| sides.iter().flat_map(|side| side.window.place()).collect())
}

/// Whether `neighbour` could borrow the array that starts at `array`.
pub(super) fn can_lend(link: &Link, loans: &mut Loans, neighbour: usize, array: *mut u8) -> bool {
    let same_process = link.processes()[neighbour] == link.processes()[link.rank()];
    !link.is_far(neighbour) && (same_process || loans.is_shared(link, array))
}

/// How far a rank has come in copying a neighbour's sides.
#[derive(Clone, Copy, Default)]
pub(super) struct Borrowing {
    part: usize,
    copied: usize,
    /// Where the offer has that part.
    word: usize,
}

/// The two ends of such a copy.
pub(super) struct Loan<'a> {
    pub lender: usize,
    pub offer: *const isize,
    pub by_columns: bool,
    pub array: *mut u8,
    pub rims: &'a [Part],
}

impl Borrowing {
    pub fn is_done(&self, rims: &[Part]) -> bool {
        self.part == rims.len()
    }

    /// Copies one more chunk. False if the lender has left.
    ///
    /// # Safety
    ///
    /// The lender has described its array, agrees, and has made the offer. The rims lie in `array`.
    pub unsafe fn advance(&mut self, link: &Link, loans: &mut Loans, loan: Loan) -> Result<bool> {
        let Loan { lender, offer, by_columns, array, rims } = loan;
        let lent =
            loans.borrow(link, lender, 0).map_err(|cause| borrow_failure(link, lender, cause))?;
        let Some(_touch) = loans.touch(link, &[lender]) else { return Ok(false) };
        let (rim, mut layouts) = (&rims[self.part], <[Layout; 2]>::default());
        let (own, bytes) = (rim.window.view(array), (rim.bytes - self.copied).min(BORROWED_CHUNK));
        let words = 1 + own.shape().len();
        // SAFETY: the lender's side has the rim's shape, and so as many strides.
        let place = unsafe { std::slice::from_raw_parts(offer.add(self.word), words) };
        let theirs =
            View::strided(lent.address.wrapping_offset(place[0]), own.shape(), &place[1..], 1);
        let [from, to] = &mut layouts;
        let port = |view, layout| {
            Port::of(view, rim.element_size, None, by_columns, layout).0.after(self.copied)
        };
        // SAFETY: both have that many bytes left, and the lender's may be touched.
        unsafe { copy_stretches(port(&theirs, from).borrowed(), port(&own, to), bytes) };
        self.copied += bytes;
        if self.copied == rim.bytes {
            *self = Self { part: self.part + 1, copied: 0, word: self.word + words };
        }
        Ok(true)
    }
}
