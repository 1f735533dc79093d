//! The collectives on serde values. They move the values' bytes as arrays.
//!
//! A rank decodes even what it has sent itself. It would otherwise keep what serde skips, and miss
//! an error, and so differ from its peers.

use super::composite::Composite;
use super::{World, given, sending};
use crate::Result;
use crate::raw::{Collective, Operation, Request};
use crate::value::{decode, encode};
use rankwise_plan::split;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::type_name;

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
        let call = self.composite(Operation::BroadcastValue);
        self.group.shielded(|| {
            let parcel = self.at_root(value, root, |value| Parcel::of([value]));
            call.open(&given(call.ship(Collective::Broadcast, parcel, root)?).bytes, root)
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
        let call = self.composite(Operation::ScatterValue);
        self.group.shielded(|| {
            let parcel = self.at_root(values, root, |values| Parcel::for_each_rank(values, self));
            call.open(&given(call.ship(Collective::Scatter, parcel, root)?).bytes, root)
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
        let call = self.composite(Operation::GatherValue);
        self.group.shielded(|| {
            let parcel = call.ship(Collective::Gather, Parcel::of([value]), root)?;
            parcel.map(|parcel| call.open_all(&parcel)).transpose()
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
        let call = self.composite(Operation::AllGatherValue);
        self.group.shielded(|| {
            call.open_all(&given(call.ship(Collective::AllGather, Parcel::of([value]), 0)?))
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
        let call = self.composite(Operation::AllToAllValue);
        self.group.shielded(|| {
            let parcel = Parcel::for_each_rank(values, self);
            call.open_all(&given(call.ship(Collective::AllToAll, parcel, 0)?))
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
        let call = self.composite(Operation::ReduceValue);
        self.group.shielded(|| call.reduce_value(Collective::Gather, value, combine, root))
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
        let call = self.composite(Operation::AllReduceValue);
        self.group
            .shielded(|| call.reduce_value(Collective::AllGather, value, combine, 0))
            .map(given)
    }

    /// What this rank sends in a call where only the root does.
    fn at_root<V>(&self, value: Option<V>, root: usize, pack: impl FnOnce(V) -> Packed) -> Packed {
        match self.rank() == root {
            true => pack(value.ok_or("it is the root, but has no value to send")?),
            false => Ok(Parcel::default()),
        }
    }
}

/// Encoded values, end to end. No value is empty, so a length of zero stands for none.
#[derive(Default)]
struct Parcel {
    bytes: Vec<u8>,
    lengths: Vec<usize>,
}

/// A parcel, or this rank's objection to the call.
type Packed = Result<Parcel, String>;

impl Parcel {
    fn of<T: Serialize>(values: impl IntoIterator<Item = T>) -> Packed {
        let mut bytes = Vec::with_capacity(ALWAYS_DIRECT_BYTES);
        let length = |value| {
            let start = bytes.len();
            encode(&value, &mut bytes).map(|()| bytes.len() - start)
        };
        match values.into_iter().map(length).collect() {
            Ok(lengths) => Ok(Self { bytes, lengths }),
            Err(cause) => Err(format!("its value will not encode: {cause}")),
        }
    }

    fn for_each_rank<T: Serialize>(values: Vec<T>, world: &World) -> Packed {
        match (values.len(), world.size()) {
            (count, size) if count == size => Self::of(values),
            (count, size) => Err(format!("it gives {count} values for {size} ranks")),
        }
    }

    /// Each sender that has a value here, and the value's bytes.
    fn pieces(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let mut rest = &self.bytes[..];
        let lengths = self.lengths.iter().enumerate().filter(|(_, length)| **length > 0);
        lengths.filter_map(move |(sender, &length)| Some((sender, rest.split_off(..length)?)))
    }
}

impl Composite<'_> {
    /// Moves parcels. One that is split has a value, or none, for each rank.
    fn ship(self, collective: Collective, parcel: Packed, root: usize) -> Result<Option<Parcel>> {
        let (nothing, mut lengths) = (Parcel::default(), Vec::new());
        let sent = parcel.as_ref().unwrap_or(&nothing);
        let bytes = self.run_fresh(Request {
            root,
            chosen: collective.splits(),
            lengths: &sent.lengths,
            objection: parcel.as_ref().err().map(String::as_str),
            received: Some(&mut lengths),
            ..sending(collective, &sent.bytes)
        })?;
        Ok(bytes.map(|bytes| Parcel { bytes, lengths }))
    }

    fn open<T: DeserializeOwned>(self, bytes: &[u8], sender: usize) -> Result<T> {
        decode(bytes).map_err(|cause| {
            let (rank, name) = (self.world.rank(), type_name::<T>());
            let fault =
                format!("rank {rank} cannot decode rank {sender}'s value as {name}: {cause}");
            self.mismatch(sender, &fault)
        })
    }

    fn open_all<T: DeserializeOwned>(self, parcel: &Parcel) -> Result<Vec<T>> {
        parcel.pieces().map(|(sender, bytes)| self.open(bytes, sender)).collect()
    }

    /// Brings the values, or the two halves' combinations, to the ranks that `last` gives to.
    fn reduce_value<T: Serialize + DeserializeOwned>(
        self,
        last: Collective,
        value: T,
        mut combine: impl FnMut(T, T) -> T,
        root: usize,
    ) -> Result<Option<T>> {
        let (rank, size) = (self.world.rank(), self.world.size());
        let mut own = Parcel::of([&value]);
        if size > 2 {
            let limit = ALWAYS_DIRECT_BYTES.max(DIRECT_BYTES / size);
            // All ranks must learn whether any value is held back, so this is never a gather.
            // It has no use for the root, but checks it.
            let held_back =
                own.as_mut().ok().filter(|own| own.bytes.len() > limit).map(std::mem::take);
            let all = given(self.ship(Collective::AllGather, own, root)?);
            if !all.lengths.contains(&0) {
                let wanted = last.gives_to(rank, root);
                return wanted.then(|| self.fold(all, &mut combine)).transpose();
            }
            own = self.halve(value, held_back, &mut combine)?;
        } else {
            drop(value);
        }
        self.ship(last, own, root)?.map(|all| self.fold(all, &mut combine)).transpose()
    }

    /// Combines blocks of ranks in pairs, each pair on its first rank, until two blocks are left.
    /// Gives what this rank then holds. `encoded` saves encoding `value` again.
    fn halve<T: Serialize + DeserializeOwned>(
        self,
        value: T,
        mut encoded: Option<Parcel>,
        combine: &mut impl FnMut(T, T) -> T,
    ) -> Result<Packed> {
        let (rank, size) = (self.world.rank(), self.world.size());
        let mut held = Some(value);
        let pack = |value, encoded: Option<_>| encoded.map_or_else(|| Parcel::of(value), Ok);
        for width in (0..split(0..size).ilog2()).map(|level| 1 << level) {
            let mut parcel = Ok(Parcel::default());
            if rank % (2 * width) == width {
                parcel = pack(held.take(), encoded.take());
            }
            if let Ok(Parcel { bytes, lengths }) = &mut parcel {
                *lengths = vec![0; size];
                lengths[rank & !width] = bytes.len();
            }
            let arrived = given(self.ship(Collective::AllToAll, parcel, 0)?);
            if let Some(right) = self.open_all(&arrived)?.pop() {
                encoded = None;
                held = held.map(|left| combine(left, right));
            }
        }
        Ok(pack(held, encoded))
    }

    /// Combines the values in a parcel by the promised tree.
    fn fold<T: DeserializeOwned>(
        self,
        parcel: Parcel,
        combine: &mut impl FnMut(T, T) -> T,
    ) -> Result<T> {
        fn tree<T>(
            leaves: &mut impl Iterator<Item = T>,
            count: usize,
            combine: &mut impl FnMut(T, T) -> T,
        ) -> T {
            if count == 1 {
                return leaves.next().expect("the leaves were counted");
            }
            let middle = split(0..count);
            let (left, right) =
                (tree(leaves, middle, combine), tree(leaves, count - middle, combine));
            combine(left, right)
        }
        let values = self.open_all(&parcel)?;
        drop(parcel);
        let count = values.len();
        Ok(tree(&mut values.into_iter(), count, combine))
    }
}
