//! A duplex gives each end the other's chunks, whole and in order, however the ends are paced.

use crate::member::{holds, on_every_link, pattern, write};
use rankwise_transport::Duplex;

const RING: usize = 4096;
const CHUNKS: usize = 300;

#[test]
fn every_pair_trades_chunks_at_once() {
    on_every_link(&[2, 3, 4], |member| {
        let (link, rank) = (&member.link, member.rank());
        // SAFETY: each pair has its own rings, and the link outlives them.
        let open = |peer| unsafe { Duplex::new(link, peer, [peer * RING, rank * RING], RING) };
        let mut ends = Vec::from_iter(member.peers().into_iter().map(|p| (p, open(p), [0; 2])));
        let most = ends[0].1.slot_bytes() - Duplex::STAMP_BYTES;
        let chunk = |from, to, index| pattern([from, to, index, 0], index * 37 % (most + 1));

        while ends.iter().any(|end| end.2 != [CHUNKS; 2]) {
            let step = |(peer, duplex, [sent, received]): &mut (usize, Duplex, [usize; 2])| {
                let (free, full) = (duplex.reserve().filter(|_| *sent < CHUNKS), duplex.arrival(0));
                // An end runs as far ahead as it can for a while, and then keeps level.
                if let Some(slot) = free.filter(|_| full.is_none() || *sent >> (rank + 3) & 1 == 0)
                {
                    let bytes = chunk(rank, *peer, *sent);
                    // SAFETY: the slot is reserved, and has room.
                    unsafe { write(slot.add(Duplex::STAMP_BYTES), &bytes) };
                    duplex.send(link, Duplex::STAMP_BYTES + bytes.len());
                    *sent += 1;
                    return Some(());
                }
                let expected = chunk(*peer, rank, *received);
                // SAFETY: the chunk has arrived.
                assert!(unsafe { holds(full?.add(Duplex::STAMP_BYTES), &expected) });
                duplex.release();
                *received += 1;
                Some(())
            };
            member.wait(|| ends.iter_mut().find_map(step));
        }
        member.wake_all();
        assert!(ends.iter().all(|end| (0..8).all(|ahead| end.1.arrival(ahead).is_none())));
    });
}
