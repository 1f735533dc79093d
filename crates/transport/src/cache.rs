//! Steering the processor's caches. None of this changes what any rank reads.

use std::sync::LazyLock;

const LINE: usize = 64;
/// About as many bytes as a core can have on their way at once.
pub const FETCHED_AHEAD: usize = 4096;
/// Taking the lines for more than this would hold up the call that asks, to speed the next.
const PREPARED: usize = 8 << 10;

/// Starts fetching the line at `address`, which may be any.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// Starts fetching the lines of these bytes. A processor drops such hints if they come too fast, so
/// a pair of rotations holds each back for a few cycles.
#[inline]
pub fn prefetch_all(start: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    {
        let (mut at, end) = (start.addr() & !(LINE - 1), start.addr().wrapping_add(bytes));
        while at < end {
            // SAFETY: a prefetch never faults.
            unsafe {
                std::arch::asm!("prefetcht0 [{0}]", "ror {0}, 1", "rol {0}, 1", inout(reg) at, options(nostack, readonly));
            }
            at += LINE;
        }
    }
    let _ = (start, bytes);
}

/// Starts taking the lines of these bytes from other cores, if they are few, so that writing them
/// will not wait.
#[inline(always)]
pub fn prefetch_to_write(start: *const u8, bytes: usize) {
    let bytes = if bytes <= PREPARED { bytes } else { 0 };
    for address in (0..bytes).step_by(LINE).map(|offset| start.wrapping_add(offset)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
        let _ = address;
    }
}

/// The bytes in this processor's largest cache, if [`copy_past_cache`] is of any use here.
#[inline]
pub fn largest_cache() -> Option<usize> {
    CACHES.iter().map(|cache| cache.1).max()
}

/// The bytes in a core's second-level cache, if that is known.
#[inline]
pub fn own_cache() -> Option<usize> {
    CACHES.iter().find(|cache| cache.0 == 2).map(|cache| cache.1)
}

/// The level and the size of each cache. Only x86-64 is asked, as only it has stores that pass them.
static CACHES: LazyLock<Vec<(u8, usize)>> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    if let Some(caches) = raw_cpuid::CpuId::new().get_cache_parameters() {
        let lines = |c: &raw_cpuid::CacheParameter| {
            c.associativity() * c.physical_line_partitions() * c.sets()
        };
        return caches.map(|c| (c.level(), lines(&c) * c.coherency_line_size())).collect();
    }
    Vec::new()
});

/// Whether little of so many bytes stays in a cache that also holds their source and other cores' data.
#[inline]
pub fn outgrows_cache(bytes: usize) -> bool {
    bytes > 1 << 20 && exceeds_cache(bytes.saturating_mul(4))
}

/// Whether so many bytes would not fit even in a cache of their own.
#[inline]
pub fn exceeds_cache(bytes: usize) -> bool {
    largest_cache().is_some_and(|cache| bytes >= cache)
}

/// Copies straight to memory. That spares fetching each line of `to` only to overwrite it.
///
/// # Safety
///
/// Both sides hold `bytes` bytes, and do not overlap.
pub unsafe fn copy_past_cache(from: *const u8, to: *mut u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the caller's promise, and the processor has the instructions.
        return unsafe { stream(from, to, bytes) };
    }
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(from, bytes) }
}

/// Narrower vectors take up to half as long again.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn stream(from: *const u8, to: *mut u8, bytes: usize) {
    use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
    let head = to.align_offset(LINE).min(bytes);
    let end = bytes - (bytes - head) % LINE;
    // SAFETY: the caller's promise, and the vectors are aligned in `to`. The fence orders them as
    // plain stores are, before anything can read them.
    unsafe {
        to.copy_from_nonoverlapping(from, head);
        for at in (head..end).step_by(size_of::<__m256i>()) {
            _mm256_stream_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()));
        }
        _mm_sfence();
        to.add(end).copy_from_nonoverlapping(from.add(end), bytes - end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_past_the_cache_writes_just_its_range_at_any_alignment() {
        let source = Vec::from_iter((0..400u32).map(|n| (n * 7 % 251 + 1) as u8));
        for (start, bytes) in (0..70).flat_map(|start| (0..300).map(move |bytes| (start, bytes))) {
            let (mut found, mut expected) = ([0; 400], [0; 400]);
            expected[start..][..bytes].copy_from_slice(&source[3..][..bytes]);
            // SAFETY: both have room.
            unsafe { copy_past_cache(source[3..].as_ptr(), found[start..].as_mut_ptr(), bytes) };
            assert_eq!(found, expected);
        }
    }
}
