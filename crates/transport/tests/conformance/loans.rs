//! Borrowers reach the very bytes that were lent, and only while the lender stays.

use crate::member::{holds, on_every_link, pattern, write};
use rankwise_transport::{Buffer, Departure, LOAN_WORDS, Loans};
use std::alloc::Layout;
use std::time::Duration;

const BYTES: usize = 100_000;

fn buffer(link: &rankwise_transport::Link) -> (Buffer, *mut u8) {
    let buffer = Buffer::new(link.host(), Layout::new::<[u8; BYTES]>()).unwrap();
    let start = buffer.start().as_ptr();
    (buffer, start)
}

#[test]
fn peers_read_and_write_lent_buffers_in_place() {
    on_every_link(&[2, 3, 4], |member| {
        let (rank, size, peers, mut loans) =
            (member.rank(), member.size(), member.peers(), Loans::default());
        // New buffers each time, which may well get the addresses of the old ones.
        for turn in 0..200 {
            let (call, offset) = (member.begin(), turn * 97);
            let link = &member.link;
            let [(_input, input), (_output, output)] = [(); 2].map(|()| buffer(link));
            let content = |from, to| pattern([from, to, turn, 0], 300);
            let words = |rank: usize| (0..LOAN_WORDS).map(move |word| (word * rank + turn) as u64);
            // SAFETY: the buffers are this member's, and are not lent yet.
            unsafe {
                assert!(holds(output, &[0; BYTES]));
                write(input.add(offset), &content(rank, rank));
            }
            loans.tidy(link);
            words(rank).for_each(loans.describe(link, 0, input.wrapping_add(offset)));
            loans.describe(link, 1, output)(0);
            assert!(!loans.has_lent(link, call, rank) && !loans.has_returned(link, call, rank));
            loans.lend(link, call, &peers);
            for &peer in &peers {
                member.wait(|| loans.has_lent(link, call, peer).then_some(()));
                let [from, to] = [0, 1].map(|buffer| loans.borrow(link, peer, buffer).unwrap());
                assert!((0..LOAN_WORDS).map(|word| from.word(word)).eq(words(peer)));
                let _touch = loans.touch(link, &[peer]).unwrap();
                // SAFETY: the buffers may be touched, and each borrower has its own part of one.
                unsafe {
                    assert!(holds(from.address, &content(peer, peer)));
                    write(to.address.add(BYTES / size * rank), &content(rank, peer));
                }
            }
            loans.give_back(link, call, &peers);
            for &peer in &peers {
                member.wait(|| loans.has_returned(link, call, peer).then_some(()));
                // SAFETY: the peer has finished with its part.
                assert!(unsafe { holds(output.add(BYTES / size * peer), &content(peer, rank)) });
            }
        }
    });
}

#[test]
fn only_a_live_buffer_of_a_job_is_shared() {
    on_every_link(&[2], |member| {
        let (link, mut loans) = (&member.link, Loans::default());
        let in_job = link.processes()[0] != link.processes()[1];
        let (buffer, start) = buffer(link);
        assert_eq!(buffer.is_shared(), in_job);
        assert_eq!(loans.is_shared(link, start), in_job);
        assert_eq!(loans.is_shared(link, start.wrapping_add(BYTES - 1)), in_job);
        assert!(!loans.is_shared(link, start.wrapping_add(BYTES)));
        assert!(!loans.is_shared(link, vec![1; BYTES].as_ptr()));
        drop(buffer);
        assert!(!loans.is_shared(link, start));
    });
}

#[test]
fn buffers_are_aligned_as_asked() {
    on_every_link(&[1], |member| {
        for (bytes, align) in [(0, 1), (1, 64), (4095, 8), (4096, 4096), (70_000, 1 << 16)] {
            let layout = Layout::from_size_align(bytes, align).unwrap();
            let buffer = Buffer::new(member.link.host(), layout).unwrap();
            assert!(buffer.start().addr().get().is_multiple_of(align));
            // SAFETY: the buffer is that long.
            assert!(unsafe { holds(buffer.start().as_ptr(), &vec![0; bytes]) });
        }
    });
}

#[test]
fn a_lender_that_leaves_waits_for_the_chunk_in_hand_and_refuses_the_next() {
    on_every_link(&[2], |member| {
        let (call, mut loans) = (member.begin(), Loans::default());
        let (link, last) = (&member.link, pattern([1; 4], BYTES));
        if link.rank() == 0 {
            let (_buffer, start) = buffer(link);
            loans.describe(link, 0, start)(0);
            loans.lend(link, call, &[1]);
            member.meet(0);
            member.meet(1);
            link.leave(&Departure::Failed("gave up".into()));
            link.await_borrowers();
            // SAFETY: nobody touches the buffer any more.
            assert!(unsafe { holds(start, &last) });
        } else {
            member.meet(0);
            let lent = loans.borrow(link, 0, 0).unwrap();
            let touch = loans.touch(link, &[0]).unwrap();
            member.meet(1);
            member.wait(|| link.departure(0));
            std::thread::sleep(Duration::from_millis(50));
            // SAFETY: the buffer may still be touched.
            unsafe { write(lent.address, &last) };
            drop(touch);
            assert!(loans.touch(link, &[0]).is_none() && loans.touch(link, &[1, 0]).is_none());
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_borrower_that_dies_with_a_chunk_in_hand_is_not_waited_for() {
    rankwise_testkit::processes(2, &[1], || {
        let mut member = crate::member::join();
        member.begin();
        let touch = Loans::default().touch(&member.link, &[0]).filter(|_| member.rank() == 1);
        member.meet(0);
        if touch.is_some() {
            std::process::exit(9);
        }
        member.link.leave(&Departure::Finished);
        member.link.await_borrowers();
        assert!(matches!(member.link.departure(1), Some(Departure::Failed(_))));
    });
}
