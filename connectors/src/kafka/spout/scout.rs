//! The thread that makes a spout's blocking calls: it finds partitions, measures lag and commits offsets.
//!
//! So a task never waits for a broker, and its lag stays true while it is inactive or held back.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use gale_dataplane::{Context, Obstacle};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::board::{Board, Offsets, Place, Track, list};
use super::options::{Share, Start, Topics};
use crate::kafka::client::{Listener, words_of};

const ROUND: Duration = Duration::from_secs(1);
const CALL: Duration = Duration::from_secs(3);
/// Listing every topic is work for a large cluster, so a pattern is matched less often.
const PATTERN_PERIOD: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(super) enum Hindrance {
    #[error("{}", words_of(.0))]
    Kafka(#[from] KafkaError),
    #[error("the topic `{0}` cannot be read: {1}")]
    Topic(String, Code),
    #[error("offsets cannot be committed to the group `{0}`, which must have no other consumers: {1}")]
    Commit(String, String),
}

/// What a task says to its scout. It ends when the task hangs up.
#[derive(PartialEq, Eq)]
pub(super) enum Nudge {
    /// The checkpoint's partitions are on the board, so it may start its rounds.
    Look,
    /// Commit what is left, and end.
    Finish,
}

pub(super) struct Scout {
    pub consumer: Arc<BaseConsumer<Listener>>,
    pub board: Arc<Board>,
    pub context: Context,
    pub obstacle: Obstacle,
    pub share: Share,
    pub start: Start,
    pub group: String,
}

#[derive(Default)]
struct Memory {
    listing: Option<(Instant, Listing)>,
    committed: Offsets,
}

#[derive(Default)]
struct Listing {
    own: BTreeSet<Place>,
    /// A topic that should be there, and why it is not.
    missing: Option<(String, Code)>,
}

impl Scout {
    pub fn run(&self, nudges: &Receiver<Nudge>) {
        let mut memory = Memory::default();
        let mut nudge = nudges.recv().ok();
        while nudge == Some(Nudge::Look) {
            let surveyed = self.survey(&mut memory).inspect_err(|_| self.board.is_current.store(false, Relaxed));
            self.board.has_news.store(true, SeqCst);
            self.context.waker().wake();
            let result = surveyed.and_then(|missing| self.mirror(&mut memory).and(missing.map_or(Ok(()), Err)));
            match result {
                Ok(()) => self.obstacle.clear(),
                Err(hindrance) => {
                    self.obstacle.show(self.consumer.context().explain(hindrance));
                    memory.listing = None;
                }
            }
            nudge = match nudges.recv_timeout(ROUND) {
                Ok(nudge) => Some(nudge),
                Err(RecvTimeoutError::Timeout) => Some(Nudge::Look),
                Err(RecvTimeoutError::Disconnected) => None,
            };
        }
        if nudge == Some(Nudge::Finish)
            && let Err(hindrance) = self.mirror(&mut memory)
        {
            self.context.report_error(self.consumer.context().explain(hindrance));
        }
    }

    /// Brings the board up to date. A missing topic is returned, since it holds no other up.
    fn survey(&self, memory: &mut Memory) -> Result<Option<Hindrance>, Hindrance> {
        let period = if matches!(self.share.topics, Topics::Named(_)) { ROUND } else { PATTERN_PERIOD };
        let (_, listing) = match memory.listing.take().filter(|(at, _)| at.elapsed() < period) {
            Some(recent) => memory.listing.insert(recent),
            None => memory.listing.insert((Instant::now(), self.list_partitions()?)),
        };
        let firsts = look_up(&self.consumer, &listing.own, Offset::Beginning)?;
        let ends = look_up(&self.consumer, &listing.own, Offset::End)?;
        let mut tracks = self.board.tracks.lock().clone();
        let known: BTreeSet<_> = tracks.iter().map(|track| &track.place).collect();
        let new: BTreeSet<_> = listing.own.iter().filter(|place| !known.contains(place)).cloned().collect();
        if !new.is_empty() {
            tracks.extend(self.find_starts(&new, &firsts, &ends)?.into_iter().map(Track::new));
        }
        let (total, mut sum) = (self.context.gauge("lag"), 0);
        for track in &tracks {
            let ((topic, partition), done) = (&track.place, track.done.load(Relaxed));
            if !ends.contains_key(&track.place) && track.left_from(done) > 0 {
                self.context.report_error(format!("partition {partition} of `{topic}` went before all of it was read"));
            }
            track.first.store(firsts.get(&track.place).copied().unwrap_or(0), Relaxed);
            track.end.store(ends.get(&track.place).copied().unwrap_or(0), Relaxed);
            self.context.gauge(&format!("lag.{topic}.{partition}")).set(track.left_from(done) as f64);
            sum += track.left_from(done);
        }
        total.set(sum as f64);
        *self.board.tracks.lock() = tracks;
        self.board.has_begun.store(true, SeqCst);
        self.board.is_current.store(listing.missing.is_none(), SeqCst);
        Ok(listing.missing.clone().map(|(topic, code)| Hindrance::Topic(topic, code)))
    }

    fn list_partitions(&self) -> Result<Listing, Hindrance> {
        let requests = match &self.share.topics {
            Topics::Named(names) => names.iter().map(|name| Some(name.as_str())).collect(),
            Topics::Matching(_) => vec![None],
        };
        let mut listing = Listing::default();
        for request in requests {
            for topic in self.consumer.fetch_metadata(request, CALL)?.topics() {
                if let Some(error) = topic.error().filter(|_| request.is_some()) {
                    listing.missing = Some((topic.name().to_owned(), error.into()));
                }
                let own = topic.partitions().iter().filter(|partition| self.share.has(topic.name(), partition.id()));
                listing.own.extend(own.map(|partition| (topic.name().to_owned(), partition.id())));
            }
        }
        Ok(listing)
    }

    /// Where to start in partitions that no checkpoint has.
    fn find_starts(&self, new: &BTreeSet<Place>, firsts: &Offsets, ends: &Offsets) -> Result<Offsets, Hindrance> {
        let committed = self.consumer.committed_offsets(list(new.iter().map(|it| (it, Offset::Invalid)))?, CALL)?;
        let may_use = |metadata: &str| self.start == Start::Committed || metadata == self.context.topology_id();
        let mut starts = read(&committed, may_use)?;
        let rest: BTreeSet<_> = new.iter().filter(|place| !starts.contains_key(place)).cloned().collect();
        let mut chosen = match self.start {
            Start::Time(millis) if !self.board.has_begun.load(SeqCst) => {
                let mut times = ends.clone();
                times.extend(look_up(&self.consumer, &rest, Offset::Offset(millis))?);
                times
            }
            Start::Latest if !self.board.has_begun.load(SeqCst) => ends.clone(),
            _ => firsts.clone(),
        };
        chosen.retain(|place, _| rest.contains(place));
        // An end moves. If the task dies before its first checkpoint, the next must start at the same offsets.
        if matches!(self.start, Start::Latest | Start::Time(_)) {
            self.commit(&chosen)?;
        }
        starts.extend(chosen);
        Ok(starts)
    }

    fn mirror(&self, memory: &mut Memory) -> Result<(), Hindrance> {
        let mut changed = self.board.to_commit.lock().clone();
        let exists = |place| memory.listing.as_ref().is_none_or(|(_, listing)| listing.own.contains(&place));
        changed.retain(|place, offset| memory.committed.get(place) != Some(offset) && exists(place.clone()));
        self.commit(&changed)?;
        memory.committed.extend(changed);
        Ok(())
    }

    fn commit(&self, offsets: &Offsets) -> Result<(), Hindrance> {
        if offsets.is_empty() {
            return Ok(());
        }
        let list = list(offsets.iter().map(|(place, offset)| (place, Offset::Offset(*offset))))?;
        list.elements().iter_mut().for_each(|element| element.set_metadata(self.context.topology_id()));
        self.consumer
            .commit(&list, CommitMode::Sync)
            .map_err(|error| Hindrance::Commit(self.group.clone(), words_of(&error)))
    }
}

/// The offsets of partitions' beginnings, their ends, or their first records from a time on where there are any.
pub(super) fn look_up<'a>(
    consumer: &BaseConsumer<Listener>,
    places: impl IntoIterator<Item = &'a Place>,
    which: Offset,
) -> Result<Offsets, Hindrance> {
    let question = list(places.into_iter().map(|place| (place, which)))?;
    if question.count() == 0 {
        return Ok(Offsets::new());
    }
    let (asked, offsets) = (question.count(), read(&consumer.offsets_for_times(question, CALL)?, |_| true)?);
    if offsets.len() < asked && !matches!(which, Offset::Offset(_)) {
        return Err(KafkaError::MetadataFetch(Code::LeaderNotAvailable).into());
    }
    Ok(offsets)
}

/// The offsets in an answer whose metadata is wanted.
fn read(answer: &TopicPartitionList, is_wanted: impl Fn(&str) -> bool) -> Result<Offsets, Hindrance> {
    let mut offsets = Offsets::new();
    for element in answer.elements() {
        element.error()?;
        if let Offset::Offset(offset) = element.offset()
            && is_wanted(element.metadata())
        {
            offsets.insert((element.topic().to_owned(), element.partition()), offset);
        }
    }
    Ok(offsets)
}
