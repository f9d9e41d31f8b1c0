//! Dialling and accepting connections on which both ends have proved who they are.

use std::any::Any;
use std::io;
use std::sync::Arc;

use parking_lot::RwLock;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::{Credentials, HANDSHAKE_TIMEOUT, Identity, TlsError, provider};
use crate::frame;

/// Named in the handshake, so that an HTTPS port dialled by mistake does not look like another secret.
const PROTOCOL_NAME: &[u8] = b"gale";

/// An encrypted connection. Writes are buffered until flushed.
pub type Stream = Box<dyn Connection>;

/// What carries a [`Stream`]: TLS over TCP, except in a simulation.
pub trait Connection: AsyncRead + AsyncWrite + Any + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Any + Send + Sync + Unpin> Connection for T {}

/// One process's end of its connections. Clones are cheap.
#[derive(Clone)]
pub struct Endpoint {
    identity: Identity,
    keys: Arc<RwLock<(TlsConnector, TlsAcceptor)>>,
}

impl Endpoint {
    /// An endpoint that presents these credentials and trusts only their authorities.
    pub fn new(credentials: &Credentials) -> Result<Self, TlsError> {
        Ok(Self { identity: credentials.identity.clone(), keys: Arc::new(Self::keys(credentials)?.into()) })
    }

    /// Has this endpoint and its clones use other credentials of the same identity. Open connections stay.
    pub fn renew(&self, credentials: &Credentials) -> Result<(), TlsError> {
        Self::keys(credentials).map(|keys| *self.keys.write() = keys)
    }

    fn keys(credentials: &Credentials) -> Result<(TlsConnector, TlsAcceptor), TlsError> {
        let mut roots = RootCertStore::empty();
        credentials.authorities.iter().try_for_each(|authority| roots.add(authority.as_slice().into()))?;
        let roots = Arc::new(roots);
        let chain: Vec<_> = credentials.chain.iter().cloned().map(CertificateDer::from).collect();
        let key = PrivateKeyDer::Pkcs8(credentials.key.clone().into());

        let mut client = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots.clone())
            .with_client_auth_cert(chain.clone(), key.clone_key())?;
        client.alpn_protocols = vec![PROTOCOL_NAME.to_vec()];

        let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider())
            .build()
            .map_err(|error| rustls::Error::General(error.to_string()))?;
        let mut server = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)?;
        server.alpn_protocols = vec![PROTOCOL_NAME.to_vec()];
        // Connections are long-lived, so resuming them would gain nothing.
        server.send_tls13_tickets = 0;

        Ok((Arc::new(client).into(), Arc::new(server).into()))
    }

    /// Dials `host:port`, where `expect` must answer.
    pub async fn connect(&self, address: &str, expect: &Identity) -> Result<Stream, TlsError> {
        let attempt = async {
            #[cfg(feature = "simulation")]
            if let Some(dialling) = super::simulated::dial(&self.identity, address) {
                return dialling.await;
            }
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            let connector = self.keys.read().0.clone();
            let handshake = connector.connect(server_name(expect)?, socket).await;
            let mut stream = handshake.map_err(|error| diagnose(error, Some(expect)))?.into();
            self.greet(&mut stream).await?;
            Ok(Box::new(stream) as Stream)
        };
        timeout(HANDSHAKE_TIMEOUT, Box::pin(attempt)).await.map_err(|_| TlsError::TimedOut)?
    }

    /// Secures an accepted socket and says who dialled. The caller decides what that identity may do.
    pub async fn accept(&self, socket: TcpStream) -> Result<(Stream, Identity), TlsError> {
        let attempt = async {
            socket.set_nodelay(true)?;
            let acceptor = self.keys.read().1.clone();
            let mut stream = acceptor.accept(socket).await.map_err(|error| diagnose(error, None))?.into();
            let identity = self.greet(&mut stream).await?;
            Ok((Box::new(stream) as Stream, identity))
        };
        timeout(HANDSHAKE_TIMEOUT, Box::pin(attempt)).await.map_err(|_| TlsError::TimedOut)?
    }

    /// Each end states its identity, which its certificate must bear out. Both also learn the other's version.
    async fn greet(&self, stream: &mut TlsStream<TcpStream>) -> Result<Identity, TlsError> {
        frame::write(stream, &self.identity).await?;
        let claimed = frame::read(stream).await?;
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
        let certificate = ParsedCertificate::try_from(chain.first().ok_or(rustls::Error::NoCertificatesPresented)?)?;
        match rustls::client::verify_server_name(&certificate, &server_name(&claimed)?) {
            Ok(()) => Ok(claimed),
            Err(_) => Err(TlsError::WrongIdentity(claimed)),
        }
    }
}

fn server_name(identity: &Identity) -> io::Result<ServerName<'static>> {
    identity.certified_name().try_into().map_err(io::Error::other)
}

/// Names the cause of a failed handshake. The dialler sees the certificate first; the listener hears its alert.
fn diagnose(error: io::Error, expected: Option<&Identity>) -> TlsError {
    use CertificateError::{NotValidForName, NotValidForNameContext, UnknownIssuer};
    use rustls::Error::{AlertReceived, InappropriateMessage, InvalidCertificate, InvalidMessage};

    match (error.get_ref().and_then(|cause| cause.downcast_ref()), expected) {
        (Some(InvalidCertificate(UnknownIssuer) | AlertReceived(AlertDescription::UnknownCA)), _) => {
            TlsError::SecretMismatch
        }
        (Some(InvalidCertificate(NotValidForName | NotValidForNameContext { .. })), Some(expected)) => {
            TlsError::WrongIdentity(expected.clone())
        }
        (
            Some(
                cause @ (InvalidMessage(_)
                | InappropriateMessage { .. }
                | rustls::Error::NoApplicationProtocol
                | AlertReceived(AlertDescription::NoApplicationProtocol)),
            ),
            _,
        ) => TlsError::NotAPeer(cause.clone()),
        _ => TlsError::Io(error),
    }
}
