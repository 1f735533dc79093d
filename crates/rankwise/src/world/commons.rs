//! What a group's ranks hold in common: a read-only array, and a counter with a stop flag.

use super::moving::ShapeOnly;
use super::{World, given, maybe_sending, no_room};
use crate::array::{Elements, dimension, sealed};
use crate::group::forked;
use crate::raw::{Collective, Destination, Operation, Request};
use crate::{Element, Input, Result};
use ndarray::{ArrayRef, ArrayView, Dimension};
use rankwise_transport::{Commons, Ticket};
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// An array from [`World::share`], of which a host has one copy. It derefs to `ndarray`'s
/// [`ArrayRef`], and may outlive its world.
pub struct HostArray<T: Element, D: Dimension> {
    /// Leads into `_memory`, and is never handed out with this lifetime.
    view: ArrayView<'static, T, D>,
    _memory: Commons,
}

impl<T: Element, D: Dimension> Deref for HostArray<T, D> {
    type Target = ArrayRef<T, D>;

    fn deref(&self) -> &Self::Target {
        &self.view
    }
}

impl<T: Element + fmt::Debug, D: Dimension> fmt::Debug for HostArray<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.view.fmt(f)
    }
}

/// A number that any rank can add to without the others' help, and a flag that any can raise. From
/// [`World::counter`]. It goes on working when its group has failed or been dropped.
pub struct Counter(Commons);

impl Counter {
    /// The count and the flag, on different cache lines, since the flag is read far more often.
    const WORDS: usize = 17;

    fn word(&self, index: usize) -> Result<&AtomicU64> {
        if self.0.is_inherited() {
            return Err(forked());
        }
        // SAFETY: the memory holds `WORDS` aligned words, and is only ever used as atomics.
        Ok(unsafe { AtomicU64::from_ptr(self.0.start().cast::<u64>().add(index)) })
    }

    /// Adds `amount`, and gives the count from before. No two ranks get the same numbers.
    pub fn add(&self, amount: u64) -> Result<u64> {
        Ok(self.word(0)?.fetch_add(amount, SeqCst))
    }

    /// The count.
    pub fn get(&self) -> Result<u64> {
        Ok(self.word(0)?.load(SeqCst))
    }

    /// Raises the flag, for good.
    pub fn stop(&self) -> Result<()> {
        self.word(Self::WORDS - 1).map(|flag| flag.store(1, SeqCst))
    }

    /// Whether any rank has raised the flag.
    pub fn is_stopped(&self) -> Result<bool> {
        Ok(self.word(Self::WORDS - 1)?.load(SeqCst) != 0)
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Counter")
            .field("count", &self.get())
            .field("stopped", &self.is_stopped())
            .finish()
    }
}

impl World {
    /// Memory for all ranks, which the root has filled before any other gets it.
    #[track_caller]
    fn commons(
        &self,
        operation: Operation,
        bytes: usize,
        root: usize,
        fill: impl FnOnce(*mut u8),
    ) -> Result<Commons> {
        self.group.check()?;
        let link = &self.group.link;
        let give_up = |cause| self.group.fail(no_room(Some(self.rank()), &cause));
        // SAFETY: the root reserved the ticket for that size, and each rank comes here once.
        let attach =
            |ticket| unsafe { Commons::attach(link, Ticket(ticket), bytes) }.map_err(give_up);
        let ticket = (self.rank() == root).then(|| Commons::reserve(link, bytes)).transpose();
        let ticket = ticket.map_err(give_up)?.map(|ticket| ticket.0);
        let own = ticket.map(attach).transpose()?;
        own.as_ref().inspect(|memory| fill(memory.start()));
        let sequel = operation == Operation::Share;
        let request = Request {
            operation,
            root,
            sequel,
            ..maybe_sending(Collective::Broadcast, ticket.as_ref())
        };
        let ticket = given(self.run_fresh(request)?);
        own.map_or_else(|| attach(ticket), Ok)
    }

    /// Like [`broadcast`](World::broadcast), but the ranks of a host get one read-only copy between
    /// them. For large tables that every rank consults.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let table = (world.rank() == 0).then(|| vec![1.5; 100_000]);
    /// let table = world.share(table.as_ref(), 0)?;
    /// assert_eq!((table.len(), table[99_999]), (100_000, 1.5));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn share<A: Input + ?Sized>(
        &self,
        input: Option<&A>,
        root: usize,
    ) -> Result<HostArray<A::Element, <A::Owned as sealed::Owned>::Dim>> {
        const { assert!(align_of::<A::Element>() <= Commons::ALIGNMENT) };
        let (operation, mut shape) = (Operation::Share, ShapeOnly(Vec::new()));
        let output = Destination::fresh(<A::Owned as sealed::Owned>::Dim::NDIM, &mut shape);
        self.run(Request {
            operation,
            root,
            output,
            dry: true,
            ..maybe_sending(Collective::Broadcast, input)
        })?;
        let bytes =
            shape.0.iter().fold(size_of::<A::Element>(), |bytes, &n| bytes.saturating_mul(n));
        let memory = self.commons(operation, bytes, root, |start| {
            // SAFETY: the memory has room for the root's array, and nobody else has it yet.
            input.inspect(|input| unsafe { Elements::of(*input).copy_to(start.cast()) });
        })?;
        memory.bequeath().map_err(|cause| self.group.fail(no_room(Some(self.rank()), &cause)))?;
        // SAFETY: the root has written that many elements, and nothing writes them again.
        let view = unsafe {
            ArrayView::from_shape_ptr(
                dimension::<<A::Owned as sealed::Owned>::Dim>(&shape.0),
                memory.start().cast(),
            )
        };
        Ok(HostArray { view, _memory: memory })
    }

    /// Makes a [`Counter`] at zero, for dealing out work as ranks become free. A collective.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let (tasks, mut done) = (world.counter()?, 0);
    /// while tasks.add(1)? < 100 {
    ///     done += 1;
    /// }
    /// assert_eq!(world.all_reduce(&done, rankwise::op::Sum)?, 100);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn counter(&self) -> Result<Counter> {
        self.commons(Operation::Counter, Counter::WORDS * size_of::<u64>(), 0, |_| ()).map(Counter)
    }
}
