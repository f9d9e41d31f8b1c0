//! Places workers on nodes, and says why when it cannot.
