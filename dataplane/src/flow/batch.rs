//! The bytes that travel on a lane.
//!
//! A batch is a series of runs. A run's tuples share a stream and their anchors, and are acked as one edge
//! of their trees, so tracking costs nothing for each further tuple made from the same input.
//!
//! ```text
//! run:   0xff, stream: u16, edge: u64, roots: u32, root: u64 ..., tuple ...
//! tuple: length: u8 (or 0xfe, length: u32), value ...
//! ```

use crate::Row;
use crate::ack::Root;
use crate::tuple::{check_values, is_short_ascii, write_single, write_value};

/// The most bytes in one encoded tuple.
pub const MAX_TUPLE_BYTES: usize = 64 << 20;

const RUN: u8 = 0xff;
const LONG_TUPLE: u8 = 0xfe;
const RUN_HEADER: usize = 15;

/// A run's header.
pub(crate) struct Run<'a> {
    pub stream: usize,
    pub edge: u64,
    roots: &'a [[u8; 8]],
    /// Where its first tuple is.
    pub body: usize,
}

impl Run<'_> {
    #[inline]
    pub fn roots(&self) -> impl ExactSizeIterator<Item = Root> {
        self.roots.iter().map(|bytes| Root(u64::from_le_bytes(*bytes)))
    }
}

#[inline]
pub(crate) fn write_run(batch: &mut Vec<u8>, stream: usize, edge: u64, roots: &[Root]) {
    let mut header = [RUN; RUN_HEADER];
    header[1..3].copy_from_slice(&(stream as u16).to_le_bytes());
    header[3..11].copy_from_slice(&edge.to_le_bytes());
    header[11..].copy_from_slice(&(roots.len() as u32).to_le_bytes());
    batch.extend_from_slice(&header);
    for root in roots {
        batch.extend_from_slice(&root.0.to_le_bytes());
    }
}

/// Appends a tuple, or leaves the batch as it was and returns false if the tuple is too large.
#[inline(always)]
pub(crate) fn write_tuple(batch: &mut Vec<u8>, row: &(impl Row + ?Sized)) -> bool {
    if row.arity() == 1 && row.at(0).is_some_and(|value| write_single(batch, value)) {
        return true;
    }
    let start = batch.len();
    batch.push(0);
    row.fields().for_each(|value| write_value(batch, value));
    let length = batch.len() - start - 1;
    if length < usize::from(LONG_TUPLE) {
        batch[start] = length as u8;
        return true;
    }
    widen_length(batch, start, length)
}

#[cold]
fn widen_length(batch: &mut Vec<u8>, start: usize, length: usize) -> bool {
    if length > MAX_TUPLE_BYTES {
        batch.truncate(start);
        return false;
    }
    batch[start] = LONG_TUPLE;
    batch.splice(start + 1..start + 1, (length as u32).to_le_bytes());
    true
}

/// The run that starts at `at`, or `None` at the batch's end.
#[inline(always)]
pub(crate) fn read_run(batch: &[u8], at: usize) -> Option<Run<'_>> {
    let (&[first, s0, s1, ref edge @ .., r0, r1, r2, r3], rest) = batch.get(at..)?.split_first_chunk::<RUN_HEADER>()?;
    let roots = rest.as_chunks().0.get(..u32::from_le_bytes([r0, r1, r2, r3]) as usize)?;
    let stream = u16::from_le_bytes([s0, s1]).into();
    let body = at + RUN_HEADER + 8 * roots.len();
    (first == RUN).then_some(Run { stream, edge: u64::from_le_bytes(*edge), roots, body })
}

/// Where the values of the tuple at `at` start and how long they are, or `None` at the run's end.
#[inline(always)]
pub(crate) fn read_tuple(batch: &[u8], at: usize) -> Option<(usize, usize)> {
    match *batch.get(at)? {
        length @ ..LONG_TUPLE => Some((at + 1, length.into())),
        LONG_TUPLE => Some((at + 5, u32::from_le_bytes(*batch.get(at + 1..)?.first_chunk()?) as usize)),
        RUN => None,
    }
}

/// Whether a batch from another process is well formed, with sound values.
pub(crate) fn check(batch: &[u8]) -> bool {
    let mut at = 0;
    while let Some(run) = read_run(batch, at) {
        at = run.body;
        while let Some((start, length)) = read_tuple(batch, at) {
            at = start + length;
            if !is_short_ascii(&batch[start..], length) && !batch.get(start..at).is_some_and(check_values) {
                return false;
            }
        }
    }
    at == batch.len()
}
