//! The savepoint file: a [`Parcel`] whose manifest is JSON.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use gale_raft::state::{Checkpoint, Facts, Piece};
use serde::{Deserialize, Serialize};

use super::{Flaw, Parcel};

const PARCEL: Parcel = Parcel {
    magic: b"gale-savepoint",
    version: 1,
    max_manifest_bytes: 32 << 20,
    advice: "it is not a savepoint; `gale savepoint NAME` writes one",
};

/// A savepoint whose checksums hold.
#[derive(Debug)]
pub struct Savepoint {
    /// What it holds.
    pub checkpoint: Checkpoint,
    /// Where its first blob starts.
    pub(in crate::server) offset: u64,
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
    PARCEL.head(&manifest)
}

/// Whether a file starts as a savepoint does.
pub fn is_savepoint(path: &Path) -> bool {
    PARCEL.recognises(path)
}

/// Reads a whole file and checks all of it.
pub fn verify(path: &Path) -> Result<Savepoint, Flaw> {
    read(&mut BufReader::new(File::open(path)?))
}

fn read(file: &mut impl Read) -> Result<Savepoint, Flaw> {
    let (text, offset) = PARCEL.read_head(file)?;
    let Manifest { checkpoint: number, at_millis, stateful, commits, chains } =
        serde_json::from_slice(&text).map_err(|_| Flaw::Damaged("its manifest cannot be read"))?;
    let piece = |entry: &Entry| Piece { hash: entry.sha256, size: entry.bytes };
    let chains = chains.iter().map(|chain| chain.iter().map(piece).collect()).collect();
    let facts = Facts { number, stateful, at_millis, ..Default::default() };
    let checkpoint = Checkpoint { facts, chains, commits, ..Checkpoint::default() };
    Parcel::check_blobs(file, checkpoint.pieces())?;
    Ok(Savepoint { checkpoint, offset })
}

#[cfg(test)]
mod tests {
    use ring::digest::{SHA256, digest};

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
