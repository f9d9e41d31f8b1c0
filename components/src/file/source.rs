//! A file's bytes as UTF-8 text, whether it is compressed or in another encoding.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// What has to be undone to get a file's text.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Packing {
    pub gzip: bool,
    /// `None` for UTF-8.
    encoding: Option<&'static Encoding>,
}

impl Packing {
    /// `start` is the file's first bytes, and `encoding` what the options say.
    pub fn of(start: &[u8], encoding: Option<&'static Encoding>) -> Self {
        let encoding = Encoding::for_bom(start).map(|(marked, _)| marked).or(encoding);
        Self { gzip: start.starts_with(&[0x1f, 0x8b]), encoding: encoding.filter(|it| *it != encoding_rs::UTF_8) }
    }

    pub fn of_file(file: &File, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let mut start = [0; 3];
        let length = file.read_at(&mut start, 0)?;
        Ok(Self::of(&start[..length], encoding))
    }

    pub fn is_plain(self) -> bool {
        self == Self::default()
    }

    pub fn unpack(self, raw: impl Read + Send + 'static) -> Box<dyn Read + Send> {
        let mut decoding = DecodeReaderBytesBuilder::new();
        decoding.encoding(self.encoding).bom_override(true).utf8_passthru(true);
        match (self.gzip, self.encoding) {
            (true, _) => Box::new(decoding.build(MultiGzDecoder::new(raw))),
            (false, Some(_)) => Box::new(decoding.build(raw)),
            (false, None) => Box::new(raw),
        }
    }

    /// The text from `offset` on. `raw_from` gives the file's own bytes from any offset.
    pub fn text_from<R: Read + Send + 'static>(
        self,
        offset: u64,
        raw_from: impl FnOnce(u64) -> R,
    ) -> io::Result<Box<dyn Read + Send>> {
        if self.is_plain() {
            return Ok(Box::new(raw_from(offset)));
        }
        let mut text = self.unpack(raw_from(0));
        io::copy(&mut text.by_ref().take(offset), &mut io::sink())?;
        Ok(text)
    }
}
