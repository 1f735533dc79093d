//! Scatter and all-to-all where the sender chooses how long each piece is.

use super::moving::{joining, scattering};
use super::{World, given};
use crate::raw::{Collective, Operation, Request};
use crate::{Axis, Input, Output, Result};
use std::ops::Range;

impl World {
    /// Like [`scatter`](World::scatter), but rank `r` gets the next `lengths[r]` rows along `axis`.
    /// Only the root's `lengths` count: one for each rank, which together cover its array.
    ///
    /// ```
    /// # use rankwise::Axis;
    /// # rankwise::threads(3, |world| {
    /// let whole = (world.rank() == 0).then(|| vec![1, 2, 3, 4]);
    /// let (piece, rows) = world.scatter_pieces(whole.as_ref(), &[3, 0, 1], Axis(0), 0)?;
    /// assert_eq!(rows, [0..3, 3..3, 3..4][world.rank()]);
    /// assert_eq!(piece, [1, 2, 3, 4][rows]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn scatter_pieces<A: Input + ?Sized>(
        &self,
        input: Option<&A>,
        lengths: &[usize],
        axis: Axis,
        root: usize,
    ) -> Result<(A::Owned, Range<usize>)> {
        self.run_split_fresh(dealing(input, lengths, axis, root))
    }

    /// [`scatter_pieces`](World::scatter_pieces) into `piece`. Only the root's `whole` counts.
    #[track_caller]
    pub fn scatter_pieces_into<A, O>(
        &self,
        whole: &A,
        piece: &mut O,
        lengths: &[usize],
        axis: Axis,
        root: usize,
    ) -> Result<Range<usize>>
    where
        A: Input + ?Sized,
        O: Output<Element = A::Element> + ?Sized,
    {
        self.run_split(
            dealing(Some(whole), lengths, axis, root).with_output(piece.as_destination()),
        )
    }

    /// Every rank sends the next `lengths[r]` rows along `axis` to each rank `r`, and joins what it
    /// gets along that axis, in rank order. Gives the result, and how many rows came from each rank.
    ///
    /// ```
    /// # use rankwise::Axis;
    /// # rankwise::threads(2, |world| {
    /// // Rank r owns the particles between r and r + 1, and some have strayed.
    /// let mut particles = [vec![0.2, 1.1, 0.7], vec![1.5, 1.9]][world.rank()].clone();
    /// particles.sort_by_key(|&x| x as usize);
    /// let mut lengths = [0; 2];
    /// particles.iter().for_each(|&x| lengths[x as usize] += 1);
    ///
    /// let (particles, arrived) = world.all_to_all_pieces(&particles, &lengths, Axis(0))?;
    /// assert_eq!(particles, [vec![0.2, 0.7], vec![1.1, 1.5, 1.9]][world.rank()]);
    /// assert_eq!(arrived, [[2, 0], [1, 2]][world.rank()]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_to_all_pieces<A: Input + ?Sized>(
        &self,
        input: &A,
        lengths: &[usize],
        axis: Axis,
    ) -> Result<(A::Owned, Vec<usize>)> {
        let mut received = Vec::new();
        let joined = given(self.run_fresh(trading(input, lengths, axis, &mut received))?);
        Ok((joined, received))
    }

    /// [`all_to_all_pieces`](World::all_to_all_pieces) into `out`.
    #[track_caller]
    pub fn all_to_all_pieces_into<A, O>(
        &self,
        input: &A,
        out: &mut O,
        lengths: &[usize],
        axis: Axis,
    ) -> Result<Vec<usize>>
    where
        A: Input + ?Sized,
        O: Output<Element = A::Element> + ?Sized,
    {
        let mut received = Vec::new();
        self.run_into(trading(input, lengths, axis, &mut received), out)?;
        Ok(received)
    }
}

#[inline]
#[track_caller]
fn dealing<'a, A: Input + ?Sized>(
    whole: Option<&'a A>,
    lengths: &'a [usize],
    axis: Axis,
    root: usize,
) -> Request<'a> {
    let operation = Operation::ScatterPieces;
    Request { operation, chosen: true, lengths, ..scattering(whole, axis, root) }
}

#[inline]
#[track_caller]
fn trading<'a, A: Input + ?Sized>(
    input: &'a A,
    lengths: &'a [usize],
    axis: Axis,
    received: &'a mut Vec<usize>,
) -> Request<'a> {
    Request {
        operation: Operation::AllToAllPieces,
        split_axis: axis.0,
        chosen: true,
        lengths,
        received: Some(received),
        ..joining(Collective::AllToAll, input, axis)
    }
}
