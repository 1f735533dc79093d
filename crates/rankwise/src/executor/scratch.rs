//! Room for intermediate results.

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Line(#[expect(dead_code)] [u8; 64]);

/// Working memory that is kept from call to call.
#[derive(Default)]
pub(crate) struct Scratch(Vec<Line>);

impl Scratch {
    #[inline]
    pub fn room(&mut self, bytes: usize) -> *mut u8 {
        if self.0.len() * size_of::<Line>() < bytes {
            self.0.resize(bytes.div_ceil(size_of::<Line>()), Line([0; 64]));
        }
        self.0.as_mut_ptr().cast()
    }
}
