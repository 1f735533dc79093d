//! Ranks as an n-dimensional grid.

mod balance;
mod error;
mod text;

use crate::order::partition;
pub use error::MeshError;
use std::cmp::Reverse;
use std::ops::{Bound, Range, RangeBounds};

type Result<T> = std::result::Result<T, MeshError>;

/// A grid of ranks: the one at coordinates `c` is `offset + Σ c[axis] * strides[axis]`.
///
/// A slice of a mesh is a mesh, whose members keep their ranks. A member's *position* is its place
/// in row-major order, from 0.
///
/// ```
/// use rankwise_plan::{Boundary, Mesh};
///
/// let mesh = Mesh::new([2, 4])?.named(["host", "gpu"])?;
/// assert_eq!(mesh.coordinates(6)?, [1, 2]);
/// assert_eq!(mesh.neighbour(7, "gpu", 1, Boundary::Periodic)?, Some(4));
///
/// let odd = mesh.slice("gpu", 1.., 2)?;
/// assert_eq!(Vec::from_iter(odd.ranks()), [1, 3, 5, 7]);
/// # Ok::<(), rankwise_plan::MeshError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mesh {
    offset: usize,
    sizes: Vec<usize>,
    strides: Vec<usize>,
    /// One for each axis, or none.
    names: Vec<String>,
}

/// What lies past the end of an axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Boundary {
    /// Nothing.
    #[default]
    Open,
    /// Its other end.
    Periodic,
}

/// Picks an axis of a mesh: by its number, or by its name in any case.
pub trait MeshAxis: Copy + std::fmt::Debug {
    /// The axis's number, if `mesh` has it.
    fn find_in(self, mesh: &Mesh) -> Option<usize>;
}

impl MeshAxis for usize {
    fn find_in(self, mesh: &Mesh) -> Option<usize> {
        (self < mesh.ndim()).then_some(self)
    }
}

impl MeshAxis for &str {
    fn find_in(self, mesh: &Mesh) -> Option<usize> {
        mesh.names.iter().position(|name| name.to_lowercase() == self.to_lowercase())
    }
}

impl Mesh {
    /// The ranks from 0 up, in row-major order.
    pub fn new(sizes: impl Into<Vec<usize>>) -> Result<Self> {
        let sizes = sizes.into();
        let mut strides = vec![1usize; sizes.len()];
        for axis in (1..sizes.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(sizes[axis]);
        }
        Self::strided(0, sizes, strides)
    }

    /// A mesh with any layout whose axes nest: each stride must pass all that the smaller reach.
    ///
    /// ```
    /// # use rankwise_plan::Mesh;
    /// let by_columns = Mesh::strided(10, [2, 3], [1, 2])?;
    /// assert_eq!(Vec::from_iter(by_columns.ranks()), [10, 12, 14, 11, 13, 15]);
    /// # Ok::<(), rankwise_plan::MeshError>(())
    /// ```
    pub fn strided(
        offset: usize,
        sizes: impl Into<Vec<usize>>,
        strides: impl Into<Vec<usize>>,
    ) -> Result<Self> {
        let mesh = Self { offset, sizes: sizes.into(), strides: strides.into(), names: Vec::new() };
        if mesh.sizes.is_empty() {
            return Err(MeshError::NoAxes);
        }
        mesh.expect_one_an_axis("strides", mesh.strides.len())?;
        if let Some(axis) = mesh.sizes.iter().position(|&size| size == 0) {
            return Err(MeshError::EmptyAxis { axis });
        }
        let mut reach = 0;
        for axis in mesh.widest_first().into_iter().rev() {
            let (size, stride) = (mesh.sizes[axis] as u128, mesh.strides[axis] as u128);
            if stride <= reach {
                return Err(MeshError::Overlap { sizes: mesh.sizes, strides: mesh.strides });
            }
            reach += (size - 1) * stride;
            if offset as u128 + reach >= usize::MAX as u128 {
                return Err(MeshError::TooLarge { sizes: mesh.sizes });
            }
        }
        Ok(mesh)
    }

    /// The grid of `size` ranks in `ndim` dimensions that is nearest to a cube, longest axis first.
    ///
    /// ```
    /// # use rankwise_plan::Mesh;
    /// assert_eq!(Mesh::balanced(72, 2)?.sizes(), [9, 8]);
    /// assert_eq!(Mesh::balanced(12, 3)?.sizes(), [3, 2, 2]);
    /// # Ok::<(), rankwise_plan::MeshError>(())
    /// ```
    pub fn balanced(size: usize, ndim: usize) -> Result<Self> {
        match (size, ndim) {
            (_, 0) => Err(MeshError::NoAxes),
            (0, _) => Err(MeshError::EmptyAxis { axis: 0 }),
            _ => Self::new(balance::balance(size, ndim)),
        }
    }

    /// The same mesh with a name for each axis. Names must differ in more than case.
    pub fn named(mut self, names: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        self.names = names.into_iter().map(Into::into).collect();
        self.expect_one_an_axis("names", self.names.len())?;
        for (axis, name) in self.names.iter().enumerate() {
            let taken = (name.as_str().find_in(&self) != Some(axis)).then_some("another has it");
            if let Some(why) = text::fault(name).or(taken) {
                return Err(MeshError::BadName { name: name.clone(), why });
            }
        }
        Ok(self)
    }

    /// The rank at the origin.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The length of each axis.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// How much the rank grows with one step along each axis.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The name of each axis. Empty if they have none.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of axes: at least one.
    pub fn ndim(&self) -> usize {
        self.sizes.len()
    }

    /// The number of members: at least one.
    pub fn size(&self) -> usize {
        self.sizes.iter().product()
    }

    /// The number of an axis.
    pub fn axis(&self, axis: impl MeshAxis) -> Result<usize> {
        let missing = || MeshError::NoSuchAxis { axis: format!("{axis:?}"), mesh: self.describe() };
        axis.find_in(self).ok_or_else(missing)
    }

    /// The members, in row-major order.
    pub fn ranks(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        (0..self.size()).map(|position| self.rank_in_position(position))
    }

    /// The member at `coordinates`.
    pub fn rank(&self, coordinates: &[usize]) -> Result<usize> {
        self.expect_one_an_axis("coordinates", coordinates.len())?;
        coordinates.iter().enumerate().try_fold(self.offset, |rank, (axis, &index)| {
            match self.sizes[axis] {
                length if index >= length => Err(MeshError::NoSuchIndex { axis, index, length }),
                _ => Ok(rank + index * self.strides[axis]),
            }
        })
    }

    /// Where `rank` lies.
    pub fn coordinates(&self, rank: usize) -> Result<Vec<usize>> {
        let missing = || MeshError::NoSuchRank { rank, mesh: self.describe() };
        let mut rest = rank.checked_sub(self.offset).ok_or_else(missing)?;
        let mut coordinates = vec![0; self.ndim()];
        for axis in self.widest_first() {
            coordinates[axis] = (rest / self.strides[axis]).min(self.sizes[axis] - 1);
            rest -= coordinates[axis] * self.strides[axis];
        }
        if rest == 0 { Ok(coordinates) } else { Err(missing()) }
    }

    /// The index of `rank` among [`Mesh::ranks`].
    pub fn position(&self, rank: usize) -> Result<usize> {
        let indices = self.coordinates(rank)?.into_iter().zip(&self.sizes);
        Ok(indices.fold(0, |position, (index, size)| position * size + index))
    }

    /// Every `step`th of the `indices` along one axis. It must hold at least one.
    pub fn slice(
        &self,
        axis: impl MeshAxis,
        indices: impl RangeBounds<usize>,
        step: usize,
    ) -> Result<Self> {
        let axis = self.axis(axis)?;
        let length = self.sizes[axis];
        let start = match indices.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match indices.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => length,
        };
        if start >= end || end > length || step == 0 {
            return Err(MeshError::BadSlice { axis, start, end, step, length });
        }
        let mut slice = self.clone();
        slice.offset += start * self.strides[axis];
        slice.sizes[axis] = (end - start).div_ceil(step);
        if slice.sizes[axis] > 1 {
            slice.strides[axis] *= step;
        }
        Ok(slice)
    }

    /// The members that differ from `rank` along `axis` alone, as a mesh of one axis.
    pub fn line(&self, rank: usize, axis: impl MeshAxis) -> Result<Self> {
        let axis = self.axis(axis)?;
        Ok(self.line_from(rank - self.coordinates(rank)?[axis] * self.strides[axis], axis))
    }

    /// The [line](Mesh::line) through `rank` along the last axis.
    pub fn row(&self, rank: usize) -> Result<Self> {
        self.line(rank, self.ndim() - 1)
    }

    /// The [line](Mesh::line) through `rank` along the first axis.
    pub fn column(&self, rank: usize) -> Result<Self> {
        self.line(rank, 0)
    }

    /// All the [lines](Mesh::line) along `axis`, in row-major order of their first members.
    ///
    /// ```
    /// # use rankwise_plan::Mesh;
    /// let mesh = Mesh::new([2, 3])?;
    /// let columns = mesh.lines(0)?.map(|line| Vec::from_iter(line.ranks()));
    /// assert_eq!(Vec::from_iter(columns), [[0, 3], [1, 4], [2, 5]]);
    /// # Ok::<(), rankwise_plan::MeshError>(())
    /// ```
    pub fn lines(&self, axis: impl MeshAxis) -> Result<impl ExactSizeIterator<Item = Self>> {
        let axis = self.axis(axis)?;
        let face = self.slice(axis, ..1, 1)?;
        Ok((0..face.size()).map(move |index| self.line_from(face.rank_in_position(index), axis)))
    }

    /// The member `steps` from `rank` along `axis`. `None` past an open boundary.
    pub fn neighbour(
        &self,
        rank: usize,
        axis: impl MeshAxis,
        steps: isize,
        boundary: Boundary,
    ) -> Result<Option<usize>> {
        let axis = self.axis(axis)?;
        let (from, stride) = (self.coordinates(rank)?[axis], self.strides[axis]);
        let to = from as i128 + steps as i128;
        let wrapped = to.rem_euclid(self.sizes[axis] as i128);
        let exists = wrapped == to || boundary == Boundary::Periodic;
        Ok(exists.then(|| rank - from * stride + wrapped as usize * stride))
    }

    /// The indices that `rank` holds of an array of `shape`. Each axis of the mesh
    /// [partitions](partition) the array's axis of the same number, and further axes stay whole.
    ///
    /// ```
    /// # use rankwise_plan::Mesh;
    /// assert_eq!(Mesh::new([2, 4])?.block(5, &[5, 10, 3])?, [3..5, 3..6, 0..3]);
    /// # Ok::<(), rankwise_plan::MeshError>(())
    /// ```
    pub fn block(&self, rank: usize, shape: &[usize]) -> Result<Vec<Range<usize>>> {
        if shape.len() < self.ndim() {
            return Err(MeshError::TooFewAxes { shape: shape.into(), axes: self.ndim() });
        }
        let coordinates = self.coordinates(rank)?;
        let indices = |(axis, &length): (usize, &usize)| match coordinates.get(axis) {
            Some(&index) => partition(length, self.sizes[axis], index),
            None => 0..length,
        };
        Ok(shape.iter().enumerate().map(indices).collect())
    }

    pub(crate) fn rank_in_position(&self, mut position: usize) -> usize {
        self.sizes.iter().zip(&self.strides).rev().fold(self.offset, |rank, (size, stride)| {
            let index = position % size;
            position /= size;
            rank + index * stride
        })
    }

    fn line_from(&self, offset: usize, axis: usize) -> Self {
        let names = Vec::from_iter(self.names.get(axis).cloned());
        Self { offset, sizes: vec![self.sizes[axis]], strides: vec![self.strides[axis]], names }
    }

    /// The axes longer than 1, by falling stride.
    fn widest_first(&self) -> Vec<usize> {
        let mut axes = Vec::from_iter((0..self.ndim()).filter(|&axis| self.sizes[axis] > 1));
        axes.sort_by_key(|&axis| Reverse(self.strides[axis]));
        axes
    }

    fn expect_one_an_axis(&self, what: &'static str, found: usize) -> Result<()> {
        let axes = self.ndim();
        if found == axes { Ok(()) } else { Err(MeshError::WrongCount { what, found, axes }) }
    }

    /// The shape and the extreme ranks, for an error.
    fn describe(&self) -> String {
        format!("{self} (ranks {} to {})", self.offset, self.rank_in_position(self.size() - 1))
    }
}
