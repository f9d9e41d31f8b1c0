//! Checks keyed state against a plain map, with changes made while a cut is still being saved.

use std::collections::BTreeMap;

use super::{Cut, Keyed, Managed};
use crate::{OwnedKey, Value};

fn contents(state: &Keyed<Vec<u32>>) -> BTreeMap<OwnedKey, Vec<u32>> {
    state.iter().map(|(key, value)| (key, value.clone())).collect()
}

fn key(number: u32) -> OwnedKey {
    match number % 3 {
        0 => OwnedKey::new([number]),
        1 => OwnedKey::new([format!("k{number}")]),
        _ => OwnedKey::new([format!("a key too long to be kept inline {number}")]),
    }
}

fn restore(segments: &[Vec<u8>]) -> Keyed<Vec<u32>> {
    let mut state = Keyed::by(["key"]);
    let last_full = segments.iter().rposition(|segment| segment[0] == 1).unwrap();
    segments[last_full..].iter().for_each(|segment| state.load(segment, |_| true).unwrap());
    state
}

#[test]
fn each_checkpoint_holds_the_state_as_it_was_at_its_cut() {
    let mut deltas = 0;
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut state, mut model) = (Keyed::<Vec<u32>>::by(["key"]), BTreeMap::<OwnedKey, Vec<u32>>::new());
        let mut segments = Vec::new();
        for checkpoint in 1..=7 {
            // The table keeps growing, so that some resizes fall in the middle of a scan.
            let keys = 3000 * checkpoint as u32;
            let mut change = |state: &mut Keyed<Vec<u32>>, model: &mut BTreeMap<_, Vec<u32>>, most: u32| {
                for _ in 0..random.u32(..most) {
                    let (key, item) = (key(random.u32(..keys)), random.u32(..));
                    if item % 4 == 0 {
                        assert_eq!(state.remove(&key).unwrap(), model.remove(&key));
                    } else {
                        state.entry(&key).unwrap().push(item);
                        model.entry(key).or_default().push(item);
                    }
                }
            };
            change(&mut state, &mut model, if checkpoint % 3 == 1 { 20_000 } else { 500 });
            let at_cut = model.clone();
            assert!(state.cut(Cut { checkpoint, full: checkpoint % 4 == 1 }).unwrap().is_none());
            segments.push(loop {
                change(&mut state, &mut model, 1500);
                if let Some(segment) = state.save_more().unwrap() {
                    break segment;
                }
            });
            deltas += usize::from(segments.last().unwrap()[0] == 0);
            assert!(contents(&restore(&segments)) == at_cut, "seed {seed}, checkpoint {checkpoint}");
            assert!(contents(&state) == model);
        }
    }
    assert!(deltas >= 8, "only {deltas} checkpoints were incremental");
}

fn save(state: &mut Keyed<Vec<u32>>, full: bool) -> Vec<u8> {
    state.cut(Cut { checkpoint: 1, full }).unwrap();
    std::iter::repeat_with(|| state.save_more().unwrap()).flatten().next().unwrap()
}

#[test]
fn a_checkpoint_holds_only_what_changed() {
    let mut state = Keyed::<Vec<u32>>::by(["key"]);
    (0..10_000).for_each(|number| state.entry(&key(number)).unwrap().push(1));
    save(&mut state, true);
    assert!(!state.has_changed());
    state.entry(&key(3)).unwrap().push(2);
    state.remove(&key(6)).unwrap();
    let changed: Vec<_> =
        state.changed().map(|(key, value)| (key.values().next() == Some(Value::Int(3)), value.clone())).collect();
    assert_eq!(changed, [(true, vec![1, 2])]);
    assert_eq!(save(&mut state, false), [0, 1, 0, 6, 0xc1, 3, 0x92, 1, 2]);
}

#[test]
fn keys_that_come_and_go_take_bounded_memory_between_checkpoints() {
    let mut state = Keyed::<Vec<u32>>::by(["key"]);
    state.entry(&key(0)).unwrap().push(7);
    let first = save(&mut state, true);
    for number in 1..300_000 {
        state.entry(&key(number)).unwrap();
        state.remove(&key(number - 1)).unwrap();
    }
    assert!(state.memory() < 1 << 20, "{}", state.memory());
    assert_eq!(contents(&restore(&[first, save(&mut state, false)])), [(key(299_999), vec![])].into());
}

#[test]
fn state_that_no_longer_fits_is_refused() {
    #[derive(Default, serde::Serialize, serde::Deserialize)]
    struct Wide {
        sum: u32,
        largest: u32,
    }
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Narrow {
        sum: u32,
    }
    let mut state = Keyed::<Wide>::by(["key"]);
    state.entry(&key(0)).unwrap();
    state.cut(Cut { checkpoint: 1, full: true }).unwrap();
    let segment = state.save_more().unwrap().unwrap();
    let refusal = |result: crate::Result| result.unwrap_err().to_string();
    assert!(refusal(Keyed::<Narrow>::by(["key"]).load(&segment, |_| true)).contains("the field `largest`"));
    assert!(refusal(Keyed::<u64>::by(["key"]).load(&segment, |_| true)).contains("does not fit its type"));
    assert!(refusal(Keyed::<Wide>::by(["a", "b"]).load(&segment, |_| true)).contains("keys of 1 fields"));
}
