//! Characters in collectives: finding their kind, and comparing them.

use super::Refusal;
use super::kernels::Runs;
use rankwise::raw::{Builtin, Combine};

/// The words in which `errmsg`, the string's length and the length of `errmsg` should be.
///
/// On x86-64 an `errmsg` of fixed length is passed by value: in one register up to 8 bytes, in two
/// up to 16 if two are left, and else on the stack. The other two then move.
#[derive(Clone, Copy)]
pub enum Trailing {
    /// The last three registers, and a word of the stack.
    Extreme([usize; 4]),
    /// The last register, and two words of the stack.
    Reduce([usize; 3]),
}

impl Trailing {
    /// The bytes in a character, for strings of `bytes`. Each way that the arguments could have
    /// been passed gives a length, and those that are possible must agree.
    pub fn kind(self, bytes: usize) -> Result<usize, Refusal> {
        if bytes == 0 || !bytes.is_multiple_of(4) {
            return Ok(1);
        }
        let (Self::Extreme([first, second, third, _]) | Self::Reduce([first, second, third])) =
            self;
        let is_address = (1 << 16..1 << 48).contains(&first);
        let unmoved = (first == 0 || is_address || (1..=8).contains(&third)).then_some(second);
        let lengths = match self {
            _ if first == 0 && third == 0 => [unmoved, None, None],
            Self::Extreme([.., fourth]) => [
                unmoved,
                (9..=16).contains(&fourth).then_some(third),
                (second > 16).then_some(first),
            ],
            Self::Reduce(_) => [unmoved, None, Some(first)],
        };
        let fits =
            |kind: &usize| lengths.iter().flatten().any(|&len| len as u32 as usize * kind == bytes);
        match Vec::from_iter([1, 4].into_iter().filter(fits))[..] {
            [kind] => Ok(kind),
            _ => Err("with this errmsg=, gfortran's arguments do not show the kind of the \
                      characters; leave errmsg= out"
                .into()),
        }
    }
}

/// The kernel of `co_min` or `co_max`, whose context is the bytes in a string.
pub fn extreme(operator: Builtin, kind: usize) -> Combine {
    match (operator == Builtin::Max, kind) {
        (false, 1) => choose::<1, false>,
        (true, 1) => choose::<1, true>,
        (false, _) => choose::<4, false>,
        (true, _) => choose::<4, true>,
    }
}

unsafe fn choose<const KIND: usize, const MAX: bool>(
    context: *const (),
    out: *mut u8,
    copy: *mut u8,
    left: *const u8,
    right: *const u8,
    count: usize,
) {
    let bytes = context.addr();
    let codes = |string| {
        // SAFETY: an operand has that many bytes.
        let (characters, _) =
            unsafe { std::slice::from_raw_parts(string, bytes) }.as_chunks::<KIND>();
        characters.iter().map(|code: &[u8; KIND]| {
            code.iter().rev().fold(0, |sum, &byte| sum << 8 | u32::from(byte))
        })
    };
    let winner = |left, right| if codes(left).lt(codes(right)) == MAX { right } else { left };
    // SAFETY: the contract of `Combine`.
    unsafe { Runs { out, copy, left, right, count }.each(bytes, winner) };
}
