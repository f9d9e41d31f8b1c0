//! The configuration keys that Gale knows, and what each may hold.

use serde_json::Value;

use crate::{limits, scheduling};

pub(crate) const ACKERS: &str = "topology.acker.executors";
pub(crate) const CPU: &str = "topology.component.cpu.pcore.percent";
pub(crate) const DRPC_TIMEOUT: &str = "drpc.request.timeout.secs";
pub(crate) const GUARANTEE: &str = "topology.guarantee";
pub(crate) const MAX_RETRIES: &str = "topology.max.retries";
pub(crate) const MAX_TASKS: &str = "topology.max.task.parallelism";
pub(crate) const NODE_CPU: &str = "supervisor.cpu.capacity";
pub(crate) const NODE_MEMORY: &str = "supervisor.memory.capacity.mb";
pub(crate) const NODE_PORTS: &str = "supervisor.slots.ports";
pub(crate) const OFF_HEAP: &str = "topology.component.resources.offheap.memory.mb";
pub(crate) const ON_HEAP: &str = "topology.component.resources.onheap.memory.mb";
pub(crate) const TASKS: &str = "topology.tasks";
pub(crate) const WORKERS: &str = "topology.workers";

const BILLION: u32 = 1_000_000_000;
const DAY_SECS: f64 = 86_400.0;
const YEAR_SECS: f64 = 31_536_000.0;
const SECONDS: Shape = Shape::Number(0.001, YEAR_SECS);
pub(crate) const LOAD: Shape = Shape::Number(0.0, BILLION as f64);
pub(crate) const TASK_COUNT: Shape = Shape::Whole(1, limits::COMPONENT_TASKS);

/// The keys that only a whole topology or a node has.
pub(crate) const GENERAL: &[(&str, Shape)] = &[
    (WORKERS, Shape::Whole(1, limits::WORKERS)),
    (ACKERS, Shape::Whole(0, BILLION)),
    (GUARANTEE, Shape::Word(&["at-most-once", "at-least-once", "exactly-once"])),
    ("topology.message.timeout.secs", SECONDS),
    ("topology.enable.message.timeouts", Shape::Flag),
    ("topology.disable.loadaware.messaging", Shape::Flag),
    ("supervisor.worker.timeout.secs", SECONDS),
    ("topology.state.checkpoint.interval.ms", Shape::Whole(10, BILLION)),
    ("topology.watermark.idle.secs", SECONDS),
    ("topology.worker.log.mb", Shape::Whole(1, BILLION)),
    ("topology.worker.memory.mb", Shape::Whole(16, BILLION)),
    (crate::changing::WINDOW, Shape::Number(1.0, DAY_SECS)),
    (crate::changing::TRIAL, Shape::Number(0.0, DAY_SECS)),
    (crate::changing::TIMEOUT, Shape::Number(1.0, DAY_SECS)),
    (NODE_PORTS, Shape::Ports),
    (NODE_CPU, LOAD),
    (NODE_MEMORY, LOAD),
];

/// The keys that a component may override.
pub(crate) const OVERRIDABLE: &[(&str, Shape)] = &[
    ("topology.debug", Shape::Flag),
    ("topology.max.spout.pending", Shape::Whole(1, BILLION)),
    (MAX_RETRIES, Shape::Whole(0, BILLION)),
    ("topology.spout.rate", Shape::Number(0.000_001, BILLION as f64)),
    ("topology.tick.tuple.freq.secs", Shape::Period),
    ("topology.subprocess.timeout.secs", SECONDS),
    ("topology.shellbolt.max.pending", Shape::Whole(1, BILLION)),
    ("topology.environment", Shape::Environment),
    (DRPC_TIMEOUT, SECONDS),
    (crate::changing::LEAST, TASK_COUNT),
    (crate::changing::MOST, TASK_COUNT),
    (TASKS, TASK_COUNT),
    (MAX_TASKS, Shape::Whole(1, BILLION)),
    (CPU, LOAD),
    (ON_HEAP, LOAD),
    (OFF_HEAP, LOAD),
];

/// Storm's keys for its JVM and ZooKeeper. A `*` at either end matches any text.
pub(crate) const JVM_ONLY: &[&str] = &[
    "*.childopts",
    "java.library.path",
    "pacemaker.*",
    "storm.messaging.*",
    "storm.zookeeper.*",
    "topology.classpath*",
    "topology.fall.back.on.java.serialization",
    "topology.kryo.*",
    "topology.metrics.consumer.register",
    "topology.multilang.serializer",
    "topology.skip.missing.kryo.registrations",
    "topology.tuple.serializer",
    "transactional.zookeeper.*",
    "ui.filter*",
    "worker.heap.memory.mb",
];

/// Other keys of Storm and JStorm that Gale does not read.
pub(crate) const UNREAD: &[&str] = &[
    "blacklist.scheduler.*",
    "drpc.*",
    "executor.metrics.frequency.secs",
    "logviewer.*",
    "nimbus.*",
    "resource.aware.scheduler.*",
    "storm.cluster.mode",
    "storm.local.*",
    "storm.scheduler",
    "supervisor.*",
    "task.heartbeat.frequency.secs",
    "topology.backpressure.*",
    "topology.batch.flush.interval.millis",
    "topology.blobstore.map",
    "topology.bolt.wait.*",
    "topology.bolts.*",
    "topology.builtin.metrics.bucket.size.secs",
    "topology.disruptor.*",
    "topology.error.throttle.interval.secs",
    "topology.eventlogger.executors",
    "topology.executor.*",
    "topology.max.error.report.per.interval",
    "topology.producer.batch.size",
    "topology.ras.*",
    "topology.scheduler.*",
    "topology.sleep.spout.wait.strategy.time.ms",
    "topology.spout.recvq.skips",
    "topology.spout.wait.*",
    "topology.state.*",
    "topology.stats.sample.rate",
    "topology.transfer.*",
    "topology.trident.*",
    "ui.host",
    "ui.port",
    "worker.cpu.*",
    "worker.heartbeat.frequency.secs",
];

/// Every key that only a whole topology or a node has.
pub(crate) fn general() -> impl Iterator<Item = &'static (&'static str, Shape)> {
    GENERAL.iter().chain(scheduling::keys::GENERAL)
}

fn known() -> impl Iterator<Item = &'static (&'static str, Shape)> {
    general().chain(OVERRIDABLE).chain(scheduling::keys::OVERRIDABLE)
}

/// What a known key may hold.
pub(crate) fn shape_of(key: &str) -> Option<Shape> {
    known().find(|(known, _)| *known == key).map(|(_, shape)| *shape)
}

pub(crate) fn is_among(key: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(end), _) => key.ends_with(end),
        (_, Some(start)) => key.starts_with(start),
        _ => key == *pattern,
    })
}

/// The known key that an unknown one is too close to for it to be the user's own.
pub(crate) fn misspelt(key: &str) -> Option<&'static str> {
    const SHORT_KEY: usize = "topology.tasks".len();
    if key.len() > limits::LABEL_BYTES {
        return None;
    }
    let key = key.to_lowercase().replace(['_', '-'], ".");
    let near = |known: &&str| {
        let allowed = if known.len() <= SHORT_KEY { 1 } else { 2 };
        known.strip_suffix(".secs") == Some(&key)
            || (known.len().abs_diff(key.len()) <= allowed && strsim::osa_distance(&key, known) <= allowed)
    };
    known().map(|(known, _)| *known).find(near)
}

/// A type of value with its range.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Flag,
    Whole(u32, u32),
    Number(f64, f64),
    /// Seconds, or 0 for never.
    Period,
    Word(&'static [&'static str]),
    Environment,
    Ports,
    /// What a function can put in its plain form, and how to describe that.
    Form(fn(&Value) -> Option<Value>, &'static str),
}

impl Shape {
    /// The value in its plain form, if it has this shape. Numbers and flags may be written as text.
    pub fn normalise(self, value: &Value) -> Option<Value> {
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        let plain = |n: f64| if n.fract() == 0.0 { Value::from(n as u64) } else { Value::from(n) };
        match self {
            Self::Flag => value.as_bool().or_else(|| flag(value.as_str()?)).map(Value::Bool),
            Self::Whole(least, most) => Self::Number(least.into(), most.into()).normalise(value).filter(Value::is_u64),
            Self::Number(least, most) => number.filter(|n| (least..=most).contains(n)).map(plain),
            Self::Period => number.filter(|n| *n == 0.0).map(plain).or_else(|| SECONDS.normalise(value)),
            Self::Word(words) => words.contains(&value.as_str()?).then(|| value.clone()),
            Self::Environment => value.as_object()?.iter().all(is_variable).then(|| value.clone()),
            Self::Form(plain, _) => plain(value),
            Self::Ports => {
                let port = |port| Self::Whole(1, u16::MAX.into()).normalise(port);
                let ports: Vec<Value> = value.as_array()?.iter().map(port).collect::<Option<_>>()?;
                let distinct: std::collections::BTreeSet<_> = ports.iter().map(Value::as_u64).collect();
                (distinct.len() == ports.len()).then(|| ports.into())
            }
        }
    }

    /// Says that `subject` holds `value`, which does not have this shape.
    pub fn complaint(self, subject: &str, value: &Value) -> String {
        let wanted = match self {
            Self::Flag => "true or false".to_owned(),
            Self::Whole(least, most) => format!("a whole number from {least} to {most}"),
            Self::Number(least, most) => format!("a number from {least} to {most}"),
            Self::Period => format!("0 or a number from 0.001 to {YEAR_SECS}"),
            Self::Word(words) => format!("one of {}", crate::problems::listed(words)),
            // The values may be secrets.
            Self::Environment => return format!("{subject} must be a map from names of variables to text"),
            Self::Ports => "a list of different port numbers".to_owned(),
            Self::Form(_, wanted) => wanted.to_owned(),
        };
        format!("{subject} must be {wanted}, not {}", crate::problems::quoted(&text_of(value)))
    }
}

/// Text as it is, and anything else as JSON.
pub(crate) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Storm reads YAML 1.1, which has more words for true and false.
fn flag(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn is_variable((name, value): (&String, &Value)) -> bool {
    let scalar = value.is_number() || value.is_boolean() || value.as_str().is_some_and(|text| !text.contains('\0'));
    scalar && !name.is_empty() && !name.contains(['=', '\0'])
}
