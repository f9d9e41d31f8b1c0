//! The `window` bolt's options.

use std::collections::BTreeMap;

use gale_topology::{Description, OptionError, Role};
use schemars::JsonSchema;
use serde::Deserialize;

use super::aggregates::{Aggregates, Formula, Function};
use super::{Shape, Window};
use crate::builtin::{BuiltIn, Instance, bad_option, names, reads};
use crate::span::Span;

/// Aggregates tuples by key and window. It emits the key's fields, `window_start`, `window_end` and the aggregates.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    /// The key's fields. Without it, all tuples share their windows.
    #[serde(default, deserialize_with = "names")]
    by: Vec<String>,
    /// The field with the event time: milliseconds since 1970, or RFC 3339. Without it, the wall clock is used.
    time: Option<String>,
    /// A window's length, such as `10s` or `100 tuples`.
    #[schemars(with = "Option<String>")]
    length: Option<Span>,
    /// How often a window starts. The default is its length.
    #[schemars(with = "Option<String>")]
    slide: Option<Span>,
    /// In place of `length`: the silence that ends a key's session.
    #[schemars(with = "Option<String>")]
    gap: Option<Span>,
    /// How long to wait, in event time, for tuples that are out of order.
    #[schemars(with = "Option<String>")]
    lag: Option<Span>,
    /// Each result's name and formula, such as `total: sum(amount)`. The default is `count: count`.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    aggregates: Option<BTreeMap<String, Formula>>,
}

impl Options {
    fn formulas(&self) -> BTreeMap<String, Formula> {
        let count = Formula { function: Function::Count, fields: Vec::new() };
        self.aggregates.clone().unwrap_or_else(|| [("count".to_owned(), count)].into())
    }

    fn parts(&self) -> (Window, Aggregates) {
        let length = self.length.unwrap_or(Span::ZERO);
        let regular = Shape::Regular { length, slide: self.slide.unwrap_or(length) };
        let (distinct, merged): (Vec<_>, Vec<_>) =
            self.formulas().into_iter().partition(|(_, formula)| formula.function == Function::Distinct);
        let window = Window {
            shape: self.gap.map_or(regular, |gap| Shape::Session { gap }),
            by: self.by.clone(),
            time: self.time.clone(),
            lag: self.lag.unwrap_or(Span::ZERO),
            distinct: distinct.into_iter().map(|(name, formula)| (name, formula.fields.concat())).collect(),
        };
        (window, Aggregates::new(merged))
    }
}

impl BuiltIn for Options {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "window";

    fn describe(&self) -> Result<Description, OptionError> {
        match (self.gap, self.length, self.slide) {
            (None, None, _) => return Err(bad_option("length", "a window needs a `length`, or a `gap` for sessions")),
            (None, ..) | (Some(_), None, None) => {}
            (Some(_), ..) => return Err(bad_option("gap", "sessions have no `length` or `slide`")),
        }
        let (window, aggregates) = self.parts();
        let mut description = window.describe(&aggregates)?;
        description.reads.extend(reads("aggregates", self.formulas().values().flat_map(|formula| &formula.fields)));
        Ok(description)
    }

    fn build(self) -> Instance {
        let (window, aggregates) = self.parts();
        Instance::Bolt(window.bolt(aggregates))
    }
}
