//! Gives every failure its status and the one shape of error body.

use axum::Json;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use gale_raft::RequestError;
use gale_raft::state::{Refusal, SecurityRefusal};
use gale_wire::api::ErrorBody;

use crate::server::blobs::{StoreError, is_full};
use crate::server::savepoint::ExportError;
use crate::server::submit::SubmitError;
use crate::server::views::ViewError;

/// A status and its cause. It leaves a handler as plain text, as axum's own refusals do, and [`shape`] dresses both.
pub struct ApiError(pub StatusCode, pub String);

impl ApiError {
    pub fn bad_request(cause: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

impl From<RequestError> for ApiError {
    fn from(error: RequestError) -> Self {
        let status = match error {
            RequestError::NoQuorum | RequestError::Stopped => StatusCode::SERVICE_UNAVAILABLE,
            RequestError::Uncertain => StatusCode::GATEWAY_TIMEOUT,
            RequestError::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        };
        Self(status, error.to_string())
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::NoTopology(_) | Refusal::Security(SecurityRefusal::NoSecret(..)) => StatusCode::NOT_FOUND,
            Refusal::StateWithoutComponent(_) | Refusal::NoCheckpoints(_) => StatusCode::BAD_REQUEST,
            _ => StatusCode::CONFLICT,
        };
        Self(status, refusal.to_string())
    }
}

impl From<SubmitError> for ApiError {
    fn from(error: SubmitError) -> Self {
        match error {
            SubmitError::Invalid(cause) => Self::bad_request(cause),
            SubmitError::Refused(Refusal::Security(refusal)) => Self::bad_request(refusal),
            SubmitError::Refused(refusal) => refusal.into(),
            SubmitError::Raft(error) => error.into(),
            SubmitError::Store(StoreError::TooFewCopies { .. }) => {
                Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
            }
            SubmitError::Disk(ref cause) | SubmitError::Store(StoreError::Disk(ref cause)) if is_full(cause) => {
                Self(StatusCode::INSUFFICIENT_STORAGE, error.to_string())
            }
            SubmitError::Disk(_) | SubmitError::Store(StoreError::Disk(_)) => {
                Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
            }
        }
    }
}

impl From<ExportError> for ApiError {
    fn from(error: ExportError) -> Self {
        match error {
            ExportError::Refused(refusal) => refusal.into(),
            ExportError::Raft(error) => error.into(),
            ExportError::NoneYet(_) | ExportError::TimedOut(_) => Self(StatusCode::CONFLICT, error.to_string()),
            ExportError::Fetch(_) => Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
            ExportError::Io(_) => Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        }
    }
}

impl From<ViewError> for ApiError {
    fn from(error: ViewError) -> Self {
        let status = match error {
            ViewError::Missing(_) => StatusCode::NOT_FOUND,
            ViewError::Unknown(_) | ViewError::Leaderless(_) => StatusCode::SERVICE_UNAVAILABLE,
            ViewError::Json(_) => StatusCode::BAD_GATEWAY,
        };
        Self(status, error.to_string())
    }
}

pub async fn no_route(uri: Uri) -> ApiError {
    ApiError(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path()))
}

/// Whether this is a browser asking for a page.
pub fn wants_page(request: &Request) -> bool {
    !request.uri().path().starts_with("/api/") && mentions_html(request.headers(), header::ACCEPT)
}

fn mentions_html(headers: &HeaderMap, name: header::HeaderName) -> bool {
    headers.get(name).and_then(|value| value.to_str().ok()).is_some_and(|value| value.contains("text/html"))
}

/// Turns an error's text into `{"error", "errorMessage"}`, or into a page for a browser.
pub async fn shape(request: Request, next: Next) -> Response {
    let (method, wants_page) = (request.method().clone(), wants_page(&request));
    let response = next.run(request).await;
    let status = response.status();
    if status.as_u16() < 400 || mentions_html(response.headers(), header::CONTENT_TYPE) {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let error = status.canonical_reason().unwrap_or("Error").to_owned();
    let error_message = match axum::body::to_bytes(body, usize::MAX).await {
        _ if status == StatusCode::METHOD_NOT_ALLOWED => format!("this route does not take {method}"),
        Ok(text) if !text.is_empty() => String::from_utf8_lossy(&text).into_owned(),
        _ => error.clone(),
    };
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    if wants_page {
        (parts, Html(gale_ui::error_page(&error, &error_message))).into_response()
    } else {
        (parts, Json(ErrorBody { error, error_message })).into_response()
    }
}
