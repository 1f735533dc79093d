//! Many arrays in one all-reduce.

use super::World;
use super::composite::digest;
use super::reducing::combining_in_place;
use crate::array::ElementsMut;
use crate::raw::{Collective, ElementType, Operation};
use crate::{Element, Operator, Output, Result};
use smallvec::SmallVec;
use std::fmt::{self, Debug};

/// To copy an array this large in and out would cost more than a collective of its own.
const ALONE_BYTES: usize = 8 << 10;
/// Smaller arrays are packed until they pass this size, which stays in cache.
const BUCKET_BYTES: usize = 128 << 10;
/// The most runs of equal shapes that a message lists.
const LISTED: usize = 12;

/// Arrays for [`World::all_reduce_batch`]: of one element type, and of any shapes and layouts.
///
/// Add them one [`with`](Batch::with) another, or collect an iterator of `&mut` arrays.
pub struct Batch<'a, T> {
    arrays: SmallVec<[ElementsMut<'a, T>; 4]>,
}

impl<'a, T: Element> Batch<'a, T> {
    /// A batch of no arrays.
    #[inline]
    pub fn new() -> Self {
        Self { arrays: SmallVec::new() }
    }

    /// Adds an array.
    #[inline]
    pub fn push<A: Output<Element = T> + ?Sized>(&mut self, array: &'a mut A) {
        self.arrays.push(ElementsMut::of(array));
    }

    /// The same batch with one more array.
    #[inline]
    #[must_use]
    pub fn with<A: Output<Element = T> + ?Sized>(mut self, array: &'a mut A) -> Self {
        self.push(array);
        self
    }

    /// The number of arrays, the type of element, and each array's number of axes and extents.
    #[inline]
    fn words(&self) -> impl Iterator<Item = usize> + Clone {
        let element = ElementType::of::<T>();
        let shapes = self.arrays.iter().map(ElementsMut::shape);
        let words = shapes.flat_map(|shape| [shape.len()].into_iter().chain(shape.iter().copied()));
        [self.arrays.len(), element.kind.digest(), element.size].into_iter().chain(words)
    }
}

impl<T: Element> Default for Batch<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, A: Output + ?Sized> Extend<&'a mut A> for Batch<'a, A::Element> {
    fn extend<I: IntoIterator<Item = &'a mut A>>(&mut self, arrays: I) {
        self.arrays.extend(arrays.into_iter().map(ElementsMut::of));
    }
}

impl<'a, A: Output + ?Sized> FromIterator<&'a mut A> for Batch<'a, A::Element> {
    fn from_iter<I: IntoIterator<Item = &'a mut A>>(arrays: I) -> Self {
        let mut batch = Self::new();
        batch.extend(arrays);
        batch
    }
}

/// As `f64[3], 2 × f64[4, 4]`.
impl<T: Element> Debug for Batch<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let element = ElementType::of::<T>();
        let mut runs = self.arrays.chunk_by(|a, b| a.shape() == b.shape());
        let name = |run: &[ElementsMut<T>]| match run.len() {
            1 => format!("{element}{:?}", run[0].shape()),
            count => format!("{count} × {element}{:?}", run[0].shape()),
        };
        let listed: Vec<_> = runs.by_ref().take(LISTED).map(name).collect();
        match (self.arrays.len(), runs.next()) {
            (0, _) => write!(f, "no arrays of {element}"),
            (_, None) => f.write_str(&listed.join(", ")),
            (count, Some(_)) => {
                let (listed, digest) = (listed.join(", "), digest(self.words()));
                write!(f, "{listed}, .. ({count} arrays, digest {digest:08x})")
            }
        }
    }
}

impl World {
    /// [`all_reduce_in_place`](World::all_reduce_in_place) of every array in `batch`, with the same
    /// bits, in far fewer exchanges. The ranks list arrays of the same shapes in the same order.
    ///
    /// ```
    /// # use rankwise::{Batch, ndarray::Array2, op};
    /// # rankwise::threads(3, |world| {
    /// let (mut loss, mut weights) = (0.5, Array2::ones((2, 4)));
    /// let mut biases = vec![vec![1.0; 2], vec![2.0; 5]];
    /// let mut batch = Batch::new().with(&mut loss).with(&mut weights);
    /// batch.extend(&mut biases);
    /// world.all_reduce_batch(batch, op::Sum)?;
    /// assert_eq!((loss, weights[[1, 3]], biases[1][4]), (1.5, 3.0, 6.0));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_reduce_batch<T: Element>(
        &self,
        mut batch: Batch<T>,
        operator: impl Operator<T>,
    ) -> Result<()> {
        let call = self.composite(Operation::AllReduceBatch);
        let (mut bucket, mut done) = (Vec::new(), 0);
        loop {
            let taken = fill(&mut bucket, &batch.arrays[done..]);
            let request = combining_in_place(Collective::AllReduce, &mut bucket, &operator);
            // The first bucket, which even an empty batch sends, settles the shapes for the rest.
            match done {
                0 => call.about(&call.settle(batch.words(), |f| batch.fmt(f))?).run(request)?,
                _ => call.run(request)?,
            }
            let mut results = &bucket[..];
            for array in &mut batch.arrays[done..done + taken] {
                if is_small(array) {
                    let (own, later) = results.split_at(array.len());
                    array.write(0, own);
                    results = later;
                } else {
                    call.run(combining_in_place(Collective::AllReduce, array, &operator))?;
                }
            }
            done += taken;
            if done == batch.arrays.len() {
                return Ok(());
            }
        }
    }
}

fn is_small<T: Element>(array: &ElementsMut<T>) -> bool {
    array.len() * size_of::<T>() < ALONE_BYTES
}

/// Packs the small ones among the first `arrays` until `bucket` is full. Says how many it got past.
fn fill<T: Element>(bucket: &mut Vec<T>, arrays: &[ElementsMut<T>]) -> usize {
    let (mut taken, mut len) = (0, 0);
    while taken < arrays.len() && len * size_of::<T>() < BUCKET_BYTES {
        len += if is_small(&arrays[taken]) { arrays[taken].len() } else { 0 };
        taken += 1;
    }
    bucket.clear();
    bucket.reserve(len);
    for array in arrays[..taken].iter().filter(|array| is_small(array)) {
        array.read().append(0..array.len(), bucket);
    }
    taken
}
