//! Serves one worker, of this node or any other: directives go down and reports come up.

use std::sync::Arc;

use gale_raft::state::Command;
use gale_wire::checkpoint::{Load, Save};
use gale_wire::frame;
use gale_wire::tls::{Identity, Stream, TlsError};
use gale_wire::worker::{Directive, Hello, Opening};
use tokio::io::{ReadHalf, WriteHalf};

use super::listener::next_frame;
use super::{PeerError, checkpoint};
use crate::server::{Node, RETRY};

/// Serves a connection whose certificate is for this topology, until the worker closes it.
pub async fn serve(node: &Arc<Node>, topology: &str, mut stream: Stream) -> Result<(), PeerError> {
    let opening = next_frame(&mut stream).await?;
    let (Opening::Session(Hello { id: worker, .. })
    | Opening::Save(Save { worker, .. })
    | Opening::Load(Load { worker, .. })) = &opening;
    if worker.topology != topology {
        return Err(TlsError::WrongIdentity(Identity::Worker { topology: worker.topology.clone() }).into());
    }
    match opening {
        Opening::Session(hello) => {
            let (reader, writer) = tokio::io::split(stream);
            tokio::try_join!(relay(node, &hello, reader), direct(node, &hello, writer)).map(drop)
        }
        Opening::Save(save) => Ok(checkpoint::save(node, &save, stream).await?),
        Opening::Load(load) => Ok(checkpoint::load(node, &load, stream).await?),
    }
}

async fn relay(node: &Node, hello: &Hello, mut reader: ReadHalf<Stream>) -> Result<(), PeerError> {
    loop {
        node.outbox.put(&hello.id, next_frame(&mut reader).await?);
    }
}

async fn direct(node: &Node, hello: &Hello, mut writer: WriteHalf<Stream>) -> Result<(), PeerError> {
    let mut states = node.replica.state();
    let mut sent = None;
    loop {
        let directive = states.borrow_and_update().directive(&hello.id);
        let Some(directive) = directive.or_else(|| sent.clone()) else {
            sent = introduce(node, hello).await;
            if let Some(directive) = &sent {
                frame::write(&mut writer, directive).await?;
            }
            continue;
        };
        if sent.as_ref() != Some(&directive) {
            frame::write(&mut writer, &directive).await?;
            sent = Some(directive);
        }
        if states.changed().await.is_err() {
            return Ok(());
        }
    }
}

/// Records where a worker listens. A replica is up to date after a write, so a worker that it still does not know
/// belongs to a cluster whose data is gone.
async fn introduce(node: &Node, hello: &Hello) -> Option<Directive> {
    let listening = Command::Listening { worker: hello.id.clone(), pid: hello.pid, port: hello.port };
    if node.replica.write(listening).await.is_err() {
        tokio::time::sleep(RETRY).await;
        return None;
    }
    Some(node.state().directive(&hello.id).unwrap_or(Directive::Fenced))
}
