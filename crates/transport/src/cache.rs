//! Steering the processor's caches. None of this changes what any rank reads.

const LINE: usize = 64;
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
#[cfg(target_arch = "x86_64")]
pub fn largest_cache() -> Option<usize> {
    static BYTES: std::sync::LazyLock<Option<usize>> = std::sync::LazyLock::new(|| {
        let caches = raw_cpuid::CpuId::new().get_cache_parameters()?;
        let lines = |c: &raw_cpuid::CacheParameter| {
            c.associativity() * c.physical_line_partitions() * c.sets()
        };
        caches.map(|cache| lines(&cache) * cache.coherency_line_size()).max()
    });
    *BYTES
}

/// Only x86-64 has stores for that.
#[cfg(not(target_arch = "x86_64"))]
pub fn largest_cache() -> Option<usize> {
    None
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
