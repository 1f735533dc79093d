//! Arrays laid out in any way, with guard elements round and between their own.

use crate::{Dice, Sample, noise};
use rankwise::ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Ix1, IxDyn, Slice};
use rankwise::{Result, SharedArray, World};

/// Elements before and after an array. An odd number, so that it starts off any boundary.
const GUARD: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    RowMajor,
    ColumnMajor,
    Permuted,
    /// A block of a larger array in either order.
    Block,
    /// Permuted, with steps, reversed axes and margins.
    Scattered,
    /// Scattered, and repeated along one axis with a stride of zero if it is only read.
    Repeated,
}

impl Style {
    pub const ALL: [Self; 6] = [
        Self::RowMajor,
        Self::ColumnMajor,
        Self::Permuted,
        Self::Block,
        Self::Scattered,
        Self::Repeated,
    ];
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub shared: bool,
    /// Each axis's place in memory order.
    order: Vec<usize>,
    steps: Vec<isize>,
    margins: Vec<usize>,
    repeated: Option<usize>,
}

impl Layout {
    pub fn new(
        dice: &mut Dice,
        style: Option<Style>,
        ndim: usize,
        shared: bool,
        read_only: bool,
    ) -> Self {
        let style = style.unwrap_or_else(|| dice.pick(&Style::ALL));
        let mut order = Vec::from_iter(0..ndim);
        match style {
            Style::RowMajor => {}
            Style::Block if dice.below(2) == 0 => {}
            Style::ColumnMajor | Style::Block => order.reverse(),
            _ => (1..ndim).for_each(|axis| order.swap(axis, dice.below(axis + 1))),
        }
        let (steps, margins): (&[isize], &[usize]) = match style {
            Style::Scattered | Style::Repeated => (&[1, 1, -1, -1, 2, -2], &[0, 0, 1]),
            Style::Block => (&[1], &[0, 1]),
            _ => (&[1], &[0]),
        };
        Self {
            shared,
            order,
            steps: (0..ndim).map(|_| dice.pick(steps)).collect(),
            margins: (0..ndim).map(|_| dice.pick(margins)).collect(),
            repeated: (style == Style::Repeated && read_only && ndim > 0).then(|| dice.below(ndim)),
        }
    }

    /// The shape of the elements that are really there.
    pub fn stored_shape(&self, shape: &[usize]) -> Vec<usize> {
        let mut stored = shape.to_vec();
        self.repeated.inspect(|&axis| stored[axis] = 1);
        stored
    }
}

enum Storage<T: Sample> {
    Private(Vec<T>),
    Shared(SharedArray<T, Ix1>),
}

/// An array, and all the memory that it lies in.
pub struct Laid<T: Sample> {
    storage: Storage<T>,
    layout: Layout,
    shape: Vec<usize>,
    /// The shape of the memory between the guards.
    frame: Vec<usize>,
}

impl<T: Sample> Laid<T> {
    /// It starts out full of noise.
    pub fn new(world: &World, layout: &Layout, shape: &[usize]) -> Result<Self> {
        let mut frame = vec![0; shape.len()];
        for (axis, extent) in layout.stored_shape(shape).into_iter().enumerate() {
            frame[layout.order[axis]] =
                extent * layout.steps[axis].unsigned_abs() + 2 * layout.margins[axis];
        }
        let length = frame.iter().product::<usize>() + 2 * GUARD;
        let noisy = |index| T::from_noise(noise(5000 + world.rank(), index));
        let storage = if layout.shared {
            // Less than a page would not be shared.
            let mut array = world.alloc::<T, _>(length.max(4096 / size_of::<T>() + 1))?;
            array.iter_mut().enumerate().for_each(|(index, element)| *element = noisy(index));
            Storage::Shared(array)
        } else {
            Storage::Private((0..length).map(noisy).collect())
        };
        Ok(Self { storage, layout: layout.clone(), shape: shape.to_vec(), frame })
    }

    pub fn memory(&self) -> &[T] {
        match &self.storage {
            Storage::Private(elements) => elements,
            Storage::Shared(array) => array.as_slice().unwrap(),
        }
    }

    pub fn copy(&self) -> Self {
        let (layout, shape, frame) = (self.layout.clone(), self.shape.clone(), self.frame.clone());
        Self { storage: Storage::Private(self.memory().to_vec()), layout, shape, frame }
    }

    /// The elements that are really there.
    pub fn view_mut(&mut self) -> ArrayViewMutD<'_, T> {
        let memory = match &mut self.storage {
            Storage::Private(elements) => &mut elements[..],
            Storage::Shared(array) => array.as_slice_mut().unwrap(),
        };
        let Layout { order, steps, margins, .. } = &self.layout;
        let inside = &mut memory[GUARD..][..self.frame.iter().product()];
        let frame = ArrayViewMutD::from_shape(&self.frame[..], inside).unwrap();
        let mut view = frame.permuted_axes(&order[..]);
        view.slice_each_axis_inplace(|each| {
            let (axis, margin) = (each.axis.0, margins[each.axis.0]);
            Slice::from(margin..each.len - margin).step_by(steps[axis])
        });
        view
    }

    /// Calls `read` with the array in its full shape.
    pub fn read<R>(&mut self, read: impl FnOnce(ArrayViewD<T>) -> R) -> R {
        let shape = IxDyn(&self.shape);
        match self.layout.repeated {
            Some(_) => read(self.view_mut().broadcast(shape).unwrap()),
            None => read(self.view_mut().view()),
        }
    }

    pub fn assign(&mut self, values: &ArrayD<T>) {
        let mut view = self.view_mut();
        if !values.is_empty() {
            let stored = view.raw_dim();
            view.assign(&values.slice_each_axis(|each| Slice::from(..stored[each.axis.0])));
        }
    }
}
