//! The replies to requests that change something, and to those that fail.

use serde::{Deserialize, Serialize};

/// The reply to `POST /api/v1/topology`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SubmitReply {
    /// The new topology's id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Such as `at-least-once`.
    pub guarantee: String,
    /// Which component keeps it from a stronger guarantee, and why.
    pub limited_by: Option<String>,
    /// What its author should know, such as settings that have no effect.
    pub notes: Vec<String>,
}

/// The reply to `POST /api/v1/topology/ID/OPERATION`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperationReply {
    /// Such as `activate` or `kill`.
    pub topology_operation: String,
    /// The topology's id.
    pub topology_id: String,
    /// `success`.
    pub status: String,
}

impl OperationReply {
    /// Says that the operation has been accepted.
    pub fn success(operation: &str, topology_id: &str) -> Self {
        Self { topology_operation: operation.into(), topology_id: topology_id.into(), status: "success".into() }
    }
}

/// The body of every 4xx and 5xx reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorBody {
    /// The kind of error, such as `Not Found`.
    pub error: String,
    /// The cause, and what to do.
    pub error_message: String,
}
