//! The `parse` bolt.

use gale_dataplane::{Bolt, Context, Error, Field, Output, Result, Tuple, Value};
use gale_topology::{Description, OptionError, Role};
use regex::{CaptureLocations, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use super::stateless;
use crate::bad_records::{BadRecords, OnError};
use crate::builtin::{BuiltIn, Instance, bad_option, default_stream, names, reads};
use crate::records::{Conversions, Decoder, Format, Malformed, Record, Spelling, Types, shown, utf8};

/// Takes fields out of a text field, which holds a JSON object or matches a regular expression.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    /// The field to parse.
    #[serde(default = "line")]
    field: String,
    /// What it holds. By default `regex` if there is a `pattern`, and otherwise `json`.
    format: Option<Syntax>,
    /// A regular expression, whose named groups, such as `(?<user>\w+)`, are the fields.
    pattern: Option<String>,
    /// The keys to take from the JSON object, or those of the groups to emit.
    #[serde(default, deserialize_with = "names")]
    fields: Vec<String>,
    /// Fields of the input to emit after the parsed ones.
    #[serde(default, deserialize_with = "names")]
    keep: Vec<String>,
    /// Fields to convert, such as `{ status: integer, at: time }`.
    #[serde(default)]
    types: Types,
    /// Settles ambiguous numbers and times, such as `{ decimal: comma, dates: day-first, zone: Europe/Berlin }`.
    #[serde(default)]
    spelling: Spelling,
    /// What to do with a tuple that cannot be parsed, if nothing reads `errors`.
    #[serde(default)]
    on_error: OnError,
}

fn line() -> String {
    "line".to_owned()
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Syntax {
    Json,
    Regex,
}

impl Options {
    fn parser(&self) -> Result<Parser, OptionError> {
        match (self.format, &self.pattern) {
            (Some(Syntax::Regex), None) => Err(bad_option("format", "`regex` needs a `pattern`")),
            (Some(Syntax::Json), Some(_)) => Err(bad_option("pattern", "it has no use with `format: json`")),
            (_, Some(pattern)) => Pattern::new(pattern, self).map(Parser::Pattern),
            (_, None) if self.fields.is_empty() => {
                Err(bad_option("fields", "name the JSON keys to take, such as `[user, time]`, or give a `pattern`"))
            }
            (_, None) => {
                Decoder::new(Format::Json, &self.fields)?.with_types(&self.types, &self.spelling).map(Parser::Json)
            }
        }
    }
}

impl BuiltIn for Options {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "parse";

    fn describe(&self) -> Result<Description, OptionError> {
        let computes = match self.parser()? {
            Parser::Json(decoder) => decoder.fields().to_vec(),
            Parser::Pattern(pattern) => pattern.names,
        };
        let streams = default_stream(computes.iter().chain(&self.keep));
        let reads = [reads("field", [&self.field]), reads("keep", &self.keep)].concat();
        Ok(Description { computes, ..stateless(reads, streams) })
    }

    fn build(self) -> Instance {
        let (field, kept, bad) = Default::default();
        Instance::Bolt(Box::new(Parse { options: self, parser: None, field, kept, bad }))
    }
}

enum Parser {
    Json(Decoder),
    Pattern(Pattern),
}

struct Pattern {
    regex: Regex,
    found: CaptureLocations,
    names: Vec<String>,
    groups: Vec<usize>,
    conversions: Conversions,
}

impl Pattern {
    fn new(pattern: &str, options: &Options) -> Result<Self, OptionError> {
        let regex = Regex::new(pattern).map_err(|error| bad_option("pattern", &error.to_string()))?;
        let names = match &options.fields[..] {
            [] => regex.capture_names().flatten().map(str::to_owned).collect(),
            chosen => chosen.to_vec(),
        };
        if names.is_empty() {
            return Err(bad_option("pattern", r"it needs a named group for each field, such as `(?<user>\w+)`"));
        }
        let group = |name: &String| {
            let group = regex.capture_names().position(|group| group == Some(name));
            group.ok_or_else(|| bad_option("fields", &format!("the pattern has no group `(?<{name}>...)`")))
        };
        let groups = names.iter().map(group).collect::<Result<_, _>>()?;
        let conversions = Conversions::new(&names, &options.types, &options.spelling)?;
        Ok(Self { found: regex.capture_locations(), regex, names, groups, conversions })
    }

    /// A group that takes no part in the match gives null.
    fn parse<'a>(&mut self, text: &'a str, record: &mut Record<'a>) -> Result<(), Malformed> {
        if self.regex.captures_read(&mut self.found, text).is_none() {
            return Err(Malformed("it does not match the pattern".to_owned()));
        }
        for group in &self.groups {
            record.push(self.found.get(*group).map_or(Value::Null, |(start, end)| Value::Text(&text[start..end])));
        }
        self.conversions.apply(record)
    }
}

struct Parse {
    options: Options,
    parser: Option<Parser>,
    field: Field,
    kept: Vec<Field>,
    bad: BadRecords,
}

impl Parse {
    /// Says whether there was anything but spaces to parse.
    #[inline]
    fn parse<'a>(&mut self, input: &Tuple<'a>, record: &mut Record<'a>) -> Result<bool, Malformed> {
        let text = match input.get(&self.field)? {
            Value::Text(text) => text,
            Value::Bytes(bytes) => utf8(bytes)?,
            other => return Err(Malformed(format!("`{}` holds {}, not text", self.field, shown(other)))),
        };
        match self.parser.as_mut().filter(|_| !text.trim_start().is_empty()) {
            Some(Parser::Json(decoder)) => decoder.decode_text(text, record)?,
            Some(Parser::Pattern(pattern)) => pattern.parse(text, record)?,
            None => return Ok(false),
        }
        for field in &self.kept {
            record.push(input.get(field)?);
        }
        Ok(true)
    }
}

impl Bolt for Parse {
    fn prepare(&mut self, context: &mut Context) -> Result {
        match self.parser.insert(self.options.parser().map_err(Error::fatal)?) {
            Parser::Json(decoder) => decoder.prepare(context),
            Parser::Pattern(pattern) => pattern.conversions.add_event_time(&pattern.names, context),
        }
        self.field = context.field(&self.options.field);
        self.kept = self.options.keep.iter().map(|name| context.field(name)).collect();
        self.bad = BadRecords::new(self.options.on_error, context);
        Ok(())
    }

    #[inline]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        let mut record = Record::default();
        match self.parse(input, &mut record) {
            Ok(true) => out.emit(&record),
            Ok(false) => (),
            Err(cause) => self.bad.tuple(out, input, cause)?,
        }
        Ok(())
    }
}
