//! How an image ends.
//!
//! Every way out leads through `exit`, and the others are told only in its last handler. By then
//! libgfortran has closed its units, so all that the image wrote is there for them to read.
//!
//! - A stopped image stays until the rest have ended, as they may follow its pointers. So no
//!   launcher sees a stop code, and takes it for a failure, while any image has work to do.
//! - A failed image exits at once with status 0, for the same reason.
//! - In error termination the first image has its say, and then all exit with its status.

use super::{Image, State, image, joined};
use crate::{remote, site};
use rankwise_transport::{Alarm, Departure};
use std::ffi::c_void;
use std::io::Write;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};

/// The status with which libgfortran, too, ends a program for a runtime error.
const RUNTIME_ERROR: i32 = 2;
/// How long an image that is told to end waits for its output. A unit may be locked for good.
const FLUSH: Duration = Duration::from_millis(300);
/// How long an image at the end of the program waits for the others to get there.
const IN_STEP: Duration = Duration::from_millis(50);
const OUTPUT_UNIT: i32 = 6;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(i32, *mut c_void), argument: *mut c_void) -> i32;
    fn _gfortran_flush_i4(unit: *const i32);
    fn _gfortran_stop_numeric(code: i32, quiet: bool) -> !;
    fn _gfortran_stop_string(text: *const u8, len: usize, quiet: bool) -> !;
    fn _gfortran_error_stop_numeric(code: i32, quiet: bool) -> !;
    fn _gfortran_error_stop_string(text: *const u8, len: usize, quiet: bool) -> !;
}

#[derive(Clone, Copy, PartialEq)]
enum Intent {
    Stop,
    Fail,
    Error,
    /// The service thread ends the process, for another image's error.
    Obey,
}

/// Why the process ends. The first to say so decides.
static INTENT: OnceLock<Intent> = OnceLock::new();

fn sleep_for_good() -> ! {
    loop {
        std::thread::park();
    }
}

fn intend(intent: Intent) {
    let is_new = INTENT.set(intent).is_ok();
    match (INTENT.wait(), own_image()) {
        (Intent::Obey, Some(_)) => sleep_for_good(),
        (Intent::Error, Some(image)) => drop(image.board.accuse(image.me)),
        (_, Some(image)) if is_new && image.board.finish() => {
            image.link().wake(image.link().members())
        }
        _ => {}
    }
}

/// The exit of a forked child is no image's end.
fn own_image() -> Option<&'static Image> {
    joined().filter(|image| !image.link().host().is_inherited())
}

/// Destructors run in one of the last exit handlers, and a handler that they add runs after them.
/// The unit tests have no libgfortran for it to call.
#[cfg_attr(not(test), used, unsafe(link_section = ".fini_array"))]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn add_farewell() {
        // SAFETY: the handler is a plain function.
        unsafe { on_exit(farewell, null_mut()) };
    }
    add_farewell
};

pub(super) fn watch_exit() {
    /// For an exit that the runtime was not told of, such as after an error in libgfortran.
    extern "C" fn judge(status: i32, _: *mut c_void) {
        intend(if status == 0 { Intent::Stop } else { Intent::Error });
    }
    // The linker takes from an archive only what is referred to.
    std::hint::black_box(&DESTRUCTOR);
    // SAFETY: the handler is a plain function.
    unsafe { on_exit(judge, null_mut()) };
}

extern "C" fn farewell(status: i32, _: *mut c_void) {
    let Some(image) = own_image() else { return };
    // SAFETY: this flushes all of C's streams.
    unsafe { libc::fflush(null_mut()) };
    let leave = |state, departure| {
        image.board.leave(image.me, state);
        image.link().endpoint().end(&departure);
    };
    match INTENT.get() {
        Some(Intent::Stop) => {
            leave(State::Stopped, Departure::Finished);
            await_others(image);
        }
        Some(Intent::Fail) => leave(State::Failed, Departure::Failed("executed fail image".into())),
        _ if image.board.culprit() == Some(image.me) => {
            image.board.pronounce(status as u8);
            (0..image.count).for_each(|other| remote::rouse(image, other));
            image.link().wake(image.link().members());
        }
        _ => follow_any_error(image),
    }
}

fn await_others(image: &Image) {
    for other in 0..image.count {
        loop {
            let alarm = Alarm::set(image.link().endpoint(), None);
            follow_any_error(image);
            if image.state(other) != State::Running {
                break;
            }
            alarm.sleep();
        }
    }
}

/// Does not return if another image has begun error termination.
pub(super) fn follow_any_error(image: &Image) {
    let Some(culprit) = image.board.culprit().filter(|&culprit| culprit != image.me) else {
        return;
    };
    while image.board.sentence().is_none() && image.link().departure(culprit).is_none() {
        rankwise_transport::platform::pause(Duration::from_millis(1));
    }
    obey(image, image.board.sentence().unwrap_or(RUNTIME_ERROR as u8));
}

/// For the service thread: ends the process, if an image has ended the job.
pub fn end_if_told(image: &Image) {
    // An image that is on its way out already will see to that itself.
    if let Some(status) = image.board.sentence().filter(|_| INTENT.get().is_none()) {
        obey(image, status);
    }
}

fn obey(image: &Image, status: u8) -> ! {
    static BEGUN: AtomicBool = AtomicBool::new(false);
    if BEGUN.swap(true, AcqRel) {
        sleep_for_good();
    }
    image.link().tell_launcher("another image ended the job", image.board.culprit());
    if INTENT.set(Intent::Obey).is_ok() {
        let (done, flushed) = mpsc::channel();
        let _ = std::thread::Builder::new().spawn(move || {
            // SAFETY: these take the units' locks, and nobody closes the units now.
            unsafe {
                _gfortran_flush_i4(&OUTPUT_UNIT);
                _gfortran_flush_i4(null());
                libc::fflush(null_mut());
            }
            done.send(())
        });
        let _ = flushed.recv_timeout(FLUSH);
    }
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

/// Ends the job for an error that the runtime has found. Only the first image to do so says why.
#[cold]
pub fn terminate(text: &str) -> ! {
    let mut message = format!("Fortran runtime error: {text}\n");
    if let Some(image) = own_image() {
        let (index, site) = (image.me + 1, site::caller());
        message = format!("Fortran runtime error on image {index}, at {site}: {text}\n");
        image.board.accuse(image.me);
        follow_any_error(image);
    }
    intend(Intent::Error);
    let _ = std::io::stderr().write_all(message.as_bytes());
    std::process::exit(RUNTIME_ERROR)
}

/// Images that run in step come to `end program` together. Were each to stop at once, the last
/// thing that another asked of `stopped_images` would have a different answer from run to run.
#[unsafe(no_mangle)]
extern "C" fn _gfortran_caf_finalize() {
    intend(Intent::Stop);
    let (Some(image), start) = (own_image(), Instant::now()) else { return };
    while start.elapsed() < IN_STEP {
        let alarm = Alarm::set(image.link().endpoint(), None);
        if image.board.have_all_finished() {
            break;
        }
        alarm.sleep();
    }
}

#[unsafe(no_mangle)]
extern "C" fn _gfortran_caf_stop_numeric(code: i32, quiet: bool) -> ! {
    intend(Intent::Stop);
    // SAFETY: this is what a program without coarrays calls.
    unsafe { _gfortran_stop_numeric(code, quiet) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_stop_str(text: *const u8, len: usize, quiet: bool) -> ! {
    intend(Intent::Stop);
    // SAFETY: as above.
    unsafe { _gfortran_stop_string(text, len, quiet) }
}

#[unsafe(no_mangle)]
extern "C" fn _gfortran_caf_error_stop(code: i32, quiet: bool) -> ! {
    intend(Intent::Error);
    // SAFETY: as above.
    unsafe { _gfortran_error_stop_numeric(code, quiet) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_error_stop_str(text: *const u8, len: usize, quiet: bool) -> ! {
    intend(Intent::Error);
    // SAFETY: as above.
    unsafe { _gfortran_error_stop_string(text, len, quiet) }
}

#[unsafe(no_mangle)]
extern "C" fn _gfortran_caf_fail_image() -> ! {
    let message = format!("FAIL IMAGE on image {}\n", image().me + 1);
    intend(Intent::Fail);
    let _ = std::io::stderr().write_all(message.as_bytes());
    std::process::exit(0)
}
