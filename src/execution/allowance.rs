//! How much memory this process may have.

use std::fs;
use std::path::Path;

use sysinfo::{MemoryRefreshKind, System};

/// The machine's, or less if a container or a limit of the process says so.
pub fn allowed_bytes() -> u64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let machine = Some(system.total_memory()).filter(|&bytes| bytes > 0);
    let limits = group_limits(Path::new("/")).into_iter().chain(mappable_bytes());
    limits.chain(machine).min().unwrap_or(u64::MAX)
}

/// What `ulimit` lets it map, used or not.
pub fn mappable_bytes() -> Option<u64> {
    least_ulimit(&fs::read_to_string("/proc/self/limits").ok()?)
}

fn least_ulimit(limits: &str) -> Option<u64> {
    let soft = |line: &str| {
        let values = line.strip_prefix("Max data size").or(line.strip_prefix("Max address space"));
        values?.split_whitespace().next()?.parse().ok()
    };
    limits.lines().filter_map(soft).min()
}

/// Those of its control group and of each one above.
fn group_limits(root: &Path) -> Vec<u64> {
    let read = |path: &Path| fs::read_to_string(root.join(path)).unwrap_or_default();
    let mut limits = Vec::new();
    for line in read("proc/self/cgroup".as_ref()).lines() {
        let (mount, file, group) = match Vec::from_iter(line.splitn(3, ':'))[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            limits.extend(read(&Path::new(mount).join(group).join(file)).trim().parse::<u64>());
        }
    }
    limits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_above_the_process_counts() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(group_limits(root.path()), [0; 0]);
        for (path, text) in [
            ("proc/self/cgroup", "3:cpu:/a\n4:memory:/docker/1\n0::/jobs/7\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "100\n"),
            ("sys/fs/cgroup/jobs/7/memory.max", "max\n"),
            ("sys/fs/cgroup/jobs/memory.max", "200\n"),
        ] {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        }
        assert_eq!(group_limits(root.path()), [100, 200]);
    }

    #[test]
    fn the_soft_limit_of_a_process_counts() {
        let unlimited = "Max data size  unlimited  unlimited  bytes\nMax open files  9  9  files\n";
        assert_eq!(least_ulimit(unlimited), None);
        assert_eq!(
            least_ulimit(&format!("{unlimited}Max address space  300  400  bytes")),
            Some(300)
        );
    }
}
