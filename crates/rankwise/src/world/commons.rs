//! What a group's ranks hold in common: a read-only array, and a counter with a stop flag.

use super::moving::ShapeOnly;
use super::{World, maybe_sending, no_room};
use crate::array::{Elements, dimension, sealed};
use crate::group::{Handover, forked};
use crate::raw::{Collective, Destination, Operation, Request};
use crate::{Element, Error, ErrorKind, Input, Result};
use ndarray::{ArrayRef, ArrayView, Dimension};
use rankwise_transport::platform::AtomicU64;
use rankwise_transport::{Commons, FarCounter, Ticket};
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::Ordering::SeqCst;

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
///
/// In a group that spans hosts rank 0's process keeps it. Each use is then a round trip, and fails
/// once that process has ended.
pub struct Counter(Kept);

enum Kept {
    Near(Commons),
    Far(FarCounter),
}

impl Counter {
    /// The count and the flag, on different cache lines, since the flag is read far more often.
    const WORDS: usize = 17;

    /// Adds `amount` and raises the flag if `stop`, as `near` does to the two words on one host.
    fn update<R>(
        &self,
        (amount, stop): (u64, bool),
        near: impl FnOnce(&AtomicU64, &AtomicU64) -> R,
        far: impl FnOnce((u64, bool)) -> R,
    ) -> Result<R> {
        match &self.0 {
            Kept::Near(memory) if !memory.is_inherited() => {
                // SAFETY: the memory holds `WORDS` aligned words, and is only ever used as atomics.
                let word =
                    |index| unsafe { AtomicU64::from_ptr(memory.start().cast::<u64>().add(index)) };
                Ok(near(word(0), word(Self::WORDS - 1)))
            }
            Kept::Far(counter) if !counter.is_inherited() => {
                counter.update(amount, stop).map(far).map_err(|left| {
                    let how = left.failure().unwrap_or_else(|| "has finished".into());
                    Error::new(
                        ErrorKind::RankFailed,
                        Some(0),
                        format!("rank 0, which keeps the counter, {how}"),
                    )
                })
            }
            _ => Err(forked()),
        }
    }

    /// Adds `amount`, and gives the count from before. No two ranks get the same numbers.
    pub fn add(&self, amount: u64) -> Result<u64> {
        self.update((amount, false), |count, _| count.fetch_add(amount, SeqCst), |state| state.0)
    }

    /// The count.
    pub fn get(&self) -> Result<u64> {
        self.update((0, false), |count, _| count.load(SeqCst), |state| state.0)
    }

    /// Raises the flag, for good.
    pub fn stop(&self) -> Result<()> {
        self.update((0, true), |_, flag| flag.store(1, SeqCst), drop)
    }

    /// Whether any rank has raised the flag.
    pub fn is_stopped(&self) -> Result<bool> {
        self.update((0, false), |_, flag| flag.load(SeqCst) != 0, |state| state.1)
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
    /// Memory for the ranks of each host, which one of them has filled before any other gets it.
    /// That is the root on its own host, and else the host's first rank.
    #[track_caller]
    fn commons(
        &self,
        operation: Operation,
        bytes: usize,
        root: usize,
        fill: impl FnOnce(Option<*mut u8>) -> Result<()>,
    ) -> Result<Commons> {
        self.group.check()?;
        let link = &self.group.link;
        let give_up = |cause| self.group.fail(no_room(Some(self.rank()), &cause));
        let keeper = [root].into_iter().chain(0..self.size()).find(|&rank| !link.is_far(rank));
        let keeper = keeper.expect("this rank is here");
        // SAFETY: the keeper reserved the ticket for that size, and each rank comes here once.
        let attach =
            |ticket| unsafe { Commons::attach(link, Ticket(ticket), bytes) }.map_err(give_up);
        let ticket = (self.rank() == keeper).then(|| Commons::reserve(link, bytes)).transpose();
        let ticket = ticket.map_err(give_up)?.map(|ticket| ticket.0);
        let own = ticket.map(attach).transpose()?;
        fill(own.as_ref().map(Commons::start)).map_err(|error| self.group.fail(error))?;
        // SAFETY: it has that many bytes, and nobody else has its ticket yet.
        own.iter().for_each(|memory| unsafe { memory.publish(bytes) });
        let tickets =
            self.share_words(operation, operation == Operation::Share, &[ticket.unwrap_or(0)])?;
        own.map_or_else(|| attach(tickets[keeper]), Ok)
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
        let _alone = self.group.handover(Handover::Sharing, operation)?;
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
            let is_root = self.rank() == root;
            if let (Some(start), Some(input), true) = (start, input, is_root) {
                // SAFETY: the memory has room for the root's array, and nobody else has it yet.
                unsafe { Elements::of(input).copy_to(start.cast()) };
            }
            if self.group.link.spans_hosts()
                && let (Some(keepers), Some(start)) =
                    (self.divide(operation, start.map(|_| 0), (!is_root).into())?, start)
            {
                // SAFETY: as above.
                let copy = unsafe { std::slice::from_raw_parts_mut(start, bytes) };
                keepers.broadcast_in_place(copy, 0)?;
            }
            Ok(())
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
        let _alone = self.group.handover(Handover::Sharing, Operation::Counter)?;
        let memory =
            self.commons(Operation::Counter, Counter::WORDS * size_of::<u64>(), 0, |_| Ok(()))?;
        Ok(Counter(FarCounter::new(&self.group.link).map_or(Kept::Near(memory), Kept::Far)))
    }
}
