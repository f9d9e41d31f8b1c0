//! What a worker may use, and keeping it to that: by cgroups where they can be written, and by watching its memory.

mod groups;
mod usage;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use gale_raft::state::TopologyRecord;
use gale_topology::scheduling::{CPU, MEMORY};
use gale_wire::frame;
use gale_wire::worker::WorkerId;
use serde::{Deserialize, Serialize};

pub use self::groups::Cgroups;
use self::groups::Group;
use crate::server::{Node, blocking};

const MEBIBYTE: u64 = 1 << 20;

/// What a worker may use beyond the loads that its executors declare.
const BASE_MEBIBYTES: f64 = 256.0;

/// The share of its node's memory that a worker may use if its needs are unknown.
const SHARE_OF_NODE: f64 = 0.8;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// A worker that is itself past its limit fails its topology and names the component, which says more than a kill.
const TIME_TO_OWN_UP: Duration = Duration::from_secs(5);

/// One worker's limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// In bytes, for it and all that it starts.
    pub memory: u64,
    /// Whether that comes from its topology, and not from the size of its node.
    is_memory_declared: bool,
    /// The cores that it counts for when CPU is short.
    weight: Option<f64>,
    /// The most cores that it may use.
    cores: Option<f64>,
}

impl Limits {
    /// On a node that has this many MiB.
    pub fn of(record: &TopologyRecord, index: u32, node_mebibytes: f64) -> Self {
        let (topology, index) = (record.topology(), index as usize);
        let (rules, slot) = (topology.rules(), record.placement.workers.get(index));
        let reserved = slot.map(|slot| rules.reserved_by(topology, index, slot)).unwrap_or_default();
        let mut components =
            slot.into_iter().flat_map(|slot| &slot.executors).map(|it| topology.component(&it.component));
        let spare = match rules.worker_floor(index).contains_key(MEMORY) {
            true => Some(0.0),
            false => components.all(|it| it.is_some_and(|it| it.memory > 0.0)).then_some(BASE_MEBIBYTES),
        };
        let bytes = |mebibytes: f64| (mebibytes * MEBIBYTE as f64) as u64;
        let by_loads = spare.zip(reserved.get(MEMORY)).map(|(spare, reserved)| bytes(spare + reserved));
        let declared = topology.settings().worker_memory.or(by_loads);
        Self {
            memory: declared.unwrap_or(bytes(node_mebibytes * SHARE_OF_NODE)),
            is_memory_declared: declared.is_some(),
            weight: reserved.get(CPU).map(|cpu| cpu / 100.0).into_iter().chain(rules.worker_weight).reduce(f64::max),
            cores: rules.worker_cores,
        }
    }
}

/// Keeps one process to its limits. It is saved beside the worker's log, for a later process of this node.
#[derive(Clone, Serialize, Deserialize)]
pub struct Guard {
    memory: u64,
    groups: Vec<Group>,
}

impl Guard {
    pub fn new(node: &Node, worker: &WorkerId, limits: Limits) -> Self {
        Self { memory: limits.memory, groups: node.machine.cgroups.plan(node.member.id, worker, limits) }
    }

    /// Takes charge of a process that has not started anything yet.
    pub fn admit(&mut self, pid: u32, log: &Path) -> io::Result<()> {
        self.groups.retain(|group| {
            let refused =
                |error: &io::Error| tracing::warn!("cannot put process {pid} in a cgroup of its own: {error}");
            group.make_for(pid).inspect_err(refused).is_ok()
        });
        fs::write(log.with_extension("limits"), frame::encode(self).map_err(io::Error::other)?)
    }

    /// The guard of a worker that has outlived its node's process. If its file is lost, the worker has only its own.
    pub fn of_survivor(log: &Path) -> Self {
        let saved = fs::read(log.with_extension("limits")).ok().and_then(|bytes| frame::decode(&bytes).ok());
        saved.unwrap_or(Self { memory: u64::MAX, groups: Vec::new() })
    }

    /// Returns once the process should be killed, with the words for how it ended.
    pub async fn breach(&self, pid: u32) -> String {
        let mut over_since = None;
        loop {
            tokio::time::sleep(LOOK_INTERVAL).await;
            if let Some(how) = self.kernel_kill() {
                return how;
            }
            let limit = self.memory;
            let Ok(Some(used)) = blocking(move || Ok(usage::if_over(pid, limit))).await else {
                over_since = None;
                continue;
            };
            if used.own <= limit || over_since.get_or_insert_with(Instant::now).elapsed() >= TIME_TO_OWN_UP {
                let (all, started) = (used.all.div_ceil(MEBIBYTE), (used.all - used.own) / MEBIBYTE);
                return self.killed(&format!("it used {all} MiB, {started} MiB of that in programs that it started"));
            }
        }
    }

    /// Clears up after a process that has ended. Says how, if the kernel killed it for memory.
    pub async fn release(&self) -> Option<String> {
        let how = self.kernel_kill();
        for group in &self.groups {
            group.remove().await;
        }
        how
    }

    fn kernel_kill(&self) -> Option<String> {
        self.groups.iter().any(Group::has_run_out).then(|| self.killed("its cgroup ran out"))
    }

    fn killed(&self, because: &str) -> String {
        let advice = "Raise `memoryLoad` or `topology.worker.memory.mb`";
        format!("was killed for memory: {because}, and its limit is {} MiB. {advice}", self.memory / MEBIBYTE)
    }
}
