//! Mutual TLS between nodes and workers, and HTTPS certificates, all from the cluster secret.

mod authority;
mod endpoint;
mod https;
#[cfg(feature = "simulation")]
pub mod simulated;
#[cfg(test)]
mod tests;

use std::time::Duration;
use std::{fmt, io};

pub use authority::{Authority, Credentials};
pub use endpoint::{Connection, Endpoint, Stream};
use serde::{Deserialize, Serialize};

use crate::frame::FrameError;

/// The longest that resolving, connecting and the handshake may take together.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// Who is at one end of a connection, as its certificate proves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Identity {
    /// A holder of the cluster secret.
    Node,
    /// A worker of one topology.
    Worker {
        /// The topology's id.
        topology: String,
    },
}

impl Identity {
    /// The name in its certificate. A topology's id is hashed, since it need not be a valid host name.
    fn certified_name(&self) -> String {
        match self {
            Self::Node => "node.gale.invalid".to_owned(),
            Self::Worker { topology } => format!("{}.worker.gale.invalid", fingerprint(topology.as_bytes())),
        }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node => formatter.write_str("a node"),
            Self::Worker { topology } => write!(formatter, "a worker of topology {topology:?}"),
        }
    }
}

/// Why there is no certificate or no connection. The caller knows the address, and adds it.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// The two ends derive their keys from different secrets.
    #[error("the cluster secrets differ; give every node the same GALE_SECRET or --secret-file")]
    SecretMismatch,
    /// The other end belongs to this cluster, but is not this.
    #[error("the other end is not {0}")]
    WrongIdentity(Identity),
    /// The other end speaks something else.
    #[error("the other end does not speak Gale's peer protocol ({0}); check that the address is a --peer address")]
    NotAPeer(rustls::Error),
    /// [`HANDSHAKE_TIMEOUT`] passed.
    #[error("no answer within {HANDSHAKE_TIMEOUT:?}")]
    TimedOut,
    /// A certificate could not be made, for instance for a name that is not ASCII.
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    /// The keys cannot be used.
    #[error("unusable TLS credentials: {0}")]
    Credentials(#[from] rustls::Error),
    /// The greeting that follows the handshake failed, for instance between two versions of Gale.
    #[error(transparent)]
    Greeting(#[from] FrameError),
    /// The network failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// 160 bits of SHA-256 in hexadecimal, which fits one label of a host name.
fn fingerprint(bytes: &[u8]) -> String {
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, bytes).as_ref()[..20])
}

/// ring's algorithms, with the cipher that is fastest on bulk data first.
fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "the post-quantum provider takes several times as long to build")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);
    provider.into()
}
