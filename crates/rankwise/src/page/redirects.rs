//! Stand-ins for what the standard library lacks on this target, where `println!` drops its text
//! and the clocks panic.
//!
//! Stable Rust has no hook for either. So each function here is exported under the path of the one
//! that it replaces, and `web/src/redirect.ts` makes that one call it as the module is loaded. The
//! two have the same signature and the same compiler, and so the same calling convention.

use super::worker;
use std::fmt::Arguments;
use std::io;
use std::time::{Duration, Instant, SystemTime, SystemTimeError};

#[unsafe(export_name = "rankwise:std::io::stdio::_print")]
fn print(text: Arguments) {
    worker::print(text);
}

#[unsafe(export_name = "rankwise:std::io::stdio::_eprint")]
fn eprint(text: Arguments) {
    worker::eprint(text);
}

/// The methods of `Write` for a stream, whose receiver is only a pointer that they do not follow.
macro_rules! stream {
    ($name:literal, $descriptor:expr) => {
        const _: () = {
            #[unsafe(export_name = concat!("rankwise:<", $name, " as Write>::write"))]
            fn write(_: *const (), bytes: &[u8]) -> io::Result<usize> {
                worker::write($descriptor, bytes);
                Ok(bytes.len())
            }

            #[unsafe(export_name = concat!("rankwise:<", $name, " as Write>::write_all"))]
            fn write_all(stream: *const (), bytes: &[u8]) -> io::Result<()> {
                write(stream, bytes).map(drop)
            }

            #[unsafe(export_name = concat!("rankwise:<", $name, " as Write>::write_fmt"))]
            fn write_fmt(stream: *const (), text: Arguments) -> io::Result<()> {
                write_all(stream, text.to_string().as_bytes())
            }
        };
    };
}

stream!("std::io::Stdout", worker::STDOUT);
stream!("std::io::Stderr", worker::STDERR);

/// Prints the error that `main` returns.
#[unsafe(export_name = "rankwise:std::io::stdio::attempt_print_to_stderr")]
fn print_returned(text: Arguments) {
    let text = text.to_string();
    worker::eprint(format_args!("{text}"));
    let error = text.strip_prefix("Error: ").unwrap_or(&text);
    worker::foretell(&format!("returned an error: {}", error.trim_end()));
}

#[unsafe(export_name = "rankwise:std::process::exit")]
fn exit(status: i32) -> ! {
    worker::exit(status)
}

#[unsafe(export_name = "rankwise:std::thread::sleep")]
fn sleep(time: Duration) {
    worker::sleep(time.as_secs_f64() * 1e3);
}

#[unsafe(export_name = "rankwise:std::time::Instant::now")]
fn now() -> Instant {
    // SAFETY: on this target both wrap a `Duration`, and the standard one has no constructor.
    unsafe { std::mem::transmute(super::Instant::now()) }
}

#[unsafe(export_name = "rankwise:std::time::Instant::elapsed")]
fn elapsed(then: &Instant) -> Duration {
    now() - *then
}

#[unsafe(export_name = "rankwise:std::time::SystemTime::now")]
fn system_now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs_f64(worker::unix_milliseconds() / 1e3)
}

#[unsafe(export_name = "rankwise:std::time::SystemTime::elapsed")]
fn system_elapsed(then: &SystemTime) -> Result<Duration, SystemTimeError> {
    system_now().duration_since(*then)
}
