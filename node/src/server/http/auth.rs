//! Who may read and who may change: bearer tokens, and the cookie that signing in sets.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use gale_wire::token::{self, Access};
use serde::Deserialize;

use super::IsTls;
use super::error::{ApiError, wants_page};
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
pub async fn guard(State(node): State<Arc<Node>>, mut request: Request, next: Next) -> Response {
    let is_read = request.method().is_safe();
    // A browser adds cookies to requests that other sites start, so a cookie counts for reads alone.
    let token = bearer(request.headers()).or_else(|| cookie(request.headers()).filter(|_| is_read));
    let claims = match token {
        Some(token) => token::verify(&node.secret, token, SystemTime::now()).map_err(|error| error.to_string()),
        None => Err("send the header `Authorization: Bearer TOKEN`; `gale token` prints a token".to_owned()),
    };
    match claims {
        Ok(claims) if is_read || claims.access == Access::Admin => {
            request.extensions_mut().insert(claims.access);
            next.run(request).await
        }
        Ok(_) => ApiError(StatusCode::FORBIDDEN, "this token is read-only".to_owned()).into_response(),
        Err(_) if is_read && wants_page(&request) => Redirect::to("/signin").into_response(),
        Err(cause) => {
            ([(header::WWW_AUTHENTICATE, "Bearer")], ApiError(StatusCode::UNAUTHORIZED, cause)).into_response()
        }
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
    let claims = match token.map(|token| token::verify(&node.secret, token.trim(), SystemTime::now())) {
        None => return Html(gale_ui::signin_page(None)).into_response(),
        Some(Err(error)) => {
            return (StatusCode::UNAUTHORIZED, Html(gale_ui::signin_page(Some(&error.to_string())))).into_response();
        }
        Some(Ok(claims)) => claims,
    };
    // Every port of a host gets its cookies, so this one holds a token that can change nothing.
    let session = token::issue(&node.secret, Access::ReadOnly, UNIX_EPOCH, Duration::from_secs(claims.expires));
    let secure = if is_tls { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}{session}; Path=/; HttpOnly; SameSite=Strict{secure}");
    let next = next.filter(|path| path.starts_with("/topology/") && path.bytes().all(|byte| byte.is_ascii_graphic()));
    ([(header::SET_COOKIE, cookie)], Redirect::to(next.as_deref().unwrap_or("/"))).into_response()
}
