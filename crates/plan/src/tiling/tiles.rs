//! How one tile is cut into smaller ones, whoever is alive.
//!
//! Every tiling fixes the earlier axes, takes an interval of one, and leaves the later axes whole.
//! So a tile is a run of positions in row-major order, and its length alone gives its shape.

use super::Tiling;
use crate::order::partition;
use std::ops::Range;

pub(super) type Tile = Range<usize>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub size: usize,
    /// The positions in one step along it.
    pub span: usize,
}

/// The intervals into which a tile's indices from 1 up are cut, along one axis.
#[derive(Clone, Copy)]
struct Cut {
    span: usize,
    /// The tile's length along the axis.
    extent: usize,
    intervals: usize,
    halving: bool,
}

impl Cut {
    fn child(self, parent: usize, interval: usize) -> Tile {
        let (start, end) = if self.halving {
            let halvings = self.intervals - interval;
            (self.extent >> halvings, self.extent >> (halvings - 1))
        } else {
            let indices = partition(self.extent - 1, self.intervals, interval);
            (1 + indices.start, 1 + indices.end)
        };
        parent + start * self.span..parent + end * self.span
    }

    /// The interval that holds `index`, which is above zero.
    fn interval_of(self, index: usize) -> usize {
        if self.halving {
            let halvings = (1..).find(|&halvings| self.extent >> halvings <= index);
            return self.intervals - halvings.expect("halving ends at zero");
        }
        let (each, larger) =
            ((self.extent - 1) / self.intervals, (self.extent - 1) % self.intervals);
        ((index - 1) / (each + 1)).max((index - 1).saturating_sub(larger) / each)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Tiles {
    tiling: Tiling,
    /// Those of the mesh that are longer than 1.
    pub axes: Vec<Axis>,
}

impl Tiles {
    pub fn new(sizes: &[usize], tiling: Tiling) -> Self {
        let mut span: usize = sizes.iter().product();
        let axis = |&size| {
            span /= size;
            Axis { size, span }
        };
        Self { tiling, axes: sizes.iter().filter(|&&size| size > 1).map(axis).collect() }
    }

    /// The most children that any member may have.
    pub fn cap(&self) -> Option<usize> {
        match self.tiling {
            Tiling::Fanout(cap) => Some(cap.get().max(self.axes.len())),
            Tiling::Block | Tiling::Bisection => None,
        }
    }

    /// The axes along which `tile` is longer than 1.
    pub fn axes_of(&self, tile: &Tile) -> &[Axis] {
        &self.axes[self.axes.partition_point(|axis| axis.span >= tile.len())..]
    }

    fn cuts(&self, tile: &Tile) -> impl Iterator<Item = Cut> + use<'_> {
        let (axes, length) = (self.axes_of(tile), tile.len());
        let mut spare = match self.tiling {
            Tiling::Fanout(cap) => cap.get().saturating_sub(axes.len()),
            Tiling::Block | Tiling::Bisection => usize::MAX,
        };
        let halving = self.tiling == Tiling::Bisection;
        axes.iter().map(move |&Axis { size, span }| {
            let extent = size.min(length / span);
            let intervals =
                if halving { extent.ilog2() as usize } else { 1 + spare.min(extent - 2) };
            spare -= intervals - 1;
            Cut { span, extent, intervals, halving }
        })
    }

    /// The tiles that hold all but the first member of `tile`, by axis and then by index.
    pub fn children(&self, tile: &Tile) -> impl Iterator<Item = Tile> + use<'_> {
        let first = tile.start;
        self.cuts(tile).flat_map(move |cut| (0..cut.intervals).map(move |at| cut.child(first, at)))
    }

    /// The child of `tile` that holds `position`, which is not its first.
    pub fn child_holding(&self, tile: &Tile, position: usize) -> Tile {
        let offset = position - tile.start;
        let cut = self.cuts(tile).find(|cut| cut.span <= offset).expect("the last span is 1");
        cut.child(tile.start, cut.interval_of(offset / cut.span))
    }

    /// Where the first axis gets a single child, the tree has a chain as long as that axis. Gives
    /// the last tile in it that starts a whole step before `position`, or else `tile` itself.
    pub fn down_chain(&self, tile: Tile, position: usize) -> Tile {
        let chain = self.cuts(&tile).next().filter(|cut| cut.intervals == 1);
        let skipped = |cut: Cut| ((position - tile.start) / cut.span).saturating_sub(1) * cut.span;
        tile.start + chain.map_or(0, skipped)..tile.end
    }

    /// The first axis along which two positions differ.
    pub fn parting(&self, one: usize, other: usize) -> usize {
        self.axes.iter().take_while(|axis| one / axis.span == other / axis.span).count()
    }
}
