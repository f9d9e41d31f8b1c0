//! Writes one tuple in a [`Format`].

use gale_dataplane::{Context, Error, Field, Result, Tuple, Value};
use gale_topology::OptionError;
use serde::Serializer;
use smallvec::SmallVec;

use super::csv::CellWriter;
use super::{Format, Malformed, utf8};
use crate::builtin::bad_option;

/// Turns a tuple into a message's bytes.
pub struct Encoder {
    format: Format,
    /// If there are none, each tuple's own.
    names: Vec<String>,
    fields: Vec<Field>,
    cells: CellWriter,
}

impl Encoder {
    /// Writes these fields in this order, or all of them if none are named.
    pub fn new(format: Format, fields: &[String]) -> Result<Self, OptionError> {
        if fields.len() > 1 && matches!(format, Format::Lines | Format::Text | Format::Bytes) {
            return Err(bad_option("fields", "several fields need `format: jsonl` or `format: csv`"));
        }
        Ok(Self { format, names: fields.to_vec(), fields: Vec::new(), cells: CellWriter::new() })
    }

    /// Finds the fields in the bolt's inputs.
    pub fn prepare(&mut self, context: &Context) -> Result {
        let is_json = matches!(self.format, Format::Jsonl | Format::Json);
        if let Some(first) = context.inputs().next().filter(|_| self.names.is_empty() && !is_json) {
            let differ = context.inputs().any(|input| input.fields != first.fields);
            if differ || self.format != Format::Csv && first.fields.len() != 1 {
                let needs = if differ { "its inputs have different fields" } else { "its format holds one field" };
                return Err(Error::fatal(format!("{needs}, so say which to write with the option `fields`")));
            }
            self.names.clone_from(&first.fields);
        }
        self.fields = self.names.iter().map(|name| context.field(name)).collect();
        Ok(())
    }

    /// Appends the tuple with no line ending, or nothing if it cannot be written.
    pub fn encode(&mut self, tuple: &Tuple<'_>, into: &mut Vec<u8>) -> Result<(), Malformed> {
        let start = into.len();
        self.write(tuple, into).inspect_err(|_| into.truncate(start))
    }

    fn write(&self, tuple: &Tuple<'_>, into: &mut Vec<u8>) -> Result<(), Malformed> {
        if self.fields.is_empty() {
            return serde_json::to_writer(into, tuple).map_err(not_json);
        }
        let values = self.fields.iter().map(|field| tuple.get(field)).collect::<Result<SmallVec<[_; 8]>>>()?;
        match self.format {
            Format::Jsonl | Format::Json => {
                serde_json::Serializer::new(into).collect_map(self.names.iter().zip(values)).map_err(not_json)
            }
            Format::Csv => self.write_row(values, into),
            _ => values.into_iter().try_for_each(|value| write_plain(value, into)),
        }
    }

    /// The row that names the columns, if the format has one.
    pub fn header(&self) -> Result<Option<Vec<u8>>, Malformed> {
        let (mut row, names) = (Vec::new(), self.names.iter().map(|name| Value::Text(name)));
        (self.format == Format::Csv).then(|| self.write_row(names, &mut row).map(|()| row)).transpose()
    }

    fn write_row<'v>(&self, values: impl IntoIterator<Item = Value<'v>>, into: &mut Vec<u8>) -> Result<(), Malformed> {
        let start = into.len();
        for (index, value) in values.into_iter().enumerate() {
            into.extend((index > 0).then_some(b','));
            match value {
                Value::Text(text) => self.cells.write(text, into),
                Value::Bytes(bytes) => self.cells.write(utf8(bytes)?, into),
                Value::List(_) | Value::Map(_) => {
                    self.cells.write(&serde_json::to_string(&value).map_err(not_json)?, into);
                }
                _ => write_plain(value, into)?,
            }
        }
        // An empty line would be no row at all.
        if into.len() == start {
            into.extend_from_slice(b"\"\"");
        }
        Ok(())
    }
}

/// Appends text and bytes as they are, null as nothing, and any other value as JSON.
pub fn write_plain(value: Value<'_>, into: &mut Vec<u8>) -> Result<(), Malformed> {
    match value {
        Value::Null => (),
        Value::Text(text) => into.extend_from_slice(text.as_bytes()),
        Value::Bytes(bytes) => into.extend_from_slice(bytes),
        other => serde_json::to_writer(into, &other).map_err(not_json)?,
    }
    Ok(())
}

fn not_json(error: serde_json::Error) -> Malformed {
    Malformed(format!("it cannot be written as JSON: {error}"))
}
