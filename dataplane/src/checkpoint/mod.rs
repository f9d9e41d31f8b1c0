//! A worker's side of checkpoints: when one starts, what it is made of, and how it is read back.

pub(crate) mod blob;
pub(crate) mod restored;
pub(crate) mod schedule;
pub(crate) mod store;
