//! The kernels of `co_sum`, `co_min` and `co_max`: the core's, for every type that it has.

use super::strings::{self, Trailing};
use super::{Refusal, extended};
use crate::descriptor::{Head, class};
use rankwise::raw::{Builtin, ElementType, Kernel};

#[inline(always)]
pub fn of(
    operator: Builtin,
    head: Head,
    element: &ElementType,
    trailing: Trailing,
) -> Result<Kernel<'static>, Refusal> {
    Kernel::builtin(operator, *element).map_or_else(|| other(operator, head, trailing), Ok)
}

#[inline(never)]
fn other(operator: Builtin, head: Head, trailing: Trailing) -> Result<Kernel<'static>, Refusal> {
    let bytes = head.element_bytes;
    let combine = match (head.class, bytes) {
        (class::CHARACTER, _) => strings::extreme(operator, trailing.kind(bytes)?),
        (class::REAL, 16) | (class::COMPLEX, 32) => extended::format()?.kernel(operator),
        (class::DERIVED, _) => {
            return Err("gfortran passes the whole array for a component such as x%r, which is a \
                        compiler bug; copy the component to an array, or aim a pointer at it"
                .into());
        }
        (class, _) => return Err(format!("it takes no type {class} of {bytes} bytes")),
    };
    // Both kinds of kernel have the size of an element for their context.
    Ok(Kernel::custom(std::ptr::without_provenance(bytes), combine).standing_for(operator))
}

/// The runs of a [`Combine`](rankwise::raw::Combine), one element of `bytes` at a time.
pub struct Runs {
    pub out: *mut u8,
    pub copy: *mut u8,
    pub left: *const u8,
    pub right: *const u8,
    pub count: usize,
}

impl Runs {
    /// `combine` takes the two operands, and gives where their result is.
    ///
    /// # Safety
    ///
    /// The runs are as a `Combine` gets them, and each result has `bytes`.
    #[inline(always)]
    pub unsafe fn each(
        self,
        bytes: usize,
        mut combine: impl FnMut(*const u8, *const u8) -> *const u8,
    ) {
        for at in (0..self.count).map(|index| index * bytes) {
            // SAFETY: the caller's promise. The result may be an operand, and so the output.
            unsafe {
                self.out.add(at).copy_from(combine(self.left.add(at), self.right.add(at)), bytes);
                if !self.copy.is_null() {
                    self.copy.add(at).copy_from(self.out.add(at), bytes);
                }
            }
        }
    }
}
