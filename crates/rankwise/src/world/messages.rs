//! Messages between two ranks.

use super::{World, given};
use crate::array::sealed;
use crate::mail::{Envelope, Probe, Receive, Send};
use crate::raw::{Destination, ElementType, Site, View};
use crate::waiting::{Both, Progress, Task};
use crate::{Error, ErrorKind, Input, Output, Owned, Result, value};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[inline]
pub(super) fn array<A: Input + ?Sized>(array: &A) -> (View<'_>, Option<ElementType>) {
    (array.as_raw(), Some(ElementType::of::<A::Element>()))
}

#[inline]
pub(super) fn into<O: Output + ?Sized>(out: &mut O) -> (Destination<'_>, Option<ElementType>) {
    (out.as_destination(), Some(ElementType::of::<O::Element>()))
}

impl World {
    /// Sends `input` to rank `to`, which may be this one.
    ///
    /// It returns once the array has been copied, whether or not it has been received, so two ranks
    /// may both send first. Only if this rank's unreceived messages would come to more than
    /// [`HELD_BYTES`](crate::HELD_BYTES) does it wait for a receiver. Messages with the same group,
    /// sender and tag arrive in order, and outlive a sender that has finished.
    ///
    /// ```
    /// # rankwise::threads(2, |world| {
    /// let other = 1 - world.rank();
    /// world.send(&[world.rank(), 7], other, 0)?;
    /// let answer: Vec<usize> = world.receive(other, 0)?;
    /// assert_eq!(answer, [other, 7]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn send<A: Input + ?Sized>(&self, input: &A, to: usize, tag: u32) -> Result<()> {
        self.send_raw(array(input), to, tag, Site::caller())
    }

    fn send_raw(
        &self,
        input: (View, Option<ElementType>),
        to: usize,
        tag: u32,
        site: Site,
    ) -> Result<()> {
        // SAFETY: the view comes from a sealed trait, under a shared borrow.
        let mut send = unsafe {
            if self.group.enter().send_express(&input, to, tag) {
                return Ok(());
            }
            Send::new(&self.group, input, to, tag, site)?
        };
        send.allow_offer();
        self.group.attend("send", site, &mut send, Send::bytes)
    }

    /// [`send`](World::send) for a front end. With no element type, the view is the bytes of a value.
    ///
    /// # Safety
    ///
    /// The view describes live elements of that type, which nothing writes until this returns.
    #[inline]
    #[track_caller]
    pub unsafe fn send_untyped(
        &self,
        input: (View, Option<ElementType>),
        to: usize,
        tag: u32,
    ) -> Result<()> {
        self.send_raw(input, to, tag, Site::caller())
    }

    /// [`receive_into`](World::receive_into) for a front end, from any rank if `from` is `None`.
    /// Gives the sender. With no element type, the output takes the bytes of a value.
    ///
    /// # Safety
    ///
    /// The output describes distinct elements of that type, which nothing else touches until this
    /// returns.
    #[inline]
    #[track_caller]
    pub unsafe fn receive_untyped(
        &self,
        output: (Destination, Option<ElementType>),
        from: Option<usize>,
        tag: u32,
    ) -> Result<usize> {
        self.receive_raw(output, from, tag, Site::caller())
    }

    /// [`send_receive`](World::send_receive) for a front end.
    ///
    /// # Safety
    ///
    /// As for [`World::send_untyped`] and [`World::receive_untyped`].
    #[track_caller]
    pub unsafe fn send_receive_untyped(
        &self,
        input: (View, Option<ElementType>),
        to: usize,
        output: (Destination, Option<ElementType>),
        from: usize,
        tag: u32,
    ) -> Result<()> {
        self.exchange(input, to, output, from, tag, Site::caller())
    }

    /// Gives the sender.
    fn receive_raw(
        &self,
        mut output: (Destination, Option<ElementType>),
        from: Option<usize>,
        tag: u32,
        site: Site,
    ) -> Result<usize> {
        self.group.enter();
        // SAFETY: the destination comes from a sealed trait, under a unique borrow.
        let mut receive = unsafe {
            if let Some(from) = from
                && self.group.receive_express(&mut output, from, tag)
            {
                return Ok(from);
            }
            Receive::new(&self.group, output, from, tag, site)?
        };
        self.group.attend("receive", site, &mut receive, Receive::bytes).map(|()| receive.sender())
    }

    #[inline]
    fn receive_fresh<O: sealed::Owned>(
        &self,
        element: Option<ElementType>,
        from: Option<usize>,
        tag: u32,
        site: Site,
    ) -> Result<(O, usize)> {
        let mut sender = 0;
        let call = |output: Destination| {
            sender = self.receive_raw((output, element), from, tag, site)?;
            Ok(true)
        };
        // SAFETY: a receive that succeeds has written all of its output.
        Ok((given(unsafe { O::receive(None, call) }?), sender))
    }

    /// Receives an array from rank `from` into a new `Vec`, `Array` or number.
    ///
    /// Another element type or number of axes than was sent is a [`Mismatch`](ErrorKind::Mismatch).
    #[track_caller]
    pub fn receive<O: Owned>(&self, from: usize, tag: u32) -> Result<O> {
        let element = Some(ElementType::of::<O::Element>());
        self.receive_fresh(element, Some(from), tag, Site::caller()).map(|(array, _)| array)
    }

    /// [`receive`](World::receive) into `out`. If that owns its storage it is resized; a view or
    /// slice of another shape than was sent is a [`Mismatch`](ErrorKind::Mismatch).
    #[track_caller]
    pub fn receive_into<O: Output + ?Sized>(
        &self,
        out: &mut O,
        from: usize,
        tag: u32,
    ) -> Result<()> {
        self.receive_raw(into(out), Some(from), tag, Site::caller()).map(drop)
    }

    /// [`receive`](World::receive) from whichever rank has sent a message with `tag`. Gives the
    /// sender too. It fails if any rank has failed, or if all the others have finished.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// world.send(&(10 * world.rank()), 0, 5)?;
    /// for _ in (0..world.size()).filter(|_| world.rank() == 0) {
    ///     let (number, sender): (usize, _) = world.receive_any(5)?;
    ///     assert_eq!(number, 10 * sender);
    /// }
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn receive_any<O: Owned>(&self, tag: u32) -> Result<(O, usize)> {
        self.receive_fresh(Some(ElementType::of::<O::Element>()), None, tag, Site::caller())
    }

    /// [`receive_any`](World::receive_any) into `out`. Gives the sender.
    #[track_caller]
    pub fn receive_any_into<O: Output + ?Sized>(&self, out: &mut O, tag: u32) -> Result<usize> {
        self.receive_raw(into(out), None, tag, Site::caller())
    }

    /// Sends to one rank while it receives from another, or the same. Neither message is held, so
    /// this is the quickest way to exchange large arrays, and the limit on held messages cannot stop it.
    ///
    /// ```
    /// # rankwise::threads(3, |world| {
    /// let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
    /// let mut theirs = 0;
    /// world.send_receive(&world.rank(), next, &mut theirs, previous, 0)?;
    /// assert_eq!(theirs, previous);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn send_receive<A: Input + ?Sized, O: Output + ?Sized>(
        &self,
        input: &A,
        to: usize,
        out: &mut O,
        from: usize,
        tag: u32,
    ) -> Result<()> {
        self.exchange(array(input), to, into(out), from, tag, Site::caller())
    }

    fn exchange(
        &self,
        input: (View, Option<ElementType>),
        to: usize,
        output: (Destination, Option<ElementType>),
        from: usize,
        tag: u32,
        site: Site,
    ) -> Result<()> {
        let group = self.group.enter();
        // SAFETY: as in `send_raw`.
        if unsafe { group.send_express(&input, to, tag) } {
            return self.receive_raw(output, Some(from), tag, site).map(drop);
        }
        // SAFETY: as in `send_raw` and `receive_raw`.
        let (send, receive) = unsafe {
            (
                Send::new(group, input, to, tag, site)?,
                Receive::new(group, output, Some(from), tag, site)?,
            )
        };
        let bytes = send.bytes();
        group.attend("send_receive", site, &mut Both::new(send, receive), |_| bytes)
    }

    /// Waits for a message with `tag` from `from`, or from any rank if that is `None`, and tells of
    /// it without receiving it.
    ///
    /// ```
    /// let world = rankwise::init()?;
    /// world.send(&[1.0; 5], world.rank(), 3)?;
    /// let envelope = world.probe(None, 3)?;
    /// assert_eq!((envelope.sender(), envelope.shape()), (world.rank(), Some(&[5][..])));
    /// assert_eq!(world.try_probe(None, 4)?, None);
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    #[track_caller]
    pub fn probe(&self, from: Option<usize>, tag: u32) -> Result<Envelope> {
        let mut probe = Probe::new(self.group.enter(), from, tag, Site::caller())?;
        self.group.attend("probe", Site::caller(), &mut probe, |_| 0).map(|()| given(probe.found))
    }

    /// [`probe`](World::probe) without waiting. It fails if the message can never come, so that a
    /// loop round it cannot hang.
    #[track_caller]
    pub fn try_probe(&self, from: Option<usize>, tag: u32) -> Result<Option<Envelope>> {
        let mut probe = Probe::new(self.group.enter(), from, tag, Site::caller())?;
        // A loop round this call is a wait like any other.
        let obstacle = self.group.obstacle(&mut probe, crate::waiting::ENQUIRY);
        self.group.poll(&probe);
        loop {
            match (probe.advance(), obstacle.clone()) {
                (Ok(Progress::Moved), _) => {}
                (Err(error), _) | (Ok(Progress::Stuck), Some(error)) => {
                    return Err(probe.abandon(error));
                }
                (Ok(_), _) => return Ok(probe.found),
            }
        }
    }

    /// [`send`](World::send) for any serde value.
    ///
    /// ```
    /// # rankwise::threads(2, |world| {
    /// world.send_value(&(world.rank(), "ready"), 1 - world.rank(), 0)?;
    /// let (rank, word) = world.receive_value::<(usize, String)>(1 - world.rank(), 0)?;
    /// assert_eq!((rank, &*word), (1 - world.rank(), "ready"));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn send_value<T: Serialize + ?Sized>(&self, value: &T, to: usize, tag: u32) -> Result<()> {
        let site = Site::caller();
        self.send_raw((array(&self.encode_message(value, site)?).0, None), to, tag, site)
    }

    pub(super) fn encode_message<T: Serialize + ?Sized>(
        &self,
        value: &T,
        site: Site,
    ) -> Result<Vec<u8>> {
        self.group.check()?;
        let mut bytes = Vec::with_capacity(128);
        self.group.shielded(|| value::encode(value, &mut bytes)).map_err(|fault| {
            let text = format!("cannot encode the value that it sends at {site}: {fault}");
            self.group.blame_self(ErrorKind::InvalidArgument, text)
        })?;
        Ok(bytes)
    }

    /// Receives what [`send_value`](World::send_value) sent. A value that is not a `T` is a
    /// [`Mismatch`](ErrorKind::Mismatch).
    #[track_caller]
    pub fn receive_value<T: DeserializeOwned>(&self, from: usize, tag: u32) -> Result<T> {
        self.receive_decoded(Some(from), tag, Site::caller()).map(|(value, _)| value)
    }

    /// [`receive_value`](World::receive_value) from any rank. Gives the sender too.
    #[track_caller]
    pub fn receive_any_value<T: DeserializeOwned>(&self, tag: u32) -> Result<(T, usize)> {
        self.receive_decoded(None, tag, Site::caller())
    }

    fn receive_decoded<T: DeserializeOwned>(
        &self,
        from: Option<usize>,
        tag: u32,
        site: Site,
    ) -> Result<(T, usize)> {
        let (bytes, sender): (Vec<u8>, _) = self.receive_fresh(None, from, tag, site)?;
        Ok((decode_message(&self.group, &bytes, sender, site)?, sender))
    }
}

pub(super) fn decode_message<T: DeserializeOwned>(
    group: &crate::group::Group,
    bytes: &[u8],
    sender: usize,
    site: Site,
) -> Result<T> {
    group.shielded(|| value::decode(bytes)).map_err(|fault| {
        let (rank, expected) = (group.link.rank(), std::any::type_name::<T>());
        let text = format!("rank {rank} expects {expected} from rank {sender} at {site}, but cannot decode its value: {fault}");
        group.fail(Error::new(ErrorKind::Mismatch, Some(sender), text))
    })
}
