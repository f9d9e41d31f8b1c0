//! Reads numbers from text: as programs write them, and as people do.

use gale_dataplane::Value;
use schemars::JsonSchema;
use serde::Deserialize;

/// What comes before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Decimal {
    Point,
    Comma,
}

const NOT_A_NUMBER: &str = "is not a number";
const AMBIGUOUS: &str =
    "may be a fraction or thousands; say which with `spelling: { decimal: point }` or `{ decimal: comma }`";
/// What can only be between groups of digits.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// An integer of 64 bits, or a finite float, with nothing but spaces around it.
#[inline]
pub(crate) fn plain_number(text: &str) -> Option<Value<'static>> {
    let text = text.trim_ascii();
    if let Ok(int) = text.parse() {
        return Some(Value::Int(int));
    }
    // A longer integer is some kind of id, which a float would make equal to its neighbours.
    if !text.contains(['.', 'e', 'E']) {
        return text.parse().ok().map(Value::Unsigned);
    }
    text.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::Float)
}

/// Also reads `1,234.5`, `1.234,5`, `1 234` and `(5)`. `commas_likely` makes `1.234` ambiguous, as `1,234` always
/// is. The error completes "the value ...".
pub(super) fn spelt_number(
    text: &str,
    decimal: Option<Decimal>,
    commas_likely: bool,
) -> Result<Value<'static>, &'static str> {
    let text = text.trim();
    let point_is_decimal = decimal.map_or(!commas_likely, |decimal| decimal == Decimal::Point);
    if let Some(number) = plain_number(text).filter(|_| point_is_decimal || !text.contains('.')) {
        return Ok(number);
    }
    let bracketed = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    let negative = bracketed.or(text.strip_prefix(['-', '−'])).or(text.strip_suffix('-'));
    let unsigned = negative.or(text.strip_prefix('+')).unwrap_or(text);
    let mark = match decimal {
        Some(Decimal::Point) => '.',
        Some(Decimal::Comma) => ',',
        None => decimal_mark(unsigned, commas_likely)?,
    };
    let (whole, fraction) = unsigned.split_once(mark).map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    let groups: Vec<_> = whole.split(|c| c == '.' || c == ',' || SPACERS.contains(&c)).collect();
    let is_grouped_well = match groups[..] {
        [first, ref middle @ .., last] => {
            could_lead(first) && middle.iter().all(|group| matches!(group.len(), 2 | 3)) && last.len() == 3
        }
        _ => true,
    };
    if !is_grouped_well || whole.starts_with(['+', '-']) {
        return Err(NOT_A_NUMBER);
    }
    let (sign, point) = (negative.map_or("", |_| "-"), fraction.map_or("", |_| "."));
    plain_number(&[sign, &groups.concat(), point, fraction.unwrap_or_default()].concat()).ok_or(NOT_A_NUMBER)
}

/// Whether these digits can be the first group of several.
fn could_lead(digits: &str) -> bool {
    (1..=3).contains(&digits.len()) && !digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn decimal_mark(unsigned: &str, commas_likely: bool) -> Result<char, &'static str> {
    let Some(at) = unsigned.rfind(['.', ',']) else { return Ok('.') };
    let (before, after) = (&unsigned[..at], &unsigned[at + 1..]);
    let (last, other) = if unsigned[at..].starts_with('.') { ('.', ',') } else { (',', '.') };
    let could_group = could_lead(before) && after.len() == 3 && after.bytes().all(|byte| byte.is_ascii_digit());
    match before.contains(last) {
        true => Ok(other),
        false if could_group && (last == ',' || commas_likely) => Err(AMBIGUOUS),
        false => Ok(last),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_spellings_give_the_same_number() {
        for text in ["-1234.5", " -1,234.5", "-1.234,5", "−1 234,50", "(1'234.5)", "1234,5-", "-1.2345E+03"] {
            for commas_likely in [false, true] {
                assert_eq!(spelt_number(text, None, commas_likely), Ok(Value::Float(-1234.5)), "{text}");
            }
        }
        for text in ["+1234567", "1,234,567", "1.234.567", "12,34,567", "1\u{a0}234\u{a0}567"] {
            assert_eq!(spelt_number(text, None, false), Ok(Value::Int(1_234_567)), "{text}");
        }
    }

    #[test]
    fn what_is_ambiguous_needs_the_option_and_nonsense_is_refused() {
        assert_eq!(spelt_number("1,234", None, false), Err(AMBIGUOUS));
        assert_eq!(spelt_number("1.234", None, true), Err(AMBIGUOUS));
        assert_eq!(spelt_number("1.234", None, false), Ok(Value::Float(1.234)));
        assert_eq!(spelt_number("0,234", None, true), Ok(Value::Float(0.234)));
        assert_eq!(spelt_number("1.234", Some(Decimal::Comma), false), Ok(Value::Int(1234)));
        assert_eq!(spelt_number("1,234", Some(Decimal::Point), true), Ok(Value::Int(1234)));
        assert_eq!(spelt_number("1.5", Some(Decimal::Comma), true), Err(NOT_A_NUMBER));
        for text in ["", "-", "1 2", "1.2.3", "--1", "+-1", "NaN", "inf", "1e999", "5%", "123456789012345678901234"] {
            assert_eq!(spelt_number(text, None, false), Err(NOT_A_NUMBER), "{text}");
        }
    }
}
