//! A YAML or JSON document as a tree whose every value knows its line.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Location, MessageFormatter, Spanned, UserMessageFormatter};

use crate::problems::{one_line, quoted};
use crate::{Config, Problem, Problems, limits};

/// The part of a file that something was read from, which gives mistakes their line numbers.
/// What is built in code uses the default.
#[derive(Clone, Debug, Default)]
pub struct Source {
    file: Option<Arc<str>>,
    line: Option<u32>,
    pub(crate) content: Content,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Content {
    #[default]
    Null,
    Scalar(Value),
    List(Vec<Source>),
    /// An entry's line is that of its key.
    Map(BTreeMap<String, Source>),
}

impl Source {
    /// Parses the topology's own text, or that of the included `file`.
    pub(crate) fn parse(text: &str, file: Option<&str>) -> Result<Self, Problems> {
        let file: Option<Arc<str>> = file.map(|name| one_line(name.chars()).into());
        let refuse = |line, cause| Problems::at(&Self { file: file.clone(), line, content: Content::Null }, cause);
        if text.len() > limits::FILE_BYTES {
            return Err(refuse(None, too_large()));
        }
        let options = serde_saphyr::options! {
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            with_snippet: false,
            budget: serde_saphyr::budget! {
                max_depth: limits::DEPTH,
                max_nodes: limits::VALUES,
                max_total_scalar_bytes: 2 * limits::FILE_BYTES,
                enforce_alias_anchor_ratio: false,
            },
        };
        let mut root: Self = serde_saphyr::from_str_with_options(text, options)
            .map_err(|error| refuse(error.location().and_then(line_of), syntax_cause(&error, text)))?;
        root.set_file(&file);
        Ok(root)
    }

    fn set_file(&mut self, file: &Option<Arc<str>>) {
        self.file.clone_from(file);
        match &mut self.content {
            Content::List(items) => items.iter_mut().for_each(|item| item.set_file(file)),
            Content::Map(entries) => entries.values_mut().for_each(|entry| entry.set_file(file)),
            Content::Null | Content::Scalar(_) => {}
        }
    }

    pub(crate) fn problem(&self, cause: String) -> Problem {
        Problem { file: self.file.as_deref().map(str::to_owned), line: self.line, cause }
    }

    /// A map's entries. Anything else has none.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&String, &Self)> {
        match &self.content {
            Content::Map(entries) => Some(entries).into_iter().flatten(),
            _ => None.into_iter().flatten(),
        }
    }

    /// A list's items. Anything else has none.
    pub(crate) fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    /// The value of a key. A key with no value counts as absent.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let Content::Map(entries) = &self.content else { return None };
        entries.get(key).filter(|entry| !matches!(entry.content, Content::Null))
    }

    /// The best place to blame for a key: its entry, or this value if it has none.
    pub(crate) fn at(&self, key: &str) -> &Self {
        match &self.content {
            Content::Map(entries) => entries.get(key).unwrap_or(self),
            _ => self,
        }
    }

    /// Whether this is nothing, `[]` or `{}`.
    pub(crate) fn is_empty(&self) -> bool {
        !matches!(self.content, Content::Scalar(_)) && self.items().is_empty() && self.entries().next().is_none()
    }

    pub(crate) fn to_value(&self) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(_) => self.to_config().into_iter().collect(),
        }
    }

    pub(crate) fn to_config(&self) -> Config {
        self.entries().map(|(key, entry)| (key.clone(), entry.to_value())).collect()
    }
}

pub(crate) fn too_large() -> String {
    format!("the file is larger than the limit of {} bytes", limits::FILE_BYTES)
}

fn line_of(location: Location) -> Option<u32> {
    u32::try_from(location.line()).ok().filter(|line| *line > 0)
}

fn syntax_cause(error: &serde_saphyr::Error, text: &str) -> String {
    if error.budget_breach().is_some() {
        return format!(
            "the file is nested more than {} deep, or is too large with its aliases written out (the limit is {} values)",
            limits::DEPTH,
            limits::VALUES
        );
    }
    // These come with text that is pasted from a web page, and cannot be seen.
    let pasted = text.lines().position(|line| line.contains('\u{a0}'));
    let hint = pasted.map(|index| format!(" (line {} has a no-break space)", index + 1)).unwrap_or_default();
    match error.original_error() {
        serde_saphyr::Error::DuplicateMappingKey { key: Some(key), .. } => repeated_key(key),
        other => {
            format!("not valid YAML or JSON: {}{hint}", one_line(UserMessageFormatter.format_message(other).chars()))
        }
    }
}

fn repeated_key(key: &str) -> String {
    format!("the key {} is given twice", quoted(key))
}

impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Content>::deserialize(deserializer)?;
        Ok(Self { file: None, line: line_of(spanned.referenced), content: spanned.value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, true, false, a list or a map")
    }

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Null)
    }

    fn visit_none<E>(self) -> Result<Content, E> {
        Ok(Content::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| access.next_element().transpose()).collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let mut entries = BTreeMap::new();
        while let Some((key, mut entry)) = access.next_entry::<Spanned<String>, Source>()? {
            entry.line = line_of(key.referenced).or(entry.line);
            // The parser takes `1` and `"1"` for different keys.
            if entries.insert(key.value.clone(), entry).is_some() {
                return Err(de::Error::custom(repeated_key(&key.value)));
            }
        }
        Ok(Content::Map(entries))
    }
}
