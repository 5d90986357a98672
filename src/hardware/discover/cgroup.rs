//! The memory that Linux's control groups leave this process.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::sysfs;

/// One group that has a limit.
pub(super) struct Limit {
    pub total: u64,
    /// What the group and all its descendants have not used, or could get back from caches.
    pub free: u64,
}

/// The limits of this process's own group, and of those above it.
pub(super) fn limits() -> Vec<Limit> {
    let listing = sysfs::text("/proc/self/cgroup").unwrap_or_default();
    let path_of = |controller: &str| {
        listing.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|own| own == controller).then_some(path)
        })
    };
    match (path_of("memory"), path_of("")) {
        (Some(path), _) => folders("/sys/fs/cgroup/memory", path).filter_map(version_1).collect(),
        (_, Some(path)) => version_2(folders("/sys/fs/cgroup", path)),
        _ => Vec::new(),
    }
}

/// From the group up. In a container the mount may be the group itself, and the rest absent.
fn folders(mount: &str, path: &str) -> impl Iterator<Item = PathBuf> {
    Path::new(path.trim_start_matches('/')).ancestors().map(move |own| Path::new(mount).join(own))
}

fn statistic(all: &HashMap<String, u64>, key: &str) -> u64 {
    all.get(key).copied().unwrap_or(0)
}

fn version_1(folder: PathBuf) -> Option<Limit> {
    let all = sysfs::numbers(folder.join("memory.stat"));
    // This one includes the groups above, which a container cannot see.
    let inherited = all.get("hierarchical_memory_limit").copied().unwrap_or(u64::MAX);
    let total = sysfs::number(folder.join("memory.limit_in_bytes"))?.min(inherited);
    let used = statistic(&all, "total_rss").saturating_add(statistic(&all, "total_shmem"));
    Some(Limit { total, free: total.saturating_sub(used) })
}

fn version_2(folders: impl Iterator<Item = PathBuf>) -> Vec<Limit> {
    // A group has at least the cache of its descendants.
    let mut cache = 0;
    let limit_of = |folder: PathBuf| {
        let all = sysfs::numbers(folder.join("memory.stat"));
        // Files in a tmpfs count as cache, but cannot be dropped.
        let files = statistic(&all, "file").saturating_sub(statistic(&all, "shmem"));
        cache = files.saturating_add(statistic(&all, "slab_reclaimable")).max(cache);
        // Above `memory.high`, a process is slowed until it can do no work.
        let number = |name| sysfs::number(folder.join(name));
        let total = ["memory.max", "memory.high"].into_iter().filter_map(number).min()?;
        let used = number("memory.current").unwrap_or(0).saturating_sub(cache);
        Some(Limit { total, free: total.saturating_sub(used) })
    };
    folders.filter_map(limit_of).collect()
}
