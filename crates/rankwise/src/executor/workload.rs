//! What a rank tells the others of its arrays, and what they then know of the call's work.

use super::Member;
use super::geometry::Agreement;
use super::port::Port;
use super::terms::flag;
use crate::raw::{Collective, ElementType, Request, View};
use rankwise_plan::{FULL_CACHE, Reach, Workload};
use rankwise_transport::{Link, exceeds_cache, own_cache};

/// An array of fewer elements is mostly carried, and so never lent.
const DESCRIBED_EARLY: usize = 256;

#[inline]
fn flag(holds: bool, flag: u16) -> u16 {
    u16::from(holds) * flag
}

impl Member {
    /// Whether every peer can borrow the array.
    #[inline]
    pub(super) fn is_lendable(&mut self, link: &Link, view: &View) -> bool {
        self.transfer.plans.one_process
            || view.len == 0
            || self.transfer.loans.is_shared(link, view.start)
    }

    /// The flags that say which of this rank's arrays every peer can borrow.
    #[inline]
    pub(super) fn lendable(&mut self, link: &Link, request: &Request) -> u16 {
        let (input, output) = (request.input.as_ref(), request.output.view.as_ref());
        let output_shared = match request.output.owner {
            // Its new storage would be only as shared as its old.
            Some(_) => output.is_some_and(|view| view.len > 0 && self.is_lendable(link, view)),
            None => output.is_none_or(|view| self.is_lendable(link, view)),
        };
        let input_shared = input.is_none_or(|view| self.is_lendable(link, view));
        flag(input_shared, flag::INPUT_SHARED) | flag(output_shared, flag::OUTPUT_SHARED)
    }

    /// The flags that say what a plan may do with this rank's arrays, and what it had better.
    #[inline]
    pub(super) fn abilities(&mut self, link: &Link, request: &Request) -> u16 {
        let (input, output) = (request.input.as_ref(), request.output.view.as_ref());
        let (resizable, lendable) = (request.output.owner.is_some(), self.lendable(link, request));
        // That spares the call a hop.
        let described = lendable == flag::INPUT_SHARED | flag::OUTPUT_SHARED
            && !resizable
            && [input, output].into_iter().flatten().any(|view| view.len >= DESCRIBED_EARLY);
        // An output that is yet to be made will be in C order.
        let by_rows = [
            input.and_then(View::favours_rows),
            output.map_or(resizable.then_some(true), View::favours_rows),
        ];
        let by_columns = !by_rows.contains(&Some(true));
        // Only there would each rank walk all of its input twice: to send it, and to combine it.
        let walked_twice =
            input.zip(request.element).filter(|_| request.collective == Collective::AllReduce);
        let has_gaps = walked_twice.is_some_and(|(view, element)| {
            Port::of(view, element.size, None, by_columns, &mut self.layouts[0])
                .0
                .address()
                .is_none()
        });
        let cache = own_cache().unwrap_or(FULL_CACHE);
        lendable
            | flag(described, flag::DESCRIBED)
            | flag(by_columns, flag::BY_COLUMNS)
            | flag(by_rows[0] != Some(false), flag::INPUT_BY_ROWS)
            | flag(by_rows[1] != Some(false), flag::OUTPUT_BY_ROWS)
            | flag(!(has_gaps || request.is_laborious()), flag::LIGHT)
            | flag(is_uncached(request), flag::UNCACHED)
            | flag(link.host().is_crowded(), flag::CROWDED)
            | flag(cache >= FULL_CACHE / 2, flag::HALF_CACHE)
            | flag(cache >= FULL_CACHE, flag::FULL_CACHE)
    }
}

/// See [`flag::UNCACHED`]. New pages are zeroed through the cache, and an operand is read into it.
#[inline]
fn is_uncached(request: &Request) -> bool {
    let Some((output, element)) = request.output.view.as_ref().zip(request.element) else {
        return request.output.owner.is_none();
    };
    let in_place = request.input.is_some_and(|input| input.start == output.start);
    exceeds_cache(output.len.saturating_mul(element.size))
        && !(in_place && request.collective.combines())
}

/// What the ranks have agreed on, as far as it bears on the choice of an algorithm.
pub(super) fn workload(
    Agreement { link, terms, .. }: Agreement,
    request: &Request,
    element: ElementType,
    one_process: bool,
) -> Workload {
    let (shape, size, collective) = (terms.shape(), link.size(), request.collective);
    let bytes = |extents: &[usize]| extents.iter().fold(element.size, |b, &n| b.saturating_mul(n));
    let by_columns = terms.has(flag::BY_COLUMNS);
    // For arrays that are cut into so many `pieces` along `axis`, if they are cut at all.
    let run = |by_rows: u16, cut: bool, axis: usize, pieces: usize| {
        if !(by_columns || terms.has(by_rows)) {
            return element.size;
        }
        let inner = cut.then(|| bytes(if by_columns { &shape[..=axis] } else { &shape[axis..] }));
        inner.filter(|&inner| inner < bytes(shape)).map_or(usize::MAX, |inner| inner / pieces)
    };
    let reach = Reach {
        inputs: one_process || terms.has(flag::INPUT_SHARED),
        outputs: one_process || terms.has(flag::OUTPUT_SHARED),
    };
    Workload {
        input_run: run(flag::INPUT_BY_ROWS, collective.splits(), request.split_axis, size),
        output_run: run(flag::OUTPUT_BY_ROWS, collective.joins(), request.join_axis, 1),
        laborious: !terms.has(flag::LIGHT),
        ..Workload::new(collective, size, link.host_count(), bytes(shape), reach)
    }
}
