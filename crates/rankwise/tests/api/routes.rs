//! A group's collectives follow the route that it was given, and give what the interpreter gives.

use crate::support::{Setup, entangle, noise, on_sizes, run, tree};
use rankwise::half::f16;
use rankwise::ndarray::{Array2, ShapeBuilder, concatenate, s};
use rankwise::plan::{Call, Collective, Interpreter, LANES, Order};
use rankwise::{Axis, ErrorKind, Mesh, Result, Route, Schedule, Tiling, World, op, partition};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Rank 1 leads the odd ranks and rank 0 the even, so nothing can be combined on the way.
fn odd_and_even(size: usize) -> Route {
    let edges = (1..size).map(|rank| (if rank == 1 { 0 } else { rank % 2 }, rank));
    Route::along(&Schedule::new(0..size, 0, edges).unwrap())
}

/// Each tiling on several meshes, with as many ranks dead as leaves `size`, and a user's tree.
fn routes(size: usize) -> Vec<Route> {
    let mut routes = vec![odd_and_even(size)];
    for (turn, sizes) in [&[size][..], &[2, size], &[2, 2, size.div_ceil(3)]].iter().enumerate() {
        let mesh = Mesh::new(*sizes).unwrap();
        let mut ranks = Vec::from_iter(mesh.ranks());
        ranks.sort_by_key(|&rank| noise(rank, turn));
        let tilings = [Tiling::Block, Tiling::Bisection, Tiling::fanout(1), Tiling::fanout(2)];
        routes.extend(tilings.map(|tiling| Route::tiled(&mesh, tiling, &ranks[size..]).unwrap()));
    }
    routes
}

pub fn compare(world: &World, route: &Route, root: usize, length: usize) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let along = |collective: Collective| {
        let call =
            Call { root: root * usize::from(collective.has_root()), ..Call::new(collective) };
        Interpreter::new(&route.schedule(call), Order::Rank)
    };
    let array = |rank| Vec::from_iter((0..length).map(|index| noise(rank, index)));
    let uneven = |rank| array(rank)[..length * ((rank + 2) % 3) / 2].to_vec();
    let combine = |left: Vec<u64>, right: Vec<u64>| {
        Vec::from_iter(left.into_iter().zip(right).map(|(left, right)| entangle(left, right)))
    };
    let (own, whole) = (array(rank), array(root));
    let context = format!("{route}, root {root}, length {length}");

    let expected = along(Collective::Broadcast).broadcast(&whole);
    assert!(world.broadcast(Some(&own), root)? == *expected[rank].1, "{context}");
    let expected = along(Collective::Scatter).scatter(|to| &whole[partition(length, size, to)]);
    assert!(world.scatter(Some(&own), Axis(0), root)?.0 == expected[rank].1, "{context}");
    let joined =
        || along(Collective::Gather).gather(uneven).into_iter().flat_map(|p| p.1).collect();
    assert!(
        world.gather(&uneven(rank), Axis(0), root)? == (rank == root).then(joined),
        "{context}"
    );
    let expected = (rank == root).then(|| along(Collective::Reduce).reduce(array, combine));
    assert!(world.reduce(&own, op::from_fn(entangle), root)? == expected, "{context}");
    let expected = along(Collective::AllReduce).all_reduce(array, combine);
    assert!(world.all_reduce(&own, op::from_fn(entangle))? == expected[rank].1, "{context}");
    Ok(())
}

#[test]
fn every_route_matches_the_interpreter() {
    use Setup::*;
    for setup in [Threads(1), Threads(7), Processes(2), Processes(6), Hybrid(3, 3)] {
        run(setup, |world| {
            for (turn, route) in routes(world.size()).iter().enumerate() {
                world.set_route(Some(route))?;
                (0..world.size()).try_for_each(|root| compare(world, route, root, 3 * root))?;
                // Several laps of each ring.
                compare(world, route, turn % world.size(), 70_001)?;
            }
            Ok(())
        });
    }
}

#[test]
fn an_edge_carries_more_streams_than_there_are_lanes() {
    run(Setup::Hybrid(2, LANES + 4), |world| {
        let route = odd_and_even(world.size());
        world.set_route(Some(&route))?;
        compare(world, &route, 0, 9000)
    });
}

#[test]
fn relays_pass_on_any_layout_and_keep_small_floats_wide() {
    on_sizes(&[6], |world| {
        let (rank, size) = (world.rank(), world.size());
        let value = |rank, index| f16::from_f32((noise(rank, index) >> 52) as f32 / 777.0);
        let piece = |rank| Array2::from_shape_fn((300, rank).f(), |(i, j)| value(rank, 9 * i + j));
        let pieces = Vec::from_iter((0..size).map(piece));
        let whole = concatenate(Axis(1), &Vec::from_iter(pieces.iter().map(|p| p.view()))).unwrap();
        let sum = |i| tree(&Vec::from_iter((0..size).map(|r| value(r, i).to_f32())), &|a, b| a + b);
        let total = Vec::from_iter((0..50_000).map(|index| f16::from_f32(sum(index))));
        for route in routes(size) {
            world.set_route(Some(&route))?;
            assert_eq!(
                world.gather(&pieces[rank], Axis(1), 4)?,
                (rank == 4).then(|| whole.clone())
            );
            let (dealt, columns) = world.scatter(Some(&whole.slice(s![..;-1, ..])), Axis(1), 2)?;
            assert_eq!(dealt, whole.slice(s![..;-1, columns]));
            let mut own = Vec::from_iter((0..total.len()).map(|index| value(rank, index)));
            world.all_reduce_in_place(&mut own, op::Sum)?;
            assert!(own == total, "{route}");
        }
        Ok(())
    });
}

#[test]
fn relays_pass_on_values_of_uneven_sizes() {
    on_sizes(&[5], |world| {
        world.set_tiling(Tiling::fanout(1))?;
        let texts = Vec::from_iter((0..5).map(|rank| rank.to_string().repeat(rank % 3 * 60_000)));
        let own = world.scatter_value((world.rank() == 3).then(|| texts.clone()), 3)?;
        assert!(own == texts[world.rank()]);
        assert!(world.gather_value(&own, 1)? == (world.rank() == 1).then_some(texts));
        Ok(())
    });
}

#[test]
fn a_relay_that_dies_fails_the_ranks_that_need_it() {
    rankwise_testkit::in_this_process(|| {
        let failures = AtomicUsize::new(0);
        let outcome = rankwise::threads(4, |world| {
            world.set_tiling(Tiling::fanout(1))?;
            let fatal = |left: u64, right: u64| {
                assert!(world.rank() != 2, "the relay dies");
                left + right
            };
            let error = world.all_reduce(&vec![1; 100_000], op::from_fn(fatal)).unwrap_err();
            let blames_it = (error.kind(), error.rank()) == (ErrorKind::RankFailed, Some(2));
            failures.fetch_add(blames_it.into(), Relaxed);
            Result::<()>::Err(error)
        });
        assert_eq!((outcome.unwrap_err().rank(), failures.into_inner()), (Some(2), 3));
    });
}

/// An operator runs where its operands meet, so the ranks that run it show the way that they took.
#[test]
fn data_travels_along_the_chosen_edges() {
    on_sizes(&[8], |world| {
        let combinations = || {
            let count = AtomicUsize::new(0);
            let counting = |left: u64, right: u64| {
                count.fetch_add(1, Relaxed);
                left + right
            };
            world.reduce(&1, op::from_fn(counting), 0)?;
            world.all_gather(&[count.into_inner()][..], Axis(0))
        };
        world.set_tiling(Tiling::Bisection)?;
        assert_eq!(combinations()?, [3, 0, 1, 0, 2, 0, 1, 0]);
        let rows = Route::tiled(&Mesh::new([2, 4]).unwrap(), Tiling::Block, &[]).unwrap();
        world.set_route(Some(&rows))?;
        assert_eq!(combinations()?, [4, 0, 0, 0, 3, 0, 0, 0]);
        let edges = [(0, 7), (7, 6), (7, 3), (3, 2), (3, 4), (4, 5), (0, 1)];
        world.set_route(Some(&Route::along(&Schedule::new(0..8, 0, edges).unwrap())))?;
        assert_eq!(combinations()?, [3, 0, 0, 1, 1, 0, 0, 2]);
        world.set_route(None)?;
        assert_eq!(combinations()?, [7, 0, 0, 0, 0, 0, 0, 0]);
        Ok(())
    });
}

#[test]
fn ranks_that_differ_in_their_routes_all_get_a_mismatch() {
    on_sizes(&[4], |world| {
        let tiling = if world.rank() == 2 { Tiling::fanout(2) } else { Tiling::Block };
        let (error, line) = (world.set_tiling(tiling).unwrap_err(), line!());
        assert_eq!((error.kind(), error.rank()), (ErrorKind::Mismatch, Some(2)));
        let site = format!("{}:{line}", file!());
        let expected = format!(
            "ranks disagree in set_route: route\n  \
             ranks 0-1, 3   block on 4      {site}\n  \
             rank 2         fanout:2 on 4   {site}"
        );
        assert_eq!(error.to_string(), expected);
        assert_eq!(world.barrier().unwrap_err().kind(), ErrorKind::Mismatch);
        Ok(())
    });
    run(Setup::Threads(30), |world| {
        let last = if world.rank() == 0 { (5, 29) } else { (0, 29) };
        let star = Schedule::new(0..30, 0, (1..29).map(|rank| (0, rank)).chain([last])).unwrap();
        let error = world.set_route(Some(&Route::along(&star))).unwrap_err();
        assert_eq!((error.kind(), error.rank()), (ErrorKind::Mismatch, Some(0)));
        assert!(error.to_string().contains("(0, 28), (5, 29)]"), "{error}");
        Ok(())
    });
}

#[test]
fn a_route_for_another_size_is_refused_on_every_rank() {
    on_sizes(&[3], |world| {
        let route = odd_and_even(if world.rank() == 1 { 5 } else { 3 });
        let error = world.set_route(Some(&route)).unwrap_err();
        assert_eq!((error.kind(), error.rank()), (ErrorKind::InvalidArgument, Some(1)));
        assert!(error.to_string().contains("its route is for 5 ranks, not 3"), "{error}");
        Ok(())
    });
}
