//! Writing an output that is too large for the caches without fetching it into them first.

/// Copies `bytes` bytes, straight to memory where the processor can.
///
/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
pub(super) unsafe fn copy_past_caches(from: *const u8, to: *mut u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the caller's promise, and the processor has the instructions.
        return unsafe { stream(from, to, bytes) };
    }
    // SAFETY: the caller's promise.
    unsafe { from.copy_to_nonoverlapping(to, bytes) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn stream(from: *const u8, to: *mut u8, bytes: usize) {
    use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
    const LINE: usize = 64;

    let start = to.align_offset(LINE).min(bytes);
    let end = bytes - (bytes - start) % LINE;
    // SAFETY: the three ranges make up `0..bytes`, and the middle one is whole lines of the target.
    unsafe {
        from.copy_to_nonoverlapping(to, start);
        for at in (start..end).step_by(size_of::<__m256i>()) {
            _mm256_stream_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()));
        }
        from.add(end).copy_to_nonoverlapping(to.add(end), bytes - end);
    }
    // Such stores are ordered with no others until this.
    _mm_sfence();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn just_the_range_is_written_at_any_alignment() {
        let source: Vec<u8> = (1..=200).collect();
        for (start, bytes) in (0..64).flat_map(|start| (0..=200).map(move |bytes| (start, bytes))) {
            let (mut found, mut expected) = ([0; 300], [0; 300]);
            expected[start..][..bytes].copy_from_slice(&source[..bytes]);
            // SAFETY: both hold that many bytes.
            unsafe { copy_past_caches(source.as_ptr(), found[start..].as_mut_ptr(), bytes) };
            assert_eq!(found, expected);
        }
    }
}
