//! A rank's place in one group.

use crate::departure::Departure;
use crate::endpoint::Endpoint;
use crate::host::{Host, JoinError};
use crate::job::Membership;
use crate::protocol::{Bell, Status, fence, settle};
use crate::region::Region;
use crate::segment::Ticket;
use crate::wait::Waiter;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// A rank's place in one group.
///
/// Members number their calls from 1, alike. A member may begin call `n + 1` only when it knows
/// that all have begun call `n`, and use streams or loans in a call only when it knows that all
/// have begun that call. Posts are how it comes to know.
pub struct Link {
    pub(crate) region: Region,
    endpoint: Arc<Endpoint>,
    rank: usize,
    /// Each member's number in its first group.
    members: Box<[usize]>,
    processes: Box<[u32]>,
    bells: Box<[NonNull<Bell>]>,
}

// SAFETY: the bells are atomics, in memory that the endpoint keeps alive.
unsafe impl Send for Link {}
// SAFETY: as above.
unsafe impl Sync for Link {}

impl Link {
    /// The links of a new world of `size` threads in this process.
    pub fn threads(size: usize) -> io::Result<Vec<Self>> {
        let host = Host::of_threads(size);
        let ticket = Region::reserve(&host, size)?;
        let processes: Arc<[u32]> = vec![0; size].into();
        // SAFETY: the ticket is for `size` members, and each attaches once.
        (0..size).map(|rank| unsafe { Self::first(&host, ticket, rank, &processes) }).collect()
    }

    /// This process's link in the job that started it. `None` if no launcher did, or if it is a
    /// child of the process that holds its rank.
    pub fn join() -> Result<Option<Self>, JoinError> {
        let Some(job) = Membership::join()? else { return Ok(None) };
        let (ticket, rank, processes) = (job.world(), job.rank(), (0..job.size() as u32).collect());
        // SAFETY: the launcher reserved the region, and `join` lets each rank in only once.
        Ok(Some(unsafe { Self::first(&Host::of_processes(job), ticket, rank, &processes) }?))
    }

    /// Sets aside the memory for a new group of `size` members on this host.
    pub fn reserve(&self, size: usize) -> io::Result<Ticket> {
        Region::reserve(self.host(), size)
    }

    /// This member's `threads` links in a new world where each member has become that many ranks.
    ///
    /// # Safety
    ///
    /// One member reserved the ticket for `threads` times this group's size, and each member calls
    /// this once with it.
    pub unsafe fn multiply(&self, ticket: Ticket, threads: usize) -> io::Result<Vec<Self>> {
        let each = |&process| std::iter::repeat_n(process, threads);
        let processes = self.processes.iter().flat_map(each).collect();
        (self.rank * threads..(self.rank + 1) * threads)
            // SAFETY: the caller's promise.
            .map(|rank| unsafe { Self::first(self.host(), ticket, rank, &processes) })
            .collect()
    }

    /// This member's link in a new group of `members`, given by their ranks in this one.
    ///
    /// # Safety
    ///
    /// One member reserved the ticket for that many, and each of them calls this once with it.
    pub unsafe fn subgroup(&self, ticket: Ticket, members: &[usize]) -> io::Result<Self> {
        let rank = members.iter().position(|&member| member == self.rank);
        let rank = rank.ok_or_else(|| io::Error::other("this rank has ended"))?;
        // SAFETY: the caller's promise.
        let region = unsafe { Region::attach(self.host(), ticket, members.len()) }?;
        let numbers = members.iter().map(|&member| self.members[member]).collect();
        Ok(Self::new(region, Arc::clone(&self.endpoint), rank, numbers))
    }

    /// # Safety
    ///
    /// As for [`Region::attach`].
    unsafe fn first(
        host: &Arc<Host>,
        ticket: Ticket,
        rank: usize,
        processes: &Arc<[u32]>,
    ) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        let region = unsafe { Region::attach(host, ticket, processes.len()) }?;
        let endpoint = Endpoint::new(region.clone(), rank, Arc::clone(processes));
        Ok(Self::new(region, endpoint, rank, (0..processes.len()).collect()))
    }

    fn new(region: Region, endpoint: Arc<Endpoint>, rank: usize, members: Box<[usize]>) -> Self {
        let processes = members.iter().map(|&number| endpoint.process(number)).collect();
        let bells = members.iter().map(|&number| NonNull::from(endpoint.bell(number))).collect();
        Self { region, endpoint, rank, members, processes, bells }
    }

    /// This member's rank in the group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.region.size()
    }

    /// Each member's number in its first group.
    #[inline]
    pub fn members(&self) -> &[usize] {
        &self.members
    }

    /// The process that each member runs in. Members of one process can borrow any buffer.
    #[inline]
    pub fn processes(&self) -> &[u32] {
        &self.processes
    }

    /// The rank that this link belongs to.
    #[inline]
    pub fn endpoint(&self) -> &Arc<Endpoint> {
        &self.endpoint
    }

    /// The machine that the group is on.
    #[inline]
    pub fn host(&self) -> &Arc<Host> {
        self.region.host()
    }

    /// Calls use two sets of posts in turn, so that none needs a closing barrier. Neighbours also
    /// trade places each time round: a member then writes cache lines that it was the last to
    /// read, which it can do without first taking them from another core.
    #[inline]
    fn post(&self, member: usize, call: u64, round: usize) -> (&AtomicU64, *mut u8) {
        let traded = member ^ (call as usize >> 1 & 1);
        let seat = if traded < self.size() { traded } else { member };
        self.region.post(seat, round, call & 1 == 1)
    }

    /// Where `member`'s post for this round of this call lies: [`POST_BYTES`](crate::POST_BYTES)
    /// bytes, 8 past the start of a cache line. The member writes it before it publishes it; all
    /// may read it from then until they begin their next call.
    #[inline]
    pub fn draft(&self, member: usize, call: u64, round: usize) -> *mut u8 {
        self.post(member, call, round).1
    }

    /// Publishes this member's post, and wakes those of `readers` that sleep on it.
    #[inline]
    pub fn publish(&self, call: u64, round: usize, readers: &[usize]) {
        // Pairs with the load in `posted`.
        self.post(self.rank, call, round).0.store(call, Release);
        settle();
        self.nudge_all(readers);
    }

    /// `member`'s post, once it is published.
    #[inline]
    pub fn posted(&self, member: usize, call: u64, round: usize) -> Option<*const u8> {
        let (stamp, bytes) = self.post(member, call, round);
        (stamp.load(Acquire) == call).then_some(bytes.cast_const())
    }

    /// Wakes those of `members` that sleep while they wait for this one. A member that has
    /// used a stream or a loan must call this before it stops spinning or leaves the call.
    #[inline]
    pub fn wake(&self, members: &[usize]) {
        fence();
        self.nudge_all(members);
    }

    #[inline(always)]
    pub(crate) fn nudge_all(&self, members: &[usize]) {
        for &member in members {
            self.nudge(member);
        }
    }

    /// Like [`Link::wake`], but free, and it may miss a member that is just falling asleep.
    #[inline]
    pub(crate) fn nudge(&self, member: usize) {
        // SAFETY: the endpoint keeps the bells' region alive.
        unsafe { self.bells[member].as_ref() }.ring(Some(self.members[self.rank]));
    }

    /// Records that this member has done all that others need of it in `call`.
    #[inline]
    pub fn complete(&self, call: u64) {
        self.region.seat(self.rank).completed.store(call, Release);
    }

    /// The last call that `member` completed.
    pub fn completed(&self, member: usize) -> u64 {
        self.region.seat(member).completed.load(Acquire)
    }

    /// A quick look at whether `member` has left. It does not see a death.
    #[inline]
    pub fn has_left(&self, member: usize) -> bool {
        self.region.standing(member).get() != Status::Present
    }

    /// Why `member` will do nothing more in this group, if so. All that it published is visible
    /// once this has answered.
    pub fn departure(&self, member: usize) -> Option<Departure> {
        let fate = self.endpoint.fate(self.members[member]);
        match self.region.seat(member).farewell.read(self.region.standing(member).get()) {
            Some(Departure::Finished) => fate.or(Some(Departure::Finished)),
            own_word => own_word.or(fate),
        }
    }

    /// Tells the group that this member will do nothing more in it, and revokes its loans.
    pub fn leave(&self, departure: &Departure) {
        if self.host().is_inherited() {
            return;
        }
        let standing = self.region.standing(self.rank);
        let gave_up = matches!(departure, Departure::GaveUp { .. });
        if standing.get() == Status::Present || (standing.get() < Status::Finished && !gave_up) {
            standing.leave(self.region.seat(self.rank).farewell.write(departure));
            self.endpoint.ring_all(self.members.iter().copied());
        }
    }

    /// Tells the launcher, if there is one, of the error with which this member is about to give up.
    pub fn tell_launcher(&self, error: &str, culprit: Option<usize>) {
        let host = self.host();
        if let Some(job) = host.job().filter(|_| !host.is_inherited() && !self.has_left(self.rank))
        {
            job.note_error(error, culprit.map(|member| self.processes[member] as usize));
        }
    }

    /// After [`Link::leave`], waits until no peer touches a buffer that this member lent. A peer
    /// that is stopped with a chunk in hand is waited for until it resumes or dies.
    pub fn await_borrowers(&self) {
        for member in (0..self.size()).filter(|&member| member != self.rank) {
            let mut waiter = Waiter::new();
            while self.region.seat(member).claim.is_held()
                && !self.endpoint.is_dead(self.members[member])
            {
                waiter.poll_slowly(self.host());
            }
        }
    }
}
