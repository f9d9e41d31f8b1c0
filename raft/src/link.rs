//! Calls to other replicas, over connections that are kept for reuse.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_wire::frame::{self, FrameError};
use gale_wire::peer::Service;
use gale_wire::tls::{Endpoint, Identity, Stream, TlsError};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;

use crate::protocol::{Call, Rejection, Request};
use crate::store::IdentityFile;

/// How long a connection may go unused before the answering side closes it.
pub(crate) const IDLE_LIMIT: Duration = Duration::from_secs(60);

/// The time allowed for a call that carries little and waits for at most one sync of the disk.
pub(crate) const QUICK: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    #[error(transparent)]
    Connect(#[from] TlsError),
    #[error(transparent)]
    Transfer(#[from] FrameError),
    #[error("no answer in time")]
    TimedOut,
    #[error(transparent)]
    Rejected(#[from] Rejection),
}

/// Makes links, and reports trouble once for as long as it stays the same.
#[derive(Clone)]
pub(crate) struct Dialer {
    endpoint: Endpoint,
    identity: IdentityFile,
    own_address: String,
    troubles: Arc<Mutex<HashMap<String, String>>>,
}

impl Dialer {
    pub(crate) fn new(endpoint: Endpoint, identity: IdentityFile, own_address: String) -> Self {
        Self { endpoint, identity, own_address, troubles: Arc::default() }
    }

    /// A link that connects when it is first used.
    pub(crate) fn link(&self, address: &str) -> Link {
        Link { dialer: self.clone(), address: address.to_owned(), idle: None }
    }

    fn note(&self, address: &str, error: Option<&CallError>) {
        let mut troubles = self.troubles.lock();
        match error.map(CallError::to_string) {
            Some(cause) if troubles.get(address) != Some(&cause) => {
                tracing::warn!("cannot reach the node at {address}: {cause}");
                troubles.insert(address.to_owned(), cause);
            }
            None if troubles.remove(address).is_some() => tracing::info!("reached the node at {address}"),
            _ => {}
        }
    }
}

/// One call at a time to one address.
pub(crate) struct Link {
    dialer: Dialer,
    address: String,
    /// Taken out during a call, so that a call that fails or is dropped takes its connection with it.
    idle: Option<(Stream, Instant)>,
}

impl Link {
    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    /// Calls the member with this id. `tail` follows the request as raw bytes.
    pub(crate) async fn call<T: DeserializeOwned>(
        &mut self,
        id: u64,
        call: Call,
        tail: &[u8],
        limit: Duration,
    ) -> Result<T, CallError> {
        let cluster = self.dialer.identity.cluster().ok_or(Rejection::OtherCluster)?;
        let from = self.dialer.own_address.clone();
        self.send(&Request::Member { cluster, id, from, call }, tail, limit).await
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        tail: &[u8],
        limit: Duration,
    ) -> Result<T, CallError> {
        let result = tokio::time::timeout(limit, self.exchange(request, tail)).await;
        let result = result.unwrap_or(Err(CallError::TimedOut));
        if !matches!(
            result,
            Err(CallError::Rejected(Rejection::NotLeader | Rejection::Failed(_) | Rejection::Objection(_)))
        ) {
            self.dialer.note(&self.address, result.as_ref().err());
        }
        result
    }

    async fn exchange<T: DeserializeOwned>(&mut self, request: &Request, tail: &[u8]) -> Result<T, CallError> {
        let mut stream = match self.idle.take() {
            Some((stream, since)) if since.elapsed() < IDLE_LIMIT / 2 => stream,
            _ => {
                let mut stream = self.dialer.endpoint.connect(&self.address, &Identity::Node).await?;
                frame::write(&mut stream, &Service::Raft).await?;
                stream
            }
        };
        frame::write(&mut stream, request).await?;
        stream.write_all(tail).await.map_err(FrameError::from)?;
        stream.flush().await.map_err(FrameError::from)?;
        let answer: Result<T, Rejection> = frame::read(&mut stream).await?;
        self.idle = Some((stream, Instant::now()));
        Ok(answer?)
    }
}
