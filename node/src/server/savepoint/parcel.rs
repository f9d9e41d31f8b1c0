//! A file that carries blobs out of a cluster, with a manifest that says what they are.
//!
//! It holds its kind's magic bytes, the format's version (2 bytes), the manifest's length (4 bytes), the manifest, its
//! SHA-256, and then every blob that the manifest lists with its own SHA-256. Integers are big-endian.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use gale_raft::state::Piece;
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

use crate::server::blobs;

/// Why a file cannot be started from.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    /// It is some other kind of file.
    #[error("{0}")]
    Foreign(&'static str),
    /// Another version of Gale wrote it.
    #[error("it has format {0}, which this build does not read; use the version of Gale that wrote it")]
    Version(u16),
    /// It is not as it was written.
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    /// It cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One kind of such files.
pub struct Parcel {
    pub magic: &'static [u8],
    pub version: u16,
    pub max_manifest_bytes: u32,
    /// What to say about a file of another kind.
    pub advice: &'static str,
}

impl Parcel {
    /// All that comes before the blobs.
    pub fn head(&self, manifest: &[u8]) -> io::Result<Vec<u8>> {
        let length = u32::try_from(manifest.len()).ok().filter(|length| *length <= self.max_manifest_bytes);
        let length = length.ok_or(io::ErrorKind::FileTooLarge)?.to_be_bytes();
        Ok([self.magic, &self.version.to_be_bytes(), &length, manifest, digest(&SHA256, manifest).as_ref()].concat())
    }

    /// Whether a file starts as this kind does.
    pub fn recognises(&self, path: &Path) -> bool {
        File::open(path).is_ok_and(|mut file| take(&mut file, self.magic.len()).is_ok_and(|start| start == self.magic))
    }

    /// The checked manifest, and where the first blob starts.
    pub fn read_head(&self, file: &mut impl Read) -> Result<(Vec<u8>, u64), Flaw> {
        match take(file, self.magic.len()) {
            Ok(start) if start == self.magic => {}
            Err(Flaw::Io(error)) => return Err(error.into()),
            _ => return Err(Flaw::Foreign(self.advice)),
        }
        let number = |bytes: Vec<u8>| bytes.into_iter().fold(0, |number, byte| number << 8 | u32::from(byte));
        let version = number(take(file, size_of::<u16>())?) as u16;
        if version != self.version {
            return Err(Flaw::Version(version));
        }
        let length = number(take(file, size_of::<u32>())?).min(self.max_manifest_bytes) as usize;
        let manifest = take(file, length)?;
        if take(file, SHA256_OUTPUT_LEN)? != digest(&SHA256, &manifest).as_ref() {
            return Err(Flaw::Damaged("the checksum of its manifest does not match"));
        }
        let offset = self.magic.len() + size_of::<u16>() + size_of::<u32>() + length + SHA256_OUTPUT_LEN;
        Ok((manifest, offset as u64))
    }

    /// Checks that the rest of a file is these blobs and nothing else.
    pub fn check_blobs(file: &mut impl Read, pieces: impl IntoIterator<Item = Piece>) -> Result<(), Flaw> {
        for piece in pieces {
            if !blobs::is_next(file, piece)? {
                return Err(Flaw::Damaged("its state is cut short or does not match its checksum"));
            }
        }
        if file.read(&mut [0])? > 0 { Err(Flaw::Damaged("something follows its end")) } else { Ok(()) }
    }
}

fn take(file: &mut impl Read, length: usize) -> Result<Vec<u8>, Flaw> {
    let mut bytes = Vec::new();
    file.take(length as u64).read_to_end(&mut bytes)?;
    if bytes.len() < length { Err(Flaw::Damaged("it is cut short")) } else { Ok(bytes) }
}
