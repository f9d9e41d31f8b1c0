//! Evaluates the common kinds of expression on a tuple in place.
//!
//! Every function here answers as the `cel` crate would, or gives `None` to have that crate asked.

use std::cmp::Ordering;

use bumpalo::Bump;
use gale_dataplane::{AsValue, Value};
use regex::Regex;

use crate::records::Cell;
use crate::records::numbers::plain_number;

pub(super) trait Variables<'a> {
    fn get(&self, place: usize) -> Option<Value<'a>>;
}

pub(super) struct Scope<'a, V> {
    pub variables: V,
    /// Where new text is put.
    pub texts: Option<&'a Bump>,
}

pub(super) enum Node {
    Field(usize),
    Constant(Cell<'static>),
    Test(Box<Test>),
    Arithmetic(Arithmetic, Box<[Node; 2]>),
    Conditional(Box<[Node; 3]>),
    Index(Box<[Node; 2]>),
    Function(Function, Box<Node>),
}

pub(super) enum Test {
    And([Node; 2]),
    Or([Node; 2]),
    Not(Node),
    /// Whether the two are equal, or with `false` whether they differ.
    Equal(bool, [Node; 2]),
    /// Whether the two are in either of these orders.
    Order([Ordering; 2], [Node; 2]),
    Among(Node, Vec<Cell<'static>>),
    Has(Node, String),
    Text(fn(&str, &str) -> bool, [Node; 2]),
    Matches(Node, Regex),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    Negate,
    Size,
    Int,
    Double,
    String,
    LowerAscii,
    UpperAscii,
}

impl Node {
    /// The value of a whole expression.
    #[inline(always)]
    pub fn result<'a>(&'a self, scope: &Scope<'a, impl Variables<'a>>) -> Option<Value<'a>> {
        self.value(scope).filter(|value| !matches!(value, Value::Float(float) if !float.is_finite()))
    }

    #[inline(always)]
    pub fn truth<'a>(&'a self, scope: &Scope<'a, impl Variables<'a>>) -> Option<bool> {
        match self {
            Self::Test(test) => test.truth(scope),
            _ => match self.compute(scope)? {
                Value::Bool(truth) => Some(truth),
                _ => None,
            },
        }
    }

    #[inline(always)]
    fn value<'a>(&'a self, scope: &Scope<'a, impl Variables<'a>>) -> Option<Value<'a>> {
        match self {
            Self::Field(place) => scope.variables.get(*place),
            Self::Constant(constant) => Some(constant.as_value()),
            _ => self.compute(scope),
        }
    }

    #[inline(never)]
    fn compute<'a>(&'a self, scope: &Scope<'a, impl Variables<'a>>) -> Option<Value<'a>> {
        match self {
            Self::Field(place) => scope.variables.get(*place),
            Self::Constant(constant) => Some(constant.as_value()),
            Self::Test(test) => test.truth(scope).map(Value::Bool),
            Self::Arithmetic(operator, sides) => match (sides[0].value(scope)?, sides[1].value(scope)?) {
                (Value::Text(left), Value::Text(right)) if *operator == Arithmetic::Add => {
                    let mut both =
                        bumpalo::collections::String::with_capacity_in(left.len() + right.len(), scope.texts?);
                    both.extend([left, right]);
                    Some(Value::Text(both.into_bump_str()))
                }
                (left, right) => operator.apply(numbers(left, right)?),
            },
            Self::Conditional(parts) => parts[if parts[0].truth(scope)? { 1 } else { 2 }].value(scope),
            Self::Index(parts) => match (parts[0].compute(scope)?, parts[1].value(scope)?) {
                (Value::Map(map), Value::Text(key)) => map.get(key),
                (Value::List(list), Value::Int(index)) => list.iter().nth(index.try_into().ok()?),
                _ => None,
            },
            Self::Function(function, argument) => function.apply(argument.value(scope)?, scope.texts),
        }
    }
}

impl Test {
    fn truth<'a>(&'a self, scope: &Scope<'a, impl Variables<'a>>) -> Option<bool> {
        let text = |node: &'a Node| if let Value::Text(text) = node.value(scope)? { Some(text) } else { None };
        Some(match self {
            Self::And([left, right]) => left.truth(scope)? && right.truth(scope)?,
            Self::Or([left, right]) => left.truth(scope)? || right.truth(scope)?,
            Self::Not(test) => !test.truth(scope)?,
            Self::Equal(wanted, [left, right]) => equal(left.value(scope)?, right.value(scope)?)? == *wanted,
            Self::Order(orders, [left, right]) => {
                let order = match (left.value(scope)?, right.value(scope)?) {
                    (Value::Text(left), Value::Text(right)) => left.cmp(right),
                    (left, right) => numbers(left, right)?.order()?,
                };
                order == orders[0] || order == orders[1]
            }
            Self::Among(wanted, items) => {
                let wanted = wanted.value(scope)?;
                let mut verdicts = items.iter().map(|item| equal(wanted, item.as_value()));
                verdicts.find(|verdict| *verdict != Some(false)).unwrap_or(Some(false))?
            }
            Self::Has(map, key) => match map.compute(scope)? {
                Value::Map(map) => map.get(key).is_some(),
                _ => return None,
            },
            Self::Text(test, [subject, part]) => test(text(subject)?, text(part)?),
            Self::Matches(subject, pattern) => pattern.is_match(text(subject)?),
        })
    }
}

/// Two numbers of the same kind.
#[derive(Clone, Copy)]
enum Numbers {
    Ints(i64, i64),
    Floats(f64, f64),
}

impl Numbers {
    #[inline(always)]
    fn order(self) -> Option<Ordering> {
        match self {
            Self::Ints(left, right) => Some(left.cmp(&right)),
            Self::Floats(left, right) => left.partial_cmp(&right),
        }
    }
}

#[inline(always)]
fn number(value: Value<'_>) -> Option<Value<'_>> {
    if let Value::Text(text) = value { spelt(text) } else { Some(value) }
}

#[inline(never)]
fn spelt(text: &str) -> Option<Value<'static>> {
    plain_number(text)
}

#[inline(always)]
fn numbers(left: Value<'_>, right: Value<'_>) -> Option<Numbers> {
    Some(match (number(left)?, number(right)?) {
        (Value::Int(left), Value::Int(right)) => Numbers::Ints(left, right),
        (Value::Int(left), Value::Float(right)) => Numbers::Floats(left as f64, right),
        (Value::Float(left), Value::Int(right)) => Numbers::Floats(left, right as f64),
        (Value::Float(left), Value::Float(right)) => Numbers::Floats(left, right),
        _ => return None,
    })
}

#[inline(always)]
fn equal(left: Value<'_>, right: Value<'_>) -> Option<bool> {
    match (left, right) {
        (Value::Text(left), Value::Text(right)) => Some(left == right),
        (Value::Bool(left), Value::Bool(right)) => Some(left == right),
        (Value::Null, other) | (other, Value::Null) => Some(matches!(other, Value::Null)),
        _ => numbers(left, right).map(|numbers| numbers.order() == Some(Ordering::Equal)),
    }
}

impl Arithmetic {
    #[inline(always)]
    fn apply(self, numbers: Numbers) -> Option<Value<'static>> {
        Some(match numbers {
            Numbers::Ints(left, right) => Value::Int(match self {
                Self::Add => left.checked_add(right),
                Self::Subtract => left.checked_sub(right),
                Self::Multiply => left.checked_mul(right),
                Self::Divide => left.checked_div(right),
                Self::Remainder => left.checked_rem(right),
            }?),
            Numbers::Floats(left, right) => Value::Float(match self {
                Self::Add => left + right,
                Self::Subtract => left - right,
                Self::Multiply => left * right,
                Self::Divide => left / right,
                Self::Remainder => left % right,
            }),
        })
    }
}

impl Function {
    fn apply<'a>(self, argument: Value<'a>, texts: Option<&'a Bump>) -> Option<Value<'a>> {
        Some(match (self, argument) {
            (Self::Negate, _) => match number(argument)? {
                Value::Int(int) => Value::Int(int.checked_neg()?),
                Value::Float(float) => Value::Float(-float),
                _ => return None,
            },
            (Self::Size, Value::Text(text)) => Value::Int(text.chars().count() as i64),
            (Self::Size, Value::List(list)) => Value::Int(list.iter().count() as i64),
            (Self::Int, Value::Int(_)) | (Self::Double, Value::Float(_)) | (Self::String, Value::Text(_)) => argument,
            (Self::Int, Value::Float(float)) if float.abs() < i64::MAX as f64 => Value::Int(float as i64),
            (Self::Int, Value::Text(text)) => Value::Int(text.parse().ok()?),
            (Self::Double, Value::Int(int)) => Value::Float(int as f64),
            (Self::Double, Value::Text(text)) => Value::Float(text.parse().ok()?),
            (Self::String, Value::Int(int)) => Value::Text(bumpalo::format!(in texts?, "{}", int).into_bump_str()),
            (Self::LowerAscii | Self::UpperAscii, Value::Text(text)) => {
                let text = texts?.alloc_str(text);
                if self == Self::LowerAscii {
                    text.make_ascii_lowercase()
                } else {
                    text.make_ascii_uppercase()
                }
                Value::Text(text)
            }
            _ => return None,
        })
    }
}
