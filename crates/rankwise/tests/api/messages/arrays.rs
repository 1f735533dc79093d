//! A message arrives whole, whatever its size, shape and layout.

use crate::support::{Dice, everywhere, list, neighbours, noise, on_sizes, with_board};
use crate::trial::{Laid, Layout, Rgb, Sample};
use rankwise::ndarray::{Array0, Array2, ArrayD, arr0, s};
use rankwise::{Result, World};
use rankwise_transport::{BODY_BYTES, LABEL_BYTES, TRAY_BYTES};

fn bytes(rank: usize, length: usize) -> Vec<u8> {
    let mut bytes = rankwise::bytemuck::cast_slice(&list(rank + length, length / 8 + 1)).to_vec();
    bytes.truncate(length);
    bytes
}

/// Round a label, a line, each size of record, and a small and a large ring.
fn lengths() -> impl Iterator<Item = usize> {
    let limits = [1, 2, 4, 8, 16, 32, 64, 512].map(|eighths| eighths * BODY_BYTES / 8);
    (0..3 * LABEL_BYTES).chain(limits.into_iter().flat_map(|n| [n - 64, n - 1, n, n + 1]))
}

#[test]
fn every_size_round_the_limits_while_the_receiver_keeps_up() {
    on_sizes(&[2], |world| {
        for length in lengths() {
            if world.rank() == 0 {
                world.send(&bytes(0, length), 1, 0)?;
            }
            let found: Vec<u8> = world.receive(1 - world.rank(), 0)?;
            assert!(found == bytes(0, length), "{length} bytes");
            if world.rank() == 1 {
                world.send(&found, 0, 0)?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_queue_spills_and_comes_back_while_the_receiver_is_away() {
    with_board(2, |world, board| {
        for (round, count) in [usize::MAX, 3, 150, usize::MAX].into_iter().enumerate() {
            let mut lengths = lengths().take(count).enumerate();
            if world.rank() == 0 {
                lengths.try_for_each(|(tag, n)| world.send(&bytes(round, n), 1, tag as u32))?;
                board.pin(&round.to_string(), "");
            } else {
                board.wait(&round.to_string());
                let mut lengths = Vec::from_iter(lengths);
                if round > 1 {
                    lengths.reverse();
                }
                for (tag, length) in lengths {
                    assert!(world.receive::<Vec<u8>>(0, tag as u32)? == bytes(round, length));
                }
            }
            world.barrier()?;
        }
        Ok(())
    });
}

/// Bodies of these sizes travel on trays, which wander from rank to rank and gather where more comes
/// in than goes out. Rank 0 leaves early, and its trays stay in use.
#[test]
fn trays_that_have_changed_hands_keep_each_message_apart() {
    everywhere(|world| {
        let (rank, size) = (world.rank(), world.size());
        let dice = &mut Dice::new(size);
        for round in 0..40 {
            let first = usize::from(round >= 20);
            if rank < first {
                break;
            }
            let mut plan = || {
                let [from, to] = [(); 2].map(|()| first + dice.below(size - first));
                (from, to, dice.pick(&[40, 1000, TRAY_BYTES, TRAY_BYTES + 1, 5 * TRAY_BYTES + 3]))
            };
            let planned = Vec::from_iter((0..1 + round % 7 * size).map(|_| plan()).enumerate());
            for &(index, (_, to, length)) in planned.iter().filter(|(_, plan)| plan.0 == rank) {
                world.send(&bytes(round + index, length), to, 0)?;
            }
            for &(index, (from, _, length)) in planned.iter().filter(|(_, plan)| plan.1 == rank) {
                assert!(world.receive::<Vec<u8>>(from, 0)? == bytes(round + index, length));
            }
        }
        Ok(())
    });
}

/// Each waits for the other, so that long messages are offered, and taken or declined.
#[test]
fn long_messages_go_between_any_parts_of_shared_and_private_arrays() {
    on_sizes(&[2], |world| {
        let (rank, other) = (world.rank(), 1 - world.rank());
        let (mut input, mut shared) = (world.alloc((90, 500))?, world.alloc((90, 500))?);
        let mut private = Array2::zeros((90, 500));
        for turn in 0..60 {
            let value = |rank, row: usize, column| noise(rank + turn, 500 * row + column);
            let (from, to, rows) = (turn % 5, turn % 7, 20 + turn % 11);
            input.indexed_iter_mut().for_each(|((i, j), x)| *x = value(rank, i, j));
            let out = if turn % 23 == 20 { &mut *private } else { &mut *shared };
            out.fill(7);
            let step = if turn % 23 == 10 { 2 } else { 1 };
            let window = s![to..to + rows * step; step, ..];
            for sender in 0..2 {
                world.barrier()?;
                match rank == sender {
                    true => world.send(&input.slice(s![from..from + rows, ..]), other, 0)?,
                    false => world.receive_into(&mut out.slice_mut(window), other, 0)?,
                }
            }
            let mut found = out.slice_mut(window);
            assert!(found.indexed_iter().all(|((i, j), &x)| x == value(other, from + i, j)));
            found.fill(7);
            assert!(out.iter().all(|&x| x == 7));
        }
        Ok(())
    });
}

fn pass_on<T: Sample>(world: &World, seed: usize, shape: &[usize]) -> Result<()> {
    let (next, previous) = neighbours(world);
    let dice = &mut Dice::new(100 * seed + world.rank());
    let values = |rank| {
        let value = |index| T::from_noise(noise(rank + seed, index));
        ArrayD::from_shape_vec(shape, (0..shape.iter().product()).map(value).collect()).unwrap()
    };
    let mut laid =
        |shared| Laid::new(world, &Layout::new(dice, None, shape.len(), shared, false), shape);
    let (mut input, mut out) = (laid(seed % 5 == 1)?, laid(seed % 7 == 1)?);
    input.assign(&values(world.rank()));
    let mut after = out.copy();
    after.assign(&values(previous));
    if seed.is_multiple_of(3) {
        input.read(|a| world.send_receive(&a, next, &mut out.view_mut(), previous, 0))?;
    } else {
        input.read(|a| world.send(&a, next, 0))?;
        if seed % 3 == 1 {
            // The array has to be set aside to reach this.
            world.send_receive(&seed, next, &mut 0usize, previous, 1)?;
        }
        world.receive_into(&mut out.view_mut(), previous, 0)?;
    }
    assert!(out.memory() == after.memory(), "seed {seed}, shape {shape:?}");
    Ok(())
}

#[test]
fn any_layout_on_either_side_and_nothing_else_changes() {
    let shapes: [&[usize]; 10] = [
        &[],
        &[0],
        &[3],
        &[1, 0, 2],
        &[2, 2],
        &[5, 3, 4],
        &[25_001],
        &[131, 97],
        &[7, 41, 3, 11],
        &[2, 1, 2, 1, 1, 3, 1, 1, 2, 1],
    ];
    on_sizes(&[1, 3], |world| {
        for (seed, shape) in shapes.repeat(3).into_iter().enumerate() {
            pass_on::<u64>(world, seed, shape)?;
            pass_on::<Rgb>(world, seed, shape)?;
        }
        Ok(())
    });
}

#[test]
fn the_shape_travels_and_an_owned_output_is_resized() {
    everywhere(|world| {
        let (rank, (next, previous)) = (world.rank(), neighbours(world));
        let matrix = |rank| Array2::from_shape_fn((rank + 1, 3), |(i, j)| noise(rank, 3 * i + j));
        (0..3).try_for_each(|_| world.send(&matrix(rank), next, 0))?;
        assert_eq!(world.receive::<Array2<u64>>(previous, 0)?, matrix(previous));
        let (mut any, mut shared) =
            (ArrayD::<u64>::zeros(&[4][..]), world.alloc::<u64, _>((9, 9))?);
        world.receive_into(&mut any, previous, 0)?;
        world.receive_into(&mut shared, previous, 0)?;
        assert!(any == matrix(previous).into_dyn() && *shared == matrix(previous));

        let mut out = list(9, 50);
        for length in [50, 3, 0, 9000] {
            world.send_receive(&list(rank, length), next, &mut out, previous, 0)?;
            assert_eq!(out, list(previous, length));
        }

        world.send(&noise(rank, 1), next, 0)?;
        world.send(&arr0(noise(rank, 2)), next, 0)?;
        world.send(&matrix(rank).row(0).broadcast((2, 3)).unwrap(), next, 0)?;
        assert_eq!(world.receive::<Array0<u64>>(previous, 0)?, arr0(noise(previous, 1)));
        assert_eq!(world.receive::<u64>(previous, 0)?, noise(previous, 2));
        let repeated = world.receive::<Array2<u64>>(previous, 0)?;
        assert_eq!(repeated, matrix(previous).row(0).broadcast((2, 3)).unwrap());
        Ok(())
    });
}

#[test]
fn every_rank_of_a_ring_may_send_first() {
    let ring = |world: &World, length| {
        let (next, previous) = neighbours(world);
        world.send(&list(world.rank(), length), next, 0)?;
        let found: Vec<u64> = world.receive(previous, 0)?;
        assert!(found.len() == length && (0..length).all(|i| found[i] == noise(previous, i)));
        Ok(())
    };
    everywhere(|world| [1, 5000, 200_001].into_iter().try_for_each(|n| ring(world, n)));
    on_sizes(&[2], |world| ring(world, 8 << 20));
}

#[test]
fn values_of_any_size() {
    on_sizes(&[1, 3], |world| {
        let (next, previous) = neighbours(world);
        let value = |rank: usize, length| (rank.to_string(), Some(list(rank, length)));
        for length in [0, 2, 100_000] {
            world.send_value(&value(world.rank(), length), next, 1)?;
            world.send_value(&(), next, 0)?;
            world.receive_value::<()>(previous, 0)?;
            assert_eq!(world.receive_any_value(1)?, (value(previous, length), previous));
        }
        Ok(())
    });
}
