//! Lets a simulation give replicas disks in memory and watch what they apply, on its own thread only.
//!
//! A crash is the end of a replica's tasks. What its log had not synced by then is lost.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use openraft::SnapshotPolicy;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::database::Contents;
use super::log::QUEUE_LENGTH;
use super::{Identity, IdentityFile, Log, Machine, Store, record};
use crate::FatalError;
use crate::state::ClusterState;
use crate::types::LogId;

/// A term and the id of its leader. A node with a higher id may take over within a term.
pub type Reign = (u64, u64);

/// Takes the index and reign of an entry that some replica has applied, and the state that resulted.
pub type Watcher = fn(u64, Reign, &ClusterState);

thread_local! {
    static SETTINGS: Cell<Option<(Option<u64>, Watcher)>> = const { Cell::new(None) };
    static MOUNTS: RefCell<BTreeMap<PathBuf, Disk>> = RefCell::default();
}

/// Makes this a simulation's thread. A short one needs `snapshot_every` if it is to see snapshots at all.
pub fn begin(snapshot_every: Option<u64>, watcher: Watcher) {
    SETTINGS.set(Some((snapshot_every, watcher)));
}

/// What outlasts a replica. Clones are the same disk.
#[derive(Clone)]
pub struct Disk(Arc<Mutex<Stored>>);

#[derive(Default)]
struct Stored {
    id: u64,
    files: BTreeMap<PathBuf, Vec<u8>>,
    log: Contents,
    sync_time: Duration,
    syncs: u64,
}

impl Disk {
    /// An empty disk, whose replica will have this id.
    pub fn new(id: u64) -> Self {
        Self(Arc::new(Mutex::new(Stored { id, ..Stored::default() })))
    }

    /// Has a replica that is given this folder use this disk.
    pub fn mount(&self, folder: &Path) {
        MOUNTS.with_borrow_mut(|mounts| mounts.insert(folder.to_owned(), self.clone()));
    }

    /// Sets how long each sync of the log takes.
    pub fn set_sync_time(&self, time: Duration) {
        self.0.lock().sync_time = time;
    }

    /// How often the log has been synced.
    pub fn syncs(&self) -> u64 {
        self.0.lock().syncs
    }

    pub(super) fn at(folder: &Path) -> Option<Self> {
        MOUNTS.with_borrow(|mounts| mounts.get(folder).cloned())
    }

    pub(super) fn open(self, folder: &Path) -> Result<Store, FatalError> {
        let (identity_path, snapshot_path) = (folder.join("identity"), folder.join("snapshot"));
        let identity = self.load(&identity_path)?.unwrap_or(Identity { id: self.0.lock().id, ..Identity::default() });
        Ok(Store {
            identity: IdentityFile::new(identity_path, identity),
            machine: Machine::new(snapshot_path.clone(), self.load(&snapshot_path)?),
            log: self.start_log(),
        })
    }

    pub(super) fn save(&self, path: &Path, value: &impl Serialize) -> Result<(), FatalError> {
        let bytes = record::seal(value).map_err(|error| FatalError::disk(path, error))?;
        self.0.lock().files.insert(path.to_owned(), bytes);
        Ok(())
    }

    fn load<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>, FatalError> {
        self.0.lock().files.get(path).map(|bytes| record::unseal(bytes, path)).transpose()
    }

    fn start_log(self) -> Log {
        let (log, mut queue) = Log::unwritten(self.0.lock().log.clone());
        tokio::spawn(async move {
            let mut jobs = Vec::new();
            while queue.recv_many(&mut jobs, QUEUE_LENGTH).await > 0 {
                let sync_time = self.0.lock().sync_time;
                tokio::time::sleep(sync_time).await;
                let mut stored = self.0.lock();
                stored.syncs += 1;
                for (change, done) in jobs.drain(..).flatten() {
                    stored.log.apply(&change);
                    done(Ok(()));
                }
            }
        });
        log
    }
}

pub(super) fn is_running() -> bool {
    SETTINGS.get().is_some()
}

pub(super) fn applied(entry: LogId, state: &ClusterState) {
    if let Some((_, watcher)) = SETTINGS.get() {
        watcher(entry.index, (entry.leader_id.term, entry.leader_id.node_id), state);
    }
}

pub(crate) fn adjust(config: openraft::Config) -> openraft::Config {
    let Some((Some(every), _)) = SETTINGS.get() else { return config };
    let snapshot_policy = SnapshotPolicy::LogsSinceLast(every);
    openraft::Config { snapshot_policy, max_in_snapshot_log_to_keep: every / 5, ..config }
}
