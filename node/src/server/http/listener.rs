//! Accepts HTTP connections, with TLS where it is due. Each has a task of its own, so a slow one holds up no other.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use gale_wire::tls::HANDSHAKE_TIMEOUT;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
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

/// How to secure the HTTP port, or `None` to serve it plain.
pub fn tls(node: &Node, options: &NodeOptions, listener: &TcpListener) -> Result<Option<TlsAcceptor>, NodeError> {
    let ip = listener.local_addr().map_err(NodeError::Process)?.ip();
    let config = match &options.http_certificate {
        Some(files) => users_config(files)?,
        None if ip.is_loopback() || options.insecure_http => return Ok(None),
        None => {
            let asked = options.http.rsplit_once(':').map_or("localhost", |(host, _)| host);
            let own_name = sysinfo::System::host_name().ok().filter(|name| name.is_ascii());
            let hosts = [node.member.host.as_str(), asked, "localhost", "127.0.0.1", "::1"]
                .into_iter()
                .chain(own_name.as_deref());
            node.authority.https_config(&hosts.map(|host| unbracketed(host).to_owned()).collect::<Vec<_>>())?
        }
    };
    Ok(Some(Arc::new(config).into()))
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
pub async fn serve(node: Arc<Node>, tls: Option<TlsAcceptor>, listener: TcpListener) {
    let router = router(node).layer(Extension(IsTls(tls.is_some())));
    // However many clients there are, Raft and the workers keep the other half of the files.
    let room = Arc::new(Semaphore::new(open_files() as usize / 2));
    while let Ok(place) = room.clone().acquire_owned().await {
        let socket = accept(&listener).await;
        let (router, tls) = (router.clone(), tls.clone());
        tokio::spawn(async move {
            if let Err(error) = connection(socket, tls, router).await {
                tracing::debug!("an HTTP connection ended: {error}");
            }
            drop(place);
        });
    }
}

async fn connection(mut socket: TcpStream, tls: Option<TlsAcceptor>, router: Router) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let Some(tls) = tls else { return requests(socket, router).await };
    let mut first = [0];
    timeout(HEADER_LIMIT, socket.peek(&mut first)).await??;
    if first[0] == TLS_HANDSHAKE {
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
