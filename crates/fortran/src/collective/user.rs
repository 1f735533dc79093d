//! The user's function in `co_reduce`, as a kernel.

use super::Refusal;
use super::convention::{self, Arguments};
use super::extended::{self, Format};
use super::kernels::Runs;
use super::strings::Trailing;
use crate::descriptor::{Head, class};
use crate::job::terminate;
use rankwise::raw::{Combine, Kernel};
use std::mem::transmute;

/// In the compiler's flags. Only a character function's result is by reference.
const RESULT_BY_REFERENCE: i32 = 1;
const ARGUMENTS_BY_VALUE: i32 = 4;

/// A result of more bytes than this goes through a hidden pointer, whatever its components.
const LARGEST_IN_REGISTERS: usize = 16;

/// Passed and returned as C's complex numbers are.
#[derive(Clone, Copy)]
#[repr(C)]
struct Complex<T>(T, T);

/// The functions that Rust has no type for.
#[derive(Clone, Copy)]
enum Signature {
    /// The result and its length, the operands, and their lengths.
    Characters { len: usize },
    /// A hidden pointer to the result, and the operands.
    Record,
    /// A `real(16)`.
    Quad,
    /// A `real(10)`, or the two of a complex number.
    X87,
}

pub struct Function {
    address: usize,
    by_value: bool,
    bytes: usize,
    /// Unused if `combine` is typed.
    signature: Signature,
    combine: Combine,
}

impl Function {
    #[inline]
    pub fn new(
        address: usize,
        flags: i32,
        head: Head,
        trailing: Trailing,
    ) -> Result<Self, Refusal> {
        let (by_value, bytes) = (flags & ARGUMENTS_BY_VALUE != 0, head.element_bytes);
        macro_rules! typed {
            ($type:ty) => {
                if by_value { typed::<$type, true> as Combine } else { typed::<$type, false> }
            };
        }
        let is_integer = matches!(head.class, class::INTEGER | class::LOGICAL | class::UNSIGNED)
            || (head.class == class::CHARACTER && flags & RESULT_BY_REFERENCE == 0);
        let mut signature = Signature::Record;
        let combine = match (head.class, bytes) {
            (class::UNSIGNED, 1) => typed!(u8),
            (class::UNSIGNED, 2) => typed!(u16),
            (_, 1) if is_integer => typed!(i8),
            (_, 2) if is_integer => typed!(i16),
            (_, 4) if is_integer => typed!(i32),
            (_, 8) if is_integer => typed!(i64),
            (_, 16) if is_integer => typed!(i128),
            (class::REAL, 4) => typed!(f32),
            (class::REAL, 8) => typed!(f64),
            (class::COMPLEX, 8) => typed!(Complex<f32>),
            (class::COMPLEX, 16) => typed!(Complex<f64>),
            _ => {
                signature = Signature::of(head, trailing)?;
                untyped
            }
        };
        Ok(Self { address, by_value, bytes, signature, combine })
    }

    #[inline]
    pub fn kernel(&self) -> Kernel<'_> {
        Kernel::custom(std::ptr::from_ref(self).cast(), self.combine).slow()
    }
}

impl Signature {
    fn of(
        Head { class, element_bytes: bytes, .. }: Head,
        trailing: Trailing,
    ) -> Result<Self, Refusal> {
        convention::require("characters, derived types and real(16)")?;
        match (class, bytes) {
            (class::CHARACTER, _) => Ok(Self::Characters { len: bytes / trailing.kind(bytes)? }),
            (class::REAL, 16) | (class::COMPLEX, 32) => Ok(match extended::format()? {
                Format::X87 => Self::X87,
                Format::Quad if class == class::REAL => Self::Quad,
                Format::Quad => Self::Record,
            }),
            (class::DERIVED, 1..=LARGEST_IN_REGISTERS) => Err(format!(
                "a derived type of {bytes} bytes is returned in registers, and gfortran does not \
                 say which; add a component that takes it past {LARGEST_IN_REGISTERS} bytes"
            )),
            (class::DERIVED, _) => Ok(Self::Record),
            _ => Err(format!("it takes no type {class} of {bytes} bytes")),
        }
    }
}

unsafe fn typed<T: Copy, const BY_VALUE: bool>(
    context: *const (),
    out: *mut u8,
    copy: *mut u8,
    left: *const u8,
    right: *const u8,
    count: usize,
) {
    // SAFETY: the context is a `Function` of this type, and the rest is the contract of `Combine`.
    unsafe {
        let address = (*context.cast::<Function>()).address;
        let (out, left, right) = (out.cast::<T>(), left.cast::<T>(), right.cast::<T>());
        // An integer of 16 bytes may be loaded in a way that needs it aligned.
        let is_aligned = left.is_aligned() && right.is_aligned();
        let by_reference =
            transmute::<usize, unsafe extern "C" fn(*const T, *const T) -> T>(address);
        let by_value = transmute::<usize, unsafe extern "C" fn(T, T) -> T>(address);
        let step = |at: usize| {
            let (left, right) = (left.add(at), right.add(at));
            out.add(at).write_unaligned(if BY_VALUE {
                by_value(left.read_unaligned(), right.read_unaligned())
            } else if align_of::<T>() <= 8 || is_aligned {
                by_reference(left, right)
            } else {
                by_reference(&left.read_unaligned(), &right.read_unaligned())
            });
        };
        // The compiler unrolls no loop that makes calls, and a branch costs as much as a call does.
        const BLOCK: usize = 8;
        for first in (0..count / BLOCK).map(|block| block * BLOCK) {
            (0..BLOCK).for_each(|at| step(first + at));
        }
        (count / BLOCK * BLOCK..count).for_each(step);
        if !copy.is_null() {
            copy.cast::<T>().copy_from(out, count);
        }
    }
}

unsafe fn untyped(
    context: *const (),
    out: *mut u8,
    copy: *mut u8,
    left: *const u8,
    right: *const u8,
    count: usize,
) {
    // SAFETY: the context is a `Function`.
    let function = unsafe { &*context.cast::<Function>() };
    // The function takes its arguments to be aligned, and to overlap nothing.
    let (bytes, words) = (function.bytes, function.bytes.div_ceil(size_of::<u128>()).max(2));
    let (mut room, mut arguments) = (vec![0u128; 3 * words], Arguments::default());
    let room = room.as_mut_ptr();
    let [result, first, second] =
        [0, 1, 2].map(|part| room.wrapping_add(part * words).cast::<u8>());
    // SAFETY: the contract of `Combine`, and each part of the room holds an element.
    unsafe {
        Runs { out, copy, left, right, count }.each(bytes, |left, right| {
            first.copy_from_nonoverlapping(left, bytes);
            second.copy_from_nonoverlapping(right, bytes);
            function.apply(arguments.clear(), result, [first, second]);
            result
        });
    }
}

impl Function {
    /// # Safety
    ///
    /// All three are aligned, and have room for an element and for 32 bytes.
    unsafe fn apply(&self, arguments: &mut Arguments, result: *mut u8, operands: [*mut u8; 2]) {
        // SAFETY: the caller's promise, and the arguments are laid out as the signature has them.
        unsafe {
            match self.signature {
                Signature::Characters { len } => arguments.word(result.addr()).word(len),
                Signature::Record => arguments.word(result.addr()),
                Signature::Quad | Signature::X87 => &mut *arguments,
            };
            for operand in operands {
                let value = std::slice::from_raw_parts(operand, self.bytes);
                match self.signature {
                    _ if !self.by_value => arguments.word(operand.expose_provenance()),
                    Signature::Quad => arguments.vectors(operands.map(|at| *at.cast())),
                    Signature::X87 => arguments.in_memory(value),
                    _ => arguments.by_value(value),
                };
            }
            let address = self.address;
            match self.signature {
                Signature::Characters { len } => {
                    arguments.word(len).word(len).call::<0>(address);
                }
                Signature::Quad => *result.cast() = arguments.call::<0>(address).vector,
                Signature::X87 if self.bytes == 16 => {
                    *result.cast() = arguments.call::<1>(address).extended
                }
                Signature::X87 => *result.cast() = arguments.call::<2>(address).extended,
                // A function gives its hidden pointer back.
                Signature::Record if arguments.call::<0>(address).word == result.addr() => {}
                Signature::Record => terminate(
                    "co_reduce: the function does not return the array's type; gfortran passes the \
                     whole array for a component such as x%r, which is a compiler bug",
                ),
            }
        }
    }
}
