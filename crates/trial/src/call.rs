//! One call with every choice made: the collective, the shapes, and each rank's form, layouts and
//! kind of memory.

use crate::oracle::rows;
use crate::{Dice, Laid, Layout, Sample, Style, noise};
use rankwise::ndarray::{ArrayD, ArrayRef, IxDyn};
use rankwise::raw::Collective::{self, *};
use rankwise::{Axis, Output, Result, World};
use std::ops::Range;

/// Which arrays come from `World::alloc`.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    Private,
    Shared,
    SharedInputs,
    SharedOutputs,
    Mixed,
}

impl Memory {
    pub const ALL: [Self; 5] =
        [Self::Private, Self::Shared, Self::SharedInputs, Self::SharedOutputs, Self::Mixed];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Allocating,
    IntoView,
    /// Into an owned array, which may have any shape at first.
    IntoOwned,
    InPlace,
}

impl Form {
    pub const ALL: [Self; 4] = [Self::Allocating, Self::IntoView, Self::IntoOwned, Self::InPlace];
}

#[derive(Clone, Debug)]
pub struct Trial {
    /// Settles all that the other fields leave open.
    pub seed: usize,
    pub collective: Collective,
    /// The shape of each rank's input.
    pub shapes: Vec<Vec<usize>>,
    pub split: usize,
    pub join: usize,
    pub root: usize,
    pub memory: Memory,
    /// With `None` each array has its own.
    pub style: Option<Style>,
    /// With `None` each rank has its own.
    pub form: Option<Form>,
    /// Changes the values, and nothing else.
    pub turn: usize,
    /// A rank that makes other choices than the seed's.
    pub deviant: Option<usize>,
}

/// One rank's choices.
#[derive(Debug)]
pub(crate) struct Part {
    form: Form,
    pub input: Layout,
    output: Layout,
}

impl Trial {
    /// A call on packed lists of one length.
    pub fn of_lists(collective: Collective, size: usize, length: usize, memory: Memory) -> Self {
        let (seed, shapes) = (length + collective as usize, vec![vec![length]; size]);
        let (root, style, form) = (seed % size, Some(Style::RowMajor), Some(Form::IntoView));
        let (split, join, turn, deviant) = (0, 0, 0, None);
        Self { seed, collective, shapes, split, join, root, memory, style, form, turn, deviant }
    }

    pub(crate) fn part(&self, rank: usize) -> Part {
        let deviation = if self.deviant == Some(rank) { 500 } else { 0 };
        let dice = &mut Dice::new(self.seed * 1000 + deviation + rank + 1);
        let form = match (self.form.unwrap_or_else(|| dice.pick(&Form::ALL)), self.collective) {
            (Form::IntoView | Form::IntoOwned, Broadcast) => Form::InPlace,
            (form, Broadcast | Reduce | AllReduce | Scan) => form,
            (Form::InPlace, _) => Form::IntoView,
            (form, _) => form,
        };
        let (input_shared, output_shared) = match self.memory {
            Memory::Private => (false, false),
            Memory::Shared => (true, true),
            Memory::SharedInputs => (true, false),
            Memory::SharedOutputs => (false, true),
            Memory::Mixed => (dice.below(2) == 0, dice.below(2) == 0),
        };
        let ndim = self.shapes[rank].len();
        let input = Layout::new(dice, self.style, ndim, input_shared, form != Form::InPlace);
        Part { form, input, output: Layout::new(dice, self.style, ndim, output_shared, false) }
    }

    /// The values that `rank` passes.
    pub fn input<T: Sample>(&self, rank: usize) -> ArrayD<T> {
        let shape = &self.shapes[rank];
        let stored = self.part(rank).input.stored_shape(shape);
        let value = |index| T::from_noise(noise(rank, (self.seed << 22) + self.turn + index));
        let values = (0..stored.iter().product()).map(value).collect();
        let array = ArrayD::from_shape_vec(stored, values).unwrap();
        match array.shape() == shape {
            true => array,
            false => array.broadcast(&shape[..]).unwrap().as_standard_layout().into_owned(),
        }
    }

    /// Makes the call, and checks the result and that no other element has changed.
    pub fn check<T: Sample>(&self, world: &World) -> Result<()> {
        self.check_against::<T>(world, self.expected(world.rank()))
    }

    /// The same, with the result that this rank should get.
    pub fn check_against<T: Sample>(
        &self,
        world: &World,
        expected: Option<ArrayD<T>>,
    ) -> Result<()> {
        let (rank, part) = (world.rank(), self.part(world.rank()));
        let own = self.input::<T>(rank);
        let mut input = Laid::new(world, &part.input, own.shape())?;
        input.assign(&own);
        let mut input_after = input.copy();
        // A rank that gets nothing passes an output of no use to anybody.
        let useless = vec![2; own.ndim()];
        let shape = expected.as_ref().map_or(&useless[..], |expected| expected.shape());

        let right = match part.form {
            Form::Allocating => input.read(|input| self.allocating(world, &input))? == expected,
            Form::InPlace => {
                self.in_place(world, &mut input.view_mut())?;
                expected.iter().for_each(|expected| input_after.assign(expected));
                true
            }
            Form::IntoView => {
                let mut out = Laid::new(world, &part.output, shape)?;
                let mut after = out.copy();
                input.read(|input| self.writing(world, &input, &mut *out.view_mut()))?;
                expected.iter().for_each(|expected| after.assign(expected));
                out.memory() == after.memory()
            }
            Form::IntoOwned => {
                let first = [shape, &[1100], &[0, 3], &[]][(self.seed + rank) % 4];
                let zeros = || ArrayD::from_elem(first, T::zeroed());
                if part.output.shared {
                    let mut out = world.alloc::<T, _>(first)?;
                    input.read(|input| self.writing(world, &input, &mut out))?;
                    *out == *expected.clone().unwrap_or_else(zeros)
                } else {
                    let mut out = zeros();
                    input.read(|input| self.writing(world, &input, &mut out))?;
                    out == expected.clone().unwrap_or_else(zeros)
                }
            }
        };
        assert!(right, "rank {rank} has a wrong output\n{self:?}\n{part:?}");
        let intact = input.memory() == input_after.memory();
        assert!(intact, "rank {rank} has a wrong input afterwards\n{self:?}\n{part:?}");
        Ok(())
    }

    fn check_rows(&self, world: &World, found: Range<usize>) {
        let length = self.shapes[self.root][self.split];
        assert_eq!(found, rows(length, world.size(), world.rank()), "{self:?}");
    }

    fn allocating<T: Sample>(
        &self,
        world: &World,
        input: &ArrayRef<T, IxDyn>,
    ) -> Result<Option<ArrayD<T>>> {
        let (split, join, root, op) = (Axis(self.split), Axis(self.join), self.root, T::operator());
        let roots = (world.rank() == root).then_some(input);
        match self.collective {
            Broadcast => world.broadcast(roots, root).map(Some),
            Scatter => world.scatter(roots, split, root).map(|(piece, rows)| {
                self.check_rows(world, rows);
                Some(piece)
            }),
            Gather => world.gather(input, join, root),
            AllGather => world.all_gather(input, join).map(Some),
            AllToAll => world.all_to_all(input, split, join).map(Some),
            Reduce => world.reduce(input, op, root),
            AllReduce => world.all_reduce(input, op).map(Some),
            ReduceScatter => world.reduce_scatter(input, op, split).map(Some),
            Scan => world.scan(input, op).map(Some),
            ExclusiveScan => world.exclusive_scan(input, op),
        }
    }

    /// Makes the call in its `_into` form.
    pub fn writing<T: Sample, O: Output<Element = T> + ?Sized>(
        &self,
        world: &World,
        input: &ArrayRef<T, IxDyn>,
        out: &mut O,
    ) -> Result<()> {
        let (split, join, root, op) = (Axis(self.split), Axis(self.join), self.root, T::operator());
        match self.collective {
            Broadcast => unreachable!("it has no `_into` form"),
            Scatter => {
                world.scatter_into(input, out, split, root).map(|rows| self.check_rows(world, rows))
            }
            Gather => world.gather_into(input, out, join, root),
            AllGather => world.all_gather_into(input, out, join),
            AllToAll => world.all_to_all_into(input, out, split, join),
            Reduce => world.reduce_into(input, out, op, root),
            AllReduce => world.all_reduce_into(input, out, op),
            ReduceScatter => world.reduce_scatter_into(input, out, op, split),
            Scan => world.scan_into(input, out, op),
            ExclusiveScan => world.exclusive_scan_into(input, out, op),
        }
    }

    /// Makes the call in place.
    pub fn in_place<T: Sample>(&self, world: &World, array: &mut ArrayRef<T, IxDyn>) -> Result<()> {
        match self.collective {
            Broadcast => world.broadcast_in_place(array, self.root),
            Reduce => world.reduce_in_place(array, T::operator(), self.root),
            AllReduce => world.all_reduce_in_place(array, T::operator()),
            Scan => world.scan_in_place(array, T::operator()),
            _ => unreachable!("it has no form in place"),
        }
    }
}
