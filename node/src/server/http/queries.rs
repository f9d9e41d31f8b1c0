//! The routes that workers answer: state queries and DRPC.

use std::sync::Arc;

use axum::extract::{self, DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use gale_raft::state::{ClusterState, Status, TopologyRecord};
use gale_topology::unknown;
use gale_wire::api::StateReply;
use gale_wire::request::{MOST_ARGUMENT_BYTES, Query, Refusal, Select};
use serde::Deserialize;

use super::error::ApiError;
use crate::server::{Node, requests};

const DEFAULT_TOP: u32 = 10;

pub fn routes() -> Router<Arc<Node>> {
    let without_args = get(call_by_path).post(call_by_body).layer(DefaultBodyLimit::max(MOST_ARGUMENT_BYTES));
    Router::new()
        .route("/api/v1/topology/{id}/state/{component}", get(state))
        .route("/drpc/{function}", without_args.clone())
        .route("/drpc/{function}/", without_args)
        .route("/drpc/{function}/{*args}", get(call_by_path))
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::Invalid(_) => StatusCode::BAD_REQUEST,
            Refusal::Missing(_) => StatusCode::NOT_FOUND,
            Refusal::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Refusal::Crowded(_) => StatusCode::TOO_MANY_REQUESTS,
            Refusal::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Refusal::TimedOut(_) => StatusCode::GATEWAY_TIMEOUT,
        };
        Self(status, refusal.to_string())
    }
}

/// This replica's state. If that does not suit, it may only be lagging, and is first brought up to date.
async fn state_where(node: &Node, suits: impl Fn(&ClusterState) -> bool) -> Result<Arc<ClusterState>, ApiError> {
    if !suits(&node.state()) {
        node.replica.sync().await?;
    }
    Ok(node.state())
}

async fn state(
    State(node): State<Arc<Node>>,
    Path((id, component)): Path<(String, String)>,
    extract::Query(parameters): extract::Query<Vec<(String, String)>>,
) -> Result<Json<StateReply>, ApiError> {
    let query = parse(component, parameters).map_err(ApiError::bad_request)?;
    let state = state_where(&node, |state| state.find(&id).is_some_and(|record| record.status.wants_workers())).await?;
    let names = state.topologies.values().map(|record| &*record.topology().name);
    let record = state.find(&id).ok_or_else(|| Refusal::Missing(unknown("there is no topology", &id, names)))?;
    if !record.status.wants_workers() {
        let name = &record.topology().name;
        return Err(ApiError(
            StatusCode::CONFLICT,
            format!("{name} has ended, and only a running topology is queried"),
        ));
    }
    Ok(Json(requests::query(&node, record, &query).await?))
}

fn parse(component: String, parameters: Vec<(String, String)>) -> Result<Query, String> {
    let (mut key, mut top, mut by, mut state) = (Vec::new(), None, None, None);
    for (name, value) in parameters {
        match name.as_str() {
            "key" => key.push(value),
            "top" => top = Some(value.parse().map_err(|_| "`top` must be a whole number, such as 10")?),
            "by" => by = Some(value),
            "state" => state = Some(value),
            _ => return Err(unknown("there is no parameter", &name, ["key", "top", "by", "state"])),
        }
    }
    let select = match (key.is_empty(), top, by) {
        (true, top, by) => Select::Top { count: top.unwrap_or(DEFAULT_TOP), by },
        (false, None, None) => Select::Key(key),
        (false, ..) => return Err("give either `key`, or `top` and `by`".to_owned()),
    };
    Ok(Query { component, state, select })
}

#[derive(Deserialize)]
struct Call {
    function: String,
    #[serde(default)]
    args: String,
}

async fn call_by_body(node: State<Arc<Node>>, Path(function): Path<String>, args: String) -> Result<String, ApiError> {
    call_by_path(node, Path(Call { function, args })).await
}

async fn call_by_path(
    State(node): State<Arc<Node>>,
    Path(Call { function, args }): Path<Call>,
) -> Result<String, ApiError> {
    let is_active = |record: &TopologyRecord| record.status == Status::Active;
    let is_served = |state: &ClusterState| state.serving(&function).is_some_and(|(record, _)| is_active(record));
    let state = state_where(&node, is_served).await?;
    let (record, spout) = state.serving(&function).ok_or_else(|| no_function(&state, &function))?;
    if !is_active(record) {
        let name = &record.topology().name;
        return Err(Refusal::Unavailable(format!("{name}, which serves `{function}`, is not active")).into());
    }
    Ok(requests::call(&node, record, spout, args).await?)
}

pub fn no_function(state: &ClusterState, function: &str) -> ApiError {
    let functions = state.topologies.values().flat_map(|record| record.topology().functions());
    Refusal::Missing(unknown("there is no function", function, functions.map(|(name, _)| name))).into()
}
