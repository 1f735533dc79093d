//! Runs a bound plan's steps, a chunk at a time.

use super::binding::{Bindings, Task};
use super::copy::copy;
use super::evaluate::{Combiner, Operand};
use super::port::{Place, Port};
use super::scratch::Scratch;
use rankwise_plan::{Plan, Sink, Source};
use rankwise_transport::platform::MIRRORED;
use rankwise_transport::{Link, Loans};

pub(super) struct Steps<'a> {
    pub link: &'a Link,
    pub call: u64,
    pub plan: &'a Plan,
    pub loans: &'a Loans,
    pub bindings: &'a mut Bindings,
    pub combiner: Option<Combiner<'a>>,
    pub scratch: &'a mut Scratch,
    /// The bytes in what steps count: an element if they combine, and else one.
    pub unit: usize,
    /// In units.
    pub chunk: usize,
}

impl Steps<'_> {
    /// Gives each step a turn, and says whether any could take it.
    pub fn take_turns(&mut self) -> bool {
        let mut moved = false;
        for index in 0..self.plan.steps.len() {
            // A step that only sends fills its ring, so that its readers need not wait for it.
            let sends = matches!(self.plan.steps[index].sinks[0], Sink::Outlet(_));
            while !self.bindings.tasks[index].waits && self.run_chunk(index).is_some() {
                moved = true;
                if !sends {
                    break;
                }
            }
        }
        moved || self.copy_locally()
    }

    /// A copy within this rank keeps nobody waiting, so it fills the pauses of the other steps.
    fn copy_locally(&mut self) -> bool {
        let moved = (0..self.plan.steps.len())
            .any(|index| self.bindings.tasks[index].waits && self.run_chunk(index).is_some());
        if moved {
            // The pause ends only when this rank takes in what other hosts have sent.
            self.link.poll(None);
        }
        moved
    }

    /// `None` if the step is done or must wait.
    #[inline]
    fn run_chunk(&mut self, index: usize) -> Option<()> {
        let Task { left, borrows, .. } = self.bindings.tasks[index];
        let after = self.plan.steps[index].after;
        if left == 0 || after.is_some_and(|earlier| self.bindings.tasks[earlier].left >= left) {
            return None;
        }
        self.find_slots(index)?;
        let count = left.min(self.chunk);
        let touch =
            if borrows { Some(self.loans.touch(self.link, &self.plan.lenders)?) } else { None };
        let straight = match borrows {
            true => 0,
            false if MIRRORED && self.fetch(index, count) => 1,
            false => self.send_straight(index, count),
        };
        self.work(index, count, straight);
        drop(touch);
        self.commit(index, count, straight);
        Some(())
    }

    /// Brings the step's chunks into this rank's mirror. If it only copies one to packed bytes, that
    /// goes straight there, and this says so.
    fn fetch(&mut self, index: usize, count: usize) -> bool {
        let (step, task) = (&self.plan.steps[index], self.bindings.tasks[index]);
        let (operands, sink) =
            (&self.bindings.operands[task.operands..], self.bindings.sinks[task.sinks]);
        let copies = step.terms.len() == 1 && !(operands[0].port.partial | sink.partial);
        let ends_here = step.sinks.len() == 1 && !matches!(step.sinks[0], Sink::Outlet(_));
        let mut target = sink.address().filter(|_| copies && ends_here);
        for (term, Operand { port, .. }) in step.terms.iter().zip(operands) {
            let Source::Inlet(inlet) = term.source else {
                target = None;
                continue;
            };
            let width = self.combiner.map_or(self.unit, |combiner| combiner.width(port.partial));
            let to = target.or(port.address()).expect("a slot is packed");
            // SAFETY: the slot and the sink both have `count` units left.
            unsafe { self.bindings.streams.fetch(inlet, to, count * width) };
        }
        target.is_some()
    }

    /// If the step only copies packed bytes and so does the link, sends them from where they lie,
    /// which saves the copy into a slot. Gives the number of its first sinks that are served so.
    #[inline]
    fn send_straight(&mut self, index: usize, count: usize) -> usize {
        let (step, task) = (&self.plan.steps[index], self.bindings.tasks[index]);
        if !self.link.copies() || step.terms.len() > 1 {
            return 0;
        }
        let source = self.bindings.operands[task.operands].port;
        let partial = source.partial | self.bindings.sinks[task.sinks].partial;
        let Some(start) = source.address().filter(|_| !partial) else { return 0 };
        let sent = |sink: &&Sink| match **sink {
            // SAFETY: the port has `count` units left, which nothing writes during this step.
            Sink::Outlet(outlet) => unsafe {
                self.bindings.streams.send_from(self.link, outlet, start, count * self.unit)
            },
            _ => false,
        };
        step.sinks.iter().take_while(sent).count()
    }

    /// Points the step's stream ports at their next slots, if all are ready.
    #[inline]
    fn find_slots(&mut self, index: usize) -> Option<()> {
        let (step, task) = (&self.plan.steps[index], self.bindings.tasks[index]);
        for (sink, port) in step.sinks.iter().zip(&mut self.bindings.sinks[task.sinks..]) {
            if let Sink::Outlet(outlet) = *sink {
                *port = Port::packed(self.bindings.streams.reserve(outlet)?, port.partial);
                if self.bindings.streams.is_trading(outlet) {
                    port.place = Place::Traded;
                }
            }
        }
        for (term, operand) in step.terms.iter().zip(&mut self.bindings.operands[task.operands..]) {
            if let Source::Inlet(inlet) = term.source {
                operand.port =
                    Port::packed(self.bindings.streams.peek(inlet)?, operand.port.partial);
            }
        }
        Some(())
    }

    /// Handles the step's next `count` units, and moves its arrays' ports past them. Its first
    /// `served` sinks have them already.
    #[inline(always)]
    fn work(&mut self, index: usize, count: usize, served: usize) {
        let (step, task) = (&self.plan.steps[index], self.bindings.tasks[index]);
        let operands = &mut self.bindings.operands[task.operands..][..step.terms.len()];
        let sinks = &mut self.bindings.sinks[task.sinks..][..step.sinks.len()];
        let partial = sinks[0].partial | operands[0].port.partial;
        // SAFETY: every port has `count` units left, borrowed ones may be touched, and the verifier
        // has shown that no other step writes what this one reads or writes.
        unsafe {
            match self.combiner.filter(|_| operands.len() > 1 || partial) {
                Some(combiner) => {
                    combiner.evaluate(self.scratch, operands, step.action, sinks, count)
                }
                None if served == sinks.len() => {}
                None => copy(self.scratch, operands[0].port, &sinks[served..], count * self.unit),
            }
        }
        for port in operands.iter_mut().map(|operand| &mut operand.port).chain(sinks) {
            *port = port.after(count * self.unit);
        }
    }

    /// Tells the step's peers that it has handled a chunk of `count` units.
    #[inline]
    fn commit(&mut self, index: usize, count: usize, served: usize) {
        let (step, bindings) = (&self.plan.steps[index], &mut *self.bindings);
        for sink in &step.sinks[served..] {
            if let Sink::Outlet(outlet) = *sink {
                let partial = self.plan.outlets[outlet].partial;
                let width = self.combiner.map_or(self.unit, |combiner| combiner.width(partial));
                bindings.streams.send(self.link, outlet, count * width);
            }
        }
        for term in &step.terms {
            if let Source::Inlet(inlet) = term.source {
                bindings.streams.release(self.link, inlet);
            }
        }
        let task = &mut bindings.tasks[index];
        task.left -= count;
        if task.left == 0 {
            bindings.unfinished -= 1;
            bindings.borrowing -= usize::from(task.borrows);
            if task.borrows && bindings.borrowing == 0 {
                self.loans.give_back(self.link, self.call, &self.plan.lenders);
            }
        }
    }
}
