//! The `file` spout when it reads standard input.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::Waker;

use encoding_rs::Encoding;
use gale_dataplane::{Context, Error, Next, Result, Spout, SpoutOutput};

use super::layout::Layout;
use super::options::SpoutOptions;
use super::outlet::Emitter;
use super::sequence::Sequence;
use super::source::Packing;

const NAME: &str = "standard input";
const CHUNK_BYTES: usize = 64 << 10;
const MOST_CHUNKS: usize = 4;

type Chunk = io::Result<Vec<u8>>;

pub(super) struct StdinSpout {
    options: SpoutOptions,
    /// Only the first task has it.
    reading: Option<(Sequence, Layout, Emitter)>,
}

impl StdinSpout {
    pub fn new(options: SpoutOptions) -> Self {
        Self { options, reading: None }
    }
}

impl Spout for StdinSpout {
    fn open(&mut self, context: &mut Context) -> Result {
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        if context.task_index() > 0 {
            return Ok(());
        }
        if IS_TAKEN.swap(true, Ordering::Relaxed) {
            return Err(Error::fatal(format!("only one spout can read {NAME}")));
        }
        let (layout, emitter) = self.options.open(context, 1.0)?;
        let ((sender, chunks), waker, encoding) = (sync_channel(MOST_CHUNKS), context.waker(), layout.encoding);
        let reader = std::thread::Builder::new().name("stdin".to_owned()).spawn(move || {
            if let Err(error) = pump(encoding, &sender, &waker) {
                drop(sender.send(Err(error)));
            }
            drop(sender);
            waker.wake();
        });
        reader.map_err(Error::fatal)?;
        let text = Arrived { chunks, current: io::Cursor::default() };
        self.reading = Some((Sequence::new(NAME.to_owned(), Box::new(text)), layout, emitter));
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        let Some((sequence, layout, emitter)) = &mut self.reading else { return Ok(Next::End) };
        let mut outlet = emitter.on(out);
        if sequence.take(layout, &mut outlet)? {
            return Ok(outlet.go_on());
        }
        match sequence.fill().map_err(|error| Error::fatal(format!("{NAME}: {error}")))? {
            true => Ok(outlet.go_on()),
            false => Ok(if sequence.has_ended() { Next::End } else { Next::Wait }),
        }
    }

    fn may_block(&self) -> bool {
        false
    }
}

/// Reads on a thread of its own, so that a silent terminal holds up neither checkpoints nor Ctrl-C.
fn pump(encoding: Option<&'static Encoding>, chunks: &SyncSender<Chunk>, waker: &Waker) -> io::Result<()> {
    let mut raw = BufReader::new(io::stdin());
    let packing = Packing::of(raw.fill_buf()?, encoding);
    let mut text = BufReader::with_capacity(CHUNK_BYTES, packing.unpack(raw));
    loop {
        let chunk = text.fill_buf()?.to_vec();
        text.consume(chunk.len());
        if chunk.is_empty() || chunks.send(Ok(chunk)).is_err() {
            return Ok(());
        }
        waker.wake_by_ref();
    }
}

/// What the thread has read so far.
struct Arrived {
    chunks: Receiver<Chunk>,
    current: io::Cursor<Vec<u8>>,
}

impl Read for Arrived {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.fill_buf()?.is_empty() {
            match self.chunks.try_recv() {
                Ok(chunk) => self.current = io::Cursor::new(chunk?),
                Err(TryRecvError::Empty) => return Err(ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => (),
            }
        }
        self.current.read(buffer)
    }
}
