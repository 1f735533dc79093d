//! What a trial should give, worked out in two ways that share nothing with the executor.

use crate::{Dice, Sample, Trial, tree};
use rankwise::Axis;
use rankwise::ndarray::{ArrayD, Slice, Zip, concatenate};
use rankwise::plan::{Algorithm, Call, Placement, Portion, Reach, Values, interpret};
use rankwise::raw::Collective::*;
use std::ops::Range;
use std::rc::Rc;

/// The rows of `rank`, dealt out one at a time.
pub(crate) fn rows(length: usize, size: usize, rank: usize) -> Range<usize> {
    let before = |rank| length / size * rank + (0..length % size).filter(|&r| r < rank).count();
    before(rank)..before(rank + 1)
}

/// The interpreter runs every rank's plan, but a rank works out only the values that it gets.
enum Formula {
    /// A rank's input, or the piece of it that goes to another.
    Input(usize, Option<usize>),
    Combined(Rc<Self>, Rc<Self>),
    Rounded(Rc<Self>),
}

struct Formulas;

impl Values for Formulas {
    type Value = Rc<Formula>;

    fn input(&self, rank: usize, portion: Portion) -> Rc<Formula> {
        Rc::new(Formula::Input(rank, portion.to))
    }

    fn combine(&self, left: &Rc<Formula>, right: &Rc<Formula>) -> Rc<Formula> {
        Rc::new(Formula::Combined(Rc::clone(left), Rc::clone(right)))
    }

    fn round(&self, value: Rc<Formula>) -> Rc<Formula> {
        match *value {
            Formula::Combined(..) => Rc::new(Formula::Rounded(value)),
            _ => value,
        }
    }
}

impl Trial {
    /// What `rank` should get, if anything, by `ndarray`'s own slicing and joining.
    pub fn expected<T: Sample>(&self, rank: usize) -> Option<ArrayD<T>> {
        let size = self.shapes.len();
        let inputs = |ranks: usize| (0..ranks).map(|rank| self.input::<T>(rank));
        let piece = |whole| self.piece(whole, rank);
        let joined = |pieces: Vec<ArrayD<T>>| {
            concatenate(Axis(self.join), &Vec::from_iter(pieces.iter().map(|p| p.view()))).unwrap()
        };
        let reduced = |ranks| {
            let inputs = Vec::from_iter(inputs(ranks).map(|a| a.into_raw_vec_and_offset().0));
            let mut leaves = Vec::new();
            let totals = (0..inputs[0].len()).map(|index| {
                leaves.clear();
                leaves.extend(inputs.iter().map(|input| input[index].widen()));
                T::round(tree(&leaves, &T::combine))
            });
            ArrayD::from_shape_vec(&self.shapes[0][..], totals.collect()).unwrap()
        };
        Some(match self.collective {
            Gather | Reduce if rank != self.root => return None,
            ExclusiveScan if rank == 0 => return None,
            Broadcast => self.input(self.root),
            Scatter => piece(self.input(self.root)),
            Gather | AllGather => joined(inputs(size).collect()),
            AllToAll => joined(inputs(size).map(piece).collect()),
            Reduce | AllReduce => reduced(size),
            ReduceScatter => piece(reduced(size)),
            Scan => reduced(rank + 1),
            ExclusiveScan => reduced(rank),
        })
    }

    /// The same by the interpreter, on the plans of an algorithm that the seed picks.
    pub fn interpreted<T: Sample>(&self, rank: usize) -> Option<ArrayD<T>> {
        let (size, collective, dice) =
            (self.shapes.len(), self.collective, &mut Dice::new(self.seed));
        let fit = Algorithm::ALL.into_iter().filter(|algorithm| algorithm.serves(collective, 1));
        let algorithm = dice.pick(&Vec::from_iter(fit));
        let processes = Vec::from_iter(0..size as u32);
        let placement = Placement { processes: &processes, hosts: &vec![0; size] };
        let reach = Reach { inputs: dice.below(2) == 0, outputs: dice.below(2) == 0 };
        let root = if collective.has_root() { self.root } else { 0 };
        let plan = |rank| algorithm.plan(placement, rank, Call { collective, root, reach });
        let outputs = interpret(&Vec::from_iter((0..size).map(plan)), &Formulas).unwrap();
        // Every part of a piece has the same formula.
        let pieces = outputs[rank].iter().filter(|(portion, _)| portion.part == 0);
        let mut pieces =
            Vec::from_iter(pieces.map(|(_, piece)| self.evaluate::<T>(piece).mapv(T::round)));
        if pieces.len() < 2 {
            return pieces.pop();
        }
        Some(
            concatenate(Axis(self.join), &Vec::from_iter(pieces.iter().map(|p| p.view()))).unwrap(),
        )
    }

    fn evaluate<T: Sample>(&self, formula: &Formula) -> ArrayD<T::Partial> {
        match *formula {
            Formula::Input(rank, None) => self.input::<T>(rank).mapv(T::widen),
            Formula::Input(rank, Some(to)) => self.piece(self.input::<T>(rank), to).mapv(T::widen),
            Formula::Combined(ref left, ref right) => Zip::from(&self.evaluate::<T>(left))
                .and(&self.evaluate::<T>(right))
                .map_collect(|&left, &right| T::combine(left, right)),
            Formula::Rounded(ref value) => {
                self.evaluate::<T>(value).mapv_into(|v| T::round(v).widen())
            }
        }
    }

    fn piece<T>(&self, whole: ArrayD<T>, rank: usize) -> ArrayD<T> {
        let rows = rows(whole.len_of(Axis(self.split)), self.shapes.len(), rank);
        whole.slice_axis_move(Axis(self.split), Slice::from(rows))
    }
}

#[cfg(test)]
mod tests {
    use crate::Trial;
    use rankwise::half::f16;

    #[test]
    fn the_interpreter_agrees_with_ndarray() {
        for seed in 0..600 {
            let trial = Trial::random(seed, 1 + seed / 10 % 7, 0..40);
            for rank in 0..trial.shapes.len() {
                assert_eq!(trial.interpreted::<u64>(rank), trial.expected(rank), "{trial:?}");
                assert_eq!(trial.interpreted::<f16>(rank), trial.expected(rank), "{trial:?}");
            }
        }
    }
}
