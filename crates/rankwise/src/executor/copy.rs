//! Copies one chunk of a step, and packs it on the way if need be.

use super::port::{Place, Port, copy_stretches};
use super::scratch::Scratch;
use std::ops::Range;

/// A block grows up to this size for the sake of a transposed array.
pub(super) const LARGEST_BLOCK: usize = 256 << 10;
/// Packing straight into a slot would fetch each cache line from its last reader, only to overwrite
/// it. A long `memcpy` does not, so from this many bytes on a block is packed first, and copied.
const STAGED_FROM: usize = 8 << 10;
pub(super) const STAGING_BLOCK: usize = 16 << 10;
/// Runs of this many bytes are worked on where they lie.
pub(super) const LONG_RUN: usize = 256;
/// A traded slot of up to this size is still in the cache of the rank that read it.
const TRADED_UP_TO: usize = 64 << 10;

/// Copies `bytes` bytes to each sink that is not the source itself.
///
/// # Safety
///
/// Every port holds that many bytes, and they do not overlap in any other way.
#[inline]
pub(crate) unsafe fn copy(scratch: &mut Scratch, source: Port, sinks: &[Port], bytes: usize) {
    let Some(from) = source.address() else {
        // SAFETY: the caller's promise.
        return unsafe { copy_strided(scratch, source, sinks, bytes) };
    };
    for sink in sinks.iter().filter(|sink| !sink.coincides(&source)) {
        // SAFETY: the caller's promise.
        unsafe { sink.write(from, bytes) };
    }
}

/// Cuts `0..count` into blocks of at most `most`, one of which ends at `lead`.
pub(super) fn blocks(
    count: usize,
    most: usize,
    lead: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let early = if count > most { (most - lead % most) % most } else { 0 };
    let block = move |first: usize| first.saturating_sub(early)..(first + most - early).min(count);
    (0..count + early).step_by(most).map(block)
}

/// Packs the source once: into a sink if one is fit for that, and else block by block.
unsafe fn copy_strided(scratch: &mut Scratch, source: Port, sinks: &[Port], bytes: usize) {
    let sinks = sinks.iter().filter(|sink| !sink.coincides(&source));
    let Some(grain) = sinks.clone().map(Port::grain).max() else { return };
    let long = |port: &Port| port.run() >= LONG_RUN;
    if long(&source) && sinks.clone().all(|sink| sink.address().is_none() && long(sink)) {
        for &sink in sinks {
            // SAFETY: the caller's promise.
            unsafe { copy_stretches(source, sink, bytes) };
        }
        return;
    }
    let fit = |sink: &&Port| {
        sink.target().is_some()
            && match sink.place {
                Place::Own => true,
                Place::Traded => bytes <= TRADED_UP_TO,
                Place::Borrowed | Place::Shared => bytes < STAGED_FROM,
            }
    };
    let best = sinks.clone().filter(fit).min_by_key(|sink| sink.place != Place::Own);
    let (room, most) = match best.and_then(Port::target) {
        Some(packed) => (packed, bytes.max(1)),
        None => {
            let most = grain.max(source.grain()).min(bytes).clamp(STAGING_BLOCK, LARGEST_BLOCK);
            (scratch.room(most.min(bytes)), most)
        }
    };
    for block in blocks(bytes, most, source.lead()) {
        // SAFETY: the range lies within every port, and fits the room.
        unsafe {
            source.after(block.start).read(room, block.len());
            for sink in sinks.clone().filter(|sink| sink.address() != Some(room)) {
                sink.after(block.start).write(room, block.len());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_cover_their_range_and_meet_the_lead() {
        for (count, most, lead) in (0..4000).map(|n| (n % 40, n / 40 % 10 + 1, n / 400 * 3)) {
            let all = Vec::from_iter(blocks(count, most, lead));
            assert!(all.iter().cloned().flatten().eq(0..count));
            assert!(all.iter().all(|block| (1..=most).contains(&block.len())));
            assert!(count <= most.max(lead) || all.iter().any(|block| block.start == lead));
        }
    }
}
