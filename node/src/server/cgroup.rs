//! The control groups that this process is in, and the limits that they set.

use std::fs;
use std::path::{Path, PathBuf};

/// This process's group for one controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Own {
    pub folder: PathBuf,
    /// Whether it is of cgroups version 2, where all controllers share one tree.
    pub is_unified: bool,
    /// The highest group that can be seen from here.
    top: PathBuf,
}

impl Own {
    /// `controller` is `memory` or `cpu`. There is none on a system without cgroups.
    pub fn find(controller: &str) -> Option<Self> {
        let (groups, mounts) = (fs::read_to_string("/proc/self/cgroup"), fs::read_to_string("/proc/self/mountinfo"));
        Self::locate(controller, &groups.ok()?, &mounts.ok()?)
    }

    /// From the texts of `/proc/self/cgroup` and `/proc/self/mountinfo`.
    pub fn locate(controller: &str, groups: &str, mounts: &str) -> Option<Self> {
        let names_it = |list: &str| list.split(',').any(|name| name == controller);
        let groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let separate = groups.clone().find(|(controllers, _)| names_it(controllers));
        let is_unified = separate.is_none();
        let (_, path) = separate.or_else(|| groups.clone().find(|(controllers, _)| controllers.is_empty()))?;
        mounts.lines().find_map(|line| {
            let (mount, system) = line.split_once(" - ")?;
            let (mut mount, mut system) = (mount.split(' ').skip(3), system.split(' '));
            let (root, top, kind, options) = (mount.next()?, mount.next()?, system.next()?, system.nth(1)?);
            let is_it = if is_unified { kind == "cgroup2" } else { kind == "cgroup" && names_it(options) };
            let below = Path::new(path).strip_prefix(root).ok().filter(|below| is_it && !below.starts_with(".."))?;
            Some(Self { folder: Path::new(top).join(below), is_unified, top: top.into() })
        })
    }

    /// The tightest memory limit on it or above it, in bytes.
    pub fn memory_limit(&self) -> Option<f64> {
        let file = if self.is_unified { "memory.max" } else { "memory.limit_in_bytes" };
        self.tightest(|folder| numbers(&folder.join(file)).first().copied())
    }

    /// The tightest CPU quota on it or above it, in cores.
    pub fn cpu_limit(&self) -> Option<f64> {
        let files: &[&str] = if self.is_unified { &["cpu.max"] } else { &["cpu.cfs_quota_us", "cpu.cfs_period_us"] };
        self.tightest(
            |folder| match files.iter().flat_map(|file| numbers(&folder.join(file))).collect::<Vec<_>>()[..] {
                [quota, period] if quota > 0.0 => Some(quota / period),
                _ => None,
            },
        )
    }

    fn tightest(&self, limit: impl Fn(&Path) -> Option<f64>) -> Option<f64> {
        self.folder.ancestors().take_while(|folder| folder.starts_with(&self.top)).filter_map(limit).reduce(f64::min)
    }
}

fn numbers(file: &Path) -> Vec<f64> {
    fs::read_to_string(file).unwrap_or_default().split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_containers_group_is_found_below_the_root_of_its_mount() {
        let mounts = "30 25 0:26 /docker/abc /cg/memory rw - cgroup cgroup rw,memory\n\
                      31 25 0:27 / /cg/unified rw shared:9 - cgroup2 cgroup2 rw";
        let folder = |controller, groups| Own::locate(controller, groups, mounts).map(|own| own.folder);
        assert_eq!(folder("memory", "4:memory:/docker/abc/job\n0::/x").unwrap(), Path::new("/cg/memory/job"));
        assert_eq!(folder("cpu", "4:memory:/docker/abc/job\n0::/x").unwrap(), Path::new("/cg/unified/x"));
        assert_eq!(folder("memory", "4:memory:/elsewhere"), None);
        assert_eq!(folder("cpu", "0::/../outside"), None);
    }

    #[test]
    fn the_tightest_limit_of_any_ancestor_holds_in_either_version() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("a/b");
        fs::create_dir_all(&folder).unwrap();
        for (file, text) in [
            ("a/memory.max", "1048576"),
            ("a/b/memory.max", "max"),
            ("a/cpu.max", "max 100000"),
            ("a/b/cpu.max", "150000 100000"),
            ("a/b/memory.limit_in_bytes", "2097152"),
            ("memory.limit_in_bytes", "9223372036854771712"),
            ("a/cpu.cfs_quota_us", "50000"),
            ("a/cpu.cfs_period_us", "100000"),
            ("a/b/cpu.cfs_quota_us", "-1"),
            ("a/b/cpu.cfs_period_us", "100000"),
        ] {
            fs::write(top.path().join(file), text).unwrap();
        }
        let limits = |is_unified| {
            let own = Own { folder: folder.clone(), is_unified, top: top.path().into() };
            (own.memory_limit(), own.cpu_limit())
        };
        assert_eq!(limits(true), (Some(1_048_576.0), Some(1.5)));
        assert_eq!(limits(false), (Some(2_097_152.0), Some(0.5)));
    }
}
