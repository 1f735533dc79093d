//! A halo holds what one array that no rank has would hold at those indices.

use super::{scrambled, shapes, unravel};
use crate::support::{
    Dice, Setup, assert_error, everywhere, neighbours, noise, on_sizes, panic_holding, pause, run,
};
use rankwise::Boundary::{Open, Periodic};
use rankwise::ErrorKind::{InvalidArgument, Mismatch};
use rankwise::ndarray::{Array2, Array3, ArrayD, Dimension, IxDyn, s};
use rankwise::{Element, Halo, Mesh, MeshWorld, Result};

/// One seeded exchange, with every element checked. `long` makes the faces large.
pub fn trial<T: Element + Default + PartialEq>(
    grid: &MeshWorld,
    seed: usize,
    long: usize,
    element: impl Fn(u64) -> T,
) -> Result<()> {
    let (sizes, dice) = (grid.mesh().sizes(), &mut Dice::new(seed));
    let axes = sizes.len();
    let widths = Vec::from_iter(sizes.iter().map(|_| dice.pick(&[0, 1, 1, 2, 3])));
    let boundaries = Vec::from_iter(sizes.iter().map(|_| dice.pick(&[Open, Periodic])));
    let (corners, stretched) = (dice.below(2) == 1, dice.below(axes));
    // For each axis, the index on the mesh that owns each index of the whole.
    let owners = Vec::from_iter((0..axes).map(|axis| {
        let least = widths[axis] + if axis == stretched { long } else { 0 };
        Vec::from_iter((0..sizes[axis]).flat_map(|owner| vec![owner; least + dice.below(4)]))
    }));
    let own = grid.coordinates();
    let count = |axis: usize| owners[axis].iter().filter(|&&owner| owner == own[axis]).count();
    let mut shape = Vec::from_iter((0..axes).map(|axis| count(axis) + 2 * widths[axis]));
    shape.extend((0..dice.below(3)).map(|_| dice.pick(&[1, 2, 3, 3, 0])));
    let dead = Vec::from_iter(grid.failed().into_iter().map(|position| unravel(position, sizes)));

    let value = |index: IxDyn, turn: usize, filled: bool| {
        let hash = |first, at: &[usize]| at.iter().fold(first, |h, &i| noise(h as usize >> 44, i));
        let stale = element(hash(noise(grid.rank(), 1), index.slice()));
        let (mut global, mut owner, mut outside) = (index.slice().to_vec(), Vec::new(), 0);
        for axis in 0..axes {
            let inner = index[axis] as isize - widths[axis] as isize;
            let at = owners[axis].partition_point(|&owner| owner < own[axis]) as isize + inner;
            global[axis] = at.rem_euclid(owners[axis].len() as isize) as usize;
            if global[axis] as isize != at && boundaries[axis] == Open {
                return stale;
            }
            outside += usize::from(!(0..count(axis) as isize).contains(&inner));
            owner.push(owners[axis][global[axis]]);
        }
        let reached = filled && (corners || outside == 1) && !dead.contains(&owner);
        if outside == 0 || reached { element(hash(noise(turn, 2), &global)) } else { stale }
    };

    let halo = Halo::widths(widths.clone()).boundaries(boundaries.clone());
    let halo = if corners { halo.with_corners() } else { halo };
    let blank = ArrayD::default(&shape[..]);
    // Every other trial, all the ranks have the same layout.
    let mut array = scrambled(&blank, &mut Dice::new(seed + 1000 * grid.rank() * (seed % 2)));
    for turn in 0..2 {
        array.assign(&ArrayD::from_shape_fn(&shape[..], |index| value(index, turn, false)));
        grid.exchange_halo(&mut array, &halo)?;
        let expected = ArrayD::from_shape_fn(&shape[..], |index| value(index, turn, true));
        assert!(array == expected, "seed {seed}, {grid:?}, {halo:?}, {shape:?}");
    }
    Ok(())
}

#[test]
fn any_halo_on_any_mesh_in_any_layout() {
    use Setup::*;
    for setup in [
        Threads(1),
        Threads(2),
        Processes(3),
        Threads(4),
        Processes(6),
        Hybrid(3, 4),
        Hosts(&[0, 1, 0, 2], 1),
    ] {
        run(setup, |world| {
            for (turn, sizes) in shapes(world.size()).into_iter().enumerate() {
                let grid = world.on_mesh(&Mesh::new(sizes)?)?;
                // More plans than a rank keeps.
                for seed in 100 * turn..100 * turn + 8 {
                    trial(&grid, seed, 0, |bits| bits)?;
                    trial(&grid, seed + 10, 0, |bits| (bits >> 56) as u8)?;
                    trial(&grid, seed + 20, 0, |bits| (bits >> 40) as f32)?;
                }
            }
            Ok(())
        });
    }
}

#[test]
fn faces_of_many_chunks() {
    use Setup::*;
    for setup in [Threads(2), Processes(4), Hosts(&[0, 1, 1, 0], 1)] {
        run(setup, |world| {
            for sizes in [vec![world.size() / 2, 2], vec![1, world.size(), 1]] {
                let grid = world.on_mesh(&Mesh::new(sizes)?)?;
                for seed in 0..4 {
                    trial(&grid, seed, [300, 1500][seed / 2], |bits| bits)?;
                    trial(&grid, seed + 8, 700, |bits| Triple([bits as u8, 1, (bits >> 9) as u8]))?;
                }
            }
            Ok(())
        });
    }
}

/// Chunks and tiles end in the middle of such an element.
#[derive(Clone, Copy, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Triple([u8; 3]);

impl Element for Triple {}

#[test]
fn faces_larger_than_their_rings() {
    everywhere(|world| {
        let (rank, (next, previous)) = (world.rank(), neighbours(world));
        let grid = world.on_mesh(&Mesh::new([1, world.size()])?)?;
        let value = |rank, row, column| noise(rank, 4 * row + column);
        let mut array = Array2::from_shape_fn((150_001, 4), |(i, j)| value(rank, i, j));
        grid.exchange_halo(&mut array, &Halo::widths([0, 1]).periodic())?;
        let sources = [(previous, 2), (rank, 1), (rank, 2), (next, 1)];
        assert!(array.indexed_iter().all(|((i, j), &x)| x == value(sources[j].0, i, sources[j].1)));
        Ok(())
    });
}

/// Two ranks that can both lend such faces copy them directly. The others stream them.
#[test]
fn large_faces_with_long_runs_in_any_memory_and_order() {
    use Setup::*;
    const SHAPE: [usize; 3] = [6, 40, 301];
    for setup in [Threads(2), Threads(3), Processes(3), Hybrid(2, 2), Hosts(&[0, 0, 1], 1)] {
        run(setup, |world| {
            let (rank, (next, previous)) = (world.rank(), neighbours(world));
            let line = world.on_mesh(&Mesh::new([world.size(), 1, 1])?)?;
            for turn in 0..8 {
                let dice = &mut Dice::new(100 * turn + rank * (turn / 2));
                let (shared, reversed, margin) =
                    (turn == 0 || dice.below(3) > 0, dice.below(3) == 0, dice.below(2));
                let whole = [SHAPE[0], SHAPE[1], SHAPE[2] + margin];
                let (mut private, mut allocated) = (Array3::zeros(whole), world.alloc(whole)?);
                let memory = if shared { allocated.view_mut() } else { private.view_mut() };
                let step = if reversed { -1 } else { 1 };
                let mut array = memory.slice_move(s![..;step, ..;step, margin..]);
                let value = |rank, i, j, k| noise(rank + 10 * turn, (i * 40 + j) * 301 + k);
                array.indexed_iter_mut().for_each(|((i, j, k), x)| *x = value(rank, i, j, k));
                line.exchange_halo(&mut array, &Halo::widths([2, 0, 0]).periodic())?;
                let from =
                    [(previous, 2), (previous, 3), (rank, 2), (rank, 3), (next, 2), (next, 3)];
                let expected = |(i, j, k): (usize, _, _)| value(from[i].0, from[i].1, j, k);
                assert!(array == Array3::from_shape_fn(SHAPE, expected), "turn {turn}");
            }
            Ok(())
        });
    }
}

/// The array that rank 0 had offered is gone by the time that rank 1 comes.
#[test]
fn an_offer_ends_with_its_ranks_call() {
    run(Setup::Threads(2), |world| {
        let line = world.on_mesh(&"2x1".parse()?)?;
        let attempt = || exchange::<f64>(&line, (3, 1 << 20), Halo::widths([1, 0]).periodic());
        if line.rank() == 0 {
            line.set_timeout(Some(std::time::Duration::from_millis(5)));
            assert_eq!(attempt().unwrap_err().kind(), rankwise::ErrorKind::Timeout);
            return world.send(&0, 1, 0);
        }
        rankwise_testkit::wait_until("rank 0", || world.try_probe(Some(0), 0).unwrap().is_some());
        assert_eq!(attempt().unwrap_err().kind(), rankwise::ErrorKind::Timeout);
        Ok(())
    });
}

/// Rank 3 never comes, so its neighbours fail and free their arrays while rank 1 copies from them.
#[test]
fn a_rank_that_fails_keeps_its_array_until_no_neighbour_reads_it() {
    run(Setup::Threads(4), |world| {
        for turn in 0..8 {
            let ring = world.on_mesh(&"4x1".parse()?)?;
            // So large that the system has the pages back as soon as it is dropped.
            let mut array = Array2::<u8>::zeros((3, 16 << 20));
            world.barrier()?;
            if ring.rank() == 3 {
                pause(turn);
                panic_holding(ring);
                continue;
            }
            let error = ring.exchange_halo(&mut array, &Halo::widths([1, 0])).unwrap_err();
            drop(array);
            assert_error(&error, rankwise::ErrorKind::RankFailed, Some(3), &["out of range"]);
        }
        Ok(())
    });
}

#[test]
fn the_users_messages_never_meet_a_halos() {
    on_sizes(&[2], |world| {
        let (line, rank) = (world.on_balanced_mesh(1)?, world.rank());
        line.send(&[7 + rank], 1 - rank, 0)?;
        let mut cells = vec![9, rank, 9];
        line.exchange_halo(&mut cells, &Halo::width(1).periodic())?;
        assert_eq!(cells, [1 - rank, rank, 1 - rank]);
        assert_eq!(line.receive::<Vec<usize>>(1 - rank, 0)?, [8 - rank]);
        Ok(())
    });
}

/// After a good exchange on a 3x2 mesh, rank 1 makes the `odd` one. It fails there, and the others
/// get the same kind of error by their next collective at the latest.
fn fails(kind: rankwise::ErrorKind, words: &[&str], odd: fn(&MeshWorld) -> Result<()>) {
    let body = |world: &rankwise::World| {
        let grid = world.on_balanced_mesh(2)?;
        let usual = || exchange::<f64>(&grid, (6, 8), Halo::width(1));
        usual()?;
        world.barrier()?;
        let outcome = if grid.rank() == 1 { odd(&grid) } else { usual() };
        assert!(outcome.is_err() || ![0, 1, 3, 5].contains(&grid.rank()), "it has a neighbour");
        let error = outcome.and_then(|()| grid.barrier()).unwrap_err();
        assert_error(&error, kind, error.rank(), words);
        assert_eq!(usual().unwrap_err().kind(), kind);
        world.barrier()
    };
    // In this process, other tests' threads that wait for input would put off a verdict of deadlock.
    run(Setup::Hybrid(1, 6), body);
    run(Setup::Processes(6), body);
}

/// An exchange that must leave the array as it was if it fails.
fn exchange<T: Element + From<u8> + PartialEq>(
    grid: &MeshWorld,
    shape: (usize, usize),
    halo: Halo,
) -> Result<()> {
    let before =
        Array2::from_shape_fn(shape, |(i, j)| T::from(noise(grid.rank(), 9 * i + j) as u8));
    let mut array = before.clone();
    grid.exchange_halo(&mut array, &halo).inspect_err(|_| assert!(array == before))
}

#[test]
fn neighbours_that_disagree_are_told_in_what() {
    let disagree = |words: &[&str], odd| fails(Mismatch, &[words, &[file!()]].concat(), odd);
    disagree(&[": width", "[2, 1]"], |grid| exchange::<f64>(grid, (8, 8), Halo::widths([2, 1])));
    disagree(&[": width", "[0, 0]"], |grid| exchange::<f64>(grid, (4, 6), Halo::width(0)));
    disagree(&[": corners"], |grid| exchange::<f64>(grid, (6, 8), Halo::width(1).with_corners()));
    disagree(&[": periodicity"], |grid| exchange::<f64>(grid, (6, 8), Halo::width(1).periodic()));
    disagree(&[": element type", "u64["], |grid| exchange::<u64>(grid, (6, 8), Halo::width(1)));
    disagree(&[": face shape", "300"], |grid| exchange::<f64>(grid, (302, 302), Halo::width(1)));
    disagree(&[": face shape", ", 1]"], |grid| {
        grid.exchange_halo(&mut Array3::<f64>::zeros((6, 8, 1)), &Halo::width(1))
    });
}

#[test]
fn a_rank_that_alone_wants_no_corners_hangs_nobody() {
    run(Setup::Threads(8), |world| {
        let (cube, halo) = (world.on_balanced_mesh(3)?, Halo::width(1));
        let halo = if world.rank() == 5 { halo } else { halo.with_corners() };
        let error = cube.exchange_halo(&mut Array3::<u8>::zeros((3, 3, 3)), &halo).unwrap_err();
        assert_error(&error, Mismatch, error.rank(), &[": corners", "rank 5 "]);
        // Nobody leaves, so nobody can have been woken by that.
        world.barrier()
    });
}

#[test]
fn a_mismatch_shows_both_sides() {
    on_sizes(&[2], |world| {
        let grid = world.on_balanced_mesh(2)?;
        let mut array = Array2::<f32>::zeros((5, 202 + world.rank()));
        let (outcome, line) = (grid.exchange_halo(&mut array, &Halo::width(1)), line!());
        let expected = format!(
            "ranks disagree in exchange_halo at {}:{line}: face shape\n  \
             rank 0   f32[_, 200], widths [1, 1], [Open, Open], no corners\n  \
             rank 1   f32[_, 201], widths [1, 1], [Open, Open], no corners",
            file!()
        );
        assert_eq!(outcome.unwrap_err().to_string(), expected);
        Ok(())
    });
}

#[test]
fn bad_arguments_fail_the_ranks_that_need_them() {
    let refused = |words, odd| fails(InvalidArgument, &["rank 1 cannot", words], odd);
    refused("length 0 along axis 0, too thin", |grid| {
        exchange::<f64>(grid, (2, 8), Halo::width(1))
    });
    refused("no room for a halo of 4", |grid| exchange::<f64>(grid, (6, 8), Halo::width(4)));
    refused("no room", |grid| exchange::<f64>(grid, (6, 8), Halo::width(usize::MAX)));
    refused("3 widths were given", |grid| exchange::<f64>(grid, (6, 8), Halo::widths([1; 3])));
    refused("too few axes", |grid| grid.exchange_halo(&mut [0.0; 6], &Halo::width(1)));
}

#[test]
fn a_neighbour_that_is_in_another_call_or_has_failed_there_ends_the_wait() {
    fails(rankwise::ErrorKind::Deadlock, &["exchange_halo"], |grid| grid.barrier());
    fails(InvalidArgument, &["names rank 99"], |grid| grid.send(&0, 99, 0));
}

/// Rank 0 has sent all that it can, and rank 2 never comes.
#[test]
fn a_neighbour_that_ends_is_missed_while_another_is_awaited() {
    for setup in [Setup::Threads(3), Setup::Processes(3), Setup::Hosts(&[0, 1, 2], 1)] {
        run(setup, |world| {
            let ring = world.on_mesh(&"3x1".parse()?)?;
            if ring.rank() == 2 {
                panic_holding(ring);
                return world.barrier();
            }
            if ring.rank() == 1 {
                // It starts only when rank 0 has failed, and is not deadlocked meanwhile.
                let has_failed = || world.try_probe(Some(0), 0).unwrap().is_some();
                rankwise_testkit::wait_until("rank 0", has_failed);
            }
            let error = exchange::<f64>(&ring, (3, 100_000), Halo::widths([1, 0])).unwrap_err();
            assert_error(&error, rankwise::ErrorKind::RankFailed, Some(2), &["out of range"]);
            world.send(&0, 1, 0)?;
            world.barrier()
        });
    }
}

#[test]
fn the_worlds_time_out_holds() {
    on_sizes(&[2], |world| {
        let line = world.on_balanced_mesh(1)?;
        if line.rank() == 0 {
            line.set_timeout(Some(std::time::Duration::from_millis(5)));
            let error = line.exchange_halo(&mut [0; 3], &Halo::width(1)).unwrap_err();
            assert_error(&error, rankwise::ErrorKind::Timeout, Some(1), &["exchange_halo"]);
            return world.send(&0, 1, 0);
        }
        // Rank 1 polls, so it is slow and not deadlocked.
        rankwise_testkit::wait_until("rank 0", || world.try_probe(Some(0), 0).unwrap().is_some());
        Ok(())
    });
}
