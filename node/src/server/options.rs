//! What a node is started with, and why it may stop.

use std::io;
use std::path::PathBuf;

use gale_raft::FatalError;
use gale_raft::state::Refusal;
use gale_topology::{Config, Problems};
use gale_wire::secret::Secret;
use gale_wire::tls::TlsError;

/// How to run a node.
#[derive(Clone, Debug)]
pub struct NodeOptions {
    /// The folder for its Raft log, blobs and workers.
    pub data_dir: PathBuf,
    /// The `host:port` on which to serve HTTP.
    pub http: String,
    /// The `host:port` on which to accept nodes and workers.
    pub peer: String,
    /// The founders' peer addresses. Without these or `join`, the node is a cluster of one.
    pub peers: Vec<String>,
    /// The peer address of a member to join through.
    pub join: Option<String>,
    /// Whether it votes.
    pub role: NodeRole,
    /// Its name, by default its advertised peer address.
    pub name: Option<String>,
    /// The `host` or `host:port` at which others reach its peer listener, if that is not `peer`.
    pub advertise: Option<String>,
    /// The cluster secret.
    pub secret: Secret,
    /// The file that the secret came from, which is watched for a rotation.
    pub secret_file: Option<PathBuf>,
    /// Storm's keys.
    pub config: Config,
    /// Leave its workers running when it stops, for its next process to adopt.
    pub keep_workers: bool,
    /// The newest log format that it offers, if that is not the newest that it knows.
    pub max_log_format: Option<u16>,
    /// Serve plain HTTP even off loopback.
    pub insecure_http: bool,
    /// Serve HTTPS with this certificate rather than one from the cluster's authority.
    pub http_certificate: Option<CertificateFiles>,
}

/// A node's part in the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeRole {
    /// It runs workers, votes and may lead.
    Voter,
    /// It only runs workers.
    Supervisor,
}

/// A certificate chain and its key, as PEM files.
#[derive(Clone, Debug)]
pub struct CertificateFiles {
    /// The chain, the server's own certificate first.
    pub certificate: PathBuf,
    /// The private key.
    pub key: PathBuf,
}

/// Why a node could not start or go on.
#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    /// A port is taken, or an address is not this machine's.
    #[error("cannot listen on {address} ({flag}): {cause}")]
    Listen {
        /// The address.
        address: String,
        /// The option that gave it.
        flag: &'static str,
        /// What the system said.
        cause: io::Error,
    },
    /// Other nodes would not know where to find this one.
    #[error("other nodes cannot dial {0}; give this node's host name or IP address with --advertise")]
    NoAddress(String),
    /// The name cannot be used.
    #[error("a node's name must have 1 to 255 characters, none of them control characters")]
    BadName,
    /// The cluster would not have the node.
    #[error(transparent)]
    Refused(Refusal),
    /// One of Storm's keys has a bad value.
    #[error(transparent)]
    Config(#[from] Problems),
    /// The data folder cannot be used.
    #[error("cannot use the data folder {}: {cause}", folder.display())]
    DataDir {
        /// The folder.
        folder: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The user's certificate cannot be used.
    #[error("cannot serve HTTPS with {}: {cause}", file.display())]
    Certificate {
        /// The certificate or the key.
        file: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The cluster's own keys could not be made.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// Raft has stopped.
    #[error(transparent)]
    Raft(#[from] FatalError),
    /// Its copy of the state is damaged, and no majority was found to replace it.
    #[error(
        "{0}, and no majority of other voters answered. If there are any, start them and then this node, which repairs \
         itself if its --peers or --join names one. Otherwise start with an empty --data-dir, and run `gale cluster \
         restore`"
    )]
    Damaged(FatalError),
    /// The process cannot watch for signals or find its own binary.
    #[error("cannot set up the node's process: {0}")]
    Process(io::Error),
}
