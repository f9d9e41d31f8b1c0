//! What a test does with a Kafka broker: make topics, write and read them, and look at groups.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{Header, Headers};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::wait::PATIENCE;
use crate::wait_for;

const CALL: Duration = Duration::from_secs(5);

/// A client of one broker.
#[derive(Clone)]
pub struct KafkaClient {
    address: String,
}

/// A record, with its bytes as text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    /// Its partition.
    pub partition: i32,
    /// Its key.
    pub key: Option<String>,
    /// Its value.
    pub value: Option<String>,
    /// Its headers.
    pub headers: BTreeMap<String, Option<String>>,
    /// Its time in milliseconds, to write. 0 is now, and what is read always has 0.
    pub timestamp: i64,
}

impl Record {
    /// One with only a value.
    pub fn new(partition: i32, value: impl ToString) -> Self {
        Self { partition, value: Some(value.to_string()), ..Self::default() }
    }
}

/// A transaction whose records have been delivered.
pub struct Transaction(BaseProducer);

impl Transaction {
    /// Makes its records visible.
    pub fn commit(self) {
        self.0.commit_transaction(PATIENCE).expect("a commit");
    }

    /// Hides its records for good.
    pub fn abort(self) {
        self.0.abort_transaction(PATIENCE).expect("an abort");
    }
}

/// A broker that has just started, or has just made a topic, refuses some calls for a moment.
#[track_caller]
fn retry<T>(what: &str, mut call: impl FnMut() -> KafkaResult<T>) -> T {
    let mut answer = None;
    wait_for(what, || call().map(|it| answer = Some(it)), Result::is_ok).ok().and(answer).expect("an answer")
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().expect("a runtime").block_on(future)
}

impl KafkaClient {
    pub(super) fn new(address: &str) -> Self {
        Self { address: address.to_owned() }
    }

    /// Its plain address, for the option `brokers`.
    pub fn brokers(&self) -> &str {
        &self.address
    }

    /// One of rdkafka's clients, with these properties.
    pub fn client<T: FromClientConfig>(&self, properties: &[(&str, &str)]) -> T {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address).set("reconnect.backoff.max.ms", "200");
        config.extend(properties.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        config.create().expect("a client")
    }

    pub(super) fn is_served(&self) -> bool {
        self.client::<BaseConsumer>(&[]).fetch_metadata(None, CALL).is_ok_and(|it| !it.brokers().is_empty())
    }

    fn admin(&self) -> (AdminClient<DefaultClientContext>, AdminOptions) {
        (self.client(&[]), AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE)))
    }

    /// Makes a topic with these settings, and waits until it can be used.
    #[track_caller]
    pub fn create_topic(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let (admin, options) = self.admin();
        let new =
            NewTopic { config: settings.to_vec(), ..NewTopic::new(topic, partitions, TopicReplication::Fixed(1)) };
        block_on(admin.create_topics([&new], &options)).expect("an answer").remove(0).expect("a new topic");
        self.wait_for_partitions(topic, partitions as usize);
    }

    /// Gives a topic this many partitions in all.
    #[track_caller]
    pub fn grow_topic(&self, topic: &str, partitions: usize) {
        let (admin, options) = self.admin();
        let grown = block_on(admin.create_partitions([&NewPartitions::new(topic, partitions)], &options));
        grown.expect("an answer").remove(0).expect("more partitions");
        self.wait_for_partitions(topic, partitions);
    }

    #[track_caller]
    fn wait_for_partitions(&self, topic: &str, partitions: usize) {
        wait_for("a topic has its partitions", || self.ends(topic), |ends| ends.len() == partitions);
    }

    /// Deletes a partition's records before an offset, as retention does.
    #[track_caller]
    pub fn delete_records(&self, topic: &str, partition: i32, before: i64) {
        let (admin, options) = self.admin();
        let deleted = block_on(admin.delete_records(&list(topic, [partition], Offset::Offset(before)), &options));
        deleted.expect("an answer").elements()[0].error().expect("deleted records");
    }

    /// Writes records, and waits until the broker has them.
    #[track_caller]
    pub fn write(&self, topic: &str, records: impl IntoIterator<Item = Record>) {
        deliver(&self.client(&[("enable.idempotence", "true"), ("queue.buffering.max.messages", "0")]), topic, records);
    }

    /// Writes records in a transaction, and leaves it open.
    #[track_caller]
    pub fn begin(&self, topic: &str, records: impl IntoIterator<Item = Record>) -> Transaction {
        let id = format!("test-{}", fastrand::u64(..));
        let producer: BaseProducer = self.client(&[("transactional.id", &id), ("transaction.timeout.ms", "600000")]);
        producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).expect("a transaction");
        deliver(&producer, topic, records);
        Transaction(producer)
    }

    /// The offset after each partition's last record or marker.
    #[track_caller]
    pub fn ends(&self, topic: &str) -> Vec<i64> {
        retry("a topic's ends are known", || {
            let consumer: BaseConsumer = self.client(&[("isolation.level", "read_uncommitted")]);
            let partitions = consumer.fetch_metadata(Some(topic), CALL)?.topics()[0].partitions().len() as i32;
            (0..partitions).map(|partition| Ok(consumer.fetch_watermarks(topic, partition, CALL)?.1)).collect()
        })
    }

    /// A group's offset in each partition, or 0 where it has none.
    #[track_caller]
    pub fn committed(&self, group: &str, topic: &str) -> Vec<i64> {
        let partitions = list(topic, 0..self.ends(topic).len() as i32, Offset::Invalid);
        let consumer: BaseConsumer = self.client(&[("group.id", group)]);
        let offsets = retry("a group's offsets are known", || consumer.committed_offsets(partitions.clone(), CALL));
        offsets.elements().iter().map(|it| it.offset().to_raw().unwrap_or(0).max(0)).collect()
    }

    /// A consumer of all of a topic from its beginning, with these properties. It commits nothing.
    #[track_caller]
    pub fn reader(&self, topic: &str, properties: &[(&str, &str)]) -> BaseConsumer {
        let usual = [("group.id", "test"), ("enable.auto.commit", "false"), ("fetch.wait.max.ms", "10")];
        let consumer: BaseConsumer = self.client(&[&usual, properties].concat());
        consumer.assign(&list(topic, 0..self.ends(topic).len() as i32, Offset::Beginning)).expect("an assignment");
        consumer
    }

    /// A topic's committed records, as far as the first open transaction.
    #[track_caller]
    pub fn read(&self, topic: &str) -> Vec<Record> {
        let consumer = self.reader(topic, &[("enable.partition.eof", "true")]);
        let mut unread: BTreeSet<_> = (0..self.ends(topic).len() as i32).collect();
        let (began, mut records) = (Instant::now(), Vec::new());
        let text = |bytes: Option<&[u8]>| bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        while !unread.is_empty() {
            assert!(began.elapsed() < PATIENCE, "the partitions {unread:?} of {topic} could not be read");
            match consumer.poll(CALL) {
                Some(Ok(it)) => {
                    let headers = it.headers().into_iter().flat_map(Headers::iter);
                    let headers = headers.map(|header| (header.key.to_owned(), text(header.value))).collect();
                    let (key, value) = (text(it.key()), text(it.payload()));
                    records.push(Record { partition: it.partition(), key, value, headers, timestamp: 0 });
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => _ = unread.remove(&partition),
                _ => (),
            }
        }
        records
    }

    /// The values that a topic has, sorted, once it has no open transaction.
    #[track_caller]
    pub fn values(&self, topic: &str) -> Vec<String> {
        let (ends, consumer) = (self.ends(topic), self.client::<BaseConsumer>(&[]));
        for (partition, end) in (0..).zip(ends) {
            let stable = || consumer.fetch_watermarks(topic, partition, CALL).map_or(-1, |(_, stable)| stable);
            wait_for("every transaction has ended", stable, |stable| *stable >= end);
        }
        let mut values: Vec<_> = self.read(topic).into_iter().filter_map(|record| record.value).collect();
        values.sort();
        values
    }
}

fn list(topic: &str, partitions: impl IntoIterator<Item = i32>, offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for partition in partitions {
        list.add_partition_offset(topic, partition, offset).expect("an offset");
    }
    list
}

#[track_caller]
fn deliver(producer: &BaseProducer, topic: &str, records: impl IntoIterator<Item = Record>) {
    for Record { partition, key, value, headers, timestamp } in records {
        let mut record = BaseRecord::to(topic).partition(partition).timestamp(timestamp);
        (record.key, record.payload) = (key.as_ref(), value.as_ref());
        for (key, value) in &headers {
            let header = Header { key, value: value.as_ref() };
            record.headers = Some(record.headers.take().unwrap_or_default().insert(header));
        }
        producer.send(record).map_err(|(error, _)| error).expect("room for a record");
    }
    producer.flush(PATIENCE).expect("delivered records");
}
