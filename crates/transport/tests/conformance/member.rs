//! A link that keeps the rules for numbering calls and for waiting.

use rankwise_testkit::{DEADLINE, in_this_process, processes};
use rankwise_transport::{Alarm, Link, ROUNDS, Waiter};

pub struct Member {
    pub link: Link,
    pub call: u64,
}

impl Member {
    pub fn rank(&self) -> usize {
        self.link.rank()
    }

    pub fn size(&self) -> usize {
        self.link.size()
    }

    pub fn peers(&self) -> Vec<usize> {
        (0..self.size()).filter(|&peer| peer != self.rank()).collect()
    }

    pub fn wake_all(&self) {
        self.link.wake(&self.peers());
    }

    /// Wakes the others, and waits until `poll` gives something.
    pub fn wait<R>(&self, mut poll: impl FnMut() -> Option<R>) -> R {
        self.wake_all();
        let (mut waiter, mut alarm) = (Waiter::new(), None::<Alarm>);
        loop {
            if let Some(found) = poll() {
                return found;
            } else if let Some(alarm) = alarm.take() {
                assert!(waiter.waited() < DEADLINE / 2, "rank {} waits in vain", self.rank());
                alarm.sleep();
            } else if !waiter.spin(self.link.host()) && !waiter.give_way() {
                alarm = Some(Alarm::set(self.link.endpoint(), None));
            }
        }
    }

    /// Waits until all have published their post for `round`.
    pub fn meet(&self, round: usize) {
        self.link.publish(self.call, round, &self.peers());
        for peer in self.peers() {
            self.wait(|| self.link.posted(peer, self.call, round));
        }
    }

    /// Begins the next call, and waits until all have.
    pub fn begin(&mut self) -> u64 {
        self.call += 1;
        self.meet(ROUNDS - 1);
        self.call
    }
}

fn on_threads(links: Vec<Link>, body: &(impl Fn(&mut Member) + Sync)) {
    std::thread::scope(|scope| {
        for link in links {
            scope.spawn(move || body(&mut Member { link, call: 0 }));
        }
    });
}

pub fn join() -> Member {
    Member { link: Link::join().unwrap().expect("the test is in a job"), call: 0 }
}

/// Runs `body` on each member of groups of each size: of threads, of processes, and for an even
/// size above two, of two processes with threads in each.
pub fn on_every_link(sizes: &[usize], body: impl Fn(&mut Member) + Sync) {
    for &size in sizes {
        in_this_process(|| on_threads(Link::threads(size).unwrap(), &body));
        if cfg!(target_os = "linux") {
            processes(size, &[], || body(&mut join()));
        }
        if cfg!(target_os = "linux") && size > 2 && size.is_multiple_of(2) {
            processes(2, &[], || on_threads(multiply(&mut join(), size / 2), &body));
        }
    }
}

fn multiply(member: &mut Member, threads: usize) -> Vec<Link> {
    let call = member.begin();
    let (link, place) = (&member.link, member.link.draft(0, call, 0).cast());
    if link.rank() == 0 {
        // SAFETY: the post is this member's, and is not yet published.
        unsafe { *place = link.reserve(threads * link.size()).unwrap().0 };
    }
    member.meet(0);
    // SAFETY: the post is published, and holds a ticket for this size.
    unsafe { link.multiply(rankwise_transport::Ticket(*place), threads) }.unwrap()
}

/// Bytes that differ for each `key`.
pub fn pattern(key: [usize; 4], length: usize) -> Vec<u8> {
    let mix = |sum: u64, part: usize| (sum ^ part as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let seed = key.into_iter().fold(1, mix);
    (0..length).map(|index| (mix(mix(seed, index) >> 7, 0) >> 56) as u8).collect()
}

/// # Safety
///
/// There is room at `place`, and nobody else is using it.
pub unsafe fn write(place: *mut u8, bytes: &[u8]) {
    // SAFETY: the caller's promise.
    unsafe { place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
}

/// # Safety
///
/// There are that many bytes at `place`, and nobody is writing them.
pub unsafe fn holds(place: *const u8, bytes: &[u8]) -> bool {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(place, bytes.len()) == bytes }
}
