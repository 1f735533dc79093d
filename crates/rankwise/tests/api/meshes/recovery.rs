//! A mesh whose processes are killed keeps its shape, and works round the holes.

use super::blocks::dealt;
use super::{halos, part, unravel, whole};
use crate::linux::system::die;
use crate::routes::compare;
use crate::support::{Dice, assert_error};
use rankwise::ErrorKind::{InvalidArgument, Mismatch, RankFailed};
use rankwise::ndarray::Array2;
use rankwise::{Axis, Boundary, Halo, Mesh, MeshWorld, Result, Route, Tiling, op};
use rankwise_testkit::processes;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Lays out a job of processes, kills the `dead`, and runs `body` on the recovered mesh.
fn without(
    mesh: &Mesh,
    tiling: Option<Tiling>,
    dead: &[usize],
    body: impl FnOnce(MeshWorld) -> Result<()>,
) {
    processes(mesh.size(), dead, || {
        let world = rankwise::init().unwrap();
        let grid = world.on_mesh(mesh).unwrap();
        grid.set_tiling(tiling).unwrap();
        world.barrier().unwrap();
        if dead.contains(&world.rank()) {
            die();
        }
        assert_eq!(grid.barrier().unwrap_err().kind(), RankFailed);
        let grid = grid.recover().unwrap();
        assert_eq!(grid.coordinates(), unravel(world.rank(), mesh.sizes()));
        assert_eq!(grid.failed(), dead);
        body(grid).unwrap();
    });
}

#[test]
fn real_execution_equals_the_interpreters() {
    let tilings = [Tiling::Block, Tiling::Bisection, Tiling::fanout(1), Tiling::fanout(2)];
    for seed in 0..12 {
        let dice = &mut Dice::new(seed);
        let mesh = Mesh::new(dice.pick(&[&[7][..], &[2, 4], &[3, 3], &[2, 2, 2]])).unwrap();
        let mut dead = Vec::from_iter((0..1 + seed % 3).map(|_| dice.below(mesh.size())));
        dead.sort_unstable();
        dead.dedup();
        let tiling = tilings[seed % 4];
        without(&mesh, Some(tiling), &dead, |grid| {
            let (axis, step) = (dice.below(mesh.ndim()), 1 + dice.below(2));
            let start = dice.below(2);
            let (slice, line) = (grid.slice(axis, start.., step)?, grid.along([axis])?);
            let own = grid.members()[grid.rank()];
            for (group, members) in [
                (Some(&grid), mesh.clone()),
                (Some(&line), mesh.line(own, axis)?),
                (slice.as_ref(), mesh.slice(axis, start.., step)?),
            ] {
                let Some(group) = group else { continue };
                let (failed, live): (Vec<_>, Vec<_>) =
                    members.ranks().partition(|r| dead.contains(r));
                let route = Route::tiled(&members, tiling, &failed)?;
                assert_eq!((group.route().as_ref(), group.members()), (Some(&route), live));
                (0..group.size()).try_for_each(|root| compare(group, &route, root, 5 + root))?;
                (0..4).try_for_each(|turn| halos::trial(group, 4 * seed + turn, 0, |bits| bits))?;
            }
            Ok(())
        });
    }
}

/// An operator runs where its operands meet, so the ranks that run it show the way that they took.
#[test]
fn data_goes_round_the_dead() {
    without(&Mesh::new([2, 4]).unwrap(), Some(Tiling::Block), &[4], |grid| {
        let count = AtomicUsize::new(0);
        let counting = |left: u64, right: u64| {
            count.fetch_add(1, Relaxed);
            left + right
        };
        grid.reduce(&1, op::from_fn(counting), 0)?;
        // 0→5,1,2,3 and 5→6,7, where 5 is now rank 4.
        assert_eq!(grid.all_gather(&[count.into_inner()], Axis(0))?, [4, 0, 0, 0, 2, 0, 0]);
        assert_eq!((grid.rank_at(&[1, 0])?, grid.rank_at(&[1, 1])?), (None, Some(4)));
        let below = [None, Some(4), Some(5), Some(6), Some(1), Some(2), Some(3)][grid.rank()];
        assert_eq!(grid.neighbour(0, 1, Boundary::Periodic)?, below);
        Ok(())
    });
}

#[test]
fn a_dead_members_block_is_a_hole() {
    without(&Mesh::new([2, 3]).unwrap(), None, &[0, 3], |grid| {
        let (shape, root) = ([5, 8, 2], 2);
        let (original, mut out) = (whole(&shape, 1), whole(&shape, 2));
        let (block, ranges) = grid.scatter_blocks(Some(&original), root)?;
        assert_eq!(ranges, dealt(&[2, 3], grid.coordinates(), &shape));
        assert_eq!(block, part(&original, &ranges));
        grid.gather_blocks_into(&block, &mut out, root)?;
        let (left, right) = ([0..5, 0..3, 0..2], [0..5, 3..8, 0..2]);
        assert_eq!(part(&out, &left), part(&whole(&shape, 2), &left));
        assert_eq!(part(&out, &right) == part(&original, &right), grid.rank() == root);
        let error = grid.gather_blocks(&block, root).unwrap_err();
        assert_error(&error, InvalidArgument, Some(root), &["gather_blocks_into"]);
        Ok(())
    });
}

#[test]
fn ranks_that_meet_only_at_a_corner_still_find_that_they_disagree() {
    without(&Mesh::new([2, 2]).unwrap(), None, &[1, 2], |grid| {
        let halo = if grid.rank() == 0 { Halo::width(1) } else { Halo::width(1).with_corners() };
        let error = grid.exchange_halo(&mut Array2::<u8>::zeros((3, 3)), &halo).unwrap_err();
        assert_error(&error, Mismatch, error.rank(), &[": corners"]);
        Ok(())
    });
}

#[test]
fn deaths_between_halo_exchanges_reach_the_whole_ring_time_after_time() {
    processes(5, &[1, 4], || {
        let world = rankwise::init().unwrap();
        let (own, mut ring) = (world.rank(), world.on_balanced_mesh(1).unwrap());
        let exchange = |ring: &MeshWorld| {
            let mut cells = [9, own, 9];
            ring.exchange_halo(&mut cells, &Halo::width(1).periodic()).map(|()| cells)
        };
        for victim in [1, 4] {
            ring.barrier().unwrap();
            if own == victim {
                die();
            }
            let error = (0..5).find_map(|_| exchange(&ring).err()).expect("the news travels");
            assert_eq!(error.kind(), RankFailed, "{error}");
            assert_eq!(ring.members()[error.rank().unwrap()], victim);
            ring = ring.recover().unwrap();
        }
        assert_eq!(ring.failed(), [1, 4]);
        assert_eq!(exchange(&ring).unwrap(), [[9, 0, 9], [9, 2, 3], [2, 3, 9]][ring.rank()]);
    });
}
