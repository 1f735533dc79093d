//! Two real links, through each way in which they move bytes. A wait sleeps with no time-out, so a
//! wake that is owed and not paid is a deadlock.

use super::check;
use super::memory::touch;
use crate::{
    Alarm, BODY_BYTES, Departure, Duplex, Inbox, Link, Offer, Outbox, Rings, Streams, Trades, Trays,
};
use crate::{Loans, Partner, Record};
use loom::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Runs `rank` on both links of a new group, and then `after` on the first.
fn pair(preemptions: usize, rank: fn(&Link), after: fn(&Link)) {
    check(Some(preemptions), move || {
        let links = std::sync::Arc::new(Link::threads(2).unwrap());
        let theirs = std::sync::Arc::clone(&links);
        let other = loom::thread::spawn(move || rank(&theirs[1]));
        rank(&links[0]);
        other.join().unwrap();
        after(&links[0]);
    });
}

fn peer(link: &Link) -> usize {
    1 - link.rank()
}

fn wait<R>(link: &Link, mut poll: impl FnMut() -> Option<R>) -> R {
    poll().unwrap_or_else(|| {
        link.wake(&[peer(link)]);
        loop {
            let alarm = Alarm::set(link.endpoint(), Some(peer(link)));
            match poll() {
                Some(found) => return found,
                None => alarm.sleep(),
            }
        }
    })
}

/// Writes a byte that tells who wrote it, and in which `turn`.
fn put(link: &Link, place: *mut u8, turn: usize) {
    touch(place, true);
    // SAFETY: the link gave the place, and loom fails the test if this races.
    unsafe { place.write(2 * turn as u8 + link.rank() as u8 + 1) };
}

fn expect(link: &Link, place: *const u8, turn: usize) {
    touch(place, false);
    // SAFETY: as in `put`.
    assert_eq!(unsafe { place.read() }, 2 * turn as u8 + peer(link) as u8 + 1);
}

/// Calls in which each rank posts, and reads the other's post if it `listens`.
fn post(link: &Link, listens: bool) {
    for call in 1..=4 {
        put(link, link.draft(link.rank(), call, 0), call as usize);
        link.publish(call, 0, &[peer(link)]);
        if listens {
            expect(link, wait(link, || link.posted(peer(link), call, 0)), call as usize);
        }
    }
}

#[test]
fn posts_that_alternate_and_trade_places_need_no_closing_barrier() {
    pair(2, |link| post(link, true), |_| ());
}

#[test]
#[should_panic = "Causality violation"]
fn a_rank_that_runs_ahead_of_its_peer_races() {
    pair(2, |link| post(link, false), |_| ());
}

/// One call's streams through rings of two slots. `chunks` says how many each rank sends.
fn stream(link: &Link, call: u64, chunks: [usize; 2], twins: Option<&mut Trades>) {
    let mut streams = Streams::default();
    let rings = Rings::new(2, 1, 900 << 10, 0, false).filter(|rings| rings.slots() == 2).unwrap();
    let [out, into] = [link.rank(), peer(link)].map(|rank| chunks[rank]);
    // SAFETY: the link outlives the streams.
    unsafe { streams.begin(call, rings) };
    streams.add_inlet(link, peer(link), 0, Some(0), into);
    streams.add_outlet(link, &[peer(link)], 0, Some(0), out);
    if let Some(trades) = twins {
        streams.twin(0, 0, trades);
    }
    let (mut sent, mut received) = (0, 0);
    while (sent, received) != (out, into) {
        wait(link, || {
            if let Some(slot) = (sent < out).then(|| streams.reserve(0)).flatten() {
                put(link, slot, sent);
                streams.send(link, 0, 1);
                sent += 1;
            } else {
                expect(link, (received < into).then(|| streams.peek(0))??, received);
                streams.release(link, 0);
                received += 1;
            }
            Some(())
        });
    }
    link.wake(&[peer(link)]);
}

#[test]
fn a_stream_reuses_a_slot_only_once_it_has_been_read() {
    pair(1, |link| stream(link, 1, [5, 0], None), |_| ());
}

#[test]
fn twins_trade_rings_and_the_longer_goes_on_alone() {
    pair(1, |link| stream(link, 1, [3, 3], Some(&mut Trades::default())), |_| ());
    pair(1, |link| stream(link, 1, [5, 1], Some(&mut Trades::default())), |_| ());
}

#[test]
fn twins_start_a_call_on_the_rings_that_they_ended_the_last_on() {
    let rank = |link: &Link| {
        let mut trades = Trades::default();
        for call in 1..=2 {
            link.publish(call, 0, &[peer(link)]);
            wait(link, || link.posted(peer(link), call, 0));
            stream(link, call, [2, 1], Some(&mut trades));
        }
    };
    pair(1, rank, |_| ());
}

#[test]
fn a_duplex_writes_only_the_slots_that_it_has_read() {
    const CHUNKS: usize = 6;
    let rank = |link: &Link| {
        // SAFETY: nothing else uses the staging, and the link outlives the duplex.
        let mut duplex = unsafe { Duplex::new(link, peer(link), [0, 0], 1024) };
        let (mut sent, mut received) = (0, 0);
        while received < CHUNKS || sent < CHUNKS {
            if let Some(slot) = duplex.reserve().filter(|_| sent < CHUNKS) {
                put(link, slot.wrapping_add(Duplex::STAMP_BYTES), sent);
                duplex.send(link, Duplex::STAMP_BYTES + 1);
                sent += 1;
            } else {
                let slot = wait(link, || duplex.arrival(0));
                expect(link, slot.wrapping_add(Duplex::STAMP_BYTES), received);
                duplex.release();
                received += 1;
            }
        }
        link.wake(&[peer(link)]);
    };
    pair(1, rank, |_| ());
}

/// Rank 0 sends more than a small ring holds, and waits for room unless it may `spill`.
fn mail(link: &Link, spill: bool) {
    const RECORDS: usize = 5;
    if link.rank() == 0 {
        // SAFETY: it is the only one, and it ends before the link.
        let mut outbox = unsafe { Outbox::open(link, 1) }.unwrap();
        for turn in 0..RECORDS {
            let record =
                wait(link, || outbox.reserve(link, &Trays::default(), BODY_BYTES, spill).unwrap());
            // A ring that has been freed may give its addresses to the next.
            if !spill {
                put(link, record.body, turn);
            }
            outbox.send(link, &mut Trays::default(), record);
        }
    } else {
        // SAFETY: as above.
        let mut inbox = unsafe { Inbox::new(0) };
        for turn in 0..RECORDS {
            let record = wait(link, || inbox.front(link).unwrap());
            assert_eq!(record.length, BODY_BYTES);
            if !spill {
                expect(link, record.body, turn);
            }
            inbox.pop(link, &mut Trays::default(), record);
        }
    }
    link.wake(&[peer(link)]);
}

#[test]
fn mail_reuses_a_rings_bytes_only_once_they_have_been_read() {
    pair(1, |link| mail(link, false), |_| ());
}

#[test]
fn mail_that_spills_arrives_whole_while_its_reader_frees_each_ring() {
    pair(1, |link| mail(link, true), |_| ());
}

#[test]
fn one_of_two_ends_that_leave_at_once_frees_their_queue() {
    let rank = |link: &Link| {
        // SAFETY: it is the only one, and it ends at once.
        let wrote = (link.rank() == 0).then(|| drop(unsafe { Outbox::open(link, 1) }.unwrap()));
        link.leave(&Departure::Finished);
        // SAFETY: the member has left, and has no boxes.
        unsafe { link.close_mail(wrote.map(|()| 1).as_slice()) };
    };
    pair(4, rank, |link| assert_eq!(link.region.queue(1, 0).load(Relaxed), 0));
}

#[test]
fn an_offer_is_taken_whole_or_withdrawn_and_neither_buffer_outlasts_it() {
    check(None, || {
        let (links, source) = (std::sync::Arc::new(Link::threads(2).unwrap()), [3, 4]);
        let loans = &mut Loans::default();
        let mut partner = Partner::new(&links[0], loans, 1, source.as_ptr()).unwrap();
        // SAFETY: threads need no room.
        let offer = Arc::new(unsafe { Offer::new(source.as_ptr(), Record::EMPTY, &partner) });
        let theirs = (Arc::clone(&offer), std::sync::Arc::clone(&links));
        let reader = loom::thread::spawn(move || {
            let (loans, mut target) = (&mut Loans::default(), [0; 2]);
            let writer = &mut Partner::new(&theirs.1[1], loans, 0, target.as_ptr()).unwrap();
            // SAFETY: both arrays have two bytes.
            let taken = unsafe { theirs.0.take(Record::EMPTY, writer, target.as_mut_ptr(), 2) };
            target.iter().for_each(|byte| touch(byte, true));
            assert_eq!(target, if taken { [3, 4] } else { [0; 2] });
            taken
        });
        // SAFETY: as above.
        let given = unsafe { offer.give(Record::EMPTY, &mut partner, 2, Duration::ZERO) };
        source.iter().for_each(|byte| touch(byte, true));
        assert_eq!(reader.join().unwrap(), given);
    });
}
