//! Turns CEL's tree into the fast one, if it has only the kinds of expression that the fast one knows.

use std::cmp::Ordering::{Equal, Greater, Less};

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators as op};
use gale_dataplane::Value;
use regex::Regex;

use super::check::{place_of, text_literal};
use super::fast::{Arithmetic, Function, Node, Test};
use crate::records::Cell;

/// Sets `makes_text` if any part may.
pub(super) fn lower(expression: &IdedExpr, makes_text: &mut bool) -> Option<Node> {
    match &expression.expr {
        Expr::Ident(name) => place_of(name).map(Node::Field),
        Expr::Literal(_) => constant(expression).map(Node::Constant),
        Expr::Select(select) => {
            let (map, key) = (lower(&select.operand, makes_text)?, select.field.clone());
            Some(match select.test {
                true => Node::Test(Box::new(Test::Has(map, key))),
                false => Node::Index(Box::new([map, Node::Constant(Cell::Text(key))])),
            })
        }
        Expr::Call(call) => lower_call(call, makes_text),
        _ => None,
    }
}

fn constant(expression: &IdedExpr) -> Option<Cell<'static>> {
    let Expr::Literal(literal) = &expression.expr else { return None };
    Some(match literal {
        LiteralValue::Null => Value::Null.into(),
        LiteralValue::Boolean(truth) => Value::Bool(*truth.inner()).into(),
        LiteralValue::Int(int) => Value::Int(*int.inner()).into(),
        LiteralValue::Double(float) => Value::Float(*float.inner()).into(),
        LiteralValue::String(text) => Cell::Text(text.inner().to_owned()),
        LiteralValue::UInt(_) | LiteralValue::Bytes(_) => return None,
    })
}

fn lower_all<const N: usize>(arguments: &[&IdedExpr], makes_text: &mut bool) -> Option<[Node; N]> {
    let nodes = arguments.iter().map(|argument| lower(argument, makes_text));
    nodes.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// A method's receiver is its first argument: the check has refused any function that is called the wrong way.
fn lower_call(call: &CallExpr, makes_text: &mut bool) -> Option<Node> {
    let (name, arguments): (_, Vec<_>) =
        (&*call.func_name, call.target.as_deref().into_iter().chain(&call.args).collect());
    *makes_text |= [op::ADD, "string", "lowerAscii", "upperAscii"].contains(&name);
    if let Some(operator) = arithmetic(name) {
        return Some(Node::Arithmetic(operator, Box::new(lower_all(&arguments, makes_text)?)));
    }
    if let Some(function) = function(name) {
        return lower_all(&arguments, makes_text).map(|[argument]| Node::Function(function, Box::new(argument)));
    }
    let test = match (name, &arguments[..]) {
        (op::CONDITIONAL, _) => return Some(Node::Conditional(Box::new(lower_all(&arguments, makes_text)?))),
        (op::INDEX, _) => return Some(Node::Index(Box::new(lower_all(&arguments, makes_text)?))),
        (op::LOGICAL_NOT, [test]) => Test::Not(lower(test, makes_text)?),
        (op::IN, [wanted, IdedExpr { expr: Expr::List(list), .. }]) if list.optional_indices.is_empty() => {
            Test::Among(lower(wanted, makes_text)?, list.elements.iter().map(constant).collect::<Option<_>>()?)
        }
        ("matches", [subject, pattern]) => {
            Test::Matches(lower(subject, makes_text)?, Regex::new(text_literal(pattern)?).ok()?)
        }
        _ => test_of_two(name, lower_all(&arguments, makes_text)?)?,
    };
    Some(Node::Test(Box::new(test)))
}

fn test_of_two(name: &str, sides: [Node; 2]) -> Option<Test> {
    Some(match name {
        op::LOGICAL_AND => Test::And(sides),
        op::LOGICAL_OR => Test::Or(sides),
        op::EQUALS => Test::Equal(true, sides),
        op::NOT_EQUALS => Test::Equal(false, sides),
        op::LESS => Test::Order([Less, Less], sides),
        op::LESS_EQUALS => Test::Order([Less, Equal], sides),
        op::GREATER => Test::Order([Greater, Greater], sides),
        op::GREATER_EQUALS => Test::Order([Greater, Equal], sides),
        "contains" => Test::Text(|text, part| text.contains(part), sides),
        "startsWith" => Test::Text(|text, part| text.starts_with(part), sides),
        "endsWith" => Test::Text(|text, part| text.ends_with(part), sides),
        _ => return None,
    })
}

fn arithmetic(name: &str) -> Option<Arithmetic> {
    Some(match name {
        op::ADD => Arithmetic::Add,
        op::SUBSTRACT => Arithmetic::Subtract,
        op::MULTIPLY => Arithmetic::Multiply,
        op::DIVIDE => Arithmetic::Divide,
        op::MODULO => Arithmetic::Remainder,
        _ => return None,
    })
}

fn function(name: &str) -> Option<Function> {
    Some(match name {
        op::NEGATE => Function::Negate,
        "size" => Function::Size,
        "int" => Function::Int,
        "double" => Function::Double,
        "string" => Function::String,
        "lowerAscii" => Function::LowerAscii,
        "upperAscii" => Function::UpperAscii,
        _ => return None,
    })
}
