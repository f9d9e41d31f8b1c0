//! A running node: its Raft replica, supervisor, share of Nimbus, blob store and listeners.

mod blobs;
mod cgroup;
#[cfg(test)]
mod fixtures;
mod folders;
mod heartbeat;
mod http;
mod keys;
mod machine;
mod nimbus;
mod options;
mod peer;
mod requests;
pub mod savepoint;
#[cfg(test)]
mod simulation;
mod submit;
mod supervisor;
mod views;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use gale_raft::state::{ClusterState, Command, Member, Outcome, Refusal};
use gale_raft::{Entry, Replica};
use gale_topology::{Config, NodeSettings};
use gale_wire::tls::{Endpoint, HANDSHAKE_TIMEOUT};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::blobs::BlobStore;
use self::folders::Folders;
use self::machine::Machine;
pub use self::options::{CertificateFiles, NodeError, NodeOptions, NodeRole};
pub use self::submit::{BinaryError, Unfit, describe_binary};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The pause before trying again something that failed for a passing reason.
const RETRY: Duration = Duration::from_millis(200);

/// What the parts of a node share.
struct Node {
    member: Member,
    machine: Machine,
    config: Config,
    started: Instant,
    keys: keys::Keys,
    folders: Folders,
    replica: Replica,
    peers: peer::Client,
    requests: requests::Shared,
    blobs: BlobStore,
    outbox: heartbeat::Outbox,
    nimbus: nimbus::Shared,
}

impl Node {
    /// This replica's state, which may lag behind the leader's.
    fn state(&self) -> Arc<ClusterState> {
        self.replica.state().borrow().clone()
    }

    fn status(&self) -> gale_raft::Status {
        self.replica.status().borrow().clone()
    }

    /// Every node's peer address, this one's first.
    fn addresses(&self) -> Vec<String> {
        let others = self.status().members.into_iter().filter(|peer| peer.id != self.member.id);
        [self.member.peer.clone()].into_iter().chain(others.map(|peer| peer.address)).collect()
    }
}

/// Runs a node until SIGINT or SIGTERM, and then stops its workers.
pub async fn run(options: NodeOptions) -> Result<(), NodeError> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(NodeError::Process)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(NodeError::Process)?;
    let peer_listener = bind(&options.peer, "--peer").await?;
    let http_listener = bind(&options.http, "--http").await?;
    let (node, endpoint) = open(&options, &peer_listener, &http_listener).await?;
    let tls = http::tls(&node, &options, &http_listener)?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let Member { name, peer, http_port, .. } = &node.member;
    tracing::info!("node {name} takes peers on {peer} and {scheme} on port {http_port}");

    let stop = CancellationToken::new();
    let supervisor = tokio::spawn(supervisor::run(node.clone(), stop.clone()));
    let mut services = JoinSet::new();
    services.spawn(peer::serve(node.clone(), endpoint, peer_listener));
    services.spawn(http::serve(node.clone(), tls, http_listener));
    services.spawn(keys::upkeep(node.clone(), options.secret_file.clone()));
    services.spawn(nimbus::run(node.clone()));
    let result = tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        error = node.replica.failed() => Err(error.into()),
        Err(error) = take_part(&node) => Err(error),
        Some(Err(panic)) = services.join_next() => Err(NodeError::Process(panic.into())),
    };
    tracing::info!("stopping");
    stop.cancel();
    let stopped = supervisor.await;
    services.shutdown().await;
    node.replica.shutdown().await;
    result.and(stopped.map_err(|panic| NodeError::Process(panic.into())))
}

async fn bind(address: &str, flag: &'static str) -> Result<TcpListener, NodeError> {
    TcpListener::bind(address).await.map_err(|cause| NodeError::Listen { address: address.to_owned(), flag, cause })
}

async fn open(
    options: &NodeOptions,
    peer_listener: &TcpListener,
    http_listener: &TcpListener,
) -> Result<(Arc<Node>, Endpoint), NodeError> {
    let bound = peer_listener.local_addr().map_err(NodeError::Process)?;
    let http_port = http_listener.local_addr().map_err(NodeError::Process)?.port();
    let (host, port) = machine::advertised(options.advertise.as_deref(), &options.peer, bound)?;
    let peer = format!("{host}:{port}");
    let name = options.name.clone().unwrap_or_else(|| peer.clone());
    if !(1..=255).contains(&name.chars().count()) || name.contains(char::is_control) {
        return Err(NodeError::BadName);
    }
    let machine = Machine::detect(&NodeSettings::from_config(&options.config)?, bound.ip(), &options.data_dir)?;
    let keys = keys::Keys::new(options.secret.clone())?;
    let endpoint = keys.endpoint();

    let unusable = |cause| NodeError::DataDir { folder: options.data_dir.clone(), cause };
    let folders = Folders::create(&options.data_dir).map_err(unusable)?;
    let peers = peer::Client::new(endpoint.clone());
    if let Some(member) = options.join.as_ref().filter(|_| folders::entries(&folders.raft()).next().is_none()) {
        check_name(&peers, member, &name, &peer).await?;
    }
    let replica = Replica::start(gale_raft::Options {
        data_dir: folders.raft(),
        address: peer.clone(),
        entry: options.join.clone().map_or_else(|| Entry::Found(options.peers.clone()), Entry::Join),
        voter: options.role == NodeRole::Voter,
        endpoint: endpoint.clone(),
    })
    .await?;
    // Raft has locked its folder, so no other node is using these files.
    folders.clear_scratch().map_err(unusable)?;
    let blobs = BlobStore::open(&folders).map_err(unusable)?;

    let node = Node {
        member: Member { name, id: replica.id(), host, peer, http_port },
        machine,
        config: options.config.clone(),
        started: Instant::now(),
        keys,
        folders,
        replica,
        peers,
        requests: requests::Shared::new(endpoint.clone()),
        blobs,
        outbox: Default::default(),
        nimbus: Default::default(),
    };
    Ok((Arc::new(node), endpoint))
}

/// Registering would refuse a taken name too, but only once the newcomer had become part of the Raft group.
async fn check_name(peers: &peer::Client, member: &str, name: &str, address: &str) -> Result<(), NodeError> {
    match tokio::time::timeout(HANDSHAKE_TIMEOUT, peers.call(member, &peer::Request::Member(name.to_owned()))).await {
        Ok(Ok(peer::Reply::Member(Some(Member { name, peer, .. })))) if peer != address => {
            Err(NodeError::Refused(Refusal::NodeNameTaken { name, peer }))
        }
        _ => Ok(()),
    }
}

/// Registers the node, which also brings its replica up to date, and then does what needs that.
async fn take_part(node: &Arc<Node>) -> Result<Infallible, NodeError> {
    loop {
        match node.replica.write(Command::Register(node.member.clone())).await {
            Ok(Outcome::Refused(refusal)) => return Err(NodeError::Refused(refusal)),
            Ok(_) => break,
            Err(_) => tokio::time::sleep(RETRY / 4).await,
        }
    }
    tokio::select! {
        never = heartbeat::run(node) => Ok(never),
        never = blobs::upkeep(node) => Ok(never),
    }
}

/// The next connection. Running out of file descriptors passes, and must not end a listener.
async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// Runs file work off the runtime's threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Milliseconds since 1970.
fn wall_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
