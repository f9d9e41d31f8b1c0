//! Which files a path or glob names.

use std::io::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};

/// The regular files that `pattern` names, in order; a relative pattern starts at `folder`.
///
/// A file whose name is the pattern itself comes before any glob, and wildcards pass over names that start with
/// a dot. No match is an error of the kind `NotFound`.
pub fn matching_files(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let literal = folder.join(pattern);
    let refuse = |kind, why: &str| Err(Error::new(kind, format!("{} {why}", literal.display())));
    match literal.metadata() {
        Ok(found) if found.is_file() => return Ok(vec![literal]),
        Ok(found) if found.is_dir() => {
            return refuse(ErrorKind::IsADirectory, "is a folder; to read the files in it, end the path with /*");
        }
        Ok(_) => return refuse(ErrorKind::InvalidInput, "is not a regular file"),
        Err(_) => (),
    }
    let anchored = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = match glob::glob_with(&anchored.to_string_lossy(), options) {
        Ok(matches) => matches.collect::<std::result::Result<Vec<_>, _>>().map_err(Error::other)?,
        Err(error) => return refuse(ErrorKind::InvalidInput, &format!("is neither a file nor a glob: {}", error.msg)),
    };
    let files: Vec<_> = matches.into_iter().filter(|path| path.is_file()).collect();
    if files.is_empty() { refuse(ErrorKind::NotFound, "matches no file") } else { Ok(files) }
}
