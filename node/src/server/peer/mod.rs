//! What nodes ask of each other apart from Raft, and how they answer.

mod checkpoint;
mod client;
mod listener;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_raft::state::{Blob, Member};
use serde::{Deserialize, Serialize};

pub use self::client::{Client, PeerError};
pub use self::listener::serve;
#[cfg(test)]
pub use self::listener::serve_known;
use super::heartbeat::Heartbeat;
use super::nimbus::Ledger;
use super::submit::probe::{self, Fingerprint, Step};
use super::views::{self, Query};
use super::{Node, blobs, blocking, repair};

/// What a connection between nodes is for, said in its second frame.
#[derive(Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// [`Request`]s, each answered before the next is sent.
    Requests,
    /// The blob with this hash. A frame gives its length, if the node has it, and its bytes follow.
    Download([u8; 32]),
}

/// A question for another node. Asking twice is harmless. Variants are sent by position: only append.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// For the leader.
    Heartbeat(Heartbeat),
    /// For the leader: draw a view.
    View(Query),
    /// Fetch this blob unless its content is here, and keep it for what is about to refer to it.
    Hold { blob: Blob, claim: blobs::Claim, content: Option<Vec<u8>> },
    /// Nothing will refer to the blobs that are held for this.
    Release(blobs::Claim),
    /// Fetch every blob that the state refers to.
    Stock,
    /// Say which cluster secrets this node holds.
    Fingerprints,
    /// For the leader: say which checkpoint of this topology all sinks have committed.
    Committed(String),
    /// Say which node this is.
    Name,
    /// Describe the files that match, reading all of them if `deep`.
    Inspect { pattern: String, deep: bool },
    /// Take a step in finding out whether nodes share a folder.
    Probe { folder: PathBuf, request: String, step: Step },
    /// Say which member has this name.
    Member(String),
    /// Confirm that the cluster has a majority, and a member at this address.
    Sponsor(String),
}

/// The answer to a [`Request`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Failed(String),
    Committed(u64),
    Fingerprints(Vec<String>),
    /// JSON text, or what was not found.
    View(Result<String, views::Missing>),
    Name(String),
    Files(Fingerprint),
    Member(Option<Member>),
}

/// Asks the node at an address, which may be this one.
pub async fn ask(node: &Arc<Node>, address: &str, request: Request, limit: Duration) -> Result<Reply, PeerError> {
    let call = async {
        if address == node.member.peer {
            Ok(answer(node, request).await)
        } else {
            node.peers.call(address, &request).await
        }
    };
    match tokio::time::timeout(limit, call).await.map_err(|_| PeerError::TimedOut(limit))?? {
        Reply::Failed(cause) => Err(PeerError::Failed(cause)),
        reply => Ok(reply),
    }
}

/// Asks whichever node leads.
pub async fn ask_leader(node: &Arc<Node>, request: Request, limit: Duration) -> Result<Reply, PeerError> {
    let leader = node.status().leader.ok_or(PeerError::NoLeader)?;
    ask(node, &leader.address, request, limit).await
}

async fn answer(node: &Arc<Node>, request: Request) -> Reply {
    let reply = match request {
        Request::Heartbeat(heartbeat) => {
            node.nimbus.hear(&node.state(), heartbeat, Instant::now());
            Ok(Reply::Done)
        }
        Request::Committed(id) => Ok(Reply::Committed(node.nimbus.lock().ledger(&id).map_or(0, Ledger::committed))),
        Request::View(query) => views::as_leader(node, &query).await.map(Reply::View),
        Request::Hold { blob, claim, content } => blobs::hold(node, &blob, &claim, content).await.map(|()| Reply::Done),
        Request::Release(claim) => {
            node.blobs.release(&claim);
            Ok(Reply::Done)
        }
        Request::Stock => blobs::stock(node).await.map(|()| Reply::Done),
        Request::Fingerprints => Ok(Reply::Fingerprints(node.keys.secret().fingerprints())),
        Request::Member(name) => Ok(Reply::Member(node.state().members.get(&name).cloned())),
        Request::Sponsor(address) => repair::sponsor(node, &address).await.map(|()| Reply::Done),
        Request::Name => Ok(Reply::Name(node.member.name.clone())),
        Request::Inspect { pattern, deep } => blocking(move || probe::inspect(&pattern, deep)).await.map(Reply::Files),
        Request::Probe { folder, request, step } => {
            blocking(move || probe::step(&folder, &request, step)).await.map(|()| Reply::Done)
        }
    };
    reply.unwrap_or_else(|error| Reply::Failed(error.to_string()))
}
