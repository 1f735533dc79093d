//! A call in which one rank differs from the rest in one thing.

use rankwise::ndarray::Array2;
use rankwise::{ErrorKind, Result, World, op};
use rankwise_trial::{Dice, Memory, Trial, noise};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Difference {
    Operation,
    Root,
    Operator,
    /// Of the same size.
    Element,
    Extent,
    /// Of the same number of elements.
    Shape,
    Axis,
    /// It calls a barrier, a split or a collective on values.
    Kind,
}

use Difference::*;

/// Every rank must get `Mismatch` and keep its arrays, and then be able to recover. `before_recovery`
/// runs in between.
pub fn plant(
    group: &World,
    dice: &mut Dice,
    before_recovery: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if group.size() == 1 {
        return before_recovery();
    }
    let difference = dice.pick(&[Operation, Root, Operator, Element, Extent, Shape, Axis, Kind]);
    let (odd, rows, seed) =
        (dice.below(group.size()), dice.pick(&[1, 3, 200, 3000, 20_000]), dice.below(1 << 20));
    let own = (group.rank() == odd).then_some(difference);
    let outcome = match own {
        Some(Element) => attempt(group, difference, own, rows, seed, |bits| bits as i64),
        _ => attempt(group, difference, own, rows, seed, |bits| bits),
    };
    let error = outcome.expect_err("a disagreement was not caught");
    assert_eq!(error.kind(), ErrorKind::Mismatch, "{difference:?}: {error}");
    assert!(
        group.size() == 2 || error.rank() == Some(odd),
        "rank {odd} differed in {difference:?}: {error}"
    );
    assert_eq!(group.barrier().unwrap_err().to_string(), error.to_string());
    before_recovery()?;

    let recovered = match group.recover() {
        Err(refusal) if refusal.to_string().contains("over the mpi transport") => return Ok(()),
        recovered => recovered?,
    };
    assert_eq!(recovered.members(), group.members());
    let collective = dice.pick(&rankwise::raw::Collective::ALL);
    Trial::of_lists(collective, group.size(), rows, Memory::Mixed).check::<u64>(&recovered)
}

/// Makes a call that has something in which to differ, as this rank does if it has an `own` difference.
fn attempt<T: rankwise::Element + PartialEq>(
    group: &World,
    difference: Difference,
    own: Option<Difference>,
    rows: usize,
    seed: usize,
    element: fn(u64) -> T,
) -> Result<()>
where
    op::Sum: rankwise::Operator<T>,
    op::Max: rankwise::Operator<T>,
{
    let shape = match own {
        Some(Extent) => (rows, 3),
        Some(Shape) => (2 * rows, 1),
        _ => (rows, 2),
    };
    let before = Array2::from_shape_fn(shape, |(i, j)| element(noise(group.rank(), 3 * i + j)));
    let (mut array, mut out) = (before.clone(), before.clone());
    let (root, axis) =
        (usize::from(own == Some(Root)), rankwise::Axis(usize::from(own == Some(Axis))));
    let outcome = match (difference, own, seed % 3) {
        (_, Some(Kind), 0) => group.barrier(),
        (_, Some(Kind), 1) => group.duplicate().map(drop),
        (_, Some(Kind), _) => group.all_gather_value(&seed).map(drop),
        (_, Some(Operation), _) => group.scan_in_place(&mut array, op::Sum),
        (_, Some(Operator), _) => group.all_reduce_in_place(&mut array, op::Max),
        (Operator, ..) => group.all_reduce_in_place(&mut array, op::Sum),
        (Root, _, 0) => group.broadcast_in_place(&mut array, root),
        (Root, _, 1) => group.gather_into(&array, &mut out, axis, root),
        (Root, ..) => group.reduce_in_place(&mut array, op::Sum, root),
        (Axis, _, 0) => group.all_to_all_into(&array, &mut out, rankwise::Axis(0), axis),
        (Axis, _, 1) => group.reduce_scatter_into(&array, &mut out, op::Sum, axis),
        (Axis, ..) | (_, _, 0) => group.all_gather_into(&array, &mut out, axis),
        (_, _, 1) => group.all_reduce_into(&array, &mut out, op::Sum),
        _ => group.start_all_reduce(before.clone(), op::Sum)?.wait().map(drop),
    };
    assert!(array == before && out == before, "a disagreement in {difference:?} changed an array");
    outcome
}
