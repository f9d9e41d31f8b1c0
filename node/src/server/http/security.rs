//! The routes for topologies' secrets, for revoking a token, and for following a rotation of the cluster secret.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use gale_raft::state::{Command, Outcome, SecurityCommand, StoredSecret};
use gale_topology::{SECRET_NAME_RULE, is_secret_name};
use gale_wire::api::{KeysInUse, OperationReply, Revocation, SecretList, SecretSummary};
use gale_wire::sealed::Sealed;
use gale_wire::token::{self, Claims};
use gale_wire::worker::{LONGEST_SECRET, SHORTEST_SECRET};

use super::error::ApiError;
use crate::server::{Node, keys, wall_millis};

const LONGEST_TOPOLOGY_NAME: usize = 255;

pub fn routes() -> Router<Arc<Node>> {
    let secret = put(set).delete(remove).layer(DefaultBodyLimit::max(LONGEST_SECRET));
    Router::new()
        .route("/api/v1/cluster/keys", get(keys_in_use))
        .route("/api/v1/token/revoke", post(revoke))
        .route("/api/v1/secret/summary", get(list))
        .route("/api/v1/topology/{id}/secret/{name}", secret)
}

async fn keys_in_use(State(node): State<Arc<Node>>) -> Result<Json<KeysInUse>, ApiError> {
    node.replica.sync().await?;
    Ok(Json(keys::in_use(&node).await))
}

async fn revoke(State(node): State<Arc<Node>>, token: String) -> Result<Json<Revocation>, ApiError> {
    let Claims { id, expires, .. } = token::read(&node.keys.secret(), token.trim())
        .map_err(|error| ApiError::bad_request(format!("the body must be the token to revoke, but {error}")))?;
    write(&node, SecurityCommand::Revoke { id: id.clone(), expires, at_millis: wall_millis() }).await?;
    Ok(Json(Revocation { id, expires }))
}

async fn list(State(node): State<Arc<Node>>) -> Result<Json<SecretList>, ApiError> {
    node.replica.sync().await?;
    let summary = |(topology, name, stored): (&str, &str, &StoredSecret)| SecretSummary {
        topology: topology.to_owned(),
        name: name.to_owned(),
        set_at: stored.at_millis / 1000,
    };
    Ok(Json(SecretList { secrets: node.state().security.secrets().map(summary).collect() }))
}

async fn set(
    State(node): State<Arc<Node>>,
    Path((id, name)): Path<(String, String)>,
    body: String,
) -> Result<Json<OperationReply>, ApiError> {
    // Editors and `echo` add these, and no password means them.
    let value = body.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    if !is_secret_name(&name) {
        return Err(ApiError::bad_request(SECRET_NAME_RULE));
    }
    if value.len() < SHORTEST_SECRET || value.contains('\0') {
        let cause =
            format!("a secret is UTF-8 text with no NUL, of {SHORTEST_SECRET} bytes or more so that logs can hide it");
        return Err(ApiError::bad_request(cause));
    }
    let topology = name_of(&node, id).await?;
    let sealed = Sealed::new(&node.keys.secret(), &topology, &name, value)
        .map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let secret = Some(StoredSecret { sealed, bytes: value.len(), at_millis: wall_millis() });
    write(&node, SecurityCommand::Set { topology: topology.clone(), name, secret }).await?;
    Ok(Json(OperationReply::success("set-secret", &topology)))
}

async fn remove(
    State(node): State<Arc<Node>>,
    Path((id, name)): Path<(String, String)>,
) -> Result<Json<OperationReply>, ApiError> {
    let topology = name_of(&node, id).await?;
    write(&node, SecurityCommand::Set { topology: topology.clone(), name, secret: None }).await?;
    Ok(Json(OperationReply::success("remove-secret", &topology)))
}

/// Secrets go by a topology's name, so that they can be set before it is submitted.
async fn name_of(node: &Node, id_or_name: String) -> Result<String, ApiError> {
    if id_or_name.len() > LONGEST_TOPOLOGY_NAME {
        return Err(ApiError::bad_request("no topology can have so long a name"));
    }
    node.replica.sync().await?;
    Ok(node.state().find(&id_or_name).map_or(id_or_name, |record| record.topology().name.clone()))
}

async fn write(node: &Node, command: SecurityCommand) -> Result<(), ApiError> {
    match node.replica.write(Command::Security(command)).await? {
        Outcome::Refused(refusal) => Err(refusal.into()),
        _ => Ok(()),
    }
}
