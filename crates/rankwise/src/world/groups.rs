//! Making new groups from old.

use super::{World, given, no_room, sending};
use crate::group::Handover;
use crate::raw::{Collective, Operation, Request, Site};
use crate::{Element, Result};
use rankwise_transport::Ticket;

/// What kind of group a split makes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Offshoot {
    /// It fails when its parent is recovered.
    Bound,
    /// It goes on then.
    Apart,
    /// It is bound, and has memory that no group has had before.
    Pristine,
}

impl World {
    /// Each rank's number in the first world, the one that [`init`](crate::init) or
    /// [`threads`](crate::threads) gave.
    pub fn members(&self) -> Vec<usize> {
        self.group.link.members().to_vec()
    }

    /// Makes a group of the ranks that pass the same `color`, ordered by `key` and then by their
    /// ranks here. A collective.
    ///
    /// The new group's calls, messages and errors are its own. It has this one's time-out, and may
    /// outlive it. Its memory goes back to the system or to a later group when all have dropped it.
    ///
    /// ```
    /// # rankwise::threads(5, |world| {
    /// let half = world.split(world.rank() % 2, 0)?;
    /// assert_eq!(half.members(), [&[0, 2, 4][..], &[1, 3]][world.rank() % 2]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn split(&self, color: usize, key: usize) -> Result<World> {
        self.divide(Operation::Split, Some(color), key).map(given)
    }

    /// The same call as [`split`](World::split), but a rank that passes no color joins no group.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let workers = world.split_some((world.rank() > 0).then_some(0), 0)?;
    /// assert_eq!(workers.map(|group| group.size()), (world.rank() > 0).then_some(2));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn split_some(&self, color: Option<usize>, key: usize) -> Result<Option<World>> {
        self.divide(Operation::Split, color, key)
    }

    /// Makes a group of the ranks on each host. A collective.
    #[track_caller]
    pub fn split_by_host(&self) -> Result<World> {
        self.divide(Operation::SplitByHost, Some(self.group.link.hosts()[self.rank()] as usize), 0)
            .map(given)
    }

    /// Makes a group of the same ranks, in which a library's calls cannot meet its caller's. A
    /// collective.
    #[track_caller]
    pub fn duplicate(&self) -> Result<World> {
        self.divide(Operation::Duplicate, Some(0), 0).map(given)
    }

    #[track_caller]
    pub(super) fn duplicate_for_duplexes(&self) -> Result<World> {
        self.divide_as(Operation::Duplicate, Some(0), 0, Offshoot::Pristine).map(given)
    }

    /// Every rank's `words`, end to end.
    #[track_caller]
    pub(super) fn share_words<T: Element>(
        &self,
        operation: Operation,
        sequel: bool,
        words: &[T],
    ) -> Result<Vec<T>> {
        let mut all = vec![T::zeroed(); self.size() * words.len()];
        let request = Request { operation, sequel, ..sending(Collective::AllGather, words) };
        self.run_into(request, &mut all).map(|()| all)
    }

    #[track_caller]
    pub(super) fn divide(
        &self,
        operation: Operation,
        color: Option<usize>,
        key: usize,
    ) -> Result<Option<World>> {
        self.divide_as(operation, color, key, Offshoot::Bound)
    }

    #[track_caller]
    pub(crate) fn divide_as(
        &self,
        operation: Operation,
        color: Option<usize>,
        key: usize,
        kind: Offshoot,
    ) -> Result<Option<World>> {
        let _alone = self.group.handover(Handover::Founding, operation)?;
        let (link, rank) = (&self.group.link, self.rank());
        let give_up = |cause| self.group.fail(no_room(Some(rank), &cause));
        let wishes =
            self.share_words(operation, false, &[color.is_some().into(), color.unwrap_or(0), key])?;
        let (wishes, _) = wishes.as_chunks::<3>();
        let mut members: Vec<_> = (0..self.size())
            .filter(|&peer| color.is_some() && wishes[peer][..2] == wishes[rank][..2])
            .collect();
        members.sort_by_key(|&peer| wishes[peer][2]);

        let keeper = members.iter().copied().find(|&member| !link.is_far(member));
        let ticket = match kind {
            _ if keeper != Some(rank) => 0,
            Offshoot::Pristine => link.reserve(members.len()).map_err(give_up)?.0,
            _ => link.reserve_used(&members).map_err(give_up)?.0,
        };
        let tickets = self.share_words(operation, true, &[ticket])?;
        // SAFETY: the first member on this host reserved the ticket, and each comes here once.
        // None uses the group before the barrier.
        let joined =
            keeper.map(|keeper| unsafe { link.subgroup(Ticket(tickets[keeper]), &members) });
        let group = joined
            .transpose()
            .map_err(give_up)?
            .map(|link| World { group: self.group.derive(link, kind != Offshoot::Apart) });
        // A peer can fail a call that succeeds here, and the new group would wait for it for ever.
        // After one more call each peer is known to be in its group, and so to be able to leave it.
        self.barrier_in(operation).map(|()| group)
    }

    /// After an error, makes a group of the ranks that are still alive, in their old order.
    ///
    /// It wakes the ranks that wait in this group, or in one split from it, with an error; all those
    /// groups are then of no more use. It returns when every rank has called it, dropped the group
    /// or ended, however long that takes. Ranks may have failed in different calls: see
    /// [`Error::call`](crate::Error::call). If another rank dies meanwhile, the new group may fail at
    /// its first call, and can be recovered in turn.
    ///
    /// It needs a launcher that spares the survivors, such as `rankwise run --keep-going`. Across
    /// hosts it needs the tcp transport, and more than half of the ranks that may still be running.
    ///
    /// ```
    /// use rankwise::op;
    ///
    /// let counts = rankwise::threads(3, |world| {
    ///     if world.rank() == 1 {
    ///         return Ok(None);
    ///     }
    ///     assert!(world.barrier().is_err());
    ///     let survivors = world.recover()?;
    ///     assert_eq!(survivors.members(), [0, 2]);
    ///     survivors.all_reduce(&1, op::Sum).map(Some)
    /// })?;
    /// assert_eq!(counts, [Some(2), None, Some(2)]);
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    #[track_caller]
    pub fn recover(&self) -> Result<World> {
        self.group.recover(Site::caller()).map(|group| World { group })
    }
}
