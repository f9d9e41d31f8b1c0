//! The functions that expressions can call, and operators that take any two kinds of number.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::operators::{
    ADD, DIVIDE, EQUALS, GREATER, GREATER_EQUALS, IN, LESS, LESS_EQUALS, MODULO, MULTIPLY, NEGATE, NOT_EQUALS,
    SUBSTRACT,
};
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelString, CelTimestamp, CelUInt, DYN_TYPE, INT_TYPE, STRING_TYPE,
    TIMESTAMP_TYPE,
};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, RuntimeOptions, extensions};
use gale_dataplane::Value;
use regex::Regex;

use crate::records::numbers::plain_number;
use crate::records::shown;

/// How many items the macros of one evaluation may visit.
const MOST_ITERATIONS: u64 = 1_000_000;
const MOST_CACHED_PATTERNS: usize = 64;
const BINARY: [&str; 12] =
    [ADD, SUBSTRACT, MULTIPLY, DIVIDE, MODULO, EQUALS, NOT_EQUALS, LESS, LESS_EQUALS, GREATER, GREATER_EQUALS, IN];

type Answer<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// The function that takes the place of one of CEL's operators, which accept only numbers of the same kind.
pub(super) fn lenient_form(operator: &str) -> Option<String> {
    (BINARY.contains(&operator) || operator == NEGATE).then(|| format!("@lenient{operator}"))
}

pub(super) fn environment() -> Result<Arc<Env>, String> {
    static SHARED: LazyLock<Result<Arc<Env>, DeclarationError>> = LazyLock::new(|| build().map(Arc::new));
    SHARED.as_ref().cloned().map_err(|error| format!("cannot be compiled: {error}"))
}

fn build() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::math)?;
    env.add_overload("matches", "matches", vec![STRING_TYPE, STRING_TYPE], matches)?;
    env.add_member_overload("matches", "string_matches", STRING_TYPE, vec![STRING_TYPE], matches)?;
    env.add_overload("millis", "millis", vec![TIMESTAMP_TYPE], millis)?;
    for rounding in ["math.ceil", "math.floor", "math.round", "math.trunc"] {
        env.add_overload(rounding, "of_int", vec![INT_TYPE], |arguments| exactly(arguments).map(|[int]| int))?;
    }
    for (operator, name) in BINARY.into_iter().filter_map(|operator| Some((operator, lenient_form(operator)?))) {
        env.add_overload_with(&name, &name, vec![DYN_TYPE, DYN_TYPE], move |arguments| binary(operator, arguments))?;
    }
    lenient_form(NEGATE).iter().try_for_each(|name| env.add_overload(name, name, vec![DYN_TYPE], negate))?;
    Ok(env)
}

fn exactly<'b, 'v, const N: usize>(arguments: Vec<CowVal<'b, 'v>>) -> Result<[CowVal<'b, 'v>; N], ExecutionError> {
    arguments.try_into().map_err(|given: Vec<_>| ExecutionError::invalid_argument_count(N, given.len()))
}

fn truth<'b, 'v>(truth: bool) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(truth)))
}

fn text(value: &dyn Val) -> Option<&str> {
    value.downcast_ref::<CelString>().map(CelString::inner)
}

fn matches<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Answer<'b, 'v> {
    thread_local!(static PATTERNS: RefCell<HashMap<String, Regex>> = RefCell::default());
    let [subject, pattern] = exactly(arguments)?;
    let [subject, pattern] = [&subject, &pattern].map(|argument| text(argument.as_ref()).unwrap_or_default());
    PATTERNS.with_borrow_mut(|patterns| {
        if !patterns.contains_key(pattern) {
            if patterns.len() >= MOST_CACHED_PATTERNS {
                patterns.clear();
            }
            let compiled = Regex::new(pattern).map_err(|error| ExecutionError::function_error("matches", error))?;
            patterns.insert(pattern.to_owned(), compiled);
        }
        truth(patterns.get(pattern).is_some_and(|compiled| compiled.is_match(subject)))
    })
}

fn millis<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Answer<'b, 'v> {
    let [time] = exactly(arguments)?;
    let millis = time.downcast_ref::<CelTimestamp>().map(|time| time.inner().timestamp_millis());
    Ok(CowVal::owned(CelInt::from(millis.unwrap_or_default())))
}

fn number(value: &dyn Val) -> Option<Value<'static>> {
    let int = || value.downcast_ref::<CelInt>().map(|int| Value::Int(*int.inner()));
    let unsigned = || value.downcast_ref::<CelUInt>().map(|int| Value::Unsigned(*int.inner()));
    int().or_else(unsigned).or_else(|| value.downcast_ref::<CelDouble>().map(|float| Value::Float(*float.inner())))
}

fn spelt(value: &dyn Val) -> Option<Value<'static>> {
    number(value).or_else(|| plain_number(text(value)?))
}

fn boxed(number: Value<'_>) -> Option<Box<dyn Val>> {
    match number {
        Value::Int(int) => Some(Box::new(CelInt::from(int))),
        Value::Unsigned(int) => Some(Box::new(CelUInt::from(int))),
        Value::Float(float) => Some(Box::new(CelDouble::from(float))),
        _ => None,
    }
}

/// The operands as numbers of one kind, if they are to be taken as numbers. Text that spells a number is one
/// beside a number, or under an operator that has no meaning for text.
fn as_numbers(operator: &str, left: &dyn Val, right: &dyn Val) -> Option<[Box<dyn Val>; 2]> {
    let is_numeric = [SUBSTRACT, MULTIPLY, DIVIDE, MODULO].contains(&operator);
    if !is_numeric && number(left).or(number(right)).is_none() {
        return None;
    }
    let like = |number, other| match (number, other) {
        (Value::Int(int), Value::Float(_)) => Value::Float(int as f64),
        (Value::Unsigned(int), Value::Float(_)) => Value::Float(int as f64),
        (Value::Unsigned(int), Value::Int(_)) => int.into(),
        (Value::Int(int @ 0..), Value::Unsigned(other)) if other > i64::MAX.cast_unsigned() => {
            Value::Unsigned(int.cast_unsigned())
        }
        _ => number,
    };
    let (left, right) = (spelt(left)?, spelt(right)?);
    Some([boxed(like(left, right))?, boxed(like(right, left))?])
}

fn binary<'b, 'v>(operator: &str, arguments: Vec<CowVal<'b, 'v>>) -> Answer<'b, 'v> {
    let [left, right] = exactly(arguments)?;
    let answer = match as_numbers(operator, left.as_ref(), right.as_ref()) {
        Some([left, right]) => strict(operator, left.as_ref(), right.as_ref()),
        None => strict(operator, left.as_ref(), right.as_ref()),
    };
    match answer {
        Some(Err(ExecutionError::UnsupportedBinaryOperator(..) | ExecutionError::ValuesNotComparable(..))) | None => {
            let (symbol, left, right) = (operator.trim_matches(['_', '@']), show(left.as_ref()), show(right.as_ref()));
            Err(ExecutionError::function_error(symbol, format!("it cannot take {left} and {right}")))
        }
        Some(answer) => answer.map(CowVal::Owned),
    }
}

/// The operator as CEL has it. `None` if it has no meaning for the left operand.
fn strict<'v>(
    operator: &str,
    left: &(dyn Val + 'v),
    right: &(dyn Val + 'v),
) -> Option<Result<Box<dyn Val + 'v>, ExecutionError>> {
    let floats = left.downcast_ref::<CelDouble>().zip(right.downcast_ref::<CelDouble>());
    let answer = match (operator, floats) {
        (ADD, _) => left.as_adder()?.add(right),
        (SUBSTRACT, _) => left.as_subtractor()?.sub(right),
        (MULTIPLY, _) => left.as_multiplier()?.mul(right),
        (DIVIDE, _) => left.as_divider()?.div(right),
        (MODULO, Some((left, right))) => Ok(CowVal::owned(CelDouble::from(left.inner() % right.inner()))),
        (MODULO, None) => left.as_modder()?.modulo(right),
        (EQUALS, _) => truth(left.equals(right)),
        (NOT_EQUALS, _) => truth(!left.equals(right)),
        (IN, _) => match right.downcast_ref::<CelList>() {
            Some(list) => truth(list.iter().any(|item| match as_numbers(EQUALS, left, item.as_ref()) {
                Some([left, item]) => left.equals(item.as_ref()),
                None => left.equals(item.as_ref()),
            })),
            None => right.as_container()?.contains(left).and_then(truth),
        },
        (_, Some((left, right))) if left.inner().is_nan() || right.inner().is_nan() => truth(false),
        _ => left.as_comparer()?.compare(right).and_then(|order| {
            truth(match order {
                Ordering::Less => [LESS, LESS_EQUALS].contains(&operator),
                Ordering::Equal => [LESS_EQUALS, GREATER_EQUALS].contains(&operator),
                Ordering::Greater => [GREATER, GREATER_EQUALS].contains(&operator),
            })
        }),
    };
    Some(answer.map(CowVal::into_owned))
}

fn negate<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Answer<'b, 'v> {
    let [operand] = exactly(arguments)?;
    let number = spelt(operand.as_ref()).and_then(boxed);
    match number.as_deref().and_then(Val::as_negator) {
        Some(number) => number.negate().map(CowVal::Owned),
        None => Err(ExecutionError::function_error("-", format!("it cannot take {}", show(operand.as_ref())))),
    }
}

fn show(value: &dyn Val) -> String {
    let plain = number(value).or(text(value).map(Value::Text));
    plain.map_or_else(|| value.get_type().name().trim_end_matches("_type").to_owned(), shown)
}
