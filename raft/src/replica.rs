//! One node's copy of the cluster state: starting it, using it and stopping it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use gale_wire::frame::FrameError;
use gale_wire::tls::{Endpoint, Stream};
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::link::{Dialer, Link};
use crate::state::{ClusterState, Command, Outcome};
use crate::store::{IdentityFile, Log, Store, blocking};
use crate::types::{self, Membership, Raft};
use crate::{Change, ChangeError, FatalError, Peer, RequestError, Status};

/// A silent leader changes no metric, so the status is also worked out this often.
const STATUS_INTERVAL: Duration = Duration::from_millis(100);

/// How to start a replica. The same options restart it.
pub struct Options {
    /// A folder for the replica alone, which is created if need be.
    pub data_dir: PathBuf,
    /// The `host:port` at which other nodes reach this one's peer listener.
    pub address: String,
    /// How it finds its cluster.
    pub entry: Entry,
    /// Whether it votes, or only keeps a copy of the state.
    pub voter: bool,
    /// With a node's credentials.
    pub endpoint: Endpoint,
    /// For nodes that keep more than Raft does.
    pub before_vote: Option<BeforeVote>,
}

/// What the leader has done for the newcomer at an address, once that holds the log and before it may vote.
pub type BeforeVote = Arc<dyn Fn(String) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

/// How a node finds its cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// Joins the cluster that any of these founders is in, or else founds one with most of them. Each founder has
    /// the same list, in any order. With an empty list the node is a cluster of one.
    Found(Vec<String>),
    /// Joins through the member at this address.
    Join(String),
}

impl Entry {
    pub(crate) fn addresses(&self) -> &[String] {
        match self {
            Self::Found(founders) => founders,
            Self::Join(member) => std::slice::from_ref(member),
        }
    }
}

/// A handle on a running replica, which runs until [`Replica::shutdown`]. Clones are cheap.
#[derive(Clone)]
pub struct Replica(Arc<Core>);

/// What a replica's tasks share.
pub(crate) struct Core {
    pub(crate) own: Peer,
    /// In order. Empty if this node may not found a cluster.
    pub(crate) founders: Vec<String>,
    pub(crate) identity: IdentityFile,
    pub(crate) raft: Raft,
    pub(crate) dialer: Dialer,
    pub(crate) spare_links: Mutex<Vec<Link>>,
    /// When a leader was last known, or else when the replica started.
    pub(crate) last_led: Mutex<Instant>,
    pub(crate) admitting: tokio::sync::Mutex<()>,
    pub(crate) before_vote: Option<BeforeVote>,
    /// The last node that took this one for a member of a cluster that it is not in.
    pub(crate) foreign_caller: Mutex<Option<String>>,
    pub(crate) absent_majority: Mutex<Option<Vec<String>>>,
    pub(crate) stopping: CancellationToken,
    log: Log,
    state: watch::Receiver<Arc<ClusterState>>,
    status: watch::Sender<Status>,
    failure: tokio::sync::SetOnce<FatalError>,
}

impl Replica {
    /// Opens the data folder and starts Raft. Founding or joining goes on in the background, and needs the node's
    /// peer listener to be calling [`Self::serve`].
    pub async fn start(options: Options) -> Result<Self, FatalError> {
        let Options { data_dir, address, entry, voter, endpoint, before_vote } = options;
        let founders = match (&entry, voter) {
            (Entry::Found(list), false) if list.iter().all(|it| *it == address) => return Err(FatalError::NoVoter),
            (Entry::Found(list), true) if list.is_empty() => vec![address.clone()],
            (Entry::Found(list), true) => list.iter().cloned().collect::<BTreeSet<_>>().into_iter().collect(),
            _ => Vec::new(),
        };
        let Store { identity, log, machine } = blocking(move || Store::open(&data_dir)).await?;
        let (id, state) = (identity.get().id, machine.subscribe());
        let dialer = Dialer::new(endpoint, identity.clone(), address.clone());
        let config = types::config();
        #[cfg(feature = "simulation")]
        let config = crate::simulated::adjust(config);
        let raft = Raft::new(id, Arc::new(config), dialer.clone(), log.clone(), machine).await;
        let core = Arc::new(Core {
            own: Peer { id, address, voter },
            founders,
            identity,
            raft: raft.map_err(FatalError::raft)?,
            dialer,
            spare_links: Mutex::default(),
            last_led: Mutex::new(Instant::now()),
            admitting: tokio::sync::Mutex::default(),
            before_vote,
            foreign_caller: Mutex::default(),
            absent_majority: Mutex::default(),
            stopping: CancellationToken::new(),
            log,
            state,
            status: watch::Sender::new(Status { id, ..Status::default() }),
            failure: tokio::sync::SetOnce::new(),
        });
        tokio::spawn(core.clone().run(entry));
        Ok(Self(core))
    }

    /// This node's id, which lasts as long as its data folder.
    pub fn id(&self) -> u64 {
        self.0.own.id
    }

    /// Answers a connection from a node that opened with [`Service::Raft`](gale_wire::peer::Service), until it ends.
    pub async fn serve(&self, mut stream: Stream) {
        let served = self.0.stopping.run_until_cancelled(Box::pin(self.0.serve(&mut stream))).await;
        if let Some(Err(error)) = served
            && !matches!(error, FrameError::Closed | FrameError::Io(_))
        {
            tracing::warn!("dropped a Raft connection: {error}");
        }
    }

    /// Has the leader commit a command, at most once, and returns when [`Self::state`] reflects it.
    ///
    /// It waits through an election, but refuses at once when there has been no leader for some seconds.
    pub async fn write(&self, command: Command) -> Result<Outcome, RequestError> {
        Box::pin(self.0.write(command)).await
    }

    /// Returns when [`Self::state`] reflects every write that had finished, on any node, before this call.
    pub async fn sync(&self) -> Result<(), RequestError> {
        Box::pin(self.0.sync()).await
    }

    /// Has the leader change the members, or hand over the lead.
    pub async fn change(&self, change: Change) -> Result<(), ChangeError> {
        Box::pin(self.0.change(change)).await
    }

    /// Stops standing for election and, if this replica leads, tries once to have another do so.
    pub async fn resign(&self) {
        self.0.raft.runtime_config().elect(false);
        if self.is_leader()
            && let Err(error) = Box::pin(self.0.hand_over(None)).await
        {
            tracing::debug!("cannot hand over the lead: {error}");
        }
    }

    /// The addresses of the voters that do not answer, if there is no leader and the others are too few to elect one.
    pub fn absent_majority(&self) -> Option<Vec<String>> {
        self.0.absent_majority.lock().clone().filter(|_| self.0.current_status().leader.is_none())
    }

    /// This replica's copy of the state, which may lag the leader's.
    pub fn state(&self) -> watch::Receiver<Arc<ClusterState>> {
        self.0.state.clone()
    }

    /// The members and the leader, as this replica sees them.
    pub fn status(&self) -> watch::Receiver<Status> {
        self.0.status.subscribe()
    }

    /// [`Status::leading`], as of this instant.
    pub fn is_leader(&self) -> bool {
        !self.0.stopping.is_cancelled() && self.0.current_status().leading
    }

    /// Resolves if the replica cannot go on. The node should then exit.
    pub async fn failed(&self) -> FatalError {
        self.0.failure.wait().await.clone()
    }

    /// Stops Raft and releases the data folder.
    pub async fn shutdown(&self) {
        self.0.stopping.cancel();
        let _ = self.0.raft.shutdown().await;
        self.0.log.close().await;
    }
}

impl Core {
    pub(crate) fn current_status(&self) -> Status {
        Status::new(&self.raft.metrics().borrow_watched())
    }

    pub(crate) fn state(&self) -> Arc<ClusterState> {
        self.state.borrow().clone()
    }

    pub(crate) fn committed_membership(&self) -> Arc<Membership> {
        self.raft.metrics().borrow_watched().committed_membership_config.clone()
    }

    async fn run(self: Arc<Self>, entry: Entry) {
        let work =
            async { tokio::try_join!(Box::pin(self.belong(&entry)), Box::pin(self.keep_up()), self.publish_status()) };
        let ended = self.stopping.run_until_cancelled(work).await;
        if let Some(Err(error)) = ended
            && !self.stopping.is_cancelled()
        {
            let _ = self.failure.set(error);
            self.stopping.cancel();
        }
        self.status.send_modify(|status| (status.leader, status.leading) = (None, false));
    }

    /// Runs until Raft stops.
    async fn publish_status(&self) -> Result<(), FatalError> {
        let (mut metrics, mut told) = (self.raft.metrics(), None);
        loop {
            let status = self.current_status();
            if status.leader.is_some() {
                *self.last_led.lock() = Instant::now();
            }
            // A change of members hides the leader for an instant, which is not worth telling.
            let leader = status.leader.as_ref().map(|leader| leader.id);
            if leader != told && (leader.is_some() || self.last_led.lock().elapsed() >= 2 * STATUS_INTERVAL) {
                told = leader;
                match &status.leader {
                    Some(leader) => tracing::info!(term = status.term, "the leader is at {}", leader.address),
                    None => tracing::warn!("lost touch with the leader or the majority"),
                }
            }
            self.status.send_if_modified(|published| std::mem::replace(published, status) != *published);

            let core_ended = matches!(timeout(STATUS_INTERVAL, metrics.changed()).await, Ok(Err(_)));
            let running = metrics.borrow_watched().running_state.clone();
            running.map_err(|error| self.log.failure().unwrap_or_else(|| FatalError::raft(error)))?;
            if core_ended {
                return Err(FatalError::raft("its task panicked"));
            }
        }
    }
}

#[cfg(test)]
impl Replica {
    pub(crate) fn raft(&self) -> &Raft {
        &self.0.raft
    }
}
