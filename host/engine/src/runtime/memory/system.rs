//! How much memory the system lets this process have, and how much the process uses.

use std::fs;
use std::path::Path;

/// Returns the bytes that the process has in memory or in swap, without the files that it has mapped. The kernel can
/// drop those pages when it needs room.
pub fn used_by_process() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = |name: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(name))?;
        line.trim().strip_suffix(" kB")?.parse::<usize>().ok()
    };
    Some((kilobytes("RssAnon:")? + kilobytes("VmSwap:").unwrap_or(0)) << 10)
}

/// Returns the machine's memory in bytes, or the lowest limit of the process's cgroups if that is less.
pub fn system_memory() -> Option<u64> {
    memory_under("/".as_ref())
}

/// `root` is the folder that holds `proc` and `sys`.
fn memory_under(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(root.join(path)).unwrap_or_default();
    let machine = read("proc/meminfo".as_ref()).lines().find_map(|line| {
        Some(line.strip_prefix("MemTotal:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
    });
    let mut limits = Vec::from_iter(machine);
    for line in read("proc/self/cgroup".as_ref()).lines() {
        let Some((controllers, cgroup)) = line.split_once(':').and_then(|(_, rest)| rest.split_once(":/"))
        else {
            continue;
        };
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => continue,
        };
        // A parent's limit applies too. A container may have its own cgroup mounted in the place of the topmost.
        let files = Path::new(cgroup).ancestors().map(|folder| Path::new(mount).join(folder).join(file));
        limits.extend(files.filter_map(|file| read(&file).trim().parse::<u64>().ok()));
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        memory_under(root.path())
    }

    #[test]
    fn the_lowest_of_the_machines_memory_and_the_cgroups_limits_counts() {
        let machine = ("proc/meminfo", "MemTotal:           8 kB\nMemFree:            2 kB\n");
        assert_eq!((memory_with(&[]), memory_with(&[machine])), (None, Some(8192)));

        let version_2 = ("proc/self/cgroup", "0::/system.slice/a.service\n");
        let own = ("sys/fs/cgroup/system.slice/a.service/memory.max", "max\n");
        assert_eq!(memory_with(&[machine, version_2, own]), Some(8192));
        let parent = ("sys/fs/cgroup/system.slice/memory.max", "5000\n");
        assert_eq!(memory_with(&[machine, version_2, own, parent]), Some(5000));
        let container = [machine, ("proc/self/cgroup", "0::/\n"), ("sys/fs/cgroup/memory.max", "4000\n")];
        assert_eq!(memory_with(&container), Some(4000));

        let version_1 = ("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/\n");
        let limit = |bytes| ("sys/fs/cgroup/memory/memory.limit_in_bytes", bytes);
        assert_eq!(memory_with(&[machine, version_1, limit("3000\n")]), Some(3000));
        assert_eq!(memory_with(&[machine, version_1, limit("9223372036854771712\n")]), Some(8192));
    }
}
