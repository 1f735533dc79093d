//! Groups that only their own members make.

use super::{World, no_room};
use crate::{Error, ErrorKind, Result};
use rankwise_transport::Ticket;
use std::time::Duration;

/// The tags of the four steps, in which the first member hears from the others and answers them.
const WISH: u32 = 0;
const TICKETS: u32 = 1;
const JOINED: u32 = 2;
const ALL_JOINED: u32 = 3;

/// Makes groups within a world, with no part for the ranks that are left out. It comes from
/// [`World::subgroups`], and has its own messages and errors.
#[derive(Debug)]
pub struct Subgroups {
    world: World,
    /// How many groups this rank has been in.
    made: u64,
}

impl World {
    /// A way to make groups that, unlike [`split`](World::split), only their members need ask for.
    /// Getting it is a collective.
    ///
    /// ```
    /// # rankwise::threads(4, |world| {
    /// let mut subgroups = world.subgroups()?;
    /// if world.rank() % 3 == 0 {
    ///     let ends = subgroups.make(&[3, 0])?;
    ///     assert_eq!(ends.all_gather(&[world.rank()], rankwise::Axis(0))?, [3, 0]);
    /// }
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn subgroups(&self) -> Result<Subgroups> {
        Ok(Subgroups { world: self.duplicate()?, made: 0 })
    }
}

impl Subgroups {
    /// Sets the time-out of [`make`](Subgroups::make), with which its groups also start.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        self.world.set_timeout(timeout);
    }

    /// Makes a group of `members`, in that order. Each of them passes the same list, and any two
    /// make the groups that they share in the same order.
    #[track_caller]
    pub fn make(&mut self, members: &[usize]) -> Result<World> {
        self.check(members)?;
        self.made += 1;
        let (group, link) = (&self.world.group, &self.world.group.link);
        let give_up = |cause| group.fail(no_room(Some(link.rank()), &cause));
        let keeper = members.iter().position(|&member| !link.is_far(member));
        let keeper = keeper.expect("this rank is a member");
        let reserved = (members[keeper] == link.rank()).then(|| link.reserve_used(members));
        let ticket = reserved.transpose().map_err(give_up)?.map_or(0, |ticket| ticket.0);
        let (count, tickets) = self.agree(members, ticket)?;
        // SAFETY: the first member on this host reserved the ticket for this list, and each member
        // comes here once. Nobody else can send in this world.
        let joined = unsafe { link.counted_subgroup(Ticket(tickets[keeper]), count, members) };
        let made = World { group: group.derive(joined.map_err(give_up)?, true) };
        // A peer that failed before it was in the new group could never be seen to leave it.
        self.meet(members).map(|()| made)
    }

    fn check(&self, members: &[usize]) -> Result<()> {
        let World { group } = &self.world;
        group.check()?;
        let (mut sorted, size) = (members.to_vec(), self.world.size());
        sorted.sort_unstable();
        let fault = if sorted.last().is_some_and(|&last| last >= size) {
            &format!("there are only {size} ranks")
        } else if sorted.windows(2).any(|pair| pair[0] == pair[1]) {
            "a rank is listed twice"
        } else if !members.contains(&self.world.rank()) {
            "it is not one of them"
        } else {
            return Ok(());
        };
        let text = format!("cannot make a group of the ranks {members:?}: {fault}");
        Err(group.blame_self(ErrorKind::InvalidArgument, text))
    }

    /// The first member's count of its groups, and each member's ticket.
    #[track_caller]
    fn agree(&self, members: &[usize], ticket: u64) -> Result<(u64, Vec<u64>)> {
        let (world, first) = (&self.world, members[0]);
        if world.rank() != first {
            world.send_value(&(members, ticket), first, WISH)?;
            return world.receive_value(first, TICKETS);
        }
        let mut tickets = vec![ticket];
        for &member in &members[1..] {
            let (theirs, ticket): (Vec<usize>, _) = world.receive_value(member, WISH)?;
            if theirs != members {
                let text = format!(
                    "ranks disagree on the members of a new group: rank {first} has {members:?}, \
                     and rank {member} has {theirs:?}"
                );
                return Err(world.group.fail(Error::new(ErrorKind::Mismatch, Some(member), text)));
            }
            tickets.push(ticket);
        }
        for &member in &members[1..] {
            world.send_value(&(self.made, &tickets), member, TICKETS)?;
        }
        Ok((self.made, tickets))
    }

    /// Waits until all the members have come here.
    #[track_caller]
    fn meet(&self, members: &[usize]) -> Result<()> {
        let (world, first) = (&self.world, members[0]);
        if world.rank() != first {
            world.send_value(&(), first, JOINED)?;
            return world.receive_value(first, ALL_JOINED);
        }
        for &member in &members[1..] {
            world.receive_value::<()>(member, JOINED)?;
        }
        for &member in &members[1..] {
            world.send_value(&(), member, ALL_JOINED)?;
        }
        Ok(())
    }
}
