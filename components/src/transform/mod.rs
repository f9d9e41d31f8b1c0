//! The bolts that keep nothing: `filter`, `map`, `route` and `parse`.

pub(crate) mod filter;
pub(crate) mod map;
pub(crate) mod parse;
pub(crate) mod route;

use gale_topology::{Description, FieldUse, Stream, Traits};

use crate::bad_records::errors_stream;

/// A bolt that reads these fields, and has these streams and `errors`.
fn stateless(reads: Vec<FieldUse>, mut streams: Vec<Stream>) -> Description {
    streams.push(errors_stream());
    Description { streams, reads, traits: Traits { restorable: true, ..Traits::default() }, ..Description::default() }
}
