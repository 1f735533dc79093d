//! Sees a call's plan through: lend, bind, run the steps, get the loans back.

use super::Progress;
use super::binding::describe;
use super::evaluate::Combiner;
use super::geometry::{Agreement, Outline};
use super::plans::{Course, Plans};
use super::precedent::{Precedent, Precedents};
use super::scratch::Scratch;
use super::steps::Steps;
use super::terms::flag;
use crate::Result;
use crate::raw::{ElementType, Request};
use rankwise_plan::{Algorithm, Plan};
use rankwise_transport::{Link, Loans, Trades};

const BEGUN: &str = "a transfer that has begun has a course";

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unbound,
    /// The bindings are those of a precedent.
    Stale,
    Bound,
}

/// What a member keeps for its planned calls, and the state of the one that is running.
pub(super) struct Transfer {
    pub plans: Plans,
    pub precedents: Precedents,
    pub loans: Loans,
    trades: Trades,
    /// How many of the plan's lenders have lent, and how many of its borrowers have returned.
    lent: usize,
    returned: usize,
    state: State,
}

impl Transfer {
    pub fn new(link: &Link) -> Self {
        Self {
            plans: Plans::new(link),
            precedents: Precedents::new(),
            loans: Loans::default(),
            trades: Trades::default(),
            lent: 0,
            returned: 0,
            state: State::Unbound,
        }
    }

    #[inline]
    fn plan(&self) -> &Plan {
        &self.precedents.current().course.as_ref().expect(BEGUN).plan
    }

    /// Whether the running plan has yet to send to `peer`, or to hear from it.
    pub fn is_crossing(&self, peer: usize) -> bool {
        match self.state {
            State::Bound => self.precedents.current().bindings.streams.is_crossing(peer),
            _ => self.peers().contains(&peer),
        }
    }

    #[inline]
    pub fn peers(&self) -> &[usize] {
        self.precedents.current().course.as_ref().map_or(&[], |course| &course.plan.peers)
    }

    /// Begins the call that was last [taken up](Precedents::take_up), and lends what its plan needs.
    #[inline]
    pub fn begin(
        &mut self,
        agreement: Agreement,
        request: &Request,
        element: ElementType,
        forced: Option<Algorithm>,
    ) -> Result<()> {
        let Agreement { link, call, terms } = agreement;
        let course = &mut self.precedents.current_mut().course;
        (self.lent, self.returned) = (0, 0);
        self.state = if course.is_some() { State::Stale } else { State::Unbound };
        let Course { plan, .. } = match course {
            Some(course) => course,
            None => course.insert(self.plans.choose(agreement, request, element, forced)?),
        };
        self.loans.tidy(link);
        if terms.has(flag::DESCRIBED) {
            self.lent = plan.lenders.len();
        } else if !plan.borrowers.is_empty() {
            describe(&mut self.loans, link, request);
            self.loans.lend(link, call, &plan.borrowers);
        }
        Ok(())
    }

    /// Runs each step for one chunk, if it can.
    pub fn advance(
        &mut self,
        agreement: Agreement,
        outline: &Outline,
        request: &Request,
        scratch: &mut Scratch,
    ) -> Result<Progress> {
        let Agreement { link, call, .. } = agreement;
        if self.state != State::Bound && !self.bind(agreement, outline, request)? {
            return Ok(Progress::Stuck);
        }
        let Precedent { course, bindings, .. } = self.precedents.current_mut();
        let Course { ref plan, element_size, unit, chunk, .. } = *course.as_ref().expect(BEGUN);
        let combiner = request.kernel.as_ref().map(|kernel| Combiner { kernel, element_size });
        let loans = &self.loans;
        let moved = bindings.unfinished > 0
            && Steps { link, call, plan, loans, bindings, combiner, scratch, unit, chunk }
                .take_turns();
        if bindings.unfinished == 0 {
            let borrowers = &plan.borrowers[self.returned..];
            let back = borrowers.iter().take_while(|&&b| loans.has_returned(link, call, b)).count();
            self.returned += back;
            if back == borrowers.len() && bindings.streams.is_flushed(link) {
                return Ok(Progress::Done);
            }
        }
        Ok(if moved { Progress::Moved } else { Progress::Stuck })
    }

    /// Finds the memory behind the plan, once all its lenders have lent.
    #[inline]
    fn bind(&mut self, agreement: Agreement, outline: &Outline, request: &Request) -> Result<bool> {
        let Agreement { link, call, .. } = agreement;
        let lenders = self.plan().lenders[self.lent..].iter();
        self.lent += lenders.take_while(|&&lender| self.loans.has_lent(link, call, lender)).count();
        let Self { precedents, loans, trades, .. } = self;
        let Precedent { course, bindings, .. } = precedents.current_mut();
        let course = course.as_ref().expect(BEGUN);
        let lenders = &course.plan.lenders;
        if self.lent < lenders.len() {
            return Ok(false);
        }
        if !(self.state == State::Stale && bindings.rebind(agreement, request, loans, trades)?) {
            bindings.bind(agreement, outline, request, course, loans, trades)?;
        }
        if bindings.borrowing == 0 && !lenders.is_empty() {
            loans.give_back(link, call, lenders);
            link.wake(lenders);
        }
        self.state = State::Bound;
        Ok(true)
    }
}
