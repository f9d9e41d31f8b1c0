//! The JSON routes, apart from submitting.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{self, Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream::BoxStream;
use gale_raft::state::{Command, Outcome, Refusal};
use gale_topology::Config;
use gale_wire::api::{
    ClusterSummary, ComponentPage, NimbusSummary, OperationReply, SupervisorSummary, TopologyList, TopologyPage,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::ApiError;
use crate::server::nimbus::WINDOWS;
use crate::server::views::{self, Overview, Query};
use crate::server::{Node, savepoint, wall_millis};

type Answer<T> = Result<Json<T>, ApiError>;

/// Storm's `window` parameter.
#[derive(Deserialize)]
pub struct Parameters {
    window: Option<String>,
}

impl Parameters {
    fn window(&self) -> Result<Option<u64>, ApiError> {
        let Some(window) = self.window.as_deref().filter(|window| *window != ":all-time") else { return Ok(None) };
        match window.parse() {
            Ok(seconds) if WINDOWS.contains(&seconds) => Ok(Some(seconds)),
            _ => Err(ApiError::bad_request(format!("window must be :all-time or one of {WINDOWS:?}"))),
        }
    }
}

pub async fn components() -> Json<Value> {
    Json(json!({ "components": gale_components::reference::list(&gale_connectors::BUILT_INS) }))
}

pub async fn health(State(node): State<Arc<Node>>) -> Json<Value> {
    Json(json!({ "name": node.member.name, "ready": node.outbox.is_heard() }))
}

/// The keys that this node was started with, and the capacity that it measured.
pub async fn configuration(State(node): State<Arc<Node>>) -> Json<Config> {
    let mut config = node.config.clone();
    config.insert("supervisor.cpu.capacity".to_owned(), node.machine.capacity.cpu.into());
    config.insert("supervisor.memory.capacity.mb".to_owned(), node.machine.capacity.memory.into());
    for (key, resource) in [("supervisor.disk.capacity.mb", "disk"), ("supervisor.network.capacity.mbps", "network")] {
        config.insert(key.to_owned(), node.machine.capacity.offer.resources.get(resource).copied().into());
    }
    Json(config)
}

async fn overview(node: &Arc<Node>) -> Result<Overview, ApiError> {
    Ok(views::get(node, Query::Overview).await?)
}

pub async fn cluster(State(node): State<Arc<Node>>) -> Answer<ClusterSummary> {
    Ok(Json(overview(&node).await?.cluster))
}

pub async fn nimbuses(State(node): State<Arc<Node>>) -> Answer<NimbusSummary> {
    Ok(Json(overview(&node).await?.nimbuses))
}

pub async fn supervisors(State(node): State<Arc<Node>>) -> Answer<SupervisorSummary> {
    Ok(Json(overview(&node).await?.supervisors))
}

pub async fn topologies(State(node): State<Arc<Node>>) -> Answer<TopologyList> {
    Ok(Json(overview(&node).await?.topologies))
}

pub async fn topology(
    State(node): State<Arc<Node>>,
    Path(id): Path<String>,
    parameters: extract::Query<Parameters>,
) -> Answer<TopologyPage> {
    Ok(Json(views::get(&node, Query::Topology { id, window: parameters.window()? }).await?))
}

pub async fn component(
    State(node): State<Arc<Node>>,
    Path((id, component)): Path<(String, String)>,
    parameters: extract::Query<Parameters>,
) -> Answer<ComponentPage> {
    Ok(Json(views::get(&node, Query::Component { id, component, window: parameters.window()? }).await?))
}

pub async fn activate(State(node): State<Arc<Node>>, Path(id): Path<String>) -> Answer<OperationReply> {
    operate(&node, "activate", id, |topology| Command::SetActive { topology, active: true }).await
}

pub async fn deactivate(State(node): State<Arc<Node>>, Path(id): Path<String>) -> Answer<OperationReply> {
    operate(&node, "deactivate", id, |topology| Command::SetActive { topology, active: false }).await
}

pub async fn kill(State(node): State<Arc<Node>>, Path((id, wait)): Path<(String, String)>) -> Answer<OperationReply> {
    let seconds =
        wait.parse().map_err(|_| ApiError::bad_request(format!("the wait {wait} is not a whole number of seconds")))?;
    let (wait, at_millis) = (Duration::from_secs(seconds), wall_millis());
    operate(&node, "kill", id, |topology| Command::Kill { topology, wait, at_millis }).await
}

pub async fn savepoint(State(node): State<Arc<Node>>, Path(id): Path<String>) -> Result<Response, ApiError> {
    Ok(download(savepoint::export(&node, &id).await?))
}

/// A file of a known length, as it is read.
pub fn download((length, bytes): (u64, BoxStream<'static, std::io::Result<Bytes>>)) -> Response {
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream".to_owned()), (header::CONTENT_LENGTH, length.to_string())];
    (headers, Body::from_stream(bytes)).into_response()
}

async fn operate(
    node: &Node,
    operation: &str,
    id_or_name: String,
    command: impl FnOnce(String) -> Command,
) -> Answer<OperationReply> {
    node.replica.sync().await?;
    let id = node.state().find(&id_or_name).ok_or(Refusal::NoTopology(id_or_name))?.id.clone();
    match node.replica.write(command(id.clone())).await? {
        Outcome::Refused(refusal) => Err(refusal.into()),
        _ => Ok(Json(OperationReply::success(operation, &id))),
    }
}
