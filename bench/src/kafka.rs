//! The Kafka spout and bolt beside rdkafka, on one broker on this machine.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use gale::{Bolt, Output, Topology, Tuple, json};
use gale_tests::servers::Kafka;
use rdkafka::Message;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::Result;
use crate::beside::{HEADER, Options, TEXT, compare, write_through};

const PARTITIONS: i32 = 4;
const PATIENCE: Duration = Duration::from_secs(120);

/// Prints a Markdown table. Both sides use the same properties.
pub fn run(options: &Options) -> Result<()> {
    let (kafka, records) = (Kafka::start_with(&["-XX:+UseParallelGC", "-Xmx1g"]), options.records.unwrap_or(2_000_000));
    let topics = Cell::new(0);
    // Each run writes a topic of its own, which is counted and then emptied.
    let checked = |write: &dyn Fn(&str) -> Result<Duration>| {
        let topic = format!("written-{}", topics.replace(topics.get() + 1));
        kafka.create_topic(&topic, PARTITIONS, &[]);
        let took = write(&topic)?;
        let ends = kafka.ends(&topic);
        // Transactions' markers take offsets too.
        if !(0..=1000).contains(&(ends.iter().sum::<i64>() - i64::from(records))) {
            return Err(format!("{topic} ends at {ends:?}, for {records} records").into());
        }
        (0..).zip(ends).for_each(|(partition, end)| kafka.delete_records(&topic, partition, end));
        Ok(took)
    };
    println!("{HEADER}");
    for guarantee in ["exactly-once", "at-least-once"] {
        let bare = |topic: &str| write_bare(&kafka, topic, guarantee == "exactly-once", records);
        let gale = |topic: &str| {
            let brokers = kafka.brokers();
            let bolt = json!({ "brokers": brokers, "topic": topic, "key": "id", "format": "text", "fields": "text" });
            write_through("kafka", bolt, guarantee, records)
        };
        compare(&format!("`kafka` bolt, {guarantee}"), options, records, || checked(&bare), || checked(&gale))?;
    }
    kafka.create_topic("input", PARTITIONS, &[]);
    write_bare(&kafka, "input", false, records)?;
    for guarantee in ["exactly-once", "at-least-once"] {
        let (bare, gale) = (|| read_bare(&kafka, records), || read(&kafka, guarantee, records));
        compare(&format!("`kafka` spout, {guarantee}"), options, records, bare, gale)?;
    }
    Ok(())
}

/// If it is `exact`, it commits a transaction about once a second.
fn write_bare(kafka: &Kafka, topic: &str, exact: bool, records: u32) -> Result<Duration> {
    let start = Instant::now();
    let mut properties =
        vec![("enable.idempotence", "true"), ("partitioner", "murmur2_random"), ("delivery.report.only.error", "true")];
    properties.extend(exact.then_some(("transactional.id", topic)));
    let producer: BaseProducer = kafka.client(&properties);
    let end = || {
        while producer.in_flight_count() > 0 {
            wait(&producer);
        }
        if exact { producer.commit_transaction(PATIENCE) } else { Ok(()) }
    };
    if exact {
        producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction())?;
    }
    let mut began = Instant::now();
    for id in 0..records {
        let key = id.to_string();
        while let Err((error, _)) = producer.send(BaseRecord::to(topic).key(&key).payload(TEXT)) {
            match error {
                KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) => wait(&producer),
                error => return Err(error.into()),
            }
        }
        if exact && id % 10_000 == 0 && began.elapsed() >= Duration::from_secs(1) {
            end().and_then(|()| producer.begin_transaction())?;
            began = Instant::now();
        }
    }
    end()?;
    Ok(start.elapsed())
}

fn wait(producer: &BaseProducer) {
    producer.poll(Duration::ZERO);
    std::thread::sleep(Duration::from_micros(200));
}

/// From the first record to the last.
fn read_bare(kafka: &Kafka, records: u32) -> Result<Duration> {
    let (consumer, mut first) = (kafka.reader("input", &[("fetch.queue.backoff.ms", "10")]), None);
    for record in consumer.iter().take(records as usize) {
        black_box(str::from_utf8(record?.payload().unwrap_or_default())?);
        first.get_or_insert_with(Instant::now);
    }
    Ok(first.ok_or("there are no records")?.elapsed())
}

struct Tally {
    left: u32,
    first: Option<Instant>,
    done: SyncSender<Duration>,
}

impl Bolt for Tally {
    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> gale::Result {
        black_box(input.text(0)?);
        let first = self.first.get_or_insert_with(Instant::now);
        self.left = self.left.wrapping_sub(1);
        if self.left == 0 {
            self.done.send(first.elapsed())?;
        }
        Ok(())
    }
}

fn read(kafka: &Kafka, guarantee: &str, records: u32) -> Result<Duration> {
    let (mut topology, (done, took)) = (Topology::new("read"), mpsc::sync_channel(1));
    topology.set("topology.guarantee", guarantee);
    let spout = json!({ "brokers": kafka.brokers(), "topic": "input", "start": "earliest", "fields": "text" });
    topology.builtin_spout("source", "kafka", spout);
    let tally = topology.bolt("tally", move || Tally { left: records, first: None, done: done.clone() });
    tally.stateless().idempotent().shuffle_grouping("source");
    let _running = topology.start()?;
    Ok(took.recv_timeout(PATIENCE)?)
}
