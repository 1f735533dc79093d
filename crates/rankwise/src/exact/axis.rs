//! Several totals from one array: sums along an axis, and the two parts of a complex sum.

use ndarray::{
    Array, ArrayRef, ArrayView2, ArrayViewD, ArrayViewMutD, Axis, Dimension, Ix1, Ix2, RemoveAxis,
    aview_mut1,
};
use num_complex::Complex;

use super::columns::Columns;
use super::gather::distance;
use super::{Accumulator, Float};
use crate::Input;
use crate::array::Elements;

/// The exact sums along `axis`: one total for each index of the other axes.
///
/// ```
/// use ndarray::{Axis, array};
/// use rankwise::exact::sums_along;
///
/// let matrix = array![[1e100, 1.0], [1.0, 2.0], [-1e100, 3.0]];
/// let columns = sums_along(&matrix, Axis(0));
/// assert_eq!(columns.map(|total| total.round::<f64>()), array![1.0, 6.0]);
/// ```
///
/// # Panics
///
/// If `x` has no such axis.
#[track_caller]
pub fn sums_along<T: Float, D: RemoveAxis>(
    x: &ArrayRef<T, D>,
    axis: Axis,
) -> Array<Accumulator, D::Smaller> {
    let mut totals = Array::from_elem(other_axes(x.raw_dim(), axis), Accumulator::new());
    add_along(&mut totals, x, axis);
    totals
}

/// Adds the sums along `axis` to existing totals, as [`sums_along`] does to new ones.
///
/// # Panics
///
/// If `x` has no such axis, or `totals` does not have the shape of the other axes.
#[track_caller]
pub fn add_along<T: Float, D: RemoveAxis>(
    totals: &mut ArrayRef<Accumulator, D::Smaller>,
    x: &ArrayRef<T, D>,
    axis: Axis,
) {
    let shape = other_axes(x.raw_dim(), axis);
    assert_eq!(totals.shape(), shape.slice(), "the totals and the other axes differ in shape");
    T::add_along(totals.view_mut().into_dyn(), x.view().into_dyn(), axis);
}

/// The exact sums of the real parts and of the imaginary parts.
///
/// ```
/// use num_complex::Complex;
/// use rankwise::exact::complex_sum;
///
/// let total = complex_sum(&[Complex::new(1.0, 0.5), Complex::new(2.0, -0.25)]);
/// assert_eq!((total.re.round(), total.im.round()), (3.0, 0.25));
/// ```
pub fn complex_sum<T: Float>(
    x: &(impl Input<Element = Complex<T>> + ?Sized),
) -> Complex<Accumulator>
where
    Complex<T>: crate::Element,
{
    let x = Elements::of(x).to_view();
    let mut totals = [Accumulator::new(), Accumulator::new()];
    if let Some(x) = x.as_slice_memory_order() {
        let parts = ArrayView2::<T>::from(bytemuck::cast_slice::<_, [T; 2]>(x));
        add_along(&mut aview_mut1(&mut totals), &parts, Axis(0));
    } else {
        let parts = x.split_complex();
        totals[0].add_all(&parts.re);
        totals[1].add_all(&parts.im);
    }
    let [re, im] = totals;
    Complex { re, im }
}

#[track_caller]
fn other_axes<D: RemoveAxis>(shape: D, axis: Axis) -> D::Smaller {
    let (axis_index, axes) = (axis.index(), shape.ndim());
    assert!(axis_index < axes, "there is no axis {axis_index} in an array with {axes} axes");
    shape.remove_axis(axis)
}

/// Reduces a sum along any axis to the column sums of matrices.
pub(super) fn add_views<T: Float>(
    mut totals: ArrayViewMutD<Accumulator>,
    mut x: ArrayViewD<T>,
    axis: Axis,
) {
    if x.is_empty() {
        return;
    }
    if x.ndim() == 1 {
        x.insert_axis_inplace(Axis(1));
        totals.insert_axis_inplace(Axis(0));
    }
    // Number the axes of the two alike, and put the summed one first.
    totals.insert_axis_inplace(axis);
    x.swap_axes(0, axis.index());
    totals.swap_axes(0, axis.index());

    // The closest of the others comes second, and absorbs those that continue it in both arrays.
    let others = (1..x.ndim()).map(Axis);
    let closest = others.min_by_key(|&axis| distance(x.len_of(axis), x.stride_of(axis)));
    let closest = closest.map_or(1, Axis::index);
    x.swap_axes(1, closest);
    totals.swap_axes(1, closest);
    for other in (2..x.ndim()).rev().map(Axis) {
        if x.view().merge_axes(other, Axis(1)) && totals.merge_axes(other, Axis(1)) {
            x.merge_axes(other, Axis(1));
        }
    }
    add_matrices(&mut Columns::new(), totals.remove_axis(Axis(0)), x);
}

fn add_matrices<T: Float>(
    columns: &mut Columns<T>,
    mut totals: ArrayViewMutD<Accumulator>,
    x: ArrayViewD<T>,
) {
    match (totals.view_mut().into_dimensionality::<Ix1>(), x.view().into_dimensionality::<Ix2>()) {
        (Ok(totals), Ok(x)) => columns.add(totals, x),
        _ => {
            for (totals, x) in totals.axis_iter_mut(Axis(1)).zip(x.axis_iter(Axis(2))) {
                add_matrices(columns, totals, x);
            }
        }
    }
}
