//! Laying a world out, asking where ranks lie, and cutting the mesh up.

use super::halos::trial;
use crate::support::{Setup, fails, on_sizes, run};
use rankwise::Boundary::{Open, Periodic};
use rankwise::ErrorKind::{InvalidArgument, Mismatch};
use rankwise::{Axis, Mesh, MeshWorld, Result, Tiling};

/// The first-world numbers of the ranks that really take part in a call.
fn heard(grid: &MeshWorld) -> Result<Vec<usize>> {
    grid.all_gather(&[grid.members()[grid.rank()]], Axis(0))
}

#[test]
fn coordinates_and_neighbours() {
    on_sizes(&[6], |world| {
        let grid = world.on_mesh(&"y=2,x=3".parse()?)?;
        let (rank, y, x) = (world.rank(), world.rank() / 3, world.rank() % 3);
        assert_eq!((grid.rank(), grid.coordinates()), (rank, &[y, x][..]));
        assert_eq!((grid.rank_at(&[1, 1])?, grid.coordinates_of(5)?), (Some(4), vec![1, 2]));
        assert_eq!(grid.neighbour("x", 1, Open)?, (x < 2).then_some(rank + 1));
        assert_eq!(grid.neighbour(1, -4, Periodic)?, Some(3 * y + (x + 2) % 3));
        assert_eq!(grid.neighbour("Y", -1, Open)?, rank.checked_sub(3));
        // A question is not a call, so a bad one spoils nothing.
        assert_eq!(grid.neighbour("z", 1, Open).unwrap_err().kind(), InvalidArgument);
        assert!(grid.rank_at(&[2, 0]).is_err() && grid.coordinates_of(6).is_err());
        grid.barrier()
    });
}

#[test]
fn a_strided_mesh_renumbers_the_ranks() {
    on_sizes(&[6], |world| {
        let grid = world.on_mesh(&Mesh::strided(0, [2, 3], [1, 2])?)?;
        assert_eq!(grid.coordinates(), [world.rank() % 2, world.rank() / 2]);
        assert_eq!(heard(&grid)?, [0, 2, 4, 1, 3, 5]);
        Ok(())
    });
}

#[test]
fn lines_planes_and_slices_are_meshes() {
    run(Setup::Hybrid(3, 4), |world| {
        let grid = world.on_mesh(&"z=2,y=2,x=3".parse()?)?;
        grid.set_tiling(Tiling::Bisection)?;
        let (rank, &[z, y, x]) = (world.rank(), grid.coordinates()) else { unreachable!() };
        assert_eq!(heard(&grid.row()?)?, [0, 1, 2].map(|i| rank - x + i));
        assert_eq!(heard(&grid.column()?)?, [rank % 6, rank % 6 + 6]);

        let plane = grid.along(["x", "z"])?;
        assert_eq!(heard(&plane)?, [0, 6, 1, 7, 2, 8].map(|i| i + 3 * y));
        assert_eq!((plane.coordinates(), plane.mesh()), (&[x, z][..], &"x=3,z=2".parse()?));
        assert_eq!(plane.route().unwrap().to_string(), "bisection on 3x2");
        trial(&plane, 1, 0, |bits| bits)?;

        let ends = grid.slice("x", .., 2)?;
        assert_eq!(ends.is_some(), x != 1);
        if let Some(ends) = ends {
            assert_eq!(ends.coordinates(), [z, y, x / 2]);
            assert_eq!(heard(&ends)?, [0, 2, 3, 5, 6, 8, 9, 11]);
            assert_eq!(heard(&ends.along([2])?)?, [rank - x, rank - x + 2]);
        }
        Ok(())
    });
}

#[test]
fn ranks_that_disagree_all_get_a_mismatch() {
    let differ = |usual: &'static str, other: &'static str| {
        fails(Mismatch, &["on_mesh: mesh", other, file!()], |world, odd| {
            world.on_mesh(&if odd { other } else { usual }.parse()?).map(drop)
        });
    };
    differ("3x1", "1x3");
    differ("a=3", "b=3");
    fails(Mismatch, &["along: axes", file!()], |world, odd| {
        world.on_balanced_mesh(2)?.along([usize::from(odd)]).map(drop)
    });
    fails(Mismatch, &["slice: mesh", "from rank 1"], |world, odd| {
        world.on_balanced_mesh(1)?.slice(0, usize::from(odd)..usize::from(odd) + 2, 1).map(drop)
    });
}

#[test]
fn one_ranks_bad_argument_fails_all() {
    fails(InvalidArgument, &["has 4 ranks, not 3"], |world, odd| {
        world.on_mesh(&Mesh::new([3 + usize::from(odd)])?).map(drop)
    });
    fails(InvalidArgument, &["ranks that the world lacks"], |world, odd| {
        world.on_mesh(&Mesh::strided(odd.into(), [3], [1])?).map(drop)
    });
    fails(InvalidArgument, &["at least one axis"], |world, odd| {
        world.on_balanced_mesh((!odd).into()).map(drop)
    });
    for (axes, words) in [(&[0, 0][..], "axis 0 twice"), (&[2], "no axis 2"), (&[], "one axis")] {
        fails(InvalidArgument, &[words], |world, odd| {
            world.on_balanced_mesh(2)?.along(if odd { axes } else { &[0] }.to_vec()).map(drop)
        });
    }
    fails(InvalidArgument, &["no slice of it"], |world, odd| {
        world.on_balanced_mesh(1)?.slice(0, .., (!odd).into()).map(drop)
    });
}
