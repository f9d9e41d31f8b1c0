//! An aggregate as an option writes it, such as `sum(amount)`.

use std::fmt;

use serde::Deserialize;

const LONGEST_TOP: usize = 10_000;
const CHOICES: &str = "count, count(FIELD), sum(FIELD), min(FIELD), max(FIELD), mean(FIELD), distinct(FIELD) \
                       or top(N, FIELD, MORE FIELDS...)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    Count,
    Sum,
    Min,
    Max,
    Mean,
    Distinct,
    Top(usize),
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Formula {
    pub function: Function,
    pub fields: Vec<String>,
}

impl TryFrom<String> for Formula {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let call = text.trim().strip_suffix(')').and_then(|call| call.split_once('('));
        let (name, arguments) = call.unwrap_or((&text, ""));
        let arguments: Vec<&str> = arguments.split(',').map(str::trim).collect();
        let (function, fields) = match (name.trim().to_lowercase().as_str(), arguments.as_slice()) {
            ("count", ["" | "*"]) => (Function::Count, &[][..]),
            (_, [""]) => return Err(format!("`{text}` is not one of {CHOICES}")),
            ("count", field @ [_]) => (Function::Count, field),
            ("sum", field @ [_]) => (Function::Sum, field),
            ("min", field @ [_]) => (Function::Min, field),
            ("max", field @ [_]) => (Function::Max, field),
            ("mean" | "avg", field @ [_]) => (Function::Mean, field),
            ("distinct", field @ [_]) => (Function::Distinct, field),
            ("top", [length, fields @ ..]) if !fields.is_empty() => match length.parse() {
                Ok(length @ 1..=LONGEST_TOP) => (Function::Top(length), fields),
                _ => return Err(format!("`{text}` must start with a number from 1 to {LONGEST_TOP}")),
            },
            _ => return Err(format!("`{text}` is not one of {CHOICES}")),
        };
        Ok(Self { function, fields: fields.iter().map(|&field| field.to_owned()).collect() })
    }
}

/// Part of the name of saved state, so it must not change.
impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = match self.function {
            Function::Count => "count(",
            Function::Sum => "sum(",
            Function::Min => "min(",
            Function::Max => "max(",
            Function::Mean => "mean(",
            Function::Distinct => "distinct(",
            Function::Top(length) => &format!("top({length}, "),
        };
        write!(f, "{start}{})", self.fields.join(", "))
    }
}
