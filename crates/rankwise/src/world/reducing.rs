//! The collectives that combine arrays, element by element. [`op`](crate::op) gives the order.

use super::{World, given, in_place, sending};
use crate::raw::{Collective, Request};
use crate::{Axis, Input, Operator, Output, Result};

#[inline]
#[track_caller]
pub(super) fn combining<'a, A: Input + ?Sized>(
    collective: Collective,
    input: &'a A,
    operator: &'a impl Operator<A::Element>,
) -> Request<'a> {
    Request { kernel: Some(operator.kernel()), ..sending(collective, input) }
}

#[inline]
#[track_caller]
pub(super) fn combining_in_place<'a, A: Output + ?Sized>(
    collective: Collective,
    array: &'a mut A,
    operator: &'a impl Operator<A::Element>,
) -> Request<'a> {
    Request { kernel: Some(operator.kernel()), ..in_place(collective, array) }
}

impl World {
    /// Combines the ranks' arrays, which must have one shape, on the root.
    ///
    /// ```
    /// # use rankwise::op;
    /// # rankwise::threads(3, |world| {
    /// let highest = world.reduce(&[world.rank(), 1], op::Max, 0)?;
    /// assert_eq!(highest, (world.rank() == 0).then(|| vec![2, 1]));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn reduce<A: Input + ?Sized>(
        &self,
        input: &A,
        operator: impl Operator<A::Element>,
        root: usize,
    ) -> Result<Option<A::Owned>> {
        self.run_fresh(Request { root, ..combining(Collective::Reduce, input, &operator) })
    }

    /// [`reduce`](World::reduce) into the root's `out`. The others' is left untouched.
    #[track_caller]
    pub fn reduce_into<A: Input + ?Sized, O: Output<Element = A::Element> + ?Sized>(
        &self,
        input: &A,
        out: &mut O,
        operator: impl Operator<A::Element>,
        root: usize,
    ) -> Result<()> {
        self.run_into(Request { root, ..combining(Collective::Reduce, input, &operator) }, out)
    }

    /// [`reduce`](World::reduce) into the root's `array`. The others' is left untouched.
    #[track_caller]
    pub fn reduce_in_place<A: Output + ?Sized>(
        &self,
        array: &mut A,
        operator: impl Operator<A::Element>,
        root: usize,
    ) -> Result<()> {
        self.run(Request { root, ..combining_in_place(Collective::Reduce, array, &operator) })
    }

    /// Like [`reduce`](World::reduce), but every rank gets the result, with the same bits.
    ///
    /// ```
    /// # use rankwise::op;
    /// # rankwise::threads(3, |world| {
    /// let ranks: u32 = world.all_reduce(&1, op::Sum)?;
    /// assert_eq!(ranks, 3);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_reduce<A: Input + ?Sized>(
        &self,
        input: &A,
        operator: impl Operator<A::Element>,
    ) -> Result<A::Owned> {
        self.run_fresh(combining(Collective::AllReduce, input, &operator)).map(given)
    }

    /// [`all_reduce`](World::all_reduce) into `out`.
    #[track_caller]
    pub fn all_reduce_into<A: Input + ?Sized, O: Output<Element = A::Element> + ?Sized>(
        &self,
        input: &A,
        out: &mut O,
        operator: impl Operator<A::Element>,
    ) -> Result<()> {
        self.run_into(combining(Collective::AllReduce, input, &operator), out)
    }

    /// [`all_reduce`](World::all_reduce) into `array` itself.
    #[track_caller]
    pub fn all_reduce_in_place<A: Output + ?Sized>(
        &self,
        array: &mut A,
        operator: impl Operator<A::Element>,
    ) -> Result<()> {
        self.run(combining_in_place(Collective::AllReduce, array, &operator))
    }

    /// Combines the ranks' arrays and deals the result out along `axis`, as
    /// [`partition`](crate::partition) does. Gives this rank's piece.
    ///
    /// ```
    /// # use rankwise::{Axis, op};
    /// # rankwise::threads(2, |world| {
    /// let piece = world.reduce_scatter(&[1, 2, 3], op::Sum, Axis(0))?;
    /// assert_eq!(piece, [vec![2, 4], vec![6]][world.rank()]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn reduce_scatter<A: Input + ?Sized>(
        &self,
        input: &A,
        operator: impl Operator<A::Element>,
        axis: Axis,
    ) -> Result<A::Owned> {
        let request = combining(Collective::ReduceScatter, input, &operator);
        self.run_fresh(Request { split_axis: axis.0, ..request }).map(given)
    }

    /// [`reduce_scatter`](World::reduce_scatter) into `out`.
    #[track_caller]
    pub fn reduce_scatter_into<A: Input + ?Sized, O: Output<Element = A::Element> + ?Sized>(
        &self,
        input: &A,
        out: &mut O,
        operator: impl Operator<A::Element>,
        axis: Axis,
    ) -> Result<()> {
        let request = combining(Collective::ReduceScatter, input, &operator);
        self.run_into(Request { split_axis: axis.0, ..request }, out)
    }

    /// Gives rank `r` the combination of the arrays of ranks `0..=r`.
    ///
    /// ```
    /// # use rankwise::op;
    /// # rankwise::threads(3, |world| {
    /// assert_eq!(world.scan(&(world.rank() + 1), op::Product)?, [1, 2, 6][world.rank()]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn scan<A: Input + ?Sized>(
        &self,
        input: &A,
        operator: impl Operator<A::Element>,
    ) -> Result<A::Owned> {
        self.run_fresh(combining(Collective::Scan, input, &operator)).map(given)
    }

    /// [`scan`](World::scan) into `out`.
    #[track_caller]
    pub fn scan_into<A: Input + ?Sized, O: Output<Element = A::Element> + ?Sized>(
        &self,
        input: &A,
        out: &mut O,
        operator: impl Operator<A::Element>,
    ) -> Result<()> {
        self.run_into(combining(Collective::Scan, input, &operator), out)
    }

    /// [`scan`](World::scan) into `array` itself.
    #[track_caller]
    pub fn scan_in_place<A: Output + ?Sized>(
        &self,
        array: &mut A,
        operator: impl Operator<A::Element>,
    ) -> Result<()> {
        self.run(combining_in_place(Collective::Scan, array, &operator))
    }

    /// Gives rank `r` the combination of the arrays of ranks `0..r`, and rank 0 `None`.
    ///
    /// ```
    /// # use rankwise::op;
    /// # rankwise::threads(3, |world| {
    /// let rows = [4, 0, 7][world.rank()];
    /// let first_row = world.exclusive_scan(&rows, op::Sum)?.unwrap_or(0);
    /// assert_eq!(first_row, [0, 4, 4][world.rank()]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exclusive_scan<A: Input + ?Sized>(
        &self,
        input: &A,
        operator: impl Operator<A::Element>,
    ) -> Result<Option<A::Owned>> {
        self.run_fresh(combining(Collective::ExclusiveScan, input, &operator))
    }

    /// [`exclusive_scan`](World::exclusive_scan) into `out`. Rank 0's is left untouched.
    #[track_caller]
    pub fn exclusive_scan_into<A: Input + ?Sized, O: Output<Element = A::Element> + ?Sized>(
        &self,
        input: &A,
        out: &mut O,
        operator: impl Operator<A::Element>,
    ) -> Result<()> {
        self.run_into(combining(Collective::ExclusiveScan, input, &operator), out)
    }
}
