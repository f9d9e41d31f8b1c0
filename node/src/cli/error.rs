//! Why a command failed, in words that say what to do.

use std::io;
use std::path::{Path, PathBuf};

use gale_topology::Problems;
use gale_wire::secret::SecretError;
use gale_wire::tls::TlsError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
    #[error("{} is not valid:\n{problems}", file.display())]
    Invalid { file: PathBuf, problems: Problems },
    /// The arguments, or what they name, cannot be used.
    #[error("{0}")]
    Usage(String),
    #[error(
        "there is no cluster secret. Every node and administrator of a cluster needs the same one.\n\
         For a new cluster, make it once:\n    \
         (umask 077; mkdir -p {folder:?}; openssl rand -hex 32 > {0:?})\n\
         Then copy that file to the same place on each machine (`scp -p`), or give it as --secret-file or in \
         GALE_SECRET.\nA client can do without it, given GALE_TOKEN from `gale token`.",
        folder = .0.parent().unwrap_or(.0)
    )]
    NoSecret(PathBuf),
    #[error("other users have access to the cluster secret; run `chmod 600 {}`", .0.display())]
    ExposedSecret(PathBuf),
    #[error("{origin}: {cause}")]
    BadSecret { origin: String, cause: SecretError },
    /// No node took the request, which may be tried again.
    #[error("{0}")]
    Unavailable(String),
    /// A node took the request and turned it down.
    #[error("{message}")]
    Refused { status: reqwest::StatusCode, message: String },
    #[error("{0}\nThe topology may still have been accepted; `gale list` shows whether it was.")]
    Uncertain(String),
    #[error("{name} failed: {cause}")]
    TopologyFailed { name: String, cause: String },
    #[error("version {version} of {name} was given up, and version {running} stays: {cause}")]
    ChangeFailed { name: String, version: u32, running: u32, cause: String },
    #[error("{0} was killed before it finished")]
    TopologyKilled(String),
    #[error("{0}")]
    DevCluster(String),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Node(#[from] gale_node::server::NodeError),
}

impl Error {
    /// For `map_err`: what could not be done to which file.
    pub fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { action, path: path.into(), cause }
    }

    /// For `map_err`: what the system would not do.
    pub fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }

    /// For `map_err`: which file has the problems.
    pub fn invalid(file: &Path) -> impl FnOnce(Problems) -> Self {
        move |problems| Self::Invalid { file: file.into(), problems }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { status: reqwest::StatusCode::NOT_FOUND, .. })
    }
}
