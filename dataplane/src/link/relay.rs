//! Moves messages, credit and acks over one connection until it breaks.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gale_wire::frame;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

use super::LinkEnds;
use super::frames::{self, Kind, malformed};
use super::outages::BRIEF;
use crate::ack::Root;
use crate::ack::post::{AckBuffer, Directory, Mail, Mailbox, Notice};
use crate::control::Control;
use crate::flow::batch;
use crate::flow::bell::{Bell, ReadySet};
use crate::flow::credit::FIRST_WINDOW;
use crate::flow::lane::{Granter, Message, Rx, Tally, Tx};

const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// A link is given up after this many keep-alive periods with nothing heard.
const MOST_SILENCES: u32 = 10;
const SILENT: &str = "nothing arrives on it";
const BUFFER_BYTES: usize = 16 << 10;

/// Credit is counted from the start of each connection, so each lane remembers where it stood then.
struct Relay<'a> {
    other: usize,
    control: &'a Control,
    bell: &'a Bell,
    mailbox: &'a Mailbox,
    directory: &'a Arc<Directory>,
    has_messages: &'a ReadySet,
    has_credit: &'a ReadySet,
    outgoing_bases: Vec<(Granter, Tally)>,
    incoming: Mutex<&'a mut [Tx]>,
    incoming_bases: Vec<Tally>,
    heard: AtomicBool,
    speak: AtomicBool,
}

pub(super) async fn relay(
    ends: &mut LinkEnds,
    other: usize,
    stream: impl AsyncRead + AsyncWrite,
    control: &Control,
) -> io::Error {
    ends.incoming.iter().for_each(Tx::call_on_credit);
    // What the last connection took with it will never be credited.
    ends.outgoing.iter().for_each(|rx| rx.release(FIRST_WINDOW));
    let relay = Relay {
        other,
        control,
        bell: &ends.bell,
        mailbox: &ends.mailbox,
        directory: &ends.directory,
        has_messages: &ends.has_messages,
        has_credit: &ends.has_credit,
        outgoing_bases: ends.outgoing.iter().map(|rx| (rx.granter(), rx.taken)).collect(),
        incoming_bases: ends.incoming.iter().map(|tx| tx.sent).collect(),
        incoming: Mutex::new(&mut ends.incoming),
        heard: AtomicBool::new(false),
        speak: AtomicBool::new(false),
    };
    let (reader, writer) = tokio::io::split(stream);
    let Err(error) = tokio::select! {
        broken = relay.receive(BufReader::with_capacity(1024, reader)) => broken,
        broken = relay.send(BufWriter::with_capacity(BUFFER_BYTES, writer), &mut ends.outgoing) => broken,
        broken = relay.watch() => broken,
    };
    error
}

impl Relay<'_> {
    /// Counts periods rather than time, so that a pause of this process does not look like silence.
    async fn watch(&self) -> io::Result<Infallible> {
        let mut silences = 0;
        while silences < MOST_SILENCES {
            tokio::time::sleep(KEEP_ALIVE).await;
            silences = if self.heard.swap(false, Relaxed) { 0 } else { silences + 1 };
            match Instant::now().checked_sub(BRIEF).filter(|_| KEEP_ALIVE * silences >= BRIEF) {
                Some(since) => self.control.outages.note(self.other, since, SILENT.to_owned()),
                None => self.control.outages.end(self.other),
            }
            self.speak.store(true, Relaxed);
            self.bell.ring();
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, SILENT))
    }

    async fn send(&self, mut out: impl AsyncWrite + Unpin, outgoing: &mut [Rx]) -> io::Result<Infallible> {
        let (mut mail, mut words) = (Mail::default(), Vec::new());
        // The last connection may have broken with some lanes half drained.
        let mut lanes: Vec<usize> = (0..outgoing.len()).collect();
        let mut credited = Vec::new();
        loop {
            self.has_credit.drain(|lane| credited.push(lane));
            for lane in credited.drain(..) {
                let credit = self.credit(lane);
                frames::write(&mut out, Kind::Credit, lane, frames::pack_words(credit, &mut words)).await?;
            }
            self.mailbox.collect(&mut mail);
            if self.speak.swap(false, Relaxed) {
                let has_outage = [self.control.outages.has_own().into()];
                frames::write(&mut out, Kind::Alive, 0, frames::pack_words(has_outage, &mut words)).await?;
            }
            if !mail.acks.is_empty() {
                let acks = mail.acks.iter().flat_map(|(root, edges)| [root.0, *edges]);
                frames::write(&mut out, Kind::Acks, 0, frames::pack_words(acks, &mut words)).await?;
            }
            for notice in &mail.notices {
                frames::write(&mut out, Kind::Notice, 0, &frame::encode(notice).map_err(io::Error::other)?).await?;
            }
            self.has_messages.drain(|lane| lanes.push(lane));
            for lane in lanes.drain(..) {
                while let Some(message) = outgoing[lane].take() {
                    self.send_message(&mut out, lane, message).await?;
                }
            }
            out.flush().await?;
            self.bell.rung().await;
        }
    }

    fn credit(&self, lane: usize) -> [u64; 3] {
        let tx = &self.incoming.lock()[lane];
        tx.call_on_credit();
        let consumed = tx.consumed().minus(self.incoming_bases[lane]);
        [consumed.messages, consumed.bytes, tx.window() as u64]
    }

    async fn send_message(&self, out: &mut (impl AsyncWrite + Unpin), lane: usize, message: Message) -> io::Result<()> {
        match message {
            Message::Batch(batch) => {
                frames::write(out, Kind::Batch, lane, &batch).await?;
                self.control.pool.give(batch);
                Ok(())
            }
            Message::Marker(marker) => {
                frames::write(out, Kind::Marker, lane, &frame::encode(&marker).map_err(io::Error::other)?).await
            }
        }
    }

    async fn receive(&self, mut input: impl AsyncRead + Unpin) -> io::Result<Infallible> {
        let mut acks = AckBuffer::new(Arc::clone(self.directory));
        let mut scratch = Vec::new();
        let alive = || self.heard.store(true, Relaxed);
        loop {
            let header = frames::read_header(&mut input).await?;
            alive();
            let mut payload =
                if header.kind == Kind::Batch { self.control.pool.take() } else { std::mem::take(&mut scratch) };
            frames::read_payload(&mut input, &header, &mut payload, alive).await?;
            match header.kind {
                Kind::Batch if batch::check(&payload) => {
                    self.deliver(header.lane, Message::Batch(payload))?;
                    continue;
                }
                Kind::Batch => return Err(malformed("a malformed batch")),
                Kind::Marker => {
                    self.deliver(header.lane, Message::Marker(frame::decode(&payload).map_err(io::Error::other)?))?
                }
                Kind::Credit => {
                    let lane = self.outgoing_bases.get(header.lane).zip(frames::words(&payload).next());
                    let ((granter, base), [messages, bytes, window]) = lane.ok_or_else(|| malformed("stray credit"))?;
                    granter.grant(base.plus(Tally { messages, bytes }), window as usize);
                }
                Kind::Acks => {
                    frames::words(&payload).for_each(|[root, edges]| acks.add(Root(root), edges));
                    acks.send();
                }
                Kind::Alive => self.control.outages.hear(self.other, frames::words(&payload).eq([[1]])),
                Kind::Notice => match frame::decode(&payload).map_err(io::Error::other)? {
                    Notice::Checkpoint(checkpoint) => _ = self.control.begin_checkpoint(checkpoint),
                    notice => self.directory.notify(&notice, false),
                },
            }
            scratch = payload;
        }
    }

    fn deliver(&self, lane: usize, message: Message) -> io::Result<()> {
        match self.incoming.lock().get_mut(lane).is_some_and(|tx| tx.send(message)) {
            true => Ok(()),
            false => Err(malformed("more than its credit allows")),
        }
    }
}
