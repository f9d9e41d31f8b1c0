//! Slow and obvious windows and joins, which keep every event.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gale::json;
use serde_json::Value as Json;

pub const FIELDS: [&str; 4] = ["key", "time", "value", "id"];

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub key: i64,
    pub time: i64,
    pub value: Option<i64>,
    pub id: i64,
}

impl Event {
    pub fn row(self) -> (i64, i64, Option<i64>, i64) {
        (self.key, self.time, self.value, self.id)
    }
}

/// Events on both sides of 1970, none more than `disorder` before an earlier one, now and then after a long gap.
pub fn events(random: &mut Rng, count: usize, disorder: i64) -> Vec<Event> {
    let (mut now, pace) = (random.i64(-100..0), random.i64(1..6));
    let mut event = |_| {
        now += random.i64(0..=pace) + if random.u8(..50) == 0 { 200 } else { 0 };
        let value = (random.u8(..6) > 0).then(|| random.i64(-5..10));
        Event { key: random.i64(0..4), time: now - random.i64(0..=disorder), value, id: random.i64(0..1 << 40) }
    };
    (0..count).map(&mut event).collect()
}

/// An event, and the time up to which all had closed when it came.
pub type Arrival = (Event, i64);

pub fn all_in_time(events: impl IntoIterator<Item = Event>) -> Vec<Arrival> {
    events.into_iter().map(|event| (event, i64::MIN)).collect()
}

#[derive(Default)]
pub struct Outcome {
    pub rows: Vec<Json>,
    /// The ids of the late events.
    pub late: Vec<i64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Timed { length: i64, slide: i64 },
    Counted { length: i64, slide: i64 },
    Session { gap: i64 },
}

impl Shape {
    /// Tumbling and sliding, by time and by count, and sessions, in turn.
    pub fn any(seed: u64, random: &mut Rng) -> Self {
        let length = random.i64(1..if seed % 5 < 2 { 60 } else { 12 });
        match (seed % 5, random.i64(1..=length.min(7))) {
            (0, _) => Self::Timed { length, slide: length },
            (1, slide) => Self::Timed { length, slide },
            (2, _) => Self::Counted { length, slide: length },
            (3, slide) => Self::Counted { length, slide },
            _ => Self::Session { gap: length },
        }
    }

    /// The options of a window in event time with this lag, or else in processing time.
    pub fn options(self, lag: Option<i64>) -> Json {
        let mut options = match self {
            Self::Timed { length, slide } => json!({ "length": ms(length), "slide": ms(slide) }),
            Self::Counted { length, slide } => {
                json!({ "length": format!("{length} tuples"), "slide": format!("{slide} tuples") })
            }
            Self::Session { gap } => json!({ "gap": ms(gap) }),
        };
        options["by"] = json!("key");
        options["aggregates"] = json!({
            "a": "count", "b": "count(value)", "c": "sum(value)", "d": "min(value)", "e": "max(value)",
            "f": "mean(value)", "g": "top(2, value, id)", "h": "distinct(value)",
        });
        if let Some(lag) = lag {
            (options["time"], options["lag"]) = (json!("time"), ms(lag));
        }
        options
    }

    pub fn outcome(self, arrivals: &[Arrival]) -> Outcome {
        let mut outcome = Outcome::default();
        let mut groups: Vec<Vec<Event>> = Vec::new();
        let mut windows: BTreeMap<(i64, i64), Vec<Event>> = BTreeMap::new();
        for &(event, horizon) in arrivals {
            let is_counted = match self {
                Self::Timed { length, slide } => {
                    let starts = (event.time - length + 1..=event.time).filter(|start| start % slide == 0);
                    let open = starts.filter(|start| start + length > horizon);
                    open.map(|start| windows.entry((event.key, start)).or_default().push(event)).count() > 0
                }
                Self::Counted { .. } => {
                    (event.time >= horizon).then(|| windows.entry((event.key, 0)).or_default().push(event)).is_some()
                }
                Self::Session { gap } => {
                    let is_open = |group: &[Event]| group.iter().any(|event| event.time + gap > horizon);
                    let is_near = |other: &Event| other.key == event.key && (other.time - event.time).abs() < gap;
                    let joined = groups.extract_if(.., |group| is_open(group) && group.iter().any(is_near));
                    let session: Vec<Event> = joined.flatten().chain([event]).collect();
                    is_open(&session).then(|| groups.push(session)).is_some()
                }
            };
            outcome.late.extend((!is_counted).then_some(event.id));
        }
        match self {
            Self::Timed { length, .. } => {
                outcome.rows = windows.iter().map(|(&(_, start), events)| row(start, start + length, events)).collect();
            }
            Self::Counted { length, slide } => {
                for mut events in windows.into_values() {
                    events.sort_by_key(|event| event.time);
                    let (count, length, slide) = (events.len(), length as usize, slide as usize);
                    let ends = (slide..count + length).step_by(slide);
                    outcome
                        .rows
                        .extend(ends.map(|end| spanning(&events[end.saturating_sub(length)..end.min(count)], 1)));
                }
            }
            Self::Session { gap } => outcome.rows = groups.iter().map(|events| spanning(events, gap)).collect(),
        }
        outcome
    }
}

fn ms(millis: i64) -> Json {
    json!(format!("{millis}ms"))
}

fn spanning(events: &[Event], beyond_last: i64) -> Json {
    let times = || events.iter().map(|event| event.time);
    row(times().min().unwrap(), times().max().unwrap() + beyond_last, events)
}

fn row(start: i64, end: i64, events: &[Event]) -> Json {
    let values: Vec<i64> = events.iter().filter_map(|event| event.value).collect();
    let sum = (!values.is_empty()).then(|| values.iter().sum::<i64>());
    let mean = sum.map(|sum| sum as f64 / values.len() as f64);
    let mut ranked: Vec<(i64, i64)> = events.iter().filter_map(|event| Some((-event.value?, event.id))).collect();
    ranked.sort();
    let top: Json = ranked.iter().take(2).map(|(negated, id)| json!({ "id": id, "value": -negated })).collect();
    let (min, max, distinct) = (values.iter().min(), values.iter().max(), BTreeSet::from_iter(&values).len());
    json!([events[0].key, start, end, events.len(), values.len(), sum, min, max, mean, top, distinct])
}

#[derive(Clone, Copy, Debug)]
pub struct Join {
    is_left: bool,
    /// Without it, the interval holds.
    length: Option<i64>,
    before: i64,
    after: i64,
}

impl Join {
    pub const RIGHT_FIELDS: [&str; 4] = ["r_key", "r_time", "r_value", "r_id"];

    pub fn any(seed: u64, random: &mut Rng) -> Self {
        let length = (seed % 4 < 2).then(|| random.i64(1..30));
        Self { is_left: seed % 2 == 1, length, before: random.i64(0..10), after: random.i64(0..20) }
    }

    /// The options of a join in event time with this lag, or else in processing time.
    pub fn options(self, lag: Option<i64>) -> Json {
        let (length, interval) = (self.length.map(ms), |millis| self.length.is_none().then(|| ms(millis)));
        json!({
            "left": "left", "right": "right", "kind": if self.is_left { "left" } else { "inner" },
            "by": "key", "right_by": "r_key",
            "time": lag.map(|_| "time"), "right_time": lag.map(|_| "r_time"), "lag": lag.map(ms),
            "length": length, "before": interval(self.before), "after": interval(self.after),
            "select": { "a": "left.id", "b": "right.r_id", "c": "left.value" },
        })
    }

    fn window(self, event: Event) -> Vec<i64> {
        let start = |length: i64| event.time.div_euclid(length) * length;
        self.length.map_or(Vec::new(), |length| vec![start(length), start(length) + length])
    }

    pub fn outcome(self, sides: &[Vec<Arrival>; 2]) -> Outcome {
        let is_late = |&(event, horizon): &Arrival| *self.window(event).last().unwrap_or(&(event.time + 1)) <= horizon;
        let in_time = |side: usize| sides[side].iter().filter(|arrival| !is_late(arrival)).map(|(event, _)| *event);
        let mut rows = Vec::new();
        for left in in_time(0) {
            let is_near = |right: &Event| match self.length {
                Some(_) => self.window(left) == self.window(*right),
                None => (-self.before..=self.after).contains(&(right.time - left.time)),
            };
            let partners = in_time(1).filter(|right| right.key == left.key && is_near(right));
            let mut ids: Vec<Option<i64>> = partners.map(|right| Some(right.id)).collect();
            ids.extend((self.is_left && ids.is_empty()).then_some(None));
            let start = || [left.key].into_iter().chain(self.window(left)).chain([left.id]).map(Some);
            rows.extend(ids.into_iter().map(|id| start().chain([id, left.value]).collect::<Json>()));
        }
        Outcome { rows, late: sides.iter().flatten().filter(|arrival| is_late(arrival)).map(|(e, _)| e.id).collect() }
    }
}
