//! The cgroups that workers run in. They are only ever made beneath the node's own.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, io};

use gale_wire::worker::WorkerId;
use rustix::fs::{Access, access, getxattr};
use serde::{Deserialize, Serialize};

use super::{Limits, MEBIBYTE};
use crate::server::cgroup::Own;
use crate::server::folders;

/// The kernel's limit is at least this much higher, so that the worker or its supervisor can usually say more.
const HEADROOM: u64 = 128 * MEBIBYTE;

/// About the weight of one thread of a worker that reserves no CPU.
const LEAST_WEIGHT: f64 = 0.33;

const PERIOD_MICROS: f64 = 100_000.0;

/// Where this node may make groups.
#[derive(Default)]
pub struct Cgroups {
    memory: Option<Own>,
    cpu: Option<Own>,
    swept: OnceLock<()>,
}

/// One worker's group in one tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    folder: PathBuf,
    /// Files with their values, in the order of writing.
    settings: Vec<(String, String)>,
}

impl Cgroups {
    /// Finds out which of this process's groups can be written.
    pub fn open() -> Self {
        // Both are found first, since making way for one moves this process.
        let found = ["memory", "cpu"].map(|controller| (controller, Own::find(controller)));
        let [memory, cpu] = found.map(|(controller, own)| {
            let own = own.filter(|own| access(&own.folder, Access::WRITE_OK).is_ok());
            own.filter(|own| !own.is_unified || hand_down(&own.folder, controller).is_ok())
        });
        Self { memory, cpu, ..Self::default() }
    }

    /// The groups that a worker's limits call for. The first call removes those that earlier workers have left.
    pub(super) fn plan(&self, node: u64, worker: &WorkerId, limits: Limits) -> Vec<Group> {
        let prefix = format!("gale-{node:x}-");
        self.swept.get_or_init(|| {
            let all = self.memory.iter().chain(&self.cpu).flat_map(|own| folders::entries(&own.folder));
            let is_ours =
                |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix));
            // The kernel refuses to remove one that still has a process.
            all.filter(is_ours).for_each(|group| drop(fs::remove_dir(group)));
        });
        let memory = self.memory.iter().map(|own| (own, memory_settings(own.is_unified, limits)));
        let cpu = self.cpu.iter().map(|own| (own, cpu_settings(own.is_unified, limits)));
        let mut groups: Vec<Group> = Vec::new();
        for (own, settings) in memory.chain(cpu).filter(|(_, settings)| !settings.is_empty()) {
            let folder = own.folder.join(format!("{prefix}{}-{}", worker.topology, worker.incarnation));
            let settings = settings.into_iter().map(|(file, value)| (file.to_owned(), value));
            match groups.iter_mut().find(|group| group.folder == folder) {
                Some(group) => group.settings.extend(settings),
                None => groups.push(Group { folder, settings: settings.collect() }),
            }
        }
        groups
    }
}

/// Version 2 gives a controller to a group's children only if the group itself has no process, so a node that is
/// alone in its group moves to a child of it.
fn hand_down(own: &Path, controller: &str) -> io::Result<()> {
    let lists =
        |file, word: &str| fs::read_to_string(own.join(file)).map(|list| list.split_whitespace().any(|it| it == word));
    if lists("cgroup.subtree_control", controller)? {
        return Ok(());
    }
    let pid = std::process::id().to_string();
    let is_alone = fs::read_to_string(own.join("cgroup.procs"))?.split_whitespace().all(|other| other == pid);
    // systemd could not start a unit again whose group had been divided without its leave.
    let is_unit = own.extension().is_some_and(|end| end == "service" || end == "scope");
    let is_delegated =
        ["user.delegate", "trusted.delegate"].iter().any(|name| getxattr(own, *name, &mut [0u8; 8]).is_ok());
    if !is_alone || is_unit && !is_delegated || !lists("cgroup.controllers", controller)? {
        return Err(io::ErrorKind::Unsupported.into());
    }
    fs::create_dir_all(own.join("gale-node"))?;
    fs::write(own.join("gale-node/cgroup.procs"), pid)?;
    fs::write(own.join("cgroup.subtree_control"), format!("+{controller}"))
}

fn memory_settings(is_unified: bool, limits: Limits) -> Vec<(&'static str, String)> {
    let ceiling = limits.memory.saturating_add(HEADROOM.max(limits.memory / 4)).to_string();
    match (limits.is_memory_declared, is_unified) {
        (false, _) => Vec::new(),
        (true, true) => vec![("memory.max", ceiling), ("memory.swap.max", "0".to_owned())],
        (true, false) => vec![("memory.limit_in_bytes", ceiling.clone()), ("memory.memsw.limit_in_bytes", ceiling)],
    }
}

fn cpu_settings(is_unified: bool, limits: Limits) -> Vec<(&'static str, String)> {
    let weight = limits.weight.map(|cores| cores.clamp(LEAST_WEIGHT, 100.0)).map(|cores| match is_unified {
        true => ("cpu.weight", format!("{:.0}", cores * 100.0)),
        false => ("cpu.shares", format!("{:.0}", cores * 1024.0)),
    });
    let quota = limits.cores.map(|cores| cores * PERIOD_MICROS).map(|micros| match is_unified {
        true => ("cpu.max", format!("{micros:.0} {PERIOD_MICROS}")),
        false => ("cpu.cfs_quota_us", format!("{micros:.0}")),
    });
    weight.into_iter().chain(quota).collect()
}

impl Group {
    /// Makes it and moves a process in, or leaves nothing behind.
    pub fn make_for(&self, pid: u32) -> io::Result<()> {
        let fill = || {
            // A kernel that does not count swap has no file for it.
            for (file, value) in
                self.settings.iter().filter(|(file, _)| !file.contains("sw") || self.folder.join(file).exists())
            {
                fs::write(self.folder.join(file), value)?;
            }
            fs::write(self.folder.join("cgroup.procs"), pid.to_string())
        };
        fs::create_dir_all(&self.folder)?;
        fill().inspect_err(|_| drop(fs::remove_dir(&self.folder)))
    }

    /// Whether the kernel has killed one of its processes for memory.
    pub fn has_run_out(&self) -> bool {
        let texts = ["memory.events", "memory.oom_control"].map(|file| fs::read_to_string(self.folder.join(file)));
        texts
            .iter()
            .flatten()
            .flat_map(|text| text.lines())
            .any(|line| line.strip_prefix("oom_kill ").is_some_and(|kills| kills != "0"))
    }

    /// Gives the worker's children a moment to go. A group that they keep is removed after the node's next start.
    pub async fn remove(&self) {
        for _ in 0..50 {
            match fs::remove_dir(&self.folder) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                    tokio::time::sleep(Duration::from_millis(20)).await
                }
                _ => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A folder that has the files of a version 2 group.
    fn unified(top: &Path, name: &str, processes: &str) -> Own {
        let own =
            Own::locate("memory", &format!("0::/{name}"), &format!("1 1 0:1 / {} rw - cgroup2 none rw", top.display()));
        let own = own.unwrap();
        fs::create_dir(&own.folder).unwrap();
        for (file, text) in
            [("cgroup.controllers", "cpu memory"), ("cgroup.subtree_control", ""), ("cgroup.procs", processes)]
        {
            fs::write(own.folder.join(file), text).unwrap();
        }
        own
    }

    #[test]
    fn a_unified_group_is_divided_only_if_it_is_the_nodes_alone() {
        let (top, pid) = (tempfile::tempdir().unwrap(), std::process::id().to_string());
        for (name, processes, is_divided) in
            [("shared", format!("1\n{pid}\n"), false), ("gale.service", pid.clone(), false), ("box", pid.clone(), true)]
        {
            let folder = unified(top.path(), name, &processes).folder;
            assert_eq!(hand_down(&folder, "memory").is_ok(), is_divided, "{name}");
            assert_eq!(fs::read_to_string(folder.join("gale-node/cgroup.procs")).ok(), is_divided.then(|| pid.clone()));
        }
    }

    #[test]
    fn a_unified_group_gets_all_limits_and_tells_of_a_kill() {
        let top = tempfile::tempdir().unwrap();
        let own = unified(top.path(), "box", "");
        let cgroups = Cgroups { memory: Some(own.clone()), cpu: Some(own), ..Cgroups::default() };
        let worker = WorkerId { topology: "job-1-0".into(), index: 0, incarnation: 3, generation: 0 };
        let none = Limits { memory: 1024 * MEBIBYTE, is_memory_declared: false, weight: None, cores: None };
        assert_eq!(cgroups.plan(10, &worker, none), []);

        let limits = Limits { is_memory_declared: true, weight: Some(1.5), cores: Some(2.0), ..none };
        let [group] = &cgroups.plan(10, &worker, limits)[..] else { panic!("one tree takes one group") };
        group.make_for(77).unwrap();
        let read = |file| fs::read_to_string(top.path().join("box/gale-a-job-1-0-3").join(file)).unwrap();
        assert_eq!(
            ["memory.max", "cpu.weight", "cpu.max", "cgroup.procs"].map(read),
            ["1342177280", "150", "200000 100000", "77"]
        );
        for (events, has_run_out) in [("oom 1\noom_kill 0\n", false), ("oom 1\noom_kill 10\n", true)] {
            fs::write(group.folder.join("memory.events"), events).unwrap();
            assert_eq!(group.has_run_out(), has_run_out);
        }
    }
}
