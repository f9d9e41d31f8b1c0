//! The routes about the cluster itself: its members and its backups.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{self, Path, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use gale_raft::RequestError;
use gale_wire::api::{ClusterStatus, NodeReply, RestoreReply};
use serde::Deserialize;

use super::error::ApiError;
use super::{api, upload};
use crate::server::Node;
use crate::server::backup::{self, BackupError};
use crate::server::members::{self, MemberError, Operation};
use crate::server::submit::SubmitError;
use crate::server::views::{self, Query};

const MAX_BACKUP_BYTES: u64 = 1 << 40;

pub fn routes() -> Router<Arc<Node>> {
    Router::new()
        .route("/api/v1/cluster/status", get(status))
        .route("/api/v1/cluster/node/{name}/{operation}", post(operate))
        .route("/api/v1/cluster/transfer", post(transfer))
        .route("/api/v1/cluster/backup", post(back_up))
        .route("/api/v1/cluster/restore", post(restore))
}

/// Adds to a 503 which voters are missing, and tells clients with `Retry-After` that no election is about to end it.
pub async fn explain_outage(State(node): State<Arc<Node>>, response: Response) -> Response {
    if response.status() != StatusCode::SERVICE_UNAVAILABLE || node.replica.absent_majority().is_none() {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let cause = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.insert(header::RETRY_AFTER, HeaderValue::from_static("5"));
    Response::from_parts(parts, format!("{} ({})", String::from_utf8_lossy(&cause), members::outage(&node)).into())
}

async fn status(State(node): State<Arc<Node>>) -> Result<Json<ClusterStatus>, ApiError> {
    Ok(Json(views::get(&node, Query::Members).await?))
}

async fn operate(
    State(node): State<Arc<Node>>,
    Path((name, operation)): Path<(String, Operation)>,
) -> Result<Json<NodeReply>, ApiError> {
    let verb = format!("{operation:?}").to_lowercase();
    let node = members::operate(&node, &name, operation).await.map_err(|error| {
        let what = match (operation, &error) {
            (Operation::Transfer, _) => format!("cannot make {name} the leader"),
            (Operation::Drain, MemberError::Stuck(_)) => format!("{name} takes no new workers, but is not empty yet"),
            _ => format!("cannot {verb} {name}"),
        };
        refusal(&what, error)
    })?;
    Ok(Json(NodeReply { operation: verb, node }))
}

async fn transfer(State(node): State<Arc<Node>>) -> Result<Json<NodeReply>, ApiError> {
    let node = members::replace_leader(&node).await.map_err(|error| refusal("cannot hand over the lead", error))?;
    Ok(Json(NodeReply { operation: "transfer".to_owned(), node }))
}

fn refusal(what: &str, error: MemberError) -> ApiError {
    match error {
        MemberError::Raft(RequestError::Uncertain) => RequestError::Uncertain.into(),
        MemberError::Raft(_) => ApiError(StatusCode::SERVICE_UNAVAILABLE, format!("{what}: {error}")),
        MemberError::View(error) => error.into(),
        MemberError::Unknown { .. } => ApiError(StatusCode::NOT_FOUND, error.to_string()),
        _ => ApiError(StatusCode::CONFLICT, format!("{what}: {error}")),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BackupParameters {
    stale: bool,
}

async fn back_up(
    State(node): State<Arc<Node>>,
    parameters: extract::Query<BackupParameters>,
) -> Result<Response, ApiError> {
    Ok(api::download(backup::export(&node, parameters.stale).await?))
}

async fn restore(State(node): State<Arc<Node>>, body: Body) -> Result<Json<RestoreReply>, ApiError> {
    node.replica.sync().await?;
    node.state().admit_restore()?;
    let file = upload::file(&node, "the backup", body.into_data_stream(), MAX_BACKUP_BYTES).await?;
    // A task of its own, so that a client that leaves does not strand a probe file.
    let restoring = tokio::spawn(async move { backup::restore(&node, file).await });
    Ok(Json(restoring.await.map_err(|error| BackupError::Io(error.into()))??))
}

impl From<BackupError> for ApiError {
    fn from(error: BackupError) -> Self {
        let status = match error {
            BackupError::Refused(refusal) => return refusal.into(),
            BackupError::Raft(error) => return error.into(),
            BackupError::Store(error) => return SubmitError::Store(error).into(),
            BackupError::Flawed(_) => StatusCode::BAD_REQUEST,
            BackupError::Incomplete(_) => StatusCode::SERVICE_UNAVAILABLE,
            BackupError::Io(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}
