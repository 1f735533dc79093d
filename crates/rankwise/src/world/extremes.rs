//! The least or greatest element, and where it is.

use super::composite::{Composite, typed};
use super::reducing::{combining, combining_in_place};
use super::{World, given, sending};
use crate::array::Elements;
use crate::array::sealed::Owned;
use crate::op::{self, Ordered};
use crate::raw::{Builtin, Collective, ElementType, Kernel, Operation, Request};
use crate::{Element, Input, Result};
use bytemuck::{Pod, Zeroable};
use multiversion::multiversion;

/// The elements that are searched at a time. Only the best such block is searched for the place.
const BLOCK: usize = 1024;

const _: () = assert!(rankwise_transport::MAX_RANKS <= u16::MAX as usize, "a claim is a `u16`");

impl World {
    /// For each element, the least of the ranks' values and the lowest rank that has it. As for
    /// [`op::Min`], a NaN beats any number, and -0 is below +0.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let costs = [[4, 1], [2, 1], [3, 9]][world.rank()];
    /// assert_eq!(world.all_reduce_arg_min(&costs)?, (vec![2, 1], vec![1, 0]));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_reduce_arg_min<A>(&self, input: &A) -> Result<(A::Owned, A::Indices)>
    where
        A: Input<Element: Ordered> + ?Sized,
    {
        self.composite(Operation::AllReduceArgMin).extreme_ranks(input, Builtin::Min)
    }

    /// Like [`all_reduce_arg_min`](World::all_reduce_arg_min), for the greatest. A NaN still wins.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let seconds = [0.5, 2.5, 1.0][world.rank()];
    /// assert_eq!(world.all_reduce_arg_max(&seconds)?, (2.5, 1));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_reduce_arg_max<A>(&self, input: &A) -> Result<(A::Owned, A::Indices)>
    where
        A: Input<Element: Ordered> + ?Sized,
    {
        self.composite(Operation::AllReduceArgMax).extreme_ranks(input, Builtin::Max)
    }

    /// The least of all the elements of all the ranks' pieces, and the lowest index that has it in
    /// the list that [`reduce_shards`](World::reduce_shards) combines. `None` if there are none.
    /// As for [`op::Min`], a NaN beats any number, and -0 is below +0.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let piece = [vec![5, 7], vec![], vec![8, 2, 2]][world.rank()].clone();
    /// assert_eq!(world.arg_min_shards(&piece)?, Some((2, 3)));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn arg_min_shards<A>(&self, piece: &A) -> Result<Option<(A::Element, usize)>>
    where
        A: Input<Element: Ordered> + ?Sized,
    {
        self.composite(Operation::ArgMinShards).extreme_index::<_, false>(Elements::of(piece))
    }

    /// Like [`arg_min_shards`](World::arg_min_shards), for the greatest. A NaN still wins.
    ///
    /// ```
    /// # rankwise::threads(2, |world| {
    /// let errors = [[0.1, 0.4], [0.9, 0.2]][world.rank()];
    /// assert_eq!(world.arg_max_shards(&errors)?, Some((0.9, 2)));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn arg_max_shards<A>(&self, piece: &A) -> Result<Option<(A::Element, usize)>>
    where
        A: Input<Element: Ordered> + ?Sized,
    {
        self.composite(Operation::ArgMaxShards).extreme_index::<_, true>(Elements::of(piece))
    }
}

/// The best of some ranks' elements.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Candidate {
    /// Starts with the element.
    bytes: [u8; 16],
    /// Its place among those elements.
    index: u64,
    /// How many they are.
    count: u64,
}

impl Element for Candidate {}

impl Candidate {
    fn best_of<T: Ordered, const GREATEST: bool>(piece: Elements<T>) -> Self {
        let (mut best, mut scratch) = (Self::zeroed(), Vec::new());
        let block = |start: usize| start..piece.len().min(start + BLOCK);
        let keys = (0..piece.len())
            .step_by(BLOCK)
            .map(|start| (least_key::<T, GREATEST>(piece.run(block(start), &mut scratch)), start));
        if let Some((key, start)) = keys.min() {
            let run = piece.run(block(start), &mut scratch);
            let at = run.iter().position(|x| x.key::<GREATEST>() == key).expect("the block has it");
            best.bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&run[at]));
            (best.index, best.count) = ((start + at) as u64, piece.len() as u64);
        }
        best
    }

    fn element<T: Element>(&self) -> T {
        bytemuck::checked::pod_read_unaligned(&self.bytes[..size_of::<T>()])
    }

    fn better<T: Ordered, const GREATEST: bool>(left: Self, right: Self) -> Self {
        let standing = |own: &Self| (own.count == 0, own.element::<T>().key::<GREATEST>());
        let count = left.count + right.count;
        match standing(&right) < standing(&left) {
            true => Self { index: left.count + right.index, count, ..right },
            false => Self { count, ..left },
        }
    }
}

/// `run` is not empty.
#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn least_key<T: Ordered, const GREATEST: bool>(run: &[T]) -> T::Key {
    let mut least = run[0].key::<GREATEST>();
    for element in run {
        least = least.min(element.key::<GREATEST>());
    }
    least
}

/// Claims for `rank` the places where its element is the extreme.
#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn claim<T: Ordered>(own: &[T], extremes: &[T], rank: u16, claims: &mut [u16]) {
    for ((own, extreme), claim) in own.iter().zip(extremes).zip(claims) {
        *claim = if own.key::<false>() == extreme.key::<false>() { rank } else { u16::MAX };
    }
}

impl Composite<'_> {
    /// Two plain reductions, which have vector kernels, are quicker than one of pairs.
    fn extreme_ranks<A>(self, input: &A, operator: Builtin) -> Result<(A::Owned, A::Indices)>
    where
        A: Input<Element: Ordered> + ?Sized,
    {
        let kernel = Kernel::builtin(operator, ElementType::of::<A::Element>());
        let request = Request { kernel, ..sending(Collective::AllReduce, input) };
        let extremes: A::Owned = given(self.run_fresh(request)?);

        let (own, mut scratch) = (Elements::of(input), Vec::new());
        let mut claims = vec![0; own.len()];
        let found = Elements::of(&extremes).as_slice().expect("a new array is packed");
        for (block, (found, claims)) in
            found.chunks(BLOCK).zip(claims.chunks_mut(BLOCK)).enumerate()
        {
            let own = own.run(block * BLOCK..block * BLOCK + found.len(), &mut scratch);
            claim(own, found, self.world.rank() as u16, claims);
        }
        self.run(combining_in_place(Collective::AllReduce, &mut claims, &op::Min))?;
        let ranks =
            A::Indices::from_elements(own.shape(), claims.into_iter().map(usize::from).collect());
        Ok((extremes, ranks))
    }

    fn extreme_index<T: Ordered, const GREATEST: bool>(
        self,
        piece: Elements<T>,
    ) -> Result<Option<(T, usize)>> {
        let (own, about) = (Candidate::best_of::<T, GREATEST>(piece), typed::<T>());
        let better = op::from_fn(Candidate::better::<T, GREATEST>);
        let request = combining(Collective::AllReduce, &own, &better);
        let best: Candidate = given(self.about(&about).run_fresh(request)?);
        Ok((best.count > 0).then(|| (best.element(), best.index as usize)))
    }
}
