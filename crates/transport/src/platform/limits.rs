//! The limits that the system sets on this process.

#[cfg(target_os = "linux")]
use rustix::process::{Resource, getrlimit, setrlimit};

/// The end of a message about memory or a thread that was refused: the limits that may be why. It is
/// empty if there are none. The system itself says only "cannot allocate" or "try again".
pub fn memory_limits() -> String {
    #[cfg(target_os = "linux")]
    {
        let describe = |(resource, flag)| {
            Some(format!("`ulimit -{flag}` is {} MiB", getrlimit(resource).current? >> 20))
        };
        let set = [(Resource::As, 'v'), (Resource::Data, 'd')].into_iter().filter_map(describe);
        if let Some(all) = set.reduce(|first, second| format!("{first}, {second}")) {
            return format!(" ({all})");
        }
    }
    String::new()
}

/// Raises the soft limit on descriptors, if it leaves no room for `count` of them.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn allow_descriptors(count: usize) {
    #[cfg(target_os = "linux")]
    {
        const FOR_THE_PROGRAM: u64 = 512;
        let mut limit = getrlimit(Resource::Nofile);
        let wanted = (count as u64 + FOR_THE_PROGRAM).min(limit.maximum.unwrap_or(u64::MAX));
        if limit.current.is_some_and(|current| current < wanted) {
            limit.current = Some(wanted);
            // If it stays too low, the error of the connection that fails says so.
            let _ = setrlimit(Resource::Nofile, limit);
        }
    }
}
