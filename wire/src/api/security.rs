//! Topologies' secrets, revoked tokens, and how far a rotation of the cluster secret has come.

use serde::{Deserialize, Serialize};

/// The reply to `GET /api/v1/secret/summary`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SecretList {
    /// Sorted by topology and name.
    pub secrets: Vec<SecretSummary>,
}

/// All that the API ever says about a topology's secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretSummary {
    /// The topology's name.
    pub topology: String,
    /// The secret's name.
    pub name: String,
    /// When it was last set, in seconds since 1970.
    pub set_at: u64,
}

/// The reply to `POST /api/v1/token/revoke`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Revocation {
    /// The token's id.
    pub id: String,
    /// When it would have expired, in seconds since 1970.
    pub expires: u64,
}

/// The reply to `GET /api/v1/cluster/keys`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KeysInUse {
    /// Every member.
    pub nodes: Vec<NodeKeys>,
    /// The fingerprints of the cluster secrets that open every topology's secrets. Null if there are none to open.
    pub sealed_with: Option<Vec<String>>,
}

/// The cluster secrets that one node holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeKeys {
    /// The node's name.
    pub name: String,
    /// Their fingerprints, the current one first. Empty if the node did not answer.
    pub fingerprints: Vec<String>,
}
