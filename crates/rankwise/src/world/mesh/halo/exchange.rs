//! Carrying a halo's plan out.

use super::plan::{Large, Neighbour, Plan};
use super::terms::Terms;
use crate::array::sealed::{Input, Output};
use crate::raw::{Destination, View};
use crate::world::mesh::swap::Swap;
use crate::{Error, ErrorKind, Result};

impl Plan {
    /// # Safety
    ///
    /// The plan serves the array that starts at `array`, and nothing else touches that meanwhile.
    #[inline]
    pub unsafe fn exchange(&mut self, swap: Swap, array: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise. Every part lies within the array; those that are read lie
        // in the block, and those that are written lie in the halo.
        unsafe {
            self.neighbours.iter_mut().for_each(|neighbour| neighbour.pack(array));
            self.open(Swap { bytes: self.bytes_out, ..swap })?;
            self.neighbours.iter().for_each(|neighbour| neighbour.unpack(array));
            for (side, rim) in &self.wrapped {
                side.layout.duplicate(side.window.start(array), rim.start(array), side.bytes);
            }
            if self.large_out.is_empty() && self.large_in.is_empty() {
                return Ok(());
            }
            self.move_large(Swap { sequel: true, ..swap }, array)
        }
    }

    /// Trades opening messages, and checks each before it waits for the next. A diagonal neighbour
    /// that wants no corners sends none, but by then a nearer one has failed this rank or that one.
    #[inline]
    fn open(&mut self, swap: Swap) -> Result<()> {
        let neighbours = &self.neighbours;
        // SAFETY: it is a list of bytes, which nothing writes during the swap.
        let sends =
            neighbours.iter().map(|to| unsafe { swap.send(to.outgoing.as_raw(), None, to.rank) });
        let receives = (0..=neighbours.len()).filter_map(|next| {
            // SAFETY: the plan is borrowed uniquely, and a swap has dropped one receive, the only
            // user of its buffer, when it asks for the next.
            unsafe {
                if let Some(Err(error)) = neighbours[..next].last().map(|last| last.check(swap)) {
                    return Some(Err(error));
                }
                let from = neighbours.get(next)?;
                Some(swap.receive((*from.incoming.get()).as_destination(), None, from.rank))
            }
        });
        swap.run(sends, receives)
    }

    /// # Safety
    ///
    /// As for [`Plan::exchange`], and the opening messages have been checked.
    unsafe fn move_large(&self, swap: Swap, array: *mut u8) -> Result<()> {
        fn locate<'a>(plan: &Plan, part: &'a Large, array: *mut u8) -> (View<'a>, usize) {
            let peer = &plan.neighbours[part.neighbour];
            // SAFETY: its message has come.
            let by_columns = plan.by_columns && unsafe { peer.message() }[peer.terms.len()] != 0;
            (part.windows[usize::from(by_columns)].view(array), peer.rank)
        }
        let element = Some(self.element);
        let sends = self.large_out.iter().map(|part| locate(self, part, array));
        let receives = self.large_in.iter().map(|part| locate(self, part, array));
        // SAFETY: the caller's promise.
        unsafe {
            swap.run(
                sends.map(|(view, to)| swap.send(view, element, to)),
                receives.map(|(view, from)| swap.receive(Destination::fixed(view), element, from)),
            )
        }
    }
}

impl Neighbour {
    /// # Safety
    ///
    /// No receive is writing it.
    #[inline]
    unsafe fn message(&self) -> &[u8] {
        // SAFETY: the caller's promise.
        unsafe { &*self.incoming.get() }
    }

    /// # Safety
    ///
    /// As for [`Plan::exchange`].
    #[inline]
    unsafe fn pack(&mut self, array: *mut u8) {
        let mut at = self.terms.len() + 1;
        for part in &self.small_out {
            let to = self.outgoing[at..][..part.bytes].as_mut_ptr();
            // SAFETY: the caller's promise, and there is room.
            unsafe { part.layout.copy_all::<true>(part.window.start(array), to, part.bytes) };
            at += part.bytes;
        }
    }

    /// # Safety
    ///
    /// As for [`Plan::move_large`].
    #[inline]
    unsafe fn unpack(&self, array: *mut u8) {
        let mut at = self.terms.len() + 1;
        for part in &self.small_in {
            // SAFETY: the caller's promise, and the message has the bytes.
            unsafe {
                let from = self.message()[at..][..part.bytes].as_ptr().cast_mut();
                part.layout.copy_all::<false>(part.window.start(array), from, part.bytes);
            }
            at += part.bytes;
        }
    }

    /// # Safety
    ///
    /// As for [`Neighbour::message`].
    #[inline]
    unsafe fn check(&self, swap: Swap) -> Result<()> {
        // SAFETY: the caller's promise.
        let message = unsafe { self.message() };
        if message.starts_with(&self.terms) { Ok(()) } else { Err(self.mismatch(swap, message)) }
    }

    #[cold]
    fn mismatch(&self, Swap { grid, operation, site, .. }: Swap, message: &[u8]) -> Error {
        let read = |bytes| Terms::decode(bytes, grid.mesh.ndim()).expect("it opens with terms");
        let mut sides = [(grid.rank(), read(&self.terms)), (self.rank, read(message))];
        sides.sort_by_key(|side| side.0);
        let [(low, lows), (high, highs)] = sides;
        let (aspect, width) = (lows.difference(&highs), high.to_string().len());
        let text = format!(
            "ranks disagree in {operation} at {site}: {aspect}\n  \
             rank {low:<width$}   {lows}\n  rank {high}   {highs}"
        );
        Error::new(ErrorKind::Mismatch, Some(self.rank), text)
    }
}
