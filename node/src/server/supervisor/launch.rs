//! Starts one worker: its incarnation, its files, its command line and its boot message.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gale_raft::state::{Command, Outcome, TopologyRecord};
use gale_wire::worker::{Boot, WORKER_VARIABLE, WorkerId};

use super::Progress;
use super::limits::{Guard, Limits};
use super::process::{self, Process};
use super::reconciler::Event;
use super::records::Records;
use crate::server::{Node, blobs, wall_millis};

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
        Ok(process) => Progress::Spawned(Box::new(process)),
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
    let limits = Limits::of(record, worker.index, node.machine.capacity.memory);
    let boot = Boot {
        id: worker.clone(),
        topology: record.submission.spec.text().to_owned(),
        credentials: node.keys.held().authority.worker_credentials(&record.id).map_err(io::Error::other)?,
        nodes: node.addresses(),
        listen_ip: node.machine.listen_ip,
        listen_ports: super::ports::for_worker(node, record, worker.index),
        files,
        log: Records::new(&folder, worker.index).log().to_owned(),
        cache: node.folders.cache(),
        memory_limit: limits.memory,
    };
    Process::spawn(command, boot, &folder, Guard::new(node, worker, limits)).await
}

/// The binary takes its topology's name, so that it can be told apart in a list of processes.
fn binary_path(folder: &Path, record: &TopologyRecord) -> PathBuf {
    folder.join("bin").join(&record.topology().name)
}
