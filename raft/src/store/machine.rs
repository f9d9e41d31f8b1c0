//! openraft's state machine: the cluster state in memory, and its latest snapshot in a file.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{blocking, record};
use crate::state::{ClusterState, Outcome};
use crate::types::{LogId, Membership, Proposal, Snapshot, SnapshotMeta, Types};

/// The state as of one log entry. Clones are cheap.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Image {
    pub(crate) meta: SnapshotMeta,
    pub(crate) state: Arc<ClusterState>,
}

impl From<Image> for Snapshot {
    fn from(image: Image) -> Self {
        Self { meta: image.meta, snapshot: image.state }
    }
}

#[derive(Clone)]
pub(crate) struct Machine {
    current: Image,
    published: watch::Sender<Arc<ClusterState>>,
    path: PathBuf,
    /// What the file holds. Locked while the file is written, so it is for blocking threads only.
    saved: Arc<Mutex<Option<Image>>>,
}

impl Machine {
    pub(super) fn new(path: PathBuf, saved: Option<Image>) -> Self {
        let current = saved.clone().unwrap_or_default();
        Self { published: watch::Sender::new(current.state.clone()), current, path, saved: Arc::new(Mutex::new(saved)) }
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Arc<ClusterState>> {
        self.published.subscribe()
    }

    async fn save(&self, image: Image) -> io::Result<()> {
        let (path, saved) = (self.path.clone(), self.saved.clone());
        let work = move || {
            let mut saved = saved.lock();
            // A slow build must not replace a newer snapshot that was installed meanwhile.
            if saved.as_ref().is_none_or(|saved| saved.meta.last_log_id <= image.meta.last_log_id) {
                record::save(&path, &image)?;
                *saved = Some(image);
            }
            Ok(())
        };
        blocking(work).await.map_err(io::Error::other)
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Arc<ClusterState>;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        Ok((self.current.meta.last_log_id, self.current.meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut answers = Vec::new();
        while let Some((entry, responder)) = entries.try_next().await? {
            self.current.meta.last_log_id = Some(entry.log_id);
            let outcome = match entry.payload {
                EntryPayload::Blank => Outcome::default(),
                EntryPayload::Normal(Proposal(command)) => Arc::make_mut(&mut self.current.state).apply(command),
                EntryPayload::Membership(members) => {
                    self.current.meta.last_membership = Membership::new(Some(entry.log_id), members);
                    Outcome::default()
                }
            };
            #[cfg(feature = "simulation")]
            super::simulated::applied(entry.log_id, &self.current.state);
            answers.extend(responder.map(|responder| (responder, outcome)));
        }
        // Published first, so that whoever gets an answer can see its effect.
        self.published.send_replace(self.current.state.clone());
        for (responder, outcome) in answers {
            responder.send(outcome);
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, state: Arc<ClusterState>) -> io::Result<()> {
        let image = Image { meta: meta.clone(), state };
        self.save(image.clone()).await?;
        self.published.send_replace(image.state.clone());
        self.current = image;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let saved = self.saved.clone();
        blocking(move || Ok(saved.lock().clone().map(Snapshot::from))).await.map_err(io::Error::other)
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Arc<ClusterState>;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.save(self.current.clone()).await?;
        Ok(self.current.clone().into())
    }
}
