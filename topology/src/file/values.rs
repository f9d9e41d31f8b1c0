//! Takes values of the expected type out of a document, and refuses the others.

use serde_json::Value;

use crate::Source;
use crate::keys::{Shape, text_of};
use crate::problems::Findings;
use crate::source::Content;

impl Findings {
    /// Whether `source` is a map. Refuses it if not, and any key of it that is not among `keys`.
    pub(super) fn record(&mut self, source: &Source, what: &str, keys: &[&str]) -> bool {
        if !matches!(source.content, Content::Map(_)) {
            let some = keys.iter().take(3).map(|key| format!("`{key}`")).collect::<Vec<_>>().join(", ");
            self.refuse(source, format!("{what} must be a map with keys such as {some}"));
            return false;
        }
        for (key, entry) in source.entries().filter(|(key, _)| !keys.contains(&key.as_str())) {
            self.unknown(entry, &format!("{what} has no key"), key, keys.iter().copied());
        }
        true
    }

    /// The value of a key that must be there. Its absence is not reported beside a misspelling of it.
    pub(super) fn required<'a>(&mut self, parent: &'a Source, what: &str, key: &str) -> Option<&'a Source> {
        let value = parent.get(key);
        let misspelt = |other: &String| other != key && strsim::osa_distance(&other.to_lowercase(), key) <= 1;
        if value.is_none() && !parent.entries().any(|(other, _)| misspelt(other)) {
            self.refuse(parent.at(key), format!("{what} needs `{key}`"));
        }
        value
    }

    pub(super) fn required_text(&mut self, parent: &Source, what: &str, key: &str) -> Option<String> {
        let value = self.required(parent, what, key)?;
        self.text(value, &format!("`{key}`"))
    }

    /// Text, or a whole number as text. A fraction is refused, since `1.10` has already become `1.1`.
    pub(super) fn text(&mut self, source: &Source, what: &str) -> Option<String> {
        match &source.content {
            Content::Scalar(value) if !value.is_f64() => return Some(text_of(value)),
            Content::Scalar(_) => self.refuse(source, format!("{what} must be text; put it in quotes")),
            _ => self.refuse(source, format!("{what} must be text")),
        }
        None
    }

    pub(super) fn texts(&mut self, source: &Source, what: &str) -> Vec<String> {
        let each = format!("each item of {what}");
        self.list(source, what).iter().filter_map(|item| self.text(item, &each)).collect()
    }

    pub(super) fn list<'a>(&mut self, source: &'a Source, what: &str) -> &'a [Source] {
        if !matches!(source.content, Content::List(_)) {
            self.refuse(source, format!("{what} must be a list, such as [a, b] or lines that start with `- `"));
        }
        source.items()
    }

    /// The items of a list that may be left out.
    pub(super) fn list_at<'a>(&mut self, parent: &'a Source, key: &str) -> &'a [Source] {
        parent.get(key).map_or(&[], |list| self.list(list, &format!("`{key}`")))
    }

    /// The entries of a map with keys of the user's choice, which may be left out.
    pub(super) fn map_at(&mut self, parent: &Source, key: &str) -> crate::Config {
        if parent.get(key).is_some_and(|map| !matches!(map.content, Content::Map(_))) {
            self.refuse(parent.at(key), format!("`{key}` must be a map, such as {{ name: value }}"));
        }
        parent.get(key).map(Source::to_config).unwrap_or_default()
    }

    /// A number or flag that may be left out.
    pub(super) fn shaped_at(&mut self, parent: &Source, key: &str, shape: Shape) -> Option<Value> {
        let value = parent.get(key)?.to_value();
        let plain = shape.normalise(&value);
        if plain.is_none() {
            self.refuse(parent.at(key), shape.complaint(&format!("`{key}`"), &value));
        }
        plain
    }
}
