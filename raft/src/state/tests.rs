//! Commands in, state compared.
