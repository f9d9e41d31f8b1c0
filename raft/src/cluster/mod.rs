//! How a cluster comes to be, and how nodes get into one and out of it.

mod admission;
mod entry;
pub(crate) mod founding;
pub(crate) mod management;
mod survey;
mod upkeep;
