//! Dealing an array out in blocks over a mesh, and gathering it back.
//!
//! Collectives settle the shapes and find any fault. Only then does each block travel, as one
//! message straight from or to its place in the root's array.

use super::MeshWorld;
use super::swap::Swap;
use super::window::Window;
use crate::array::sealed::Owned;
use crate::plan::MeshError;
use crate::raw::{Collective, Destination, ElementType, Operation, Request, Site, View};
use crate::world::composite::{Composite, subject};
use crate::world::{given, sending};
use crate::{Input, Output, Result};
use std::ops::Range;

/// A range of indices along each axis.
type Block = Vec<Range<usize>>;

impl MeshWorld {
    /// Deals the root's array out over the mesh. Gives this rank's [`block`](MeshWorld::block), and
    /// its indices in the whole. Only the root's `whole` counts: the shape travels with it.
    ///
    /// Each axis of the mesh splits the array's axis of the same number, and further axes stay
    /// whole. Blocks may be uneven or empty. A dead member's block goes nowhere.
    ///
    /// ```
    /// # use rankwise::ndarray::{array, s};
    /// # rankwise::threads(4, |world| {
    /// let grid = world.on_balanced_mesh(2)?;
    /// let whole = array![[1, 2, 3], [4, 5, 6]];
    /// let (block, at) = grid.scatter_blocks((grid.rank() == 0).then_some(&whole), 0)?;
    /// assert_eq!(block, whole.slice(s![at[0].clone(), at[1].clone()]));
    /// assert_eq!(grid.gather_blocks(&block, 3)?, (grid.rank() == 3).then_some(whole));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn scatter_blocks<A: Input + ?Sized>(
        &self,
        whole: Option<&A>,
        root: usize,
    ) -> Result<(A::Owned, Vec<Range<usize>>)> {
        let call = self.blocks(ElementType::of::<A::Element>(), Operation::ScatterBlocks, root);
        let mut block = Vec::new();
        let scatter = |out: Destination| {
            block = call.scatter(whole.map(A::as_raw), out)?;
            Ok(true)
        };
        // SAFETY: a scatter that succeeds has written all of its output.
        Ok((given(unsafe { A::Owned::receive(None, scatter) }?), block))
    }

    /// [`scatter_blocks`](MeshWorld::scatter_blocks) into `block`, which may be a view of the inside
    /// of an array with a halo. Only the root's `whole` counts.
    #[track_caller]
    pub fn scatter_blocks_into<A, O>(
        &self,
        whole: &A,
        block: &mut O,
        root: usize,
    ) -> Result<Vec<Range<usize>>>
    where
        A: Input + ?Sized,
        O: Output<Element = A::Element> + ?Sized,
    {
        let call = self.blocks(ElementType::of::<A::Element>(), Operation::ScatterBlocks, root);
        call.scatter(Some(whole.as_raw()), block.as_destination())
    }

    /// Joins the ranks' blocks as they lie on the mesh, and gives the whole to the root. They may
    /// have any lengths, as long as members with the same index on an axis have the same length
    /// along it.
    ///
    /// With a member dead there is no whole to give, and this is an
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument): use
    /// [`gather_blocks_into`](MeshWorld::gather_blocks_into).
    #[track_caller]
    pub fn gather_blocks<A: Input + ?Sized>(
        &self,
        block: &A,
        root: usize,
    ) -> Result<Option<A::Owned>> {
        let call = self.blocks(ElementType::of::<A::Element>(), Operation::GatherBlocks, root);
        let gather = |out: Destination| call.gather(block.as_raw(), out).map(|()| call.is_root());
        // SAFETY: a gather into a new array succeeds only if the blocks cover it.
        unsafe { A::Owned::receive(None, gather) }
    }

    /// [`gather_blocks`](MeshWorld::gather_blocks) into the root's `whole`. The others' is left
    /// untouched.
    ///
    /// With a member dead, `whole` is never resized. Each survivor must hold its
    /// [`block`](MeshWorld::block) of that shape, and the dead members' are left untouched.
    #[track_caller]
    pub fn gather_blocks_into<A, O>(&self, block: &A, whole: &mut O, root: usize) -> Result<()>
    where
        A: Input + ?Sized,
        O: Output<Element = A::Element> + ?Sized,
    {
        let call = self.blocks(ElementType::of::<A::Element>(), Operation::GatherBlocks, root);
        call.gather(block.as_raw(), whole.as_destination())
    }

    /// [`scatter_blocks_into`](MeshWorld::scatter_blocks_into) for a front end.
    ///
    /// # Safety
    ///
    /// Both arrays hold elements of that type, and are fit for [`World::execute`](crate::World::execute).
    #[track_caller]
    pub unsafe fn scatter_blocks_untyped(
        &self,
        element: ElementType,
        whole: Option<View>,
        block: Destination,
        root: usize,
    ) -> Result<Vec<Range<usize>>> {
        self.blocks(element, Operation::ScatterBlocks, root).scatter(whole, block)
    }

    /// [`gather_blocks_into`](MeshWorld::gather_blocks_into) for a front end.
    ///
    /// # Safety
    ///
    /// As for [`MeshWorld::scatter_blocks_untyped`].
    #[track_caller]
    pub unsafe fn gather_blocks_untyped(
        &self,
        element: ElementType,
        block: View,
        whole: Destination,
        root: usize,
    ) -> Result<()> {
        self.blocks(element, Operation::GatherBlocks, root).gather(block, whole)
    }

    #[track_caller]
    fn blocks(&self, element: ElementType, operation: Operation, root: usize) -> Call<'_> {
        let swap = Swap { grid: self, operation, site: Site::caller(), bytes: 0 };
        Call { swap, calls: self.composite(operation), element, root }
    }
}

/// A scatter or a gather. Its views come from sealed traits, and hold its type of element.
struct Call<'a> {
    swap: Swap<'a>,
    calls: Composite<'a>,
    element: ElementType,
    root: usize,
}

impl Call<'_> {
    fn is_root(&self) -> bool {
        self.swap.grid.rank() == self.root
    }

    fn scatter(&self, whole: Option<View>, mut out: Destination) -> Result<Block> {
        let (grid, element) = (self.swap.grid, Some(self.element));
        let whole = whole.filter(|_| self.is_root());
        let shape = self.roots_shape(whole.as_ref(), "it is the root, but has no array")?;
        let block = grid.block(&shape)?;
        self.prepare(&mut out, Some(&lengths(&block)))?;

        let own = self.window(&out, &Vec::from_iter(block.iter().map(|range| 0..range.len())));
        let mut parts = Vec::new();
        if let Some(whole) = &whole {
            for &position in &grid.positions {
                parts.push(Window::of(
                    whole,
                    self.element.size,
                    &grid.mesh.block(position, &shape)?,
                ));
            }
        }
        // SAFETY: each window lies within an array that is borrowed for the call.
        unsafe {
            let sends = parts
                .iter()
                .enumerate()
                .map(|(to, part)| self.swap.send(part.view(given(whole).start), element, to));
            let into = Destination::fixed(own.view(given(out.view).start));
            self.carrying(&own).run(sends, [self.swap.receive(into, element, self.root)])?;
        }
        Ok(block)
    }

    fn gather(&self, block: View, mut out: Destination) -> Result<()> {
        let (swap, grid, element) = (self.swap, self.swap.grid, Some(self.element));
        let shapes =
            self.share(block.shape(), Some(block.shape().len()), self.lacks_axes(&block))?;
        let shapes = Vec::from_iter(shapes.chunks(block.shape().len()));
        let (shape, places) = if grid.is_whole() {
            join(grid, &shapes)
        } else {
            let fault = "a member is dead, so the whole needs `gather_blocks_into`";
            let shape = self.roots_shape(out.view.as_ref().filter(|_| self.is_root()), fault)?;
            let places = grid.positions.iter().map(|&position| grid.mesh.block(position, &shape));
            let places = places.collect::<Result<_, _>>()?;
            (shape, places)
        };
        if let Some(rank) = (0..grid.size()).find(|&rank| lengths(&places[rank]) != shapes[rank]) {
            let (found, wanted) = (shapes[rank], lengths(&places[rank]));
            let fault = format!("rank {rank} has a block of {found:?} where {wanted:?} would fit");
            return Err(self.calls.mismatch(rank, &fault));
        }
        self.prepare(&mut out, self.is_root().then_some(&shape))?;

        let all = Vec::from_iter(block.shape().iter().map(|&length| 0..length));
        let own = Window::of(&block, self.element.size, &all);
        let nothing = View::list(std::ptr::null(), 0);
        // A rank sends only when the root calls for its block, so none is held on the way.
        // SAFETY: each window lies within an array that is borrowed for the call.
        unsafe {
            let send_own = || swap.send(own.view(block.start), element, self.root);
            if !self.is_root() {
                swap.run(None, [swap.receive(Destination::fixed(nothing), None, self.root)])?;
                return self.carrying(&own).run([send_own()], None);
            }
            places.iter().enumerate().try_for_each(|(from, place)| {
                let part = self.window(&out, place);
                let into = Destination::fixed(part.view(given(out.view).start));
                let send =
                    if from == self.root { send_own() } else { swap.send(nothing, None, from) };
                self.carrying(&part).run([send], [swap.receive(into, element, from)])
            })
        }
    }

    fn carrying(&self, block: &Window) -> Swap<'_> {
        Swap { bytes: block.len() * self.element.size, ..self.swap }
    }

    fn window(&self, out: &Destination, ranges: &[Range<usize>]) -> Window {
        Window::of(&given(out.view), self.element.size, ranges)
    }

    fn lacks_axes(&self, array: &View) -> Option<String> {
        let (shape, axes) = (array.shape(), self.swap.grid.mesh.ndim());
        (shape.len() < axes)
            .then(|| MeshError::TooFewAxes { shape: shape.into(), axes }.to_string())
    }

    /// The shape of the root's `array`, on every rank. The others have none.
    fn roots_shape(&self, array: Option<&View>, if_missing: &str) -> Result<Vec<usize>> {
        let missing = || self.is_root().then(|| if_missing.to_owned());
        let fault = array.map_or_else(missing, |array| self.lacks_axes(array));
        self.share(array.map_or(&[], View::shape), None, fault)
    }

    /// Every rank's `words`, end to end, if none finds a `fault` in its own arguments and all have
    /// the same root, type of element and number of `axes`.
    fn share(
        &self,
        words: &[usize],
        axes: Option<usize>,
        fault: Option<String>,
    ) -> Result<Vec<usize>> {
        let (element, root, size) = (self.element, self.root, self.swap.grid.size());
        let no_root =
            (root >= size).then(|| format!("its root is {root}, but there are {size} ranks"));
        let fault = no_root.or(fault);
        let terms = subject([element.kind.digest(), element.size, root, axes.unwrap_or(0)], |f| {
            write!(f, "{element}")?;
            axes.iter().try_for_each(|&axes| write!(f, "[{}]", vec!["_"; axes].join(", ")))?;
            write!(f, ", root {root}")
        });
        let request =
            Request { objection: fault.as_deref(), ..sending(Collective::AllGather, words) };
        self.calls.about(&terms).run_fresh(request).map(given)
    }

    /// Gives `out` the `shape` that this rank is to receive, unless some rank's cannot take its own.
    fn prepare(&self, out: &mut Destination, shape: Option<&[usize]>) -> Result<()> {
        let fault = shape.filter(|shape| !out.can_take(shape)).map(|shape| match &out.view {
            Some(view) => format!("its output has shape {:?}, not {shape:?}", view.shape()),
            None => format!("its output has the wrong number of axes for shape {shape:?}"),
        });
        self.share(&[], None, fault)?;
        let fit = |shape| out.fit(shape, self.element, self.swap.grid.rank());
        shape.map_or(Ok(()), fit).map_err(|error| self.swap.grid.fail(error))
    }
}

fn lengths(block: &[Range<usize>]) -> Vec<usize> {
    block.iter().map(Range::len).collect()
}

/// The shape of the whole and each rank's place in it, on a mesh with nobody dead. The lengths are
/// those of the ranks in line with the first.
fn join(grid: &MeshWorld, shapes: &[&[usize]]) -> (Vec<usize>, Vec<Block>) {
    let (sizes, strides) = (grid.mesh.sizes(), grid.mesh.strides());
    let split =
        |axis: usize| (sizes.get(axis).map_or(1, |&n| n), strides.get(axis).map_or(1, |&n| n));
    let cut = |axis| {
        let ((size, stride), mut end) = (split(axis), 0usize);
        Vec::from_iter((0..size).map(|index| {
            let start = end;
            end = start.saturating_add(shapes[index * stride][axis]);
            start..end
        }))
    };
    let cuts = Vec::from_iter((0..shapes[0].len()).map(cut));
    let place = |rank: usize| {
        let along = |(axis, cut): (usize, &Block)| cut[rank / split(axis).1 % cut.len()].clone();
        cuts.iter().enumerate().map(along).collect()
    };
    (
        cuts.iter().map(|cut| cut[cut.len() - 1].end).collect(),
        (0..shapes.len()).map(place).collect(),
    )
}
