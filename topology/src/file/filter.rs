//! Flux's substitution of `${key}`, `${key[0]}` and `${ENV-NAME}`, which works on the text before it is parsed.

use std::collections::BTreeMap;

use java_properties::PropertiesIter;

use crate::keys::text_of;
use crate::source::too_large;
use crate::{CheckOptions, Problems, Source, limits};

/// The text to put in place of each name.
pub(super) struct Filter(BTreeMap<String, String>);

impl Filter {
    pub fn new(options: &CheckOptions) -> Result<Self, Problems> {
        let variables = options.environment.iter().map(|(name, value)| (format!("ENV-{name}"), value.clone()));
        let mut values: BTreeMap<String, String> = variables.collect();
        if let Some(properties) = &options.properties {
            PropertiesIter::new_with_encoding(properties.as_bytes(), encoding_rs::UTF_8)
                .read_into(|key, value| drop(values.insert(key, value)))
                .map_err(|error| Problems::new(format!("cannot read the properties: {error}")))?;
        }
        Ok(Self(values))
    }

    /// Replaces the names that have a value and leaves the others, which may be meant for a shell.
    pub fn apply(&self, text: &str) -> Result<String, Problems> {
        let mut pieces = text.split("${");
        let mut filtered = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once('}').and_then(|(name, rest)| Some((self.value(name)?, rest))) {
                Some((value, rest)) => filtered.extend([&value, rest]),
                None => filtered.extend(["${", piece]),
            }
            if filtered.len() > limits::FILE_BYTES {
                return Err(Problems::new(too_large()));
            }
        }
        Ok(filtered)
    }

    fn value(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned().or_else(|| {
            let (key, index) = name.strip_suffix(']')?.rsplit_once('[')?;
            let list = Source::parse(self.0.get(key)?, None).ok()?;
            Some(text_of(&list.items().get(index.parse::<usize>().ok()?)?.to_value()))
        })
    }
}
