//! What Gale's processes say to each other.

pub mod binary;
pub mod report;
pub mod tls;
pub mod worker;
