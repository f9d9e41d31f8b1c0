//! The web pages and their assets.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{Uri, header};
use axum::response::{Html, IntoResponse, Response};
use gale_wire::api::TopologyPage;

use super::error::{ApiError, no_route};
use crate::server::views::{self, Overview, Query};
use crate::server::{Node, requests};

pub async fn cluster(State(node): State<Arc<Node>>) -> Result<Html<String>, ApiError> {
    let Overview { cluster, nimbuses, supervisors, topologies } = views::get(&node, Query::Overview).await?;
    Ok(Html(gale_ui::cluster_page(&cluster, &nimbuses, &supervisors, &topologies)))
}

pub async fn topology(State(node): State<Arc<Node>>, Path(id): Path<String>) -> Result<Html<String>, ApiError> {
    let page: TopologyPage = views::get(&node, Query::Topology { id, window: None }).await?;
    Ok(Html(gale_ui::topology_page(&page, &requests::top_keys(&node, &page.summary.id).await)))
}

pub async fn asset(Path(name): Path<String>, uri: Uri) -> Response {
    match gale_ui::asset(&name) {
        Some(asset) => ([(header::CONTENT_TYPE, asset.content_type)], asset.body).into_response(),
        None => no_route(uri).await.into_response(),
    }
}
