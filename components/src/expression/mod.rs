//! CEL expressions over a tuple's fields.
//!
//! The `cel` crate parses them and defines what they mean. The common ones are also lowered to a tree that reads
//! the tuple in place. Whatever that tree cannot answer, errors included, is asked of `cel`.

mod check;
mod fast;
mod interpreted;
mod library;
mod lower;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use bumpalo::Bump;
use gale_dataplane::{AsValue, Context, Field, Packed, Tuple, Value};
use gale_topology::FieldUse;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value as Json;

use self::fast::{Node, Scope, Variables};
use self::interpreted::Interpreted;
use crate::builtin::reads;
use crate::records::{Cell, Malformed, shown};

/// A compiled expression, whose variables are the fields of a bolt's input.
pub struct Expression {
    source: String,
    /// The fields that it reads. Both forms refer to them by their place here.
    names: Vec<String>,
    fields: Vec<Field>,
    fast: Option<Node>,
    /// Whether the fast form needs somewhere to put the text that it makes.
    makes_text: bool,
    interpreted: Interpreted,
}

/// Why an expression is refused.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidExpression(String);

impl FromStr for Expression {
    type Err = InvalidExpression;

    fn from_str(source: &str) -> Result<Self, InvalidExpression> {
        let refuse = |cause| InvalidExpression(format!("`{source:.80}` {cause}"));
        let environment = library::environment().map_err(refuse)?;
        let (tree, names) = check::parse(source, &environment).map_err(refuse)?;
        let mut makes_text = false;
        let fast = lower::lower(&tree, &mut makes_text);
        let interpreted = Interpreted::new(tree, environment);
        Ok(Self { source: source.to_owned(), names, fields: Vec::new(), fast, makes_text, interpreted })
    }
}

struct TupleFields<'t, 'a> {
    tuple: &'t Tuple<'a>,
    fields: &'t [Field],
}

impl<'a> Variables<'a> for TupleFields<'_, 'a> {
    #[inline(always)]
    fn get(&self, place: usize) -> Option<Value<'a>> {
        self.tuple.get(self.fields.get(place)?).ok()
    }
}

impl Expression {
    /// The fields that it reads, for validation to find in the input. `option` is where it was written.
    pub fn reads(&self, option: &str) -> Vec<FieldUse> {
        reads(option, &self.names)
    }

    /// Finds its fields in the bolt's inputs. Call it before any evaluation.
    pub fn prepare(&mut self, context: &Context) {
        self.fields = self.names.iter().map(|name| context.field(name)).collect();
    }

    /// Whether it is just the field of this name.
    pub(crate) fn is_field(&self, name: &str) -> bool {
        matches!(self.fast, Some(Node::Field(_))) && self.names == [name]
    }

    /// Its value for a tuple.
    pub fn evaluate<'a>(&'a self, tuple: &Tuple<'a>) -> Result<Cell<'a>, Malformed> {
        if !self.makes_text {
            return self.evaluate_in(tuple, None);
        }
        match self.evaluate_in(tuple, Some(&Bump::new()))?.as_value() {
            Value::Text(text) => Ok(Cell::Text(text.to_owned())),
            other => Packed::new(&other).map(Cell::Nested).map_err(|error| self.fault(error)),
        }
    }

    /// Like [`Self::evaluate`], with memory that the caller reuses.
    #[inline(always)]
    pub(crate) fn evaluate_in<'a>(&'a self, tuple: &Tuple<'a>, texts: Option<&'a Bump>) -> Result<Cell<'a>, Malformed> {
        let scope = Scope { variables: TupleFields { tuple, fields: &self.fields }, texts };
        match self.fast.as_ref().and_then(|node| node.result(&scope)) {
            Some(value) => Ok(Cell::Plain(value)),
            None => self.interpret(tuple),
        }
    }

    /// Whether it holds for a tuple.
    #[inline]
    pub fn test(&self, tuple: &Tuple<'_>) -> Result<bool, Malformed> {
        let texts = Bump::new();
        let scope = Scope { variables: TupleFields { tuple, fields: &self.fields }, texts: Some(&texts) };
        if let Some(truth) = self.fast.as_ref().and_then(|node| node.truth(&scope)) {
            return Ok(truth);
        }
        match self.interpret(tuple)?.as_value() {
            Value::Bool(truth) => Ok(truth),
            other => Err(self.fault(format!("it gives {}, not true or false", shown(other)))),
        }
    }

    #[inline(never)]
    fn interpret(&self, tuple: &Tuple<'_>) -> Result<Cell<'static>, Malformed> {
        let values = self.fields.iter().map(|field| tuple.get(field)).collect::<Result<Vec<_>, _>>()?;
        self.interpreted.evaluate(&values).map_err(|cause| self.fault(cause))
    }

    #[cold]
    fn fault(&self, cause: impl fmt::Display) -> Malformed {
        Malformed(format!("`{:.80}` fails: {:.300}", self.source, cause.to_string()))
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Json::deserialize(deserializer)? {
            Json::String(source) => source.parse(),
            Json::Array(_) | Json::Object(_) => {
                return Err(de::Error::custom("an expression that starts with a bracket needs quotes around it"));
            }
            constant => constant.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

impl JsonSchema for Expression {
    fn schema_name() -> Cow<'static, str> {
        "Expression".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"], "format": "expression" })
    }
}
