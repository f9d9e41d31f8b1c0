//! Parses an expression, refuses what could never work, and finds the fields that it reads.

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};
use cel::{Env, IdedExpr};
use regex::Regex;

const LONGEST_BYTES: usize = 4096;
const DEEPEST: u16 = 32;
/// The parser needs more for that depth than a usual thread has.
const PARSER_STACK_BYTES: usize = 64 << 20;
/// `field('Order Date')` reads a field whose name is no identifier.
const FIELD_FUNCTION: &str = "field";
/// Starts the variable that stands for a field. No author can write it, so nothing can shadow it.
const FIELD_PREFIX: &str = "@field";

pub(super) fn variable_of(place: usize) -> String {
    format!("{FIELD_PREFIX}{place}")
}

pub(super) fn place_of(variable: &str) -> Option<usize> {
    variable.strip_prefix(FIELD_PREFIX)?.parse().ok()
}

/// The tree, and the names of its fields by place. The error completes "the expression ...".
pub(super) fn parse(source: &str, environment: &Env) -> Result<(IdedExpr, Vec<String>), String> {
    if source.len() > LONGEST_BYTES {
        return Err(format!("has {} bytes; the limit is {LONGEST_BYTES}", source.len()));
    }
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        let parser = parser.spawn_scoped(scope, || parse_here(source, environment));
        let parsed = parser.map_err(|error| format!("cannot be compiled: {error}"))?.join();
        parsed.unwrap_or_else(|_| Err("is not CEL".to_owned()))
    })
}

fn parse_here(source: &str, environment: &Env) -> Result<(IdedExpr, Vec<String>), String> {
    let mut tree = environment.parser().max_recursion_depth(DEEPEST).parse(source).map_err(|errors| {
        let is_too_deep = errors.errors.iter().any(|error| format!("{error:?}").contains("ecursion limit"));
        match errors.errors.first() {
            Some(error) if !is_too_deep => format!("is not CEL: at column {}, {}", error.pos.1, error.msg),
            _ => too_deep(),
        }
    })?;
    let mut walk = Walk { environment, fields: Vec::new(), bound: Vec::new() };
    walk.visit(&mut tree.expr, 0)?;
    Ok((tree, walk.fields))
}

fn too_deep() -> String {
    format!("nests more than {DEEPEST} deep; split it over two bolts")
}

pub(super) fn text_literal(expression: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &expression.expr { Some(text.inner()) } else { None }
}

/// The expressions directly inside one.
pub(super) fn children(expression: &mut Expr) -> Vec<&mut IdedExpr> {
    match expression {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let entries = map.entries.iter_mut().filter_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => Some([&mut entry.key, &mut entry.value]),
                EntryExpr::StructField(_) => None,
            });
            entries.flatten().collect()
        }
        Expr::Comprehension(fold) => {
            vec![&mut fold.iter_range, &mut fold.accu_init, &mut fold.loop_cond, &mut fold.loop_step, &mut fold.result]
        }
        _ => Vec::new(),
    }
}

struct Walk<'e> {
    environment: &'e Env,
    fields: Vec<String>,
    /// The variables of the macros around the expression in hand.
    bound: Vec<String>,
}

impl Walk<'_> {
    fn visit(&mut self, expression: &mut Expr, depth: u16) -> Result<(), String> {
        if depth > DEEPEST {
            return Err(too_deep());
        }
        let (outer, mut own_variables) = (self.bound.len(), Vec::new());
        match expression {
            Expr::Ident(name) if !self.bound.contains(name) => *expression = self.field(&name.clone()),
            Expr::Call(CallExpr { func_name, target: None, args }) if func_name == FIELD_FUNCTION => {
                let name = if let [only] = &args[..] { text_literal(only).map(str::to_owned) } else { None };
                *expression = self.field(&name.ok_or("needs a quoted name in `field`, such as field('Order Date')")?);
            }
            Expr::Call(call) => {
                self.check_call(call)?;
                // Only here is `bytes` or `type` the name of a type rather than of a field.
                if call.args.iter().any(|side| matches!(&side.expr, Expr::Call(side) if side.func_name == "type")) {
                    let names = call.args.iter().flat_map(|side| match &side.expr {
                        Expr::List(list) => &list.elements[..],
                        _ => std::slice::from_ref(side),
                    });
                    return self.visit_beside_type(names.map(|name| name.expr.clone()).collect(), expression, depth);
                }
            }
            Expr::Comprehension(fold) => {
                own_variables.extend([&fold.iter_var, &fold.accu_var].into_iter().chain(&fold.iter_var2).cloned());
            }
            Expr::Struct(_) | Expr::Unspecified => return Err("makes a message type, and there are none".to_owned()),
            _ => (),
        }
        for (index, child) in children(expression).into_iter().enumerate() {
            // A macro's range and first value are outside its variables' scope.
            if index == 2 {
                self.bound.append(&mut own_variables);
            }
            self.visit(&mut child.expr, depth + 1)?;
        }
        self.bound.truncate(outer);
        Ok(())
    }

    /// Visits a comparison with `type(...)`, leaving alone those of the `others` that name types.
    fn visit_beside_type(&mut self, others: Vec<Expr>, comparison: &mut Expr, depth: u16) -> Result<(), String> {
        let is_type = |name: &String| self.environment.types().find_type(name).is_some();
        let types =
            others.into_iter().filter_map(|other| if let Expr::Ident(name) = other { Some(name) } else { None });
        let (outer, types): (_, Vec<_>) = (self.bound.len(), types.filter(is_type).collect());
        for side in children(comparison) {
            if !matches!(side.expr, Expr::Call(_)) {
                self.bound.extend(types.iter().cloned());
            }
            self.visit(&mut side.expr, depth + 1)?;
            self.bound.truncate(outer);
        }
        Ok(())
    }

    fn field(&mut self, name: &str) -> Expr {
        let place = self.fields.iter().position(|field| field == name).unwrap_or_else(|| {
            self.fields.push(name.to_owned());
            self.fields.len() - 1
        });
        Expr::Ident(variable_of(place))
    }

    fn check_call(&self, call: &mut CallExpr) -> Result<(), String> {
        // In `math.abs(x)`, `math` is no field.
        if let Some(Expr::Ident(space)) = call.target.as_ref().map(|target| &target.expr)
            && let name = format!("{space}.{}", call.func_name)
            && self.environment.function(&name).is_some()
        {
            (call.func_name, call.target) = (name, None);
        }
        let name = &call.func_name;
        if !name.starts_with(char::is_alphabetic) {
            return Ok(());
        }
        let function =
            self.environment.function(name).ok_or_else(|| format!("calls `{name}`, which is no function"))?;
        let (is_method, count) = (call.target.is_some(), call.args.len());
        let arguments = count + usize::from(is_method);
        if !function
            .overloads()
            .any(|form| form.is_member_function() == is_method && form.arg_types().len() == arguments)
        {
            let way = if is_method { "method" } else { "function" };
            return Err(format!("calls `{name}` as a {way} with {count} arguments, and it has no such form"));
        }
        match call.args.last().and_then(text_literal).filter(|_| name == "matches").map(Regex::new) {
            Some(Err(error)) => Err(format!("has a bad regular expression: {error}")),
            _ => Ok(()),
        }
    }
}
