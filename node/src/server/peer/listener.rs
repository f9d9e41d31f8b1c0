//! Accepts nodes and workers on the peer address, and hands each connection to what serves it.

use std::sync::Arc;
use std::time::Duration;

use gale_wire::frame::{self, FrameError};
use gale_wire::peer::Service;
use gale_wire::tls::{Endpoint, Identity, Stream, TlsError};
use serde::de::DeserializeOwned;
use tokio::io::AsyncRead;
use tokio::net::{TcpListener, TcpStream};

use super::{PeerError, Purpose, answer, worker};
use crate::server::{Node, accept, blobs};

/// A connection that is silent for this long is closed, since its other end may have vanished.
const IDLE: Duration = Duration::from_secs(60);

/// Serves the peer address for as long as the node runs.
pub async fn serve(node: Arc<Node>, endpoint: Endpoint, listener: TcpListener) {
    loop {
        let socket = accept(&listener).await;
        let (node, endpoint) = (node.clone(), endpoint.clone());
        tokio::spawn(async move {
            let from = socket.peer_addr().map(|address| address.ip().to_string()).unwrap_or_default();
            // Whoever connected may have had only the secret that is now dropped. All others connect again.
            let retirement = node.keys.retirement();
            let served =
                tokio::select! { served = connection(&node, &endpoint, socket) => served, () = retirement => return };
            match served {
                Err(PeerError::Tls(
                    error @ (TlsError::SecretMismatch | TlsError::Greeting(FrameError::Version { .. })),
                )) => tracing::warn!("refused a connection from {from}: {error}"),
                Err(error) => tracing::debug!("a connection from {from} ended: {error}"),
                Ok(()) => {}
            }
        });
    }
}

async fn connection(node: &Arc<Node>, endpoint: &Endpoint, socket: TcpStream) -> Result<(), PeerError> {
    let (stream, identity) = endpoint.accept(socket).await?;
    serve_known(node, stream, identity).await
}

/// Serves a connection whose other end has proved this identity.
pub async fn serve_known(node: &Arc<Node>, mut stream: Stream, identity: Identity) -> Result<(), PeerError> {
    if let Identity::Worker { topology } = identity {
        return worker::serve(node, &topology, stream).await;
    }
    match next_frame(&mut stream).await? {
        Service::Raft => node.replica.serve(stream).await,
        Service::Node => match next_frame(&mut stream).await? {
            Purpose::Requests => requests(node, stream).await?,
            Purpose::Download(hash) => blobs::send(node, &hash, stream).await?,
        },
    }
    Ok(())
}

async fn requests(node: &Arc<Node>, mut stream: Stream) -> Result<(), PeerError> {
    loop {
        let reply = answer(node, next_frame(&mut stream).await?).await;
        frame::write(&mut stream, &reply).await?;
    }
}

pub(super) async fn next_frame<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> Result<T, PeerError> {
    Ok(tokio::time::timeout(IDLE, frame::read(stream)).await.map_err(|_| PeerError::TimedOut(IDLE))??)
}
