//! A stream gives each of its readers every chunk, whole and in order, however the ends are paced.

use crate::member::{Member, holds, on_every_link, pattern, write};
use rankwise_transport::{LANES, Rings, Streams, Trades};

/// One stream, as all members know it.
#[derive(Clone)]
struct Flow {
    writer: usize,
    readers: Vec<usize>,
    outlet: usize,
    lane: Option<usize>,
    chunks: usize,
}

#[derive(Clone, Copy)]
enum Pace {
    /// Writes all that it can before it reads a chunk.
    Writer,
    /// Reads all that it can before it writes a chunk.
    Reader,
}

/// Makes a call that runs the flows to their ends. With `twins` there is one each way.
fn run(
    member: &mut Member,
    streams: &mut Streams,
    rings: Rings,
    flows: &[Flow],
    twins: Option<&mut Trades>,
) {
    let (call, rank) = (member.begin(), member.rank());
    let link = &member.link;
    // SAFETY: the link outlives the streams' use.
    unsafe { streams.begin(call, rings) };
    let mut inlets =
        Vec::from_iter(flows.iter().filter(|f| f.readers.contains(&rank)).map(|f| (f, 0)));
    let mut outlets = Vec::from_iter(flows.iter().filter(|f| f.writer == rank).map(|f| (f, 0)));
    for (flow, _) in &inlets {
        streams.add_inlet(link, flow.writer, flow.outlet, flow.lane, flow.chunks);
    }
    for (flow, _) in &outlets {
        streams.add_outlet(link, &flow.readers, flow.outlet, flow.lane, flow.chunks);
    }
    if let Some(trades) = twins {
        streams.twin(0, 0, trades);
    }
    // A large slot is marked at both ends only.
    let (marked, bytes) = (rings.slot_bytes().min(256), rings.slot_bytes());
    let mark =
        |flow: &Flow, chunk| pattern([flow.writer, flow.outlet, call as usize, chunk], marked);
    let pace = [Pace::Writer, Pace::Reader][call as usize >> rank.min(3) & 1];

    while inlets.iter().chain(&outlets).any(|(flow, done)| *done < flow.chunks) {
        let mut send = |streams: &mut Streams| {
            let mut open = outlets.iter_mut().enumerate().filter(|(_, (f, done))| *done < f.chunks);
            open.find_map(|(index, (flow, done))| {
                let slot = streams.reserve(index)?;
                // SAFETY: the slot is reserved.
                unsafe {
                    write(slot, &mark(flow, *done));
                    write(slot.add(bytes - marked), &mark(flow, *done));
                }
                streams.send(link, index, rings.slot_bytes());
                *done += 1;
                Some(())
            })
        };
        let mut receive = |streams: &mut Streams| {
            let mut open = inlets.iter_mut().enumerate().filter(|(_, (f, done))| *done < f.chunks);
            open.find_map(|(index, (flow, done))| {
                let (slot, mark) = (streams.peek(index)?, mark(flow, *done));
                assert_eq!(streams.peek(index), Some(slot));
                // SAFETY: the chunk stays until it is released.
                let whole = unsafe { holds(slot, &mark) && holds(slot.add(bytes - marked), &mark) };
                assert!(whole, "call {call}: chunk {done} from {}", flow.writer);
                streams.release(link, index);
                *done += 1;
                Some(())
            })
        };
        member.wait(|| match pace {
            Pace::Writer => send(streams).or_else(|| receive(streams)),
            Pace::Reader => receive(streams).or_else(|| send(streams)),
        });
    }
    member.wake_all();
}

/// Rings of four slots, of two and of one.
fn shapes(size: usize) -> [Rings; 3] {
    [(1, 256), (1, usize::MAX), (3 << 19, 1)]
        .map(|(least, wanted)| Rings::new(size, 1, least, wanted, least > 1).unwrap())
}

#[test]
fn one_stream_to_one_reader_or_to_all() {
    on_every_link(&[2, 4], |member| {
        let (size, streams) = (member.size(), &mut Streams::default());
        for (rings, chunks) in
            shapes(size).into_iter().flat_map(|r| [0, 1, 4, 5, 50].map(|n| (r, n)))
        {
            for writer in 0..size {
                let all = Vec::from_iter((0..size).filter(|&reader| reader != writer));
                let one = all[..1].to_vec();
                for (readers, lane) in [(one.clone(), None), (one, Some(3)), (all, Some(0))] {
                    run(
                        member,
                        streams,
                        rings,
                        &[Flow { writer, readers, outlet: 0, lane, chunks }],
                        None,
                    );
                }
            }
        }
    });
}

#[test]
fn every_lane_between_every_pair_at_once() {
    on_every_link(&[3, 4], |member| {
        let (size, streams) = (member.size(), &mut Streams::default());
        let flow = |index: usize| {
            let (writer, lane) = (index / LANES, index % LANES);
            let readers = (0..size).filter(|&reader| reader != writer).collect();
            Flow { writer, readers, outlet: lane, lane: Some(lane), chunks: index * 7 % 13 }
        };
        let flows = Vec::from_iter((0..size * LANES).map(flow));
        for wanted in [64, 1 << 20, 100] {
            run(member, streams, Rings::new(size, LANES, 1, wanted, false).unwrap(), &flows, None);
        }
    });
}

/// Twins remember from call to call who has which ring, so other streams come in between.
#[test]
fn twins_of_any_two_lengths() {
    const LENGTHS: [usize; 10] = [0, 1, 2, 3, 4, 5, 8, 9, 13, 30];
    on_every_link(&[2], |member| {
        let (streams, trades) = (&mut Streams::default(), &mut Trades::default());
        let pairs = LENGTHS.into_iter().flat_map(|there| LENGTHS.map(|back| [there, back]));
        for (turn, chunks) in pairs.cycle().take(4 * LENGTHS.len().pow(2)).enumerate() {
            let flow = |writer| Flow {
                writer,
                readers: vec![1 - writer],
                outlet: 0,
                lane: Some(0),
                chunks: chunks[writer],
            };
            for rings in shapes(2) {
                run(member, streams, rings, &[flow(0), flow(1)], Some(trades));
            }
            if turn % 3 == 0 {
                run(member, streams, shapes(2)[0], &[flow(0), flow(1)], None);
            }
        }
    });
}

#[test]
fn a_writer_is_held_back_by_its_slowest_reader() {
    on_every_link(&[3], |member| {
        let (call, streams) = (member.begin(), &mut Streams::default());
        let link = &member.link;
        // SAFETY: the link outlives the streams' use.
        unsafe { streams.begin(call, shapes(3)[0]) };
        let mut sent = 0;
        if link.rank() == 0 {
            streams.add_outlet(link, &[1, 2], 0, Some(0), 100);
            while streams.reserve(0).is_some() {
                streams.send(link, 0, usize::MAX);
                sent += 1;
            }
            assert!((1..100).contains(&sent));
        } else {
            streams.add_inlet(link, 0, 0, Some(0), 100);
        }
        for reader in [1, 2] {
            member.meet(2 * reader - 2);
            if link.rank() == reader {
                assert!(streams.peek(0).is_some());
                streams.release(link, 0);
            }
            member.meet(2 * reader - 1);
            assert!(link.rank() != 0 || streams.reserve(0).is_some() == (reader == 2));
        }
    });
}

#[test]
fn rings_fit_the_room_or_are_refused() {
    for (size, outlets) in [(1, 0), (2, 1), (16, 17), (128, 256), (4096, 8192)] {
        for least in [0, 1, 63, 1000] {
            let slot = Rings::new(size, outlets, least, 32 << 10, false).unwrap().slot_bytes();
            assert!(slot >= least.max(1) && slot <= 32 << 10 && slot.is_multiple_of(64));
        }
        assert_eq!(Rings::new(size, outlets, 1 << 30, 1, false), None);
        assert_eq!(Rings::new(size, 10_000, 1, 1, false), None);
    }
}

/// Only `begin`'s caller promises to keep the link alive.
#[test]
#[should_panic(expected = "begin")]
fn a_stream_cannot_be_added_before_a_call_has_begun() {
    let links = rankwise_transport::Link::threads(2).unwrap();
    Streams::default().add_inlet(&links[0], 1, 0, Some(0), 1);
}
