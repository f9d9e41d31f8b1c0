//! Shows how far an upload has come, if standard error is a terminal.

use std::fs::{self, File};
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::blocking::multipart::Part;

use super::error::{Error, Result};

/// A bar that starts with nothing to do, and goes when it is dropped.
pub fn bar() -> ProgressBar {
    let template = "Uploading {wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}";
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Adds a file to what the bar waits for.
pub fn expect(bar: &ProgressBar, path: &Path) {
    bar.inc_length(fs::metadata(path).ok().filter(fs::Metadata::is_file).map_or(0, |file| file.len()));
}

/// A part that is read as it is sent, and moves the bar.
pub fn file(bar: &ProgressBar, path: &Path) -> Result<Part> {
    let file = File::open(path).map_err(Error::file("read", path))?;
    let length = file.metadata().map_err(Error::file("read", path))?.len();
    expect(bar, path);
    Ok(Part::reader_with_length(bar.wrap_read(file), length))
}
