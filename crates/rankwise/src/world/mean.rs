//! The mean of the ranks' arrays, element by element.

use super::composite::{Composite, typed};
use super::{World, given, in_place, sending};
use crate::array::sealed::Owned;
use crate::array::{Elements, ElementsMut};
use crate::op::Fractional;
use crate::raw::{Builtin, Collective, ElementType, Kernel, Operation, Request, Wide};
use crate::{Element, Input, Output, Result};
use multiversion::multiversion;

/// The small floats that are widened at a time.
const BLOCK: usize = 32 << 10;

impl World {
    /// The sum that [`all_reduce`](World::all_reduce) gives, divided by the number of ranks. `f16`
    /// and `bf16` are summed and divided in `f32`, so a sum that they could not hold does no harm.
    ///
    /// ```
    /// # rankwise::threads(4, |world| {
    /// assert_eq!(world.all_reduce_mean(&[world.rank() as f32, 2.0])?, [1.5, 2.0]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_reduce_mean<A>(&self, input: &A) -> Result<A::Owned>
    where
        A: Input<Element: Fractional> + ?Sized,
    {
        let (call, sum) = (self.composite(Operation::AllReduceMean), sum::<A::Element>());
        if let Some(wide) = sum.wide {
            let input = Elements::of(input);
            let mut means =
                A::Owned::from_elements(input.shape(), bytemuck::zeroed_vec(input.len()));
            call.widened_mean(wide, Some(input), ElementsMut::of(&mut means))?;
            return Ok(means);
        }
        let request = Request { kernel: Some(sum), ..sending(Collective::AllReduce, input) };
        let mut sums: A::Owned = given(call.about(&typed::<A::Element>()).run_fresh(request)?);
        divide(ElementsMut::of(&mut sums), self.size());
        Ok(sums)
    }

    /// [`all_reduce_mean`](World::all_reduce_mean) into `array` itself.
    #[track_caller]
    pub fn all_reduce_mean_in_place<A>(&self, array: &mut A) -> Result<()>
    where
        A: Output<Element: Fractional> + ?Sized,
    {
        let (call, sum) = (self.composite(Operation::AllReduceMean), sum::<A::Element>());
        if let Some(wide) = sum.wide {
            return call.widened_mean(wide, None, ElementsMut::of(array));
        }
        let request = Request { kernel: Some(sum), ..in_place(Collective::AllReduce, array) };
        call.about(&typed::<A::Element>()).run(request)?;
        divide(ElementsMut::of(array), self.size());
        Ok(())
    }
}

impl Composite<'_> {
    /// The mean of small floats, for which `wide` is made. With no `input` it works in place.
    fn widened_mean<T: Element>(
        self,
        wide: &Wide,
        input: Option<Elements<T>>,
        mut out: ElementsMut<T>,
    ) -> Result<()> {
        let (element, shape, len) = (ElementType::of::<T>(), out.shape().to_vec(), out.len());
        let words = shape.iter().copied().chain([element.kind.digest()]);
        let about = self.settle(words, |f| write!(f, "{element}{shape:?}"))?;
        let (mut narrow, mut widened) = (Vec::new(), Vec::<f32>::new());
        // Even an empty array makes one call, in which the ranks agree.
        for start in (0..len.max(1)).step_by(BLOCK) {
            let source = input.unwrap_or(out.read());
            let run = source.run(start..len.min(start + BLOCK), &mut narrow);
            // SAFETY: `wide` widens `T` to `f32`.
            let sums = unsafe { wide.widen_all(run, &mut widened) };
            let kernel = Some(sum::<f32>());
            self.about(&about).run(Request { kernel, ..in_place(Collective::AllReduce, sums) })?;
            divide_run(sums, self.world.size());
            narrow.resize(sums.len(), T::zeroed());
            // SAFETY: as above, and the two are equally long.
            unsafe { (wide.narrow)(narrow.as_mut_ptr().cast(), sums.as_ptr().cast(), sums.len()) };
            out.write(start, &narrow);
        }
        Ok(())
    }
}

#[inline]
fn sum<T: Fractional>() -> Kernel<'static> {
    Kernel::builtin(Builtin::Sum, ElementType::of::<T>()).expect("such elements can be summed")
}

/// Not for small floats, which are not made of their `Real`.
#[inline]
fn divide<T: Fractional>(mut sums: ElementsMut<T>, count: usize) {
    match sums.as_slice_mut() {
        Some(run) => divide_run(run, count),
        None => sums.view_mut().map_inplace(|sum| divide_parts(std::slice::from_mut(sum), count)),
    }
}

#[cfg_attr(target_family = "wasm", target_feature(enable = "simd128"))]
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn divide_run<T: Fractional>(sums: &mut [T], count: usize) {
    divide_parts(sums, count);
}

#[inline(always)]
fn divide_parts<T: Fractional>(sums: &mut [T], count: usize) {
    // Any number of ranks is exact as an `f32`.
    let divisor = T::Real::from(count as f32);
    for part in bytemuck::cast_slice_mut::<T, T::Real>(sums) {
        *part /= divisor;
    }
}
