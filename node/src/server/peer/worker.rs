//! Serves one worker, of this node or any other: directives go down and reports come up.

use std::sync::Arc;
use std::time::Instant;

use gale_raft::state::Command;
use gale_wire::checkpoint::{Load, Save};
use gale_wire::frame;
use gale_wire::tls::{Identity, Stream, TlsError};
use gale_wire::worker::{Directive, Hello, Opening, PLAN_INTERVAL};
use tokio::io::{ReadHalf, WriteHalf};

use super::listener::next_frame;
use super::{PeerError, checkpoint};
use crate::server::keys::secrets::Courier;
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

/// A plan is sent only while the leader hears this node, and again after its heartbeats. Silence tells the worker to
/// try another node.
async fn direct(node: &Node, hello: &Hello, mut writer: WriteHalf<Stream>) -> Result<(), PeerError> {
    let (mut states, mut beats) = (node.replica.state(), node.outbox.beats());
    let (mut known, mut sent, mut has_beaten) = (None, None::<(Directive, Instant)>, false);
    let (mut nodes, mut courier) = (Vec::new(), Courier::new(node));
    loop {
        let state = states.borrow_and_update().clone();
        // Before the plan, which may start tasks that need them.
        if let Some(keys) = courier.news(&state, &hello.id)? {
            frame::write(&mut writer, &Directive::Keys(keys)).await?;
        }
        known = state.directive(&hello.id).or(known);
        let Some(directive) = &known else {
            known = is_stranger(node, hello).await.then_some(Directive::Fenced);
            continue;
        };
        let is_due =
            sent.as_ref().is_none_or(|(sent, at)| sent != directive || has_beaten && at.elapsed() >= PLAN_INTERVAL);
        if is_due && (node.outbox.is_heard() || !matches!(directive, Directive::Run(_) | Directive::StandBy)) {
            frame::write(&mut writer, directive).await?;
            sent = Some((directive.clone(), Instant::now()));
            let addresses = node.addresses();
            if addresses != nodes {
                frame::write(&mut writer, &Directive::Nodes(addresses.clone())).await?;
                nodes = addresses;
            }
        }
        has_beaten = tokio::select! {
            changed = states.changed() => if changed.is_ok() { false } else { return Ok(()) },
            () = courier.rotation() => false,
            Ok(()) = beats.changed() => true,
        };
    }
}

/// Records where a worker listens. A replica is up to date after a write, so a worker that it still does not know
/// belongs to a cluster whose data is gone.
async fn is_stranger(node: &Node, hello: &Hello) -> bool {
    let listening = Command::Listening { worker: hello.id.clone(), pid: hello.pid, port: hello.port };
    if node.replica.write(listening).await.is_err() {
        tokio::time::sleep(RETRY).await;
        return false;
    }
    node.state().directive(&hello.id).is_none()
}
