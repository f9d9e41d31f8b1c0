//! How a cluster comes to be, and how a node gets into one.

mod admission;
mod entry;
pub(crate) mod founding;
