//! Reads a submission from a request: a plain topology file, or parts that are streamed to disk.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Multipart, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::{Extension, Json};
use futures_util::{Stream, StreamExt};
use gale_raft::state::Origin;
use gale_topology::limits;
use gale_wire::api::SubmitReply;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::IsTls;
use super::error::ApiError;
use crate::server::Node;
use crate::server::blobs::Received;
use crate::server::submit::{self, SubmitError, Upload};

/// The most that the part `resources` or `binary` may hold.
const MAX_FILE_BYTES: u64 = 4 << 30;
const MAX_SAVEPOINT_BYTES: u64 = 1 << 40;

/// An upload that makes no progress for this long is given up.
const STALL: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    inactive: bool,
    resume: bool,
    fresh: bool,
}

impl Parameters {
    fn origin(&self) -> Result<Origin, ApiError> {
        match (self.resume, self.fresh) {
            (true, true) => Err(ApiError::bad_request("choose either `resume` or `fresh`, not both")),
            (true, false) => Ok(Origin::Resume),
            (false, true) => Ok(Origin::Fresh),
            (false, false) => Ok(Origin::Unstated),
        }
    }
}

pub async fn submit(
    State(node): State<Arc<Node>>,
    Extension(is_tls): Extension<IsTls>,
    Query(parameters): Query<Parameters>,
    request: Request,
) -> Result<(StatusCode, Json<SubmitReply>), ApiError> {
    let url = url_of(&request, is_tls);
    let origin = parameters.origin()?;
    // Without a quorum, the refusal comes before the upload.
    node.replica.sync().await?;
    let upload = Upload { origin, ..read(&node, request).await? };
    // A task of its own, so that a client that leaves does not strand a probe file.
    let submitting = tokio::spawn(async move { submit::submit(&node, upload, !parameters.inactive, &url).await });
    let reply = submitting.await.map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))??;
    Ok((StatusCode::CREATED, Json(reply)))
}

/// Where a request was sent, for use in advice.
pub(super) fn url_of(request: &Request, IsTls(is_tls): IsTls) -> String {
    let host = text_of(request.headers(), header::HOST).unwrap_or("HOST");
    format!("{}://{host}{}", if is_tls { "https" } else { "http" }, request.uri().path())
}

pub(super) async fn read(node: &Node, request: Request) -> Result<Upload, ApiError> {
    let content_type = text_of(request.headers(), header::CONTENT_TYPE).unwrap_or_default();
    Ok(if content_type.to_ascii_lowercase().starts_with("multipart/form-data") {
        parts(node, Multipart::from_request(request, &()).await.map_err(ApiError::bad_request)?).await?
    } else {
        Upload {
            topology: Some(text("the topology file", request.into_body().into_data_stream()).await?),
            ..Default::default()
        }
    })
}

fn text_of(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

async fn parts(node: &Node, mut multipart: Multipart) -> Result<Upload, ApiError> {
    let (mut upload, mut seen) = (Upload::default(), Vec::new());
    let mut failure = None;
    while let Some(mut part) = progress(multipart.next_field()).await? {
        let name = part.name().unwrap_or_default().to_owned();
        if seen.contains(&name) {
            return Err(ApiError::bad_request(format!("the part `{name}` was sent twice")));
        }
        if failure.is_none() {
            failure = take(node, &name, &mut part, &mut upload).await.err();
            seen.push(name);
        }
        // A client that is still sending misses a refusal, so it is heard out if the fault is this node's.
        if let Some(mistake) = failure.take_if(|error| error.0.is_client_error()) {
            return Err(mistake);
        }
        while failure.is_some() && progress(part.chunk()).await?.is_some() {}
    }
    failure.map_or(Ok(upload), Err)
}

async fn take(node: &Node, name: &str, part: impl Chunks, upload: &mut Upload) -> Result<(), ApiError> {
    let what = format!("the part `{name}`");
    match name {
        "topology" => upload.topology = Some(text(&what, part).await?),
        "settings" => upload.settings = json(&what, part).await?,
        "arguments" => upload.arguments = json(&what, part).await?,
        "resources" => upload.resources = Some(file(node, &what, part, MAX_FILE_BYTES).await?),
        "binary" => upload.binary = Some(file(node, &what, part, MAX_FILE_BYTES).await?),
        "savepoint" => upload.savepoint = Some(file(node, &what, part, MAX_SAVEPOINT_BYTES).await?),
        _ => {
            let known = "topology, resources, binary, savepoint, settings and arguments";
            return Err(ApiError::bad_request(format!("{what} is unknown; the parts are {known}")));
        }
    }
    Ok(())
}

async fn progress<T, E: Display>(step: impl Future<Output = Result<T, E>>) -> Result<T, ApiError> {
    match tokio::time::timeout(STALL, step).await {
        Ok(result) => result.map_err(|error| ApiError::bad_request(format!("cannot read the request: {error}"))),
        Err(_) => Err(ApiError(StatusCode::REQUEST_TIMEOUT, format!("the upload made no progress for {STALL:?}"))),
    }
}

pub trait Chunks: Unpin + Send {
    /// The next chunk of `what`, of which `so_far` bytes have been read.
    fn chunk(
        &mut self,
        what: &str,
        so_far: u64,
        limit: u64,
    ) -> impl Future<Output = Result<Option<Bytes>, ApiError>> + Send;
}

impl<E: Display, S: Stream<Item = Result<Bytes, E>> + Unpin + Send> Chunks for S {
    async fn chunk(&mut self, what: &str, so_far: u64, limit: u64) -> Result<Option<Bytes>, ApiError> {
        let chunk = progress(async { self.next().await.transpose() }).await?;
        if chunk.as_ref().is_some_and(|chunk| so_far + chunk.len() as u64 > limit) {
            let cause = format!("{what} is past the limit of {} MiB", limit >> 20);
            return Err(ApiError(StatusCode::PAYLOAD_TOO_LARGE, cause));
        }
        Ok(chunk)
    }
}

async fn text(what: &str, mut chunks: impl Chunks) -> Result<String, ApiError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.chunk(what, bytes.len() as u64, limits::FILE_BYTES as u64).await? {
        bytes.extend_from_slice(&chunk);
    }
    String::from_utf8(bytes).map_err(|error| ApiError::bad_request(format!("{what} is not UTF-8 text: {error}")))
}

async fn json<T: DeserializeOwned>(what: &str, chunks: impl Chunks) -> Result<T, ApiError> {
    serde_json::from_str(&text(what, chunks).await?).map_err(|error| ApiError::bad_request(format!("{what}: {error}")))
}

pub async fn file(node: &Node, what: &str, mut chunks: impl Chunks, limit: u64) -> Result<Received, ApiError> {
    let mut incoming = node.blobs.receive().map_err(SubmitError::from)?;
    while let Some(chunk) = chunks.chunk(what, incoming.size(), limit).await? {
        incoming.write(&chunk).await.map_err(SubmitError::from)?;
    }
    Ok(incoming.finish().await.map_err(SubmitError::from)?)
}
