//! Every built-in operator on every element type gives the bits that scalar arithmetic gives, in
//! the promised order. Structs of any size and alignment travel and combine too.

use crate::support::{Setup, noise, on_sizes, run, tree};
use rankwise::bytemuck::{self, Pod, Zeroable};
use rankwise::half::{bf16, f16};
use rankwise::num_complex::Complex;
use rankwise::{Axis, Element, ErrorKind, Operator, Result, World, op};
use std::fmt::Debug;

/// Round the widths of vectors and blocks, and one that needs a plan even for single bytes.
const LENGTHS: [usize; 12] = [1, 3, 15, 16, 17, 63, 64, 65, 127, 129, 1025, 17_003];

fn on_few(body: impl Fn(&World) -> Result<()> + Sync) {
    for setup in [Setup::Threads(2), Setup::Processes(3), Setup::Threads(6)] {
        run(setup, &body);
    }
}

/// `total` gives the result for one element from each rank.
fn check<T: Element + Debug>(
    world: &World,
    operator: impl Operator<T> + Copy,
    value: fn(u64) -> T,
    total: &dyn Fn(&[T]) -> T,
    same: fn(&T, &T) -> bool,
) -> Result<()> {
    let longest = LENGTHS[LENGTHS.len() - 1];
    let input = |rank| Vec::from_iter((0..longest).map(|index| value(noise(rank, index))));
    let inputs = Vec::from_iter((0..world.size()).map(input));
    let leaves = |index| Vec::from_iter(inputs.iter().map(|input| input[index]));
    for length in LENGTHS {
        let found = world.all_reduce(&inputs[world.rank()][longest - length..], operator)?;
        assert_eq!(found.len(), length);
        // Every rank has the same bits, so each need only check its share of them.
        assert_alike(world, bytemuck::cast_slice(&found))?;
        for index in (world.rank()..length).step_by(world.size()) {
            let (found, leaves) = (found[index], leaves(longest - length + index));
            let (expected, name) = (total(&leaves), std::any::type_name_of_val(&operator));
            assert!(same(&found, &expected), "{name} of {leaves:?}: {found:?}, not {expected:?}");
        }
    }
    Ok(())
}

fn assert_alike(world: &World, bytes: &[u8]) -> Result<()> {
    assert!(world.broadcast(Some(bytes), 0)? == bytes, "the ranks have different bits");
    Ok(())
}

macro_rules! exact {
    ($world:expr, $value:expr; $($operator:expr => $combine:expr),*) => {
        $(check($world, $operator, $value, &|leaves| tree(leaves, &$combine), PartialEq::eq)?;)*
    };
}

macro_rules! integers {
    ($world:expr; $($type:ty),*) => {$(
        let value: fn(u64) -> $type = |bits| match bits >> 60 {
            0 => <$type>::MAX,
            1 => <$type>::MIN,
            _ => (u128::from(bits) << 64 | u128::from(bits.swap_bytes())) as $type,
        };
        exact!($world, value;
            op::Sum => <$type>::wrapping_add, op::Product => <$type>::wrapping_mul,
            op::Min => Ord::min, op::Max => Ord::max,
            op::And => |l, r| l & r, op::Or => |l, r| l | r, op::Xor => |l, r| l ^ r);
    )*};
}

#[test]
fn integers_wrap() {
    on_few(|world| {
        integers!(world; i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
        Ok(())
    });
}

#[test]
fn booleans() {
    on_few(|world| {
        let value: fn(u64) -> bool = |bits| bits >> 63 == 1;
        exact!(world, value; op::Min => Ord::min, op::Max => Ord::max,
            op::And => |l, r| l & r, op::Or => |l, r| l | r, op::Xor => |l, r| l ^ r,
            op::from_fn(|l: bool, r: bool| !l | r) => |l: bool, r| !l | r);
        let flags = |rank| Vec::from_iter((0..=rank).map(|index| value(noise(rank, index))));
        let all = Vec::from_iter((0..world.size()).flat_map(flags));
        let gathered = world.gather(&flags(world.rank()), Axis(0), 1)?;
        assert_eq!(gathered, (world.rank() == 1).then_some(all));
        Ok(())
    });
}

/// Mostly ordinary numbers of both signs and many magnitudes.
fn real(bits: u64) -> f64 {
    match bits >> 57 {
        0 => f64::NAN,
        1 => -f64::NAN,
        2 => f64::INFINITY,
        3 => f64::NEG_INFINITY,
        4 => 1e-40,
        5 => -3e-7,
        6..20 => 0.0,
        20..34 => -0.0,
        _ => f64::from((bits >> 20) as i32) / 3e9 * f64::from(1 << (bits >> 52 & 7)),
    }
}

/// Equal bits, but for a NaN's.
fn same(left: f64, right: f64) -> bool {
    left.to_bits() == right.to_bits() || (left.is_nan() && right.is_nan())
}

macro_rules! floats {
    ($world:expr; $($type:ty, $wide:ty, $narrow:expr;)*) => {$({
        type Wide = $wide;
        let value: fn(u64) -> $type = |bits| $narrow(real(bits) as Wide);
        let total = |combine: fn(Wide, Wide) -> Wide| move |leaves: &[$type]| -> $type {
            $narrow(tree(&Vec::from_iter(leaves.iter().map(|&leaf| Wide::from(leaf))), &combine))
        };
        let nan = |l: Wide, r: Wide| (l.is_nan() || r.is_nan()).then_some(Wide::NAN);
        let extreme = |pick: fn(Wide, Wide) -> Wide| move |leaves: &[$type]| -> $type {
            let wide = leaves.iter().map(|&leaf| Wide::from(leaf));
            $narrow(wide.reduce(|l, r| nan(l, r).unwrap_or(pick(l, r))).unwrap())
        };
        let least = extreme(|l, r| std::cmp::min_by(l, r, Wide::total_cmp));
        let greatest = extreme(|l, r| std::cmp::max_by(l, r, Wide::total_cmp));
        let alike = |&l: &$type, &r: &$type| same(l.into(), r.into());
        check($world, op::Sum, value, &total(|l, r| l + r), alike)?;
        check($world, op::Product, value, &total(|l, r| l * r), alike)?;
        check($world, op::Min, value, &least, alike)?;
        check($world, op::Max, value, &greatest, alike)?;
        // A closure works in the type itself, and so rounds at every step.
        let add = |l: $type, r: $type| l + r;
        check($world, op::from_fn(add), value, &|leaves| tree(leaves, &add), alike)?;
    })*};
}

#[test]
fn floats_with_nans_infinities_and_signed_zeros() {
    on_few(|world| {
        floats!(world;
            f64, f64, std::convert::identity;
            f32, f32, std::convert::identity;
            f16, f32, f16::from_f32;
            bf16, f32, bf16::from_f32;
        );
        Ok(())
    });
}

macro_rules! complex {
    ($world:expr; $($type:ty),*) => {$(
        let value: fn(u64) -> Complex<$type> =
            |bits| Complex::new(real(bits) as $type, real(noise(0, bits as usize)) as $type);
        let alike = |l: &Complex<$type>, r: &Complex<$type>| {
            same(l.re.into(), r.re.into()) && same(l.im.into(), r.im.into())
        };
        check($world, op::Sum, value, &|leaves| tree(leaves, &|l, r| l + r), alike)?;
        check($world, op::Product, value, &|leaves| tree(leaves, &|l, r| l * r), alike)?;
    )*};
}

#[test]
fn complex_numbers() {
    on_few(|world| {
        complex!(world; f32, f64);
        Ok(())
    });
}

#[test]
fn a_nan_on_any_rank_wins() {
    on_sizes(&[4], |world| {
        for holder in 0..4 {
            let own = if world.rank() == holder { f64::NAN } else { world.rank() as f64 + 1.0 };
            assert!(world.all_reduce(&own, op::Min)?.is_nan());
            assert!(world.all_reduce(&own, op::Max)?.is_nan());
            let zero = if world.rank() == holder { -0.0f32 } else { 0.0 };
            assert!(world.all_reduce(&zero, op::Min)?.is_sign_negative());
            assert!(world.all_reduce(&-zero, op::Max)?.is_sign_positive());
        }
        Ok(())
    });
}

#[test]
fn a_sum_that_cancels_has_the_same_bits_at_every_size() {
    on_sizes(&[4], |world| {
        let own = [1e16, 1.0, -1e16, 1.0][world.rank()];
        for length in [1, 500, 5000, 200_000] {
            let total = world.all_reduce(&vec![own; length], op::Sum)?;
            assert!(total == vec![(1e16 + 1.0) + (-1e16 + 1.0); length]);
        }
        Ok(())
    });
}

#[test]
fn arrays_reduced_apart_and_together_have_the_same_bits() {
    on_sizes(&[3, 6], |world| {
        let value = |index| (noise(world.rank(), index) >> 11) as f32 / 3e7;
        let both = Vec::from_iter((0..70_000).map(value));
        let (a, b) = both.split_at(101);
        let apart = [world.all_reduce(a, op::Sum)?, world.all_reduce(b, op::Sum)?].concat();
        assert!(world.all_reduce(&both, op::Sum)? == apart);
        Ok(())
    });
}

#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
struct Bytes<const N: usize>([u8; N]);

impl<const N: usize> Element for Bytes<N> {}

#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C, align(256))]
struct Aligned([u8; 256]);

impl Element for Aligned {}

/// Moves and combines `length` structs, in private and in shared memory.
fn check_struct<T: Element + Pod + PartialEq>(world: &World, length: usize) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let input = |rank| {
        let mut structs = bytemuck::zeroed_vec::<T>(length);
        let bytes = structs.iter_mut().flat_map(bytemuck::bytes_of_mut);
        bytes.enumerate().for_each(|(index, byte)| *byte = (noise(rank, index) >> 56) as u8);
        structs
    };
    let mix = |mut left: T, right: T| {
        let pairs = bytemuck::bytes_of_mut(&mut left).iter_mut().zip(bytemuck::bytes_of(&right));
        pairs.for_each(|(left, right)| *left = left.rotate_left(3).wrapping_sub(*right));
        left
    };
    let inputs = Vec::from_iter((0..size).map(input));
    let over = |ranks: usize| {
        let leaves = |index| Vec::from_iter(inputs[..ranks].iter().map(|input| input[index]));
        Vec::from_iter((0..length).map(|index| tree(&leaves(index), &mix)))
    };
    let (own, total, operator) = (&inputs[rank], over(size), op::from_fn(mix));
    assert!(world.all_reduce(own, operator)? == total);
    assert!(world.scan(own, operator)? == over(rank + 1));
    let piece = world.reduce_scatter(own, operator, Axis(0))?;
    assert!(piece == total[rankwise::partition(length, size, rank)]);
    assert!(world.all_gather(own, Axis(0))? == inputs.concat());
    let mut shared = world.alloc::<T, _>(length)?;
    assert!(shared.as_ptr().is_aligned());
    shared.as_slice_mut().unwrap().copy_from_slice(own);
    world.all_reduce_in_place(&mut shared, operator)?;
    assert!(shared.as_slice().unwrap() == total);
    Ok(())
}

#[test]
fn structs_of_odd_sizes_and_alignments() {
    on_sizes(&[1, 2, 3], |world| {
        for length in [1, 67, 3001] {
            check_struct::<Bytes<0>>(world, length)?;
            check_struct::<Bytes<7>>(world, length)?;
            check_struct::<Bytes<37>>(world, length)?;
            check_struct::<Aligned>(world, length)?;
        }
        Ok(())
    });
}

#[test]
fn structs_larger_than_a_chunk() {
    for setup in [Setup::Threads(3), Setup::Processes(2), Setup::Processes(5), Setup::Hybrid(3, 6)]
    {
        run(setup, |world| check_struct::<Bytes<40_001>>(world, 7));
    }
}

/// Streams need room for a whole element, so there is a limit. It is an error and not a crash.
#[test]
fn a_struct_too_large_to_combine_is_refused_on_every_rank() {
    run(Setup::Processes(2), |world| {
        let call = || {
            let mut own = bytemuck::zeroed_vec::<Bytes<{ 3 << 20 }>>(1);
            own[0].0[77] = world.rank() as u8 + 1;
            assert_eq!(world.broadcast(Some(&own), 1).unwrap()[0].0[77], 2);
            world.all_reduce_in_place(&mut own, op::from_fn(|left, _| left)).unwrap_err()
        };
        let thread = std::thread::Builder::new().stack_size(64 << 20);
        let error = std::thread::scope(|scope| thread.spawn_scoped(scope, call).unwrap().join());
        let words = ["all_reduce", "struct<3145728 bytes>", "too large"];
        crate::support::assert_error(&error.unwrap(), ErrorKind::InvalidArgument, None, &words);
        Ok(())
    });
}
