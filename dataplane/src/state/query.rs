//! Answers queries from a task's keyed state: one key, or the highest values.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Instant;

use gale_topology::unknown;
use gale_wire::request::{Found, MOST_ANSWER_BYTES, MOST_TOP, Place, Query, Rank, Reading, Refusal, Select};
use serde::Serialize;

use super::keyed::Keyed;
use super::{HasState, Stored, codec};
use crate::tuple::{Key, check_values, write_value};
use crate::{AsValue, OwnedKey, Packed, Value, Values};

/// Each field of a typed key can be read in two ways, and every combination is looked up.
const MOST_SPELLINGS: usize = 4096;

/// Asks the state that the query names.
pub(crate) fn answer(bolt: &mut (impl HasState + ?Sized), query: &Query, now: i64) -> Result<Reading, Refusal> {
    let broken = |error: crate::Error| Refusal::Failed(format!("the state cannot be read: {error}"));
    let mut names = Vec::new();
    let listed = bolt.each_state(|name, state| {
        // A bolt whose input has ended is no longer told the time, but its keys still expire.
        state.tend(now);
        names.extend(state.queryable().map(|_| name.to_owned()));
        Ok(())
    });
    listed.map_err(broken)?;
    let chosen = choose(&names, query)?;
    let (began, mut reading) = (Instant::now(), Err(Refusal::restarting()));
    let visited = bolt.each_state(|name, state| {
        if let Some(state) = state.queryable().filter(|_| name == chosen) {
            reading = state.query(&query.select);
        }
        Ok(())
    });
    visited.map_err(broken)?;
    Ok(Reading { tasks: 1, state: chosen.to_owned(), busy: began.elapsed(), ..reading? })
}

fn choose<'a>(names: &'a [String], Query { component, state, .. }: &Query) -> Result<&'a str, Refusal> {
    match (state, names) {
        (_, []) => Err(Refusal::Missing(format!("`{component}` has no keyed state"))),
        (None, [only]) => Ok(only),
        (None, _) => {
            Err(Refusal::Invalid(format!("`{component}` has several states; name one of: {}", names.join(", "))))
        }
        (Some(wanted), _) => {
            let mut known = names.iter().map(String::as_str);
            let missing = Refusal::Missing(unknown(&format!("`{component}` has no state"), wanted, known.clone()));
            known.find(|name| name == wanted).ok_or(missing)
        }
    }
}

/// State that has a value for each key.
pub(crate) trait Queryable {
    fn query(&self, select: &Select) -> Result<Reading, Refusal>;
}

impl<V: Stored> Queryable for Keyed<V> {
    fn query(&self, select: &Select) -> Result<Reading, Refusal> {
        self.select(select, Some)
    }
}

impl<V: Stored> Keyed<V> {
    /// `shown` gives what users see of a stored value, if anything.
    pub(super) fn select<'s, S: Serialize + 's>(
        &'s self,
        select: &Select,
        shown: impl Fn(&'s V) -> Option<&'s S>,
    ) -> Result<Reading, Refusal> {
        let mut reading = Reading { fields: self.fields.names().to_vec(), ..Reading::default() };
        let keys;
        let chosen = match select {
            Select::Key(typed) => {
                keys = spellings(typed, &reading.fields)?;
                let entries = keys.iter().filter_map(|key| Some((key.key(), shown(self.tables.get(key.key())?)?)));
                highest(entries, MOST_SPELLINGS, |_| Some(Rank::default()))
            }
            Select::Top { count: count @ 1..=MOST_TOP, by } => {
                let entries = self.tables.iter().filter_map(|(key, value)| Some((key, shown(value)?)));
                let mut encoded = Vec::new();
                highest(entries, *count as usize, |value| {
                    rank(value, by.as_deref(), &mut encoded, &mut reading.unranked)
                })
            }
            Select::Top { .. } => return Err(Refusal::Invalid(format!("`top` must be from 1 to {MOST_TOP}"))),
        };
        let mut bytes = 0;
        for (place, (key, value)) in chosen {
            let key = key.with_values(|values| json(&values.collect::<Vec<_>>()))?;
            let found = Found { place, key, value: json(value)? };
            bytes += found.bytes();
            if bytes > MOST_ANSWER_BYTES {
                return Err(Refusal::too_large());
            }
            reading.found.push(found);
        }
        Ok(reading)
    }
}

fn json(value: &impl Serialize) -> Result<String, Refusal> {
    serde_json::to_string(value).map_err(|error| Refusal::Invalid(format!("an entry cannot be shown as JSON: {error}")))
}

/// The keys that a user may mean: each field as text and, if it is JSON, as that value.
fn spellings(typed: &[String], fields: &[String]) -> Result<Vec<OwnedKey>, Refusal> {
    if typed.len() != fields.len() {
        return Err(Refusal::Invalid(format!("give one value for each field of the key: {}", fields.join(", "))));
    }
    let mut keys = vec![Vec::new()];
    for text in typed {
        let parsed = serde_json::from_str::<serde_json::Value>(text).ok().and_then(|json| Packed::new(&json).ok());
        let values = || std::iter::once(Value::Text(text)).chain(parsed.as_ref().map(Packed::as_value));
        let extended = |start: &Vec<u8>, value| {
            let mut key = start.clone();
            write_value(&mut key, value);
            key
        };
        keys = keys.iter().flat_map(|start| values().map(|value| extended(start, value))).collect();
        if keys.len() > MOST_SPELLINGS {
            return Err(Refusal::Invalid("the key has too many fields to be looked up".to_owned()));
        }
    }
    Ok(keys.iter().map(|key| OwnedKey::new(Values::of_sound(key))).collect())
}

/// The first `count` entries by rank and then key. Only one that gets among them allocates.
fn highest<'k, 'v, S>(
    entries: impl Iterator<Item = (Key<'k>, &'v S)>,
    count: usize,
    mut rank: impl FnMut(&S) -> Option<Rank>,
) -> BTreeMap<Place, (Key<'k>, &'v S)> {
    let (mut best, mut place, mut to_beat) = (BTreeMap::new(), Place::default(), None::<Place>);
    for (key, value) in entries {
        let Some(rank) = rank(value) else { continue };
        place.rank = Reverse(rank);
        if to_beat.as_ref().is_some_and(|last| place.rank > last.rank) {
            continue;
        }
        place.key.clear();
        key.with_values(|values| values.for_each(|value| write_sortable(&mut place.key, value)));
        if to_beat.as_ref().is_none_or(|last| place < *last) {
            best.insert(place.clone(), (key, value));
            if best.len() > count {
                to_beat = best.pop_last().map(|(last, _)| last);
            }
        }
    }
    best
}

/// The number that a value is ranked by. `unranked` gets the reason for the first that has none.
fn rank(
    value: &impl Serialize,
    by: Option<&str>,
    encoded: &mut Vec<u8>,
    unranked: &mut Option<String>,
) -> Option<Rank> {
    encoded.clear();
    let is_plain = codec::write(encoded, value).is_ok() && check_values(encoded);
    let whole = Values::of_sound(if is_plain { encoded } else { &[] }).next()?;
    let part = match (by, whole) {
        (None, _) => Some(whole),
        (Some(field), Value::Map(map)) => map.get(field),
        (Some(_), _) => None,
    };
    let rank = part.and_then(rank_of_number);
    if rank.is_none() && unranked.is_none() {
        *unranked = Some(why_unranked(whole, by));
    }
    rank
}

#[cold]
fn why_unranked(value: Value<'_>, by: Option<&str>) -> String {
    let Value::Map(map) = value else {
        let lack = if by.is_some() { "has no fields for `by` to name" } else { "cannot be ranked" };
        return format!("the values hold {}, which {lack}", value.kind());
    };
    let numeric = map.iter().filter(|(_, value)| rank_of_number(*value).is_some());
    let names = numeric.filter_map(|(name, _)| if let Value::Text(name) = name { Some(name) } else { None });
    match by {
        Some(field) => unknown("the values have no numeric field", field, names),
        None => {
            format!("the values are not numbers; rank them `by` one of: {}", Vec::from_iter(names.take(24)).join(", "))
        }
    }
}

fn rank_of_number(value: Value<'_>) -> Option<Rank> {
    let of_integer = |integer: i128, float: f64| (float, (integer - float as i128) as i64);
    let (float, rest) = match value {
        Value::Int(int) if int.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => (int as f64, 0),
        Value::Int(int) => of_integer(int.into(), int as f64),
        Value::Unsigned(int) => of_integer(int.into(), int as f64),
        // Adding zero turns -0.0, which equals 0.0, into it.
        Value::Float(float) if !float.is_nan() => (float + 0.0, 0),
        _ => return None,
    };
    let bits = float.to_bits().cast_signed();
    Some((if bits < 0 { bits ^ i64::MAX } else { bits }, rest))
}

/// Writes bytes that sort numbers by value, then text by its characters, then anything else.
fn write_sortable(out: &mut Vec<u8>, value: Value<'_>) {
    if let Value::Text(text) = value {
        // Zero ends the text. UTF-8 never has the byte 255, so there is room to shift the others.
        out.extend([1].into_iter().chain(text.bytes().map(|byte| byte + 1)).chain([0]));
        return;
    }
    match rank_of_number(value) {
        Some((float, rest)) => {
            out.push(0);
            out.extend([float, rest].into_iter().flat_map(|part| (part ^ i64::MIN).to_be_bytes()));
        }
        None => out.push(2),
    }
    write_value(out, value);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(reading: Reading) -> Vec<(String, String)> {
        reading.found.into_iter().map(|found| (found.key, found.value)).collect()
    }

    fn top(count: u32, by: Option<&str>) -> Select {
        Select::Top { count, by: by.map(str::to_owned) }
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn the_top_of_several_tasks_is_that_of_a_sorted_list(
            entries in prop::collection::btree_map(
                ("[ab\\x00é]{0,2}|x{14,16}", -300..300i64),
                prop_oneof![-2..3i64, i64::MAX - 2.., ..i64::MIN + 2],
                0..60,
            ),
            count in 1..20u32,
        ) {
            let mut tasks: [Keyed<i64>; 3] = std::array::from_fn(|_| Keyed::by(["text", "number"]));
            for (index, ((text, number), value)) in entries.iter().enumerate() {
                *tasks[index % 3].entry(&OwnedKey::new((text, *number))).unwrap() = *value;
            }
            let select = top(count, None);
            let readings = tasks.iter().map(|task| Reading { tasks: 1, ..task.query(&select).unwrap() });
            let whole = readings.reduce(|whole, part| whole.merge(part, &select).unwrap()).unwrap();

            let mut sorted = Vec::from_iter(&entries);
            sorted.sort_by_key(|(key, value)| (Reverse(**value), *key));
            let expected = sorted.iter().take(count as usize).map(|(key, value)| (json(key).unwrap(), value.to_string()));
            prop_assert_eq!(shown(whole), Vec::from_iter(expected));
        }
    }

    #[test]
    fn a_typed_key_matches_text_and_json() {
        let mut state = Keyed::<u8>::by(["id"]);
        *state.entry(&OwnedKey::new([7])).unwrap() = 1;
        *state.entry(&OwnedKey::new(["7"])).unwrap() = 2;
        let read = |typed: &[&str]| state.query(&Select::Key(typed.iter().map(|text| text.to_string()).collect()));
        assert_eq!(shown(read(&["7"]).unwrap()), [("[7]".into(), "1".into()), (r#"["7"]"#.into(), "2".into())]);
        assert_eq!(read(&["\"7\""]).unwrap().found.len(), 1);
        assert!(read(&["8"]).unwrap().found.is_empty());
        assert!(matches!(read(&["7", "7"]), Err(Refusal::Invalid(_))));
    }

    #[test]
    fn an_expired_key_is_not_shown_even_before_it_is_swept() {
        let mut state = crate::Expiring::<u8>::by(["id"], std::time::Duration::from_millis(10));
        for (now, id) in [(0, "old"), (10, "new")] {
            crate::state::Managed::tend(&mut state, now);
            *state.entry(&OwnedKey::new([id])).unwrap() = 1;
        }
        assert_eq!(shown(state.query(&top(9, None)).unwrap()), [(r#"["new"]"#.into(), "1".into())]);
        assert!(state.query(&Select::Key(vec!["old".into()])).unwrap().found.is_empty());
    }

    #[test]
    fn values_with_fields_are_ranked_by_one_of_them() {
        let mut state = Keyed::<BTreeMap<String, f64>>::by(["id"]);
        for (id, total) in [("a", -0.5), ("b", f64::NAN), ("c", -1.5), ("d", 2.0)] {
            state.entry(&OwnedKey::new([id])).unwrap().insert("total".into(), total);
        }
        let keys = state.query(&top(9, Some("total"))).unwrap().found.into_iter().map(|found| found.key);
        assert_eq!(String::from_iter(keys), r#"["d"]["a"]["c"]"#);

        state.remove(&OwnedKey::new(["b"])).unwrap();
        let cause = |by| state.query(&top(9, by)).unwrap().unranked.unwrap();
        assert!(cause(None).ends_with("one of: total") && cause(Some("totl")).ends_with("did you mean `total`?"));
        assert!([0, MOST_TOP + 1].iter().all(|count| state.query(&top(*count, None)).is_err()));
    }
}
