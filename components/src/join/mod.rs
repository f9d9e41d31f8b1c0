//! The `join` bolt's options.

mod bolt;
mod reach;

use std::collections::BTreeMap;

use gale_topology::{Description, InputUse, OptionError, Role, Traits};
use schemars::JsonSchema;
use serde::Deserialize;

use self::reach::Reach;
use crate::builtin::{BuiltIn, Instance, bad_option, names, reads};
use crate::clock::{self, WINDOW_END, WINDOW_START};
use crate::span::Span;
use crate::window::Grid;

/// Pairs the tuples of two components that have the same key and are near in time. It emits the key's fields, then
/// `window_start` and `window_end` if it has a `length`, and then the selected fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    /// The id of one input's component.
    left: String,
    /// The id of the other's.
    right: String,
    /// Which tuples give results.
    #[serde(default)]
    kind: Kind,
    /// The key's fields.
    #[serde(deserialize_with = "names")]
    by: Vec<String>,
    /// Their names on the right, if they differ.
    #[serde(default, deserialize_with = "names")]
    right_by: Vec<String>,
    /// The field with the event time: milliseconds since 1970, or RFC 3339. Without it, the wall clock is used.
    time: Option<String>,
    /// Its name on the right, if it differs.
    right_time: Option<String>,
    /// Tuples pair up within tumbling windows of this length.
    #[schemars(with = "Option<String>")]
    length: Option<Span>,
    /// In place of `length`: how much earlier than the left tuple the right one may be.
    #[schemars(with = "Option<String>")]
    before: Option<Span>,
    /// In place of `length`: how much later than the left tuple the right one may be.
    #[schemars(with = "Option<String>")]
    after: Option<Span>,
    /// How long to wait, in event time, for tuples that are out of order.
    #[schemars(with = "Option<String>")]
    lag: Option<Span>,
    /// Each result's name and source, such as `paid: payments.amount`.
    select: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// Only pairs.
    #[default]
    Inner,
    /// Also each left tuple that finds no partner, with nulls for the right one's fields.
    Left,
}

/// An index into whatever is kept for both inputs.
type Side = usize;
const LEFT: Side = 0;
const RIGHT: Side = 1;

impl Options {
    fn side_of(&self, component: &str) -> Side {
        if component == self.right { RIGHT } else { LEFT }
    }

    fn key(&self, side: Side) -> &Vec<String> {
        if side == RIGHT && !self.right_by.is_empty() { &self.right_by } else { &self.by }
    }

    fn time(&self, side: Side) -> Option<&String> {
        self.right_time.as_ref().filter(|_| side == RIGHT).or(self.time.as_ref())
    }

    fn lag(&self) -> Span {
        self.lag.unwrap_or(Span::ZERO)
    }

    fn reach(&self) -> Reach {
        let units = |span: Option<Span>| span.map_or(0, Span::units);
        let interval = Reach::Interval { before: units(self.before), after: units(self.after) };
        self.length.map_or(interval, |length| Reach::Window(Grid::new(length, length)))
    }

    /// The side and field of `component.field`. An id may have dots too, so the longer id is tried first.
    fn source<'s>(&self, source: &'s str) -> Option<(Side, &'s str)> {
        let field_of = |id: &String| source.strip_prefix(id.as_str())?.strip_prefix('.');
        let sides = [(LEFT, field_of(&self.left)), (RIGHT, field_of(&self.right))];
        sides.into_iter().filter_map(|(side, field)| Some((side, field?))).min_by_key(|(_, field)| field.len())
    }

    /// Each selected name, with its side and field.
    fn selected(&self) -> impl Iterator<Item = (&String, (Side, &str))> {
        self.select.iter().filter_map(|(name, source)| Some((name, self.source(source)?)))
    }

    fn fields_of(&self, side: Side) -> Vec<String> {
        self.selected().filter(|(_, source)| source.0 == side).map(|(_, (_, field))| field.to_owned()).collect()
    }

    fn check(&self) -> Result<(), OptionError> {
        let Self { left, right, .. } = self;
        if let Some(source) = self.select.values().find(|source| self.source(source).is_none()) {
            return Err(bad_option("select", &format!("`{source}` must be `{left}.FIELD` or `{right}.FIELD`")));
        }
        let has_interval = self.before.or(self.after).is_some();
        let mistakes = [
            (left == right, "right", "it must be another component than `left`"),
            (self.key(RIGHT).len() != self.by.len(), "right_by", "it needs one name for each field in `by`"),
            (self.time.is_none() && self.right_time.is_some(), "right_time", "it needs `time` for the left input"),
            (self.length.is_some() == has_interval, "length", "a join needs either this, or `before` or `after`"),
        ];
        if let Some((_, option, cause)) = mistakes.into_iter().find(|(made, ..)| *made) {
            return Err(bad_option(option, cause));
        }
        for (option, span, least) in [("length", self.length, 1), ("before", self.before, 0), ("after", self.after, 0)]
        {
            span.map_or(Ok(()), |span| span.check_time(option, least))?;
        }
        clock::check_lag(self.lag(), self.time.as_ref())
    }

    fn input(&self, side: Side) -> InputUse {
        let key_option = if side == RIGHT && !self.right_by.is_empty() { "right_by" } else { "by" };
        let time_option = if side == RIGHT && self.right_time.is_some() { "right_time" } else { "time" };
        InputUse {
            option: ["left", "right"][side].to_owned(),
            component: [&self.left, &self.right][side].clone(),
            reads: [reads(key_option, self.key(side)), reads("select", &self.fields_of(side))].concat(),
            key: Some(self.key(side).clone()),
            time: reads(time_option, self.time(side)).pop(),
        }
    }

    /// It holds all that the state's meaning depends on, so that state saved under other options is refused.
    fn state_name(&self) -> String {
        let [left, right] = [LEFT, RIGHT].map(|side| self.fields_of(side).join(", "));
        let time = clock::title(self.lag(), self.time.as_ref());
        format!("join of {}({left}) and {}({right}) {} {time}", self.left, self.right, self.reach())
    }
}

impl BuiltIn for Options {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "join";

    fn describe(&self) -> Result<Description, OptionError> {
        self.check()?;
        let bounds = self.length.into_iter().flat_map(|_| [WINDOW_START, WINDOW_END]);
        let is_time = |(side, field): (Side, &str)| {
            self.time(side).is_some_and(|time| time == field) && (side == LEFT || self.kind == Kind::Inner)
        };
        let times = self.selected().filter(|(_, source)| is_time(*source)).map(|(name, _)| name.as_str());
        let key = self.by.iter().map(String::as_str);
        // In processing time pairs leave at once, but a key's lone tuples wait until their window has ended.
        let orderly_bounds = bounds.clone().filter(|_| self.time.is_some() || self.kind == Kind::Inner);
        Ok(Description {
            streams: clock::streams(key.chain(bounds).chain(self.select.keys().map(String::as_str))),
            inputs: vec![self.input(LEFT), self.input(RIGHT)],
            named_inputs_only: true,
            emits_times: Some(orderly_bounds.chain(times).map(str::to_owned).collect()),
            traits: Traits { stateful: true, restorable: true, ..Traits::default() },
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        Instance::Bolt(Box::new(bolt::Join::new(self)))
    }
}
