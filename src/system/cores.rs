//! Counting Linux's fast physical cores. A core's second thread shares its multipliers, and every
//! op would wait for a slow core's last task.

use std::collections::HashSet;
use std::fs;

/// The CPUs of a list such as `0-3,8`.
fn listed(text: &str) -> Option<HashSet<usize>> {
    let mut cpus = HashSet::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(usize::from(first.parse::<u16>().ok()?)..=last.parse::<u16>().ok()?.into());
    }
    Some(cpus)
}

/// `read` gives a file's text by its path.
fn count(read: impl Fn(&str) -> Option<String>) -> Option<usize> {
    let status = read("/proc/self/status")?;
    let allowed = listed(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?)?;
    let of_cpu = |cpu: usize, name: &str| read(&format!("/sys/devices/system/cpu/cpu{cpu}/{name}"));
    // Intel lists its efficient cores. Arm rates each core, and its efficient ones have under half.
    let efficient = read("/sys/devices/cpu_atom/cpus").and_then(|text| listed(&text));
    let speed_of = |&cpu: &usize| match &efficient {
        Some(efficient) => u64::from(!efficient.contains(&cpu)),
        None => of_cpu(cpu, "cpu_capacity").and_then(|text| text.trim().parse().ok()).unwrap_or(0),
    };
    let speeds: Vec<_> = allowed.iter().map(|cpu| (*cpu, speed_of(cpu))).collect();
    let fastest = speeds.iter().map(|&(_, speed)| speed).max()?;
    let fast = speeds.iter().filter(|&&(_, speed)| speed >= fastest.div_ceil(2));
    // The mask may list CPUs that are not there.
    let cores: HashSet<_> =
        fast.filter_map(|&(cpu, _)| of_cpu(cpu, "topology/thread_siblings_list")).collect();
    Some(cores.len()).filter(|&cores| cores > 0)
}

pub(crate) fn fast_cores() -> Option<usize> {
    count(|path| fs::read_to_string(path).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CPUs 0 to 7 are four cores of two threads, and 8 to 11 are four of one.
    fn on(allowed: &str, efficient: Option<&str>, capacities: &[u32]) -> Option<usize> {
        count(|path| {
            let Some(rest) = path.strip_prefix("/sys/devices/system/cpu/cpu") else {
                let status = format!("Name:\ta\nCpus_allowed_list:\t{allowed}\n");
                return if path.ends_with("status") {
                    Some(status)
                } else {
                    efficient.map(String::from)
                };
            };
            let (cpu, name) = rest.split_once('/')?;
            match (cpu.parse::<usize>().ok()?, name) {
                (cpu, "cpu_capacity") => capacities.get(cpu / 4).map(u32::to_string),
                (cpu @ 0..8, _) => Some(format!("{}-{}\n", cpu & !1, cpu | 1)),
                (cpu @ 8..12, _) => Some(format!("{cpu}\n")),
                _ => None,
            }
        })
    }

    #[test]
    fn each_fast_core_that_is_allowed_counts_once() {
        assert_eq!(on("0-63", None, &[]), Some(8));
        assert_eq!(on("0-1,3,9", None, &[]), Some(3));
        assert_eq!(on("0-11", Some("8-11\n"), &[]), Some(4));
        assert_eq!(on("9-11", Some("8-11\n"), &[]), Some(3));
        assert_eq!(on("0-11", None, &[1024, 870, 380]), Some(4));
        assert_eq!(on("20-23", None, &[]), None);
    }
}
