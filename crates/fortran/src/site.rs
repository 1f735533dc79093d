//! The line of the Fortran program that made the current call.

use crate::lock;
use std::backtrace::Backtrace;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// Enough to reach from here, through the core, to the program.
const FRAMES: usize = 48;

/// As "solver.f90:88", or the procedure's name if it was compiled without `-g`.
///
/// The compiler passes no line, so this walks the stack. Only a long wait, an error or a recorded
/// call asks.
pub fn caller() -> String {
    static KNOWN: Mutex<BTreeMap<Vec<usize>, String>> = Mutex::new(BTreeMap::new());
    unsafe extern "C" {
        fn backtrace(addresses: *mut usize, most: i32) -> i32;
    }
    let mut stack = vec![0; FRAMES];
    // SAFETY: the list has that much room.
    let depth = unsafe { backtrace(stack.as_mut_ptr(), FRAMES as i32) };
    stack.truncate(depth as usize);
    let look_up = || innermost(&Backtrace::force_capture().to_string());
    let mut known = lock(&KNOWN);
    known.entry(stack).or_insert_with(|| look_up().unwrap_or("an unknown line".into())).clone()
}

/// The first frame of a printed backtrace that is the program's.
fn innermost(trace: &str) -> Option<String> {
    let lines: Vec<_> = trace.lines().map(str::trim).collect();
    let mut frames = lines.chunk_by(|_, next| next.starts_with("at ")).map(|frame| {
        let name = frame[0].split_once(": ").map_or(frame[0], |(_, name)| name);
        (name, frame.get(1).map(|place| place["at ".len()..].trim_start_matches("./")))
    });
    let is_runtime = |name: &str, place: Option<&str>| {
        name.contains("::")
            || name.starts_with("_gfortran_")
            || place.is_some_and(|place| place.contains(".rs:"))
    };
    let (name, place) = frames.find(|&(name, place)| !is_runtime(name, place))?;
    // The line may be followed by a column.
    let line = place.map(|place| place.splitn(3, ':').take(2).collect::<Vec<_>>().join(":"));
    line.or_else(|| (name != "<unknown>").then(|| name.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::innermost;

    #[test]
    fn the_runtimes_frames_are_passed_over() {
        let runtime = "   0: rankwise::wait\n   1: run<u8>\n      at ./src/a.rs:3:9\n   2: _gfortran_caf_co_sum\n";
        let site = |rest: &str| innermost(&format!("{runtime}{rest}"));
        assert_eq!(site("   3: solve\n      at ./a.f90:12:7\n   4: main").unwrap(), "a.f90:12");
        assert_eq!(site("   3: MAIN__\n   4: main\n      at b.c:1").unwrap(), "MAIN__");
        assert_eq!(site("   3: <unknown>"), None);
    }
}
