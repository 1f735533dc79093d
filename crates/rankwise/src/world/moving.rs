//! The collectives that move arrays.

use super::{World, given, in_place, maybe_sending, sending};
use crate::array::sealed::Owned;
use crate::raw::{Collective, Destination, ElementType, Operation, Request, Resize, View};
use crate::{Axis, Input, Output, Result};
use std::ops::Range;

impl World {
    /// Gives every rank the root's array. Only the root's `input` counts: the shape travels with it.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let settings = (world.rank() == 0).then(|| vec![0.5, 2.0]);
    /// assert_eq!(world.broadcast(settings.as_ref(), 0)?, [0.5, 2.0]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn broadcast<A: Input + ?Sized>(&self, input: Option<&A>, root: usize) -> Result<A::Owned> {
        self.run_fresh(Request { root, ..maybe_sending(Collective::Broadcast, input) }).map(given)
    }

    /// Overwrites every other rank's `array` with the root's. All must have the same shape.
    #[track_caller]
    pub fn broadcast_in_place<A: Output + ?Sized>(&self, array: &mut A, root: usize) -> Result<()> {
        self.run(Request { root, ..in_place(Collective::Broadcast, array) })
    }

    /// Deals the root's array out along `axis`, as [`partition`](crate::partition) does. Gives this
    /// rank's piece and its place in the whole.
    ///
    /// ```
    /// # use rankwise::{Axis, ndarray::array};
    /// # rankwise::threads(2, |world| {
    /// let whole = (world.rank() == 0).then(|| array![[1, 2, 3], [4, 5, 6]]);
    /// let (piece, columns) = world.scatter(whole.as_ref(), Axis(1), 0)?;
    /// match world.rank() {
    ///     0 => assert_eq!((piece, columns), (array![[1, 2], [4, 5]], 0..2)),
    ///     _ => assert_eq!((piece, columns), (array![[3], [6]], 2..3)),
    /// }
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn scatter<A: Input + ?Sized>(
        &self,
        input: Option<&A>,
        axis: Axis,
        root: usize,
    ) -> Result<(A::Owned, Range<usize>)> {
        self.run_split_fresh(scattering(input, axis, root))
    }

    /// [`scatter`](World::scatter) into `piece`. Only the root's `whole` counts.
    #[track_caller]
    pub fn scatter_into<A, O>(
        &self,
        whole: &A,
        piece: &mut O,
        axis: Axis,
        root: usize,
    ) -> Result<Range<usize>>
    where
        A: Input + ?Sized,
        O: Output<Element = A::Element> + ?Sized,
    {
        self.run_split(scattering(Some(whole), axis, root).with_output(piece.as_destination()))
    }

    /// Runs a request that splits, and gives this rank's rows.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn run_split(&self, mut request: Request) -> Result<Range<usize>> {
        // SAFETY: as in `run`.
        unsafe { self.execute(&mut request) }.map(|()| request.rows)
    }

    #[inline]
    pub(super) fn run_split_fresh<O: Owned>(&self, request: Request) -> Result<(O, Range<usize>)> {
        let (mut rows, likely) = (0..0, self.likely_shape(&request));
        let call = |output: Destination| {
            rows = self.run_split(request.with_output(output))?;
            Ok(true)
        };
        // SAFETY: a call that splits and succeeds has written all of every rank's output.
        Ok((given(unsafe { O::receive(likely.as_deref(), call) }?), rows))
    }

    /// Joins the ranks' pieces along `axis`, in rank order, on the root. They may differ in length
    /// along that axis only. To gather one number a rank, pass `&[x]`.
    ///
    /// ```
    /// # use rankwise::Axis;
    /// # rankwise::threads(3, |world| {
    /// let piece = vec![world.rank(); world.rank()];
    /// let whole = world.gather(&piece, Axis(0), 1)?;
    /// assert_eq!(whole, (world.rank() == 1).then(|| vec![1, 2, 2]));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn gather<A: Input + ?Sized>(
        &self,
        piece: &A,
        axis: Axis,
        root: usize,
    ) -> Result<Option<A::Owned>> {
        self.run_fresh(Request { root, ..joining(Collective::Gather, piece, axis) })
    }

    /// [`gather`](World::gather) into the root's `out`. The others' is left untouched.
    #[track_caller]
    pub fn gather_into<A, O>(&self, piece: &A, out: &mut O, axis: Axis, root: usize) -> Result<()>
    where
        A: Input + ?Sized,
        O: Output<Element = A::Element> + ?Sized,
    {
        self.run_into(Request { root, ..joining(Collective::Gather, piece, axis) }, out)
    }

    /// Like [`gather`](World::gather), but every rank gets the whole.
    ///
    /// ```
    /// # use rankwise::Axis;
    /// # rankwise::threads(3, |world| {
    /// assert_eq!(world.all_gather(&[10 * world.rank()], Axis(0))?, [0, 10, 20]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_gather<A: Input + ?Sized>(&self, piece: &A, axis: Axis) -> Result<A::Owned> {
        self.run_fresh(joining(Collective::AllGather, piece, axis)).map(given)
    }

    /// [`all_gather`](World::all_gather) into `out`.
    #[track_caller]
    pub fn all_gather_into<A, O>(&self, piece: &A, out: &mut O, axis: Axis) -> Result<()>
    where
        A: Input + ?Sized,
        O: Output<Element = A::Element> + ?Sized,
    {
        self.run_into(joining(Collective::AllGather, piece, axis), out)
    }

    /// Every rank deals its array out along `split`, and joins what it gets along `join`. The two
    /// may be equal. Arrays may differ in length along `join` only.
    ///
    /// ```
    /// # use rankwise::{Axis, ndarray::array};
    /// # rankwise::threads(2, |world| {
    /// // A matrix that was dealt out by rows is now dealt out by columns.
    /// let row = [array![[1, 2]], array![[3, 4]]][world.rank()].clone();
    /// let column = world.all_to_all(&row, Axis(1), Axis(0))?;
    /// assert_eq!(column, [array![[1], [3]], array![[2], [4]]][world.rank()]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_to_all<A: Input + ?Sized>(
        &self,
        input: &A,
        split: Axis,
        join: Axis,
    ) -> Result<A::Owned> {
        let request = Request { split_axis: split.0, ..joining(Collective::AllToAll, input, join) };
        self.run_fresh(request).map(given)
    }

    /// [`all_to_all`](World::all_to_all) into `out`.
    #[track_caller]
    pub fn all_to_all_into<A, O>(
        &self,
        input: &A,
        out: &mut O,
        split: Axis,
        join: Axis,
    ) -> Result<()>
    where
        A: Input + ?Sized,
        O: Output<Element = A::Element> + ?Sized,
    {
        let request = Request { split_axis: split.0, ..joining(Collective::AllToAll, input, join) };
        self.run_into(request, out)
    }

    /// The shape that gathering these pieces would give, on every rank. No data moves.
    ///
    /// ```
    /// # use rankwise::{Axis, ndarray::Array2};
    /// # rankwise::threads(3, |world| {
    /// let piece = Array2::<f32>::zeros((world.rank(), 4));
    /// assert_eq!(world.joined_shape(&piece, Axis(0))?, [3, 4]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn joined_shape<A: Input + ?Sized>(&self, piece: &A, axis: Axis) -> Result<Vec<usize>> {
        let mut shape = ShapeOnly(Vec::new());
        let (operation, output) = (Operation::JoinedShape, Destination::fresh(None, &mut shape));
        self.run(Request {
            operation,
            output,
            dry: true,
            ..joining(Collective::AllGather, piece, axis)
        })?;
        Ok(shape.0)
    }
}

#[inline]
#[track_caller]
pub(super) fn joining<A: Input + ?Sized>(
    collective: Collective,
    piece: &A,
    axis: Axis,
) -> Request<'_> {
    Request { join_axis: axis.0, ..sending(collective, piece) }
}

#[inline]
#[track_caller]
pub(super) fn scattering<A: Input + ?Sized>(
    whole: Option<&A>,
    axis: Axis,
    root: usize,
) -> Request<'_> {
    Request { root, split_axis: axis.0, ..maybe_sending(Collective::Scatter, whole) }
}

/// The output of a dry call.
pub(super) struct ShapeOnly(pub Vec<usize>);

impl Resize for ShapeOnly {
    fn resize(&mut self, shape: &[usize], _: ElementType) -> Option<View<'_>> {
        self.0 = shape.to_vec();
        Some(View::packed(std::ptr::null(), &self.0))
    }
}
