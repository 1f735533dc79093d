//! The collectives on serde values.

use crate::support::{Setup, assert_error, everywhere, fails, list, noise, on_sizes, run, tree};
use rankwise::ndarray::{Array1, Array2, Axis};
use rankwise::{ErrorKind, Result, World};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(untagged)]
enum Letter {
    Blank,
    Bytes(Vec<u8>),
    Field { name: String, cells: Array2<f64> },
}

/// What `from` sends `to`. Sizes range from one byte to several times `scale`.
fn letter(from: usize, to: usize, scale: usize) -> Letter {
    let len = noise(from, to) as usize % scale + 1;
    match (from + 2 * to) % 3 {
        0 => Letter::Field {
            name: format!("{from} to {to}"),
            cells: Array2::from_shape_fn((2, len / 8), |(i, j)| noise(from + i, to + j) as f64),
        },
        1 => Letter::Bytes((0..len).map(|at| noise(from + to, at) as u8).collect()),
        _ => Letter::Blank,
    }
}

#[test]
fn values_reach_their_ranks() {
    everywhere(|world| {
        let (rank, size) = (world.rank(), world.size());
        for (scale, root) in [(10, 0), (3000, size / 2), (60_000, size - 1)] {
            let from = |from| (0..size).map(|to| letter(from, to, scale)).collect::<Vec<_>>();
            let to = |to| (0..size).map(|from| letter(from, to, scale)).collect::<Vec<_>>();
            let own = letter(rank, 0, scale);
            assert_eq!(world.broadcast_value(Some(own.clone()), root)?, letter(root, 0, scale));
            let dealt = world.scatter_value((rank == root).then(|| from(root)), root)?;
            assert_eq!(dealt, letter(root, rank, scale));
            assert_eq!(world.gather_value(&own, root)?, (rank == root).then(|| to(0)));
            assert_eq!(world.all_gather_value(&own)?, to(0));
            assert_eq!(world.all_to_all_value(from(rank))?, to(rank));
        }
        Ok(())
    });
}

/// Its long lists are of every width, and some are decoded by other visitors than `Vec`'s own.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
struct Bulky {
    bytes: Vec<u8>,
    name: String,
    rows: Vec<Vec<f32>>,
    #[serde(serialize_with = "from_a_temporary")]
    queue: VecDeque<i16>,
    wide: Vec<u128>,
    letter: Letter,
    boxed: Box<[i64]>,
    column: Array2<u32>,
}

fn from_a_temporary<S: Serializer>(queue: &VecDeque<i16>, to: S) -> Result<S::Ok, S::Error> {
    Vec::from_iter(queue.iter().copied()).serialize(to)
}

/// Values with the same `kind` have the same lists long.
fn bulky(rank: usize, kind: usize) -> Bulky {
    let list = |field: usize| {
        let len = [3, 17_000 + rank][noise(kind, field) as usize >> 9 & 1];
        (0..len).map(move |at| noise(rank + field, at))
    };
    Bulky {
        bytes: list(0).map(|x| x as u8).collect(),
        name: format!("rank {rank}"),
        rows: (1..4).map(|field| list(field).map(|x| x as f32).collect()).collect(),
        queue: list(4).map(|x| x as i16).collect(),
        wide: list(5).map(u128::from).collect(),
        letter: Letter::Bytes(list(6).map(|x| x as u8).collect()),
        boxed: list(7).map(|x| x as i64).collect(),
        column: Array1::from_iter(list(8).map(|x| x as u32)).insert_axis(Axis(1)),
    }
}

#[test]
fn long_lists_arrive_wherever_they_lie_in_a_value() {
    everywhere(|world| {
        let (rank, size) = (world.rank(), world.size());
        for apart in [0, 1] {
            let of = |rank| bulky(rank, 1 + apart * rank);
            assert!(world.broadcast_value(Some(of(rank)), size - 1)? == of(size - 1));
            assert!(world.all_gather_value(&of(rank))? == Vec::from_iter((0..size).map(of)));
            let mix = |left: Bulky, right: Bulky| Bulky { rows: left.rows, ..right };
            let expected = Bulky { rows: of(0).rows, ..of(size - 1) };
            assert!(world.all_reduce_value(of(rank), mix)? == expected);
        }
        Ok(())
    });
}

#[test]
fn a_long_vector_is_not_copied_on_its_root_and_may_arrive_as_another_type() {
    on_sizes(&[3], |world| {
        let sent = Vec::from_iter((0..9000).map(|at| noise(1, at) as u32));
        match world.rank() {
            0 => {
                let wide: Vec<u64> = world.broadcast_value(None, 1)?;
                assert!(wide.into_iter().eq(sent.into_iter().map(u64::from)));
            }
            1 => {
                let own = sent.clone();
                let address = own.as_ptr();
                let back = world.broadcast_value(Some(own), 1)?;
                assert!(back == sent && back.as_ptr() == address);
            }
            _ => {
                let error = world.broadcast_value(None::<Vec<u8>>, 1).unwrap_err();
                assert_error(&error, ErrorKind::Mismatch, Some(1), &["Vec<u8>"]);
            }
        }
        Ok(())
    });
}

#[test]
fn a_failed_call_leaves_nothing_for_the_threads_next() {
    on_sizes(&[2], |world| {
        let own = |rank| list(rank, 9000);
        let flawed = (list(7, 5000), fickle(world, Fickle::Refuses));
        let error = world.duplicate()?.all_gather_value(&flawed).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(world.all_gather_value(&own(world.rank()))? == [own(0), own(1)]);
        Ok(())
    });
}

#[test]
fn a_closure_may_make_calls_on_values_in_another_group() {
    on_sizes(&[3], |world| {
        let alone = world.split(world.rank(), 0)?;
        let join = |left, right| alone.all_gather_value(&[left, right]).unwrap()[0].concat();
        assert_eq!(world.all_reduce_value(vec![world.rank()], join)?, [0, 1, 2]);
        Ok(())
    });
}

#[test]
fn closures_combine_in_the_promised_order() {
    let body = |world: &World| {
        let (rank, size) = (world.rank(), world.size());
        let join = |left: String, right: String| format!("({left}+{right})");
        // No value is large, then one is, then all are.
        for large in [0..0, size - 1..size, 0..size] {
            let leaf =
                |rank: usize| rank.to_string().repeat(1 + 20_000 * large.contains(&rank) as usize);
            let expected = tree(&(0..size).map(leaf).collect::<Vec<_>>(), &join);
            assert!(world.all_reduce_value(leaf(rank), join)? == expected);
            for root in [0, size / 2, size - 1] {
                let result = world.reduce_value(leaf(rank), join, root)?;
                assert!(result.as_ref() == (rank == root).then_some(&expected));
            }
        }
        Ok(())
    };
    everywhere(body);
    [4, 7, 19].into_iter().for_each(|size| run(Setup::Threads(size), body));
}

#[test]
fn no_rank_decodes_more_than_a_few_large_values() {
    thread_local!(static DECODED: Cell<usize> = const { Cell::new(0) });
    #[derive(Serialize, Deserialize)]
    struct Large(#[serde(deserialize_with = "counted")] Vec<u8>);
    fn counted<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        DECODED.set(DECODED.get() + 1);
        Vec::deserialize(deserializer)
    }
    run(Setup::Threads(32), |world| {
        world.all_reduce_value(Large(vec![0; 100_000]), |left, _| left)?;
        assert!(DECODED.get() <= 6);
        Ok(())
    });
}

/// A value that goes wrong as it is told to.
#[derive(Deserialize, Debug)]
enum Fickle {
    Sound(Vec<u8>),
    Refuses,
    Panics,
}

impl Serialize for Fickle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Sound(bytes) => serializer.serialize_newtype_variant("", 0, "Sound", bytes),
            Self::Refuses => Err(serde::ser::Error::custom("not today")),
            Self::Panics => panic!("boom"),
        }
    }
}

/// Sound on all ranks but rank 1.
fn fickle(world: &World, flaw: Fickle) -> Fickle {
    if world.rank() == 1 { flaw } else { Fickle::Sound(vec![1]) }
}

type Attempt = fn(&World) -> Result<()>;

#[test]
fn a_fault_in_one_ranks_values_fails_the_call_on_all() {
    use Fickle::*;
    let refused = |name, complaint, attempt: Attempt| {
        fails(ErrorKind::InvalidArgument, &[name, complaint, file!()], |world, _| attempt(world));
    };
    let refusal = "its value will not encode: not today";
    refused("broadcast_value", refusal, |world| world.broadcast_value(Some(Refuses), 1).map(drop));
    refused("broadcast_value", "no value", |world| world.broadcast_value(None::<u8>, 1).map(drop));
    refused("scatter_value", "2 values for 3 ranks", |world| {
        world.scatter_value(Some(vec![1, 2]), 1).map(drop)
    });
    refused("all_to_all_value", "4 values for 3 ranks", |world| {
        world.all_to_all_value(vec![(); 3 + world.rank() % 2]).map(drop)
    });
    refused("gather_value", refusal, |world| {
        world.gather_value(&fickle(world, Refuses), 0).map(drop)
    });
    refused("all_gather_value", refusal, |world| {
        world.all_gather_value(&fickle(world, Refuses)).map(drop)
    });
    refused("reduce_value", refusal, |world| {
        world.reduce_value(fickle(world, Refuses), |left, _| left, 0).map(drop)
    });
    refused("reduce_value", "root 3 is not one of", |world| {
        world.reduce_value(0, |left, _| left, 3 * (world.rank() % 2)).map(drop)
    });
}

#[test]
fn a_partial_result_that_will_not_encode_fails_the_call_on_all() {
    on_sizes(&[5], |world| {
        let large = Fickle::Sound(vec![0; 50_000]);
        let error = world.all_reduce_value(large, |_, _| Fickle::Refuses).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        Ok(())
    });
}

#[test]
fn a_value_that_will_not_decode_is_a_mismatch_that_sticks() {
    on_sizes(&[3], |world| {
        let gathered = match world.rank() {
            2 => world.gather_value(&String::from("seven"), 0).map(drop),
            _ => world.gather_value(&7u32, 0).map(drop),
        };
        assert_eq!(gathered.is_err(), world.rank() == 0);
        let parts = ["call 1, gather_value", file!(), "cannot decode rank 2's value as u32"];
        assert_error(&world.barrier().unwrap_err(), ErrorKind::Mismatch, Some(2), &parts);
        Ok(())
    });
}

#[test]
fn a_caught_panic_leaves_nobody_waiting() {
    let in_serialize: Attempt =
        |world| world.all_gather_value(&fickle(world, Fickle::Panics)).map(drop);
    let in_closure: Attempt = |world| {
        let combine = |left, _| if world.rank() == 2 { panic!("boom") } else { left };
        world.all_reduce_value(vec![0u8; 50_000], combine).map(drop)
    };
    for (culprit, attempt) in [(1, in_serialize), (2, in_closure)] {
        on_sizes(&[4], |world| {
            let outcome = catch_unwind(AssertUnwindSafe(|| attempt(world)));
            assert_eq!(outcome.is_err(), world.rank() == culprit);
            let error = outcome.unwrap_or_else(|_| world.barrier()).unwrap_err();
            assert_error(&error, ErrorKind::RankFailed, Some(culprit), &["boom"]);
            Ok(())
        });
    }
}

#[test]
#[ignore = "needs 9 GiB"]
fn twenty_five_values_past_2_gib_together() {
    let value = |index: usize| vec![noise(0, index); (90 << 20) / 8];
    on_sizes(&[2], |world| {
        let values = (world.rank() == 0).then(|| (0..25).map(value).collect::<Vec<_>>());
        let values = world.broadcast_value(values, 0)?;
        assert!(values.into_iter().eq((0..25).map(value)));
        Ok(())
    });
}
