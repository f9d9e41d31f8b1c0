//! Opens a topology's secrets for its workers, and seals them anew when the cluster secret is rotated.

use std::convert::Infallible;
use std::sync::Arc;

use gale_raft::state::{ClusterState, Command, SecurityCommand};
use gale_wire::sealed::Sealed;
use gale_wire::secret::Secret;
use gale_wire::tls::TlsError;
use gale_wire::worker::{Keys, WorkerId};
use tokio::sync::watch;

use super::{Held, POLL};
use crate::server::Node;

/// Sees that one worker has the latest keys.
pub struct Courier {
    held: watch::Receiver<Arc<Held>>,
    /// The cluster secret, and the revision of the topologies' secrets, that it was last sent keys from.
    sent: Option<(Secret, u64)>,
}

impl Courier {
    pub fn new(node: &Node) -> Self {
        Self { held: node.keys.changes(), sent: None }
    }

    /// Resolves when the cluster secret has changed.
    pub async fn rotation(&mut self) {
        _ = self.held.changed().await;
    }

    /// What the worker lacks. One that has been replaced gets nothing.
    pub fn news(&mut self, state: &ClusterState, worker: &WorkerId) -> Result<Option<Keys>, TlsError> {
        let (held, revision) = (self.held.borrow_and_update().clone(), state.security.revision());
        let record =
            state.generations().find(|record| record.id == worker.topology && record.process(worker).is_some());
        let due = Some((held.secret.clone(), revision));
        let Some(record) = record.filter(|record| record.status.wants_workers() && self.sent != due) else {
            return Ok(None);
        };
        let topology = &record.topology().name;
        let secrets = state.security.secrets_of(topology).map(|(name, stored)| {
            let unreadable = || {
                format!(
                    "the secret `{name}` was stored under a cluster secret that its node does not have; give that \
                     as `previous:`, or run `gale secret set {topology} {name}`"
                )
            };
            (name.to_owned(), stored.sealed.open(&held.secret, topology, name).ok_or_else(unreadable))
        });
        let credentials = held.authority.worker_credentials(&record.id)?;
        self.sent = due;
        Ok(Some(Keys { credentials, revision, secrets: secrets.collect() }))
    }
}

/// The leader keeps each secret sealed with just the cluster secrets that it holds.
pub(super) async fn reseal(node: &Node) -> Infallible {
    loop {
        tokio::time::sleep(POLL).await;
        if !node.replica.is_leader() {
            continue;
        }
        for command in reseals(&node.state(), &node.keys.secret()) {
            if node.replica.write(Command::Security(command)).await.is_err() {
                break;
            }
        }
    }
}

fn reseals(state: &ClusterState, secret: &Secret) -> Vec<SecurityCommand> {
    let wanted = secret.fingerprints();
    let outdated = state.security.secrets().filter(|(.., stored)| stored.sealed.fingerprints().ne(&wanted));
    let commands = outdated.filter_map(|(topology, name, stored)| {
        let to = Sealed::new(secret, topology, name, &stored.sealed.open(secret, topology, name)?).ok()?;
        Some(SecurityCommand::Reseal { topology: topology.into(), name: name.into(), from: stored.sealed.clone(), to })
    });
    commands.collect()
}

/// The fingerprints of the cluster secrets that open every topology's secrets, if there are any to open.
pub(super) fn sealed_with(state: &ClusterState) -> Option<Vec<String>> {
    let each = state.security.secrets().map(|(.., stored)| stored.sealed.fingerprints().cloned().collect::<Vec<_>>());
    each.reduce(|common, next| common.into_iter().filter(|fingerprint| next.contains(fingerprint)).collect())
}
