//! How a connection between two nodes opens.

use serde::{Deserialize, Serialize};

/// The first frame from the node that dialled: what the rest of the connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Service {
    /// Replication of the cluster state.
    Raft,
    /// Everything else, such as heartbeats, blobs and forwarded requests.
    Node,
}
