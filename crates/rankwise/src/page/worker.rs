//! The page's functions, as `web/src/rank.ts` provides them.

use super::Channel;
use crate::world::panics::describe_panic;
use crate::{Error, ErrorKind, Result, value};
use serde::Serialize;
use std::fmt::Arguments;

#[link(wasm_import_module = "rankwise")]
unsafe extern "C" {
    /// The length of the arguments, each ended by a zero. They are copied as far as there is `room`.
    fn arguments(to: *mut u8, room: usize) -> usize;
    fn post_value(channel: u32, start: *const u8, bytes: usize);
    fn post_text(descriptor: u32, start: *const u8, bytes: usize);
    /// Says how this rank will have failed, should it now end badly.
    fn note_failure(start: *const u8, bytes: usize);
    pub(super) safe fn sleep(milliseconds: f64);
    pub(super) safe fn unix_milliseconds() -> f64;
    pub(super) safe fn exit(status: i32) -> !;
}

/// The worker calls this before `main`. The number is that of the interface between the two.
#[unsafe(no_mangle)]
extern "C" fn rankwise_prepare_1() {
    std::panic::set_hook(Box::new(|info| {
        let how = describe_panic(info);
        eprint(format_args!("{how}\n"));
        foretell(&how);
    }));
}

pub(super) fn args() -> impl Iterator<Item = String> {
    // SAFETY: each call is given the room that there is.
    let bytes = unsafe {
        let mut bytes = vec![0; arguments(std::ptr::null_mut(), 0)];
        arguments(bytes.as_mut_ptr(), bytes.len());
        bytes
    };
    Vec::from_iter(String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from))
        .into_iter()
}

pub(super) fn send_value<T: Serialize + ?Sized>(channel: Channel, value: &T) -> Result<()> {
    let mut bytes = Vec::new();
    value::encode(value, &mut bytes).map_err(|why| {
        Error::new(ErrorKind::InvalidArgument, None, format!("cannot give the page a value: {why}"))
    })?;
    // SAFETY: there are that many bytes.
    unsafe { post_value(channel as u32, bytes.as_ptr(), bytes.len()) };
    Ok(())
}

pub(super) const STDOUT: u32 = 1;
pub(super) const STDERR: u32 = 2;

pub(super) fn write(descriptor: u32, text: &[u8]) {
    // SAFETY: the text has that length.
    unsafe { post_text(descriptor, text.as_ptr(), text.len()) };
}

pub(super) fn print(text: Arguments) {
    write(STDOUT, text.to_string().as_bytes());
}

pub(super) fn eprint(text: Arguments) {
    write(STDERR, text.to_string().as_bytes());
}

/// `how` completes the sentence "rank 2 …".
pub(super) fn foretell(how: &str) {
    // SAFETY: the text has that length.
    unsafe { note_failure(how.as_ptr(), how.len()) };
}
