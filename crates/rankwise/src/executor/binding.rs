//! Finds the memory behind each source and sink of a plan.

use super::evaluate::Operand;
use super::geometry::{Agreement, Outline};
use super::layout::{Layout, Rows};
use super::port::{Place, Port};
use super::terms::flag;
use crate::raw::{MAX_DIMENSIONS, Request, View};
use crate::{Error, ErrorKind, Result};
use rankwise_plan::{Plan, Sink, Source, part_of};
use rankwise_transport::{LOAN_WORDS, Link, Loans, Streams};
use smallvec::SmallVec;
use std::ptr::null;

const INPUT: usize = 0;
const OUTPUT: usize = 1;

const _: () = assert!(2 + 2 * MAX_DIMENSIONS <= LOAN_WORDS);

/// Describes this rank's arrays to its borrowers: axes, unit of stride, extents, strides.
pub(super) fn describe(loans: &mut Loans, link: &Link, request: &Request) {
    for (buffer, view) in [(INPUT, &request.input), (OUTPUT, &request.output.view)] {
        let Some(view) = view else { continue };
        let counts =
            [view.shape().len(), view.unit].into_iter().chain(view.shape().iter().copied());
        let strides = view.strides().into_iter().flatten().map(|&stride| stride as u64);
        loans.describe(link, buffer, view.start, counts.map(|n| n as u64).chain(strides));
    }
}

/// The state of one step.
#[derive(Clone, Copy)]
pub(super) struct Task {
    /// Where its ports start in [`Bindings`].
    pub operands: usize,
    pub sinks: usize,
    /// The units that it has yet to handle.
    pub left: usize,
    pub borrows: bool,
    /// Whether it is left for the pauses of the others, as it involves no other rank.
    pub waits: bool,
}

#[derive(Default)]
pub(super) struct Bindings {
    pub tasks: Vec<Task>,
    pub operands: Vec<Operand>,
    pub sinks: Vec<Port>,
    /// The steps that have work left, and how many of those borrow.
    pub unfinished: usize,
    pub borrowing: usize,
    /// At least one for each port, so that it never moves while ports point into it.
    layouts: Vec<Layout>,
    inlet_chunks: Vec<usize>,
    outlet_chunks: Vec<usize>,
}

/// Calls `bind` with a rank's own array, or with the one that it lends.
fn with_view<R>(
    link: &Link,
    request: &Request,
    loans: &mut Loans,
    (holder, buffer): (usize, usize),
    bind: impl FnOnce(&View) -> R,
) -> Result<R> {
    if holder == link.rank() {
        let view = if buffer == INPUT { &request.input } else { &request.output.view };
        return Ok(bind(view.as_ref().expect("the plan touches only arrays that the rank has")));
    }
    let lent = loans.borrow(link, holder, buffer).map_err(|cause| {
        let text = format!("rank {} cannot map an array of rank {holder}: {cause}", link.rank());
        Error::new(ErrorKind::Resources, Some(link.rank()), text)
    })?;
    let (ndim, unit) = (lent.word(0) as usize, lent.word(1) as usize);
    let shape: SmallVec<[_; 8]> = (0..ndim).map(|axis| lent.word(2 + axis) as usize).collect();
    if unit == 0 {
        return Ok(bind(&View::packed(lent.address, &shape)));
    }
    let strides: SmallVec<[_; 8]> =
        (0..ndim).map(|axis| lent.word(2 + ndim + axis) as isize).collect();
    Ok(bind(&View::strided(lent.address, &shape, &strides, unit)))
}

impl Bindings {
    pub fn bind(
        &mut self,
        agreement: Agreement,
        outline: &Outline,
        request: &Request,
        plan: &Plan,
        loans: &mut Loans,
        (element_size, unit): (usize, usize),
    ) -> Result<()> {
        let (link, terms) = (agreement.link, agreement.terms);
        let by_columns = terms.has(flag::BY_COLUMNS) && terms.shape().len() > 1;
        let ports = plan.steps.iter().map(|step| step.terms.len() + step.sinks.len()).sum();
        self.layouts.resize(self.layouts.len().max(ports), Layout::default());
        let mut layouts = self.layouts.iter_mut();
        self.tasks.clear();
        self.operands.clear();
        self.sinks.clear();

        for step in &plan.steps {
            let (operands, sinks) = (self.operands.len(), self.sinks.len());
            let mut task = Task { operands, sinks, left: 0, borrows: false, waits: false };
            let unused = layouts.len();
            let mut array = |holder: usize, buffer: usize, rows: Rows| {
                let layout = layouts.next().expect("there is one for each port");
                let (port, bytes) = with_view(link, request, loans, (holder, buffer), |view| {
                    Port::of(view, element_size, rows, by_columns, layout)
                })?;
                let part = part_of(bytes / unit, unit, plan.parts, step.portion.part);
                task.left = part.len();
                task.borrows |= holder != link.rank();
                let mut port = port.after(part.start * unit);
                port.uncached = buffer == OUTPUT && terms.has(flag::UNCACHED);
                port.place = if holder == link.rank() { Place::Own } else { Place::Borrowed };
                Result::<Port>::Ok(port)
            };
            let mut streams = false;
            let mut stream = |partial| {
                streams = true;
                Port::packed(null(), partial)
            };
            for term in &step.terms {
                let port = match term.source {
                    Source::Input(holder) => {
                        array(holder, INPUT, agreement.rows(request, holder, step.portion.to))?
                    }
                    Source::Inlet(inlet) => stream(plan.inlets[inlet].partial),
                };
                self.operands.push(Operand { port, merges: term.merges });
            }
            // Only in an all-to-all are the pieces laid out differently on each rank.
            let rows = step.portion.from.map(|from| match step.portion.to {
                Some(to) if to != link.rank() => {
                    (request.join_axis, agreement.joined(request, from, to))
                }
                _ => (request.join_axis, outline.joined(from)),
            });
            for sink in &step.sinks {
                self.sinks.push(match *sink {
                    Sink::Output(holder) => array(holder, OUTPUT, rows.clone())?,
                    Sink::Outlet(outlet) => stream(plan.outlets[outlet].partial),
                });
            }
            // A step that took no layout touches no array: it only relays.
            if layouts.len() == unused {
                let bytes = agreement.elements(request, step.portion) * element_size;
                task.left = part_of(bytes / unit, unit, plan.parts, step.portion.part).len();
            }
            // Where ranks borrow, a peer may be about to take the lines that it reads.
            let waits = !streams && !task.borrows && plan.lenders.is_empty();
            self.tasks.push(Task { waits, ..task });
        }
        let busy = || self.tasks.iter().filter(|task| task.left > 0);
        (self.unfinished, self.borrowing) =
            (busy().count(), busy().filter(|task| task.borrows).count());
        Ok(())
    }

    /// Opens the plan's streams, each as long as the step that uses it.
    pub fn open_streams(&mut self, link: &Link, plan: &Plan, streams: &mut Streams, chunk: usize) {
        for (chunks, streams) in [
            (&mut self.inlet_chunks, plan.inlets.len()),
            (&mut self.outlet_chunks, plan.outlets.len()),
        ] {
            chunks.clear();
            chunks.resize(streams, 0);
        }
        for (step, task) in plan.steps.iter().zip(&self.tasks) {
            let chunks = task.left.div_ceil(chunk);
            for term in &step.terms {
                if let Source::Inlet(inlet) = term.source {
                    self.inlet_chunks[inlet] = chunks;
                }
            }
            for sink in &step.sinks {
                if let Sink::Outlet(outlet) = *sink {
                    self.outlet_chunks[outlet] = chunks;
                }
            }
        }
        for (inlet, &chunks) in plan.inlets.iter().zip(&self.inlet_chunks) {
            streams.add_inlet(link, inlet.writer, inlet.number, inlet.lane, chunks);
        }
        for (index, (outlet, &chunks)) in plan.outlets.iter().zip(&self.outlet_chunks).enumerate() {
            streams.add_outlet(link, &outlet.readers, outlet.number, outlet.lane, chunks);
            if let Some(inlet) = outlet.twin {
                streams.twin(link, index, inlet);
            }
        }
    }
}
