//! The `file` spout and sink.

mod lines;
mod matching;
mod sink;
mod spout;

use std::path::Path;

use gale_dataplane::Error;
pub use matching::matching_files;
pub(crate) use sink::SinkOptions;
pub(crate) use spout::SpoutOptions;

/// A file error stops the topology: a rebuilt spout would repeat its input, and a sink might skip some.
fn file_error(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Error::fatal(format!("{}: {error}", path.display()))
}
