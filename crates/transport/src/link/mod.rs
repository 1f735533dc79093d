//! A rank's place in one group, and its posts there.

mod founding;
mod leaving;
mod phase;

use crate::endpoint::Endpoint;
use crate::host::Host;
use crate::network::{Far, User};
use crate::platform::{MIRRORED, has_post, publish_post};
use crate::protocol::{Bell, fence, settle};
use crate::region::Region;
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

    /// Whether what members publish must be copied to reach the others: between hosts, or between
    /// mirrors. Then each post is [measured](Link::measure), and an opening has one round.
    #[inline]
    pub fn copies(&self) -> bool {
        MIRRORED || self.spans_hosts()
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
    #[inline(always)]
    pub fn publish(&self, call: u64, round: usize, readers: &[usize]) {
        publish_post(self.region.post_of(self.rank, call, round).0, call);
        settle();
        self.nudge_all(readers);
    }

    /// `member`'s post, once it is published.
    #[inline]
    pub fn posted(&self, member: usize, call: u64, round: usize) -> Option<*const u8> {
        let (stamp, bytes) = self.region.post_of(member, call, round);
        has_post(stamp, call).then_some(bytes.cast_const())
    }

    /// Wakes those of `members` that sleep while they wait for this one. A member that has
    /// used a stream or a loan must call this before it stops spinning or leaves the call.
    #[inline]
    pub fn wake(&self, members: &[usize]) {
        fence();
        self.nudge_all(members);
    }

    /// [`Link::wake`] for members whose answers this one may poll for next. It returns only when its
    /// news has left this core, since a poll before that would take lines that must come back.
    #[inline(always)]
    pub fn wake_when_settled(&self, members: impl IntoIterator<Item = usize>) {
        settle();
        members.into_iter().for_each(|member| self.nudge(member));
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
}
