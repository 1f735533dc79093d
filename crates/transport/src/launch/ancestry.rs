//! What the processes above this one show: which variables they had, and which place they took.
//!
//! A rank's children inherit its variables, and must not take them for their own. On Linux a rank
//! marks its place with an empty, named memory file, which its descendants find through `/proc`.
//! Unlike a variable, that is safe to set beside other threads, and reaches a child that is given
//! an earlier copy of the environment, as Python's children are.
//!
//! A child may also ask before its parent does. So every process that loads Rankwise shows that, with
//! a named mapping, and comes before its descendants. A wrapper such as a shell shows nothing.

use super::variables::Variables;
use std::io;
use std::sync::OnceLock;

/// Set to say that the ancestors which have Rankwise loaded will never join.
pub(crate) const WRAPPED_VARIABLE: &str = "RANKWISE_WRAPPED";
/// The name of that mapping.
const LOADED: &str = "holds-rankwise";

/// The process that claimed a place, and the place. A forked child inherits it.
static CLAIM: OnceLock<(u32, String)> = OnceLock::new();

pub(super) enum Holder {
    ThisProcess,
    Ancestor,
}

pub(super) fn claim(mark: &str) -> io::Result<()> {
    if CLAIM.set((std::process::id(), mark.into())).is_ok() { system::show(mark) } else { Ok(()) }
}

pub(super) fn holder(mark: &str) -> Option<Holder> {
    match CLAIM.get().filter(|(_, claimed)| claimed == mark) {
        Some(&(process, _)) if process == std::process::id() => Some(Holder::ThisProcess),
        Some(_) => Some(Holder::Ancestor),
        None => system::is_shown(mark).then_some(Holder::Ancestor),
    }
}

/// Whether an ancestor has Rankwise loaded, and the same place by the variables with these `names`.
pub(crate) fn has_prior_right(names: &[&str]) -> bool {
    let own = Variables::of_this_process();
    let alike = each_environment().take_while(|theirs| theirs.joined(names) == own.joined(names));
    let shown = format!("/memfd:{LOADED}");
    !own.has(WRAPPED_VARIABLE) && alike.zip(files("maps")).any(|(_, maps)| maps.contains(&shown))
}

/// The files called `name` in `/proc` of this process's ancestors, from its parent up to the first
/// that is closed to it. Other systems have none.
pub(super) fn files(name: &str) -> impl Iterator<Item = String> {
    ancestors().map_while(move |process| {
        let bytes = std::fs::read(format!("/proc/{process}/{name}")).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    })
}

/// The environments with which the ancestors started, the parent's first.
pub(super) fn environments() -> Vec<Variables> {
    each_environment().collect()
}

fn each_environment() -> impl Iterator<Item = Variables> {
    let parse = |text: String| text.split('\0').filter_map(|pair| pair.split_once('=')).collect();
    files("environ").map(parse)
}

/// From the parent up.
pub(crate) fn ancestors() -> impl Iterator<Item = u32> {
    let parent = |process: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        parent.trim().parse().ok().filter(|&parent| parent != 0)
    };
    std::iter::successors(parent(&std::process::id()), parent)
}

#[cfg(target_os = "linux")]
mod system {
    use rustix::fs::{MemfdFlags, memfd_create};
    use rustix::mm::{MapFlags, ProtFlags, mmap};
    use std::{fs, io};

    /// The loader calls this before `main`, or as it opens the library.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static ON_LOAD: extern "C" fn() = show_loaded;

    /// The mapping takes no memory and no descriptor, and lasts until the process ends or `exec`s.
    extern "C" fn show_loaded() {
        if let Ok(file) = memfd_create(super::LOADED, MemfdFlags::CLOEXEC) {
            // SAFETY: the system picks a free address, and nothing uses it.
            let _ = unsafe {
                mmap(std::ptr::null_mut(), 1, ProtFlags::empty(), MapFlags::PRIVATE, file, 0)
            };
        }
    }

    pub fn show(mark: &str) -> io::Result<()> {
        // It stays open until the process ends.
        std::mem::forget(memfd_create(format!("place-{mark}"), MemfdFlags::CLOEXEC)?);
        Ok(())
    }

    pub fn is_shown(mark: &str) -> bool {
        let name = format!("/memfd:place-{mark}");
        super::ancestors()
            .filter_map(|process| fs::read_dir(format!("/proc/{process}/fd")).ok())
            .flatten()
            .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
            .any(|file| file.to_string_lossy().starts_with(&name))
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    const VARIABLE: &str = "RANKWISE_CLAIMED";

    pub fn show(mark: &str) -> std::io::Result<()> {
        // SAFETY: Windows and macOS lock the environment against the other threads' reads.
        unsafe { std::env::set_var(VARIABLE, mark) };
        Ok(())
    }

    pub fn is_shown(mark: &str) -> bool {
        std::env::var_os(VARIABLE).is_some_and(|shown| shown == mark)
    }
}
