//! Receiving one message, and looking for one.

use super::{Envelope, Front, Letter, Office, STEP_BYTES, Wish};
use crate::executor::{Layout, Port};
use crate::group::Group;
use crate::raw::{Destination, ElementType, Kind, Site};
use crate::waiting::{ENQUIRY, Lane, Progress, Task};
use crate::{Error, ErrorKind, Result};
use rankwise_transport::{Departure, Needs, copy_past_cache, outgrows_cache};
use std::time::Duration;

pub(super) const BYTE: ElementType = ElementType { kind: Kind::Unsigned, size: 1 };

/// What a receive and a probe have in common.
#[derive(Clone, Copy)]
struct Search<'a> {
    group: &'a Group,
    wish: Wish,
    call: &'static str,
    site: Site<'a>,
}

impl<'a> Search<'a> {
    #[inline]
    fn new(
        group: &'a Group,
        from: Option<usize>,
        tag: u32,
        call: &'static str,
        site: Site<'a>,
    ) -> Result<Self> {
        group.check_message(from, call, site).map(|()| Self {
            group,
            wish: Wish { from, tag },
            call,
            site,
        })
    }

    fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.group.link.size()).filter(|&peer| peer != self.group.link.rank())
    }

    fn present(&self) -> impl Iterator<Item = usize> {
        self.others().filter(|&peer| self.group.link.departure(peer).is_none())
    }

    /// A sender that has left may have left the message too, behind one that another receive is
    /// reading. It adds nothing afterwards, so a queue that is then found empty stays so.
    fn inspect(&self, waited: Duration) -> Option<Error> {
        let link = &self.group.link;
        if link.spans_hosts() && waited >= ENQUIRY {
            // Among all ranks, one that is still there is enough.
            self.wish.from.or_else(|| self.present().next()).inspect(|&peer| link.watch(peer));
        }
        self.departure().filter(|_| !self.group.office().has_records(&self.group.link, self.wish))
    }

    /// A search among all ranks fails if any has failed, or if all have finished.
    fn departure(&self) -> Option<Error> {
        let Some(from) = self.wish.from else {
            let all_gone = self.present().next().is_none();
            return self
                .group
                .departure_among(self.others(), |_, how| all_gone || *how != Departure::Finished);
        };
        self.group.departure_among([from].into_iter(), |_, _| true).or_else(|| self.group.recall())
    }

    fn needs(&self) -> Needs {
        match self.wish.from {
            Some(from) => self.group.needs([from], false),
            None if self.group.link.size() == 1 => self.group.needs([0], false),
            None => self.group.needs(self.present(), true),
        }
    }

    fn describe(&self) -> String {
        let from = self.wish.from.map_or("any rank".into(), |from| format!("rank {from}"));
        format!("a {} from {from} with tag {}, at {}", self.call, self.wish.tag, self.site)
    }
}

enum Stage {
    /// It is among the office's wishes, or has been assigned a message.
    Wishing,
    /// It has taken a message that was there already, whole or not.
    Found(Letter, bool),
    /// The rest of the message is at the front of its queue.
    Reading {
        read: usize,
        bytes: usize,
    },
    Done,
}

pub(crate) struct Receive<'a> {
    search: Search<'a>,
    output: Destination<'a>,
    /// `None` for a value.
    element: Option<ElementType>,
    /// Its place among the group's receives.
    number: u64,
    stage: Stage,
    owes_wake: bool,
}

impl<'a> Receive<'a> {
    /// Takes the receive's place among those that may want the same message.
    ///
    /// # Safety
    ///
    /// The output holds elements of that type, or bytes, and nothing else touches it while this lives.
    #[inline]
    pub unsafe fn new(
        group: &'a Group,
        (output, element): (Destination<'a>, Option<ElementType>),
        from: Option<usize>,
        tag: u32,
        site: Site<'a>,
    ) -> Result<Self> {
        let (search, mut office) =
            (Search::new(group, from, tag, "receive", site)?, group.office());
        office.open(&group.link);
        office.receives += 1;
        let number = office.receives;
        let stage = match office.take(search.wish, number) {
            Some((letter, whole)) => Stage::Found(letter, whole),
            None => {
                office.wishes.add(search.wish, number);
                Stage::Wishing
            }
        };
        Ok(Self { search, output, element, number, stage, owes_wake: false })
    }

    /// The rank whose message this has received.
    pub fn sender(&self) -> usize {
        self.search.wish.from.expect("it has found its message")
    }

    /// The size of the output, which is that of the message once there is one.
    pub fn bytes(&self) -> usize {
        self.output.view.map_or(0, |view| view.len * self.element.unwrap_or(BYTE).size)
    }

    /// Takes the receive back, unless it has been given a message.
    pub fn withdraw(&mut self) -> bool {
        self.is_unserved()
            && self.search.group.office().wishes.remove(self.search.wish, self.number)
    }

    #[cold]
    fn mismatch(&self, envelope: &Envelope) -> Error {
        let fixed = self.output.view.as_ref().filter(|_| self.output.owner.is_none());
        let ndim = self.output.owner.as_ref().and_then(|owner| owner.ndim);
        let expected = match (self.element, fixed, ndim) {
            _ if self.output.is_open() => "an array".into(),
            (None, ..) => "a value".into(),
            (Some(element), Some(view), _) => format!("{element}{:?}", view.shape()),
            (Some(element), None, Some(ndim)) => {
                format!("{element}[{}]", vec!["_"; ndim].join(", "))
            }
            (Some(element), None, None) => format!("{element}[..]"),
        };
        let (rank, Envelope { from, tag, .. }) = (self.search.group.link.rank(), envelope);
        let text = format!(
            "ranks disagree in a message with tag {tag}\n  rank {from} sent {envelope}\n  rank {rank} expects {expected} at {}",
            self.search.site
        );
        Error::new(ErrorKind::Mismatch, Some(*from), text)
    }

    /// Checks the message, fits the output to it, and copies what has been set aside.
    #[inline]
    fn accept(&mut self, office: &mut Office, letter: &Letter, whole: bool) -> Result<()> {
        let (link, envelope) = (&self.search.group.link, &letter.envelope);
        if envelope.element != self.element && envelope.element.is_some() && self.output.is_open() {
            self.element = envelope.element;
        }
        if envelope.element != self.element || !self.output.can_take(&envelope.shape) {
            return Err(self.mismatch(envelope));
        }
        self.output.fit(&envelope.shape, self.element.unwrap_or(BYTE), link.rank())?;
        self.search.wish.from = Some(envelope.from);
        office.turn = if envelope.from + 1 == link.size() { 0 } else { envelope.from + 1 };
        let (incoming, bytes) = (&office.incoming[envelope.from], envelope.bytes());
        if whole {
            incoming.inbox.credit(link, bytes);
        } else if incoming.first.is_none_or(|first| first.1 < bytes) {
            // A sender that is past its limit has sent no data yet.
            let awaited = letter.held.is_empty() && incoming.first.is_none_or(|first| first.1 == 0);
            incoming.inbox.grant(link, letter.number, awaited);
            self.owes_wake = true;
        }
        // SAFETY: the output has the message's size.
        unsafe {
            store(&self.output, self.element_size(), 0, letter.held.as_ptr(), letter.held.len())
        };
        self.stage =
            if whole { Stage::Done } else { Stage::Reading { read: letter.held.len(), bytes } };
        Ok(())
    }

    #[inline]
    fn element_size(&self) -> usize {
        self.element.unwrap_or(BYTE).size
    }

    /// Where the sender could write the fitted output itself.
    #[inline]
    fn target(&self) -> Option<*mut u8> {
        let view = self.output.view.as_ref()?;
        Port::of(view, self.element_size(), None, false, &mut Layout::default()).0.address()
    }

    /// Looks for the message that this receive has been or can be given.
    #[inline]
    fn seek(&mut self, office: &mut Office) -> Result<bool> {
        let (link, number) = (&self.search.group.link, self.number);
        let mine =
            |office: &Office| office.assigned.iter().position(|(receive, _)| *receive == number);
        let moved = mine(office).is_some() || office.pump_for(link, self.search.wish)?;
        if let Some(index) = mine(office) {
            let (_, letter) = office.assigned.swap_remove(index);
            self.accept(office, &letter, false)?;
        }
        if moved && !office.assigned.is_empty() {
            link.endpoint().rouse();
        }
        Ok(moved)
    }
}

/// Copies `length` bytes into `output`, whose elements have this `size`, from `offset` on.
///
/// # Safety
///
/// The output has been fitted, and the range lies within it.
#[inline(always)]
pub(super) unsafe fn store(
    output: &Destination,
    size: usize,
    offset: usize,
    from: *const u8,
    length: usize,
) {
    if let Some(view) = output.view.as_ref().filter(|_| length > 0) {
        let mut layout = Layout::default();
        let (port, bytes) = Port::of(view, size, None, false, &mut layout);
        let port = port.after(offset);
        // SAFETY: the caller's promise.
        unsafe {
            match port.address() {
                Some(to) if outgrows_cache(bytes) => copy_past_cache(from, to, length),
                _ => port.write(from, length),
            }
        }
    }
}

impl Task for Receive<'_> {
    #[inline]
    fn advance(&mut self) -> Result<Progress> {
        let (group, link) = (self.search.group, &self.search.group.link);
        let (mut office, mut moved) = (group.office(), false);
        match self.stage {
            Stage::Wishing => moved = self.seek(&mut office)?,
            Stage::Found(..) => {
                if let Stage::Found(letter, whole) = std::mem::replace(&mut self.stage, Stage::Done)
                {
                    self.accept(&mut office, &letter, whole)?;
                }
                moved = true;
            }
            _ => {}
        }
        if let Stage::Reading { mut read, bytes } = self.stage {
            let Office { incoming, trays, loans, wishes, .. } = &mut *office;
            let incoming = &mut incoming[self.sender()];
            if read == 0 && !link.is_far(self.sender()) {
                // SAFETY: the sender is on this host, and the output has the message's size.
                let taken =
                    unsafe { incoming.take_offer((link, loans, self.sender()), || self.target()) };
                read = taken.map_or(0, |()| bytes);
            }
            let (mut pulled, before) = (false, read);
            while !incoming.is_complete() && read - before < STEP_BYTES {
                let came = incoming.pull(link, trays, |start, length| {
                    // SAFETY: the output has the message's size, and these are its next bytes.
                    unsafe { store(&self.output, self.element_size(), read, start, length) };
                    read += length;
                    Ok(())
                })?;
                if !came {
                    break;
                }
                pulled = true;
            }
            self.stage = Stage::Reading { read, bytes };
            (moved, self.owes_wake) = (moved || pulled, self.owes_wake || (pulled && read < bytes));
            if incoming.is_complete() {
                incoming.inbox.credit(link, bytes);
                (incoming.front, self.stage) = (Front::Closed, Stage::Done);
                if !wishes.is_empty() {
                    link.endpoint().rouse();
                }
            }
        }
        if let Stage::Done = self.stage {
            self.settle();
            return Ok(Progress::Done);
        }
        Ok(if moved { Progress::Moved } else { Progress::Stuck })
    }

    #[inline]
    fn settle(&mut self) {
        if std::mem::take(&mut self.owes_wake) {
            self.search.group.link.wake(&[self.sender()]);
        }
    }

    fn awaited(&self) -> Option<usize> {
        self.search.wish.from
    }

    fn inspect(&mut self, waited: Duration) -> Option<Error> {
        self.search.inspect(waited)
    }

    /// A message that has begun to arrive is being sent.
    fn needs(&self) -> Option<Needs> {
        self.is_unserved().then(|| self.search.needs())
    }

    fn is_unserved(&self) -> bool {
        matches!(self.stage, Stage::Wishing)
    }

    fn describe(&self) -> String {
        self.search.describe()
    }

    fn abandon(&mut self, error: Error) -> Error {
        self.search.group.fail(error)
    }

    fn place(&self) -> Option<(Lane, u64)> {
        Some((Lane::Receives(self.search.wish.from), self.number))
    }

    /// A receive that is looking for its message hands out those that it finds for others.
    fn overtakers(&self) -> Option<Vec<u64>> {
        self.is_unserved().then(|| self.search.group.office().takers(self.search.wish).collect())
    }
}

/// Waits until a message could be received.
pub(crate) struct Probe<'a> {
    search: Search<'a>,
    pub found: Option<Envelope>,
}

impl<'a> Probe<'a> {
    pub fn new(group: &'a Group, from: Option<usize>, tag: u32, site: Site<'a>) -> Result<Self> {
        let search = Search::new(group, from, tag, "probe", site)?;
        group.office().open(&group.link);
        Ok(Self { search, found: None })
    }
}

impl Task for Probe<'_> {
    fn advance(&mut self) -> Result<Progress> {
        let Search { group, wish, .. } = self.search;
        let mut office = group.office();
        self.found = office.find(wish).map(|letter| letter.envelope.clone());
        if self.found.is_some() {
            return Ok(Progress::Done);
        }
        let moved = office.pump_for(&group.link, wish)?;
        if moved && !office.assigned.is_empty() {
            group.link.endpoint().rouse();
        }
        Ok(if moved { Progress::Moved } else { Progress::Stuck })
    }

    fn inspect(&mut self, waited: Duration) -> Option<Error> {
        self.search.inspect(waited)
    }

    fn needs(&self) -> Option<Needs> {
        Some(self.search.needs())
    }

    fn is_unserved(&self) -> bool {
        true
    }

    fn describe(&self) -> String {
        self.search.describe()
    }

    fn abandon(&mut self, error: Error) -> Error {
        self.search.group.fail(error)
    }
}
