//! `real(10)` and `real(16)`. Both have 16 bytes and the same descriptor, so the user says which.

use super::Refusal;
use super::convention::{self, Arguments};
use super::kernels::Runs;
use rankwise::raw::{Builtin, Combine};
use std::sync::LazyLock;

const VARIABLE: &str = "RANKWISE_REAL_KIND";

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// The x87's 80 bits, with six bytes of padding.
    X87,
    /// IEEE 754's binary128.
    Quad,
}

pub fn format() -> Result<Format, Refusal> {
    static FORMAT: LazyLock<Result<Format, Refusal>> = LazyLock::new(|| {
        convention::require("real(16)")?;
        match std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().trim() {
            "10" => Ok(Format::X87),
            "16" => Ok(Format::Quad),
            "" => Err(format!(
                "gfortran passes real(10) and real(16) alike, and their complex kinds too; set \
                 {VARIABLE} to 10 or 16"
            )),
            other => Err(format!("{VARIABLE} must be 10 or 16, not {other:?}")),
        }
    });
    FORMAT.clone()
}

impl Format {
    /// Its context is the bytes in an element, which is two numbers if it is complex.
    pub fn kernel(self, operator: Builtin) -> Combine {
        macro_rules! kernel {
            ($combine:expr) => {
                // SAFETY: the contract of `Combine`.
                |context, out, copy, left, right, count| unsafe {
                    let (count, mut result) = (count * context.addr() / size_of::<u128>(), 0);
                    Runs { out, copy, left, right, count }.each(
                        size_of::<u128>(),
                        |left, right| {
                            let [left, right] =
                                [left, right].map(|at| at.cast::<u128>().read_unaligned());
                            result = $combine(left, right);
                            (&raw const result).cast()
                        },
                    );
                }
            };
        }
        match (self, operator) {
            (Self::X87, Builtin::Sum) => kernel!(add_x87),
            (Self::Quad, Builtin::Sum) => kernel!(add_quad),
            (Self::X87, Builtin::Min) => kernel!(|l, r| Self::X87.extreme(l, r, false)),
            (Self::X87, _) => kernel!(|l, r| Self::X87.extreme(l, r, true)),
            (Self::Quad, Builtin::Min) => kernel!(|l, r| Self::Quad.extreme(l, r, false)),
            (Self::Quad, _) => kernel!(|l, r| Self::Quad.extreme(l, r, true)),
        }
    }

    /// As for the core's floats, NaN wins and -0 is below +0.
    fn extreme(self, left: u128, right: u128, is_max: bool) -> u128 {
        let (padding, infinity) = match self {
            Self::X87 => (48, 0x7fff_8000 << 96),
            Self::Quad => (0, 0x7fff << 112),
        };
        let magnitude = |bits: u128| (bits << padding) as i128 & i128::MAX;
        let rank = |bits: u128| {
            if (bits << padding) >> 127 == 1 { !magnitude(bits) } else { magnitude(bits) }
        };
        match (magnitude(left) > infinity, magnitude(right) > infinity) {
            (true, _) => left,
            (_, true) => right,
            _ if (rank(left) < rank(right)) == is_max => right,
            _ => left,
        }
    }
}

fn add_quad(left: u128, right: u128) -> u128 {
    unsafe extern "C" {
        /// The compiler's own addition, which takes both numbers in vector registers.
        fn __addtf3();
    }
    let address = __addtf3 as unsafe extern "C" fn() as usize;
    // SAFETY: see above.
    unsafe { Arguments::default().vectors([left, right]).call::<0>(address) }.vector
}

fn add_x87(left: u128, right: u128) -> u128 {
    let mut numbers = [left, right, 0];
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it stays within the three numbers, and leaves the x87's stack empty.
    unsafe {
        std::arch::asm!(
            "fld tbyte ptr [{0}]",
            "fld tbyte ptr [{0} + 16]",
            "faddp",
            "fstp tbyte ptr [{0} + 32]",
            in(reg) numbers.as_mut_ptr(),
            out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
            out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
            options(nostack),
        );
    }
    std::mem::take(&mut numbers[2])
}
