//! The web pages, as pure functions of the views that the API returns.

mod assets;
mod cluster;
mod graph;
mod notice;
mod parts;
#[cfg(test)]
mod tests;
pub mod text;
mod top_keys;
mod topology;

pub use assets::{Asset, CONTENT_SECURITY_POLICY, asset};
pub use cluster::cluster_page;
pub use notice::{error_page, signin_page};
pub use topology::topology_page;
