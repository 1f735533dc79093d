//! Sums over an array that is spread across the ranks, with no rounding error until the end.

use super::World;
use super::composite::{Composite, subject, typed};
use super::reducing::combining_in_place;
use crate::array::Elements;
use crate::exact::wire::{FLAG_WORDS, LIMBS, suffice, window_for};
use crate::exact::{Accumulator, Float, Number, Parts, add_along};
use crate::raw::{Collective, ElementType, Operation};
use crate::{Axis, Input, Result, op};
use ndarray::{Array, ArrayRef, ArrayViewD, ArrayViewMutD, RemoveAxis};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// The digits that are tried first. They fit sums of `f64` from 1e-87 to 1e66, and any of `f32`,
/// and with the flags and a count they fill two cache lines.
const USUAL: Range<usize> = window_for(-344, 220);
const USUAL_WORDS: usize = FLAG_WORDS + USUAL.end - USUAL.start + 1;
const _: () = assert!(USUAL_WORDS == 16);
/// For more totals than this, it pays to agree first on the digits that are in use.
const FEW_TOTALS: usize = 16;
/// The most totals that a sum along an axis keeps at a time.
const BLOCK: usize = 1024;

impl World {
    /// The sum of all the elements of all the ranks' pieces: the true result, rounded once to
    /// nearest even. So it has the same bits however the elements are dealt out or ordered.
    ///
    /// Pieces may have any shape and layout, or be empty. [`Accumulator`] gives the rules for
    /// infinities, NaN and -0.
    ///
    /// ```
    /// # rankwise::threads(4, |world| {
    /// let term = [1e16, 1.0, -1e16, 1.0][world.rank()];
    /// assert_eq!(world.exact_sum(&term)?, 2.0);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exact_sum<A: Input<Element: Number> + ?Sized>(&self, piece: &A) -> Result<A::Element> {
        let mut totals = A::Element::sums(piece);
        self.composite(Operation::ExactSum).merge_parts::<A::Element>(totals.as_mut(), 0)?;
        Ok(Parts::quotient(&totals, 1))
    }

    /// The mean of the same elements, rounded once. It is NaN if there are none.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// assert_eq!(world.exact_mean(&vec![f64::MAX; world.rank()])?, f64::MAX);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exact_mean<A: Input<Element: Number> + ?Sized>(&self, piece: &A) -> Result<A::Element> {
        let (mut totals, count) = (A::Element::sums(piece), Elements::of(piece).len());
        let call = self.composite(Operation::ExactMean);
        let count = call.merge_parts::<A::Element>(totals.as_mut(), count)?;
        Ok(Parts::quotient(&totals, count))
    }

    /// The Euclidean norm of the same elements, rounded once. No square overflows or underflows.
    ///
    /// ```
    /// # rankwise::threads(2, |world| {
    /// let scale = 2f64.powi(-1000);
    /// assert_eq!(world.exact_norm(&[[3.0, 4.0][world.rank()] * scale])?, 5.0 * scale);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exact_norm<A>(&self, piece: &A) -> Result<<A::Element as Number>::Real>
    where
        A: Input<Element: Number> + ?Sized,
    {
        let mut total = [A::Element::squares(piece)];
        self.composite(Operation::ExactNorm).merge_parts::<A::Element>(&mut total, 0)?;
        Ok(total[0].sqrt())
    }

    /// The sum of the products of the elements of `x` and `y`, over all ranks, rounded once. On
    /// each rank the two have one shape; their layouts may differ.
    ///
    /// ```
    /// # rankwise::threads(2, |world| {
    /// let (x, y) = [([1e200, 2.0], [1e200, 3.0]), ([1e200, 0.5], [-1e200, 1.0])][world.rank()];
    /// assert_eq!(world.exact_dot(&x, &y)?, 6.5);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exact_dot<A, B>(&self, x: &A, y: &B) -> Result<A::Element>
    where
        A: Input<Element: Float> + ?Sized,
        B: Input<Element = A::Element> + ?Sized,
    {
        let call = self.composite(Operation::ExactDot);
        let (left, right) = (Elements::of(x), Elements::of(y));
        let (left, right) = (left.shape(), right.shape());
        if left != right {
            return Err(call.object(&format!("its factors have shapes {left:?} and {right:?}")));
        }
        let mut total = [Accumulator::new()];
        total[0].add_products(x, y);
        call.merge_parts::<A::Element>(&mut total, 0)?;
        Ok(total[0].round())
    }

    /// The sums along `axis` of an array that is dealt out along that axis, each rounded once: with
    /// `Axis(0)`, the column sums of a matrix of which each rank has some rows.
    ///
    /// ```
    /// # use rankwise::{Axis, ndarray::array};
    /// # rankwise::threads(2, |world| {
    /// let rows = [array![[1e100, 1.0], [1.0, 2.0]], array![[-1e100, 3.0]]];
    /// assert_eq!(world.exact_sum_along(&rows[world.rank()], Axis(0))?, array![1.0, 6.0]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exact_sum_along<T: Float, D: RemoveAxis>(
        &self,
        piece: &ArrayRef<T, D>,
        axis: Axis,
    ) -> Result<Array<T, D::Smaller>> {
        self.composite(Operation::ExactSumAlong).along(piece, axis, |total, _| total.round())
    }

    /// Like [`exact_sum_along`](World::exact_sum_along), but gives the means.
    ///
    /// ```
    /// # use rankwise::{Axis, ndarray::array};
    /// # rankwise::threads(2, |world| {
    /// let rows = [array![[1.0, 0.1], [2.0, 0.1]], array![[6.0, 0.1]]];
    /// assert_eq!(world.exact_mean_along(&rows[world.rank()], Axis(0))?, array![3.0, 0.1]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exact_mean_along<T: Float, D: RemoveAxis>(
        &self,
        piece: &ArrayRef<T, D>,
        axis: Axis,
    ) -> Result<Array<T, D::Smaller>> {
        self.composite(Operation::ExactMeanAlong).along(piece, axis, Accumulator::divided)
    }

    /// Adds to each of `totals` its counterparts on the other ranks, which pass as many.
    ///
    /// ```
    /// # use rankwise::exact::Accumulator;
    /// # rankwise::threads(3, |world| {
    /// let (mut mass, mut momentum) = (Accumulator::new(), Accumulator::new());
    /// for (m, v) in [(0.5, 2.0), (1.5, world.rank() as f64)] {
    ///     mass += m;
    ///     momentum.add_product(m, v);
    /// }
    /// world.exact_merge([&mut mass, &mut momentum])?;
    /// assert_eq!((mass.round(), momentum.round()), (6.0, 7.5));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exact_merge<'a>(
        &self,
        totals: impl IntoIterator<Item = &'a mut Accumulator>,
    ) -> Result<()> {
        let mut totals: SmallVec<[_; FEW_TOTALS]> = totals.into_iter().collect();
        let count = totals.len();
        let about = subject([count], move |f| write!(f, "{count} totals"));
        self.composite(Operation::ExactMerge).about(&about).merge(&mut totals, 0).map(drop)
    }
}

impl Composite<'_> {
    /// Merges the one or two totals that come from elements of type `T`.
    #[inline]
    fn merge_parts<T: Number>(self, totals: &mut [Accumulator], count: usize) -> Result<u64> {
        let mut totals: SmallVec<[_; 2]> = totals.iter_mut().collect();
        self.about(&typed::<T>()).merge(&mut totals, count)
    }

    /// Merges each total with the other ranks', and gives the sum of their `count`s.
    fn merge(self, totals: &mut [&mut Accumulator], count: usize) -> Result<u64> {
        let first = if totals.len() <= FEW_TOTALS { USUAL } else { self.digits_in_use(totals)? };
        match self.merge_digits(totals, count, first)? {
            Some(count) => Ok(count),
            None => Ok(self.merge_digits(totals, count, 0..LIMBS)?.expect("any total fits")),
        }
    }

    /// The least window that fits all the totals of all the ranks.
    fn digits_in_use(self, totals: &[&mut Accumulator]) -> Result<Range<usize>> {
        let spans = totals.iter().map(|total| total.span()).filter(|span| !span.is_empty());
        // The start is counted from the top, so that one operator widens both ends.
        let mut ends =
            spans.fold([0, 0], |[a, b], span| [a.max(LIMBS - span.start), b.max(span.end)]);
        self.run(combining_in_place(Collective::AllReduce, &mut ends, &op::Max))?;
        Ok(ends[1].min(LIMBS - ends[0])..ends[1])
    }

    /// `None` on every rank, with no total changed, if the window is too narrow for any of them.
    fn merge_digits(
        self,
        totals: &mut [&mut Accumulator],
        count: usize,
        window: Range<usize>,
    ) -> Result<Option<u64>> {
        let each = FLAG_WORDS + window.len();
        let last = totals.len() * each;
        let mut words: SmallVec<[i64; 2 * USUAL_WORDS]> = smallvec![0; last + 1];
        for (total, words) in totals.iter().zip(words.chunks_exact_mut(each)) {
            total.to_window(window.clone(), words);
        }
        words[last] = count as i64;
        self.run(combining_in_place(Collective::AllReduce, &mut words[..], &op::Sum))?;
        if !words.chunks_exact(each).all(suffice) {
            return Ok(None);
        }
        for (total, words) in totals.iter_mut().zip(words.chunks_exact(each)) {
            total.set_window(window.clone(), words);
        }
        Ok(Some(words[last] as u64))
    }

    /// `finish` is given each total, and the length of the whole along `axis`.
    fn along<T: Float, D: RemoveAxis>(
        self,
        piece: &ArrayRef<T, D>,
        axis: Axis,
        finish: fn(&Accumulator, u64) -> T,
    ) -> Result<Array<T, D::Smaller>> {
        let (shape, ndim, element) = (piece.shape(), piece.ndim(), ElementType::of::<T>());
        if axis.0 >= ndim {
            return Err(
                self.object(&format!("its array has no axis {}, as it has {ndim} axes", axis.0))
            );
        }
        let extents = || (0..ndim).map(|index| (index != axis.0).then(|| shape[index]));
        let words = extents().map(|n| n.unwrap_or(0)).chain([axis.0, element.size]);
        let about = self.settle(words, |f| {
            let extents = extents().map(|n| n.map_or("_".into(), |n| n.to_string()));
            write!(f, "{element}[{}]", extents.collect::<Vec<_>>().join(", "))
        })?;
        let mut results = Array::from_elem(piece.raw_dim().remove_axis(axis), T::zeroed());
        let (piece, out) = (piece.view().into_dyn(), results.view_mut().into_dyn());
        let mut totals = vec![Accumulator::new(); out.len().min(BLOCK)];
        self.about(&about).along_in_blocks(piece, axis, out, &mut totals, finish)?;
        Ok(results)
    }

    /// Halves `out` until its totals are few enough. All ranks cut it alike. `totals` are
    /// clear before and after.
    fn along_in_blocks<T: Float>(
        self,
        piece: ArrayViewD<T>,
        axis: Axis,
        mut out: ArrayViewMutD<T>,
        totals: &mut [Accumulator],
        finish: fn(&Accumulator, u64) -> T,
    ) -> Result<()> {
        if let Some(cut) = out.shape().iter().position(|&n| n > 1).filter(|_| out.len() > BLOCK) {
            let middle = out.shape()[cut] / 2;
            let pieces = piece.split_at(Axis(cut + usize::from(cut >= axis.0)), middle);
            let outs = out.split_at(Axis(cut), middle);
            self.along_in_blocks(pieces.0, axis, outs.0, totals, finish)?;
            return self.along_in_blocks(pieces.1, axis, outs.1, totals, finish);
        }
        let totals = &mut totals[..out.len()];
        let shaped = ArrayViewMutD::from_shape(out.raw_dim(), totals);
        add_along(&mut shaped.expect("there is one for each result"), &piece, axis);
        let count = self.merge(&mut Vec::from_iter(&mut *totals), piece.len_of(axis))?;
        for (result, total) in out.iter_mut().zip(totals) {
            *result = finish(total, count);
            total.clear();
        }
        Ok(())
    }
}
