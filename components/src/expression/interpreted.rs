//! Has the `cel` crate evaluate an expression, which takes copies of the fields and of the result.

use std::collections::HashMap;
use std::sync::Arc;

use cel::common::ast::Expr;
use cel::objects::{Key, Map, OptionalValue};
use cel::{Context, Env, ExecutionError, IdedExpr, Value as Cel};
use gale_dataplane::{Packed, Value};

use super::check::{children, variable_of};
use super::library::lenient_form;
use crate::records::Cell;

pub(super) struct Interpreted {
    tree: IdedExpr,
    environment: Arc<Env>,
}

impl Interpreted {
    pub fn new(mut tree: IdedExpr, environment: Arc<Env>) -> Self {
        make_lenient(&mut tree.expr);
        Self { tree, environment }
    }

    /// `fields` are in the order of their places.
    pub fn evaluate(&self, fields: &[Value<'_>]) -> Result<Cell<'static>, String> {
        let mut context = Context::with_env(Arc::clone(&self.environment));
        for (place, value) in fields.iter().enumerate() {
            context.add_variable_from_value(variable_of(place), to_cel(*value)?);
        }
        match context.resolve(&self.tree).map_err(cause)? {
            Cel::String(text) => Ok(Cell::Text(Arc::unwrap_or_clone(text))),
            other => Packed::new(&from_cel(&other)?).map(Cell::Nested).map_err(|error| error.to_string()),
        }
    }
}

fn make_lenient(expression: &mut Expr) {
    // A macro adds to its list in place only as long as that is CEL's own `+`.
    if let Expr::Call(call) = expression
        && !call.args.first().is_some_and(|left| matches!(&left.expr, Expr::Ident(name) if name == "@result"))
        && let Some(name) = lenient_form(&call.func_name)
    {
        call.func_name = name;
    }
    children(expression).into_iter().for_each(|child| make_lenient(&mut child.expr));
}

fn cause(error: ExecutionError) -> String {
    match error {
        ExecutionError::FunctionError { function, message } => format!("in `{function}`, {message}"),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "it divides by zero".to_owned(),
        ExecutionError::Overflow(..) => "an integer overflows".to_owned(),
        ExecutionError::NoSuchKey(key) => format!("there is no key `{key}`; test for it with has(...)"),
        other => other.to_string(),
    }
}

fn to_cel(value: Value<'_>) -> Result<Cel, String> {
    Ok(match value {
        Value::Null => Cel::Null,
        Value::Bool(truth) => Cel::Bool(truth),
        Value::Int(int) => Cel::Int(int),
        Value::Unsigned(int) => Cel::UInt(int),
        Value::Float(float) => Cel::Float(float),
        Value::Text(text) => text.into(),
        Value::Bytes(bytes) => Cel::Bytes(Arc::new(bytes.to_vec())),
        Value::List(list) => Cel::List(Arc::new(list.iter().map(to_cel).collect::<Result<_, _>>()?)),
        Value::Map(map) => {
            let mut entries = HashMap::new();
            for (key, value) in map.iter() {
                let key: Key = to_cel(key)?.try_into().map_err(|key| format!("a map has the key {key:?}"))?;
                // Of two equal keys the first counts, as it does for a tuple's own map.
                entries.entry(key).or_insert(to_cel(value)?);
            }
            Cel::Map(Map { map: Arc::new(entries) })
        }
    })
}

fn from_cel(value: &Cel) -> Result<rmpv::Value, String> {
    Ok(match value {
        Cel::Null => rmpv::Value::Nil,
        Cel::Bool(truth) => (*truth).into(),
        Cel::Int(int) => (*int).into(),
        Cel::UInt(int) => (*int).into(),
        Cel::Float(float) if float.is_finite() => (*float).into(),
        // JSON has no such number, so it would become null further on.
        Cel::Float(float) => return Err(format!("it gives {float}, which is not a finite number")),
        Cel::String(text) => text.as_str().into(),
        Cel::Bytes(bytes) => bytes.as_slice().into(),
        Cel::Timestamp(time) => time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true).into(),
        Cel::Duration(duration) => duration.num_milliseconds().into(),
        Cel::List(items) => rmpv::Value::Array(items.iter().map(from_cel).collect::<Result<_, _>>()?),
        Cel::Map(Map { map }) => {
            // In order, so that equal maps are equal keys.
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            let entries = entries.into_iter().map(|(key, value)| Ok((from_cel(&key.into())?, from_cel(value)?)));
            rmpv::Value::Map(entries.collect::<Result<_, String>>()?)
        }
        other => match <&OptionalValue>::try_from(other) {
            Ok(optional) => optional.value().map_or(Ok(rmpv::Value::Nil), from_cel)?,
            Err(_) => return Err(format!("it gives {other:?}, which a tuple cannot hold")),
        },
    })
}
