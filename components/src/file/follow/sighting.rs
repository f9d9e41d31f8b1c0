//! Looks at the files that a followed path matches, and at what rotation has made of them.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;
use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};

use super::super::feed::{Feed, Place};
use super::super::sequence::Text;
use super::super::source::Packing;
use super::growing::{Growing, is_truncation};

/// Enough of a file's start to tell most files apart without opening them again.
const HEAD_BYTES: u64 = 256;
const GLOBBING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// Changes whenever a file's bytes do, and not when it is renamed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub inode: u64,
    pub length: u64,
    pub modified: (i64, i64),
}

impl Stamp {
    fn of(about: &Metadata) -> Self {
        Self { inode: about.ino(), length: about.len(), modified: (about.mtime(), about.mtime_nsec()) }
    }
}

/// One file, as one look found it.
#[derive(Clone)]
pub(super) struct Sighting {
    pub path: PathBuf,
    /// The file that it was rotated out of, or its own path.
    pub family: PathBuf,
    /// Whether the followed path matches it, rather than only its family.
    pub is_matched: bool,
    pub stamp: Stamp,
    pub packing: Packing,
    /// The start of its text.
    pub head: Vec<u8>,
}

/// Whether an error only shows that the file has changed since it was seen, or is still being compressed.
pub(super) fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof | ErrorKind::WouldBlock)
        || is_truncation(error)
}

impl Sighting {
    pub fn is_rotated(&self) -> bool {
        self.path != self.family
    }

    /// Whether only its inode led to it.
    pub fn is_stranger(&self) -> bool {
        self.family.as_os_str().is_empty()
    }

    /// Fails as `NotFound` if another file has taken its name.
    pub fn open(&self) -> io::Result<Arc<File>> {
        let file = File::open(&self.path)?;
        if file.metadata()?.ino() == self.stamp.inode { Ok(Arc::new(file)) } else { Err(ErrorKind::NotFound.into()) }
    }

    pub fn text_from(&self, file: &Arc<File>, offset: u64) -> io::Result<Text> {
        self.packing.text_from(offset, |at| Growing::new(Arc::clone(file), at, self.packing.gzip))
    }

    /// Up to `most` bytes of its text.
    pub fn start(&self, most: u64) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        match self.open().and_then(|file| self.text_from(&file, 0)?.take(most).read_to_end(&mut start)) {
            Err(error) if !is_passing(&error) => Err(named(&self.path, &error)),
            _ => Ok(start),
        }
    }

    /// Whether it has the text that came before this place.
    pub fn leads_to(&self, place: Place) -> io::Result<bool> {
        match self.open().and_then(|file| Feed::resume(place, &mut self.text_from(&file, place.tail_start())?)) {
            Err(error) if !is_passing(&error) => Err(named(&self.path, &error)),
            resumed => Ok(matches!(resumed, Ok(Some(_)))),
        }
    }
}

fn named(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}

pub(super) struct Watch {
    pattern: String,
    encoding: Option<&'static Encoding>,
    /// What the last look read, so that an unchanged file is not opened again.
    heads: HashMap<Stamp, (Packing, Vec<u8>)>,
}

impl Watch {
    /// A relative path starts at `folder`.
    pub fn new(folder: &Path, path: &str, encoding: Option<&'static Encoding>) -> Self {
        let is_literal = folder.join(path).is_file() || Pattern::new(path).is_err();
        let path = if is_literal { Pattern::escape(path) } else { path.to_owned() };
        let pattern: PathBuf = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(path).components().collect();
        Self { pattern: pattern.to_string_lossy().into_owned(), encoding, heads: HashMap::new() }
    }

    fn glob(&self, suffix: &str) -> BTreeSet<PathBuf> {
        glob::glob_with(&format!("{}{suffix}", self.pattern), GLOBBING).into_iter().flatten().flatten().collect()
    }

    /// `sought` are the last path and the inode of each file that is known, which is found under any name in its
    /// folder. Those that may be the originals of others come first.
    pub fn look<'k>(&mut self, sought: impl Iterator<Item = (&'k Path, u64)>) -> io::Result<Vec<Sighting>> {
        let (matched, pattern) = (self.glob(""), Pattern::new(&self.pattern).map_err(io::Error::other)?);
        let mut sightings = Vec::new();
        for path in matched.union(&self.glob("[._-]*")) {
            let is_matched = matched.contains(path);
            let is_family =
                |base: &PathBuf| matched.contains(base) || !is_matched && pattern.matches_path_with(base, GLOBBING);
            if let Some(family) = bases(path).find(is_family).or(is_matched.then(|| path.clone())) {
                sightings.extend(self.sight(path.clone(), family, is_matched)?);
            }
        }
        let mut inodes: BTreeSet<_> = sightings.iter().map(|sighting| sighting.stamp.inode).collect();
        for (last_path, inode) in sought.filter(|(_, inode)| inodes.insert(*inode)) {
            let mut entries = last_path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
            if let Some(entry) = entries.find(|entry| entry.ino() == inode) {
                sightings.extend(self.sight(entry.path(), PathBuf::new(), false)?);
            }
        }
        sightings.sort_by_key(|sighting| (sighting.is_rotated(), sighting.packing.gzip));
        // A link such as `current.log` is not a second file.
        let mut seen = BTreeSet::new();
        sightings.retain(|sighting| seen.insert(sighting.stamp.inode));
        self.heads = sightings.iter().map(|seen| (seen.stamp, (seen.packing, seen.head.clone()))).collect();
        Ok(sightings)
    }

    fn sight(&self, path: PathBuf, family: PathBuf, is_matched: bool) -> io::Result<Option<Sighting>> {
        let Some(stamp) = path.metadata().ok().filter(Metadata::is_file).as_ref().map(Stamp::of) else {
            return Ok(None);
        };
        let mut sighting = Sighting { path, family, is_matched, stamp, packing: Packing::default(), head: Vec::new() };
        if let Some(read_before) = self.heads.get(&stamp) {
            (sighting.packing, sighting.head) = read_before.clone();
            return Ok(Some(sighting));
        }
        sighting.packing = match sighting.open().and_then(|file| Packing::of_file(&file, self.encoding)) {
            Ok(packing) => packing,
            Err(error) if is_passing(&error) => return Ok(None),
            Err(error) => return Err(named(&sighting.path, &error)),
        };
        sighting.head = sighting.start(HEAD_BYTES)?;
        Ok(Some(sighting).filter(|sighting| sighting.open().is_ok()))
    }
}

/// The names that this one could have been rotated from, shortest first: `app.log` for `app.log.1`,
/// `app.log-20300131.gz` or `app.log.gz`.
fn bases(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let unzipped = name.strip_suffix(".gz").unwrap_or(&name).to_owned();
    let is_number = |suffix: &str| {
        suffix.starts_with(|c: char| c.is_ascii_digit())
            && suffix.bytes().all(|c| c.is_ascii_digit() || b"._-T".contains(&c))
    };
    let numbered = unzipped.match_indices(['.', '_', '-']).filter(|(at, _)| is_number(&unzipped[at + 1..]));
    let mut names: Vec<_> = numbered.map(|(at, _)| unzipped[..at].to_owned()).collect();
    names.extend((unzipped != name).then_some(unzipped));
    names.into_iter().map(|name| path.with_file_name(name))
}
