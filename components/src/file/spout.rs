//! The `file` spout.

use std::fs::File;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::PathBuf;

use gale_dataplane::{Context, Error, Next, Result, Spout, SpoutOutput};
use gale_topology::{Description, OptionError, PathAccess, PathUse, Role, Traits};
use schemars::JsonSchema;
use serde::Deserialize;

use super::lines::{Lines, STRIPE_BYTES};
use super::{file_error, matching_files};
use crate::builtin::{BuiltIn, Instance, check_rate, default_stream};

/// Stripes are dealt over this many splits, whatever the number of tasks.
const SPLIT_BITS: u32 = 10;

/// Emits the lines of UTF-8 text files as the field `line`. Its tasks share the input, even one big file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SpoutOptions {
    /// A file, or a glob.
    path: String,
    /// How the file is divided into records.
    #[serde(default)]
    format: Format,
    /// How many times to read the input.
    repeat: Option<NonZeroU64>,
    /// Records a second, for the whole component.
    rate: Option<f64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    /// One record for each line.
    #[default]
    Lines,
}

impl BuiltIn for SpoutOptions {
    const ROLE: Role = Role::Spout;
    const NAME: &'static str = "file";

    fn describe(&self) -> Result<Description, OptionError> {
        check_rate(self.rate)?;
        Ok(Description {
            streams: match self.format {
                Format::Lines => default_stream(["line"]),
            },
            paths: vec![PathUse { option: "path".into(), access: PathAccess::Read }],
            traits: Traits { rewinds: true, ..Traits::default() },
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        let passes_left = self.repeat.map_or(1, NonZeroU64::get);
        let (files, splits, reading, next_file, lines) = Default::default();
        Instance::Spout(Box::new(FileSpout { options: self, files, splits, passes_left, reading, next_file, lines }))
    }
}

struct InputFile {
    path: PathBuf,
    bytes: u64,
    /// Shifts its stripes among the splits, so that small files do not all fall to one task.
    shift: u64,
}

impl InputFile {
    /// The stripes from `first` on that belong to these splits.
    fn stripes(&self, first: u64, splits: &Range<u32>) -> impl Iterator<Item = u64> {
        // Reversing the bits spreads neighbouring stripes evenly over any division of the splits into ranges.
        let split = |stripe: u64| (stripe.wrapping_add(self.shift).reverse_bits() >> (u64::BITS - SPLIT_BITS)) as u32;
        (first..self.bytes.div_ceil(STRIPE_BYTES)).filter(move |stripe| splits.contains(&split(*stripe)))
    }
}

struct FileSpout {
    options: SpoutOptions,
    /// Those that have a stripe for this task.
    files: Vec<InputFile>,
    splits: Range<u32>,
    passes_left: u64,
    /// The open file, its index and its next stripe.
    reading: Option<(File, usize, u64)>,
    next_file: usize,
    lines: Lines,
}

fn find_files(context: &Context, pattern: &str) -> Result<Vec<InputFile>> {
    let paths = matching_files(&context.path(""), pattern).map_err(Error::fatal)?;
    let files = paths.into_iter().map(|path| {
        let metadata = path.metadata().map_err(file_error(&path))?;
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let shift = name.iter().fold(0u64, |hash, byte| hash.wrapping_mul(31).wrapping_add((*byte).into()));
        Ok(InputFile { bytes: metadata.len(), shift, path })
    });
    files.collect()
}

impl FileSpout {
    /// Loads this task's next stripe, or returns false at the end of its input.
    fn load_stripe(&mut self) -> Result<bool> {
        loop {
            if let Some((file, index, next_stripe)) = &mut self.reading {
                let input = &self.files[*index];
                if let Some(stripe) = input.stripes(*next_stripe, &self.splits).next() {
                    *next_stripe = stripe + 1;
                    return self.lines.load(file, stripe).map(|()| true).map_err(file_error(&input.path));
                }
            }
            if self.next_file == self.files.len() {
                if self.passes_left == 1 || self.files.is_empty() {
                    return Ok(false);
                }
                (self.passes_left, self.next_file) = (self.passes_left - 1, 0);
            }
            let path = &self.files[self.next_file].path;
            self.reading = Some((File::open(path).map_err(file_error(path))?, self.next_file, 0));
            self.next_file += 1;
        }
    }
}

impl Spout for FileSpout {
    fn open(&mut self, context: &mut Context) -> Result {
        self.splits = context.splits(1 << SPLIT_BITS);
        self.files = find_files(context, &self.options.path)?;
        let all_bytes: u64 = self.files.iter().map(|file| file.bytes).sum();
        self.files.retain(|file| file.stripes(0, &self.splits).next().is_some());
        if let Some(rate) = self.options.rate.filter(|_| !self.files.is_empty()) {
            // Its share of the rate is its share of the input, which for a small file is all or nothing.
            let sizes = |file: &InputFile| {
                file.stripes(0, &self.splits)
                    .map(|stripe| STRIPE_BYTES.min(file.bytes - stripe * STRIPE_BYTES))
                    .sum::<u64>()
            };
            let share = self.files.iter().map(sizes).sum::<u64>() as f64 / all_bytes as f64;
            context.limit_rate(rate * share * f64::from(context.task_count()));
        }
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        loop {
            if let Some(line) = self.lines.next() {
                out.emit([line]);
                return Ok(Next::Poll);
            }
            match self.load_stripe()? {
                // Many passes over a stripe in which no line starts must not keep the task from its orders.
                true if self.lines.is_empty() => return Ok(Next::Sleep(std::time::Duration::ZERO)),
                true => (),
                false => return Ok(Next::End),
            }
        }
    }

    fn may_block(&self) -> bool {
        false
    }
}
