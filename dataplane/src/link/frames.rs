//! The frames on a link, after its hello has settled the protocol version.
//!
//! ```text
//! frame: kind: u8, lane: u32, length: u32, payload
//! ```

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::MAX_TUPLE_BYTES;

/// Room for the largest tuple, its anchors, and the batch that it was added to.
const MOST_PAYLOAD: usize = 2 * MAX_TUPLE_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A batch, as it lies in memory.
    Batch,
    /// An encoded marker.
    Marker,
    /// Three words: the messages and bytes consumed since the connection began, and the window.
    Credit,
    /// Pairs of words: a root and its edges.
    Acks,
    /// An encoded notice.
    Notice,
    /// Shows that the link is alive. One word: 1 if another link of the sender is down, else 0.
    Alive,
}

const KINDS: [Kind; 6] = [Kind::Batch, Kind::Marker, Kind::Credit, Kind::Acks, Kind::Notice, Kind::Alive];

pub(super) struct Header {
    pub kind: Kind,
    pub lane: usize,
    length: usize,
}

pub(super) fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the other worker sent {what}"))
}

pub(super) async fn write(
    out: &mut (impl AsyncWrite + Unpin),
    kind: Kind,
    lane: usize,
    payload: &[u8],
) -> io::Result<()> {
    let mut header = [kind as u8; 9];
    header[1..5].copy_from_slice(&(lane as u32).to_le_bytes());
    header[5..].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    out.write_all(&header).await?;
    out.write_all(payload).await
}

pub(super) async fn read_header(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Header> {
    let kind = *KINDS.get(usize::from(input.read_u8().await?)).ok_or_else(|| malformed("an unknown kind of frame"))?;
    let (lane, length) = (input.read_u32_le().await? as usize, input.read_u32_le().await? as usize);
    if length > MOST_PAYLOAD { Err(malformed("an oversized frame")) } else { Ok(Header { kind, lane, length }) }
}

/// Reads the payload into `buffer`, calling `alive` whenever some of it arrives.
pub(super) async fn read_payload(
    input: &mut (impl AsyncRead + Unpin),
    header: &Header,
    buffer: &mut Vec<u8>,
    alive: impl Fn(),
) -> io::Result<()> {
    buffer.clear();
    buffer.reserve(header.length);
    let mut payload = input.take(header.length as u64);
    while buffer.len() < header.length {
        if payload.read_buf(buffer).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        alive();
    }
    Ok(())
}

pub(super) fn pack_words(words: impl IntoIterator<Item = u64>, bytes: &mut Vec<u8>) -> &[u8] {
    bytes.clear();
    words.into_iter().for_each(|word| bytes.extend_from_slice(&word.to_le_bytes()));
    bytes
}

/// The payload as groups of `N` words.
pub(super) fn words<const N: usize>(payload: &[u8]) -> impl Iterator<Item = [u64; N]> {
    payload.as_chunks::<8>().0.as_chunks::<N>().0.iter().map(|group| group.map(u64::from_le_bytes))
}
