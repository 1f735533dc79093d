//! Combines one chunk of a step.

use super::copy::{LARGEST_BLOCK, LONG_RUN, STAGING_BLOCK, blocks, copy};
use super::port::{Place, Port, in_stretches};
use super::scratch::{Line, Scratch};
use crate::raw::{Combine, Kernel, Wide};
use rankwise_plan::Action;
use std::ops::Range;
use std::ptr::{null, null_mut};

/// Intermediate results are worked out this many bytes at a time, so that they stay in the
/// first-level cache.
const BLOCK: usize = 4096;
/// A [long run](LONG_RUN) is combined where it lies if it also has so many elements.
const LONG_RUN_ELEMENTS: usize = 64;
/// Above the depth of the promised tree for any number of ranks on a host.
const DEPTH: usize = rankwise_transport::MAX_RANKS.ilog2() as usize + 2;

/// A source, and how often the top two values are combined once it has been pushed.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub port: Port,
    pub merges: u32,
}

/// An operator and the size of the elements that it works on.
#[derive(Clone, Copy)]
pub(crate) struct Combiner<'a> {
    pub kernel: &'a Kernel<'a>,
    pub element_size: usize,
}

impl Combiner<'_> {
    /// The size of an element, or of a partial result.
    #[inline]
    pub fn width(&self, partial: bool) -> usize {
        self.kernel.wide.filter(|_| partial).map_or(self.element_size, |wide| wide.size)
    }

    #[inline]
    unsafe fn combine(&self, out: [*mut u8; 2], left: *const u8, right: *const u8, count: usize) {
        // SAFETY: the caller passes `count` elements at each.
        unsafe { (self.kernel.combine)(self.kernel.context, out[0], out[1], left, right, count) }
    }

    /// Runs the operands on a stack, for `count` elements, and writes the sinks.
    ///
    /// # Safety
    ///
    /// Every port holds that many elements, the operands and sinks are those of a valid step, and a
    /// sink overlaps an operand only by being the same place.
    #[inline(always)]
    pub unsafe fn evaluate(
        &self,
        scratch: &mut Scratch,
        operands: &[Operand],
        action: Action,
        sinks: &[Port],
        count: usize,
    ) {
        let target = |port: Option<&Port>| port.map_or(Some(null_mut()), Port::target);
        // SAFETY: the caller's promise.
        unsafe {
            if let Some((combine, left, right)) = self.single(operands, action, sinks)
                && let (Some(left), Some(right)) = (left.address(), right.address())
                && let (Some(out), Some(copy)) = (sinks[0].target(), target(sinks.get(1)))
            {
                combine(self.kernel.context, out, copy, left, right, count);
            } else {
                self.evaluate_blocks(scratch, operands, action, sinks, count);
            }
        }
    }

    /// Whether so many elements need no conversion, and their intermediate results no blocks.
    #[inline]
    pub fn is_one_plain_block(&self, count: usize) -> bool {
        self.kernel.wide.is_none() && count * self.element_size <= BLOCK
    }

    /// [`Combiner::evaluate`] for a total of [one plain block](Combiner::is_one_plain_block), in few
    /// instructions. Ranks that take turns on a core find all their code cold.
    ///
    /// # Safety
    ///
    /// As there. There are several operands, and they and the result are packed.
    #[inline(always)]
    pub unsafe fn total(
        &self,
        scratch: &mut Scratch,
        operands: impl ExactSizeIterator<Item = Operand>,
        result: *mut u8,
        count: usize,
    ) {
        let (mut stack, mut depth, mut merges_left) = ([null(); DEPTH], 0, operands.len() - 1);
        let stride = (count * self.element_size).next_multiple_of(size_of::<Line>());
        let levels = scratch.room(operands.len().min(DEPTH) * stride);
        for Operand { port, merges } in operands {
            stack[depth] = port.address().expect("it is packed").cast_const();
            for _ in 0..merges {
                (depth, merges_left) = (depth - 1, merges_left - 1);
                let out =
                    if merges_left == 0 { result } else { levels.wrapping_add(depth * stride) };
                // SAFETY: the caller's promise, and the scratch has a level for each value on the stack.
                unsafe { self.combine([out, null_mut()], stack[depth], stack[depth + 1], count) };
                stack[depth] = out;
            }
            depth += 1;
        }
    }

    /// The loop and its two sources, if that is all there is to a step. With no intermediate result it
    /// needs no blocks.
    #[inline(always)]
    fn single(
        &self,
        operands: &[Operand],
        action: Action,
        sinks: &[Port],
    ) -> Option<(Combine, Port, Port)> {
        let ([left, right], Action::Total, 1..=2) = (operands, action, sinks.len()) else {
            return None;
        };
        let partial = left.port.partial | right.port.partial | sinks[0].partial;
        let combine = self.kernel.direct().filter(|_| self.kernel.wide.is_none() || !partial)?;
        Some((combine, left.port, right.port))
    }

    unsafe fn evaluate_blocks(
        &self,
        scratch: &mut Scratch,
        operands: &[Operand],
        action: Action,
        sinks: &[Port],
        count: usize,
    ) {
        if let ([only], Action::Total) = (operands, action)
            && self.width(only.port.partial) == self.width(sinks[0].partial)
        {
            // SAFETY: the caller's promise.
            return unsafe {
                copy(scratch, only.port, sinks, count * self.width(only.port.partial))
            };
        }
        let size = self.element_size;
        let long =
            |port: &Port| port.run() >= LONG_RUN.max(LONG_RUN_ELEMENTS * size) && !port.uncached;
        if let Some((combine, left, right)) = self.single(operands, action, sinks)
            && [left, right].iter().chain(sinks).all(long)
        {
            let ports = [left, right, sinks[0], sinks[sinks.len() - 1]];
            return in_stretches::<2, _>(ports, count * size, |[left, right, out, last], bytes| {
                let copy = if sinks.len() == 2 { last } else { null_mut() };
                // SAFETY: the caller's promise, and runs are whole elements.
                unsafe { combine(self.kernel.context, out, copy, left, right, bytes / size) };
            });
        }
        let width = self.width(true);
        let ports = operands.iter().map(|operand| &operand.port).chain(sinks);
        let coarsest = ports.max_by_key(|port| port.grain()).expect("a step has ports");
        let most = match coarsest.grain() {
            grain if grain > BLOCK => (grain.min(LARGEST_BLOCK) / self.element_size).min(count),
            _ => BLOCK / width,
        };
        let most = most.max(1);
        let stride = (most * width).next_multiple_of(size_of::<Line>());
        let levels = operands.len().min(DEPTH);
        let spare = scratch.room((levels + 2) * stride);
        // A block has pauses in which no line is asked of another core, so each asks for the next's.
        let remote =
            operands.iter().map(|operand| operand.port).filter(|port| port.place != Place::Own);
        let fetch = |range: Range<usize>| {
            for port in remote.clone() {
                let width = self.width(port.partial);
                port.after(range.start * width).prefetch(range.len() * width);
            }
        };
        let ranges = blocks(count, most, coarsest.lead() / self.element_size);
        let mut ahead = ranges.clone().take_while(|_| most * width <= STAGING_BLOCK);
        ahead.next().into_iter().for_each(fetch);
        for range in ranges {
            ahead.next().into_iter().for_each(fetch);
            let block =
                Block { combiner: self, first: range.start, count: range.len(), spare, stride };
            // SAFETY: the caller's promise, and the scratch has a level for each value on the stack.
            unsafe { block.evaluate(operands, action, sinks) };
        }
    }
}

/// A range of elements, and scratch for it: two spare blocks and then one for each level of the stack.
struct Block<'a> {
    combiner: &'a Combiner<'a>,
    first: usize,
    count: usize,
    spare: *mut u8,
    stride: usize,
}

impl Block<'_> {
    fn level(&self, depth: usize) -> *mut u8 {
        self.spare.wrapping_add((depth + 2) * self.stride)
    }

    /// The port at this block, its size in bytes, and the conversion that its elements need.
    fn locate(&self, port: &Port) -> (Port, usize, Option<&Wide>) {
        let width = self.combiner.width(port.partial);
        let conversion = self.combiner.kernel.wide.filter(|_| !port.partial);
        (port.after(self.first * width), self.count * width, conversion)
    }

    /// The port's elements, packed and wide: where they lie if possible, and else in `room`.
    unsafe fn load(&self, port: &Port, room: *mut u8, must_copy: bool) -> *const u8 {
        let (port, bytes, conversion) = self.locate(port);
        // SAFETY: the port holds this block, and so can `room` and the spare block.
        unsafe {
            match (conversion, port.address()) {
                (None, Some(address)) if !must_copy => return address,
                (None, _) => port.read(room, bytes),
                (Some(wide), Some(address)) => (wide.widen)(room, address, self.count),
                (Some(wide), None) => {
                    port.read(self.spare, bytes);
                    (wide.widen)(room, self.spare, self.count);
                }
            }
        }
        room
    }

    unsafe fn store(&self, mut value: *const u8, sinks: &[Port]) {
        for (index, sink) in sinks.iter().enumerate() {
            let (sink, bytes, conversion) = self.locate(sink);
            // SAFETY: the sink holds this block, and so can the spare block.
            unsafe {
                if let (0, Some(wide)) = (index, conversion) {
                    let narrowed = sink.address().unwrap_or(self.spare);
                    (wide.narrow)(narrowed, value, self.count);
                    value = narrowed;
                }
                if sink.address() != Some(value.cast_mut()) {
                    sink.write(value, bytes);
                }
            }
        }
    }

    /// Combines the last two values straight into the sinks, where their layout allows.
    unsafe fn finish(&self, left: *const u8, right: *const u8, sinks: &[Port]) {
        let direct = |index: usize| match self.locate(sinks.get(index)?) {
            (sink, _, None) => sink.target(),
            _ => None,
        };
        let (out, written) = match (direct(0), direct(1)) {
            (Some(out), Some(copy)) => ([out, copy], 2),
            (Some(out), None) => ([out, null_mut()], 1),
            (None, _) => ([self.spare.wrapping_add(self.stride), null_mut()], 0),
        };
        // SAFETY: each of these holds this block.
        unsafe {
            self.combiner.combine(out, left, right, self.count);
            self.store(out[0], &sinks[written..]);
        }
    }

    unsafe fn evaluate(&self, operands: &[Operand], action: Action, sinks: &[Port]) {
        let (mut stack, mut depth) = ([null(); DEPTH], 0);
        // SAFETY: every pointer on the stack leads to this block's elements, packed and wide.
        unsafe {
            for (index, Operand { port, merges }) in operands.iter().enumerate() {
                // A scan in place overwrites an input that later prefixes still need.
                let doomed =
                    action == Action::Prefixes && *merges == 0 && sinks[index].coincides(port);
                stack[depth] = self.load(port, self.level(depth), doomed);
                depth += 1;
                for _ in 0..*merges {
                    depth -= 1;
                    let (left, right) = (stack[depth - 1], stack[depth]);
                    if action == Action::Total && depth == 1 && index + 1 == operands.len() {
                        return self.finish(left, right, sinks);
                    }
                    stack[depth - 1] = self.level(depth - 1);
                    self.combiner.combine(
                        [self.level(depth - 1), null_mut()],
                        left,
                        right,
                        self.count,
                    );
                }
                if action == Action::Prefixes {
                    self.collapse(&stack[..depth], &sinks[index..=index]);
                }
            }
            if action == Action::Total {
                self.store(stack[0], sinks);
            }
        }
    }

    /// Combines the stack from the top down, and leaves it as it was.
    unsafe fn collapse(&self, stack: &[*const u8], sinks: &[Port]) {
        let room = self.spare.wrapping_add(self.stride);
        // SAFETY: each of these holds this block.
        unsafe {
            let [bottom, middle @ .., top] = stack else { return self.store(stack[0], sinks) };
            let mut right = *top;
            for &left in middle.iter().rev() {
                self.combiner.combine([room, null_mut()], left, right, self.count);
                right = room;
            }
            self.finish(*bottom, right, sinks);
        }
    }
}
