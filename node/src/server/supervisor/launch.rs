//! Starts one worker: its incarnation, its files, its command line and its boot message.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gale_raft::state::{Command, Outcome, TopologyRecord};
use gale_wire::worker::{Boot, WORKER_VARIABLE, WorkerId};

use super::Progress;
use super::process::{self, Process};
use super::reconciler::Event;
use super::records::Records;
use crate::server::{Node, blobs, wall_millis};

/// What a worker may use beyond the loads that its executors declare.
const BASE_MEBIBYTES: f64 = 256.0;

/// The share of its node's memory that a worker may use if its needs are unknown.
const SHARE_OF_NODE: f64 = 0.8;

/// The incarnation comes first, so that whatever goes wrong after it shows in the topology's status.
pub async fn launch(node: Arc<Node>, record: Arc<TopologyRecord>, index: u32) -> Progress {
    let (topology, generation) = (record.id.clone(), record.generation);
    let start =
        Command::Start { topology, generation, index, node: node.member.name.clone(), at_millis: wall_millis() };
    let Ok(Outcome::Started(worker)) = node.replica.write(start).await else {
        return Progress::Happened(Event::Refused((record.home(), index)));
    };
    #[cfg(test)]
    if turmoil::in_simulation() {
        return super::simulated::spawn(&node, &record, worker);
    }
    match start_process(&node, &record, &worker).await {
        Ok(process) => Progress::Spawned(process),
        Err(error) => Progress::Happened(Event::Exited { worker, cause: format!("it could not be started: {error}") }),
    }
}

async fn start_process(node: &Node, record: &TopologyRecord, worker: &WorkerId) -> io::Result<Process> {
    let folder = node.folders.topology(&record.home());
    let files = folder.join("files");
    blobs::provide(node, &record.submission, &files, &binary_path(&folder, record)).await?;

    let mut command = if record.submission.binary.is_some() {
        let mut command = process::command(&binary_path(&folder, record));
        command.args(&record.topology().arguments);
        command
    } else {
        let mut command = process::command(&node.machine.program);
        command.arg("worker");
        command
    };
    command.current_dir(&files).envs(record.topology().settings().environment).env(WORKER_VARIABLE, "1");
    let boot = Boot {
        id: worker.clone(),
        topology: record.submission.spec.text().to_owned(),
        credentials: node.keys.held().authority.worker_credentials(&record.id).map_err(io::Error::other)?,
        nodes: node.addresses(),
        listen_ip: node.machine.listen_ip,
        listen_ports: node.machine.ports.clone(),
        files,
        log: Records::new(&folder, worker.index).log().to_owned(),
        cache: node.folders.cache(),
        memory_limit: memory_limit(record, worker.index, node.machine.capacity.memory),
    };
    Process::spawn(command, boot, &folder).await
}

/// In bytes, on a node that has this many MiB.
pub(super) fn memory_limit(record: &TopologyRecord, index: u32, node_mebibytes: f64) -> u64 {
    let executors = record.placement.workers.get(index as usize).into_iter().flat_map(|slot| &slot.executors);
    let loads = executors.map(|executor| record.topology().component(&executor.component).map(|known| known.memory));
    let declared: Option<f64> = loads.map(|load| load.filter(|load| *load > 0.0)).sum();
    let mebibytes = declared.map_or(node_mebibytes * SHARE_OF_NODE, |declared| declared + BASE_MEBIBYTES);
    (mebibytes * f64::from(1 << 20)) as u64
}

/// The binary takes its topology's name, so that it can be told apart in a list of processes.
fn binary_path(folder: &Path, record: &TopologyRecord) -> PathBuf {
    folder.join("bin").join(&record.topology().name)
}
