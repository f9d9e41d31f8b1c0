//! The options of the `file` spout, which choose among its three ways of reading.

use std::num::NonZeroU64;

use encoding_rs::Encoding;
use gale_dataplane::{Context, Error, Result};
use gale_topology::{Description, OptionError, PathAccess, PathUse, Role, Traits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::follow::FollowingSpout;
use super::layout::Layout;
use super::outlet::Emitter;
use super::spout::FileSpout;
use super::stdin::StdinSpout;
use crate::bad_records::OnError;
use crate::builtin::{BuiltIn, Instance, bad_option, check_rate, default_stream, names};
use crate::records::{Decoder, Format, Spelling, Types};

/// Emits the records of text files, which may be compressed with gzip, or of standard input.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SpoutOptions {
    /// A file, a glob, or `-` for standard input under `gale local`.
    pub(super) path: String,
    /// `lines` emits each line as the field `line`, and `jsonl` reads one JSON object a line.
    #[serde(default)]
    format: FileFormat,
    /// The keys to take from each JSON object, or the columns to take from CSV.
    #[serde(default, deserialize_with = "names")]
    fields: Vec<String>,
    /// Fields to convert, such as `{ amount: number, at: time }`. Any other cell of CSV is text.
    #[serde(default)]
    types: Types,
    /// Settles ambiguous numbers and times, such as `{ decimal: comma, dates: day-first, zone: Europe/Berlin }`.
    #[serde(default)]
    spelling: Spelling,
    /// With `false`, the CSV has no header, and `fields` names all of its columns in order.
    header: Option<bool>,
    /// What separates cells of CSV. By default a comma, semicolon, tab or bar, as the header shows.
    delimiter: Option<char>,
    /// The encoding of files with no byte order mark, such as `windows-1252`. By default UTF-8.
    encoding: Option<String>,
    /// Never ends: reads new lines and new files as they come, through rotation and truncation.
    #[serde(default)]
    follow: bool,
    /// How many times to read the input.
    pub(super) repeat: Option<NonZeroU64>,
    /// Records a second, for the whole component.
    rate: Option<f64>,
    /// What to do with a record that cannot be parsed, if nothing reads `errors`.
    #[serde(default)]
    on_error: OnError,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum FileFormat {
    #[default]
    Lines,
    Jsonl,
    Csv,
}

impl From<FileFormat> for Format {
    fn from(format: FileFormat) -> Self {
        match format {
            FileFormat::Lines => Self::Lines,
            FileFormat::Jsonl => Self::Jsonl,
            FileFormat::Csv => Self::Csv,
        }
    }
}

impl SpoutOptions {
    fn access(&self) -> PathAccess {
        match self.path.as_str() {
            "-" | "/dev/stdin" => PathAccess::StandardInput,
            _ if self.follow => PathAccess::Follow,
            _ => PathAccess::Read,
        }
    }

    pub(super) fn layout(&self) -> Result<Layout, OptionError> {
        let needs = |option, format| Err(bad_option(option, &format!("it needs {format}")));
        match self.format {
            FileFormat::Lines if self.fields.iter().any(|field| field != "line") => {
                return needs("fields", "`format: jsonl` or `format: csv`; lines have the one field `line`");
            }
            FileFormat::Lines | FileFormat::Jsonl if self.header.is_some() => return needs("header", "`format: csv`"),
            FileFormat::Lines | FileFormat::Jsonl if self.delimiter.is_some() => {
                return needs("delimiter", "`format: csv`");
            }
            _ => (),
        }
        if self.delimiter.is_some_and(|sign| !sign.is_ascii() || ['"', '\r', '\n'].contains(&sign)) {
            return needs("delimiter", "one ASCII character that is neither a quote nor a line ending");
        }
        let encoding = self.encoding.as_ref().map(|label| {
            let unknown = || bad_option("encoding", &format!("`{label}` is not an encoding such as `windows-1252`"));
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)
        });
        Ok(Layout {
            format: self.format.into(),
            decoder: Decoder::new(self.format.into(), &self.fields)?.with_types(&self.types, &self.spelling)?,
            encoding: encoding.transpose()?,
            delimiter: self.delimiter.map(|sign| sign as u8),
            has_header: self.header.unwrap_or(true),
        })
    }

    /// Starts a task that reads this share of the input, and so has that share of the rate.
    pub(super) fn open(&self, context: &mut Context, share: f64) -> Result<(Layout, Emitter)> {
        if let Some(rate) = self.rate.filter(|_| share > 0.0) {
            context.limit_rate(rate * share * f64::from(context.task_count()));
        }
        let mut layout = self.layout().map_err(Error::fatal)?;
        layout.decoder.prepare(context);
        let emitter = Emitter::new(context, self.on_error, layout.decoder.conversions.time_field);
        Ok((layout, emitter))
    }
}

impl BuiltIn for SpoutOptions {
    const ROLE: Role = Role::Spout;
    const NAME: &'static str = "file";

    fn describe(&self) -> Result<Description, OptionError> {
        check_rate(self.rate)?;
        let access = self.access();
        if access != PathAccess::Read && self.repeat.is_some_and(|passes| passes.get() > 1) {
            return Err(bad_option("repeat", "standard input and followed files can be read only once"));
        }
        Ok(Description {
            streams: default_stream(self.layout()?.decoder.fields()),
            paths: vec![PathUse { option: "path".into(), access }],
            traits: Traits { rewinds: access != PathAccess::StandardInput, parses: true, ..Traits::default() },
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        Instance::Spout(match self.access() {
            PathAccess::StandardInput => Box::new(StdinSpout::new(self)),
            PathAccess::Follow => Box::new(FollowingSpout::new(self)),
            _ => Box::new(FileSpout::new(self)),
        })
    }
}
