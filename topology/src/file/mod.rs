//! The topology file: YAML or JSON in the shape of Storm's Flux.

mod filter;
mod flux;
mod includes;
mod read;
mod schema;
mod values;

use self::filter::Filter;
pub use self::schema::file_schema;
use crate::{Catalogue, CheckOptions, Checked, Problems, Source, check};

/// Reads and validates the text of a topology file.
pub fn check_file(text: &str, options: &CheckOptions, catalogue: &dyn Catalogue) -> Result<Checked, Problems> {
    let filter = Filter::new(options)?;
    let mut root = Source::parse(&filter.apply(text)?, None)?;
    includes::merge(&mut root, &filter, options)?;
    check(read::draft(root, catalogue)?, options, catalogue)
}

/// A topology file's text with its substitutions made and its includes merged, so that it needs no other file.
///
/// A file that includes nothing keeps its lines. The settings in `options` are not added.
pub fn flatten(text: &str, options: &CheckOptions) -> Result<String, Problems> {
    let filter = Filter::new(options)?;
    let text = filter.apply(text)?;
    let mut root = Source::parse(&text, None)?;
    if root.get("includes").is_none_or(Source::is_empty) {
        return Ok(text);
    }
    includes::merge(&mut root, &filter, options)?;
    serde_saphyr::to_string(&root.to_value()).map_err(|error| Problems::new(format!("cannot merge the files: {error}")))
}
