//! Making the links of a new group.

use super::Link;
use crate::endpoint::Endpoint;
use crate::host::Host;
use crate::network::{Far, User};
use crate::platform::MIRRORED;
use crate::region::Region;
use crate::segment::Ticket;
use sha2::{Digest, Sha256};
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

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

    /// Like [`Link::reserve`] for a [subgroup](Link::subgroup) of `members`, but quicker: it may be
    /// the memory of a group that has been dropped. That has no use for a [`Duplex`](crate::Duplex).
    pub fn reserve_used(&self, members: &[usize]) -> io::Result<Ticket> {
        match MIRRORED || members.iter().any(|&member| self.is_far(member)) {
            true => self.reserve(members.len()),
            false => self.endpoint.spares.reserve(self.host(), members.len()),
        }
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
    /// once with it, after the same call. None does more with its link than leave until all have.
    pub unsafe fn subgroup(&self, ticket: Ticket, members: &[usize]) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { self.descendant(ticket, self.offspring(members), members) }
    }

    /// Like [`Link::subgroup`], for a group that its members make outside any call.
    ///
    /// # Safety
    ///
    /// As there. The members agree on `count`, which no other group of the same members has had.
    pub unsafe fn counted_subgroup(
        &self,
        ticket: Ticket,
        count: u64,
        members: &[usize],
    ) -> io::Result<Self> {
        /// Far above the number of any call.
        const FIRST: u64 = 1 << 62;
        // SAFETY: the caller's promise.
        unsafe { self.descendant(ticket, self.name(FIRST + count, members), members) }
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
        if region.is_reused() {
            // SAFETY: the members do not use the group until all have come here.
            unsafe { region.clear_seat(rank) };
        }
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
}
