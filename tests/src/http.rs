//! Plain HTTP requests to one node.

use std::fmt;

use reqwest::Method;
use reqwest::blocking::{Body, Client, RequestBuilder};
use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use serde_json::Value;

use crate::wait::PATIENCE;

/// A client of one node. It follows no redirect, and sends no token until it is given one.
#[derive(Clone)]
pub struct Http {
    client: Client,
    url: String,
    headers: Vec<(String, String)>,
}

impl Http {
    /// A client of the node at `http://HOST:PORT`.
    pub fn new(url: impl Into<String>) -> Self {
        let builder = Client::builder().no_proxy().redirect(Policy::none()).timeout(PATIENCE);
        Self { client: builder.build().expect("an HTTP client"), url: url.into(), headers: Vec::new() }
    }

    /// Sends this bearer token with each request.
    pub fn with_token(self, token: &str) -> Self {
        self.with_header("Authorization", &format!("Bearer {}", token.trim()))
    }

    /// Sends this header with each request.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// `GET`s a path.
    pub fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path))
    }

    /// `POST`s a body.
    pub fn post(&self, path: &str, body: impl Into<Body>) -> Reply {
        Reply::to(self.request(Method::POST, path).body(body))
    }

    /// Sends a body with any method.
    pub fn send(&self, method: &str, path: &str, body: impl Into<Body>) -> Reply {
        Reply::to(self.request(method.parse().expect("an HTTP method"), path).body(body))
    }

    /// `POST`s a topology file.
    pub fn submit(&self, topology: impl fmt::Display) -> Reply {
        self.post("/api/v1/topology", topology.to_string())
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }
}

/// What came back.
#[derive(Debug)]
pub struct Reply {
    /// The HTTP status, or 0 if there was no answer.
    pub status: u16,
    /// The response's headers.
    pub headers: HeaderMap,
    /// The body, or why there was no answer.
    pub text: String,
}

impl Reply {
    fn to(request: RequestBuilder) -> Self {
        let answered = request.send().and_then(|response| {
            Ok(Self { status: response.status().as_u16(), headers: response.headers().clone(), text: response.text()? })
        });
        answered.unwrap_or_else(|error| Self { status: 0, headers: HeaderMap::new(), text: format!("{error:?}") })
    }

    /// The body as JSON. Any other text becomes a JSON string, so that a wait can go on and show it.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| self.text.as_str().into())
    }

    /// Asserts the status.
    #[track_caller]
    pub fn has_status(self, status: u16) -> Self {
        assert_eq!(self.status, status, "the reply was {:.2000}", self.text);
        self
    }

    /// Asserts an error with this status in the API's form, and returns its `errorMessage`.
    #[track_caller]
    pub fn is_refused(self, status: u16) -> String {
        let body = self.has_status(status).json();
        match (body["error"].as_str(), body["errorMessage"].as_str()) {
            (Some(_), Some(message)) => message.to_owned(),
            _ => panic!("an error should have `error` and `errorMessage`: {body}"),
        }
    }
}
