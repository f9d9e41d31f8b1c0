//! One worker's share of a checkpoint, as it is stored.
//!
//! ```text
//! blob: "GALE", format: u16, length: u32, the sections' headers as JSON, their segments, CRC-32 of all that
//! ```

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use gale_wire::report::TaskReport;
use serde::{Deserialize, Serialize};

use crate::state::Kind;

const MAGIC: &[u8; 4] = b"GALE";
const FORMAT: u16 = 1;

/// Why a checkpoint cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    /// Its bytes are not as they were written.
    #[error("the checkpoint is damaged: {0}")]
    Damaged(String),
    /// A later version wrote it.
    #[error("the checkpoint has format {0}, and this version of Gale reads format {FORMAT}")]
    Format(u16),
}

/// What one task saved.
#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub header: Header,
    /// One for each of the header's states.
    pub segments: Vec<Bytes>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Header {
    pub component: String,
    pub task_index: u32,
    pub task_count: u32,
    /// Whether a bolt has emitted its final results, or a spout has said that its input is complete.
    pub finished: bool,
    pub watermark: Option<i64>,
    pub figures: TaskReport,
    pub states: Vec<(String, Kind)>,
    /// The key's fields, for each keyed state.
    #[serde(default)]
    pub keys: BTreeMap<String, Vec<String>>,
}

/// The blob's pieces in order, so that large segments are not copied.
pub(crate) fn encode(sections: Vec<Section>) -> Result<Vec<Bytes>, serde_json::Error> {
    let lengths = |section: &Section| section.segments.iter().map(Bytes::len).collect::<Vec<_>>();
    let index =
        serde_json::to_vec(&sections.iter().map(|section| (&section.header, lengths(section))).collect::<Vec<_>>())?;
    let head = [MAGIC, &FORMAT.to_le_bytes()[..], &(index.len() as u32).to_le_bytes(), &index].concat();
    let mut pieces = vec![Bytes::from(head)];
    pieces.extend(sections.into_iter().flat_map(|section| section.segments));
    let mut checksum = crc32fast::Hasher::new();
    pieces.iter().for_each(|piece| checksum.update(piece));
    pieces.push(Bytes::copy_from_slice(&checksum.finalize().to_le_bytes()));
    Ok(pieces)
}

pub(crate) fn decode(mut blob: Bytes) -> Result<Vec<Section>, BlobError> {
    let damaged = |why: &str| BlobError::Damaged(why.to_owned());
    let is_whole = blob.split_last_chunk().is_some_and(|(body, sum)| {
        body.starts_with(MAGIC) && body.len() >= 10 && crc32fast::hash(body) == u32::from_le_bytes(*sum)
    });
    if !is_whole {
        return Err(damaged("its checksum does not match"));
    }
    blob.advance(MAGIC.len());
    let (format, index_length) = (blob.get_u16_le(), blob.get_u32_le() as usize);
    if format != FORMAT {
        return Err(BlobError::Format(format));
    }
    let mut take =
        |length: usize| (length <= blob.len()).then(|| blob.split_to(length)).ok_or_else(|| damaged("it is cut short"));
    let index: Vec<(Header, Vec<usize>)> =
        serde_json::from_slice(&take(index_length)?).map_err(|error| damaged(&error.to_string()))?;
    let sections = index.into_iter().map(|(header, lengths)| match lengths.len() == header.states.len() {
        true => Ok(Section { header, segments: lengths.into_iter().map(&mut take).collect::<Result<_, _>>()? }),
        false => Err(damaged("its index does not add up")),
    });
    sections.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_comes_back_whole_or_is_refused() {
        let header =
            Header { component: "count".into(), states: vec![("counts".into(), Kind::Keyed)], ..Header::default() };
        let whole = encode(vec![Section { header, segments: vec![Bytes::from_static(b"entries")] }]).unwrap().concat();
        let sections = decode(whole.clone().into()).unwrap();
        assert_eq!((&*sections[0].header.component, &*sections[0].segments[0]), ("count", &b"entries"[..]));
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 4;
            assert!(decode(flipped.into()).is_err());
            assert!(decode(whole[..at].to_vec().into()).is_err());
        }
    }
}
