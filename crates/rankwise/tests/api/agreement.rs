//! When one rank's call differs or is invalid, that call fails on every rank with the same error,
//! which names the rank; no buffer has changed; and the error sticks.

use crate::support::{Setup, assert_error, list, run};
use ErrorKind::{InvalidArgument, Mismatch};
use rankwise::ndarray::{Array2, ArrayD, aview_mut1, aview1};
use rankwise::{Axis, ErrorKind, Result, World, bytemuck, half, op};

/// One rank's side of a call that is meant to fail.
struct Scene<'a> {
    world: &'a World,
    /// Whether this is the rank at fault.
    odd: bool,
    culprit: usize,
    /// Some rank other than the culprit.
    other: usize,
    /// A multiple of the world's size, and the length of `input`.
    n: usize,
    input: &'a mut [u64],
    /// Longer than any result.
    out: &'a mut [u64],
    owned: &'a mut Vec<u64>,
}

impl Scene<'_> {
    /// 1 on the rank at fault, and 0 elsewhere.
    fn slip(&self) -> usize {
        self.odd.into()
    }
}

fn play(world: &World, culprit: usize, rows: usize, expected: Expected, call: Call) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let n = rows * size;
    let before = [list(rank, n), list(rank + 100, n * size + 9), list(rank + 200, 5)];
    let [mut input, mut out, mut owned] = before.clone();
    let (odd, other) = (rank == culprit, (culprit + 1) % size);
    assert_eq!(world.all_reduce(&1, op::Sum)?, size);

    let (input_, out_) = (&mut input[..], &mut out[..]);
    let scene =
        Scene { world, odd, culprit, other, n, input: input_, out: out_, owned: &mut owned };
    let error = call(scene).expect_err("the call fails on every rank");
    assert_error(&error, expected.0, Some(culprit), expected.1);
    assert_error(&error, expected.0, Some(culprit), &["call 2", "agreement.rs:"]);
    assert_eq!(error.call(), Some(2));
    assert!([input, out, owned] == before, "a buffer has changed");
    for later in [world.barrier(), world.all_reduce(&1, op::Sum).map(drop)] {
        assert_eq!(format!("{:?}", later.unwrap_err()), format!("{error:?}"));
    }
    Err(error)
}

type Expected = (ErrorKind, &'static [&'static str]);
type Call = fn(Scene) -> Result<()>;

/// Each rank is at fault in turn, in a call that is carried and in one that needs a plan.
fn refused(kind: ErrorKind, words: &'static [&'static str], call: Call) {
    // A failed world is spent, but each one that it multiplies into is new.
    let on_each = |world: &World, threads: usize, culprits: &[usize], rows: &[usize]| {
        for (&culprit, &rows) in culprits.iter().flat_map(|c| rows.iter().map(move |r| (c, r))) {
            let texts = world.threads(threads, |all| {
                play(all, culprit, rows, (kind, words), call)
                    .map(|()| String::new())
                    .or_else(|error| Ok::<_, String>(error.to_string()))
            })?;
            let first = world.broadcast(Some(texts[0].as_bytes()), 0)?;
            assert!(texts.iter().all(|text| text.as_bytes() == first), "{texts:#?}");
        }
        Ok(())
    };
    run(Setup::Threads(1), |world| on_each(world, 3, &[0, 1, 2], &[2, 2000]));
    run(Setup::Threads(1), |world| on_each(world, 19, &[0, 15, 18], &[1]));
    run(Setup::Processes(3), |world| on_each(world, 1, &[0, 1, 2], &[2, 2000]));
    run(Setup::Processes(2), |world| on_each(world, 2, &[1, 2], &[2000]));
}

#[test]
fn another_operation() {
    refused(Mismatch, &["operation", "barrier", "all_reduce"], |s| match s.odd {
        true => s.world.barrier(),
        false => s.world.all_reduce_in_place(s.input, op::Sum),
    });
    refused(Mismatch, &["operation", " scan", "exclusive_scan"], |s| match s.odd {
        true => s.world.scan_into(s.input, s.owned, op::Sum),
        false => s.world.exclusive_scan_into(s.input, s.owned, op::Sum),
    });
    refused(Mismatch, &["operation", "joined_shape", "all_gather"], |s| match s.odd {
        true => s.world.joined_shape(s.input, Axis(0)).map(drop),
        false => s.world.all_gather_into(s.input, s.owned, Axis(0)),
    });
    refused(Mismatch, &["operation", "threads", "all_reduce"], |s| match s.odd {
        true => s.world.threads(1, World::barrier).map(drop),
        false => s.world.all_reduce_in_place(&mut s.input[..1], op::Or),
    });
}

#[test]
fn another_root() {
    refused(Mismatch, &["root 0", "root 1"], |s| s.world.broadcast_in_place(s.input, s.slip()));
    refused(Mismatch, &["root 1", "root 2"], |s| {
        s.world.gather_into(s.input, s.owned, Axis(0), 1 + s.slip())
    });
    // The culprit takes itself for the root, and so has no array.
    refused(Mismatch, &["root"], |s| {
        let input = (s.world.rank() == s.other).then_some(&*s.input);
        s.world.broadcast(input, if s.odd { s.culprit } else { s.other }).map(drop)
    });
}

#[test]
fn another_operator() {
    refused(Mismatch, &["operator", "Max", "Sum"], |s| match s.odd {
        true => s.world.all_reduce_in_place(s.input, op::Max),
        false => s.world.all_reduce_in_place(s.input, op::Sum),
    });
    refused(Mismatch, &["operator", "closure", "Xor"], |s| match s.odd {
        true => s.world.reduce_in_place(s.input, op::from_fn(|l: u64, r| l ^ r), 0),
        false => s.world.reduce_in_place(s.input, op::Xor, 0),
    });
}

#[test]
fn another_element_type() {
    refused(Mismatch, &["element type", "f32[", "i32["], |s| match s.odd {
        true => s.world.all_reduce_in_place::<[f32]>(bytemuck::cast_slice_mut(s.input), op::Sum),
        false => s.world.all_reduce_in_place::<[i32]>(bytemuck::cast_slice_mut(s.input), op::Sum),
    });
    refused(Mismatch, &["element type", "bool[", "u8["], |s| match s.odd {
        true => s.world.broadcast(None::<&[bool]>, s.other).map(drop),
        false => s.world.broadcast(Some(bytemuck::cast_slice::<_, u8>(s.input)), s.other).map(drop),
    });
    refused(Mismatch, &["element type", "bf16[0]", " f16[0]"], |s| match s.odd {
        true => s.world.all_gather(&[half::bf16::ONE; 0], Axis(0)).map(drop),
        false => s.world.all_gather(&[half::f16::ONE; 0], Axis(0)).map(drop),
    });
}

#[test]
fn another_axis() {
    fn matrix<'a>(s: &'a Scene) -> rankwise::ndarray::ArrayView2<'a, u64> {
        aview1(s.input).into_shape_with_order((s.world.size(), s.n / s.world.size())).unwrap()
    }
    refused(Mismatch, &["axis 0", "axis 1"], |s| {
        s.world.all_gather(&matrix(&s), Axis(s.slip())).map(drop)
    });
    refused(Mismatch, &["axis 0", "axis 1"], |s| {
        s.world.reduce_scatter(&matrix(&s), op::Sum, Axis(s.slip())).map(drop)
    });
    refused(Mismatch, &["axes 0 and 1", "axes 1 and 0"], |s| {
        s.world.all_to_all(&matrix(&s), Axis(s.slip()), Axis(1 - s.slip())).map(drop)
    });
}

#[test]
fn another_shape() {
    refused(Mismatch, &["shape", "u64[1] "], |s| {
        s.world.all_reduce_in_place(&mut s.input[..if s.odd { 1 } else { s.n }], op::Sum)
    });
    refused(Mismatch, &["shape", "u64[0] "], |s| {
        s.world.scan_into(&s.input[..if s.odd { 0 } else { s.n }], s.owned, op::Sum)
    });
    refused(Mismatch, &["shape"], |s| {
        let length = s.n - s.slip();
        s.world.broadcast_in_place(&mut s.input[..length], s.other)
    });
    // The same number of elements.
    refused(Mismatch, &["shape", "u64[1, ", ", 1] "], |s| {
        let axis = Axis(s.slip());
        s.world.all_reduce_in_place(&mut aview_mut1(s.input).insert_axis(axis), op::Sum)
    });
    refused(Mismatch, &["shape", "u64[] ", "u64[1] "], |s| match s.odd {
        true => s.world.all_reduce_in_place(&mut s.input[0], op::Sum),
        false => s.world.all_reduce_in_place(&mut s.input[..1], op::Sum),
    });
    // Pieces may differ along the joining axis only, even when they are empty.
    refused(Mismatch, &["shape", "u64[0, 4]", ", 3]"], |s| {
        let piece = Array2::<u64>::ones(if s.odd { (0, 4) } else { (s.n, 3) });
        s.world.all_gather(&piece, Axis(0)).map(drop)
    });
    refused(Mismatch, &["shape"], |s| {
        let input = Array2::<u64>::ones((s.n + s.slip(), 2));
        s.world.all_to_all(&input, Axis(0), Axis(1)).map(drop)
    });
    refused(Mismatch, &["shape", "u64[_, _]"], |s| match s.odd {
        true => s.world.broadcast(None::<&Array2<u64>>, s.other).map(drop),
        false => s.world.broadcast(Some(&*s.input), s.other).map(drop),
    });
}

#[test]
fn an_output_view_that_does_not_fit_the_others_inputs() {
    refused(Mismatch, &["output has shape"], |s| {
        let length = s.n * s.world.size() + s.slip();
        s.world.all_gather_into(s.input, &mut s.out[..length], Axis(0))
    });
    refused(Mismatch, &["output has shape"], |s| {
        let length = s.n * s.world.size() - 1;
        s.world.gather_into(s.input, &mut s.out[..length], Axis(0), s.culprit)
    });
    refused(Mismatch, &["output has shape"], |s| match s.odd {
        true => {
            let piece = &mut s.out[..s.n / s.world.size() + 1];
            s.world.scatter_into(s.input, piece, Axis(0), s.other).map(drop)
        }
        false => s.world.scatter_into(s.input, s.owned, Axis(0), s.other).map(drop),
    });
    refused(Mismatch, &["output has shape"], |s| {
        let length = s.n + s.slip();
        s.world.all_to_all_into(s.input, &mut s.out[..length], Axis(0), Axis(0))
    });
}

#[test]
fn an_output_view_that_does_not_fit_the_ranks_own_input() {
    refused(InvalidArgument, &["output has shape"], |s| {
        let length = s.n - s.slip();
        s.world.all_reduce_into(s.input, &mut s.out[..length], op::Sum)
    });
    refused(InvalidArgument, &["output has shape"], |s| {
        let length = s.n / s.world.size() + s.slip();
        s.world.reduce_scatter_into(s.input, &mut s.out[..length], op::Sum, Axis(0))
    });
    refused(InvalidArgument, &["output has shape"], |s| {
        s.world.reduce_into(s.input, &mut [0; 0], op::Sum, s.culprit)
    });
    refused(InvalidArgument, &["output has 2 axes"], |s| match s.odd {
        true => s.world.all_gather_into(s.input, &mut Array2::zeros((1, 1)), Axis(0)),
        false => s.world.all_gather_into(s.input, s.owned, Axis(0)),
    });
}

#[test]
fn a_root_that_does_not_exist_or_has_no_array() {
    refused(InvalidArgument, &["root", "is not one of"], |s| {
        s.world.reduce_in_place(s.input, op::Sum, s.slip() * s.world.size())
    });
    refused(InvalidArgument, &["root 65536"], |s| {
        s.world.broadcast_in_place(s.input, s.slip() << 16)
    });
    refused(InvalidArgument, &["has no array"], |s| {
        s.world.scatter(None::<&[u64]>, Axis(0), s.culprit).map(drop)
    });
}

#[test]
fn an_axis_that_the_array_lacks() {
    refused(InvalidArgument, &["no axis 1"], |s| {
        s.world.gather_into(s.input, s.owned, Axis(s.slip()), 0)
    });
    refused(InvalidArgument, &["no axis 256"], |s| {
        s.world.all_to_all_into(s.input, s.owned, Axis(s.slip() << 8), Axis(0))
    });
    refused(InvalidArgument, &["no axis 0"], |s| match s.odd {
        true => s.world.all_gather(&s.input[0], Axis(0)).map(drop),
        false => s.world.all_gather(&s.input[..1], Axis(0)).map(drop),
    });
    // This receiver cannot tell by itself how many axes there will be.
    refused(InvalidArgument, &["no axis 256"], |s| {
        let whole = (s.world.rank() == s.other).then(|| aview1(s.input).into_dyn());
        s.world.scatter(whole.as_ref(), Axis(s.slip() << 8), s.other).map(drop)
    });
    refused(InvalidArgument, &["65 axes"], |s| {
        s.world.all_reduce(&ArrayD::<u8>::ones(vec![1; 64 + s.slip()]), op::Sum).map(drop)
    });
}

#[test]
fn another_number_of_threads() {
    refused(Mismatch, &["threads"], |s| s.world.threads(1 + s.slip(), World::barrier).map(drop));
    refused(InvalidArgument, &["not 0"], |s| {
        s.world.threads(1 - s.slip(), World::barrier).map(drop)
    });
}

#[test]
fn the_message_shows_each_ranks_array_and_line() {
    for setup in [Setup::Threads(4), Setup::Processes(4)] {
        run(setup, |world| {
            let (usual, odd) = (line!() + 3, line!() + 2);
            let error = match world.rank() {
                2 => world.all_reduce(&vec![1.0; 1_000_000], op::Sum),
                _ => world.all_reduce(&[1.0], op::Sum),
            };
            let file = file!();
            let expected = format!(
                "ranks disagree in call 1, all_reduce: shape\n  \
                 ranks 0-1, 3   f64[1]         {file}:{usual}\n  \
                 rank 2         f64[1000000]   {file}:{odd}"
            );
            assert_eq!(error.unwrap_err().to_string(), expected);
            Ok(())
        });
    }
}

#[test]
fn a_message_stays_short_when_every_rank_differs() {
    run(Setup::Threads(40), |world| {
        let error = world.all_reduce(&list(0, world.rank()), op::Sum).unwrap_err();
        assert_error(&error, Mismatch, Some(1), &["u64[0]", "u64[1]", "32 more"]);
        assert!(error.to_string().lines().count() < 12);
        Ok(())
    });
}
