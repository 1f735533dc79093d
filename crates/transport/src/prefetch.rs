//! Asking for cache lines before they are needed. These are hints, so any address will do.

const LINE: usize = 64;

/// Starts fetching the line at `address`.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// Starts taking the lines of these bytes from other cores, so that writing them will not wait.
#[inline(always)]
pub fn prefetch_to_write(start: *const u8, bytes: usize) {
    for address in (0..bytes).step_by(LINE).map(|offset| start.wrapping_add(offset)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
        let _ = address;
    }
}
