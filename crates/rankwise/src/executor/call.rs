//! One collective call on one rank, as a machine that can stop and be resumed.

use super::carried::{Payloads, Reduction, collect};
use super::diagnose::{self, Grievance};
use super::evaluate::Combiner;
use super::geometry::Agreement;
use super::precedent::Recall;
use super::propose::propose;
use super::terms::{Post, flag};
use super::{Member, Progress, naming};
use crate::Result;
use crate::raw::{Destination, ElementType, Kind, Request};
use rankwise_transport::{Link, ROUNDS};

/// The post in which ranks explain themselves after a failed opening.
pub(super) const STATEMENT: usize = ROUNDS - 1;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The opening exchange.
    Opening,
    /// The ranks compare the name of their element type.
    Naming,
    /// A second exchange, when uneven pieces go into views, whose fit the terms cannot show.
    Confirming {
        fits: bool,
    },
    /// The call has failed everywhere, and the ranks tell each other why.
    Diagnosing,
    Transferring,
}

pub(crate) struct Call<'r, 'a> {
    request: &'r mut Request<'a>,
    pub number: u64,
    stage: Stage,
    round: usize,
    /// How many of the round's speakers have been heard.
    heard: usize,
    /// Whether the plan's peers have been given news since they were last woken.
    owes_wake: bool,
    grievance: Option<Grievance>,
    precedent: Recall,
}

impl<'r, 'a> Call<'r, 'a> {
    /// Begins the member's next call.
    pub fn start(link: &Link, member: &mut Member, request: &'r mut Request<'a>) -> Self {
        member.calls += 1;
        let mut call = Self::new(link, member, request);
        call.precedent = member.recall(link, call.request);
        let complaint = propose(link, member, call.request, call.number, call.precedent);
        call.grievance = complaint.map(Grievance::Arguments);
        link.publish(call.number, 0, &member.rounds[0].readers);
        call
    }

    /// Takes over a call whose first post has been published.
    pub fn resume(link: &Link, member: &mut Member, request: &'r mut Request<'a>) -> Self {
        // SAFETY: it has been published.
        unsafe { member.terms.read(Post(link.draft(link.rank(), member.calls, 0))) };
        member.terms.ragged = request.ragged_axis();
        Self::new(link, member, request)
    }

    fn new(link: &Link, member: &Member, request: &'r mut Request<'a>) -> Self {
        if !request.collective.takes_from(link.rank(), request.root) {
            request.input = None;
        }
        if !request.collective.gives_to(link.rank(), request.root) {
            request.output = Destination::default();
        }
        let (number, stage) = (member.calls, Stage::Opening);
        let (grievance, precedent) = (None, Recall::Unfit);
        Self { request, number, stage, round: 0, heard: 0, owes_wake: false, grievance, precedent }
    }

    /// Does what can be done without waiting.
    #[inline]
    pub fn advance(&mut self, link: &Link, member: &mut Member) -> Result<Progress> {
        match self.stage {
            Stage::Opening | Stage::Confirming { .. } => self.exchange(link, member),
            Stage::Naming => self.compare_names(link, member),
            Stage::Diagnosing => self.diagnose(link),
            Stage::Transferring => {
                let Member { terms, outline, transfer, scratch, .. } = member;
                let agreement = Agreement { link, call: self.number, terms };
                let progress = transfer.advance(agreement, outline, self.request, scratch)?;
                self.owes_wake |= progress != Progress::Stuck;
                Ok(progress)
            }
        }
    }

    /// Wakes the peers that may sleep while they wait for something that this rank has done.
    #[inline]
    pub fn wake_peers(&mut self, link: &Link, member: &Member) {
        if std::mem::take(&mut self.owes_wake) {
            link.wake(member.transfer.peers());
        }
    }

    /// The one member that this call is stuck on, if there is just one.
    pub fn awaited(&self, link: &Link, member: &Member) -> Option<usize> {
        match self.stage {
            // A rank that relays posts must hear of each.
            _ if link.spans_hosts() => None,
            Stage::Naming | Stage::Diagnosing => Some(self.heard),
            Stage::Transferring => None,
            _ => Some(member.rounds[self.round].speakers[self.heard]),
        }
    }

    /// Whether `peer`, which has left, has left this call unfinished. It is not known how far a
    /// rank on another host had come when it died, but only what is still to cross matters.
    pub fn is_missed(&self, link: &Link, member: &Member, peer: usize) -> bool {
        link.completed(peer) < self.number
            && !(self.stage == Stage::Transferring
                && link.is_far(peer)
                && !member.transfer.is_crossing(peer))
    }

    /// Has other hosts tell which of their ranks are missing, and whether those have left.
    pub fn enquire(&self, link: &Link, member: &Member) {
        /// Each question may need a connection, and one departure is enough to end the call.
        const ASKED: usize = 16;
        if matches!(self.stage, Stage::Opening | Stage::Confirming { .. }) {
            link.relay(self.number, self.post_index(member), true);
            self.absentees(link).into_iter().take(ASKED).for_each(|peer| link.watch(peer));
        }
    }

    /// The members that have not begun this call.
    pub fn absentees(&self, link: &Link) -> Vec<usize> {
        (0..link.size()).filter(|&peer| link.posted(peer, self.number, 0).is_none()).collect()
    }

    pub fn request(&self) -> &Request<'a> {
        self.request
    }

    pub fn describe(&self) -> String {
        format!("call {}, {}, at {}", self.number, self.request.operation, self.request.site)
    }

    /// The index of the current round's posts.
    #[inline]
    fn post_index(&self, member: &Member) -> usize {
        self.round + if self.stage == Stage::Opening { 0 } else { STATEMENT - member.rounds.len() }
    }

    #[inline]
    fn exchange(&mut self, link: &Link, member: &mut Member) -> Result<Progress> {
        let (index, before) = (self.post_index(member), self.heard);
        let round = &member.rounds[self.round];
        while let Some(&speaker) = round.speakers.get(self.heard) {
            if self.heard != round.own {
                let Some(post) = link.posted(speaker, self.number, index) else {
                    link.relay(self.number, index, false);
                    return Ok(if self.heard > before { Progress::Moved } else { Progress::Stuck });
                };
                // SAFETY: the post is published, and holds what this stage posts.
                unsafe {
                    match &mut self.stage {
                        Stage::Confirming { fits } => *fits &= Post(post.cast_mut()).word(0) != 0,
                        _ => member.terms.merge(Post(post.cast_mut())),
                    }
                }
            }
            self.heard += 1;
        }
        link.relay(self.number, index, false);
        match self.stage {
            _ if self.round + 1 < member.rounds.len() => self.next_round(link, member),
            Stage::Opening if member.terms.has(flag::SOUND) => match member.terms.form.named_size()
            {
                Some(_) => self.give_name(link, member),
                None => return self.agree(link, member),
            },
            Stage::Confirming { fits: true } => return self.deliver(link, member),
            _ => self.state_case(link),
        }
        Ok(Progress::Moved)
    }

    fn enter(&mut self, stage: Stage, round: usize) {
        (self.stage, self.round, self.heard) = (stage, round, 0);
    }

    #[inline]
    fn reduction<'s>(&'s self, link: &'s Link, element: ElementType) -> Option<Reduction<'s>> {
        let (request, input) = (&*self.request, self.request.input.as_ref()?);
        let element_size = request.moved_size(element);
        let combiner = Combiner { kernel: request.kernel.as_ref()?, element_size };
        let (call, round) = (self.number, self.round);
        (input.len > 0 && element_size > 0).then_some(Reduction {
            link,
            request,
            combiner,
            input,
            call,
            round,
        })
    }

    fn next_round(&mut self, link: &Link, member: &mut Member) {
        if self.stage == Stage::Opening
            && member.terms.has(flag::SOUND | flag::CARRIED)
            && let Some(reduction) = self.request.element.and_then(|e| self.reduction(link, e))
        {
            // SAFETY: the flags say so.
            unsafe { reduction.relay(member) };
        }
        self.enter(self.stage, self.round + 1);
        self.publish(link, member);
    }

    fn publish(&self, link: &Link, member: &Member) {
        let index = self.post_index(member);
        let post = Post(link.draft(link.rank(), self.number, index));
        // SAFETY: the post is this rank's, and is published only below.
        unsafe {
            match self.stage {
                Stage::Confirming { fits } => post.set_word(0, fits.into()),
                _ => member.terms.write(post),
            }
        }
        // Where posts are copied there is one round, so this is a confirmation.
        link.measure(self.number, index, size_of::<u64>());
        link.publish(self.number, index, &member.rounds[self.round].readers);
    }

    /// The inputs agree. Goes on if the outputs are sure to fit, and else has each rank check.
    #[inline]
    fn agree(&mut self, link: &Link, member: &mut Member) -> Result<Progress> {
        let terms = &member.terms;
        Agreement { link, call: self.number, terms }.outline(self.request, &mut member.outline);
        if terms.has(flag::SETTLED) || terms.has(flag::FITS_IF_EVEN | flag::EVEN) {
            return self.deliver(link, member);
        }
        let (output, result) = (&self.request.output, member.outline.shape());
        let fixed = output.view.as_ref().filter(|_| output.owner.is_none());
        let misfit = fixed.filter(|view| view.shape() != result).map(|view| {
            format!("its output has shape {:?}, but the result {result:?}", view.shape())
        });
        let surprise = self.request.expected.and_then(|rows| member.outline.surprise(rows));
        self.grievance = surprise.or(misfit).map(|text| Grievance::Output(text.into()));
        self.enter(Stage::Confirming { fits: self.grievance.is_none() }, 0);
        self.publish(link, member);
        Ok(Progress::Moved)
    }

    /// All is agreed, so outputs may now be written.
    #[inline]
    fn deliver(&mut self, link: &Link, member: &mut Member) -> Result<Progress> {
        let element = self.request.element.or_else(|| member.terms.form.element());
        let element = element.expect("a rank with an input states its type");
        // An output that changes its shape now will have the new one in the next call.
        let (output, shape) = (&mut self.request.output, member.outline.shape());
        let changes = output.view.is_some() && output.owner.is_some() && !output.has_shape(shape);
        output.fit(shape, element, link.rank())?;
        if !member.terms.has(flag::CARRIED) {
            self.enter(Stage::Transferring, 0);
            self.owes_wake = true;
            let agreement = Agreement { link, call: self.number, terms: &member.terms };
            let (precedent, forced) = (self.precedent, member.tuning.algorithm);
            member.transfer.precedents.take_up(precedent, agreement, self.request, !changes);
            member.transfer.begin(agreement, self.request, element, forced)?;
            return Ok(Progress::Moved);
        }
        let (size, terms) = (self.request.moved_size(element), &member.terms);
        let bytes = terms.shape().iter().fold(size, |bytes, &n| bytes.saturating_mul(n));
        if let [round] = &member.rounds[..] {
            let Request { collective, root, .. } = *self.request;
            let (call, words) = (self.number, terms.words());
            Payloads { link, collective, root, call, words, bytes, piece: 0 }
                .look_ahead(&round.readers);
        }
        let Some(output) = self.request.output.view.as_ref().filter(|view| view.len > 0) else {
            return Ok(Progress::Done);
        };
        // SAFETY: the ranks agree, all inputs are carried, and the output has been fitted.
        unsafe {
            if let Some(reduction) = self.reduction(link, element) {
                reduction.finish(member, output);
            } else if size > 0 {
                collect(link, member, self.request, self.number, output, size);
            }
        }
        Ok(Progress::Done)
    }

    #[cold]
    fn give_name(&mut self, link: &Link, member: &Member) {
        self.enter(Stage::Naming, self.round);
        naming::publish(link, self.number, naming::index(member), self.request.element);
    }

    #[cold]
    fn compare_names(&mut self, link: &Link, member: &mut Member) -> Result<Progress> {
        let index = naming::index(member);
        if let Some(progress) = self.hear_all(link, index) {
            return Ok(progress);
        }
        // SAFETY: every rank has published its name.
        let name = unsafe { naming::common(link, self.number, index) };
        let Some((name, size)) = name.zip(member.terms.form.named_size()) else {
            self.state_case(link);
            return Ok(Progress::Moved);
        };
        self.request.element = Some(ElementType { kind: Kind::Named(name), size });
        self.agree(link, member)
    }

    /// `None` once every rank has published its post with this index.
    fn hear_all(&mut self, link: &Link, index: usize) -> Option<Progress> {
        let before = self.heard;
        let missing =
            (before..link.size()).find(|&peer| link.posted(peer, self.number, index).is_none());
        link.relay(self.number, index, false);
        self.heard = missing?;
        Some(if self.heard > before { Progress::Moved } else { Progress::Stuck })
    }

    #[cold]
    fn state_case(&mut self, link: &Link) {
        self.enter(Stage::Diagnosing, 0);
        diagnose::state_case(link, self.number, self.request, self.grievance.as_ref());
    }

    #[cold]
    fn diagnose(&mut self, link: &Link) -> Result<Progress> {
        if let Some(progress) = self.hear_all(link, STATEMENT) {
            return Ok(progress);
        }
        // SAFETY: every rank has published its terms and its statement.
        let error = unsafe { diagnose::verdict(link, self.number, self.request) };
        link.complete(self.number);
        Err(error)
    }
}
