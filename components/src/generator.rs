//! The `generator` spout.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::num::NonZeroU16;

use gale_dataplane::{Context, Next, Result, Rewindable, Spout, SpoutOutput, States};
use gale_topology::{Description, OptionError, Role, Traits};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::builtin::{BuiltIn, Instance, bad_option, check_rate, default_stream};

/// A sentence's split is its number modulo this.
const SPLITS: u64 = 1024;

const WEATHER: &str = "the the the the a a a wind wind wind gale gale storm storm rain sea sky cloud wave sail \
                       north south east west rises falls turns blows over under across calm cold grey wild";

/// Emits random sentences. The same options always give the same ones.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Options {
    /// The words to draw from.
    words: Vec<String>,
    /// Words in a sentence.
    length: NonZeroU16,
    /// The name of the emitted field.
    #[serde(rename = "as")]
    output: String,
    /// Sentences a second, for the whole component.
    rate: Option<f64>,
    /// Sentences in all. Without it there is no end.
    limit: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        let words = WEATHER.split_whitespace().map(str::to_owned).collect();
        Self { words, length: NonZeroU16::MIN.saturating_add(9), output: "line".into(), rate: None, limit: None }
    }
}

impl BuiltIn for Options {
    const ROLE: Role = Role::Spout;
    const NAME: &'static str = "generator";

    fn describe(&self) -> Result<Description, OptionError> {
        check_rate(self.rate)?;
        if self.words.is_empty() {
            return Err(bad_option("words", "it needs at least one word"));
        }
        let traits = Traits { rewinds: true, ..Traits::default() };
        Ok(Description { streams: default_stream([&self.output]), traits, ..Description::default() })
    }

    fn build(self) -> Instance {
        Instance::Spout(Box::new(Generator { options: self, upcoming: BinaryHeap::new(), sentence: String::new() }))
    }
}

struct Generator {
    options: Options,
    /// The next sentence's number in each of this task's splits. The number alone decides the words.
    upcoming: BinaryHeap<Reverse<u64>>,
    sentence: String,
}

impl Spout for Generator {
    fn open(&mut self, context: &mut Context) -> Result {
        let splits = (context.task_index().into()..SPLITS).step_by(context.task_count() as usize);
        self.upcoming = splits.map(Reverse).collect();
        self.options.rate.into_iter().for_each(|rate| context.limit_rate(rate));
        Ok(())
    }

    fn state(&mut self, states: &mut States<'_>) {
        states.rewindable(self);
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        let Options { words, length, limit, .. } = &self.options;
        let Some(mut number) = self.upcoming.peek_mut().filter(|number| limit.is_none_or(|limit| number.0 < limit))
        else {
            return Ok(Next::End);
        };
        let mut random = fastrand::Rng::with_seed(number.0.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        self.sentence.clear();
        for word in (0..length.get()).filter_map(|_| random.choice(words)) {
            self.sentence.push_str(word);
            self.sentence.push(' ');
        }
        self.sentence.pop();
        out.emit([&self.sentence]);
        number.0 += SPLITS;
        Ok(Next::Poll)
    }

    fn may_block(&self) -> bool {
        false
    }
}

impl Rewindable for Generator {
    type Position = u64;

    fn positions(&self) -> Vec<u64> {
        self.upcoming.iter().map(|number| number.0).collect()
    }

    fn rewind(&mut self, positions: Vec<u64>) -> Result {
        let saved: HashMap<_, _> = positions.into_iter().map(|number| (number % SPLITS, number)).collect();
        let resume = |first: &Reverse<u64>| saved.get(&first.0).copied().map_or(*first, Reverse);
        self.upcoming = self.upcoming.iter().map(resume).collect();
        Ok(())
    }
}
