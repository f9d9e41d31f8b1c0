//! Built-in spouts and bolts.
