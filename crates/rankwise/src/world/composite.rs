//! A user's call that is made of one or more of the core's collectives.

use super::reducing::combining_in_place;
use super::{World, sending};
use crate::array::sealed::Owned;
use crate::raw::{Collective, Destination, ElementType, MAX_DIMENSIONS, Operation};
use crate::raw::{Request, Site, Subject, View};
use crate::{Element, Error, ErrorKind, Result, op};
use std::fmt::{self, Formatter};

/// Gives each of those collectives the user's name for the call, and the user's line.
#[derive(Clone, Copy)]
pub(super) struct Composite<'a> {
    pub world: &'a World,
    operation: Operation,
    site: Site<'static>,
    subject: Option<&'a dyn Subject>,
    /// If calls are being recorded, how many collectives came before this call's first.
    earlier: Option<u64>,
}

impl World {
    #[inline]
    #[track_caller]
    pub(super) fn composite(&self, operation: Operation) -> Composite<'_> {
        let earlier = self.group.recorded_calls();
        Composite { world: self, operation, site: Site::caller(), subject: None, earlier }
    }
}

impl<'a> Composite<'a> {
    /// The same call, in which the ranks must also agree on `subject`.
    #[inline]
    pub fn about(self, subject: &'a dyn Subject) -> Self {
        Self { subject: Some(subject), ..self }
    }

    /// The subject that `words` spell out and `display` shows, for one too long to trust to a digest,
    /// such as shapes. No word is `usize::MAX`.
    ///
    /// The ranks compare a new subject in full, and from then on only its number. So ranks that
    /// differ either fail here, or give different numbers.
    #[inline]
    pub fn settle<F: Fn(&mut Formatter) -> fmt::Result>(
        self,
        words: impl Iterator<Item = usize> + Clone,
        display: F,
    ) -> Result<Described<F>> {
        self.world.group.check_process()?;
        let mut subject = Described(0, display);
        let found = self.world.group.subjects(self.operation, self.site)?.find(words.clone());
        subject.0 = match found {
            Some(number) => number,
            None => self.about(&subject).compare(words.collect())?,
        };
        Ok(subject)
    }

    /// The words travel as the extents of empty arrays, which an opening compares exactly.
    #[cold]
    fn compare(self, words: Box<[usize]>) -> Result<u32> {
        for part in words.chunks(MAX_DIMENSIONS - 2) {
            let shape = [&[0, words.len()], part].concat();
            let mut nothing = [0u8; 0];
            let view = View::packed(nothing.as_ptr(), &shape);
            let request = combining_in_place(Collective::AllReduce, &mut nothing, &op::Or);
            self.run(
                Request { input: Some(view), ..request }.with_output(Destination::fixed(view)),
            )?;
        }
        Ok(self.world.group.subjects(self.operation, self.site)?.keep(words))
    }

    #[inline]
    pub fn run(self, request: Request<'a>) -> Result<()> {
        self.world.run(self.adopt(request))
    }

    #[inline]
    pub fn run_fresh<O: Owned>(self, request: Request<'a>) -> Result<Option<O>> {
        self.world.run_fresh(self.adopt(request))
    }

    #[inline]
    fn adopt(self, request: Request<'a>) -> Request<'a> {
        let Self { world, operation, site, subject, earlier } = self;
        let sequel = earlier.is_some() && earlier != world.group.recorded_calls();
        Request { operation, site, subject, sequel, ..request }
    }

    /// Fails a call that opens with an all-reduce, on every rank, for a fault in this one's arguments.
    #[cold]
    pub fn object(self, fault: &str) -> Error {
        let request = Request { objection: Some(fault), ..sending(Collective::AllReduce, &0u8) };
        self.run(request).expect_err("an objection fails the call")
    }

    /// Fails the group for a disagreement that this rank has found after the data has moved.
    #[cold]
    pub fn mismatch(self, culprit: usize, fault: &str) -> Error {
        let Self { world, operation, site, .. } = self;
        let call = world.group.link.completed(world.rank());
        let text = format!("ranks disagree in call {call}, {operation} at {site}: {fault}");
        world.group.fail(Error::new(ErrorKind::Mismatch, Some(culprit), text).in_call(call))
    }
}

/// A subject: its digest, and a way to display it.
pub(super) struct Described<F: Fn(&mut Formatter) -> fmt::Result>(pub u32, pub F);

impl<F: Fn(&mut Formatter) -> fmt::Result> Subject for Described<F> {
    fn digest(&self) -> u32 {
        self.0
    }
}

impl<F: Fn(&mut Formatter) -> fmt::Result> fmt::Display for Described<F> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.1(f)
    }
}

/// The subject that a few small `words` identify and `display` shows.
#[inline]
pub(super) fn subject(
    words: impl IntoIterator<Item = usize>,
    display: impl Fn(&mut Formatter) -> fmt::Result,
) -> impl Subject {
    Described(digest(words), display)
}

/// The subject of a call whose ranks need only have the same type of element.
#[inline]
pub(super) fn typed<T: Element>() -> impl Subject {
    let element = ElementType::of::<T>();
    subject([element.kind.digest(), element.size], move |f| write!(f, "{element}"))
}

/// Unlike the standard library's hashes, it is the same in every build and on every machine.
#[inline]
pub(super) fn digest(words: impl IntoIterator<Item = usize>) -> u32 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |state: u64, word: u64| (state.rotate_left(29) ^ word).wrapping_mul(ODD);
    // Sign extension makes `usize::MAX` one word whatever its width.
    let state = words.into_iter().fold(ODD, |state, word| mix(state, word as isize as u64));
    (mix(state, 0) >> 32) as u32
}
