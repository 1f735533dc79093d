//! Which parts of an array go to which neighbour, and where theirs land.
//!
//! A *direction* is a step of -1, 0 or 1 along each axis of the mesh. For each, a rank sends that
//! side of its block to the rank that lies that way, and fills the opposite side of its halo from
//! the rank that lies the other way. All ranks list the directions alike, so their parts pair up.

use super::Halo;
use super::channels::Channels;
use super::exchange::{Chunking, Trade};
use super::lending;
use super::parts::{Order, Part};
use super::terms::Terms;
use crate::Boundary;
use crate::plan::MeshError;
use crate::raw::{ElementType, View};
use crate::world::mesh::MeshWorld;
use crate::world::mesh::window::Window;
use std::collections::BTreeMap;
use std::ops::Range;

/// One rank's steps for one halo on arrays of one layout.
pub(super) struct Plan {
    halo: Halo,
    element: ElementType,
    shape: Vec<usize>,
    strides: Option<Vec<isize>>,
    /// Whether the array is quicker to walk with its first index changing fastest.
    by_columns: bool,
    /// Those that differ from this rank along the fewest axes come first.
    pub neighbours: Vec<Neighbour>,
    /// The parts that wrap round to this same rank, and where each goes.
    wrapped: Vec<(Part, Window)>,
    /// The size of all the parts that go to other ranks.
    pub bytes_out: usize,
}

/// A rank with which this one trades terms, and any parts.
#[derive(Default)]
pub(super) struct Neighbour {
    pub rank: usize,
    /// An index into [`Channels::duplexes`].
    pub duplex: usize,
    pub terms: Vec<u8>,
    /// The parts of the block that go to it, and those of the halo that it fills.
    pub sides: Vec<Part>,
    pub rims: Vec<Part>,
    pub order: Order,
    /// What it is sent first, if the array can be lent to it.
    pub offer: Option<Vec<isize>>,
    pub chunking: Chunking,
    pub trade: Trade,
}

impl Plan {
    #[inline]
    pub fn serves(&self, array: &View, element: ElementType, halo: &Halo) -> bool {
        // Element by element, since these are too short to be worth a call to `memcmp`.
        self.element == element
            && self.shape.iter().eq(array.shape())
            && self.strides.iter().flatten().eq(array.strides().unwrap_or_default())
            && self.halo == *halo
    }

    /// An `Err` says what is wrong with this rank's arguments.
    pub fn new(
        grid: &MeshWorld,
        array: &View,
        element: ElementType,
        halo: &Halo,
        channels: &mut Channels,
    ) -> Result<Self, String> {
        let geometry = Geometry::new(grid, array.shape(), halo)?;
        let directions = geometry.directions();
        let mut plan = Self {
            halo: halo.clone(),
            element,
            shape: array.shape().into(),
            strides: array.strides().map(Vec::from),
            by_columns: array.favours_rows() != Some(true),
            neighbours: geometry.neighbours(&directions, element),
            wrapped: Vec::new(),
            bytes_out: 0,
        };
        let window = |ranges: Vec<_>| Window::of(array, element.size, &ranges);
        for onwards in &directions {
            let back = Vec::from_iter(onwards.iter().map(|step| -step));
            let rim = || window(geometry.rim(&back));
            if let Some(to) = geometry.partner(onwards) {
                let side = Part::new(window(geometry.side(onwards)?), element.size);
                if to == grid.rank() {
                    plan.wrapped.push((side, rim()));
                    continue;
                }
                plan.neighbour(to).sides.push(side);
            }
            if let Some(from) = geometry.partner(&back) {
                plan.neighbour(from).rims.push(Part::new(rim(), element.size));
            }
        }
        for neighbour in &mut plan.neighbours {
            let bytes = neighbour.sides.iter().map(|side| side.bytes).sum();
            neighbour.duplex = channels.open(grid, neighbour.rank)?;
            neighbour.order = Order::new(&neighbour.sides, plan.by_columns);
            let slot_bytes = channels.duplexes[neighbour.duplex].slot_bytes();
            neighbour.chunking = Chunking::new(&neighbour.terms, bytes, slot_bytes)
                .ok_or("its array has too many long axes to describe")?;
            neighbour.offer = lending::offer(&neighbour.sides, plan.by_columns)
                .filter(|offer| neighbour.chunking.suits(offer));
            plan.bytes_out += bytes;
        }
        Ok(plan)
    }

    fn neighbour(&mut self, rank: usize) -> &mut Neighbour {
        let found = self.neighbours.iter_mut().find(|neighbour| neighbour.rank == rank);
        found.expect("a partner is a neighbour")
    }

    /// Fills the parts of the halo that come from this same rank.
    ///
    /// # Safety
    ///
    /// The plan serves the array that starts at `array`, and nothing else touches that meanwhile.
    #[inline]
    pub unsafe fn wrap(&self, array: *mut u8) {
        for (side, rim) in &self.wrapped {
            let (from, to) = (side.window.start(array), rim.start(array));
            // SAFETY: the caller's promise. One lies in the block and the other in the halo.
            unsafe { side.layout(self.by_columns).duplicate(from, to, side.bytes) };
        }
    }
}

/// One rank's block and halo, in indices.
struct Geometry<'a> {
    grid: &'a MeshWorld,
    corners: bool,
    widths: Vec<usize>,
    boundaries: Vec<Boundary>,
    /// Where the block lies along each axis of the array.
    block: Vec<Range<usize>>,
}

impl<'a> Geometry<'a> {
    fn new(grid: &'a MeshWorld, shape: &[usize], halo: &Halo) -> Result<Self, String> {
        let axes = grid.mesh.ndim();
        if shape.len() < axes {
            return Err(MeshError::TooFewAxes { shape: shape.into(), axes }.to_string());
        }
        let widths = halo.widths.for_axes(axes, "widths")?;
        let boundaries = halo.boundaries.for_axes(axes, "boundaries")?;
        let inside = |(axis, &length): (usize, &usize)| match widths.get(axis).map_or(0, |&w| w) {
            width if width <= length / 2 => Ok(width..length - width),
            width => Err(format!(
                "its array of {shape:?} has no room for a halo of {width} at both ends of axis {axis}"
            )),
        };
        let block = shape.iter().enumerate().map(inside).collect::<Result<_, _>>()?;
        Ok(Self { grid, corners: halo.corners, widths, boundaries, block })
    }

    /// Ranks that differ about corners are found out by those between them, unless those are dead.
    /// So once any rank is, the diagonals are always listed.
    fn directions(&self) -> Vec<Vec<isize>> {
        let diagonals = self.corners || !self.grid.is_whole();
        let mut directions = vec![vec![0; self.widths.len()]];
        for (axis, &size) in self.grid.mesh.sizes().iter().enumerate() {
            if size == 1 && (self.widths[axis] == 0 || self.boundaries[axis] == Boundary::Open) {
                continue;
            }
            for index in 0..if diagonals { directions.len() } else { 1 } {
                for step in [-1, 1] {
                    let mut direction = directions[index].clone();
                    direction[axis] = step;
                    directions.push(direction);
                }
            }
        }
        directions.split_off(1)
    }

    /// The position that lies in `direction`, given the boundary of each axis.
    fn step(&self, direction: &[isize], boundary: impl Fn(usize) -> Boundary) -> Option<usize> {
        direction.iter().enumerate().try_fold(self.grid.position(), |position, (axis, &step)| {
            self.grid.mesh.neighbour(position, axis, step, boundary(axis)).expect("it is a member")
        })
    }

    /// The rank in `direction`, if elements pass between it and this one that way.
    fn partner(&self, direction: &[isize]) -> Option<usize> {
        let moved = Vec::from_iter((0..direction.len()).filter(|&axis| direction[axis] != 0));
        let filled =
            (self.corners || moved.len() == 1) && moved.iter().all(|&a| self.widths[a] > 0);
        self.grid.rank_in(self.step(direction, |axis| self.boundaries[axis]).filter(|_| filled)?)
    }

    /// The other live ranks in these directions, whatever the widths and boundaries: ranks that
    /// disagree about those must still meet.
    fn neighbours(&self, directions: &[Vec<isize>], element: ElementType) -> Vec<Neighbour> {
        let (grid, mut found) = (self.grid, BTreeMap::new());
        for direction in directions {
            let position = self.step(direction, |_| Boundary::Periodic).expect("it wraps round");
            let sizes = grid.mesh.sizes();
            let apart = |axis: usize| axis < sizes.len() && direction[axis] != 0 && sizes[axis] > 1;
            let face = self.block.iter().enumerate().map(|(a, at)| (!apart(a)).then(|| at.len()));
            if let Some(rank) = grid.rank_in(position).filter(|&rank| rank != grid.rank()) {
                let distance = (0..sizes.len()).filter(|&axis| apart(axis)).count();
                found.insert((distance, rank), face.collect());
            }
        }
        let neighbour = |((_, rank), face)| {
            let (widths, boundaries) = (self.widths.clone(), self.boundaries.clone());
            let terms = Terms { element, corners: self.corners, widths, boundaries, face }.encode();
            Neighbour { rank, terms, ..Neighbour::default() }
        };
        found.into_iter().map(neighbour).collect()
    }

    /// The part of the block that fills the halo of the rank in `direction`.
    fn side(&self, direction: &[isize]) -> Result<Vec<Range<usize>>, String> {
        let mut ranges = self.block.clone();
        for (axis, (&step, &width)) in direction.iter().zip(&self.widths).enumerate() {
            let Range { start, end } = self.block[axis];
            ranges[axis] = match step {
                0 => continue,
                _ if end - start < width => {
                    let length = end - start;
                    return Err(format!(
                        "its block has length {length} along axis {axis}, too thin to fill a halo of {width}"
                    ));
                }
                -1 => start..start + width,
                _ => end - width..end,
            };
        }
        Ok(ranges)
    }

    /// The part of the halo that lies in `direction`.
    fn rim(&self, direction: &[isize]) -> Vec<Range<usize>> {
        let along = |(axis, block): (usize, &Range<usize>)| match direction.get(axis) {
            Some(-1) => 0..block.start,
            Some(1) => block.end..block.end + block.start,
            _ => block.clone(),
        };
        self.block.iter().enumerate().map(along).collect()
    }
}
