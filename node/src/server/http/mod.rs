//! The HTTP API and the web pages.

mod api;
mod auth;
mod changes;
mod cluster;
mod error;
mod listener;
mod needs;
mod pages;
mod plan;
mod queries;
mod security;
mod upload;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, header};
use axum::middleware::{from_fn, from_fn_with_state, map_response, map_response_with_state};
use axum::response::Response;
use axum::routing::{get, post};

pub use self::listener::{serve, tls};
use super::Node;

/// The most that a sign-in form may hold.
const FORM_BYTES: usize = 16 << 10;

/// Whether a request came over TLS.
#[derive(Clone, Copy)]
struct IsTls(bool);

/// The guard lies around all routes, and [`needs`] says what each needs of a token.
fn router(node: Arc<Node>) -> Router {
    routes()
        .fallback(error::no_route)
        .layer(map_response_with_state(node.clone(), cluster::explain_outage))
        .layer(from_fn_with_state(node.clone(), auth::guard))
        .layer(DefaultBodyLimit::max(FORM_BYTES))
        .layer(from_fn(error::shape))
        .layer(map_response(protect))
        .with_state(node)
}

fn routes() -> Router<Arc<Node>> {
    Router::new()
        .route("/healthz", get(api::health))
        .route("/signin", get(auth::signin_link).post(auth::signin_form))
        .route("/assets/{name}", get(pages::asset))
        .merge(security::routes())
        .route("/", get(pages::cluster))
        .route("/topology/{id}", get(pages::topology))
        .route("/api/v1/cluster/summary", get(api::cluster))
        .route("/api/v1/cluster/configuration", get(api::configuration))
        .route("/api/v1/components", get(api::components))
        .route("/api/v1/nimbus/summary", get(api::nimbuses))
        .route("/api/v1/supervisor/summary", get(api::supervisors))
        // The parts have limits of their own.
        .route("/api/v1/topology", post(upload::submit).layer(DefaultBodyLimit::disable()))
        .route("/api/v1/plan", post(plan::plan).layer(DefaultBodyLimit::disable()))
        .route("/api/v1/topology/summary", get(api::topologies))
        .route("/api/v1/topology/{id}", get(api::topology))
        .route("/api/v1/topology/{id}/component/{component}", get(api::component))
        .route("/api/v1/topology/{id}/activate", post(api::activate))
        .route("/api/v1/topology/{id}/deactivate", post(api::deactivate))
        .route("/api/v1/topology/{id}/savepoint", post(api::savepoint))
        .route("/api/v1/topology/{id}/kill/{wait}", post(api::kill))
        .merge(changes::routes())
        .merge(queries::routes())
        .merge(cluster::routes())
}

async fn protect(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, gale_ui::CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
