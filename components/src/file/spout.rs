//! The `file` spout when it reads files to their ends.

use std::num::NonZeroU64;
use std::path::{Component, Path, PathBuf};

use gale_dataplane::{Context, Error, Next, Result, Rewindable, Spout, SpoutOutput, States};

use super::input::{InputFile, Position, SPLITS};
use super::layout::Layout;
use super::options::SpoutOptions;
use super::outlet::Emitter;
use super::reader::Reader;
use super::{file_error, matching_files};

pub(super) struct FileSpout {
    options: SpoutOptions,
    reader: Reader,
    /// Whether a line is a tuple as it is.
    lines_are_tuples: bool,
    opened: Option<(Layout, Emitter)>,
}

impl FileSpout {
    pub fn new(options: SpoutOptions) -> Self {
        Self { options, reader: Reader::default(), lines_are_tuples: false, opened: None }
    }

    fn find_files(&self, context: &Context, in_order: bool) -> Result<Vec<InputFile>> {
        let (folder, pattern) = (context.path(""), &self.options.path);
        let layout = self.options.layout().map_err(Error::fatal)?;
        let files = matching_files(&folder, pattern).map_err(Error::fatal)?.into_iter().map(|path| {
            let named = path.strip_prefix(&folder).ok().filter(|_| Path::new(pattern).is_relative()).unwrap_or(&path);
            let name: PathBuf = named.components().filter(|part| *part != Component::CurDir).collect();
            let name = name.to_string_lossy().into_owned();
            InputFile::new(name, path.clone(), context.splits(SPLITS), in_order, &layout).map_err(file_error(&path))
        });
        files.collect()
    }

    #[inline(never)]
    fn next_record(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        let Some((layout, emitter)) = &mut self.opened else { return Ok(Next::End) };
        let mut outlet = emitter.on(out);
        Ok(if self.reader.step(layout, &mut outlet)? { outlet.go_on() } else { Next::End })
    }
}

impl Spout for FileSpout {
    fn open(&mut self, context: &mut Context) -> Result {
        // With event time, each file is one split with its own watermark.
        let in_order = context.topology().components.iter().any(|any| any.traits.event_time);
        let files = self.find_files(context, in_order)?;
        let own_bytes: u64 = files.iter().map(InputFile::share).sum();
        let all_bytes: u64 = files.iter().map(|file| file.length).sum();
        let (layout, emitter) = self.options.open(context, own_bytes as f64 / all_bytes.max(1) as f64)?;
        self.lines_are_tuples = layout.decoder.changes_nothing();
        self.opened = Some((layout, emitter));
        self.reader = Reader::new(files, self.options.repeat.map_or(1, NonZeroU64::get), in_order);
        Ok(())
    }

    fn state(&mut self, states: &mut States<'_>) {
        states.rewindable(self);
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        if self.lines_are_tuples
            && let Some(line) = self.reader.lines.next()
        {
            out.emit([line]);
            return Ok(Next::Poll);
        }
        self.next_record(out)
    }

    fn may_block(&self) -> bool {
        false
    }
}

impl Rewindable for FileSpout {
    type Position = Position;

    fn positions(&self) -> Vec<Position> {
        self.reader.positions()
    }

    fn rewind(&mut self, positions: Vec<Position>) -> Result {
        self.reader.rewind(&positions)
    }
}
