//! Who a node is, for as long as its folder lasts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{blocking, record};
use crate::FatalError;
use crate::cluster::founding::{Pledge, random_id};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// Random, so that a wiped node cannot be taken for the voter that it was.
    pub(crate) id: u64,
    /// Set once, when the node founds or finds its cluster.
    pub(crate) cluster: Option<u64>,
    pub(crate) pledge: Pledge,
}

impl Identity {
    pub(super) fn create(path: &Path) -> Result<Self, FatalError> {
        let identity = Self { id: random_id()?, ..Self::default() };
        record::save(path, &identity)?;
        Ok(identity)
    }
}

/// An identity that changes only once the change is on disk.
#[derive(Clone)]
pub(crate) struct IdentityFile {
    path: PathBuf,
    current: Arc<Mutex<Identity>>,
}

impl IdentityFile {
    pub(super) fn new(path: PathBuf, identity: Identity) -> Self {
        Self { path, current: Arc::new(Mutex::new(identity)) }
    }

    pub(crate) fn get(&self) -> Identity {
        self.current.lock().clone()
    }

    pub(crate) fn cluster(&self) -> Option<u64> {
        self.current.lock().cluster
    }

    /// Changes the identity, unless it already has a cluster, and returns it.
    pub(crate) async fn update(
        &self,
        change: impl FnOnce(&mut Identity) + Send + 'static,
    ) -> Result<Identity, FatalError> {
        let file = self.clone();
        blocking(move || {
            let mut current = file.current.lock();
            let mut next = current.clone();
            change(&mut next);
            if current.cluster.is_none() && next != *current {
                record::save(&file.path, &next)?;
                *current = next;
            }
            Ok(current.clone())
        })
        .await
    }

    /// Binds the node to this cluster if it has none, and says whether it now belongs to this one.
    pub(crate) async fn adopt(&self, cluster: u64) -> Result<bool, FatalError> {
        let own = match self.cluster() {
            None => self.update(move |identity| identity.cluster = Some(cluster)).await?.cluster,
            known => known,
        };
        Ok(own == Some(cluster))
    }
}
