//! The collectives on serde values.

use super::parcels::Courier;
use super::{World, given};
use crate::Result;
use crate::raw::{Collective, Operation};
use rankwise_plan::split;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::mem::take;

/// Values up to this size in all go straight to whoever needs their combination.
const DIRECT_BYTES: usize = 32 << 10;
/// So do values up to this size each, however many ranks there are.
const ALWAYS_DIRECT_BYTES: usize = 256;

impl World {
    /// Gives every rank the root's value. Only the root's `value` counts.
    ///
    /// In this and the other calls on values, one that will not encode is an
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) on every rank. One that will not
    /// decode is a [`Mismatch`](crate::ErrorKind::Mismatch) where it arrives, and on the other ranks
    /// from their next call.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let settings = (world.rank() == 0).then(|| (String::from("steps"), Some(100)));
    /// assert_eq!(world.broadcast_value(settings, 0)?, ("steps".into(), Some(100)));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn broadcast_value<T>(&self, value: Option<T>, root: usize) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        self.with_courier(Operation::BroadcastValue, |courier| {
            if let Some(value) = courier.at_root(value, root) {
                courier.pack_owned(value, Collective::Broadcast);
            }
            courier.ship(Collective::Broadcast, root)?;
            courier.open_one()
        })
    }

    /// Gives each rank one of the root's values, of which there must be one a rank.
    ///
    /// ```
    /// # rankwise::threads(2, |world| {
    /// let jobs = (world.rank() == 0).then(|| vec![vec!['a'], vec!['b', 'c']]);
    /// assert_eq!(world.scatter_value(jobs, 0)?.len(), world.rank() + 1);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn scatter_value<T>(&self, values: Option<Vec<T>>, root: usize) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        self.with_courier(Operation::ScatterValue, |courier| {
            if let Some(values) = courier.at_root(values, root) {
                courier.pack_each(values);
            }
            courier.ship(Collective::Scatter, root)?;
            courier.open_one()
        })
    }

    /// Gives the root all the ranks' values, in rank order.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let lines = world.gather_value(&"*".repeat(world.rank()), 0)?;
    /// assert_eq!(lines.map(|lines| lines.join("|")), (world.rank() == 0).then(|| "|*|**".into()));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn gather_value<T>(&self, value: &T, root: usize) -> Result<Option<Vec<T>>>
    where
        T: Serialize + DeserializeOwned,
    {
        self.with_courier(Operation::GatherValue, |courier| {
            courier.pack(value, Collective::Gather);
            courier.ship(Collective::Gather, root)?;
            (self.rank() == root).then(|| courier.open_all()).transpose()
        })
    }

    /// Like [`gather_value`](World::gather_value), but every rank gets them.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let fault = (world.rank() == 1).then(|| String::from("diverged"));
    /// assert_eq!(world.all_gather_value(&fault)?, [None, Some("diverged".into()), None]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_gather_value<T>(&self, value: &T) -> Result<Vec<T>>
    where
        T: Serialize + DeserializeOwned,
    {
        self.with_courier(Operation::AllGatherValue, |courier| {
            courier.pack(value, Collective::AllGather);
            courier.ship(Collective::AllGather, 0)?;
            courier.open_all()
        })
    }

    /// Sends `values[r]` to each rank `r`, and gives the value from each, in rank order.
    ///
    /// ```
    /// # rankwise::threads(2, |world| {
    /// let me = world.rank();
    /// let letters = (0..2).map(|to| format!("{me} to {to}")).collect();
    /// assert_eq!(world.all_to_all_value(letters)?, [format!("0 to {me}"), format!("1 to {me}")]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_to_all_value<T>(&self, values: Vec<T>) -> Result<Vec<T>>
    where
        T: Serialize + DeserializeOwned,
    {
        self.with_courier(Operation::AllToAllValue, |courier| {
            courier.pack_each(values);
            courier.ship(Collective::AllToAll, 0)?;
            courier.open_all()
        })
    }

    /// Combines the ranks' values on the root, in the order that [`op`](crate::op) gives.
    ///
    /// `combine(left, right)` must be pure and the same on all ranks, since any rank may be the one
    /// to call it. Large values are combined in pairs, so a rank holds two at a time.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let tree = world.reduce_value(world.rank().to_string(), |l, r| format!("({l}+{r})"), 2)?;
    /// assert_eq!(tree.as_deref(), (world.rank() == 2).then_some("((0+1)+2)"));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn reduce_value<T, F>(&self, value: T, combine: F, root: usize) -> Result<Option<T>>
    where
        T: Serialize + DeserializeOwned,
        F: FnMut(T, T) -> T,
    {
        self.with_courier(Operation::ReduceValue, |courier| {
            courier.reduce(Collective::Gather, value, combine, root)
        })
    }

    /// Like [`reduce_value`](World::reduce_value), but every rank gets the result.
    ///
    /// ```
    /// # use std::collections::BTreeSet;
    /// # rankwise::threads(3, |world| {
    /// let seen = BTreeSet::from([world.rank() / 2, 7]);
    /// assert_eq!(world.all_reduce_value(seen, |l, r| &l | &r)?, [0, 1, 7].into());
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_reduce_value<T, F>(&self, value: T, combine: F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: FnMut(T, T) -> T,
    {
        self.with_courier(Operation::AllReduceValue, |courier| {
            courier.reduce(Collective::AllGather, value, combine, 0).map(given)
        })
    }

    #[inline]
    #[track_caller]
    fn with_courier<R>(&self, operation: Operation, call: impl FnOnce(&mut Courier) -> R) -> R {
        let mut courier = Courier::new(self.composite(operation));
        self.group.shielded(|| call(&mut courier))
    }
}

impl Courier<'_> {
    /// What this rank sends in a call where only the root does.
    #[inline]
    fn at_root<V>(&mut self, value: Option<V>, root: usize) -> Option<V> {
        let is_root = self.call.world.rank() == root;
        if is_root && value.is_none() {
            self.parcels().outgoing.object("it is the root, but has no value to send".into());
        }
        value.filter(|_| is_root)
    }

    /// Brings the values, or the two halves' combinations, to the ranks that `last` gives to.
    fn reduce<T: Serialize + DeserializeOwned>(
        &mut self,
        last: Collective,
        value: T,
        mut combine: impl FnMut(T, T) -> T,
        root: usize,
    ) -> Result<Option<T>> {
        let (rank, size) = (self.call.world.rank(), self.call.world.size());
        let mut held = Some(value);
        if size > 2 {
            let own = &mut self.parcels().outgoing;
            held.iter().for_each(|value| own.add(value));
            let is_large = own.bytes.len() > ALWAYS_DIRECT_BYTES.max(DIRECT_BYTES / size);
            let held_back = is_large.then(|| take(&mut own.bytes));
            // All ranks must learn whether any value is held back, so this is never a gather.
            // It has no use for the root, but checks it.
            self.ship(Collective::AllGather, root)?;
            if !self.parcels().arrived.lengths.contains(&0) {
                return last.gives_to(rank, root).then(|| self.fold(&mut combine)).transpose();
            }
            held = self.halve(held, held_back, &mut combine)?;
        }
        held.into_iter().for_each(|value| self.pack_owned(value, last));
        self.ship(last, root)?;
        last.gives_to(rank, root).then(|| self.fold(&mut combine)).transpose()
    }

    /// Combines blocks of ranks in pairs, each pair on its first rank, until two blocks are left.
    /// Gives what this rank then holds. `encoded` saves encoding its own value again.
    fn halve<T: Serialize + DeserializeOwned>(
        &mut self,
        mut held: Option<T>,
        mut encoded: Option<Vec<u8>>,
        combine: &mut impl FnMut(T, T) -> T,
    ) -> Result<Option<T>> {
        let (rank, size) = (self.call.world.rank(), self.call.world.size());
        for width in (0..split(0..size).ilog2()).map(|level| 1 << level) {
            let parcel = &mut self.parcels().outgoing;
            if let Some(value) = held.take_if(|_| rank % (2 * width) == width) {
                match encoded.take() {
                    Some(bytes) => parcel.bytes = bytes,
                    None => parcel.add(&value),
                }
            }
            parcel.lengths = vec![0; size];
            parcel.lengths[rank & !width] = parcel.bytes.len();
            self.ship(Collective::AllToAll, 0)?;
            if let Some(right) = self.open().1.next().transpose()? {
                encoded = None;
                held = held.map(|left| combine(left, right));
            }
        }
        Ok(held)
    }

    /// Combines the values that have arrived by the promised tree.
    #[inline]
    fn fold<T: DeserializeOwned>(&mut self, combine: &mut impl FnMut(T, T) -> T) -> Result<T> {
        fn tree<T>(
            leaves: &mut impl Iterator<Item = Result<T>>,
            count: usize,
            combine: &mut impl FnMut(T, T) -> T,
        ) -> Result<T> {
            if count == 1 {
                return leaves.next().expect("the leaves were counted");
            }
            let middle = split(0..count);
            let left = tree(leaves, middle, combine)?;
            let right = tree(leaves, count - middle, combine)?;
            Ok(combine(left, right))
        }
        let (count, mut leaves) = self.open();
        tree(&mut leaves, count, combine)
    }
}
