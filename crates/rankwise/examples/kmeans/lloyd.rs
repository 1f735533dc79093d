//! Lloyd's algorithm. Each rank holds some of the points, perhaps none, and all of the centres.
//!
//! Ties and empty clusters are settled as in scikit-learn's `KMeans(algorithm="lloyd", tol=0)`.
//! The sums are exact, so the result has the same bits on any number of ranks.

use std::borrow::Cow;

use rankwise::exact::sums_by_label;
use rankwise::ndarray::{Array2, ArrayView2};
use rankwise::{Axis, Result, World, op};

/// The state of all the ranks after the points have been assigned to centres.
#[derive(Clone, Copy)]
pub struct Step {
    /// How often the centres have moved.
    pub iteration: usize,
    /// How many points changed cluster.
    pub moved: usize,
    /// The sum of the squared distances from the points to their centres.
    pub inertia: f64,
}

pub struct Fit {
    /// The cluster of each of this rank's points.
    pub labels: Vec<usize>,
    pub centres: Array2<f64>,
    /// The number of points in each cluster, on all the ranks.
    pub sizes: Vec<usize>,
    pub last_step: Step,
}

/// Moves `centres` until no point changes cluster, or `max_iterations` times.
pub fn fit(
    world: &World,
    points: ArrayView2<f64>,
    mut centres: Array2<f64>,
    max_iterations: usize,
    mut on_step: impl FnMut(Step),
) -> Result<Fit> {
    let k = centres.nrows();
    let (mut labels, mut distances) = (vec![usize::MAX; points.nrows()], vec![0.0; points.nrows()]);
    let mut iteration = 0;
    loop {
        let moved = assign(points, &centres, &mut labels, &mut distances);
        let step = Step {
            iteration,
            moved: world.all_reduce(&moved, op::Sum)?,
            inertia: world.exact_sum(&distances)?,
        };
        on_step(step);

        // Every rank gets the same result from a reduction, so all of them stop together.
        let mut sizes = cluster_sizes(world, &labels, k)?;
        if step.moved == 0 || iteration == max_iterations {
            return Ok(Fit { labels, centres, sizes, last_step: step });
        }

        let mut members = Cow::from(&labels);
        if sizes.contains(&0) {
            fill_empty_clusters(world, &sizes, members.to_mut(), &mut distances)?;
            sizes = cluster_sizes(world, &members, k)?;
        }
        let mut sums = sums_by_label(&points, &members, k);
        world.exact_merge(&mut sums)?;
        centres = Array2::from_shape_fn(sums.dim(), |(cluster, axis)| match sizes[cluster] {
            // A cluster that is still empty has no mean, and sits out the next assignment.
            0 => f64::INFINITY,
            size => sums[[cluster, axis]].divided(size as u64),
        });
        iteration += 1;
    }
}

/// Finds each point's nearest centre and the square of its distance. Gives how many labels changed.
fn assign(
    points: ArrayView2<f64>,
    centres: &Array2<f64>,
    labels: &mut [usize],
    distances: &mut [f64],
) -> usize {
    let (points, centres) = (points.as_standard_layout(), centres.as_standard_layout());
    let [points, centres] = [&points, &centres]
        .map(|matrix| matrix.as_slice().expect("it has no gaps").chunks_exact(matrix.ncols()));
    let mut moved = 0;
    for ((point, label), distance) in points.zip(labels).zip(distances) {
        let previous = *label;
        (*label, *distance) = nearest(point, centres.clone());
        moved += usize::from(*label != previous);
    }
    moved
}

/// A tie goes to the first.
fn nearest<'a>(point: &[f64], centres: impl Iterator<Item = &'a [f64]>) -> (usize, f64) {
    let distance = |centre: &[f64]| point.iter().zip(centre).map(|(x, c)| (x - c).powi(2)).sum();
    let candidates = centres.map(distance).enumerate();
    candidates.fold((0, f64::INFINITY), |best, next| if next.1 < best.1 { next } else { best })
}

/// The number of points in each cluster, on all the ranks.
fn cluster_sizes(world: &World, labels: &[usize], k: usize) -> Result<Vec<usize>> {
    let mut sizes = vec![0; k];
    for &label in labels {
        sizes[label] += 1;
    }
    world.all_reduce(&sizes, op::Sum)
}

/// Gives each empty cluster in turn the point that lies farthest from its centre, on any rank.
fn fill_empty_clusters(
    world: &World,
    sizes: &[usize],
    labels: &mut [usize],
    distances: &mut [f64],
) -> Result<()> {
    for cluster in (0..sizes.len()).filter(|&cluster| sizes[cluster] == 0) {
        let (point, distance) = farthest(distances);
        let (owner, distance) = farthest(&world.all_gather(&[distance], Axis(0))?);
        if distance == 0.0 {
            break; // There are more clusters than distinct points.
        }
        if owner == world.rank() {
            labels[point] = cluster;
            distances[point] = 0.0;
        }
    }
    Ok(())
}

/// The index and value of the first of the greatest distances; zeros if there are none.
fn farthest(distances: &[f64]) -> (usize, f64) {
    let candidates = distances.iter().copied().enumerate();
    candidates.fold((0, 0.0), |best, next| if next.1 > best.1 { next } else { best })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rankwise::ndarray::s;

    #[test]
    fn the_bits_do_not_depend_on_the_number_of_ranks() {
        let points = Array2::from_shape_fn((2000, 3), |(i, j)| ((3 * i + j) as f64).powi(2).sin());
        // The last centre is nearest to no point, so an empty cluster has to be filled.
        let mut centres = points.slice(s![..6, ..]).to_owned();
        centres.row_mut(5).fill(100.0);
        let bits = |size| {
            let fits = rankwise::threads(size, |world| {
                let rows = rankwise::partition(points.nrows(), size, world.rank());
                fit(world, points.slice(s![rows, ..]), centres.clone(), 20, drop)
            });
            let fits = fits.unwrap();
            let labels: Vec<_> = fits.iter().flat_map(|fit| fit.labels.clone()).collect();
            (labels, fits[0].centres.mapv(f64::to_bits), fits[0].last_step.inertia.to_bits())
        };
        let alone = bits(1);
        for size in [2, 3, 7, 16] {
            assert!(bits(size) == alone, "{size} ranks");
        }
    }
}
