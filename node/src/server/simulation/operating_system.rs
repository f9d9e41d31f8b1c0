//! What a supervisor asks of its machine.

use std::collections::BTreeSet;
use std::sync::Arc;

use gale_raft::state::TopologyRecord;
use gale_wire::worker::WorkerId;

use super::worker::Start;
use super::world::{self, World};
use crate::server::Node;

/// Starts a worker, and returns its process id.
pub fn spawn(node: &Arc<Node>, record: &TopologyRecord, worker: &WorkerId) -> u32 {
    let (machine, pid) = world::with(|world| (machine_of(world, node), world.processes.next_pid()));
    world::check(|world| world.processes.spawn(machine, Start::new(node, record, worker.clone(), pid)));
    pid
}

pub fn survivors(node: &Node) -> Vec<(WorkerId, u32)> {
    world::with(|world| {
        let machine = machine_of(world, node);
        let own = world.processes.all().filter(|process| process.machine == machine);
        own.map(|process| (process.worker.clone(), process.pid)).collect()
    })
}

pub async fn exit(pid: u32) {
    if let Some(ended) = world::with(|world| Some(world.processes.get_mut(pid)?.ended.clone())) {
        ended.cancelled().await;
    }
}

/// SIGTERM, which a frozen process does not act on.
pub fn terminate(pid: u32) {
    if world::with(|world| world.processes.get_mut(pid).is_some_and(|process| !process.is_frozen)) {
        kill(pid);
    }
}

pub fn kill(pid: u32) {
    world::with(|world| world.processes.end(pid));
}

pub fn folders(node: &Node) -> BTreeSet<String> {
    world::with(|world| world.processes.folders(machine_of(world, node)))
}

pub fn remove_folder(node: &Node, topology: &str) {
    world::check(|world| world.processes.remove_folder(machine_of(world, node), topology));
}

fn machine_of(world: &World, node: &Node) -> usize {
    world.machines.iter().position(|machine| machine.name == node.member.name).unwrap()
}
