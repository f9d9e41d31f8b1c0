//! What the simulation knows that no node does: the machines, their processes, and all that has happened.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use gale_raft::simulated::Disk;

use super::faults::Fault;
use super::history::History;
use super::load::Meter;
use super::processes::Processes;
use crate::server::Node;

thread_local! {
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

/// The cluster that is simulated, and what is asked of it.
#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub machines: usize,
    /// The first machines vote and found the cluster. The others join it.
    pub voters: usize,
    pub slots: u32,
    pub topologies: usize,
    /// Only nodes' processes die, one at a time, so no worker may be restarted.
    pub is_gentle: bool,
    /// Nodes are promoted, demoted and removed. No disk is then lost, as there may be too few voters to spare one.
    pub changes_members: bool,
    /// Workers pass off what they saved in one attempt as part of the next, which the checks must notice.
    pub has_cheats: bool,
}

pub struct Machine {
    pub name: String,
    pub disk: Disk,
    /// Whether its node's process should be running.
    pub is_up: bool,
    pub node: Option<Arc<Node>>,
    /// The sockets of its last process, which the next closes.
    pub orphans: Vec<turmoil::net::TcpStream>,
    pub runtime: Option<tokio::runtime::Handle>,
}

pub struct World {
    pub scenario: Scenario,
    pub now: Duration,
    pub machines: Vec<Machine>,
    pub processes: Processes,
    pub history: History,
    pub meters: BTreeMap<IpAddr, Meter>,
    /// Whether clients still ask for changes.
    pub has_clients: bool,
    /// Stands for every node's data folder, since nothing is written to it.
    pub folder: tempfile::TempDir,
    /// What follows from nodes that have stopped by themselves.
    pub aftermath: Vec<Fault>,
    /// Two founders with empty disks would found a second cluster, so only one is ever wiped or removed.
    may_lose_disk: bool,
    /// Whether a check inside a host has failed.
    pub has_failed: bool,
    digest: DefaultHasher,
}

/// Makes a world the current one, until this is dropped.
pub struct Entered;

impl World {
    pub fn enter(scenario: Scenario) -> Entered {
        let machine = |index| Machine {
            name: name(index),
            disk: new_disk(),
            is_up: true,
            node: None,
            orphans: Vec::new(),
            runtime: None,
        };
        WORLD.set(Some(Self {
            scenario,
            now: Duration::ZERO,
            machines: (0..scenario.machines).map(machine).collect(),
            processes: Processes::default(),
            history: History::default(),
            meters: BTreeMap::new(),
            has_clients: false,
            folder: tempfile::tempdir().unwrap(),
            aftermath: Vec::new(),
            may_lose_disk: true,
            has_failed: false,
            digest: DefaultHasher::new(),
        }));
        Entered
    }

    /// The nodes whose processes run, by machine.
    pub fn nodes(&self) -> impl Iterator<Item = (usize, &Arc<Node>)> {
        self.machines.iter().enumerate().filter_map(|(index, machine)| Some((index, machine.node.as_ref()?)))
    }

    pub fn leader(&self) -> Option<usize> {
        self.nodes().find(|(_, node)| node.replica.status().borrow().leading).map(|(index, _)| index)
    }

    /// Whether each node has seen all the others take their places.
    pub fn has_formed(&self) -> bool {
        let is_whole = |members: &[gale_raft::Peer]| {
            let voters = members.iter().filter(|peer| peer.voter).count();
            members.len() == self.scenario.machines && (self.scenario.changes_members || voters == self.scenario.voters)
        };
        self.history.latest.members.len() == self.scenario.machines
            && self.nodes().all(|(_, node)| is_whole(&node.status().members))
    }

    /// Says yes once.
    pub fn may_lose_a_disk(&mut self) -> bool {
        std::mem::take(&mut self.may_lose_disk)
    }

    /// Adds an event and its time to the digest.
    pub fn absorb(&mut self, event: impl Hash) {
        (self.now, event).hash(&mut self.digest);
    }

    /// The same, for an event that is worth a line in the log.
    pub fn note(&mut self, event: fmt::Arguments<'_>) {
        tracing::info!("* {event}");
        self.absorb(event.to_string());
    }

    /// Sums up everything that has happened, and when.
    pub fn digest(&self) -> u64 {
        self.digest.finish()
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        drop(WORLD.take());
    }
}

/// Uses the current world. Calls must not be nested.
pub fn with<T>(work: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(|world| work(world.as_mut().expect("no simulation runs on this thread")))
}

/// The same for checks inside a host, where a panic can abort the process. The step fails instead, once it is over.
pub fn check(checks: impl FnOnce(&mut World)) {
    with(|world| {
        world.has_failed = world.has_failed || panic::catch_unwind(AssertUnwindSafe(|| checks(world))).is_err()
    });
}

/// The name of a machine, its node and its node's host.
pub fn name(machine: usize) -> String {
    format!("n{machine}")
}

/// An empty disk, which gives its node a new id.
pub fn new_disk() -> Disk {
    Disk::new(fastrand::u64(1 << 32..1 << 53))
}

/// A time in this range of milliseconds.
pub fn some_millis(range: std::ops::Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}
