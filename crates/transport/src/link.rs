//! A rank's place in one group.

use crate::departure::Departure;
use crate::endpoint::Endpoint;
use crate::host::Host;
use crate::network::{Far, User};
use crate::protocol::{Bell, Status, fence, settle};
use crate::region::Region;
use crate::segment::Ticket;
use crate::wait::Waiter;
use sha2::{Digest, Sha256};
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;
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
    hosts: Box<[u32]>,
    bells: Box<[NonNull<Bell>]>,
    /// Tells the group from the job's others, alike on every host.
    id: u64,
    far: Option<Box<Far>>,
    /// A group on one host may yet outlive all that span hosts, and be asked after.
    _network: Option<User>,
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
        (0..size).map(|rank| unsafe { Self::first(&host, ticket, 0, rank, &processes) }).collect()
    }

    /// Sets aside the memory for a new group of `size` members on this host.
    pub fn reserve(&self, size: usize) -> io::Result<Ticket> {
        Region::reserve(self.host(), size)
    }

    /// This member's `threads` links in a new world where each member has become that many ranks.
    ///
    /// # Safety
    ///
    /// One member on this host reserved the ticket for `threads` times this group's size, and each
    /// member here calls this once with it, after the same call.
    pub unsafe fn multiply(&self, ticket: Ticket, threads: usize) -> io::Result<Vec<Self>> {
        let id = self.offspring(&[]);
        let each = |&process| std::iter::repeat_n(process, threads);
        let processes = self.processes.iter().flat_map(each).collect();
        (self.rank * threads..(self.rank + 1) * threads)
            // SAFETY: the caller's promise.
            .map(|rank| unsafe { Self::first(self.host(), ticket, id, rank, &processes) })
            .collect()
    }

    /// This member's link in a new group of `members`, given by their ranks in this one.
    ///
    /// # Safety
    ///
    /// One member on this host reserved the ticket for that many, and each of them here calls this
    /// once with it, after the same call.
    pub unsafe fn subgroup(&self, ticket: Ticket, members: &[usize]) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { self.descendant(ticket, self.offspring(members), members) }
    }

    /// A name for something that `members` make after the last call.
    pub(crate) fn offspring(&self, members: &[usize]) -> u64 {
        self.name(self.completed(self.rank), members)
    }

    pub(crate) fn name(&self, occasion: u64, members: &[usize]) -> u64 {
        let words =
            [self.id, occasion].into_iter().chain(members.iter().map(|&member| member as u64));
        let digest = words
            .fold(Sha256::new(), |hash, word| hash.chain_update(word.to_le_bytes()))
            .finalize();
        u64::from_le_bytes(*digest.first_chunk().expect("it has 32 bytes"))
    }

    /// # Safety
    ///
    /// As for [`Link::subgroup`].
    pub(crate) unsafe fn descendant(
        &self,
        ticket: Ticket,
        id: u64,
        members: &[usize],
    ) -> io::Result<Self> {
        let rank = members.iter().position(|&member| member == self.rank);
        let rank = rank.ok_or_else(|| io::Error::other("this rank has ended"))?;
        let near = members.iter().filter(|&&member| !self.is_far(member)).count();
        // SAFETY: the caller's promise.
        let region = unsafe { Region::attach(self.host(), ticket, members.len(), near) }?;
        let numbers = members.iter().map(|&member| self.members[member]).collect();
        Ok(Self::new(region, Arc::clone(&self.endpoint), id, rank, numbers))
    }

    /// # Safety
    ///
    /// As for [`Region::attach`].
    pub(crate) unsafe fn first(
        host: &Arc<Host>,
        ticket: Ticket,
        id: u64,
        rank: usize,
        processes: &Arc<[u32]>,
    ) -> io::Result<Self> {
        let near = processes
            .iter()
            .filter(|&&process| host.of(process) == host.of(processes[rank]))
            .count();
        // SAFETY: the caller's promise.
        let region = unsafe { Region::attach(host, ticket, processes.len(), near) }?;
        let endpoint = Endpoint::new(region.clone(), rank, Arc::clone(processes));
        Ok(Self::new(region, endpoint, id, rank, (0..processes.len()).collect()))
    }

    fn new(
        region: Region,
        endpoint: Arc<Endpoint>,
        id: u64,
        rank: usize,
        members: Box<[usize]>,
    ) -> Self {
        let processes: Box<[u32]> =
            members.iter().map(|&number| endpoint.process(number)).collect();
        let hosts = processes.iter().map(|&process| region.host().of(process)).collect();
        let bells = members.iter().map(|&number| NonNull::from(endpoint.bell(number))).collect();
        let (far, _network) = (None, region.host().network().map(User::new));
        let mut link =
            Self { region, endpoint, rank, members, processes, hosts, bells, id, far, _network };
        let regions = [&link.region, link.endpoint.first()];
        link.far = link
            .host()
            .network()
            .and_then(|network| Far::new(network, id, regions, &link))
            .map(Box::new);
        link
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

    /// The host that each member runs on.
    #[inline]
    pub fn hosts(&self) -> &[u32] {
        &self.hosts
    }

    /// The number of hosts that the members run on.
    #[inline]
    pub fn host_count(&self) -> usize {
        self.far().map_or(1, |far| far.hosts)
    }

    /// Whether some members are on other hosts.
    #[inline]
    pub fn spans_hosts(&self) -> bool {
        self.far.is_some()
    }

    #[inline]
    pub(crate) fn far(&self) -> Option<&Far> {
        self.far.as_deref()
    }

    /// The way to `member`, if it is on another host.
    #[inline]
    pub(crate) fn way_to(&self, member: usize) -> Option<&Far> {
        self.far().filter(|far| far.is_far(member))
    }

    /// Whether `member` is on another host.
    #[inline]
    pub fn is_far(&self, member: usize) -> bool {
        self.way_to(member).is_some()
    }

    /// Takes in what other hosts have sent. A member that waits must keep calling this until it sleeps.
    #[inline]
    pub fn poll(&self, awaited: Option<usize>) {
        if let Some(far) = self.far() {
            far.poll(awaited);
        }
    }

    /// Makes sure that [`Link::departure`] will tell if `member` leaves. Only a member on another
    /// host that finishes normally would otherwise go unnoticed.
    pub fn watch(&self, member: usize) {
        self.way_to(member).inspect(|far| far.watch(member));
    }

    /// Where `member`'s post for this round of this call lies: [`POST_BYTES`](crate::POST_BYTES)
    /// bytes, 8 past the start of a cache line. The member writes it before it publishes it; all
    /// may read it from then until they begin their next call.
    #[inline]
    pub fn draft(&self, member: usize, call: u64, round: usize) -> *mut u8 {
        self.region.post_of(member, call, round).1
    }

    /// Publishes this member's post, and wakes those of `readers` that sleep on it.
    #[inline]
    pub fn publish(&self, call: u64, round: usize, readers: &[usize]) {
        // Pairs with the load in `posted`.
        self.region.post_of(self.rank, call, round).0.store(call, Release);
        settle();
        self.nudge_all(readers);
    }

    /// `member`'s post, once it is published.
    #[inline]
    pub fn posted(&self, member: usize, call: u64, round: usize) -> Option<*const u8> {
        let (stamp, bytes) = self.region.post_of(member, call, round);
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
        let near = || self.region.seat(member).completed.load(Acquire);
        self.way_to(member).map_or_else(near, |far| far.completed(member))
    }

    /// A quick look at whether `member` has left. It does not see a death.
    #[inline]
    pub fn has_left(&self, member: usize) -> bool {
        self.region.standing(member).get() != Status::Present
            || self.far().is_some_and(|far| far.has_left(member))
    }

    /// Why `member` will do nothing more in this group, if so. All that it published is visible
    /// once this has answered.
    pub fn departure(&self, member: usize) -> Option<Departure> {
        let fate = self.endpoint.fate(self.members[member]);
        if let Some(far) = self.way_to(member) {
            // Where one launcher started both hosts' processes, it knows best how one died.
            return far.departure(member).map(|heard| match heard {
                Departure::GaveUp { .. } => heard,
                _ if far.has_left(member) => heard,
                _ => fate.unwrap_or(heard),
            });
        }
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
            self.ring_members();
            self.far().inspect(|far| far.announce());
        }
    }

    pub(crate) fn ring_members(&self) {
        self.endpoint.ring_all(self.members.iter().copied());
    }

    /// Tells the launcher, if there is one, of the error with which this member is about to give up.
    pub fn tell_launcher(&self, error: &str, culprit: Option<usize>) {
        let host = self.host();
        if let Some(job) =
            host.launcher().filter(|_| !host.is_inherited() && !self.has_left(self.rank))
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
