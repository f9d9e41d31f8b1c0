//! A replica's folder: who the node is, its log and its latest snapshot.
//!
//! | File | Holds |
//! |---|---|
//! | `lock` | Nothing; it is locked while the folder is open |
//! | `identity` | The node's id, its cluster and its promises as a founder |
//! | `log/` | sled: the vote and the log entries |
//! | `synced` | How many changes `log/` is known to hold |
//! | `snapshot` | The cluster state up to some entry |

mod database;
mod identity;
mod log;
mod machine;
pub(crate) mod record;
#[cfg(feature = "simulation")]
pub mod simulated;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use database::Database;
pub(crate) use identity::{Identity, IdentityFile};
pub(crate) use log::Log;
pub(crate) use machine::{Image, Machine};
pub(crate) use record::FORMAT_VERSION;

use crate::FatalError;

/// An open folder.
pub(crate) struct Store {
    pub(crate) identity: IdentityFile,
    pub(crate) log: Log,
    pub(crate) machine: Machine,
}

impl Store {
    /// Opens or creates the folder, and checks all of it. This blocks.
    pub(crate) fn open(folder: &Path) -> Result<Self, FatalError> {
        #[cfg(feature = "simulation")]
        if let Some(disk) = simulated::Disk::at(folder) {
            return disk.open(folder);
        }
        // Topologies' settings may hold passwords.
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
        created.map_err(|error| FatalError::disk(folder, error))?;
        let lock = database::lock(&folder.join("lock"), folder)?;

        // The identity comes first, so that another format is refused before sled touches it.
        let identity_path = folder.join("identity");
        let known = record::load::<Identity>(&identity_path)?;
        let (database, contents) = Database::open(folder, lock, known.is_none())?;
        let snapshot_path = folder.join("snapshot");
        let image = record::load::<Image>(&snapshot_path)?;

        if contents.purged > image.as_ref().and_then(|image| image.meta.last_log_id) {
            return Err(FatalError::corrupt(&snapshot_path, "it is missing, or older than the log"));
        }
        let identity = match known {
            Some(identity) => identity,
            None if database.is_unused() && image.is_none() => Identity::create(&identity_path)?,
            None => return Err(FatalError::corrupt(&identity_path, "it is missing")),
        };
        Ok(Self {
            identity: IdentityFile::new(identity_path, identity),
            log: Log::start(database, contents).map_err(|error| FatalError::disk(folder, error))?,
            machine: Machine::new(snapshot_path, image),
        })
    }
}

/// Makes a file's data, or a folder's list of files, survive a loss of power.
fn sync(path: &Path) -> Result<(), FatalError> {
    File::open(path).and_then(|file| file.sync_all()).map_err(|error| FatalError::disk(path, error))
}

/// Runs disk work off the async threads. It finishes even if the caller is dropped.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, FatalError> + Send + 'static,
) -> Result<T, FatalError> {
    #[cfg(feature = "simulation")]
    if simulated::is_running() {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(FatalError::raft)?
}
