use crate::strategies::{meshes, seeded};
use proptest::prelude::*;
use rankwise_plan::*;

fn mesh(text: &str) -> Mesh {
    text.parse().unwrap()
}

#[test]
fn shapes_are_read_as_people_type_them() {
    for text in ["2x4", "2X4", " 2 x 4 ", "2×4", "2*4", "2,4", "2 4", "2 x4", "2x 4"] {
        assert_eq!(text.parse(), Mesh::new([2, 4]), "{text}");
    }
    for (text, names) in [
        ("host=2,gpu=4", ["host", "gpu"]),
        ("Host = 2 x GPU = 4", ["Host", "GPU"]),
        ("row:2, col:4", ["row", "col"]),
        ("y=2 x=4", ["y", "x"]),
        ("y=2 xs=4", ["y", "xs"]),
        ("x=2xy=4", ["x", "y"]),
        ("y=2 x x=4", ["y", "x"]),
        ("data parallel=2,<étage>=4", ["data parallel", "<étage>"]),
    ] {
        let expected = Mesh::new([2, 4]).unwrap().named(names).unwrap();
        assert_eq!(mesh(text), expected, "{text}");
        assert_eq!(mesh(&expected.to_string()), expected);
    }
    for text in
        ["", "x", "2x", "x4", "2xx4", "2x-4", "2.5x4", "a=", "=2", "a=2,4", "a=2,A=4", "2y4"]
    {
        assert!(text.parse::<Mesh>().is_err(), "{text}");
    }
}

#[test]
fn errors_carry_the_numbers() {
    let grid = mesh("row=2,col=4");
    let whole = "the mesh row=2,col=4 (ranks 0 to 7)";
    for (error, message) in [
        (Mesh::new([2, 0]).err(), "axis 1 has length 0, so the mesh has no ranks"),
        (Mesh::new([]).err(), "a mesh needs at least one axis"),
        (Mesh::balanced(4, 0).err(), "a mesh needs at least one axis"),
        (Mesh::strided(0, [2, 3], [2, 1]).err(), "the axes of [2, 3] overlap with strides [2, 1]"),
        (grid.coordinates(8).err(), &format!("rank 8 is not in {whole}")),
        (grid.axis("depth").err(), &format!("{whole} has no axis \"depth\"")),
        (grid.rank(&[1, 4]).err(), "axis 1 has length 4, so it has no index 4"),
        (grid.rank(&[1, 1, 1]).err(), "3 coordinates were given for a mesh of 2 axes"),
        (grid.slice(1, 2..5, 1).err(), "axis 1 has length 4, so 2..5 by 1 is no slice of it"),
        (grid.slice(1, .., 0).err(), "axis 1 has length 4, so 0..4 by 0 is no slice of it"),
        (grid.block(0, &[9]).err(), "an array of shape [9] has too few axes for a mesh of 2"),
    ] {
        assert_eq!(error.unwrap().to_string(), message);
    }
    for sizes in [&[usize::MAX, 2][..], &[1 << 16; 5], &[2, usize::MAX, usize::MAX]] {
        assert!(matches!(Mesh::new(sizes), Err(MeshError::TooLarge { .. })), "{sizes:?}");
    }
}

#[test]
fn rows_columns_and_neighbours() {
    let grid = mesh("row=3,col=4");
    assert_eq!(Vec::from_iter(grid.row(6).unwrap().ranks()), [4, 5, 6, 7]);
    assert_eq!(Vec::from_iter(grid.column(6).unwrap().ranks()), [2, 6, 10]);
    assert_eq!(grid.line(6, "COL"), grid.row(6));
    assert_eq!(grid.neighbour(6, "row", -1, Boundary::Open), Ok(Some(2)));
    assert_eq!(grid.neighbour(6, "row", 2, Boundary::Open), Ok(None));
    assert_eq!(grid.neighbour(6, "row", 2, Boundary::Periodic), Ok(Some(2)));
    assert_eq!(grid.neighbour(6, "col", isize::MIN, Boundary::Periodic), Ok(Some(6)));
}

/// No grid of the same size has a shorter longest axis, or else second longest, and so on.
#[test]
fn a_balanced_grid_is_the_best_of_all() {
    for size in 1..=240usize {
        let all = (1..=size).flat_map(|a| (1..=a).map(move |b| [a, b, size / a / b]));
        let best = all.filter(|&[a, b, c]| a * b * c == size && c <= b).min().unwrap();
        assert_eq!(Mesh::balanced(size, 3).unwrap().sizes(), best);
    }
    assert_eq!(Mesh::balanced(1_000_000, 2).unwrap().sizes(), [1000, 1000]);
    assert_eq!(Mesh::balanced(6, 4).unwrap().sizes(), [3, 2, 1, 1]);
}

proptest! {
    #![proptest_config(seeded(500))]

    /// Ranks and coordinates are inverses, and no other rank has any.
    #[test]
    fn coordinates_are_one_to_one(mesh in meshes()) {
        let ranks = Vec::from_iter(mesh.ranks());
        for rank in 0..ranks[ranks.len() - 1] + 9 {
            prop_assert_eq!(mesh.position(rank).ok(), ranks.iter().position(|&r| r == rank));
            if let Ok(coordinates) = mesh.coordinates(rank) {
                prop_assert_eq!(mesh.rank(&coordinates), Ok(rank));
            }
        }
    }

    /// The lines along an axis hold every member once, each next to its neighbours.
    #[test]
    fn lines_partition_the_mesh(mesh in meshes()) {
        for axis in 0..mesh.ndim() {
            let mut all = Vec::new();
            for line in mesh.lines(axis).unwrap() {
                let ranks = Vec::from_iter(line.ranks());
                for (index, &rank) in ranks.iter().enumerate() {
                    let next = |boundary| mesh.neighbour(rank, axis, 1, boundary).unwrap();
                    prop_assert_eq!(next(Boundary::Open), ranks.get(index + 1).copied());
                    prop_assert_eq!(next(Boundary::Periodic), Some(ranks[(index + 1) % ranks.len()]));
                    prop_assert_eq!(&mesh.line(rank, axis).unwrap(), &line);
                }
                all.extend(ranks);
            }
            all.sort_unstable();
            prop_assert!(mesh.ranks().eq(all));
        }
    }

    /// Every element of an array lies in exactly one member's block.
    #[test]
    fn blocks_partition_an_array(mesh in meshes(), shape in prop::array::uniform4(0..6usize)) {
        let blocks = Vec::from_iter(mesh.ranks().map(|rank| mesh.block(rank, &shape).unwrap()));
        let Ok(array) = Mesh::new(shape) else {
            prop_assert!(blocks.iter().all(|block| block.iter().any(|range| range.is_empty())));
            return Ok(());
        };
        for index in array.ranks().map(|element| array.coordinates(element).unwrap()) {
            let holders = blocks.iter().filter(|b| b.iter().zip(&index).all(|(r, i)| r.contains(i)));
            prop_assert_eq!(holders.count(), 1);
        }
    }
}
