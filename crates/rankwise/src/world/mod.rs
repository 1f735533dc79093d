//! What users call: a rank's view of its group.

mod agree;
mod batch;
mod commons;
mod composite;
mod exact;
mod extremes;
mod groups;
mod launch;
mod mean;
mod mesh;
mod messages;
mod moving;
pub(crate) mod panics;
mod parcels;
mod pending;
mod pieces;
mod reducing;
mod routing;
mod shards;
mod starting;
#[cfg(not(target_family = "wasm"))]
mod store;
mod subgroups;
mod threads;
mod values;

use crate::array::sealed;
use crate::group::Hold;
use crate::raw::{Collective, Destination, ElementType, Operation, Request, Site, Tuning};
use crate::waiting::{Lineage, Rank};
use crate::{Element, Error, ErrorKind, Input, Result, SharedArray};
pub use batch::Batch;
pub use commons::{Counter, HostArray};
pub(crate) use groups::Offshoot;
pub use launch::init;
pub use mesh::{Halo, MeshWorld};
use ndarray::{Dimension, IntoDimension};
pub(crate) use panics::last_panic;
pub use pending::Pending;
use rankwise_transport::Link;
use smallvec::SmallVec;
use std::fmt;
use std::time::Duration;
#[cfg(not(target_family = "wasm"))]
pub use store::join;
pub use subgroups::Subgroups;
pub use threads::threads;
pub(crate) use threads::{STACK_BYTES, no_room};

/// Room for a result of up to this size is made before the ranks have agreed on its shape.
const GUESSED_BYTES: usize = 64 << 10;

/// One rank's view of a group of ranks. Its methods are the collectives.
///
/// Every rank of the group must make the same collective calls in the same order. Each call first
/// checks that they do, so each is also a barrier, and no output changes unless all agree. If a
/// call fails on one rank, every rank that needs that one gets an error, and later calls in the
/// group fail at once with the same.
///
/// Dropping the world tells the others that this rank has finished.
pub struct World {
    pub(crate) group: Hold,
}

impl World {
    /// A new rank's first world.
    fn new(link: Link, lineage: Lineage) -> Self {
        let rank = Rank::new(link.endpoint(), lineage);
        Self { group: Hold::new(link, rank, Vec::new()) }
    }

    /// This rank's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.group.link.rank()
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.group.link.size()
    }

    /// Waits until every rank has come here.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    ///
    /// let arrived = AtomicUsize::new(0);
    /// rankwise::threads(3, |world| {
    ///     arrived.fetch_add(1, Relaxed);
    ///     world.barrier()?;
    ///     assert_eq!(arrived.load(Relaxed), 3);
    ///     Ok::<_, rankwise::Error>(())
    /// })?;
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        self.barrier_in(Operation::Barrier)
    }

    /// A barrier by itself, or one that closes another operation.
    #[inline]
    #[track_caller]
    fn barrier_in(&self, operation: Operation) -> Result<()> {
        let sequel = operation != Operation::Barrier;
        self.run(Request {
            operation,
            sequel,
            dry: true,
            ..in_place(Collective::AllReduce, &mut 0u8)
        })
    }

    /// Makes this rank's calls fail with [`ErrorKind::Timeout`] when they have waited this long
    /// with nothing moving. There is no limit by default.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        self.group.set_timeout(timeout);
    }

    /// An array of zeros that peers on this host reach without a copy. Not a collective.
    ///
    /// Between processes, a collective on such arrays (or on views or slices of them) is as fast
    /// as it is between threads.
    ///
    /// ```
    /// let world = rankwise::init()?;
    /// let mut field = world.alloc::<f64, _>((100, 50))?;
    /// field[[3, 4]] = 1.0;
    /// world.all_reduce_in_place(&mut field, rankwise::op::Sum)?;
    /// assert_eq!(field.sum(), world.size() as f64);
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    pub fn alloc<T: Element, S: IntoDimension>(&self, shape: S) -> Result<SharedArray<T, S::Dim>> {
        let shape = shape.into_dimension();
        SharedArray::zeros(self.group.link.host(), shape.clone(), 0).map_err(|cause| {
            let (rank, element, shape) = (self.rank(), ElementType::of::<T>(), shape.slice());
            let text = format!("rank {rank} cannot allocate {element}{shape:?}: {cause}");
            Error::new(ErrorKind::Resources, Some(rank), text)
        })
    }

    /// Makes a collective call on untyped arrays.
    ///
    /// # Safety
    ///
    /// - Each view describes live memory with elements of the request's type, aligned for a
    ///   built-in operator. A rank with an input states that type.
    /// - Nothing else writes the input, or touches the output, until this returns. No two elements
    ///   of the output overlap, and it overlaps the input only by being the same view, in a
    ///   broadcast, reduce, all-reduce or inclusive scan.
    /// - A rank that gets a result has an output. There is a kernel, made for the element type, if
    ///   and only if the collective combines and is not dry.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn execute(&self, request: &mut Request) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.group.enter().execute(request) }
    }

    /// Overrides the choice of algorithm, for tests and benchmarks.
    ///
    /// # Safety
    ///
    /// Every rank passes the same, between the same two calls. That is not checked.
    pub unsafe fn tune(&self, tuning: Tuning) {
        self.group.tune(tuning);
    }

    /// Runs a request that this crate made from typed arrays.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run(&self, mut request: Request) -> Result<()> {
        // SAFETY: the views and kernel come from sealed traits, under Rust's borrowing rules.
        unsafe { self.execute(&mut request) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run_into<'a, O: sealed::Output + ?Sized>(
        &self,
        request: Request<'a>,
        out: &'a mut O,
    ) -> Result<()> {
        self.run(Request { output: out.as_destination(), ..request })
    }

    /// Runs a request into a new array, if it gives this rank one.
    #[inline]
    fn run_fresh<O: sealed::Owned>(&self, request: Request) -> Result<Option<O>> {
        let given = request.collective.gives_to(self.rank(), request.root);
        let likely = self.likely_shape(&request).filter(|_| given);
        let call = |output: Destination| self.run(request.with_output(output)).map(|()| given);
        // SAFETY: a call that succeeds has written all of the output of a rank that it gives to.
        unsafe { O::receive(likely.as_deref(), call) }
    }

    /// The shape of a small result, if every rank's input is like this one's.
    #[inline(always)]
    fn likely_shape(&self, request: &Request) -> Option<SmallVec<[usize; 4]>> {
        let (collective, size) = (request.collective, self.size());
        let input = request.input.as_ref()?;
        let pieces = if collective.joins() && !collective.splits() { size } else { 1 };
        let bytes = input.len.saturating_mul(request.element?.size).saturating_mul(pieces);
        let has_input = collective.takes_from(self.rank(), request.root);
        (has_input && bytes <= GUESSED_BYTES && !request.chosen).then_some(())?;
        let mut shape: SmallVec<[usize; 4]> = input.shape().iter().copied().collect();
        if collective.splits() {
            *shape.get_mut(request.split_axis)? /= size;
        }
        if collective.joins() {
            let extent = shape.get_mut(request.join_axis)?;
            *extent = extent.checked_mul(size)?;
        }
        Some(shape)
    }
}

/// The result of a collective that gives every rank one.
#[inline]
fn given<T>(result: Option<T>) -> T {
    result.expect("the collective gives every rank a result")
}

#[inline]
#[track_caller]
fn sending<A: Input + ?Sized>(collective: Collective, input: &A) -> Request<'_> {
    maybe_sending(collective, Some(input))
}

#[inline]
#[track_caller]
fn maybe_sending<A: Input + ?Sized>(collective: Collective, input: Option<&A>) -> Request<'_> {
    let element = Some(ElementType::of::<A::Element>());
    Request { element, input: input.map(A::as_raw), ..Request::new(collective, Site::caller()) }
}

#[inline]
#[track_caller]
fn in_place<A: crate::Output + ?Sized>(collective: Collective, array: &mut A) -> Request<'_> {
    let (view, element) = (array.as_raw_mut(), Some(ElementType::of::<A::Element>()));
    let (input, output) = (Some(view), Destination::fixed(view));
    Request { element, input, output, ..Request::new(collective, Site::caller()) }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("World").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
