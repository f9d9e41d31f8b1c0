//! What expressions mean, and that their fast form agrees with the `cel` crate.

use bumpalo::Bump;
use gale_dataplane::{AsValue, Packed, Value};
use serde_json::{Value as Json, json};

use super::Expression;
use super::fast::{Scope, Variables};

impl<'a> Variables<'a> for &[Value<'a>] {
    fn get(&self, place: usize) -> Option<Value<'a>> {
        <[_]>::get(self, place).copied()
    }
}

/// The fast form's answer, if it has one, and the `cel` crate's.
fn both(expression: &Expression, tuple: &Json) -> (Option<Json>, Result<Json, String>) {
    let packed: Vec<_> = expression.names.iter().map(|name| Packed::new(&tuple[name]).unwrap()).collect();
    let (values, texts): (Vec<_>, _) = (packed.iter().map(Packed::as_value).collect(), Bump::new());
    let scope = Scope { variables: &values[..], texts: Some(&texts).filter(|_| expression.makes_text) };
    let fast = expression.fast.as_ref().and_then(|node| node.result(&scope));
    (fast.map(|value| json!(value)), expression.interpreted.evaluate(&values).map(|cell| json!(cell.as_value())))
}

fn tuple() -> Json {
    json!({
        "n": 7, "price": 2.5, "cell": "12", "name": "Zoë", "none": null, "type": "click", "bytes": 3, "Order Date": 1,
        "big": u64::MAX, "tags": ["a", "b"], "user": { "id": 4 },
    })
}

fn refusal(source: &str) -> String {
    source.parse::<Expression>().unwrap_err().to_string()
}

#[test]
fn expressions_mean_what_users_expect() {
    for (source, expected, is_fast) in [
        ("n * price + 1", json!(18.5), true),
        ("n / 2", json!(3), true),
        ("n / 2.0", json!(3.5), true),
        ("price % 2", json!(0.5), true),
        ("n == 7.0 && price > 2 && n in [1, 7.0]", json!(true), true),
        ("cell > 9 && cell == 12 && cell in [12] && -cell < 0", json!(true), true),
        ("cell * cell", json!(144), true),
        ("cell + cell", json!("1212"), true),
        ("name.lowerAscii() + ':' + string(size(name))", json!("zoë:3"), true),
        ("none != null && none > 1", json!(false), true),
        ("type == 'click' && bytes > 1 && field('Order Date') == 1", json!(true), true),
        ("has(user.name) ? user.name : tags[1]", json!("b"), true),
        ("name.matches('^Z.ë$')", json!(true), true),
        ("big - 1 > n && 1u + n == 8", json!(true), false),
        ("type(bytes) == int && type(name) in [string, bytes]", json!(true), false),
        ("tags.map(n, n + name).filter(tag, tag.matches(tags[0]))", json!(["aZoë"]), false),
        ("[1, 2.5].map(x, x * n)", json!([7, 17.5]), false),
        ("math.round(n) + math.floor(price) + math.greatest(1, n)", json!(16.0), false),
        ("{'b': user.?name.orValue('?'), 'a': user.?age}", json!({ "a": null, "b": "?" }), false),
        ("millis(timestamp('1970-01-01T00:00:01Z') + duration('1s'))", json!(2000), false),
        ("timestamp(60)", json!("1970-01-01T00:01:00Z"), false),
    ] {
        let answers = both(&source.parse().unwrap(), &tuple());
        assert_eq!(answers, (is_fast.then(|| expected.clone()), Ok(expected)), "{source}");
    }
}

#[test]
fn a_failure_names_its_cause() {
    for (source, cause) in [
        ("none > 1", "in `>`, it cannot take null and 1"),
        ("name * 2", "in `*`, it cannot take \"Zoë\" and 2"),
        ("n / 0", "it divides by zero"),
        ("price / 0", "it gives inf, which is not a finite number"),
        ("9223372036854775807 + n", "an integer overflows"),
        ("user.name", "there is no key `name`; test for it with has(...)"),
    ] {
        assert_eq!(both(&source.parse().unwrap(), &tuple()), (None, Err(cause.to_owned())), "{source}");
    }
}

#[test]
fn what_could_never_work_is_refused_and_the_limits_hold() {
    assert!(refusal("a = 1").contains("is not CEL: at column 3"));
    assert!(refusal("").contains("is not CEL"));
    assert!(refusal("a.startswith('x')").ends_with("calls `startswith`, which is no function"));
    assert!(refusal("contains(a, 'x')").contains("as a function with 2 arguments"));
    assert!(refusal("a.matches('(')").contains("bad regular expression"));
    assert!(refusal(&"a".repeat(4097)).ends_with("has 4097 bytes; the limit is 4096"));
    for (before, after) in [("(", ")"), ("[", "]"), ("", "+1"), ("", ".a"), ("n?1:", ""), ("-(", ")"), ("", "[0]")] {
        let nested = |depth| format!("{}n{}", before.repeat(depth), after.repeat(depth));
        assert!(refusal(&nested(1000)).contains("nests more than 32 deep"), "{}", refusal(&nested(1000)));
        _ = both(&nested(31).parse().unwrap(), &tuple());
    }
    let fields = |source: &str| source.parse::<Expression>().unwrap().names;
    assert_eq!(fields("x.all(x, x > y) && math.abs(z.w) > 0"), ["x", "y", "z"]);
}

fn random_source(random: &mut fastrand::Rng, depth: u32) -> String {
    const LEAVES: [&str; 13] = ["a", "a", "a", "b", "b", "b", "0", "2", "1.5", "'2'", "'é'", "true", "null"];
    const FORMS: [&str; 34] = [
        "_ + _",
        "_ - _",
        "_ * _",
        "_ / _",
        "_ % _",
        "_ == _",
        "_ != _",
        "_ < _",
        "_ <= _",
        "_ > _",
        "_ >= _",
        "_ && _",
        "_ || _",
        "_ < _ && _ != _",
        "_ > _ || _ == _",
        "!_",
        "-_",
        "_ ? _ : _",
        "_ == _ ? _ : _",
        "_[_]",
        "_.k",
        "has(_.k)",
        "_ in [2, 'é', 1.5, null]",
        "size(_)",
        "_.size()",
        "int(_)",
        "double(_)",
        "string(_)",
        "_.lowerAscii()",
        "_.upperAscii()",
        "_.contains(_)",
        "_.startsWith(_)",
        "_.endsWith(_)",
        "_.matches('^.$')",
    ];
    if depth == 0 || random.u8(..4) == 0 {
        return random.choice(LEAVES).unwrap().to_owned();
    }
    let pieces = random.choice(FORMS).unwrap().split('_').map(str::to_owned);
    pieces.reduce(|before, after| format!("{before}({}){after}", random_source(random, depth - 1))).unwrap()
}

#[test]
fn the_fast_form_agrees_with_the_cel_crate() {
    let values = json!([
        null, true, false, 0, 1, -1, 2, i64::MAX, i64::MIN, u64::MAX, 9_007_199_254_740_993_i64, 9_007_199_254_740_992.0,
        0.0, -0.0, 1.5, 2.0, 1e308, 9.3e18, "", "2", " 2", "1.5", "1e3", "NaN", "é", "k", "Ab", [2, "é"], { "k": 2 },
    ]);
    let (values, mut random, mut answered) = (values.as_array().unwrap(), fastrand::Rng::with_seed(1), 0);
    for round in 0..600 {
        let expression: Expression = random_source(&mut random, 1 + round % 2).parse().unwrap();
        assert!(expression.fast.is_some(), "{expression}");
        for _ in 0..60 {
            let tuple = json!({ "a": random.choice(values), "b": random.choice(values) });
            if let (Some(fast), slow) = both(&expression, &tuple) {
                assert_eq!(Ok(fast), slow, "{expression} on {tuple}");
                answered += 1;
            }
        }
    }
    assert!(answered > 10_000, "{answered}");
}
