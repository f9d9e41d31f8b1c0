//! Reads one record in a [`Format`].

use gale_dataplane::{Context, Value};
use gale_topology::OptionError;

use super::csv::Splitter;
use super::{Cell, Conversions, Format, Malformed, Record, Spelling, Types, json, utf8};
use crate::builtin::bad_option;

/// Turns a message's bytes into a tuple's values.
pub struct Decoder {
    format: Format,
    fields: Vec<String>,
    pub(crate) conversions: Conversions,
    splitter: Option<Splitter>,
}

impl Decoder {
    /// `fields` are the keys of a JSON object, the columns of a CSV row in order, or a name for the whole message.
    pub fn new(format: Format, fields: &[String]) -> Result<Self, OptionError> {
        let fields = match (format, fields) {
            (Format::Lines | Format::Text, []) => vec!["line".to_owned()],
            (Format::Bytes, []) => vec!["bytes".to_owned()],
            (Format::Lines | Format::Text | Format::Bytes, [_, _, ..]) => {
                return Err(bad_option("fields", "several fields need `format: jsonl` or `format: csv`"));
            }
            (_, []) => {
                return Err(bad_option(
                    "format",
                    "it needs `fields`, the ones to read, such as `fields: [user, time]`",
                ));
            }
            _ => fields.to_vec(),
        };
        Ok(Self { format, fields, conversions: Conversions::default(), splitter: None })
    }

    /// Has some fields converted, as the options `types` and `spelling` say.
    pub fn with_types(mut self, types: &Types, spelling: &Spelling) -> Result<Self, OptionError> {
        self.conversions = Conversions::new(&self.fields, types, spelling)?;
        Ok(self)
    }

    /// Has other spellings of a date read in the field that later bolts take as the event time.
    pub fn prepare(&mut self, context: &Context) {
        self.conversions.add_event_time(&self.fields, context);
    }

    /// The names of a record's values.
    pub fn fields(&self) -> &[String] {
        &self.fields
    }

    /// Whether a record is its text and nothing else.
    pub(crate) fn changes_nothing(&self) -> bool {
        self.format == Format::Lines && self.conversions.is_empty()
    }

    /// Reads one message.
    pub fn decode<'a>(&mut self, message: &'a [u8]) -> Result<Record<'a>, Malformed> {
        let mut record = Record::default();
        match self.format {
            Format::Bytes => record.push(Value::Bytes(message)),
            _ => self.decode_text(utf8(message)?, &mut record)?,
        }
        Ok(record)
    }

    /// Fills an empty record.
    #[inline]
    pub(crate) fn decode_text<'a>(&mut self, text: &'a str, record: &mut Record<'a>) -> Result<(), Malformed> {
        let unmarked = || text.strip_prefix('\u{feff}').unwrap_or(text);
        match self.format {
            Format::Lines | Format::Text | Format::Bytes => record.push(Value::Text(text)),
            Format::Jsonl | Format::Json => json::parse(unmarked(), &self.fields, record)?,
            Format::Csv => self.decode_row(unmarked(), record)?,
        }
        self.conversions.apply(record)
    }

    fn decode_row(&mut self, text: &str, record: &mut Record<'_>) -> Result<(), Malformed> {
        let splitter = self.splitter.get_or_insert_with(|| Splitter::new(b','));
        let cells = match splitter.split(text.as_bytes(), true) {
            Some(row) if text.as_bytes()[row.length..].trim_ascii().is_empty() => row.cells?,
            _ => return Err(Malformed("it is not one row of CSV".to_owned())),
        };
        if cells.len() != self.fields.len() {
            return Err(Malformed(format!("it has {} columns, and `fields` names {}", cells.len(), self.fields.len())));
        }
        cells.iter().for_each(|cell| record.push(Cell::Text(cell.to_owned())));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use gale_dataplane::Row;

    use super::*;

    fn decode(format: Format, fields: &[&str], message: &[u8]) -> String {
        let fields: Vec<_> = fields.iter().map(ToString::to_string).collect();
        match Decoder::new(format, &fields).unwrap().decode(message) {
            Ok(record) => serde_json::to_string(&record.fields().collect::<Vec<_>>()).unwrap(),
            Err(cause) => cause.0,
        }
    }

    #[test]
    fn each_format_reads_a_message_or_names_its_fault() {
        assert_eq!(decode(Format::Text, &[], b"a\nb"), r#"["a\nb"]"#);
        assert_eq!(decode(Format::Text, &[], b"caf\xe9"), "it is not UTF-8 text");
        assert_eq!(decode(Format::Bytes, &[], b"\xff"), "[[255]]");
        assert_eq!(decode(Format::Json, &["b", "a"], "\u{feff}{\n\"a\": 1}\n".as_bytes()), "[null,1]");
        assert_eq!(decode(Format::Csv, &["a", "b"], b"1,\"x,\ny\"\r\n"), r#"["1","x,\ny"]"#);
        assert_eq!(decode(Format::Csv, &["a", "b"], b"1,2,3"), "it has 3 columns, and `fields` names 2");
        assert_eq!(decode(Format::Csv, &["a", "b"], b"1,2\n3,4"), "it is not one row of CSV");
        assert_eq!(decode(Format::Csv, &["a", "b"], b"1,\"2"), "it opens a quote that is never closed");
    }
}
