//! A running node: its Raft replica, supervisor, share of Nimbus, blob store and listeners.

pub mod backup;
mod blobs;
mod cgroup;
mod changes;
#[cfg(test)]
mod fixtures;
mod folders;
mod heartbeat;
mod http;
mod keys;
mod machine;
mod members;
mod nimbus;
mod options;
mod peer;
mod repair;
mod requests;
pub mod savepoint;
#[cfg(test)]
mod simulation;
mod sites;
mod stopping;
mod submit;
mod supervisor;
mod views;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use gale_raft::state::{ClusterState, Command, LOG_FORMAT, Member, Outcome, Refusal, RosterCommand};
use gale_raft::{FatalError, Replica};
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

/// How long a node that has been removed goes on answering, since the request to remove it may have come to it.
const FAREWELL: Duration = Duration::from_millis(500);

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

/// Runs a node until SIGINT or SIGTERM, and then hands over what it can.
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
    services.spawn(sites::extend(node.clone()));
    let result = tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        error = node.replica.failed() => Err(error.into()),
        Err(error) = take_part(&node, options.role, options.max_log_format) => Err(error),
        Some(Err(panic)) = services.join_next() => Err(NodeError::Process(panic.into())),
    };
    tracing::info!("stopping");
    let is_out = matches!(result, Err(NodeError::Raft(FatalError::Removed | FatalError::Join { .. })));
    let keeps_workers = options.keep_workers && !is_out;
    if !keeps_workers {
        stop.cancel();
    }
    if result.is_ok() {
        stopping::hand_over(&node, keeps_workers).await;
    } else if is_out {
        tokio::time::sleep(FAREWELL).await;
    }
    if keeps_workers {
        supervisor.abort();
    }
    let stopped = supervisor.await.or_else(|error| if error.is_panic() { Err(error.into()) } else { Ok(()) });
    services.shutdown().await;
    node.replica.shutdown().await;
    // A topology that was submitted at the last moment keeps its cluster, which is then refused as another's.
    if matches!(result, Err(NodeError::Raft(FatalError::Recalled { .. }))) && node.state().is_unused() {
        repair::set_aside(&node.folders).map_err(NodeError::Process)?;
    }
    result.and(stopped.map_err(NodeError::Process))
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
    let replica = repair::start_replica(options, &folders, &peer, &endpoint).await?;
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
async fn take_part(node: &Arc<Node>, role: NodeRole, max_log_format: Option<u16>) -> Result<Infallible, NodeError> {
    // A restarted node's workers come back to it at once, and their reports cannot wait for it to register again.
    let beat = async {
        let is_known = |state: &Arc<ClusterState>| {
            let marks = state.marks(&node.member.name);
            state.member(node.member.id) == Some(&node.member) && marks.log_format > 0 && !marks.stopped
        };
        let _ = node.replica.state().wait_for(is_known).await;
        heartbeat::run(node).await
    };
    let settle = async {
        register(node, role, max_log_format).await?;
        Result::<Infallible, NodeError>::Ok(blobs::upkeep(node).await)
    };
    tokio::select! {
        never = beat => Ok(never),
        refused = settle => refused,
    }
}

async fn register(node: &Node, role: NodeRole, max_log_format: Option<u16>) -> Result<(), NodeError> {
    let log_format = max_log_format.unwrap_or(LOG_FORMAT).min(LOG_FORMAT);
    let started = RosterCommand::Started { id: node.member.id, voter: role == NodeRole::Voter, log_format };
    for command in [Command::Register(node.member.clone()), started.into()] {
        loop {
            match node.replica.write(command.clone()).await {
                Ok(Outcome::Refused(Refusal::NodeRemoved)) => return Err(FatalError::Removed.into()),
                Ok(Outcome::Refused(refusal)) => return Err(NodeError::Refused(refusal)),
                Ok(_) => break,
                Err(_) => tokio::time::sleep(RETRY / 4).await,
            }
        }
    }
    Ok(())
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
