//! What Gale's processes say to each other.

pub mod api;
pub mod binary;
pub mod checkpoint;
pub mod frame;
pub mod peer;
pub mod report;
pub mod request;
pub mod sealed;
pub mod secret;
pub mod tls;
pub mod token;
pub mod worker;
