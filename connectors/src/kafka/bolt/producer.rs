//! Takes batches of records to Kafka.
//!
//! librdkafka cannot resume a dead producer's transaction, so a restored batch is written anew unless its receipt
//! is there. A receipt is an offset, which a transaction can hold: the checkpoint's number, committed for partition
//! 0 of a topic of the batch, in a group with the writer's name. That name is also the transactional id, so opening
//! a producer fences off the last one and settles its transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use gale_dataplane::Context;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::Header;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::CELLS;
use crate::kafka::client::{Listener, code_of, create, words_of};
use crate::sink::{Cell, Destination, Kind, Patience, Receipt, Refusal, Row, Rows, Trouble};

/// How long one blocking call may take. Those that can be resumed are.
const CALL: Duration = Duration::from_secs(2);
/// librdkafka's own `flush` sleeps in steps of 100 ms.
const NAPS: (Duration, Duration) = (Duration::from_micros(200), Duration::from_millis(20));
/// How many of a client's events are heard between two calls.
const EVENTS_AT_ONCE: usize = 64;

pub struct Producer {
    config: ClientConfig,
    topic: Option<String>,
    context: Context,
    session: Option<Session>,
}

struct Session {
    producer: BaseProducer<Listener>,
    /// For a transactional producer: its name, and a client of the group that has its receipts.
    writer: Option<(String, BaseConsumer<Listener>)>,
    /// Until it has written, it cannot know what earlier producers of its name have.
    is_new: bool,
    in_transaction: bool,
}

/// The rows of a batch, with what their cells leave out.
struct Batch<'a> {
    rows: Vec<Row<'a>>,
    headers: &'a [String],
    usual_topic: &'a str,
}

impl<'a> Batch<'a> {
    fn topic(&self, cell: Option<Cell<'a>>) -> &'a str {
        cell.and_then(content).and_then(|name| str::from_utf8(name).ok()).unwrap_or(self.usual_topic)
    }

    fn topic_of(&self, row: usize) -> &'a str {
        self.topic(self.rows[row].clone().next())
    }

    #[inline]
    fn record(&self, row: usize) -> BaseRecord<'a, [u8], [u8], usize> {
        let mut cells = self.rows[row].clone();
        let mut record = BaseRecord::with_opaque_to(self.topic(cells.next()), row);
        (record.key, record.payload) = (cells.next().and_then(content), cells.next().and_then(content));
        for (key, cell) in self.headers.iter().zip(cells) {
            let headers = record.headers.take().unwrap_or_default();
            record.headers = Some(headers.insert(Header { key, value: content(cell) }));
        }
        record
    }

    /// Why Kafka will never take a row, if it will not.
    fn judge(&self, row: usize, code: Code) -> Result<Option<String>, Trouble> {
        let topic = self.topic_of(row);
        let refusal = || format!("Kafka refused a record for the topic `{topic}`: {code}");
        // For these the broker refuses a whole request, so to skip would lose the sound records in it.
        let advice = match code {
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                "lower the property `message.max.bytes`, or raise the topic's `max.message.bytes`"
            }
            Code::InvalidRecord => "if the topic is compacted, each record needs a key",
            Code::InvalidMessageSize => return Ok(Some(refusal())),
            Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::TopicAuthorizationFailed
                if topic != self.usual_topic =>
            {
                return Ok(Some(refusal()));
            }
            _ => return Ok(None),
        };
        Err(Trouble::Lasting(format!("{}; {advice}", refusal())))
    }
}

fn content(cell: Cell<'_>) -> Option<&[u8]> {
    (cell.kind != Kind::Null).then_some(cell.bytes)
}

impl Producer {
    pub fn new(mut config: ClientConfig, topic: Option<String>, context: &Context) -> Self {
        config.set("enable.idempotence", "true").set("delivery.report.only.error", "true");
        Self { config, topic, context: context.clone(), session: None }
    }

    fn connect(&self, writer: Option<&str>) -> gale_dataplane::Result<Session> {
        let (mut config, mut receipts) = (self.config.clone(), self.config.clone());
        let writer = match writer {
            Some(name) => {
                config.set("transactional.id", name);
                receipts.set("group.id", name).set("enable.auto.commit", "false");
                Some((name.to_owned(), create(&receipts, &self.context)?))
            }
            None => {
                // Giving up and sending again could repeat a record. In a transaction it cannot.
                config.set("message.timeout.ms", "0");
                None
            }
        };
        Ok(Session { producer: create(&config, &self.context)?, writer, is_new: true, in_transaction: false })
    }
}

impl Destination for Producer {
    /// An aborted transaction stays in the log.
    const ALLOWS_TRIALS: bool = false;

    fn open(&mut self, writer: Option<&str>, patience: &Patience) -> Result<(), Trouble> {
        if self.session.as_ref().is_some_and(|it| it.writer.as_ref().map(|(name, _)| name.as_str()) == writer) {
            return Ok(());
        }
        self.close();
        let session = self.connect(writer).map_err(|error| Trouble::Lasting(error.to_string()))?;
        if let Some(topic) = &self.topic {
            let metadata = session.call(patience, || session.producer.client().fetch_metadata(Some(topic), CALL))?;
            if let Some(error) = metadata.topics().iter().find_map(|topic| topic.error()) {
                return Err(session.passing(format!("the topic `{topic}` cannot be written: {}", Code::from(error))));
            }
        }
        if writer.is_some() {
            session.call(patience, || session.producer.init_transactions(CALL))?;
        }
        self.session = Some(session);
        Ok(())
    }

    fn write(&mut self, rows: &Rows, receipt: Option<&Receipt>, patience: &Patience) -> Result<Vec<Refusal>, Trouble> {
        let session = self.session.as_mut().ok_or(Trouble::Stopped)?;
        let (headers, usual_topic) = (rows.names.get(CELLS.len()..), self.topic.as_deref());
        let batch = Batch {
            rows: rows.iter().collect(),
            headers: headers.unwrap_or_default(),
            usual_topic: usual_topic.unwrap_or_default(),
        };
        if let Some(receipt) = receipt.filter(|_| std::mem::take(&mut session.is_new))
            && session.has_receipt(receipt, &batch, patience)?
        {
            return Ok(Vec::new());
        }
        let (mut unsent, mut refusals) = ((0..rows.len()).collect::<Vec<_>>(), BTreeMap::new());
        loop {
            if receipt.is_some() {
                session.call(patience, || session.producer.begin_transaction())?;
                session.in_transaction = true;
            }
            let (failures, known) = (session.deliver(&batch, &unsent, patience)?, refusals.len());
            let Some((_, first)) = failures.first() else { break };
            for (row, code) in &failures {
                refusals.extend(batch.judge(*row, *code)?.map(|cause| (*row, cause)));
            }
            if refusals.len() == known {
                return Err(session.passing(format!("records were not delivered: {first}")));
            }
            // One refusal spoils a whole transaction, and otherwise only the records that went with it.
            if receipt.is_none() {
                unsent = failures.iter().map(|(row, _)| *row).collect();
                unsent.sort_unstable();
            }
            session.end(false, patience)?;
            unsent.retain(|row| !refusals.contains_key(row));
        }
        if let Some((receipt, row)) = receipt.zip(unsent.first()) {
            session.add_receipt(receipt, batch.topic_of(*row), patience)?;
        }
        session.producer.context().take_complaint();
        Ok(refusals.into_iter().map(|(row, cause)| Refusal { row, cause }).collect())
    }

    fn end(&mut self, commits: bool, patience: &Patience) -> Result<(), Trouble> {
        self.session.as_mut().ok_or(Trouble::Stopped)?.end(commits, patience)
    }

    fn close(&mut self) {
        // Readers of the topic would wait until it timed out. If this fails, the next producer of its name aborts it.
        if let Some(session) = self.session.take().filter(|session| session.in_transaction) {
            drop(session.producer.abort_transaction(CALL));
        }
    }
}

impl Session {
    fn passing(&self, failure: String) -> Trouble {
        Trouble::Passing(self.producer.context().explain(failure))
    }

    fn hear_events(&self) {
        for _ in 0..EVENTS_AT_ONCE {
            self.producer.poll(Duration::ZERO);
            self.writer.iter().for_each(|(_, receipts)| drop(receipts.poll(Duration::ZERO)));
        }
    }

    /// Makes a blocking call, and makes it again while it only lacks an answer.
    fn call<T>(&self, patience: &Patience, call: impl Fn() -> KafkaResult<T>) -> Result<T, Trouble> {
        let began = Instant::now();
        loop {
            let error = match call() {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            self.hear_events();
            let may_resume = match &error {
                KafkaError::Transaction(error) => error.is_retriable(),
                _ => matches!(code_of(&error), Code::OperationTimedOut | Code::BrokerTransportFailure),
            };
            if !may_resume {
                return Err(self.passing(words_of(&error)));
            }
            patience.check(began, || self.producer.context().explain("no answer"))?;
            std::thread::sleep(NAPS.1);
        }
    }

    /// Sends some rows, waits until each is delivered or given up, and returns the latter.
    fn deliver(&self, batch: &Batch<'_>, rows: &[usize], patience: &Patience) -> Result<Vec<(usize, Code)>, Trouble> {
        let undelivered = &self.producer.context().undelivered;
        for &row in rows {
            while let Err((error, _)) = self.producer.send(batch.record(row)) {
                let code = match code_of(&error) {
                    Code::QueueFull => {
                        self.wait_for_fewer_than(self.producer.in_flight_count().max(1), patience)?;
                        continue;
                    }
                    // From the client, unlike the broker, this is about the one record.
                    Code::MessageSizeTooLarge => Code::InvalidMessageSize,
                    code => code,
                };
                undelivered.lock().push((row, code));
                break;
            }
        }
        self.wait_for_fewer_than(1, patience)?;
        Ok(std::mem::take(&mut undelivered.lock()))
    }

    fn wait_for_fewer_than(&self, count: i32, patience: &Patience) -> Result<(), Trouble> {
        let (mut fewest, mut since) = (i32::MAX, Instant::now());
        loop {
            self.producer.poll(Duration::ZERO);
            patience.check(since, || self.producer.context().explain("records wait to be delivered"))?;
            match self.producer.in_flight_count() {
                waiting if waiting < count => return Ok(()),
                waiting if waiting < fewest => (fewest, since) = (waiting, Instant::now()),
                _ => std::thread::sleep((since.elapsed() / 8).clamp(NAPS.0, NAPS.1)),
            }
        }
    }

    fn has_receipt(&self, receipt: &Receipt, batch: &Batch<'_>, patience: &Patience) -> Result<bool, Trouble> {
        let (_, receipts) = self.writer.as_ref().ok_or(Trouble::Stopped)?;
        let mut places = TopicPartitionList::new();
        for topic in (0..batch.rows.len()).map(|row| batch.topic_of(row)).collect::<BTreeSet<_>>() {
            places.add_partition(topic, 0);
        }
        let found = self.call(patience, || receipts.committed_offsets(places.clone(), CALL))?;
        let mut latest = None;
        for place in found.elements() {
            match (place.error().map_err(|error| code_of(&error)), place.offset()) {
                (Ok(()), Offset::Offset(checkpoint)) => latest = latest.max(Some(checkpoint.unsigned_abs())),
                // Nothing can have been written to such a topic.
                (Ok(()) | Err(Code::UnknownTopicOrPartition), _) => (),
                (Err(code), _) => {
                    let (group, topic) = (&receipt.writer, place.topic());
                    return Err(self.passing(format!("the offset of `{group}` for `{topic}` cannot be read: {code}")));
                }
            }
        }
        Ok(latest >= Some(receipt.checkpoint))
    }

    fn add_receipt(&self, receipt: &Receipt, topic: &str, patience: &Patience) -> Result<(), Trouble> {
        let (_, receipts) = self.writer.as_ref().ok_or(Trouble::Stopped)?;
        let group = receipts.group_metadata().ok_or_else(|| self.passing("its group has no metadata".into()))?;
        drop(receipts.poll(Duration::ZERO));
        self.call(patience, || {
            let mut offsets = TopicPartitionList::new();
            offsets.add_partition_offset(topic, 0, Offset::Offset(receipt.checkpoint.cast_signed()))?;
            self.producer.send_offsets_to_transaction(&offsets, &group, CALL)
        })
    }

    fn end(&mut self, commits: bool, patience: &Patience) -> Result<(), Trouble> {
        if std::mem::take(&mut self.in_transaction) {
            let end = if commits { BaseProducer::commit_transaction } else { BaseProducer::abort_transaction };
            self.call(patience, || end(&self.producer, CALL))?;
        }
        Ok(())
    }
}
