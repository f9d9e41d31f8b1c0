//! One spout task: it emits the records that its client has fetched, and keeps its positions.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use gale_components::bad_records::BadRecords;
use gale_dataplane::{Context, Counter, Error, Next, Obstacle, Result, Rewindable, SpoutOutput};
use gale_topology::Recovery;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset};
use serde::{Deserialize, Serialize};

use super::board::{Board, Offsets, Place, Track, list};
use super::options::{OnLost, Share, SpoutOptions};
use super::partitions::Partitions;
use super::scout::{Nudge, Scout, look_up};
use super::tuples::Shape;
use crate::kafka::client::{Listener, code_of, create, words_of};

const DEFAULTS: &[(&str, &str)] = &[
    // The scout's questions wait behind a fetch.
    ("fetch.wait.max.ms", "100"),
    // librdkafka's pause of a second, when its queue is full, would starve a quick task.
    ("fetch.queue.backoff.ms", "10"),
];
/// The client wakes the task for records, but not for whatever was queued behind one of its own events.
const IDLE_PAUSE: Duration = Duration::from_millis(100);
/// The task pauses while a record that is not acked has this many after it.
const MOST_REMEMBERED: usize = 1 << 21;
/// How long a task that has drained waits for its last commit.
const LAST_COMMIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(super) struct Position {
    has_begun: bool,
    offsets: Vec<(Place, i64)>,
}

pub(super) struct Reader {
    /// Dropped before `nudges`, so that it falls to the scout to close the client, which may block.
    consumer: Arc<BaseConsumer<Listener>>,
    nudges: SyncSender<Nudge>,
    /// Disconnects when the scout has done its work.
    scouting: Receiver<()>,
    is_scout_out: bool,
    board: Arc<Board>,
    pub partitions: Partitions,
    share: Share,
    shape: Shape,
    bad: BadRecords,
    tombstones: Counter,
    obstacle: Obstacle,
    context: Context,
    tracks_trees: bool,
    is_behind: bool,
}

impl Reader {
    pub fn open(options: &SpoutOptions, context: &Context) -> Result<Self> {
        let usual_group = || format!("{}.{}", context.topology().name, context.component().id);
        let group = options.group.clone().unwrap_or_else(usual_group);
        let mut config = options.access().config(DEFAULTS, context);
        config.set("group.id", &group).set("isolation.level", "read_committed");
        config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
        config.set("auto.offset.reset", if options.on_lost == OnLost::Skip { "earliest" } else { "error" });
        let (mut consumer, waker) = (create::<BaseConsumer<Listener>>(&config, context)?, context.waker());
        consumer.set_nonempty_callback(move || waker.wake_by_ref());

        let topics = options.topics().map_err(Error::fatal)?;
        let scout = Scout {
            consumer: Arc::new(consumer),
            board: Arc::new(Board { has_news: true.into(), ..Board::default() }),
            context: context.clone(),
            obstacle: context.obstacle(),
            share: Share { topics, task: context.task_index(), tasks: context.task_count() },
            start: options.start().map_err(Error::fatal)?,
            group,
        };
        let ((nudges, inbox), (at_work, scouting)) = (mpsc::sync_channel(2), mpsc::sync_channel(0));
        let reader = Self {
            consumer: Arc::clone(&scout.consumer),
            nudges,
            scouting,
            is_scout_out: false,
            board: Arc::clone(&scout.board),
            partitions: Partitions::default(),
            share: scout.share.clone(),
            shape: options.shape().map_err(Error::fatal)?.prepared(context),
            bad: BadRecords::new(options.on_error, context),
            tombstones: context.counter("tombstones"),
            obstacle: scout.obstacle.clone(),
            context: context.clone(),
            tracks_trees: context.topology().recovery == Recovery::Replay,
            is_behind: false,
        };
        std::thread::Builder::new().name("kafka scout".into()).spawn(move || {
            scout.run(&inbox);
            drop(at_work);
            // Keeps the client until the task has let go of it.
            inbox.iter().for_each(drop);
        })?;
        Ok(reader)
    }

    pub fn send_scout_out(&mut self) {
        if !std::mem::replace(&mut self.is_scout_out, true) {
            self.nudges.try_send(Nudge::Look).ok();
        }
    }

    /// Gives the scout time for the last commit, from which a new topology would start.
    pub fn finish(&self) {
        self.nudges.try_send(Nudge::Finish).ok();
        let began = Instant::now();
        while self.scouting.recv_timeout(IDLE_PAUSE) == Err(RecvTimeoutError::Timeout)
            && began.elapsed() < LAST_COMMIT
            && !self.context.is_stopping()
        {}
    }

    #[inline]
    pub fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        if self.board.has_news.load(Relaxed) {
            self.follow_board(out)?;
        }
        if self.partitions.remembered >= MOST_REMEMBERED {
            return Ok(Next::Sleep(IDLE_PAUSE));
        }
        match self.emit_next(out)? {
            Ok(Some(next)) => return Ok(next),
            Ok(None) if self.is_behind => self.follow_board(out)?,
            Ok(None) => (),
            Err(error) => return self.hear(&error, out).map(|()| Next::Sleep(Duration::ZERO)),
        }
        Ok(Next::Sleep(IDLE_PAUSE))
    }

    /// `None` if no record has been fetched.
    #[inline]
    fn emit_next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Result<Option<Next>, KafkaError>> {
        let record = match self.consumer.poll(Duration::ZERO).transpose() {
            Ok(Some(record)) => record,
            other => return Ok(other.map(|_| None)),
        };
        let (topic, partition, offset) = (record.topic(), record.partition(), record.offset());
        let index = self.partitions.select(topic, partition, out).ok_or_else(|| Error::new("an unassigned record"))?;
        let id = self.tracks_trees.then(|| self.partitions.next_id(index));
        let emitted = if self.shape.has_tuple_for(&record) {
            let read = self.shape.read(&record, topic, |values| match id {
                Some(id) => out.emit_with_id(id, values),
                None => out.emit(values),
            });
            read.map(|()| true).or_else(|cause| {
                let position = format_args!("topic `{topic}`, partition {partition}, offset {offset}");
                self.bad.record(out, id, record.payload().unwrap_or_default(), position, cause)
            })?
        } else {
            self.tombstones.add(1);
            false
        };
        self.partitions.pass(index, offset, emitted && self.tracks_trees);
        if !emitted {
            self.context.note_progress();
        }
        Ok(Ok(Some(if emitted { Next::Poll } else { Next::Sleep(Duration::ZERO) })))
    }

    #[cold]
    fn follow_board(&mut self, out: &mut SpoutOutput<'_>) -> Result {
        self.board.has_news.swap(false, SeqCst);
        // Read first: the scout says so only after it has added the partitions.
        let is_current = self.board.is_current.load(SeqCst);
        let new = self.board.tracks.lock()[self.partitions.all.len()..].to_vec();
        if !new.is_empty() {
            let starts = new.iter().map(|track| (&track.place, Offset::Offset(track.done.load(Relaxed))));
            self.consumer.incremental_assign(&list(starts)?)?;
            new.into_iter().for_each(|track| self.partitions.add(track));
        }
        self.step_over_markers()?;
        // Acks, markers and new partitions move its positions with no emit.
        if self.offsets() != *self.board.to_commit.lock() {
            self.context.note_progress();
        }
        self.report_splits(is_current, out);
        Ok(())
    }

    /// Transactions' markers and aborted records take offsets, and only the client sees them go by.
    fn step_over_markers(&mut self) -> Result {
        for position in self.consumer.position()?.elements() {
            if let (Some(index), Offset::Offset(next)) =
                (self.partitions.find(position.topic(), position.partition()), position.offset())
                && next > self.partitions.all[index].next
            {
                self.partitions.pass(index, next - 1, false);
            }
        }
        Ok(())
    }

    fn report_splits(&mut self, is_current: bool, out: &mut SpoutOutput<'_>) {
        self.is_behind = self.partitions.report(is_current, self.context.component().time_fields.is_empty(), out);
    }

    #[cold]
    fn hear(&mut self, error: &KafkaError, out: &mut SpoutOutput<'_>) -> Result {
        let listener = Arc::clone(self.consumer.context());
        match (error, code_of(error)) {
            (_, Code::AutoOffsetReset) => return Err(Error::fatal(self.describe_loss(&listener))),
            (KafkaError::MessageConsumptionFatal(_), _) => return Err(Error::new(listener.explain(words_of(error)))),
            // The scout may be stuck in a commit.
            (_, Code::AllBrokersDown) => self.obstacle.show(listener.explain("no broker can be reached")),
            (_, Code::BrokerTransportFailure | Code::Resolve | Code::Authentication | Code::SSL) => (),
            _ => self.context.report_error(listener.explain(words_of(error))),
        }
        self.board.is_current.store(false, SeqCst);
        self.report_splits(false, out);
        Ok(())
    }

    fn describe_loss(&self, listener: &Listener) -> String {
        let places = || self.partitions.all.iter().map(|partition| &partition.track.place);
        let [firsts, ends] =
            [Offset::Beginning, Offset::End].map(|end| look_up(&self.consumer, places(), end).unwrap_or_default());
        let loss = self.partitions.all.iter().find_map(|it| {
            let (place @ (topic, partition), next) = (&it.track.place, it.next);
            let (first, end) = (*firsts.get(place)?, *ends.get(place)?);
            (!(first..=end).contains(&next)).then(|| {
                format!(
                    "it needs offset {next} of partition {partition} of `{topic}`, which runs from {first} to {end}"
                )
            })
        });
        let loss = loss.or_else(|| listener.take_complaint()).unwrap_or_default();
        format!("Kafka has deleted records before they were read: {loss}. To go on without them, set `on_lost: skip`")
    }

    fn offsets(&self) -> Offsets {
        self.board.tracks.lock().iter().map(|track| (track.place.clone(), track.done.load(Relaxed))).collect()
    }
}

impl Rewindable for Reader {
    type Position = Position;

    fn positions(&self) -> Vec<Position> {
        vec![Position { has_begun: self.board.has_begun.load(SeqCst), offsets: self.offsets().into_iter().collect() }]
    }

    fn rewind(&mut self, mut positions: Vec<Position>) -> Result {
        self.board.has_begun.store(positions.iter().any(|position| position.has_begun), SeqCst);
        for position in &mut positions {
            position.offsets.retain(|((topic, partition), _)| self.share.has(topic, *partition));
            self.board.tracks.lock().extend(position.offsets.iter().cloned().map(Track::new));
        }
        self.committed(positions)
    }

    fn committed(&mut self, positions: Vec<Position>) -> Result {
        *self.board.to_commit.lock() = positions.into_iter().flat_map(|position| position.offsets).collect();
        Ok(())
    }
}
