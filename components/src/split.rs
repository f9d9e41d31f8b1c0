//! The `split` bolt.

use gale_dataplane::{Bolt, Context, Field, Output, Result, Tuple};
use gale_topology::{Description, OptionError, Role, Traits};
use schemars::JsonSchema;
use serde::Deserialize;
use wide::i8x16;

use crate::builtin::{BuiltIn, Instance, default_stream, reads};

/// Emits one tuple for each run of non-whitespace in a text field.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Options {
    /// The field to split.
    field: String,
    /// The name of the emitted field.
    #[serde(rename = "as")]
    output: String,
}

impl Default for Options {
    fn default() -> Self {
        Self { field: "line".into(), output: "word".into() }
    }
}

impl BuiltIn for Options {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "split";

    fn describe(&self) -> Result<Description, OptionError> {
        Ok(Description {
            streams: default_stream([&self.output]),
            reads: reads("field", [&self.field]),
            traits: Traits { restorable: true, ..Traits::default() },
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        Instance::Bolt(Box::new(Split { name: self.field, field: Field::default() }))
    }
}

struct Split {
    name: String,
    field: Field,
}

impl Bolt for Split {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.field = context.field(&self.name);
        Ok(())
    }

    #[inline(always)]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        for_each_word(
            input.text(&self.field)?,
            #[inline(always)]
            |word| out.emit([word]),
        );
        Ok(())
    }
}

const BLOCK: usize = 64;

/// Does what `split_whitespace` does, finding ASCII text's word edges a block at a time: a branch for each
/// byte would be mispredicted once a word.
#[inline(always)]
fn for_each_word<'a>(text: &'a str, mut visit: impl FnMut(&'a str)) {
    let mut done = 0;
    while done < text.len() {
        let Some(spaces) = space_bits(&text.as_bytes()[done..]) else {
            return text[done..].split_whitespace().for_each(visit);
        };
        let mut starts = !spaces & (spaces << 1 | 1);
        let mut ends = spaces & !(spaces << 1 | 1);
        while ends != 0 {
            visit(&text[done + starts.trailing_zeros() as usize..done + ends.trailing_zeros() as usize]);
            starts &= starts - 1;
            ends &= ends - 1;
        }
        // The next block starts at the word that this one cut, unless that word filled it.
        done += match starts.trailing_zeros() as usize {
            0 => {
                let word = text[done..].split(char::is_whitespace).next().unwrap_or_default();
                visit(word);
                word.len()
            }
            cut_word => cut_word,
        };
    }
}

/// A bit for each of the next [`BLOCK`] bytes that is a space or past the end; `None` if one is not ASCII.
#[inline(always)]
fn space_bits(bytes: &[u8]) -> Option<u64> {
    let mut padded = [b' '; BLOCK];
    let block = bytes.first_chunk().unwrap_or_else(|| {
        padded[..bytes.len()].copy_from_slice(bytes);
        &padded
    });
    let (mut spaces, mut high_bits) = (0, 0);
    for (index, chunk) in block.as_chunks::<16>().0.iter().enumerate() {
        let bytes = i8x16::from_array(chunk.map(u8::cast_signed));
        let is_space =
            bytes.simd_eq(i8x16::splat(32)) | (bytes.simd_gt(i8x16::splat(8)) & bytes.simd_lt(i8x16::splat(14)));
        spaces |= u64::from(is_space.to_bitmask()) << (16 * index);
        high_bits |= bytes.to_bitmask();
    }
    (high_bits == 0).then_some(spaces)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_the_standard_library(text in "([a-c]{1,9}|[a-c]{1,9}| | |[\\x08-\\x0e]|x{60,70}|[ !]{3}){0,40}([é語\u{a0}\u{3000}][ab ]{0,5}){0,2}") {
            let mut words = Vec::new();
            super::for_each_word(&text, |word| words.push(word));
            prop_assert_eq!(words, text.split_whitespace().collect::<Vec<_>>());
        }
    }
}
