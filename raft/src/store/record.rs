//! Stored values: the format version, a CRC-32 of all else, then bincode. Integers in the header are big-endian.

use std::path::Path;
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sync;
use crate::FatalError;

/// Raise it when any stored type changes, other than by a new last variant.
pub(crate) const FORMAT_VERSION: u16 = 2;

const HEADER_BYTES: usize = 6;

/// Far past any real snapshot. The checksum has passed by the time that this matters.
pub(crate) const MAX_BYTES: usize = 1 << 31;

pub(crate) fn seal(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; HEADER_BYTES];
    bincode::serde::encode_into_std_write(value, &mut bytes, bincode::config::standard()).map_err(io::Error::other)?;
    let checksum = checksum(FORMAT_VERSION, &bytes[HEADER_BYTES..]);
    bytes[..2].copy_from_slice(&FORMAT_VERSION.to_be_bytes());
    bytes[2..HEADER_BYTES].copy_from_slice(&checksum);
    Ok(bytes)
}

/// It covers the version, so that damage is not taken for another format.
fn checksum(version: u16, body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&version.to_be_bytes());
    hasher.update(body);
    hasher.finalize().to_be_bytes()
}

/// `path` is the name to blame.
pub(crate) fn unseal<T: DeserializeOwned>(bytes: &[u8], path: &Path) -> Result<T, FatalError> {
    let Some((&[high, low, ref stated @ ..], body)) = bytes.split_first_chunk::<HEADER_BYTES>() else {
        return Err(FatalError::corrupt(path, "a record is cut short"));
    };
    let found = u16::from_be_bytes([high, low]);
    if checksum(found, body) != *stated {
        return Err(FatalError::corrupt(path, "a checksum does not match"));
    }
    if found != FORMAT_VERSION {
        return Err(FatalError::Format { path: path.to_owned(), found });
    }
    match bincode::serde::decode_from_slice(body, bincode::config::standard().with_limit::<MAX_BYTES>()) {
        Ok((value, used)) if used == body.len() => Ok(value),
        Ok(_) => Err(FatalError::corrupt(path, "a record is too long")),
        Err(error) => Err(FatalError::corrupt(path, error)),
    }
}

/// The length of a value's encoding, without making it.
pub(crate) fn size(value: &impl Serialize) -> usize {
    let mut counter = bincode::enc::write::SizeWriter::default();
    let counted = bincode::serde::encode_into_writer(value, &mut counter, bincode::config::standard());
    counted.map_or(usize::MAX, |()| counter.bytes_written)
}

/// Reads a file of one record, if it exists.
pub(super) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, FatalError> {
    match fs::read(path) {
        Ok(bytes) => unseal(&bytes, path).map(Some),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(FatalError::disk(path, error)),
    }
}

/// Replaces a file of one record, durably and all at once.
pub(super) fn save(path: &Path, value: &impl Serialize) -> Result<(), FatalError> {
    #[cfg(feature = "simulation")]
    if let Some(disk) = path.parent().and_then(super::simulated::Disk::at) {
        return disk.save(path, value);
    }
    let draft = path.with_extension("draft");
    seal(value).and_then(|bytes| fs::write(&draft, bytes)).map_err(|error| FatalError::disk(&draft, error))?;
    sync(&draft)?;
    fs::rename(&draft, path).map_err(|error| FatalError::disk(path, error))?;
    path.parent().map_or(Ok(()), sync)
}
