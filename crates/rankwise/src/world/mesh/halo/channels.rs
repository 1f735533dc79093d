//! The duplex that a rank has with each neighbour, and where their rings lie.
//!
//! Going round at every edge, all ranks have neighbours at the same offsets. So each offset has a
//! fixed place in every rank's room, and two neighbours find each other's rings with no exchange.

use crate::world::mesh::MeshWorld;
use rankwise_transport::{Duplex, Loans};

const LINE: usize = 64;
/// A smaller ring could not be relied on to hold a call's terms.
const LEAST_RING: usize = 2048;
/// Diagonal neighbours trade only edges and corners, so all together get this share of the room.
const DIAGONAL_SHARE: usize = 4;

/// A duplex lasts as long as its mesh, since it counts its chunks.
#[derive(Default)]
pub(super) struct Channels {
    ranks: Vec<usize>,
    pub duplexes: Vec<Duplex>,
    pub loans: Loans,
}

impl Channels {
    /// The index of the duplex with `rank`, a neighbour along any axes.
    pub fn open(&mut self, grid: &MeshWorld, rank: usize) -> Result<usize, String> {
        if let Some(index) = self.ranks.iter().position(|&known| known == rank) {
            return Ok(index);
        }
        let (link, sizes) = (&grid.private.group.link, grid.mesh.sizes());
        let theirs = grid.coordinates_of(rank).expect("it is a member");
        let ring = |from, to| ring(sizes, Duplex::room(link), from, to);
        let ((own, bytes), (other, _)) = ring(&grid.coordinates, &theirs)
            .zip(ring(&theirs, &grid.coordinates))
            .ok_or("so few live ranks have no room for so many neighbours")?;
        self.ranks.push(rank);
        // SAFETY: the private group lives as long as the mesh and makes no collectives, and each
        // ring in it belongs to one pair of ranks, who open it once.
        self.duplexes.push(unsafe { Duplex::new(link, rank, [own, other], bytes) });
        Ok(self.ranks.len() - 1)
    }
}

/// The offset and size of the ring that the rank at `from` has for its neighbour at `to`.
fn ring(sizes: &[usize], room: usize, from: &[usize], to: &[usize]) -> Option<(usize, usize)> {
    let (mut faces, mut offsets, mut face, mut offset, mut apart) = (0, 1, 0, 0, 0);
    for (axis, &size) in sizes.iter().enumerate() {
        // 0 for level, 1 for the next and 2 for the one before, if that is another.
        let (digit, radix) = (((to[axis] + size - from[axis]) % size).min(2), size.min(3));
        if digit > 0 {
            (face, apart) = (faces + digit - 1, apart + 1);
        }
        (faces, offsets, offset) = (faces + radix - 1, offsets * radix, offset * radix + digit);
    }
    let small = (room / DIAGONAL_SHARE / offsets / LINE * LINE).max(LEAST_RING);
    let large = room.checked_sub(offsets * small)? / faces / LINE * LINE;
    let place =
        if apart == 1 { (offsets * small + face * large, large) } else { (offset * small, small) };
    (large >= LEAST_RING).then_some(place)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Mesh;

    #[test]
    fn a_ranks_rings_lie_apart_and_match_their_peers_in_size() {
        const ROOM: usize = 2 << 20;
        for sizes in [&[2][..], &[5], &[1, 2], &[2, 2], &[4, 3], &[3, 1, 2, 5], &[2; 7], &[3; 5]] {
            let mesh = Mesh::new(sizes).unwrap();
            let from = &mesh.coordinates(mesh.size() / 3).unwrap();
            let adjacent = |to: &Vec<usize>| {
                let near = |a: usize| [0, 1, sizes[a] - 1].contains(&to[a].abs_diff(from[a]));
                to != from && (0..sizes.len()).all(near)
            };
            let mut rings = Vec::new();
            for to in mesh.ranks().map(|rank| mesh.coordinates(rank).unwrap()).filter(adjacent) {
                rings.push(ring(sizes, ROOM, from, &to).unwrap());
                assert_eq!(ring(sizes, ROOM, &to, from).unwrap().1, rings.last().unwrap().1);
            }
            rings.push((ROOM, 0));
            rings.sort_unstable();
            assert!(rings.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0), "{sizes:?}");
            assert_eq!(rings.last(), Some(&(ROOM, 0)));
        }
    }
}
