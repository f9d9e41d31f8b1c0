//! The records of one partition whose trees have not completed.

use std::collections::VecDeque;

/// Holds the offsets that were emitted, so it needs no rule for the gaps between them.
#[derive(Default)]
pub(super) struct Unacked {
    /// From the oldest unacked record on, with `None` for those that are acked.
    offsets: VecDeque<Option<i64>>,
    first_number: u32,
}

impl Unacked {
    /// The number that the next record will have. Numbers wrap round.
    pub fn next_number(&self) -> u32 {
        self.first_number.wrapping_add(self.offsets.len() as u32)
    }

    pub fn push(&mut self, offset: i64) {
        self.offsets.push_back(Some(offset));
    }

    /// Returns how many records it could then forget.
    pub fn ack(&mut self, number: u32) -> usize {
        self.offsets.get_mut(number.wrapping_sub(self.first_number) as usize).map(Option::take);
        let done = self.offsets.iter().take_while(|offset| offset.is_none()).count();
        self.offsets.drain(..done);
        self.first_number = self.first_number.wrapping_add(done as u32);
        done
    }

    pub fn oldest(&self) -> Option<i64> {
        *self.offsets.front()?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_record_holds_the_prefix_back_across_gaps_and_wrapped_numbers() {
        let mut unacked = Unacked { first_number: u32::MAX - 1, ..Unacked::default() };
        let numbers = [3, 4, 90, 95].map(|offset| (unacked.next_number(), unacked.push(offset)).0);
        let steps = [1, 3, 0, 2].map(|record| (unacked.ack(numbers[record]), unacked.oldest()));
        assert_eq!(steps, [(0, Some(3)), (0, Some(3)), (2, Some(90)), (2, None)]);
    }
}
