//! What the options say about the text of every input file.

use encoding_rs::Encoding;
use gale_dataplane::Result;

use super::outlet::Outlet;
use crate::records::{Decoder, Format, Malformed, Record};

/// Leaves room for the record in a tuple, and on the stream `errors`.
pub(super) const LONGEST_RECORD: usize = 60 << 20;
/// How much of a record that is too long goes to `errors`.
pub(super) const SAMPLE_BYTES: usize = 1024;
pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) fn too_long() -> Malformed {
    Malformed(format!("it is longer than {} MiB", LONGEST_RECORD >> 20))
}

pub(super) struct Layout {
    pub format: Format,
    pub decoder: Decoder,
    pub encoding: Option<&'static Encoding>,
    /// For CSV. If there is none, the header shows it.
    pub delimiter: Option<u8>,
    pub has_header: bool,
}

impl Layout {
    /// Emits a line of `lines` or `jsonl`, and says whether it held a record.
    #[inline]
    pub fn emit_line(&mut self, line: &str, outlet: &mut impl Outlet) -> Result<bool, Malformed> {
        if self.format == Format::Jsonl && line.trim_start().is_empty() {
            return Ok(false);
        }
        let mut record = Record::default();
        self.decoder.decode_text(line, &mut record)?;
        outlet.emit(&record);
        Ok(true)
    }
}

#[cfg(test)]
impl Layout {
    pub fn of(format: Format, fields: &[&str]) -> Self {
        let decoder = Decoder::new(format, &fields.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
        Self { format, decoder, encoding: None, delimiter: None, has_header: true }
    }
}
