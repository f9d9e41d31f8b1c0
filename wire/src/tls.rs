//! Mutual TLS between nodes and workers.

use serde::{Deserialize, Serialize};

/// A certificate, its key and the authority to trust.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {}
