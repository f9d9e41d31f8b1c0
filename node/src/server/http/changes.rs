//! The routes that change a running topology.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use gale_topology::{Config, limits, parse_config};
use gale_wire::api::{ChangeReply, Plan, RebalanceOptions, RebalanceRequest, TopologyPage, VersionHistory};
use serde::Deserialize;

use super::error::ApiError;
use super::{IsTls, upload};
use crate::server::changes::{self, ChangeError, Terms, Wish};
use crate::server::{Node, views};

type Answer<T> = Result<Json<T>, ApiError>;

const LONGEST_REQUEST_NAME: usize = 64;

pub fn routes() -> Router<Arc<Node>> {
    Router::new()
        .route("/api/v1/topology/{id}/history", get(history))
        .route("/api/v1/topology/{id}/rebalance/{wait}", post(rebalance))
        .route("/api/v1/topology/{id}/plan", post(plan))
        .route("/api/v1/topology/{id}/configuration", post(configure))
        .route("/api/v1/topology/{id}/restart", post(restart))
        .route("/api/v1/topology/{id}/rollback", post(rollback))
        .layer(DefaultBodyLimit::max(limits::FILE_BYTES))
        // The parts have limits of their own.
        .route("/api/v1/topology/{id}/update", post(update).layer(DefaultBodyLimit::disable()))
}

impl From<ChangeError> for ApiError {
    fn from(error: ChangeError) -> Self {
        match error {
            ChangeError::Unfit(error) => error.into(),
            ChangeError::Leader(error) => error.into(),
            ChangeError::NoRoom(_) => Self(StatusCode::CONFLICT, error.to_string()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Parameters {
    wait: Option<u64>,
    /// Comma-separated ids.
    drop_state: String,
    request: Option<String>,
    to: Option<u32>,
}

async fn ask(node: Arc<Node>, id: String, wish: Wish, parameters: Parameters) -> Answer<ChangeReply> {
    let Parameters { wait, drop_state, request, .. } = parameters;
    if request.as_ref().is_some_and(|request| !(1..=LONGEST_REQUEST_NAME).contains(&request.len())) {
        return Err(ApiError::bad_request(format!("`request` must have from 1 to {LONGEST_REQUEST_NAME} bytes")));
    }
    let dropped = drop_state.split(',').filter(|id| !id.is_empty()).map(str::to_owned).collect();
    let terms = Terms { wait: wait.map(Duration::from_secs), dropped, request };
    // A task of its own, so that a client that leaves does not strand a probe file.
    let asking = tokio::spawn(async move { changes::ask(&node, &id, wish, terms).await });
    Ok(Json(asking.await.map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))??))
}

fn options(body: &str) -> Result<RebalanceOptions, ApiError> {
    let request = serde_json::from_str::<RebalanceRequest>(if body.trim().is_empty() { "{}" } else { body });
    let advice =
        r#"the body must be empty, or such as {"rebalanceOptions": {"numWorkers": 2, "executors": {"count": 4}}}"#;
    request
        .map(|request| request.rebalance_options)
        .map_err(|error| ApiError::bad_request(format!("{advice}: {error}")))
}

fn settings(body: &str) -> Result<Config, ApiError> {
    parse_config(body).map_err(ApiError::bad_request)
}

async fn history(State(node): State<Arc<Node>>, Path(id): Path<String>) -> Answer<VersionHistory> {
    Ok(Json(views::get::<TopologyPage>(&node, views::Query::Topology { id, window: None }).await?.history))
}

async fn rebalance(
    State(node): State<Arc<Node>>,
    Path((id, wait)): Path<(String, u64)>,
    Query(parameters): Query<Parameters>,
    body: String,
) -> Answer<ChangeReply> {
    ask(node, id, Wish::Rebalance(options(&body)?), Parameters { wait: Some(wait), ..parameters }).await
}

async fn plan(State(node): State<Arc<Node>>, Path(id): Path<String>, body: String) -> Answer<Plan> {
    Ok(Json(changes::plan(&node, &id, options(&body)?).await?))
}

async fn configure(
    State(node): State<Arc<Node>>,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
    body: String,
) -> Answer<ChangeReply> {
    let settings = Some(settings(&body)?).filter(|settings| !settings.is_empty());
    let settings = settings.ok_or_else(|| ApiError::bad_request("send the settings to change, as YAML or JSON"))?;
    ask(node, id, Wish::Configure(settings), parameters).await
}

async fn restart(
    State(node): State<Arc<Node>>,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
    body: String,
) -> Answer<ChangeReply> {
    ask(node, id, Wish::Restart(settings(&body)?), parameters).await
}

async fn rollback(
    State(node): State<Arc<Node>>,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Answer<ChangeReply> {
    if let Some(reply) = changes::stay(&node, &id, parameters.to).await? {
        return Ok(Json(reply));
    }
    ask(node, id, Wish::Rollback(parameters.to), parameters).await
}

async fn update(
    State(node): State<Arc<Node>>,
    Extension(is_tls): Extension<IsTls>,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
    request: Request,
) -> Answer<ChangeReply> {
    let url = upload::url_of(&request, is_tls);
    let upload = upload::read(&node, request).await?;
    ask(node, id, Wish::Update(Box::new(upload), url), parameters).await
}
