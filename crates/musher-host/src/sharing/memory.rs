//! How much more memory this process and its descendants can get.

use std::{fs, path::Path};

/// Where one version of cgroups keeps its figures.
struct Version {
    controller: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    /// The parts of the usage that are file cache, which the system gives up when it must.
    caches: [&'static str; 2],
}

const VERSIONS: [Version; 2] = [
    Version {
        controller: "memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        caches: ["total_active_file", "total_inactive_file"],
    },
    Version {
        controller: "",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        caches: ["active_file", "inactive_file"],
    },
];

/// The least that the machine and each cgroup around this process have left, by the `proc` and `sys`
/// in `root`. `None` on a system without those.
pub(super) fn available_bytes(root: &Path) -> Option<u64> {
    let mut least = field(&read(root, "proc/meminfo"), "MemAvailable:")? << 10;
    for line in read(root, "proc/self/cgroup").lines() {
        let [_, controller, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let Some(version) = VERSIONS.iter().find(|it| it.controller == controller) else {
            continue;
        };
        // In a container only the top may exist, and is then the container's own group.
        let top = root.join("sys/fs/cgroup").join(controller);
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        least = groups.filter_map(|it| version.left_in(&top.join(it))).fold(least, u64::min);
    }
    Some(least)
}

impl Version {
    fn left_in(&self, group: &Path) -> Option<u64> {
        let number = |name: &str| read(group, name).trim().parse::<u64>().ok();
        let limit = self.limits.iter().filter_map(|name| number(name)).min()?;
        let statistics = read(group, "memory.stat");
        let cached = self.caches.iter().filter_map(|name| field(&statistics, name)).sum();
        Some(limit.saturating_sub(number(self.usage)?.saturating_sub(cached)))
    }
}

fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap_or_default()
}

/// The number on the line that starts with `name`.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::write_whole;

    #[test]
    fn the_tightest_limit_counts_and_file_cache_does_not() {
        let root = tempfile::tempdir().unwrap();
        let after = |files: &[(&str, &str)]| {
            for (name, text) in files {
                let name = name.replace('@', "sys/fs/cgroup");
                write_whole(&root.path().join(name), text.as_bytes()).unwrap();
            }
            available_bytes(root.path())
        };
        assert_eq!(after(&[]), None);
        assert_eq!(after(&[("proc/meminfo", "MemFree: 1 kB\nMemAvailable:  8 kB\n")]), Some(8192));
        let second = [
            ("proc/self/cgroup", "4:memory:/docker/x\n0::/a/b\n"),
            ("@/a/b/memory.max", "max\n"),
            ("@/a/memory.max", "7000\n"),
            ("@/a/memory.high", "6000\n"),
            ("@/a/memory.current", "5000\n"),
            ("@/a/memory.stat", "anon 2000\ninactive_file 1000\nactive_file 2000\n"),
        ];
        assert_eq!(after(&second), Some(4000));
        let first = [
            ("@/memory/memory.limit_in_bytes", "900\n"),
            ("@/memory/memory.usage_in_bytes", "200\n"),
        ];
        assert_eq!(after(&first), Some(700));
    }
}
