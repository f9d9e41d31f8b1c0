//! A node's process, put together from its real parts. It has no HTTP listener and no blobs.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use gale_raft::state::Member;
use gale_raft::{Entry, FatalError, Replica};
use gale_wire::secret::Secret;
use tokio_util::sync::CancellationToken;

use super::faults::Fault;
use super::load::timed;
use super::network::{self, peer_address};
use super::world::{self, name};
use super::{clients, operator};
use crate::server::blobs::BlobStore;
use crate::server::folders::Folders;
use crate::server::keys::Keys;
use crate::server::machine::{Capacity, Machine};
use crate::server::{Node, NodeError, NodeRole, nimbus, peer, requests, stopping, supervisor, take_part};

/// The software of a node's host. While the node is down the host runs nothing, and so refuses connections.
pub async fn run(machine: usize) -> turmoil::Result {
    drop(world::with(|world| std::mem::take(&mut world.machines[machine].orphans)));
    if !world::with(|world| world.machines[machine].is_up) {
        return std::future::pending().await;
    }
    let node = open(machine).await?;
    world::with(|world| {
        world.machines[machine].node = Some(node.clone());
        world.machines[machine].runtime = Some(tokio::runtime::Handle::current());
    });
    let stop = CancellationToken::new();
    let supervisor = tokio::spawn(supervisor::run(node.clone(), stop.clone()));
    tokio::spawn(timed(turmoil::lookup(name(machine)), |meter| &mut meter.deciding, nimbus::run(node.clone())));
    tokio::spawn(network::listen(node.clone()));
    tokio::spawn(clients::run(node.clone()));
    let role =
        if machine < world::with(|world| world.scenario.voters) { NodeRole::Voter } else { NodeRole::Supervisor };
    let ending = tokio::select! {
        keeps_workers = operator::run(&node) => Ok(keeps_workers),
        error = node.replica.failed() => Err(error.into()),
        Err(error) = take_part(&node, role, None) => Err(error),
    };
    world::with(|world| world.note(format_args!("{} stops: {ending:?}", name(machine))));
    let aftermath = match ending {
        Ok(true) => {
            stopping::hand_over(&node, true).await;
            Fault::KillNode(machine)
        }
        Ok(false) => {
            stop.cancel();
            stopping::hand_over(&node, false).await;
            supervisor.await?;
            Fault::KillNode(machine)
        }
        // It is then set up anew.
        Err(NodeError::Raft(FatalError::Removed)) if world::with(|world| world.scenario.changes_members) => {
            Fault::Wipe(machine)
        }
        Err(error) => return Err(error.into()),
    };
    world::with(|world| world.aftermath.push(aftermath));
    std::future::pending().await
}

async fn open(machine: usize) -> turmoil::Result<Arc<Node>> {
    let (name, peer, data_dir) = (name(machine), peer_address(machine), PathBuf::from(name(machine)));
    let (scenario, folders) = world::with(|world| {
        world.machines[machine].disk.mount(&data_dir);
        (world.scenario, Folders::create(world.folder.path()))
    });
    let (folders, voter) = (folders?, machine < scenario.voters);
    let entry = match voter {
        true => Entry::Found((0..scenario.voters).map(peer_address).collect()),
        false => Entry::Join(peer_address(machine % scenario.voters)),
    };
    let keys = Keys::new(Secret::new(&"s".repeat(32))?)?;
    let endpoint = keys.endpoint();
    let options = gale_raft::Options {
        data_dir,
        address: peer.clone(),
        entry,
        voter,
        endpoint: endpoint.clone(),
        before_vote: None,
    };
    let replica = Replica::start(options).await?;
    let capacity = Capacity { slots: scenario.slots, cpu: 6400.0, memory: 65_536.0, ..Default::default() };
    Ok(Arc::new(Node {
        member: Member { name: name.clone(), id: replica.id(), host: name, peer, http_port: 0 },
        machine: Machine {
            cgroups: Default::default(),
            capacity,
            listen_ip: Ipv4Addr::LOCALHOST.into(),
            ports: Vec::new(),
            program: PathBuf::new(),
        },
        config: Default::default(),
        started: Instant::now(),
        keys,
        blobs: BlobStore::open(&folders)?,
        folders,
        replica,
        peers: peer::Client::new(endpoint.clone()),
        requests: requests::Shared::new(endpoint),
        outbox: Default::default(),
        nimbus: Default::default(),
    }))
}
