//! Finds the memory behind each source and sink of a plan, or finds it again for a like call.

use super::evaluate::Operand;
use super::geometry::{Agreement, Outline};
use super::layout::{Layout, Rows};
use super::plans::Course;
use super::port::{Place, Port};
use super::terms::flag;
use crate::raw::{MAX_DIMENSIONS, Request, View};
use crate::{Error, ErrorKind, Result};
use rankwise_plan::{Plan, Sink, Source, part_of};
use rankwise_transport::{LOAN_WORDS, Lent, Link, Loans, Streams, Trades};
use smallvec::SmallVec;
use std::ptr::null;

const INPUT: usize = 0;
const OUTPUT: usize = 1;

const _: () = assert!(2 + 2 * MAX_DIMENSIONS <= LOAN_WORDS);

/// Describes this rank's arrays to its borrowers.
#[inline]
pub(super) fn describe(loans: &mut Loans, link: &Link, request: &Request) {
    for (buffer, view) in [(INPUT, &request.input), (OUTPUT, &request.output.view)] {
        if let Some(view) = view {
            view.describe(loans.describe(link, buffer, view.start));
        }
    }
}

/// The state of one step.
#[derive(Clone, Copy)]
pub(super) struct Task {
    /// Where its ports start in [`Bindings`].
    pub operands: usize,
    pub sinks: usize,
    /// The units that it handles, and those that it has yet to.
    units: usize,
    pub left: usize,
    pub borrows: bool,
    /// Whether it is left for the pauses of the others, as it involves no other rank.
    pub waits: bool,
}

/// The input or output of the rank that holds it.
type Name = (usize, usize);

/// An array that ports lead into.
struct Array {
    name: Name,
    /// Where it lies now.
    start: *mut u8,
    /// How its elements lay when it was bound, as [`View::describe`] says it.
    words: SmallVec<[u64; 6]>,
}

/// Where a port began, in one of the arrays.
struct Anchor {
    is_sink: bool,
    port: usize,
    array: usize,
    base: isize,
    offset: usize,
}

#[derive(Default)]
pub(super) struct Bindings {
    pub tasks: Vec<Task>,
    pub operands: Vec<Operand>,
    pub sinks: Vec<Port>,
    pub streams: Streams,
    /// The steps that have work left, and how many of those borrow.
    pub unfinished: usize,
    pub borrowing: usize,
    arrays: Vec<Array>,
    anchors: Vec<Anchor>,
    /// At least one for each port, so that it never moves while ports point into it.
    layouts: Vec<Layout>,
    inlet_chunks: Vec<usize>,
    outlet_chunks: Vec<usize>,
}

#[inline]
fn own<'r>(request: &'r Request, buffer: usize) -> &'r View<'r> {
    let view = if buffer == INPUT { &request.input } else { &request.output.view };
    view.as_ref().expect("the plan touches only arrays that the rank has")
}

#[inline]
fn borrow<'l>(link: &'l Link, loans: &mut Loans, (holder, buffer): Name) -> Result<Lent<'l>> {
    loans.borrow(link, holder, buffer).map_err(|cause| borrow_failure(link, holder, cause))
}

#[cold]
pub(crate) fn borrow_failure(link: &Link, holder: usize, cause: std::io::Error) -> Error {
    let text = format!("rank {} cannot map an array of rank {holder}: {cause}", link.rank());
    Error::new(ErrorKind::Resources, Some(link.rank()), text)
}

/// Calls `bind` with a rank's own array, or with the one that it lends.
fn with_view<R>(
    link: &Link,
    request: &Request,
    loans: &mut Loans,
    name: Name,
    bind: impl FnOnce(&View) -> R,
) -> Result<R> {
    if name.0 == link.rank() {
        return Ok(bind(own(request, name.1)));
    }
    let lent = borrow(link, loans, name)?;
    let (ndim, unit) = (lent.word(0) as usize, lent.word(1) as usize);
    let shape: SmallVec<[_; 8]> = (0..ndim).map(|axis| lent.word(2 + axis) as usize).collect();
    if unit == 0 {
        return Ok(bind(&View::packed(lent.address, &shape)));
    }
    let strides: SmallVec<[_; 8]> =
        (0..ndim).map(|axis| lent.word(2 + ndim + axis) as isize).collect();
    Ok(bind(&View::strided(lent.address, &shape, &strides, unit)))
}

/// The index of `view` among the arrays. A plan turns to few at a time, so it is enough to look among
/// the latest: one that is entered twice is only checked twice.
fn enter(arrays: &mut Vec<Array>, name: Name, view: &View) -> usize {
    const LATEST: usize = 4;
    let mut latest = (0..arrays.len()).rev().take(LATEST);
    latest.find(|&index| arrays[index].name == name).unwrap_or_else(|| {
        let mut words = SmallVec::new();
        view.describe(|word| words.push(word));
        arrays.push(Array { name, start: view.start, words });
        arrays.len() - 1
    })
}

impl Bindings {
    /// Makes ready for a call with the same course and terms as the last. False if the elements of
    /// some array lie differently now, and it must [`bind`](Bindings::bind) afresh.
    #[inline]
    pub fn rebind(
        &mut self,
        Agreement { link, call, .. }: Agreement,
        request: &Request,
        loans: &mut Loans,
        trades: &mut Trades,
    ) -> Result<bool> {
        let mut alike = true;
        for Array { name, start, words } in &mut self.arrays {
            // The first words say how many follow.
            if name.0 == link.rank() {
                let (view, mut words) = (own(request, name.1), words.iter());
                view.describe(|word| alike &= words.next() == Some(&word));
                *start = view.start;
            } else {
                let lent = borrow(link, loans, *name)?;
                alike &= words.iter().enumerate().all(|(index, &word)| lent.word(index) == word);
                *start = lent.address;
            }
        }
        if alike {
            for &Anchor { is_sink, port, array, base, offset } in &self.anchors {
                let port =
                    if is_sink { &mut self.sinks[port] } else { &mut self.operands[port].port };
                port.move_to(self.arrays[array].start.wrapping_offset(base), offset);
            }
            self.start_tasks();
            self.streams.repeat(call, trades);
        }
        Ok(alike)
    }

    #[inline]
    fn start_tasks(&mut self) {
        (self.unfinished, self.borrowing) = (0, 0);
        for task in self.tasks.iter_mut().filter(|task| task.units > 0) {
            task.left = task.units;
            self.unfinished += 1;
            self.borrowing += usize::from(task.borrows);
        }
    }

    pub fn bind(
        &mut self,
        agreement: Agreement,
        outline: &Outline,
        request: &Request,
        course: &Course,
        loans: &mut Loans,
        trades: &mut Trades,
    ) -> Result<()> {
        let (link, terms) = (agreement.link, agreement.terms);
        let Course { ref plan, element_size, unit, .. } = *course;
        let by_columns = terms.has(flag::BY_COLUMNS) && terms.shape().len() > 1;
        let ports = plan.steps.iter().map(|step| step.terms.len() + step.sinks.len()).sum();
        self.layouts.resize(self.layouts.len().max(ports), Layout::default());
        let mut layouts = self.layouts.iter_mut();
        self.tasks.clear();
        self.operands.clear();
        self.sinks.clear();
        self.arrays.clear();
        self.anchors.clear();

        for step in &plan.steps {
            let (operands, sinks) = (self.operands.len(), self.sinks.len());
            let mut task =
                Task { operands, sinks, units: 0, left: 0, borrows: false, waits: false };
            let unused = layouts.len();
            let mut array = |name @ (holder, buffer): Name, rows: Rows, index: usize| {
                let layout = layouts.next().expect("there is one for each port");
                let (array, (port, bytes)) = with_view(link, request, loans, name, |view| {
                    let array = enter(&mut self.arrays, name, view);
                    (array, Port::of(view, element_size, rows, by_columns, layout))
                })?;
                let part = part_of(bytes / unit, unit, plan.parts, step.portion.part);
                task.units = part.len();
                task.borrows |= holder != link.rank();
                let mut port = port.after(part.start * unit);
                port.uncached = buffer == OUTPUT && terms.has(flag::UNCACHED);
                port.place = if holder == link.rank() { Place::Own } else { Place::Borrowed };
                let (base, offset) = port.position();
                let base = base.addr().wrapping_sub(self.arrays[array].start.addr()) as isize;
                self.anchors.push(Anchor {
                    is_sink: buffer == OUTPUT,
                    port: index,
                    array,
                    base,
                    offset,
                });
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
                        let rows = agreement.rows(request, holder, step.portion.to);
                        array((holder, INPUT), rows, self.operands.len())?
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
                    Sink::Output(holder) => {
                        array((holder, OUTPUT), rows.clone(), self.sinks.len())?
                    }
                    Sink::Outlet(outlet) => stream(plan.outlets[outlet].partial),
                });
            }
            // A step that took no layout touches no array: it only relays.
            if layouts.len() == unused {
                let bytes = agreement.elements(request, step.portion) * element_size;
                task.units = part_of(bytes / unit, unit, plan.parts, step.portion.part).len();
            }
            // Where ranks borrow, a peer may be about to take the lines that it reads.
            let waits = !streams && !task.borrows && plan.lenders.is_empty();
            self.tasks.push(Task { waits, ..task });
        }
        self.start_tasks();
        // SAFETY: the member's link is the only one that it uses, and outlives it.
        unsafe { self.streams.begin(agreement.call, course.rings) };
        self.open_streams(link, plan, course.chunk, trades);
        Ok(())
    }

    /// Opens the plan's streams, each as long as the step that uses it.
    fn open_streams(&mut self, link: &Link, plan: &Plan, chunk: usize, trades: &mut Trades) {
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
            self.streams.add_inlet(link, inlet.writer, inlet.number, inlet.lane, chunks);
        }
        for (index, (outlet, &chunks)) in plan.outlets.iter().zip(&self.outlet_chunks).enumerate() {
            self.streams.add_outlet(link, &outlet.readers, outlet.number, outlet.lane, chunks);
            if let Some(inlet) = outlet.twin {
                self.streams.twin(index, inlet, trades);
            }
        }
    }
}
