//! A topology's files as its workers find them: unpacked once, checked at each start, and mended from their blobs.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use gale_raft::state::{Blob, Submission};
use gale_wire::frame;
use serde::{Deserialize, Serialize};

use super::space::writing;
use super::{archive, fetch};
use crate::server::folders::unless_missing;
use crate::server::{Node, blocking};

/// What was unpacked.
#[derive(Serialize, Deserialize)]
struct Listing {
    /// The archive's hash.
    archive: [u8; 32],
    entries: Vec<(PathBuf, Content)>,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Content {
    Folder,
    Link(PathBuf),
    File { size: u64, crc: u32 },
}

/// Sees that `files` holds the submission's resources and that `binary` is its binary, if it has one.
///
/// Other workers may be running there, so only what differs is replaced, a whole file at a time.
pub async fn provide(node: &Node, submission: &Submission, files: &Path, binary: &Path) -> io::Result<()> {
    let _turn = node.blobs.turns.take(files).await;
    tokio::fs::create_dir_all(files).await.map_err(writing(files))?;
    if let Some(blob) = &submission.resources {
        provide_resources(node, blob, files).await?;
    }
    if let Some(blob) = &submission.binary {
        let (source, binary) = (fetch(node, blob).await?, binary.to_owned());
        blocking(move || link(&source, &binary).map_err(writing(&binary))).await?;
    }
    Ok(())
}

async fn provide_resources(node: &Node, blob: &Blob, files: &Path) -> io::Result<()> {
    let (hash, folder) = (blob.hash, files.to_owned());
    if blocking(move || Ok(is_intact(hash, &folder))).await? {
        return Ok(());
    }
    let (archive, files) = (fetch(node, blob).await?, files.to_owned());
    blocking(move || {
        let staging = files.with_added_extension("new");
        let mended = mend(&archive, hash, &staging, &files).map_err(writing(&files));
        mended.and(unless_missing(fs::remove_dir_all(staging)))
    })
    .await
}

/// A repaired blob is another file, so the link is always made anew.
fn link(source: &Path, binary: &Path) -> io::Result<()> {
    let fresh = binary.with_added_extension("new");
    binary.parent().map_or(Ok(()), fs::create_dir_all)?;
    unless_missing(fs::remove_file(&fresh))?;
    fs::hard_link(source, &fresh)?;
    fs::rename(&fresh, binary)?;
    // Renaming does nothing if both are the same file already.
    unless_missing(fs::remove_file(&fresh))
}

fn listing_of(files: &Path) -> PathBuf {
    files.with_added_extension("list")
}

/// Nothing here is synced: after a power cut, whatever did not reach the disk fails this check.
fn is_intact(archive: [u8; 32], files: &Path) -> bool {
    let listing = fs::read(listing_of(files)).ok().and_then(|bytes| frame::decode::<Listing>(&bytes).ok());
    listing.is_some_and(|listing| {
        listing.archive == archive && listing.entries.iter().all(|(path, content)| content.is_at(&files.join(path)))
    })
}

fn mend(archive: &Path, hash: [u8; 32], staging: &Path, files: &Path) -> io::Result<()> {
    unless_missing(fs::remove_dir_all(staging))?;
    fs::create_dir(staging)?;
    archive::unpack(archive, staging)?;
    let found = walkdir::WalkDir::new(staging).min_depth(1).into_iter().collect::<Result<Vec<_>, _>>()?;
    let mut entries = Vec::new();
    for sound in found.iter().map(walkdir::DirEntry::path) {
        let (content, path) = (Content::of(sound)?, sound.strip_prefix(staging).map_err(io::Error::other)?);
        let place = files.join(path);
        if !content.is_at(&place) {
            content.put(sound, &place)?;
        }
        entries.push((path.to_owned(), content));
    }
    // A listing that cannot be encoded, for a name that is not UTF-8, only means unpacking at each start.
    fs::write(listing_of(files), frame::encode(&Listing { archive: hash, entries }).unwrap_or_default())
}

impl Content {
    fn of(path: &Path) -> io::Result<Self> {
        match fs::symlink_metadata(path)?.file_type() {
            kind if kind.is_dir() => Ok(Self::Folder),
            kind if kind.is_file() => {
                let mut sum = flate2::CrcWriter::new(io::sink());
                let size = io::copy(&mut io::BufReader::with_capacity(256 << 10, File::open(path)?), &mut sum)?;
                Ok(Self::File { size, crc: sum.crc().sum() })
            }
            _ => fs::read_link(path).map(Self::Link),
        }
    }

    fn is_at(&self, path: &Path) -> bool {
        Self::of(path).is_ok_and(|found| found == *self)
    }

    fn put(&self, sound: &Path, place: &Path) -> io::Result<()> {
        if let Ok(other) = fs::symlink_metadata(place) {
            tracing::warn!("{} is not as it was submitted, and is unpacked again", place.display());
            if other.is_dir() {
                fs::remove_dir_all(place)?;
            } else if *self == Self::Folder {
                fs::remove_file(place)?;
            }
        }
        if *self == Self::Folder { fs::create_dir(place) } else { fs::rename(sound, place) }
    }
}
