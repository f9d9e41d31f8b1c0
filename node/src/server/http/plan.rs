//! The route that says where a topology would be placed.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use gale_wire::api::Plan;

use super::error::ApiError;
use super::upload;
use crate::server::{Node, submit, views};

/// Takes what a submit takes.
pub async fn plan(State(node): State<Arc<Node>>, request: Request) -> Result<Json<Plan>, ApiError> {
    let upload = upload::read(&node, request).await?;
    // A task of its own, so that a client that leaves does not strand a probe file.
    let planning = tokio::spawn(async move {
        let (question, notes) = submit::plan::question(&node, &upload).await?;
        Ok(Json(Plan { notes, ..views::plan::ask(&node, question).await?.view }))
    });
    planning.await.map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}
