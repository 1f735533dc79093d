//! What the npm package gives each worker, in `web/src/shared.ts` and `web/src/rank.ts`.
//!
//! An `offset` is a place in the shared memory, whose accesses trap if it is out of bounds.

#[link(wasm_import_module = "rankwise")]
unsafe extern "C" {
    // One wasm instruction each, so that calling them costs no trip through JavaScript. All but
    // `get` and `put` are sequentially consistent.
    pub safe fn load8(offset: usize) -> u32;
    pub safe fn load32(offset: usize) -> u32;
    pub safe fn load64(offset: usize) -> u64;
    pub safe fn store8(offset: usize, value: u32);
    pub safe fn store32(offset: usize, value: u32);
    pub safe fn store64(offset: usize, value: u64);
    pub safe fn exchange8(offset: usize, expected: u32, value: u32) -> u32;
    pub safe fn exchange32(offset: usize, expected: u32, value: u32) -> u32;
    pub safe fn exchange64(offset: usize, expected: u64, value: u64) -> u64;
    pub safe fn wait(offset: usize, expected: u32, nanoseconds: u64) -> u32;
    pub safe fn notify(offset: usize, sleepers: u32) -> u32;
    pub safe fn get(offset: usize) -> u64;
    pub safe fn put(offset: usize, word: u64);

    pub fn copy_in(offset: usize, from: *const u8, bytes: usize);
    pub fn copy_out(offset: usize, to: *mut u8, bytes: usize);
    pub safe fn clear(offset: usize, bytes: usize);
    /// Makes this worker able to reach the first so many pages, unless the browser refuses.
    pub safe fn reach(pages: usize) -> bool;
    /// The pages below this one are the package's own.
    pub safe fn first_page() -> usize;
    pub safe fn page_limit() -> usize;

    pub safe fn rank() -> usize;
    pub safe fn size() -> usize;
    pub safe fn cores() -> u32;
    pub safe fn milliseconds() -> f64;
    /// Negative while `rank` runs, and zero if it has finished. Otherwise the length of the text
    /// that says how it failed, which is copied to `to` as far as there is `room`.
    pub fn ending(rank: usize, to: *mut u8, room: usize) -> isize;
    /// Tells the page of an error that a call gave. `culprit` is negative for none.
    pub fn note_error(text: *const u8, bytes: usize, culprit: isize);
}
