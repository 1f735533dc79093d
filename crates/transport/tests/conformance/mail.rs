//! Records arrive whole and in order through any chain of rings, and are accounted for.

use crate::member::{Member, holds, on_every_link, pattern, write};
use rankwise_transport::{
    BODY_BYTES, Departure, HELD_BYTES, Inbox, LABEL_BYTES, Link, Outbox, Trays,
};

fn outbox_to(link: &Link, reader: usize) -> Outbox {
    // SAFETY: each test opens a queue once, and has one link.
    unsafe { Outbox::open(link, reader) }.unwrap()
}

fn inbox_from(writer: usize) -> Inbox {
    // SAFETY: as above.
    unsafe { Inbox::new(writer) }
}

/// Most bodies are short. The long ones leave odd gaps at the end of the ring.
fn body_length(number: usize) -> usize {
    match number % 16 {
        5 => BODY_BYTES - number % 3 * 4001,
        place => [0, 1, 63, 64, 65, 1000][place % 6],
    }
}

fn contents(from: usize, to: usize, number: usize) -> [Vec<u8>; 2] {
    let label = pattern([from, to, number, 0], LABEL_BYTES);
    [label, pattern([from, to, number, 1], body_length(number))]
}

fn try_send(link: &Link, outbox: &mut Outbox, to: usize, number: usize, spill: bool) -> Option<()> {
    let record = outbox.reserve(link, &Trays::default(), body_length(number), spill).unwrap()?;
    assert_eq!((record.label.addr() % 8, record.body.addr() % 64), (0, 0));
    let [label, body] = contents(link.rank(), to, number);
    // SAFETY: the record is reserved, with room for both.
    unsafe {
        write(record.label, &label);
        write(record.body, &body);
    }
    outbox.send(link, &mut Trays::default(), record);
    Some(())
}

fn receive(member: &Member, inbox: &mut Inbox, from: usize, number: usize) {
    let record = member.wait(|| inbox.front(&member.link).unwrap());
    let [label, body] = contents(from, member.rank(), number);
    assert_eq!(record.length, body.len());
    // SAFETY: the record stays until it is popped.
    assert!(unsafe { holds(record.label, &label) && holds(record.body, &body) }, "record {number}");
    inbox.pop(&member.link, &mut Trays::default(), record);
}

#[test]
fn a_writer_that_waits_for_room_laps_its_ring_and_overwrites_nothing() {
    on_every_link(&[2, 4], |member| {
        let (link, other) = (&member.link, member.rank() ^ 1);
        if member.rank() < other {
            let mut outbox = outbox_to(link, other);
            (0..1000).for_each(|n| member.wait(|| try_send(link, &mut outbox, other, n, false)));
        } else {
            let mut inbox = inbox_from(other);
            (0..1000).for_each(|number| receive(member, &mut inbox, other, number));
            assert!(inbox.front(link).unwrap().is_none());
        }
        member.begin();
    });
}

#[test]
fn a_writer_that_spills_never_waits_and_comes_back_to_a_ring_that_fills() {
    on_every_link(&[1, 3, 4], |member| {
        let (rank, size) = (member.rank(), member.size());
        let (to, from) = ((rank + 1) % size, (rank + size - 1) % size);
        let (mut outbox, mut inbox) = (outbox_to(&member.link, to), inbox_from(from));
        let mut first = 0;
        for spilt in [1200, 1] {
            let mut send = |number, spill| try_send(&member.link, &mut outbox, to, number, spill);
            let full = (first..first + 300).find(|&number| send(number, false).is_none()).unwrap();
            (full..full + spilt).for_each(|number| send(number, true).unwrap());
            member.begin();
            (first..full + spilt).for_each(|number| receive(member, &mut inbox, from, number));
            first = full + spilt;
            member.begin();
        }
    });
}

#[test]
fn records_outlive_a_writer_that_has_closed_its_mail() {
    on_every_link(&[2], |member| {
        let link = &member.link;
        if member.rank() == 0 {
            let mut outbox = outbox_to(link, 1);
            (0..300).for_each(|number| try_send(link, &mut outbox, 1, number, true).unwrap());
        } else {
            member.wait(|| link.departure(0));
            let mut inbox = inbox_from(0);
            (0..200).for_each(|number| receive(member, &mut inbox, 0, number));
        }
        link.leave(&Departure::Finished);
        // SAFETY: it has left, and its box is dropped.
        unsafe { link.close_mail(&[1][member.rank()..]) };
    });
}

#[test]
fn charges_stop_at_the_limit_until_the_reader_credits_them() {
    on_every_link(&[2], |member| {
        let other = 1 - member.rank();
        let (outbox, inbox) = (outbox_to(&member.link, other), inbox_from(other));
        let charge = |member: &Member, bytes| outbox.try_charge(&member.link, bytes);
        assert!(!charge(member, HELD_BYTES + 1) && !charge(member, usize::MAX));
        assert!(charge(member, HELD_BYTES - 1000) && charge(member, 1000) && !charge(member, 0));
        assert!(!outbox.is_granted(&member.link, 1));
        assert_eq!(member.link.endpoint().debtors(), [other]);
        member.begin();
        inbox.grant(&member.link, 1, true);
        inbox.credit(&member.link, 1000);
        member.begin();
        assert!(outbox.is_granted(&member.link, 1) && !outbox.is_granted(&member.link, 2));
        assert!(!charge(member, 1001) && charge(member, 1000));
    });
}
