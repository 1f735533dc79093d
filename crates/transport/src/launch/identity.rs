//! Which processes share a host.

use super::secret;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

/// The same for processes that can share memory through `/proc`, and different for any others.
pub fn host_identity() -> [u8; 32] {
    static UNIQUE: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));
    let alone = || format!("process {} {}", std::process::id(), *UNIQUE);
    secret::digest(surroundings().unwrap_or_else(alone))
}

/// Containers share a boot id and may share a host name and a file system, so namespaces count too.
#[cfg(target_os = "linux")]
fn surroundings() -> Option<String> {
    let mut text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    for kind in ["net", "pid", "user"] {
        text += std::fs::read_link(format!("/proc/self/ns/{kind}")).ok()?.to_str()?;
    }
    Some(format!("{text} {}", rustix::process::geteuid().as_raw()))
}

/// Processes share no memory on other systems.
#[cfg(not(target_os = "linux"))]
fn surroundings() -> Option<String> {
    None
}
