//! The points and the starting centres: read from files, or made up.

use anyhow::{Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rankwise::Axis;
use rankwise::ndarray::Array2;

use crate::{Options, npy};

const DEFAULT_K: usize = 8;

pub struct Input {
    pub points: Array2<f64>,
    pub centres: Array2<f64>,
}

impl Input {
    pub fn load(options: &Options) -> Result<Self> {
        let points = match &options.points {
            Some(path) => npy::read_matrix(path)?,
            None => random_points(options.seed),
        };
        let centres = options.centres.as_deref().map(npy::read_matrix).transpose()?;

        let (count, dimensions) = points.dim();
        let k = options.k.or(centres.as_ref().map(|centres| centres.nrows())).unwrap_or(DEFAULT_K);
        ensure!(
            (1..=count).contains(&k),
            "k is {k}, but must be from 1 to {count}, the number of points"
        );
        let centres = centres.unwrap_or_else(|| {
            let evenly_spaced: Vec<_> = (0..k).map(|cluster| cluster * count / k).collect();
            points.select(Axis(0), &evenly_spaced)
        });
        ensure!(
            centres.dim() == (k, dimensions),
            "expected {k} centres of {dimensions} coordinates, but found {} of {}",
            centres.nrows(),
            centres.ncols()
        );
        Ok(Self { points, centres })
    }
}

/// A million points in overlapping Gaussian clouds.
fn random_points(seed: u64) -> Array2<f64> {
    let (count, dimensions, clouds) = (1_000_000, 4, DEFAULT_K);
    let mut rng = StdRng::seed_from_u64(seed);
    let means = Array2::from_shape_simple_fn((clouds, dimensions), || rng.random_range(-4.0..4.0));
    Array2::from_shape_fn((count, dimensions), |(point, axis)| {
        means[[point * clouds / count, axis]] + rng.sample::<f64, _>(StandardNormal)
    })
}
