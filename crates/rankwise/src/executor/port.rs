//! A place in memory that a step reads or writes, packed or strided.

use super::layout::{Layout, Rows, Strip};
use crate::raw::View;
use rankwise_transport::{FETCHED_AHEAD, copy_past_cache, prefetch_all};
use std::ptr::{copy_nonoverlapping, null, null_mut};

/// Whose memory a port lies in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// An array of this rank's.
    Own,
    /// A slot that this rank was the last to read.
    Traded,
    /// An array of a peer's.
    Borrowed,
    /// Any other slot, or a post.
    Shared,
}

/// A position in some bytes.
#[derive(Clone, Copy)]
pub(crate) struct Port {
    base: *mut u8,
    /// Null if the bytes are adjacent.
    layout: *const Layout,
    offset: usize,
    /// Whether it holds partial results, in the kernel's wide type.
    pub partial: bool,
    pub place: Place,
    /// Whether adjacent bytes are to be written past the cache.
    pub uncached: bool,
}

impl Port {
    #[inline]
    pub fn packed(at: *const u8, partial: bool) -> Self {
        Self {
            base: at.cast_mut(),
            layout: null(),
            offset: 0,
            partial,
            place: Place::Shared,
            uncached: false,
        }
    }

    #[inline]
    fn array(at: *const u8) -> Self {
        Self { place: Place::Own, ..Self::packed(at, false) }
    }

    /// The start of `rows` of `view`, and their size in bytes. If they are strided the port refers
    /// to `layout`, which must then stay as it is, and where it is, while the port is used.
    #[inline]
    pub fn of(
        view: &View,
        element_size: usize,
        rows: Rows,
        by_columns: bool,
        layout: &mut Layout,
    ) -> (Self, usize) {
        if view.strides().is_none() && !by_columns {
            match &rows {
                None => return (Self::array(view.start), view.len * element_size),
                Some((0, range)) if view.len > 0 => {
                    let row = view.shape()[1..].iter().fold(element_size, |bytes, n| bytes * n);
                    let start = view.start.wrapping_add(range.start * row);
                    return (Self::array(start), range.len() * row);
                }
                Some(_) => {}
            }
        }
        let (base, bytes) = layout.set(view, element_size, rows, by_columns);
        let layout = if layout.is_one_run() { null() } else { std::ptr::from_ref(layout) };
        (Self { layout, ..Self::array(base) }, bytes)
    }

    #[inline]
    pub fn borrowed(self) -> Self {
        Self { place: Place::Borrowed, ..self }
    }

    /// The same place in a like array that lies so many bytes further on.
    #[inline]
    pub fn shifted(self, bytes: isize) -> Self {
        Self { base: self.base.wrapping_offset(bytes), ..self }
    }

    /// The port `offset` bytes into a like array that starts at `base`.
    #[inline]
    pub fn move_to(&mut self, base: *mut u8, offset: usize) {
        (self.base, self.offset) = (base, offset);
    }

    /// The arguments for which [`Port::move_to`] would leave it where it is.
    pub fn position(&self) -> (*mut u8, usize) {
        (self.base, self.offset)
    }

    #[inline]
    pub fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    /// The address, if the bytes are adjacent.
    #[inline]
    pub fn address(&self) -> Option<*mut u8> {
        self.layout.is_null().then(|| self.base.wrapping_add(self.offset))
    }

    /// The address, if plain stores are the way to write there.
    #[inline]
    pub fn target(&self) -> Option<*mut u8> {
        self.address().filter(|_| !self.uncached)
    }

    /// The bytes that it is best to read or write at once, if that matters.
    #[inline]
    pub fn grain(&self) -> usize {
        // SAFETY: a layout stays where it is while its port is used.
        unsafe { self.layout.as_ref() }.map_or(0, Layout::grain)
    }

    /// The bytes before the next place at which a [grain](Port::grain) begins.
    #[inline]
    pub fn lead(&self) -> usize {
        // SAFETY: a layout stays where it is while its port is used.
        unsafe { self.layout.as_ref() }.map_or(0, |layout| layout.lead(self.base, self.offset))
    }

    /// The bytes in each of its runs.
    #[inline]
    pub fn run(&self) -> usize {
        // SAFETY: a layout stays where it is while its port is used.
        unsafe { self.layout.as_ref() }.map_or(usize::MAX, Layout::run)
    }

    #[inline]
    fn strip(&self) -> Strip {
        // SAFETY: a layout stays where it is while its port is used.
        match unsafe { self.layout.as_ref() } {
            None => Strip::endless(self.base.wrapping_add(self.offset)),
            Some(layout) => layout.strip(self.base, self.offset),
        }
    }

    /// Starts fetching so many of its bytes.
    #[inline]
    pub fn prefetch(&self, bytes: usize) {
        // SAFETY: a layout stays where it is while its port is used.
        match unsafe { self.layout.as_ref() } {
            None => prefetch_all(self.base.wrapping_add(self.offset), bytes),
            Some(layout) => layout.prefetch(self.base, self.offset, bytes),
        }
    }

    /// Whether both are the same place, as the input and output of a call in place are.
    #[inline]
    pub fn coincides(&self, other: &Self) -> bool {
        (self.base, self.offset) == (other.base, other.offset)
    }

    /// # Safety
    ///
    /// Both sides hold `bytes` bytes, and do not overlap.
    #[inline(always)]
    pub unsafe fn read(&self, to: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.address() {
                Some(from) => copy_bytes(from, to, bytes),
                None => (*self.layout).copy::<true>(self.base, self.offset, to, bytes),
            }
        }
    }

    /// # Safety
    ///
    /// Both sides hold `bytes` bytes, and do not overlap.
    #[inline(always)]
    pub unsafe fn write(&self, from: *const u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.address() {
                Some(to) if self.uncached => copy_past_cache(from, to, bytes),
                Some(to) => copy_bytes(from, to, bytes),
                None => {
                    (*self.layout).copy::<false>(self.base, self.offset, from.cast_mut(), bytes)
                }
            }
        }
    }
}

/// Cuts the next `bytes` of some ports into stretches that are adjacent in all, and calls `visit` with
/// the addresses and the length of each. The first `READ` ports are read.
///
/// Between stretches no line is asked of another core, so each asks for some that come later.
#[inline(always)]
pub(super) fn in_stretches<const READ: usize, const N: usize>(
    ports: [Port; N],
    bytes: usize,
    mut visit: impl FnMut([*mut u8; N], usize),
) {
    let (mut strips, mut done) = ([Strip::endless(null_mut()); N], 0);
    let remote = |port: &Port| port.place != Place::Own;
    ports[..READ]
        .iter()
        .filter(|port| remote(port))
        .for_each(|port| port.prefetch(bytes.min(FETCHED_AHEAD)));
    while done < bytes {
        let mut length = bytes - done;
        for (strip, port) in strips.iter_mut().zip(&ports) {
            if done == 0 || strip.left == 0 {
                *strip = port.after(done).strip();
            }
            length = length.min(strip.left);
        }
        for (strip, _) in strips.iter().zip(&ports[..READ]).filter(|(_, port)| remote(port)) {
            prefetch_all(strip.at.wrapping_add(FETCHED_AHEAD), length.min(FETCHED_AHEAD));
        }
        visit(strips.map(|strip| strip.at), length);
        strips.iter_mut().for_each(|strip| strip.pass(length));
        done += length;
    }
}

/// Copies with no packing, which suits long runs.
///
/// # Safety
///
/// Both sides hold `bytes` bytes, and do not overlap.
pub(crate) unsafe fn copy_stretches(from: Port, to: Port, bytes: usize) {
    // SAFETY: the caller's promise.
    in_stretches::<1, _>([from, to], bytes, |[from, to], bytes| unsafe {
        copy_bytes(from, to, bytes)
    });
}

/// Spares a single number the call to `memcpy`.
#[inline(always)]
pub(super) unsafe fn copy_bytes(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            0 => {}
            8 => to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned()),
            _ => copy_nonoverlapping(from, to, bytes),
        }
    }
}
