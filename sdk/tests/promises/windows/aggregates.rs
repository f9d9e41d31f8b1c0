//! What aggregates do with awkward values, and what they cost.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gale::testing::BoltTest;
use gale::window::{Aggregate, Window};
use gale::{Result, Row, Tuple, Value, json};
use serde_json::Value as Json;

use super::builtin;
use crate::{assert_mentions, millis};

fn fed(aggregates: Json, values: &[Value<'_>]) -> BoltTest {
    let mut test = builtin("window", ["at", "x"], json!({ "time": "at", "length": "1s", "aggregates": aggregates }));
    for value in values {
        test.feed((5, value));
    }
    test
}

/// The sum, min, max and mean.
fn figures_of(values: &[Value<'_>]) -> Json {
    let mut test = fed(json!({ "a": "sum(x)", "b": "min(x)", "c": "max(x)", "d": "mean(x)" }), values);
    test.finish().unwrap();
    test.emitted()[0].as_array().unwrap()[2..].into()
}

#[test]
fn integers_stay_exact() {
    let (big, odd) = (i64::MAX, (1 << 53) + 1);
    let up_and_down = figures_of(&[big, big, big, -big, -big, -big, 7].map(Value::Int));
    assert_eq!(up_and_down, json!([7, -big, big, 1.0]));
    assert_eq!(figures_of(&[Value::Int(big), Value::Int(big)])[0], json!(u64::MAX - 1));
    assert_eq!(figures_of(&[Value::Float((odd - 1) as f64), Value::Int(odd)])[2], json!(odd));
    assert_eq!(figures_of(&[Value::Int(1), Value::Float(2.5)]), json!([3.5, 1, 2.5, 1.75]));
}

#[test]
fn nulls_are_skipped_and_numbers_in_text_are_read() {
    assert_eq!(figures_of(&[Value::Null]), json!([null, null, null, null]));
    assert_eq!(figures_of(&["9", "", " 10 ", "0.5"].map(Value::Text)), json!([19.5, 0.5, 10, 6.5]));
}

#[test]
fn a_tuple_with_no_number_is_rejected_and_counts_nowhere() {
    let values = [Value::Text("ten"), Value::Int(1), Value::Float(f64::NAN), Value::Bool(true), Value::Text("inf")];
    let mut test = fed(json!({ "a": "count", "b": "sum(x)", "c": "distinct(x)" }), &values);
    assert_eq!(test.failed(), [0, 2, 3, 4]);
    assert_mentions(&test.figures("tested").errors, &["the field `x` holds \"ten\", which is not a finite number"]);
    test.finish().unwrap();
    assert_eq!(test.emitted(), json!([[0, 1000, 1, 1, 1]]));
}

#[test]
fn a_sum_that_does_not_fit_fails_the_topology_by_name() {
    for value in [Value::Int(i64::MIN), Value::Unsigned(u64::MAX), Value::Float(f64::MAX)] {
        let failure = fed(json!({ "total": "sum(x)" }), &[value, value]).finish().unwrap_err();
        assert_mentions(&[failure.to_string()], &["tested", "`total`, the sum(x), does not fit in 64 bits"]);
    }
}

#[test]
fn the_top_of_one_field_is_a_list_of_numbers() {
    let mut test = fed(json!({ "best": "top(3, x)" }), &[4, 9, 1, 9, 2].map(Value::Int));
    test.finish().unwrap();
    assert_eq!(test.emitted(), json!([[0, 1000, [9, 9, 4]]]));
}

/// Counts tuples, and the calls that it takes to do so.
#[derive(Clone, Default)]
struct Metered(Arc<AtomicU64>);

impl Aggregate for Metered {
    type Partial = u64;

    fn fields(&self) -> Vec<String> {
        vec!["count".into()]
    }

    fn add(&self, count: &mut u64, _: &Tuple<'_>) -> Result {
        self.merge(count, &1);
        Ok(())
    }

    fn merge(&self, count: &mut u64, other: &u64) {
        self.0.fetch_add(1, Ordering::Relaxed);
        *count += other;
    }

    fn result(&self, count: &u64) -> Result<impl Row> {
        Ok([*count])
    }
}

#[test]
fn the_work_of_a_slide_does_not_grow_with_the_overlap() {
    const SLIDES: u64 = 1000;
    for overlap in [2, 20, 200] {
        let (metered, window) = (Metered::default(), Window::sliding(millis(overlap), millis(1)).time("at"));
        let mut test = BoltTest::new(["at"], |topology| topology.window("w", window, metered.clone())).unwrap();
        // Every other tuple belongs to a window that has already fired.
        (0..SLIDES).flat_map(|time| [time, time.saturating_sub(1)]).for_each(|time| _ = test.feed([time]));
        assert_eq!(test.emitted()[500], json!([501 - overlap, 501, 2 * overlap - 1]));
        let calls = metered.0.load(Ordering::Relaxed);
        assert!(calls < 9 * SLIDES, "{calls} calls with an overlap of {overlap}");
    }
}
