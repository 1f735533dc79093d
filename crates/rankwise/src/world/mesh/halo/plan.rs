//! Which parts of an array go to which neighbour, and where theirs land.
//!
//! A *direction* is a step of -1, 0 or 1 along each axis of the mesh. For each, a rank sends that
//! side of its block to the rank that lies that way, and fills the opposite side of its halo from
//! the rank that lies the other way. All ranks list the directions alike, so their parts pair up.

use super::Halo;
use super::terms::Terms;
use crate::Boundary;
use crate::executor::Layout;
use crate::plan::MeshError;
use crate::raw::{ElementType, View};
use crate::world::mesh::MeshWorld;
use crate::world::mesh::window::Window;
use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ops::Range;

/// A part of up to this many bytes rides in the opening message. That costs two more copies, in
/// cache, and saves a message.
const CARRIED: usize = 4 << 10;

/// One rank's steps for one halo on arrays of one layout, and its buffers.
pub(super) struct Plan {
    halo: Halo,
    pub element: ElementType,
    shape: Vec<usize>,
    strides: Option<Vec<isize>>,
    /// Whether the array is quicker to walk with its first index changing fastest.
    pub by_columns: bool,
    /// Those that differ from this rank along the fewest axes come first.
    pub neighbours: Vec<Neighbour>,
    /// The parts that wrap round to this same rank, and where each goes.
    pub wrapped: Vec<(Part, Window)>,
    pub large_out: Vec<Large>,
    pub large_in: Vec<Large>,
    /// The size of all the parts that go to other ranks.
    pub bytes_out: usize,
}

/// A rank with which this one trades opening messages. One holds the terms, a byte for
/// [`Plan::by_columns`], and the small parts.
pub(super) struct Neighbour {
    pub rank: usize,
    pub terms: Vec<u8>,
    pub small_out: Vec<Part>,
    pub small_in: Vec<Part>,
    pub outgoing: Vec<u8>,
    /// A receive writes it while the list of neighbours is shared.
    pub incoming: UnsafeCell<Vec<u8>>,
}

/// A part that this rank copies itself.
pub(super) struct Part {
    pub window: Window,
    pub layout: Layout,
    pub bytes: usize,
}

/// A part that is a message of its own.
pub(super) struct Large {
    /// An index into [`Plan::neighbours`].
    pub neighbour: usize,
    /// By rows, and by columns.
    pub windows: [Window; 2],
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
    ) -> Result<Self, String> {
        let geometry = Geometry::new(grid, array.shape(), halo)?;
        let directions = geometry.directions();
        let mut plan = Self {
            halo: halo.clone(),
            element,
            shape: array.shape().into(),
            strides: array.strides().map(Vec::from),
            by_columns: array.favours_columns(),
            neighbours: geometry.neighbours(&directions, element),
            wrapped: Vec::new(),
            large_out: Vec::new(),
            large_in: Vec::new(),
            bytes_out: 0,
        };
        let window = |ranges: Vec<_>| Window::of(array, element.size, &ranges);
        for onwards in &directions {
            let back = Vec::from_iter(onwards.iter().map(|step| -step));
            if let Some(to) = geometry.partner(onwards) {
                let side = window(geometry.side(onwards)?);
                if to == grid.rank() {
                    let side = if plan.by_columns { side.transposed() } else { side };
                    plan.wrapped.push((Part::new(side, element), window(geometry.rim(&back))));
                    continue;
                }
                plan.bytes_out += side.len() * element.size;
                plan.add(to, side, true);
            }
            if let Some(from) = geometry.partner(&back) {
                plan.add(from, window(geometry.rim(&back)), false);
            }
        }
        for neighbour in &mut plan.neighbours {
            let carried: usize = neighbour.small_out.iter().map(|part| part.bytes).sum();
            neighbour.outgoing = [&neighbour.terms[..], &[plan.by_columns.into()]].concat();
            neighbour.outgoing.resize(neighbour.outgoing.len() + carried, 0);
        }
        Ok(plan)
    }

    fn add(&mut self, rank: usize, window: Window, out: bool) {
        let index = self.neighbours.iter().position(|neighbour| neighbour.rank == rank);
        let index = index.expect("a partner is a neighbour");
        if window.len() * self.element.size <= CARRIED {
            let Neighbour { small_out, small_in, .. } = &mut self.neighbours[index];
            if out { small_out } else { small_in }.push(Part::new(window, self.element));
        } else {
            let large = Large { neighbour: index, windows: [window.clone(), window.transposed()] };
            if out { &mut self.large_out } else { &mut self.large_in }.push(large);
        }
    }
}

impl Part {
    fn new(window: Window, element: ElementType) -> Self {
        let mut layout = Layout::default();
        let (_, bytes) = layout.set(&window.view(std::ptr::null_mut()), element.size, None, false);
        Self { window, layout, bytes }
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
            let (small_out, small_in, outgoing, incoming) = Default::default();
            Neighbour { rank, terms, small_out, small_in, outgoing, incoming }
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
