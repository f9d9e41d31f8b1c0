//! What the author of a component implements and calls.

pub(crate) mod bolt;
pub(crate) mod context;
pub(crate) mod error;
pub(crate) mod factory;
pub(crate) mod held;
pub(crate) mod metrics;
pub(crate) mod output;
pub(crate) mod spout;
pub(crate) mod spout_output;
pub(crate) mod waiting;
