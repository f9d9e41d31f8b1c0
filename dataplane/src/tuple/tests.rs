use std::sync::Arc;

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::*;
use crate::flow::batch;
use crate::seeded;

fn any_json() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        (-200i64..70_000).prop_map(Json::from),
        any::<u64>().prop_map(Json::from),
        (-1e9..1e9).prop_map(Json::from),
        "\\PC{0,12}|[a-z]{28,35}|é{120,130}".prop_map(Json::from),
    ];
    leaf.prop_recursive(3, 24, 18, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..18).prop_map(Json::from),
            prop::collection::btree_map("[a-c語]{0,3}", inner, 0..4).prop_map(|map| json!(map)),
        ]
    })
}

fn encode(fields: &[Json]) -> Vec<u8> {
    let mut bytes = Vec::new();
    batch::write_run(&mut bytes, 0, 7, &[]);
    let packed: Vec<_> = fields.iter().map(|field| Packed::new(field).unwrap()).collect();
    assert!(batch::write_tuple(&mut bytes, &packed));
    bytes
}

fn input(names: &[&str]) -> Arc<Input> {
    let fields = names.iter().map(ToString::to_string).collect();
    Arc::new(Input { index: 0, component: "up".into(), stream: "default".into(), fields })
}

fn tuples<'a>(bytes: &'a [u8], input: &'a Arc<Input>) -> Vec<Tuple<'a>> {
    let (mut at, mut tuples) = (0, Vec::new());
    while let Some(run) = batch::read_run(bytes, at) {
        at = run.body;
        while let Some((start, length)) = batch::read_tuple(bytes, at) {
            tuples.push(Tuple::of_sound(&bytes[start..], length, input, 1));
            at = start + length;
        }
    }
    tuples
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn values_come_back_as_they_were(fields in prop::collection::vec(any_json(), 3)) {
        let (bytes, input) = (encode(&fields), input(&["a", "b", "c"]));
        prop_assert!(batch::check(&bytes));
        let tuple = tuples(&bytes, &input)[0];
        prop_assert_eq!(json!(tuple), json!({"a": fields[0], "b": fields[1], "c": fields[2]}));
        prop_assert_eq!(&tuple.parse::<Vec<Json>>().unwrap(), &fields);
        prop_assert_eq!(&tuple.field::<Json>("c").unwrap(), &fields[2]);

        let key_fields = ["c", "a"].map(|name| Field::find(name, std::slice::from_ref(&input)));
        for (key_fields, expected) in [(&key_fields[..], json!([fields[2], fields[0]])), (&key_fields[..1], json!([fields[2]]))] {
            let mut scratch = Vec::new();
            let key = tuple.key(key_fields, &mut scratch).unwrap();
            prop_assert_eq!(key.with_values(|values| json!(values.collect::<Vec<_>>())), expected);
        }
    }

    /// The one unsafe block relies on this: whatever passes the check holds only valid text.
    #[test]
    fn a_damaged_batch_is_refused_or_harmless(
        fields in prop::collection::vec(any_json(), 1..4),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut bytes = encode(&fields);
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        if batch::check(&bytes) {
            for tuple in tuples(&bytes, &input(&[])) {
                let shown = format!("{:?}", tuple.values().collect::<Vec<_>>());
                prop_assert!(std::str::from_utf8(shown.as_bytes()).is_ok());
            }
        }
    }
}

#[test]
fn fields_are_read_by_name_and_as_a_struct() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Call<'a> {
        to: &'a str,
        seconds: Option<u32>,
    }
    let (bytes, input) = (encode(&[json!("ann"), json!("bo"), json!(7)]), input(&["from", "to", "seconds"]));
    let tuple = tuples(&bytes, &input)[0];
    assert_eq!(tuple.parse::<Call>().unwrap(), Call { to: "bo", seconds: Some(7) });
    assert_eq!((tuple.text("from").unwrap(), tuple.int(2).unwrap(), tuple.float("seconds").unwrap()), ("ann", 7, 7.0));
    let error = tuple.text("seconds").unwrap_err().to_string();
    assert!(
        error.starts_with("the field `seconds` holds an integer, not text (at dataplane/src/tuple/tests.rs"),
        "{error}"
    );
    assert!(tuple.get("form").unwrap_err().to_string().contains("no field `form`, only: from, to, seconds"));
}

#[test]
fn short_text_of_every_length_is_copied_whole_and_spread_evenly() {
    for length in 0..40 {
        let text: String = ('0'..='z').take(length).collect();
        let (bytes, input) = (encode(&[json!(text)]), input(&["word"]));
        assert_eq!(tuples(&bytes, &input)[0].text("word").unwrap(), text);
    }
    for pattern in ["#", "k#", "user-#", "#-suffix", "abcd#abcdefg"] {
        let mut shares = [0; 64];
        for number in 0..64_000 {
            shares[owner(hash_value(Value::Text(&pattern.replace('#', &number.to_string()))), 64)] += 1;
        }
        assert!(shares.iter().all(|share| (860..1140).contains(share)), "{pattern}: {shares:?}");
    }
}

#[test]
fn invalid_text_is_refused_at_every_place_in_a_short_word() {
    for length in 1..20 {
        let word = encode(&[json!("w".repeat(length))]);
        let batch = [word.clone(), encode(&[json!("é".repeat(12))])].concat();
        assert!(batch::check(&batch));
        for place in word.len() - length - 1..word.len() {
            let mut damaged = batch.clone();
            damaged[place] = 0xc1;
            assert!(!batch::check(&damaged), "byte {place} of a word of {length}");
        }
    }
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    assert!(Packed::new(&nested(MAX_DEPTH)).is_ok());
    assert!(matches!(Packed::new(&nested(MAX_DEPTH + 1)), Err(PackError::Unsupported)));
}

#[test]
fn key_groups_never_change() {
    let long = "a key that is longer than forty-eight bytes, as URLs often are";
    let keys: [&[Value]; 6] = [
        &[Value::Text("")],
        &[Value::Text("gale")],
        &[Value::Text(long)],
        &[Value::Int(-42)],
        &[Value::Float(1.5)],
        &[Value::Text("a"), Value::Null, Value::Bool(true)],
    ];
    let groups = keys.map(|key| owner(hash_values(key.iter().copied()), KEY_GROUPS as usize));
    assert_eq!(groups, [51, 674, 3185, 546, 1900, 2457]);
}

#[test]
fn a_task_owns_the_groups_that_are_sent_to_it() {
    for tasks in [1, 2, 3, 7, 12, 1000, 1024] {
        let owners = (0..tasks).flat_map(|task| owned_range(KEY_GROUPS, task, tasks).map(move |_| task as usize));
        assert!(owners.eq((0..KEY_GROUPS).map(|group| owner(u64::from(group) << 52, tasks as usize))));
    }
}
