//! The halo cases. Ranks form a ring, and each fills a halo of one layer from both its neighbours.
//!
//! `bench/mpi/halo.c` does the same.

use rankwise::ndarray::ArrayViewMut2;
use rankwise::{Halo, Mesh, MeshWorld, World};

use super::collectives::{Call, rewrite};
use super::method::UNWRITTEN;

/// The layers of a rank's array: a halo, a face, the rest of the block, a face and a halo.
pub const LAYERS: usize = 18;

/// What a layer of the row-major array is.
#[derive(Clone, Copy, PartialEq)]
pub enum Faces {
    /// A run of adjacent elements.
    Rows,
    /// One element of each row.
    Columns,
}

/// What a program would make once, before its loop.
pub struct Ring {
    grid: MeshWorld,
    halo: Halo,
    shape: [usize; 2],
}

impl Faces {
    /// Puts what is said of the layers, and of the elements in one, in the order of the axes.
    fn axes(self, layers: usize, elements: usize) -> [usize; 2] {
        if self == Self::Rows { [layers, elements] } else { [elements, layers] }
    }

    pub fn ring(self, world: &World, len: usize) -> rankwise::Result<Ring> {
        let grid = world.on_mesh(&Mesh::new(self.axes(world.size(), 1))?)?;
        let halo = Halo::widths(self.axes(1, 0)).periodic();
        Ok(Ring { grid, halo, shape: self.axes(LAYERS, len) })
    }

    /// Writes new values to the two faces, counting on from `first`.
    #[inline]
    pub fn rewrite(self, array: &mut [f64], len: usize, first: f64) {
        let second = first + len as f64;
        if self == Self::Rows {
            rewrite(&mut array[len..][..len], first);
            return rewrite(&mut array[(LAYERS - 2) * len..][..len], second);
        }
        for (i, row) in array.as_chunks_mut::<LAYERS>().0.iter_mut().enumerate() {
            let step = f64::from(i as i32);
            (row[1], row[LAYERS - 2]) = (first + step, second + step);
        }
    }

    pub fn expected(self, call: &Call, i: usize) -> f64 {
        let Call { rank, ranks, len, .. } = *call;
        let (layer, element) =
            if self == Self::Rows { (i / len, i % len) } else { (i % LAYERS, i / LAYERS) };
        let face = |rank, face| call.first_value(rank % ranks) + (face * len + element) as f64;
        match (layer, LAYERS - 1 - layer) {
            (0, _) => face(rank + ranks - 1, 1),
            (1, _) => face(rank, 0),
            (_, 1) => face(rank, 1),
            (_, 0) => face(rank + 1, 0),
            _ => UNWRITTEN,
        }
    }
}

pub fn exchange(
    _: &World,
    call: &mut Call,
    array: &mut [f64],
    _: &mut [f64],
) -> rankwise::Result<()> {
    let Ring { grid, halo, shape } = call.ring.as_ref().expect("a halo case has a ring");
    let mut array = ArrayViewMut2::from_shape(*shape, array).expect("the buffer has that size");
    grid.exchange_halo(&mut array, halo)
}
