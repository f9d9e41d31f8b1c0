//! The `file` spout and sink.

mod input;
mod lines;
mod matching;
mod progress;
mod reader;
mod sink;
mod spout;
#[cfg(test)]
mod tests;

use std::path::Path;

use gale_dataplane::Error;
pub use matching::matching_files;
pub(crate) use sink::SinkOptions;
pub(crate) use spout::SpoutOptions;

/// A file error stops the topology: going on could skip input or lose output.
fn file_error(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Error::fatal(format!("{}: {error}", path.display()))
}
