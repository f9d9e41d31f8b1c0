//! Connections to other nodes, kept open between requests.

use std::collections::HashMap;
use std::time::Duration;

use gale_wire::frame::{self, FrameError};
use gale_wire::peer::Service;
use gale_wire::tls::{Endpoint, Identity, Stream, TlsError};
use parking_lot::Mutex;

use super::{Purpose, Reply, Request};

const IDLE_PER_NODE: usize = 4;

/// Why another node gave no useful answer.
#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error("the cluster has no leader")]
    NoLeader,
    #[error("no answer within {0:?}")]
    TimedOut(Duration),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Frame(#[from] FrameError),
}

/// Dials other nodes.
pub struct Client {
    endpoint: Endpoint,
    idle: Mutex<HashMap<String, Vec<Stream>>>,
}

impl Client {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, idle: Mutex::default() }
    }

    /// A new connection.
    pub async fn open(&self, address: &str, purpose: &Purpose) -> Result<Stream, PeerError> {
        let mut stream = self.endpoint.connect(address, &Identity::Node).await?;
        frame::write(&mut stream, &Service::Node).await?;
        frame::write(&mut stream, purpose).await?;
        Ok(stream)
    }

    /// Sends a request and waits for its reply. A call that is dropped takes its connection with it.
    pub async fn call(&self, address: &str, request: &Request) -> Result<Reply, PeerError> {
        let idle = self.idle.lock().get_mut(address).and_then(Vec::pop);
        // The other end may have closed an idle connection, so its failure says nothing about the node.
        if let Some(stream) = idle
            && let Ok(reply) = self.exchange(address, stream, request).await
        {
            return Ok(reply);
        }
        let stream = self.open(address, &Purpose::Requests).await?;
        Ok(self.exchange(address, stream, request).await?)
    }

    async fn exchange(&self, address: &str, mut stream: Stream, request: &Request) -> Result<Reply, FrameError> {
        frame::write(&mut stream, request).await?;
        let reply = frame::read(&mut stream).await?;
        let mut idle = self.idle.lock();
        let streams = idle.entry(address.to_owned()).or_default();
        if streams.len() < IDLE_PER_NODE {
            streams.push(stream);
        }
        Ok(reply)
    }
}
