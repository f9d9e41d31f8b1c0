//! Reads dates and times as people, spreadsheets and logs spell them.

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveTime, TimeZone, Weekday};
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::Deserialize;

/// What `01/02/2030` starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum DateOrder {
    DayFirst,
    MonthFirst,
}

const NOT_A_TIME: &str = "is not a time: give milliseconds since 1970, or a date such as 2030-01-31T12:00:00Z";
const AMBIGUOUS: &str =
    "may start with its day or its month; say which with `spelling: { dates: day-first }` or `{ dates: month-first }`";
const UNKNOWN_ZONE: &str = "ends in what is neither UTC nor an offset such as +02:00";
const CLOCKS_CHANGED: &str = "does not name one moment in its zone, as the clocks changed then";

/// `%B` takes a month's name in full or short. A `%Y` that finds two digits is tried again as `%y`.
const CLEAR_DATES: [&str; 8] =
    ["%Y-%m-%d", "%d/%B/%Y", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y"];
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%H:%M:%S%.f", "%I:%M %p", "%H:%M"];

/// Milliseconds since 1970. A time with no offset is in `zone`. The error completes "the value ...".
pub(super) fn spelt_time(text: &str, order: Option<DateOrder>, zone: Tz) -> Result<i64, &'static str> {
    let text = text.trim();
    let weekday = text.split_once([',', ' ']).filter(|(word, _)| word.parse::<Weekday>().is_ok());
    let (date, rest) = date(weekday.map_or(text, |(_, rest)| rest.trim_start()), order)?;
    let rest = rest.trim_start_matches(['T', ' ', ',', ':']).replace(',', ".");
    let (time, offset) = match rest.as_str() {
        "" => (NaiveTime::MIN, ""),
        rest => CLOCKS.iter().find_map(|form| NaiveTime::parse_and_remainder(rest, form).ok()).ok_or(NOT_A_TIME)?,
    };
    let (local, offset) = (date.and_time(time), offset.trim());
    let millis = match ["UTC", "GMT", "Z"].iter().find_map(|name| offset.strip_prefix(name)).unwrap_or(offset) {
        _ if offset.is_empty() => zone.from_local_datetime(&local).single().map(|time| time.timestamp_millis()),
        "" => Some(local.and_utc().timestamp_millis()),
        offset => {
            let minutes = if offset.len() == "+02".len() { "00" } else { "" };
            let offset: FixedOffset = [offset, minutes].concat().parse().map_err(|_| UNKNOWN_ZONE)?;
            offset.from_local_datetime(&local).single().map(|time| time.timestamp_millis())
        }
    };
    millis.ok_or(CLOCKS_CHANGED)
}

fn date(text: &str, order: Option<DateOrder>) -> Result<(NaiveDate, &str), &'static str> {
    let first = |forms: &[&str]| forms.iter().find_map(|form| date_as(text, form));
    first(&CLEAR_DATES).map(Ok).unwrap_or_else(|| match order {
        Some(DateOrder::DayFirst) => first(&DAY_FIRST).ok_or(NOT_A_TIME),
        Some(DateOrder::MonthFirst) => first(&MONTH_FIRST).ok_or(NOT_A_TIME),
        // Those who write dots put the day first.
        None => match (first(&DAY_FIRST), first(&MONTH_FIRST[..2])) {
            (Some(one), Some(other)) if one != other => Err(AMBIGUOUS),
            (one, other) => one.or(other).ok_or(NOT_A_TIME),
        },
    })
}

fn date_as<'t>(text: &'t str, form: &str) -> Option<(NaiveDate, &'t str)> {
    let (date, rest) = NaiveDate::parse_and_remainder(text, form).ok()?;
    match date.year() {
        1000..=9999 => Some((date, rest)),
        0..100 if form.ends_with("%Y") => NaiveDate::parse_and_remainder(text, &form.replace("%Y", "%y")).ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2030-01-31T15:04:00Z.
    const TIME: i64 = 1_896_102_240_000;

    #[test]
    fn other_spellings_give_the_same_time() {
        for text in [
            "2030-01-31 15:04",
            "2030-01-31T15:04:00.000",
            "2030-01-31 15:04:00,000 UTC",
            "2030/1/31 17:04:00+02",
            "31/Jan/2030:08:04:00 -0700",
            "Thu, 31 Jan 2030 15:04:00 GMT",
            "Thursday, January 31, 2030 3:04 PM",
            "31-Jan-30 15:04",
            "31.01.2030 15:04",
            "31/01/30 15:04",
            "1/31/2030 3:04:00 pm",
        ] {
            assert_eq!(spelt_time(text, None, Tz::UTC), Ok(TIME), "{text}");
        }
        assert_eq!(spelt_time("2030-01-31 16:04", None, Tz::Europe__Berlin), Ok(TIME));
        assert_eq!(spelt_time("1970-01-02", None, Tz::UTC), Ok(86_400_000));
    }

    #[test]
    fn what_is_ambiguous_is_never_guessed() {
        let days = |text, order| spelt_time(text, order, Tz::UTC).map(|millis| millis / 86_400_000);
        assert_eq!(days("01/02/1970", None), Err(AMBIGUOUS));
        assert_eq!(days("01/02/1970", Some(DateOrder::DayFirst)), Ok(31));
        assert_eq!(days("01/02/1970", Some(DateOrder::MonthFirst)), Ok(1));
        assert_eq!(days("01/31/1970", Some(DateOrder::DayFirst)), Err(NOT_A_TIME));
        assert_eq!(days("2030-01-31 15:04 CST", None), Err(UNKNOWN_ZONE));
        assert_eq!(spelt_time("2030-10-27 02:30", None, Tz::Europe__Berlin), Err(CLOCKS_CHANGED));
        for text in ["", "soon", "2030-02-30", "45292.5", "2030-01-31 25:00"] {
            assert_eq!(days(text, None), Err(NOT_A_TIME), "{text}");
        }
    }
}
