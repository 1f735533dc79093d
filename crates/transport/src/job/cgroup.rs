//! What this process's control group says of memory. Past its limit the system refuses nothing, but
//! kills a process.

use std::fs;
use std::path::{Path, PathBuf};

/// The folders of the group and of those above it. A container may see only the last few.
fn folders() -> Vec<PathBuf> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let Some((mount, path)) = locate(&groups) else { return Vec::new() };
    Path::new(path).ancestors().map(|group| Path::new(mount).join(group)).collect()
}

/// Where the hierarchy for memory is mounted, and the group's path in it.
fn locate(groups: &str) -> Option<(&'static str, &str)> {
    let with = |controller| {
        groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|name| name == controller).then_some(path)
        })
    };
    let first_version = with("memory").map(|path| ("/sys/fs/cgroup/memory", path));
    first_version.or_else(|| Some(("/sys/fs/cgroup", with("")?)))
}

/// A file that has another name in each version of control groups.
fn read(folder: &Path, names: [&str; 2]) -> Option<String> {
    names.iter().find_map(|name| fs::read_to_string(folder.join(name)).ok())
}

/// The bytes that the group may have, swap aside.
pub(super) fn memory_limit() -> Option<u64> {
    /// The first version gives nearly 2⁶³ for none.
    const NONE: u64 = 1 << 62;
    let limit = |folder: &PathBuf| {
        read(folder, ["memory.max", "memory.limit_in_bytes"])?.trim().parse::<u64>().ok()
    };
    folders().iter().filter_map(limit).min().filter(|&limit| limit < NONE)
}

/// The end of a message about memory, which names the limit if there is one.
pub(super) fn note() -> String {
    memory_limit().map_or(String::new(), |bytes| format!(" (the cgroup has {} MiB)", bytes >> 20))
}

/// How many of the group's processes have been killed for lack of memory, the machine's included.
pub(super) fn kills() -> u64 {
    let count = |folder: &PathBuf| {
        let events = read(folder, ["memory.events", "memory.oom_control"])?;
        events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
    };
    folders().iter().find_map(count).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::locate;

    #[test]
    fn the_group_is_found_in_either_version() {
        assert_eq!(locate("0::/slurm/job:7\n"), Some(("/sys/fs/cgroup", "slurm/job:7")));
        assert_eq!(locate("0::/\n"), Some(("/sys/fs/cgroup", "")));
        let both = "5:cpu:/a\n4:blkio,memory:/b/c\n0::/d\n";
        assert_eq!(locate(both), Some(("/sys/fs/cgroup/memory", "b/c")));
        assert_eq!(locate("5:cpu:/a\n"), None);
    }
}
