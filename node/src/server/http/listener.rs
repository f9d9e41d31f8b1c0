//! Accepts HTTP connections, with TLS where it is due. Each has a task of its own, so a slow one holds up no other.

use std::collections::hash_map::{Entry, HashMap};
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use gale_wire::tls::{HANDSHAKE_TIMEOUT, TlsError};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use super::{IsTls, router};
use crate::server::machine::{open_files, unbracketed};
use crate::server::{CertificateFiles, Node, NodeError, NodeOptions, accept};

/// A connection that takes longer to send a request's headers is closed.
const HEADER_LIMIT: Duration = Duration::from_secs(30);

/// The first byte of every TLS connection.
const TLS_HANDSHAKE: u8 = 0x16;

const USE_HTTPS: &str = r#"{"error":"Bad Request","errorMessage":"this port serves HTTPS; use an https:// address"}"#;

/// The most of the cluster's own certificates that are kept.
const MOST_CERTIFICATES: usize = 64;

/// Where a connection's certificate comes from.
pub enum Tls {
    Users(TlsAcceptor),
    /// One is made for these hosts and the address that was dialled, so that it fits on every interface.
    Own {
        hosts: Vec<String>,
        made: Mutex<HashMap<(IpAddr, String), TlsAcceptor>>,
    },
}

impl Tls {
    fn acceptor(&self, node: &Node, ip: IpAddr) -> Result<TlsAcceptor, TlsError> {
        let (hosts, mut made) = match self {
            Self::Users(acceptor) => return Ok(acceptor.clone()),
            Self::Own { hosts, made } => (hosts, made.lock()),
        };
        if made.len() > MOST_CERTIFICATES {
            made.clear();
        }
        let held = node.keys.held();
        Ok(match made.entry((ip, held.secret.fingerprints().concat())) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                let hosts = [hosts, &[ip.to_canonical().to_string()][..]].concat();
                place.insert(Arc::new(held.authority.https_config(&hosts)?).into()).clone()
            }
        })
    }
}

/// How to secure the HTTP port, or `None` to serve it plain.
pub fn tls(node: &Node, options: &NodeOptions, listener: &TcpListener) -> Result<Option<Tls>, NodeError> {
    let ip = listener.local_addr().map_err(NodeError::Process)?.ip();
    let tls = match &options.http_certificate {
        Some(files) => Tls::Users(Arc::new(users_config(files)?).into()),
        None if ip.is_loopback() || options.insecure_http => return Ok(None),
        None => {
            let asked = options.http.rsplit_once(':').map_or("localhost", |(host, _)| host);
            let own_name = sysinfo::System::host_name().ok().filter(|name| name.is_ascii());
            let hosts = [node.member.host.as_str(), asked, "localhost", "127.0.0.1", "::1"]
                .into_iter()
                .chain(own_name.as_deref());
            Tls::Own { hosts: hosts.map(|host| unbracketed(host).to_owned()).collect(), made: Mutex::default() }
        }
    };
    // A name that no certificate can hold should stop the node now.
    tls.acceptor(node, ip)?;
    Ok(Some(tls))
}

fn users_config(CertificateFiles { certificate, key }: &CertificateFiles) -> Result<ServerConfig, NodeError> {
    fn unusable<E: ToString>(file: &Path) -> impl FnOnce(E) -> NodeError {
        move |cause| NodeError::Certificate { file: file.to_owned(), cause: cause.to_string() }
    }
    let chain =
        CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect).map_err(unusable(certificate))?;
    let private = PrivateKeyDer::from_pem_file(key).map_err(unusable(key))?;
    #[allow(deprecated, reason = "the post-quantum provider takes several times as long to build")]
    let builder = ServerConfig::builder_with_provider(crypto::ring::default_provider().into());
    (builder.with_safe_default_protocol_versions())
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private))
        .map_err(unusable(certificate))
}

/// Serves HTTP for as long as the node runs.
pub async fn serve(node: Arc<Node>, tls: Option<Tls>, listener: TcpListener) {
    let router = router(node.clone()).layer(Extension(IsTls(tls.is_some())));
    let tls = tls.map(Arc::new);
    // However many clients there are, Raft and the workers keep the other half of the files.
    let room = Arc::new(Semaphore::new(open_files() as usize / 2));
    while let Ok(place) = room.clone().acquire_owned().await {
        let socket = accept(&listener).await;
        let (node, router, tls) = (node.clone(), router.clone(), tls.clone());
        tokio::spawn(async move {
            if let Err(error) = connection(&node, socket, tls, router).await {
                tracing::debug!("an HTTP connection ended: {error}");
            }
            drop(place);
        });
    }
}

async fn connection(node: &Node, mut socket: TcpStream, tls: Option<Arc<Tls>>, router: Router) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let Some(tls) = tls else { return requests(socket, router).await };
    let mut first = [0];
    timeout(HEADER_LIMIT, socket.peek(&mut first)).await??;
    if first[0] == TLS_HANDSHAKE {
        let tls = tls.acceptor(node, socket.local_addr()?.ip()).map_err(std::io::Error::other)?;
        return requests(timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await??, router).await;
    }
    let head = "HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length";
    socket.write_all(format!("{head}: {}\r\n\r\n{USE_HTTPS}", USE_HTTPS.len()).as_bytes()).await?;
    linger(socket).await
}

async fn requests(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router) -> std::io::Result<()> {
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_LIMIT);
    let connection = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    linger(connection.without_shutdown().await.map_err(std::io::Error::other)?.io.into_inner()).await
}

/// Closing with part of a refused upload unread would reset the connection, and the client would miss the cause.
async fn linger(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
    let close = async {
        stream.shutdown().await?;
        let mut chunk = vec![0; 64 << 10];
        while stream.read(&mut chunk).await? > 0 {}
        Ok(())
    };
    timeout(Duration::from_secs(10), close).await?
}
