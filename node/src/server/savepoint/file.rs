//! The savepoint file.
//!
//! It holds [`MAGIC`], the format's version (2 bytes), the manifest's length (4 bytes), the manifest as JSON, its
//! SHA-256, and then every blob that the manifest lists with its own SHA-256. Integers are big-endian.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use gale_raft::state::{Checkpoint, Facts, Piece};
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use serde::{Deserialize, Serialize};

use crate::server::blobs;

const MAGIC: &[u8; 14] = b"gale-savepoint";
const VERSION: u16 = 1;
const MAX_MANIFEST_BYTES: u32 = 32 << 20;

/// Why a file cannot be started from.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    /// It is some other kind of file.
    #[error("it is not a savepoint; `gale savepoint NAME` writes one")]
    Foreign,
    /// Another version of Gale wrote it.
    #[error("it has format {0} and this build reads {VERSION}; use the version of Gale that wrote it")]
    Version(u16),
    /// It is not as it was written.
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    /// It cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A savepoint whose checksums hold.
#[derive(Debug)]
pub struct Savepoint {
    /// What it holds.
    pub checkpoint: Checkpoint,
    /// Where its first blob starts.
    pub(super) offset: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    checkpoint: u64,
    at_millis: u64,
    stateful: BTreeSet<String>,
    commits: bool,
    chains: Vec<Vec<Entry>>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(with = "hex")]
    sha256: [u8; 32],
    bytes: u64,
}

/// All that comes before the blobs.
pub(super) fn head(checkpoint: &Checkpoint) -> io::Result<Vec<u8>> {
    let entry = |piece: &Piece| Entry { sha256: piece.hash, bytes: piece.size };
    let manifest = serde_json::to_vec(&Manifest {
        checkpoint: checkpoint.facts.number,
        at_millis: checkpoint.facts.at_millis,
        stateful: checkpoint.facts.stateful.clone(),
        commits: checkpoint.commits,
        chains: checkpoint.chains.iter().map(|chain| chain.iter().map(entry).collect()).collect(),
    })?;
    let length = u32::try_from(manifest.len()).map_err(io::Error::other)?.to_be_bytes();
    Ok([MAGIC, &VERSION.to_be_bytes()[..], &length, &manifest, digest(&SHA256, &manifest).as_ref()].concat())
}

/// Whether a file starts as a savepoint does.
pub fn is_savepoint(path: &Path) -> bool {
    File::open(path).is_ok_and(|mut file| take(&mut file, MAGIC.len()).is_ok_and(|start| start == MAGIC))
}

/// Reads a whole file and checks all of it.
pub fn verify(path: &Path) -> Result<Savepoint, Flaw> {
    read(&mut BufReader::new(File::open(path)?))
}

fn read(file: &mut impl Read) -> Result<Savepoint, Flaw> {
    match take(file, MAGIC.len()) {
        Ok(start) if start == MAGIC => {}
        Err(Flaw::Io(error)) => return Err(error.into()),
        _ => return Err(Flaw::Foreign),
    }
    let number = |bytes: Vec<u8>| bytes.into_iter().fold(0, |number, byte| number << 8 | u32::from(byte));
    let version = number(take(file, size_of::<u16>())?) as u16;
    if version != VERSION {
        return Err(Flaw::Version(version));
    }
    let length = number(take(file, size_of::<u32>())?).min(MAX_MANIFEST_BYTES) as usize;
    let text = take(file, length)?;
    if take(file, SHA256_OUTPUT_LEN)? != digest(&SHA256, &text).as_ref() {
        return Err(Flaw::Damaged("the checksum of its manifest does not match"));
    }
    let Manifest { checkpoint: number, at_millis, stateful, commits, chains } =
        serde_json::from_slice(&text).map_err(|_| Flaw::Damaged("its manifest cannot be read"))?;
    let piece = |entry: &Entry| Piece { hash: entry.sha256, size: entry.bytes };
    let chains = chains.iter().map(|chain| chain.iter().map(piece).collect()).collect();
    let facts = Facts { number, stateful, at_millis, ..Default::default() };
    let checkpoint = Checkpoint { facts, chains, commits, ..Checkpoint::default() };
    for piece in checkpoint.pieces() {
        if !blobs::is_next(file, piece)? {
            return Err(Flaw::Damaged("its state is cut short or does not match its checksum"));
        }
    }
    if file.read(&mut [0])? > 0 {
        return Err(Flaw::Damaged("something follows its end"));
    }
    let offset = MAGIC.len() + size_of::<u16>() + size_of::<u32>() + length + SHA256_OUTPUT_LEN;
    Ok(Savepoint { checkpoint, offset: offset as u64 })
}

fn take(file: &mut impl Read, length: usize) -> Result<Vec<u8>, Flaw> {
    let mut bytes = Vec::new();
    file.take(length as u64).read_to_end(&mut bytes)?;
    if bytes.len() < length { Err(Flaw::Damaged("it is cut short")) } else { Ok(bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example() -> (Checkpoint, Vec<u8>) {
        let piece = |bytes: &[u8]| Piece {
            hash: digest(&SHA256, bytes).as_ref().try_into().unwrap(),
            size: bytes.len() as u64,
        };
        let facts = Facts { number: 7, stateful: ["count".into()].into(), at_millis: 9, ..Default::default() };
        let chains = vec![vec![piece(b"full"), piece(b"")], vec![piece(b"other")]];
        let checkpoint = Checkpoint { facts, chains, commits: true, ..Checkpoint::default() };
        let bytes = [&head(&checkpoint).unwrap()[..], b"fullother"].concat();
        (checkpoint, bytes)
    }

    #[test]
    fn what_is_written_is_read() {
        let (checkpoint, bytes) = example();
        let savepoint = read(&mut &bytes[..]).unwrap();
        assert_eq!((savepoint.checkpoint, &bytes[savepoint.offset as usize..]), (checkpoint, &b"fullother"[..]));
        assert!(bytes.starts_with(b"gale-savepoint\x00\x01"));
    }

    #[test]
    fn any_changed_missing_or_added_byte_is_noticed() {
        let (_, bytes) = example();
        for index in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[index] ^= 1;
            assert!(read(&mut &changed[..]).is_err() && read(&mut &bytes[..index]).is_err(), "byte {index}");
        }
        assert!(matches!(read(&mut &[&bytes[..], b"\n"].concat()[..]), Err(Flaw::Damaged(_))));
    }
}
