//! Calls a cluster's HTTP API through whichever of its nodes answers.

use std::cell::Cell;
use std::net::IpAddr;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use gale_wire::api::{ErrorBody, Freshness, TopologyList, TopologyPage, TopologySummary, encode_id};
use gale_wire::tls::Authority;
use reqwest::blocking::multipart::Form;
use reqwest::blocking::{self, RequestBuilder, Response};
use reqwest::{Certificate, Method, StatusCode, Url, header};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::arguments::Address;
use super::credentials::Credentials;
use super::error::{Error, Result};
use super::output::tell;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Longer than a node waits for an election.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(3600);
/// How long to keep asking nodes that are up but have no leader.
const ELECTION_PATIENCE: Duration = Duration::from_secs(8);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub struct Client {
    nodes: Vec<Node>,
    /// The node that answered last, which is asked first.
    current: Cell<usize>,
    /// Whether the user has been told that the last view was stale.
    has_warned: Cell<bool>,
    credentials: Credentials,
}

struct Node {
    url: Url,
    http: blocking::Client,
}

/// Why one node gave no answer.
enum Miss {
    /// The request never arrived whole.
    Unreachable(String),
    /// The node did nothing, and may do better soon.
    NotReady(String),
    /// The node did nothing, because most voters do not answer it.
    Outnumbered(String),
    /// The request may have taken effect.
    Uncertain(String),
}

type Attempt<T> = std::result::Result<T, Miss>;

impl Client {
    pub fn new(address: &Address, credentials: Credentials) -> Result<Self> {
        let urls = parse_urls(&address.url)?;
        let mut trusted = Vec::new();
        if let Some(file) = &address.ca_file {
            trusted = fs::read(file).map_err(Error::file("read certificates from", file))?;
            if !Certificate::from_pem_bundle(&trusted).is_ok_and(|found| !found.is_empty()) {
                return Err(Error::Usage(format!("{} holds no PEM certificate; `gale ca` prints one", file.display())));
            }
        }
        if let Some(secret) = credentials.secret().filter(|_| urls.iter().any(|url| url.scheme() == "https")) {
            trusted.extend(format!("\n{}", Authority::new(secret)?.pem()).bytes());
        }
        let node = |url: Url| Ok(Node { http: http_client(&url, &trusted)?, url });
        let nodes = urls.into_iter().map(node).collect::<reqwest::Result<_>>();
        let nodes = nodes.map_err(|error| Error::Usage(format!("GALE_CA cannot be used: {}", root_cause(&error))))?;
        Ok(Self { nodes, current: Cell::new(0), has_warned: Cell::new(false), credentials })
    }

    /// A link that opens a page of the UI signed in, on the node that answered last.
    pub fn signin_link(&self, token: &str, page: Option<&str>) -> String {
        let next = page.map(|page| format!("&next={page}")).unwrap_or_default();
        format!("{}signin?token={token}{next}", self.nodes[self.current.get()].url)
    }

    /// A view. It is stale only if no node has a fresh one, and the user is then told.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let mut asked = Vec::new();
        loop {
            let view: Box<RawValue> =
                self.call(Method::GET, path, true, |request| Ok(request.timeout(REQUEST_TIMEOUT)))?;
            let reason = serde_json::from_str::<Freshness>(view.get()).unwrap_or_default().stale_reason;
            let answered = self.current.get();
            if reason.is_some() && self.nodes.len() > 1 && !asked.contains(&answered) {
                asked.push(answered);
                self.current.set((answered + 1) % self.nodes.len());
                continue;
            }
            if let (false, Some(reason)) = (self.has_warned.replace(reason.is_some()), reason) {
                tell(&format!("warning: this is stale: {reason}"));
            }
            let foreign = |error| Error::Unavailable(format!("the reply is not from a Gale node: {error}"));
            return serde_json::from_str(view.get()).map_err(foreign);
        }
    }

    /// Posts a request that may take long, and does no harm if it happens twice.
    pub fn carry_out<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        // A node that has frozen should not hold this up for as long as the request itself may take.
        self.call::<IgnoredAny>(Method::GET, "cluster/configuration", true, |it| Ok(it.timeout(REQUEST_TIMEOUT)))?;
        self.call(Method::POST, path, true, |request| Ok(request.timeout(UPLOAD_TIMEOUT)))
    }

    /// Like [`Self::upload`], for a body that is one file.
    pub fn post_file<T: DeserializeOwned>(&self, path: &str, open: impl Fn() -> Result<fs::File>) -> Result<T> {
        self.call(Method::POST, path, false, |request| Ok(request.body(open()?).timeout(UPLOAD_TIMEOUT)))
    }

    pub fn topologies(&self) -> Result<TopologyList> {
        self.get("topology/summary")
    }

    /// The topology with this name or id.
    pub fn find(&self, name: &str) -> Result<TopologySummary> {
        let all = self.topologies()?.topologies;
        all.iter().find(|topology| topology.id == name || topology.name == name).cloned().ok_or_else(|| {
            let names: Vec<&str> = all.iter().map(|topology| topology.name.as_str()).collect();
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            Error::Usage(format!("there is no topology named `{name}`; the cluster has {known}"))
        })
    }

    pub fn topology(&self, id: &str) -> Result<TopologyPage> {
        self.get(&format!("topology/{}", encode_id(id)))
    }

    /// Asks for an operation that does no harm if it happens twice.
    pub fn operate<T: DeserializeOwned>(&self, id: &str, operation: &str) -> Result<T> {
        let path = format!("topology/{}/{operation}", encode_id(id));
        self.call(Method::POST, &path, true, |request| Ok(request.timeout(REQUEST_TIMEOUT)))
    }

    /// Sends a body, for a change that does no harm if it happens twice.
    pub fn change<T: DeserializeOwned>(&self, method: Method, path: &str, body: &[u8]) -> Result<T> {
        self.call(method, path, true, |request| Ok(request.body(body.to_vec()).timeout(REQUEST_TIMEOUT)))
    }

    /// Moves to a node that takes posts to this path with our token, by sending one that is empty and so is refused.
    ///
    /// A refusal that comes in the middle of a long upload is lost when the node closes the connection.
    pub fn knock(&self, path: &str) -> Result<()> {
        match self.call::<IgnoredAny>(Method::POST, path, true, |request| Ok(request.timeout(REQUEST_TIMEOUT))) {
            Ok(_) | Err(Error::Refused { status: StatusCode::BAD_REQUEST, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Posts a form, which is made anew for each try, and never tries again once it may have taken effect.
    pub fn upload<T: DeserializeOwned>(&self, path: &str, form: impl Fn() -> Result<Form>) -> Result<T> {
        self.call(Method::POST, path, false, |request| Ok(request.multipart(form()?).timeout(UPLOAD_TIMEOUT)))
    }

    /// The same for a form that does no harm if it arrives twice.
    pub fn upload_repeatably<T: DeserializeOwned>(&self, path: &str, form: impl Fn() -> Result<Form>) -> Result<T> {
        self.call(Method::POST, path, true, |request| Ok(request.multipart(form()?).timeout(UPLOAD_TIMEOUT)))
    }

    /// Posts text that does no harm if it arrives twice.
    pub fn post_text<T: DeserializeOwned>(&self, path: &str, body: &str) -> Result<T> {
        self.call(Method::POST, path, true, |request| Ok(request.body(body.to_owned()).timeout(REQUEST_TIMEOUT)))
    }

    /// Writes the reply to a post that does no harm if it happens twice, and returns its length.
    pub fn download(&self, path: &str, mut file: &fs::File) -> Result<u64> {
        let mut response = self.send(Method::POST, path, true, |request| Ok(request.timeout(UPLOAD_TIMEOUT)), Ok)?;
        io::copy(&mut response, &mut file).map_err(Error::system("finish the download"))
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        repeatable: bool,
        complete: impl Fn(RequestBuilder) -> Result<RequestBuilder>,
    ) -> Result<T> {
        self.send(method, path, repeatable, complete, parse)
    }

    fn send<T>(
        &self,
        method: Method,
        path: &str,
        repeatable: bool,
        complete: impl Fn(RequestBuilder) -> Result<RequestBuilder>,
        read: fn(Response) -> Attempt<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + ELECTION_PATIENCE;
        loop {
            let (mut causes, mut hopeful, mut answered) = (String::new(), false, false);
            for _ in &self.nodes {
                let Node { url, http } = &self.nodes[self.current.get()];
                let request = http.request(method.clone(), format!("{url}api/v1/{path}"));
                let miss = match exchange(complete(request.bearer_auth(self.credentials.token()?))?, url, read) {
                    Ok(answer) => return answer,
                    Err(miss) => miss,
                };
                hopeful |= matches!(miss, Miss::NotReady(_));
                answered |= matches!(miss, Miss::NotReady(_) | Miss::Outnumbered(_));
                match miss {
                    Miss::Uncertain(cause) if !repeatable => return Err(Error::Uncertain(format!("{url}: {cause}"))),
                    Miss::Unreachable(cause)
                    | Miss::NotReady(cause)
                    | Miss::Outnumbered(cause)
                    | Miss::Uncertain(cause) => {
                        causes += &format!("\n  {url}: {cause}");
                    }
                }
                self.current.set((self.current.get() + 1) % self.nodes.len());
            }
            if !answered {
                let advice = "Set GALE_URL to the nodes' HTTP addresses, or start a cluster with `gale dev`.";
                return Err(Error::Unavailable(format!("no node answered:{causes}\n{advice}")));
            }
            if !hopeful || Instant::now() >= deadline {
                return Err(Error::Unavailable(format!("the cluster is unavailable:{causes}")));
            }
            thread::sleep(RETRY_PAUSE);
        }
    }
}

fn http_client(url: &Url, trusted: &[u8]) -> reqwest::Result<blocking::Client> {
    let mut builder =
        blocking::Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(reqwest::redirect::Policy::none());
    for certificate in Certificate::from_pem_bundle(trusted)? {
        builder = builder.add_root_certificate(certificate);
    }
    if is_loopback(url) { builder.no_proxy() } else { builder }.build()
}

/// One node's answer, which may be a refusal.
fn exchange<T>(request: RequestBuilder, url: &Url, read: fn(Response) -> Attempt<T>) -> Attempt<Result<T>> {
    let response = request.send().map_err(|error| transport_miss(&error, url))?;
    let status = response.status();
    if status.is_success() {
        return read(response).map(Ok);
    }
    let is_lasting = response.headers().contains_key(header::RETRY_AFTER);
    let message = parse::<ErrorBody>(response)?.error_message;
    match status {
        StatusCode::SERVICE_UNAVAILABLE if is_lasting => Err(Miss::Outnumbered(message)),
        StatusCode::SERVICE_UNAVAILABLE => Err(Miss::NotReady(message)),
        StatusCode::GATEWAY_TIMEOUT => Err(Miss::Uncertain(message)),
        _ => Ok(Err(Error::Refused { status, message })),
    }
}

fn parse<T: DeserializeOwned>(response: Response) -> Attempt<T> {
    let status = response.status();
    let body = response.bytes().map_err(|error| Miss::Uncertain(root_cause(&error)))?;
    serde_json::from_slice(&body).map_err(|_| Miss::Uncertain(format!("the reply ({status}) is not from a Gale node")))
}

fn transport_miss(error: &reqwest::Error, url: &Url) -> Miss {
    let cause = root_cause(error);
    if error.is_body() {
        return Miss::Unreachable(format!("the upload broke off ({cause})"));
    }
    // These causes reach us only as text, and the hint is all that depends on their wording.
    let hint = match url.scheme() {
        "https" if cause.contains("UnknownIssuer") || cause.contains("BadSignature") => {
            "; the node has another cluster secret, or GALE_CA must name a file that holds the output of `gale ca`"
        }
        "https" if cause.contains("InvalidContentType") => "; this node speaks http://",
        _ => "",
    };
    if error.is_connect() { Miss::Unreachable(cause + hint) } else { Miss::Uncertain(cause + hint) }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Each address as a URL whose path ends in a slash. A bare address gets the scheme that a node there would serve.
fn parse_urls(list: &str) -> Result<Vec<Url>> {
    let parse = |text: &str| {
        let text = text.trim_end_matches('/');
        if text.contains("://") {
            return Url::parse(&format!("{text}/")).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        }
        let plain = Url::parse(&format!("http://{text}/")).ok().filter(is_loopback);
        plain.or_else(|| Url::parse(&format!("https://{text}/")).ok())
    };
    let texts = list.split(',').map(str::trim).filter(|text| !text.is_empty());
    let urls: Option<Vec<Url>> = texts.map(parse).collect();
    urls.filter(|urls| !urls.is_empty()).ok_or_else(|| {
        Error::Usage(format!("GALE_URL is `{list}`; write HTTP addresses such as https://a:8080,https://b:8080"))
    })
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use serde_json::Value;

    use super::*;

    /// A server that gives these statuses in turn, and then stops listening.
    fn node_answering(statuses: &'static [u16]) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        thread::spawn(move || {
            for status in statuses {
                let (mut stream, _) = listener.accept().unwrap();
                BufReader::new(&stream).lines().map_while(std::io::Result::ok).find(String::is_empty);
                let body = format!(r#"{{"error":"","errorMessage":"said {status}"}}"#);
                write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{body}").unwrap();
            }
        });
        address
    }

    fn client_of(nodes: &[&'static [u16]]) -> Client {
        let url = nodes.iter().map(|statuses| node_answering(statuses)).collect::<Vec<_>>().join(",");
        Client::new(&Address { url, ca_file: None }, Credentials::Token("token".into(), None)).unwrap()
    }

    #[test]
    fn a_read_moves_on_until_a_node_answers() {
        let answer: Value = client_of(&[&[504, 504], &[503, 200]]).get("anything").unwrap();
        assert_eq!(answer["errorMessage"], "said 200");
    }

    #[test]
    fn a_refusal_is_final() {
        let error = client_of(&[&[404], &[200]]).get::<Value>("anything").unwrap_err();
        assert!(error.is_not_found() && error.to_string() == "said 404");
    }

    #[test]
    fn an_upload_is_repeated_only_if_nothing_was_done() {
        assert!(client_of(&[&[503], &[201]]).upload::<Value>("topology", || Ok(Form::new())).is_ok());
        let uncertain = client_of(&[&[504], &[201]]).upload::<Value>("topology", || Ok(Form::new()));
        assert!(matches!(uncertain, Err(Error::Uncertain(_))));
    }

    #[test]
    fn a_bare_address_is_plain_http_only_on_loopback() {
        let urls = parse_urls("localhost:1, [::1]:2,node.example:3,http://node.example:4/gale/,").unwrap();
        let expected =
            ["http://localhost:1/", "http://[::1]:2/", "https://node.example:3/", "http://node.example:4/gale/"];
        assert_eq!(urls.iter().map(Url::as_str).collect::<Vec<_>>(), expected);
        assert!(["", "ftp://a", "a:b"].iter().all(|bad| parse_urls(bad).is_err()));
    }
}
