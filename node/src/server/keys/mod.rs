//! The cluster secret as this node holds it now, and all that must follow when it is rotated.

pub mod secrets;

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use gale_raft::state::Member;
use gale_wire::api::{KeysInUse, NodeKeys};
use gale_wire::secret::{Secret, SecretError};
use gale_wire::tls::{Authority, Endpoint, HANDSHAKE_TIMEOUT, TlsError};
use tokio::sync::watch;

use super::Node;
use super::peer::{self, Reply, Request};

/// How often the secret's file is read.
const POLL: Duration = Duration::from_millis(500);

/// A secret with its authority.
pub struct Held {
    pub secret: Secret,
    pub authority: Authority,
}

/// A node's keys.
pub struct Keys {
    held: watch::Sender<Arc<Held>>,
    endpoint: Endpoint,
}

/// Why a running node does not take the secret in its file.
#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("it shares no secret with the one in use; `gale rotate-secret begin` writes a file that has both")]
    Unrelated,
}

impl Keys {
    pub fn new(secret: Secret) -> Result<Self, TlsError> {
        let authority = Authority::new(&secret)?;
        let endpoint = Endpoint::new(&authority.node_credentials()?)?;
        Ok(Self { held: watch::Sender::new(Arc::new(Held { secret, authority })), endpoint })
    }

    /// The node's end of its connections, which follows a rotation by itself.
    pub fn endpoint(&self) -> Endpoint {
        self.endpoint.clone()
    }

    pub fn held(&self) -> Arc<Held> {
        self.held.borrow().clone()
    }

    pub fn secret(&self) -> Secret {
        self.held().secret.clone()
    }

    pub fn changes(&self) -> watch::Receiver<Arc<Held>> {
        self.held.subscribe()
    }

    /// Resolves when a secret that was held at any time since this call has been dropped.
    pub fn retirement(&self) -> impl Future<Output = ()> + use<> {
        let mut changes = self.changes();
        let mut known = changes.borrow().secret.fingerprints();
        async move {
            let has_dropped_one = |held: &Arc<Held>| {
                let earlier = std::mem::replace(&mut known, held.secret.fingerprints());
                earlier.iter().any(|fingerprint| !known.contains(fingerprint))
            };
            drop(changes.wait_for(has_dropped_one).await);
        }
    }

    /// A file that was overwritten by mistake, or is half written, must not cut the node off.
    async fn reload(&self, file: &Path) -> Result<(), Unusable> {
        let (secret, present) = (Secret::new(&tokio::fs::read_to_string(file).await?)?, self.secret());
        if secret == present {
            return Ok(());
        }
        if !secret.each().any(|one| present.each().any(|other| one == other)) {
            return Err(Unusable::Unrelated);
        }
        let authority = Authority::new(&secret)?;
        self.endpoint.renew(&authority.node_credentials()?)?;
        tracing::info!("the cluster secret is now {}", secret.fingerprints().join(", with the previous "));
        self.held.send_replace(Arc::new(Held { secret, authority }));
        Ok(())
    }
}

/// Follows the secret's file, if it has one, and keeps topologies' secrets readable with it.
pub async fn upkeep(node: Arc<Node>, file: Option<PathBuf>) {
    let never: Infallible = tokio::select! {
        never = follow(&node.keys, file) => never,
        never = secrets::reseal(&node) => never,
    };
    match never {}
}

async fn follow(keys: &Keys, file: Option<PathBuf>) -> Infallible {
    // A pipe, such as a shell's `<(...)`, can be read only once.
    let Some(file) = file.filter(|file| file.is_file()) else { return std::future::pending().await };
    let mut told = None;
    loop {
        tokio::time::sleep(POLL).await;
        let trouble = keys.reload(&file).await.err().map(|error| error.to_string());
        if let Some(cause) = trouble.as_ref().filter(|_| trouble != told) {
            tracing::warn!("keeping the cluster secret in use, as {} cannot be taken: {cause}", file.display());
        }
        told = trouble;
    }
}

/// Asks every member which secrets it holds.
pub async fn in_use(node: &Arc<Node>) -> KeysInUse {
    let state = node.state();
    let ask = async |member: &Member| {
        let fingerprints = match peer::ask(node, &member.peer, Request::Fingerprints, HANDSHAKE_TIMEOUT).await {
            Ok(Reply::Fingerprints(fingerprints)) => fingerprints,
            _ => Vec::new(),
        };
        NodeKeys { name: member.name.clone(), fingerprints }
    };
    let asks: Vec<_> = state.members.values().map(ask).collect();
    KeysInUse { nodes: join_all(asks).await, sealed_with: secrets::sealed_with(&state) }
}
