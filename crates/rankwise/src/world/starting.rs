//! The non-blocking calls. Each takes its arrays by value and gives them back through [`Pending`].
//!
//! A collective that is started takes its turn among the group's others, blocking or not, and is
//! the same call as its blocking form: one rank may use either. Its result has the same bits.

use super::messages::{array, decode_message, into};
use super::moving::{joining, scattering};
use super::pending::{Background, Pending};
use super::reducing::{combining, combining_in_place};
use super::{World, in_place};
use crate::array::sealed::{Output as _, Owned as _};
use crate::group::Queued;
use crate::mail::{self, Receive};
use crate::observe::Facts;
use crate::raw::{Collective, Destination, ElementType, Operation, Request, Site, View};
use crate::waiting::Outset;
use crate::{Axis, Input, Operator, Output, Owned, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ops::Range;

impl Background for Queued {
    type Found = Range<usize>;

    #[inline]
    fn begin(&mut self) -> Outset {
        self.begin()
    }

    fn found(&mut self) -> Range<usize> {
        self.rows()
    }

    fn name(&self) -> &'static str {
        self.operation().name()
    }

    fn facts(&self) -> Facts {
        self.facts()
    }
}

impl Background for mail::Send<'static> {
    type Found = ();

    fn found(&mut self) {}

    fn name(&self) -> &'static str {
        "send"
    }

    fn facts(&self) -> Facts {
        Facts::of_bytes(self.bytes())
    }
}

impl Background for Receive<'static> {
    type Found = usize;

    fn found(&mut self) -> usize {
        self.sender()
    }

    fn name(&self) -> &'static str {
        "receive"
    }

    fn facts(&self) -> Facts {
        Facts::of_bytes(self.bytes())
    }

    fn cancel(&mut self) -> bool {
        self.withdraw()
    }
}

impl World {
    #[track_caller]
    fn start_collective<B: Send + 'static, T: 'static>(
        &self,
        buffers: B,
        request: impl for<'b> FnOnce(&'b mut B) -> Request<'b>,
        finish: fn(B, Range<usize>, &crate::group::Group) -> Result<T>,
    ) -> Result<Pending<T>> {
        let site = Site::caller();
        // SAFETY: the request is made from typed arrays, and only the task keeps it.
        unsafe {
            self.start(
                buffers,
                |group, buffers| Ok(Queued::new(group, Request { site, ..request(buffers) })),
                finish,
            )
        }
    }

    /// Starts a collective that reads `input` and gives some ranks a new array.
    #[track_caller]
    fn start_fresh<B: Send + 'static, O: Owned + Send + 'static>(
        &self,
        input: B,
        gives: bool,
        request: impl for<'b> FnOnce(&'b B) -> Request<'b>,
    ) -> Result<Pending<Option<O>>> {
        self.start_collective(
            (input, O::empty(), gives),
            |(input, out, _)| request(input).with_output(out.as_destination()),
            |(_, out, gives), _, _| Ok(gives.then_some(out)),
        )
    }

    /// The same for one that gives every rank an array.
    #[track_caller]
    fn start_given<B: Send + 'static, O: Owned + Send + 'static>(
        &self,
        input: B,
        request: impl for<'b> FnOnce(&'b B) -> Request<'b>,
    ) -> Result<Pending<O>> {
        self.start_collective(
            (input, O::empty()),
            |(input, out)| request(input).with_output(out.as_destination()),
            |(_, out), _, _| Ok(out),
        )
    }

    /// Starts a [`barrier`](World::barrier).
    #[track_caller]
    pub fn start_barrier(&self) -> Result<Pending<()>> {
        let operation = Operation::Barrier;
        self.start_collective(
            0u8,
            |nothing| Request { operation, dry: true, ..in_place(Collective::AllReduce, nothing) },
            |_, _, _| Ok(()),
        )
    }

    /// Starts an [`all_reduce_in_place`](World::all_reduce_in_place).
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let pending = world.start_all_reduce(vec![1.0; 1000], rankwise::op::Sum)?;
    /// // Compute something else here.
    /// assert_eq!(pending.wait()?, [3.0; 1000]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn start_all_reduce<A: Output + Send + 'static>(
        &self,
        array: A,
        operator: impl Operator<A::Element> + Send + 'static,
    ) -> Result<Pending<A>> {
        self.start_combining(Collective::AllReduce, array, operator, 0)
    }

    /// Starts a [`reduce_in_place`](World::reduce_in_place). Only the root's array changes.
    #[track_caller]
    pub fn start_reduce<A: Output + Send + 'static>(
        &self,
        array: A,
        operator: impl Operator<A::Element> + Send + 'static,
        root: usize,
    ) -> Result<Pending<A>> {
        self.start_combining(Collective::Reduce, array, operator, root)
    }

    /// Starts a [`scan_in_place`](World::scan_in_place).
    #[track_caller]
    pub fn start_scan<A: Output + Send + 'static>(
        &self,
        array: A,
        operator: impl Operator<A::Element> + Send + 'static,
    ) -> Result<Pending<A>> {
        self.start_combining(Collective::Scan, array, operator, 0)
    }

    #[track_caller]
    fn start_combining<A: Output + Send + 'static>(
        &self,
        collective: Collective,
        array: A,
        operator: impl Operator<A::Element> + Send + 'static,
        root: usize,
    ) -> Result<Pending<A>> {
        self.start_collective(
            (array, operator),
            |(array, operator)| Request { root, ..combining_in_place(collective, array, operator) },
            |(array, _), _, _| Ok(array),
        )
    }

    /// Starts an [`exclusive_scan`](World::exclusive_scan).
    #[track_caller]
    pub fn start_exclusive_scan<A: Input<Owned: Send + 'static> + Send + 'static>(
        &self,
        input: A,
        operator: impl Operator<A::Element> + Send + 'static,
    ) -> Result<Pending<Option<A::Owned>>> {
        self.start_fresh((input, operator), self.rank() > 0, |(input, operator)| {
            combining(Collective::ExclusiveScan, input, operator)
        })
    }

    /// Starts a [`reduce_scatter`](World::reduce_scatter).
    #[track_caller]
    pub fn start_reduce_scatter<A: Input<Owned: Send + 'static> + Send + 'static>(
        &self,
        input: A,
        operator: impl Operator<A::Element> + Send + 'static,
        axis: Axis,
    ) -> Result<Pending<A::Owned>> {
        self.start_given((input, operator), |(input, operator)| Request {
            split_axis: axis.0,
            ..combining(Collective::ReduceScatter, input, operator)
        })
    }

    /// Starts a broadcast of the root's `array` into the others', which are resized if they own
    /// their storage.
    #[track_caller]
    pub fn start_broadcast<A: Output + Send + 'static>(
        &self,
        array: A,
        root: usize,
    ) -> Result<Pending<A>> {
        let is_root = self.rank() == root;
        self.start_collective(
            array,
            |array| match is_root {
                true => Request { root, ..in_place(Collective::Broadcast, array) },
                false => {
                    Request { root, ..super::maybe_sending(Collective::Broadcast, None::<&A>) }
                        .with_output(array.as_destination())
                }
            },
            |array, _, _| Ok(array),
        )
    }

    /// Starts a [`scatter`](World::scatter).
    #[track_caller]
    pub fn start_scatter<A: Input<Owned: Send + 'static> + Send + 'static>(
        &self,
        input: Option<A>,
        axis: Axis,
        root: usize,
    ) -> Result<Pending<(A::Owned, Range<usize>)>> {
        self.start_collective(
            (input, A::Owned::empty()),
            |(input, out)| scattering(input.as_ref(), axis, root).with_output(out.as_destination()),
            |(_, out), rows, _| Ok((out, rows)),
        )
    }

    /// Starts a [`gather`](World::gather).
    #[track_caller]
    pub fn start_gather<A: Input<Owned: Send + 'static> + Send + 'static>(
        &self,
        piece: A,
        axis: Axis,
        root: usize,
    ) -> Result<Pending<Option<A::Owned>>> {
        self.start_fresh(piece, self.rank() == root, |piece| Request {
            root,
            ..joining(Collective::Gather, piece, axis)
        })
    }

    /// Starts an [`all_gather`](World::all_gather).
    #[track_caller]
    pub fn start_all_gather<A: Input<Owned: Send + 'static> + Send + 'static>(
        &self,
        piece: A,
        axis: Axis,
    ) -> Result<Pending<A::Owned>> {
        self.start_given(piece, |piece| joining(Collective::AllGather, piece, axis))
    }

    /// Starts an [`all_to_all`](World::all_to_all).
    #[track_caller]
    pub fn start_all_to_all<A: Input<Owned: Send + 'static> + Send + 'static>(
        &self,
        input: A,
        split: Axis,
        join: Axis,
    ) -> Result<Pending<A::Owned>> {
        self.start_given(input, |input| Request {
            split_axis: split.0,
            ..joining(Collective::AllToAll, input, join)
        })
    }

    /// Starts a [`send`](World::send). It takes its place among the sends to that rank now.
    #[track_caller]
    pub fn start_send<A: Input + Send + 'static>(
        &self,
        input: A,
        to: usize,
        tag: u32,
    ) -> Result<Pending<A>> {
        let site = Site::caller();
        // SAFETY: the view comes from a sealed trait, and only the task keeps it.
        unsafe {
            self.start(
                input,
                |group, input| mail::Send::new(group, array(input), to, tag, site),
                |input, (), _| Ok(input),
            )
        }
    }

    /// Starts a [`send_value`](World::send_value). The value is encoded before this returns.
    #[track_caller]
    pub fn start_send_value<T: Serialize + ?Sized>(
        &self,
        value: &T,
        to: usize,
        tag: u32,
    ) -> Result<Pending<()>> {
        let site = Site::caller();
        let bytes = self.encode_message(value, site)?;
        // SAFETY: as in `start_send`.
        unsafe {
            self.start(
                bytes,
                |group, bytes| mail::Send::new(group, (array(bytes).0, None), to, tag, site),
                |_, (), _| Ok(()),
            )
        }
    }

    /// Starts a [`receive_into`](World::receive_into). Receives that could take the same message
    /// are served in the order in which they were started.
    ///
    /// ```
    /// # rankwise::threads(2, |world| {
    /// let other = 1 - world.rank();
    /// let pending = world.start_receive(Vec::<f64>::new(), other, 0)?;
    /// world.send(&[0.5, 1.5], other, 0)?;
    /// assert_eq!(pending.wait()?, [0.5, 1.5]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn start_receive<O: Output + Send + 'static>(
        &self,
        out: O,
        from: usize,
        tag: u32,
    ) -> Result<Pending<O>> {
        let site = Site::caller();
        // SAFETY: the destination comes from a sealed trait, and only the task keeps it.
        unsafe {
            self.start(
                out,
                |group, out| Receive::new(group, into(out), Some(from), tag, site),
                |out, _, _| Ok(out),
            )
        }
    }

    /// Starts a [`receive_any_into`](World::receive_any_into). It gives the sender too.
    #[track_caller]
    pub fn start_receive_any<O: Output + Send + 'static>(
        &self,
        out: O,
        tag: u32,
    ) -> Result<Pending<(O, usize)>> {
        let site = Site::caller();
        // SAFETY: as in `start_receive`.
        unsafe {
            self.start(
                out,
                |group, out| Receive::new(group, into(out), None, tag, site),
                |out, sender, _| Ok((out, sender)),
            )
        }
    }

    /// Starts a [`receive_value`](World::receive_value). The value is decoded when it is waited for.
    #[track_caller]
    pub fn start_receive_value<T: DeserializeOwned + 'static>(
        &self,
        from: usize,
        tag: u32,
    ) -> Result<Pending<T>> {
        let site = Site::caller();
        // SAFETY: as in `start_receive`.
        unsafe {
            self.start(
                (Vec::<u8>::new(), site),
                |group, (bytes, _)| {
                    Receive::new(group, (into(bytes).0, None), Some(from), tag, site)
                },
                |(bytes, site), sender, group| decode_message(group, &bytes, sender, site),
            )
        }
    }
}

/// For front ends. Each call keeps `buffers` at one address, and gives them back when it is done.
/// They are dropped on any thread if the call fails or nobody waits for it.
impl World {
    /// Starts the request that `request` makes of `buffers`. Gives the rows that it sets too.
    ///
    /// # Safety
    ///
    /// The request is fit for [`World::execute`], for as long as `buffers` live.
    #[track_caller]
    pub unsafe fn start_request<B: Send + 'static>(
        &self,
        buffers: B,
        request: impl for<'b> FnOnce(&'b mut B) -> Request<'b>,
    ) -> Result<Pending<(B, Range<usize>)>> {
        // SAFETY: the caller's promise, and only the task keeps the request.
        unsafe {
            self.start(
                buffers,
                |group, buffers| Ok(Queued::new(group, request(buffers))),
                |buffers, rows, _| Ok((buffers, rows)),
            )
        }
    }

    /// Starts a [`send_untyped`](World::send_untyped) of the `input` that `buffers` hold.
    ///
    /// # Safety
    ///
    /// As for that call, for as long as `buffers` live.
    #[track_caller]
    pub unsafe fn start_send_untyped<B: Send + 'static>(
        &self,
        buffers: B,
        input: impl for<'b> FnOnce(&'b B) -> ((View<'b>, Option<ElementType>), Site<'b>),
        to: usize,
        tag: u32,
    ) -> Result<Pending<B>> {
        // SAFETY: the caller's promise, and only the task keeps the view.
        unsafe {
            let send = |group, buffers: &'static mut B| {
                let (input, site) = input(buffers);
                mail::Send::new(group, input, to, tag, site)
            };
            self.start(buffers, send, |buffers, (), _| Ok(buffers))
        }
    }

    /// Starts a [`receive_untyped`](World::receive_untyped) into the `output` that `buffers` hold.
    /// Gives the sender too.
    ///
    /// # Safety
    ///
    /// As for that call, for as long as `buffers` live.
    #[track_caller]
    pub unsafe fn start_receive_untyped<B: Send + 'static>(
        &self,
        buffers: B,
        output: impl for<'b> FnOnce(&'b mut B) -> ((Destination<'b>, Option<ElementType>), Site<'b>),
        from: Option<usize>,
        tag: u32,
    ) -> Result<Pending<(B, usize)>> {
        // SAFETY: the caller's promise, and only the task keeps the destination.
        unsafe {
            let receive = |group, buffers| {
                let (output, site) = output(buffers);
                Receive::new(group, output, from, tag, site)
            };
            self.start(buffers, receive, |buffers, sender, _| Ok((buffers, sender)))
        }
    }
}
