//! The replicated cluster state, on openraft and sled.

pub mod state;
