//! The `file` spout and sink.

mod feed;
mod follow;
mod header;
mod input;
mod layout;
mod lines;
mod matching;
mod options;
mod outlet;
mod progress;
mod reader;
mod sequence;
mod sink;
mod source;
mod spout;
mod stdin;
#[cfg(test)]
mod tests;
mod whole;

use std::path::Path;

use gale_dataplane::Error;
pub use matching::matching_files;
pub(crate) use options::SpoutOptions;
pub(crate) use sink::SinkOptions;

/// A file error stops the topology: going on could skip input or lose output.
fn file_error(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Error::fatal(format!("{}: {error}", path.display()))
}
