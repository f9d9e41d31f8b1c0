//! Windows, joins and de-duplication, in the real runtime.

mod against_models;
mod aggregates;
mod model;
mod options;
mod recorded;
mod time;

use gale::testing::BoltTest;
use serde_json::Value as Json;

/// A built-in between a feed with these fields and its collectors.
fn builtin<const N: usize>(type_name: &str, fields: [&str; N], options: Json) -> BoltTest {
    BoltTest::new(fields, |topology| topology.builtin_bolt("tested", type_name, options)).unwrap()
}

/// A list of rows in an order that does not depend on tasks.
fn sorted(rows: impl Into<Json>) -> Vec<String> {
    let mut rows: Vec<String> = rows.into().as_array().unwrap().iter().map(Json::to_string).collect();
    rows.sort();
    rows
}
