//! Who may read and who may change: bearer tokens, and the cookie that signing in sets.

use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use gale_raft::state::{ClusterState, Refusal};
use gale_wire::token::{self, Access, Claims, TokenError};
use serde::Deserialize;

use super::IsTls;
use super::error::{ApiError, wants_page};
use super::needs::Need;
use super::queries::no_function;
use crate::server::Node;

const COOKIE: &str = "gale-session=";

/// What a sign-in link or form holds.
#[derive(Deserialize)]
pub struct SignIn {
    token: Option<String>,
    /// The page to go on to.
    next: Option<String>,
}

/// Lets through only requests that a valid token allows.
pub async fn guard(State(node): State<Arc<Node>>, request: Request, next: Next) -> Response {
    let need = Need::of(request.method(), request.uri().path());
    if need == Need::Nothing {
        return next.run(request).await;
    }
    let is_safe = request.method().is_safe();
    // A browser adds cookies to requests that other sites start, so a cookie counts for reads alone.
    let token = bearer(request.headers()).or_else(|| cookie(request.headers()).filter(|_| is_safe));
    let verdict = match token.map(str::to_owned) {
        Some(token) => judge(&node, &token, &need).await,
        None => Err(unauthorized("send the header `Authorization: Bearer TOKEN`; `gale token` prints a token")),
    };
    match verdict {
        Ok(()) => next.run(request).await,
        Err(error) if error.0 != StatusCode::UNAUTHORIZED => error.into_response(),
        Err(_) if is_safe && wants_page(&request) => Redirect::to("/signin").into_response(),
        Err(error) => ([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response(),
    }
}

fn unauthorized(cause: impl ToString) -> ApiError {
    ApiError(StatusCode::UNAUTHORIZED, cause.to_string())
}

fn claims_of(node: &Node, token: &str) -> Result<Claims, TokenError> {
    let claims = token::verify(&node.keys.secret(), token, SystemTime::now())?;
    if node.state().security.is_revoked(&claims.id) { Err(TokenError::Revoked) } else { Ok(claims) }
}

async fn judge(node: &Node, token: &str, need: &Need) -> Result<(), ApiError> {
    let claims = claims_of(node, token).map_err(unauthorized)?;
    let depends_on_state = !matches!(need, Need::Read | Need::Change);
    match permit(&claims, need, &node.state()) {
        Ok(()) if *need != Need::Change => return Ok(()),
        Err(refusal) if !depends_on_state => return Err(refusal),
        _ => {}
    }
    // This replica may not have heard of a revocation or a new topology yet. Without a majority it cannot.
    _ = node.replica.sync().await;
    permit(&claims_of(node, token).map_err(unauthorized)?, need, &node.state())
}

fn permit(claims: &Claims, need: &Need, state: &ClusterState) -> Result<(), ApiError> {
    let forbidden = |cause: String| Err(ApiError(StatusCode::FORBIDDEN, cause));
    let served = if let Need::Call(function) = need { state.serving(function) } else { None };
    if let Some(own) = &claims.topology {
        let record = match need {
            Need::Query(id) | Need::Post(id) if id == own && state.find(id).is_none() => {
                return Err(Refusal::NoTopology(id.clone()).into());
            }
            Need::Query(id) | Need::Post(id) => state.find(id).map(Arc::as_ref),
            _ => served.map(|(record, _)| record),
        };
        if !record.is_some_and(|record| record.topology().name == *own || record.id == *own) {
            return forbidden(format!("this token is only for querying {own} and posting events to it"));
        }
    }
    match (claims.access, need, served) {
        (Access::Admin, ..) | (_, Need::Nothing | Need::Read | Need::Query(_), _) => Ok(()),
        (_, Need::Call(_), Some((_, spout))) if spout.calls_only_read() => Ok(()),
        (_, Need::Call(_), Some((_, spout))) => {
            forbidden(format!("this token is read-only, and spout `{}` does not have `read_only: true`", spout.id))
        }
        (_, Need::Call(function), None) => Err(no_function(state, function)),
        (_, Need::Change | Need::Post(_), _) => forbidden("this token is read-only".to_owned()),
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

fn cookie(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    lines.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(COOKIE))
}

pub async fn signin_link(
    State(node): State<Arc<Node>>,
    Extension(tls): Extension<IsTls>,
    Query(link): Query<SignIn>,
) -> Response {
    sign_in(&node, tls, link)
}

pub async fn signin_form(
    State(node): State<Arc<Node>>,
    Extension(tls): Extension<IsTls>,
    Form(form): Form<SignIn>,
) -> Response {
    sign_in(&node, tls, form)
}

fn sign_in(node: &Node, IsTls(is_tls): IsTls, SignIn { token, next }: SignIn) -> Response {
    let refuse = |status, cause: &str| (status, Html(gale_ui::signin_page(Some(cause)))).into_response();
    let mut claims = match token.map(|token| claims_of(node, token.trim())) {
        None => return Html(gale_ui::signin_page(None)).into_response(),
        Some(Err(error)) => return refuse(StatusCode::UNAUTHORIZED, &error.to_string()),
        Some(Ok(claims)) => claims,
    };
    if let Err(ApiError(status, cause)) = permit(&claims, &Need::Read, &node.state()) {
        return refuse(status, &cause);
    }
    // Every port of a host gets its cookies, so this one can change nothing. It ends with the token, whose id it has.
    claims.access = Access::ReadOnly;
    let session = token::issue(&node.keys.secret(), &claims);
    let secure = if is_tls { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}{session}; Path=/; HttpOnly; SameSite=Strict{secure}");
    let next = next.filter(|path| path.starts_with("/topology/") && path.bytes().all(|byte| byte.is_ascii_graphic()));
    ([(header::SET_COOKIE, cookie)], Redirect::to(next.as_deref().unwrap_or("/"))).into_response()
}
