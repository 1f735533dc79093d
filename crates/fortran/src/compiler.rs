//! Which gfortran the program was compiled with. 15 and 16 share names but not signatures.

/// `rankwise fc` writes the compiler's version over the last two bytes, in its copy of the archive.
static STAMP: [u8; 26] = *b"rankwise runtime for gf 16";

#[inline]
pub fn is_15() -> bool {
    // SAFETY: the byte is valid. The read is volatile, since it may differ from the source.
    unsafe { (&raw const STAMP[25]).read_volatile() == b'5' }
}
