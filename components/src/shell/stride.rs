//! How many `next` commands a spout's child is given at once.
//!
//! A child may sleep in each `next` once it has run dry, and its acks then wait behind all that were written. So
//! the stride grows slowly, and only while every turn quickly emits one tuple.

use std::time::Duration;

const LONGEST: u32 = 32;
/// The stride grows by one for this many good turns in a row.
const TURNS_FOR_A_STEP: u32 = 64;
/// What all the turns of one stride may take.
const QUICK: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Stride {
    good_turns: u32,
}

impl Stride {
    pub fn length(&self) -> u32 {
        (self.good_turns / TURNS_FOR_A_STEP).clamp(1, LONGEST)
    }

    pub fn note(&mut self, turns: u32, emitted: u64, took: Duration) {
        let is_good = emitted == u64::from(turns) && took < QUICK;
        self.good_turns = if is_good { self.good_turns.saturating_add(turns) } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(strides: u32, tuples_in_a_turn: u64, turn: Duration, stride: &mut Stride) -> u32 {
        for _ in 0..strides {
            let turns = stride.length();
            stride.note(turns, tuples_in_a_turn * u64::from(turns), turn * turns);
        }
        stride.length()
    }

    #[test]
    fn it_grows_only_while_each_turn_quickly_emits_one_tuple() {
        let (mut stride, quick) = (Stride::default(), Duration::from_micros(20));
        assert_eq!(after(100, 1, quick, &mut stride), 1);
        for (tuples, turn) in [(0, quick), (100, quick), (1, QUICK)] {
            assert_eq!(after(1000, 1, quick, &mut stride), LONGEST);
            assert_eq!(after(1, tuples, turn, &mut stride), 1);
            assert_eq!(after(1000, tuples, turn, &mut stride), 1);
        }
    }
}
