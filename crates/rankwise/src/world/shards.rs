//! Any operator over an array that is spread across the ranks.

use super::composite::{Composite, subject};
use super::{World, given, sending};
use crate::array::Elements;
use crate::raw::{Collective, ElementType, Operation};
use crate::tree::Tree;
use crate::{Element, Input, Operator, Result};

impl World {
    /// Combines all the elements of all the ranks' pieces, or gives `None` if there are none.
    ///
    /// The elements are put in one list: each piece in row-major order, and the pieces in rank
    /// order. That list is combined by the tree that [`op`](crate::op) gives for ranks, so the
    /// result has the same bits wherever the list is cut. A rank sends O(log n) elements.
    ///
    /// ```
    /// use rankwise::{op, partition};
    ///
    /// let factors: Vec<f64> = (1..=1000).map(|n| 1.0 + 1.0 / n as f64).collect();
    /// let product = |size| {
    ///     rankwise::threads(size, |world| {
    ///         world.reduce_shards(&factors[partition(1000, size, world.rank())], op::Product)
    ///     })
    /// };
    /// assert_eq!(product(3)?[0], product(7)?[0]);
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce_shards<A: Input + ?Sized>(
        &self,
        piece: &A,
        operator: impl Operator<A::Element>,
    ) -> Result<Option<A::Element>> {
        let (piece, kernel) = (Elements::of(piece), operator.kernel());
        let (element, builtin) = (ElementType::of::<A::Element>(), kernel.builtin);
        let words = [element.kind.digest(), element.size, builtin.map_or(0, |op| op as usize)];
        let about = subject(words, move |f| match builtin {
            Some(builtin) => write!(f, "{builtin:?} of {element}"),
            None => write!(f, "a closure on {element}"),
        });
        let call = self.composite(Operation::ReduceShards).about(&about);
        let lengths =
            given(call.run_fresh::<Vec<_>>(sending(Collective::AllGather, &[piece.len()]))?);
        // SAFETY: the kernel is for this element. Those that have a wide type are the floats of two
        // bytes, and it is `f32`.
        self.group.shielded(|| unsafe {
            if const { size_of::<A::Element>() == 2 } && kernel.wide.is_some() {
                call.reduce_tree(Tree::<_, f32>::new(piece, kernel), &lengths)
            } else {
                call.reduce_tree(Tree::<_, A::Element>::new(piece, kernel), &lengths)
            }
        })
    }
}

impl Composite<'_> {
    fn reduce_tree<T: Element, W: Element>(
        self,
        mut tree: Tree<T, W>,
        lengths: &[usize],
    ) -> Result<Option<T>> {
        let own = tree.own_totals(lengths[..self.world.rank()].iter().sum());
        let all: Vec<W> = given(self.run_fresh(sending(Collective::AllGather, &own))?);
        Ok(tree.join(&all, lengths))
    }
}
