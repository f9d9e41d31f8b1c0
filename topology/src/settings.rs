//! Storm's configuration keys, and the typed settings read from them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

/// Settings and the user's own keys, by their dotted names.
pub type Config = BTreeMap<String, Value>;

/// The settings that Gale acts on, with defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// `topology.workers`.
    pub workers: u32,
    /// `topology.message.timeout.secs`, or `None` when `topology.enable.message.timeouts` is false.
    pub message_timeout: Option<Duration>,
    /// `topology.max.spout.pending`: open trees for each spout task.
    pub max_spout_pending: Option<u32>,
    /// `topology.max.retries`: replays of one record before it goes to its spout's `errors` stream.
    pub max_retries: Option<u32>,
    /// `topology.spout.rate`: tuples a second for a whole spout.
    pub spout_rate: Option<f64>,
    /// `topology.tick.tuple.freq.secs`, which may be a fraction.
    pub tick: Option<Duration>,
    /// The opposite of `topology.disable.loadaware.messaging`.
    pub load_aware: bool,
    /// `topology.debug`: log every tuple.
    pub debug: bool,
    /// `topology.subprocess.timeout.secs`, else `supervisor.worker.timeout.secs`.
    pub subprocess_timeout: Duration,
    /// `supervisor.worker.timeout.secs`: silence before a worker counts as hung.
    pub worker_timeout: Option<Duration>,
    /// `topology.shellbolt.max.pending`.
    pub shell_max_pending: Option<u32>,
    /// `topology.state.checkpoint.interval.ms`.
    pub checkpoint_interval: Duration,
    /// `topology.watermark.idle.secs`: how long a silent split holds watermarks back.
    pub watermark_idle: Duration,
    /// `topology.worker.log.mb`, in bytes.
    pub log_limit: u64,
    /// `topology.worker.memory.mb`, in bytes.
    pub worker_memory: Option<u64>,
    /// `topology.environment`.
    pub environment: BTreeMap<String, String>,
}

impl Settings {
    /// Reads a config that validation has accepted.
    pub fn from_config(config: &Config) -> Self {
        let number = |key: &str| config.get(key).and_then(Value::as_f64);
        let count = |key: &str| number(key).map(|n| n as u32);
        let flag = |key: &str| config.get(key).and_then(Value::as_bool);
        let seconds = |key: &str| number(key).and_then(|n| Duration::try_from_secs_f64(n).ok());
        let half_a_minute = Duration::from_secs(30);
        let environment = config.get("topology.environment").and_then(Value::as_object);
        Self {
            workers: count("topology.workers").unwrap_or(1),
            message_timeout: flag("topology.enable.message.timeouts")
                .unwrap_or(true)
                .then(|| seconds("topology.message.timeout.secs").unwrap_or(half_a_minute)),
            max_spout_pending: count("topology.max.spout.pending"),
            max_retries: count("topology.max.retries"),
            spout_rate: number("topology.spout.rate"),
            tick: seconds("topology.tick.tuple.freq.secs").filter(|period| !period.is_zero()),
            load_aware: !flag("topology.disable.loadaware.messaging").unwrap_or(false),
            debug: flag("topology.debug").unwrap_or(false),
            subprocess_timeout: seconds("topology.subprocess.timeout.secs")
                .or(seconds("supervisor.worker.timeout.secs"))
                .unwrap_or(half_a_minute),
            worker_timeout: seconds("supervisor.worker.timeout.secs"),
            shell_max_pending: count("topology.shellbolt.max.pending"),
            checkpoint_interval: Duration::from_millis(
                count("topology.state.checkpoint.interval.ms").unwrap_or(1000).into(),
            ),
            watermark_idle: seconds("topology.watermark.idle.secs").unwrap_or(Duration::from_secs(5)),
            log_limit: u64::from(count("topology.worker.log.mb").unwrap_or(64)) << 20,
            worker_memory: count("topology.worker.memory.mb").map(|mebibytes| u64::from(mebibytes) << 20),
            environment: environment
                .into_iter()
                .flatten()
                .map(|(name, value)| (name.clone(), crate::keys::text_of(value)))
                .collect(),
        }
    }
}
