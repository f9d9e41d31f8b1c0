//! What the spout and the bolt share: a client's settings, and what it says of its own accord.

use std::collections::BTreeMap;
use std::fmt::Display;

use gale_components::builtin::bad_option;
use gale_dataplane::{Context, Error};
use gale_topology::{OptionError, PathAccess, PathUse, mentions_secret};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};
use schemars::JsonSchema;
use serde::Deserialize;

/// Properties that would break a guarantee, or that an option sets, with what to say about each.
const RESERVED: &[(&[&str], &str)] = &[
    (&["bootstrap.servers", "metadata.broker.list"], "use the option `brokers`"),
    (&["group.id"], "use the spout's option `group`"),
    (&["auto.offset.reset"], "use the spout's options `start` and `on_lost`"),
    (&["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"], "Gale commits offsets itself"),
    (&["isolation.level", "enable.partition.eof"], "Gale reads all committed records, and no others"),
    (&["transactional.id"], "the bolt uses transactions by itself in an exactly-once topology"),
    (
        &["enable.idempotence", "acks", "request.required.acks", "delivery.report.only.error"],
        "the bolt always waits until all in-sync replicas have a record",
    ),
    (&["plugin.library.paths"], "plug-ins are not supported"),
];

const DEFAULTS: [(&str, &str); 2] = [("reconnect.backoff.max.ms", "1000"), ("socket.keepalive.enable", "true")];

/// The value of one of librdkafka's properties.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected text, a whole number, true or false")]
pub enum Property {
    Text(String),
    Number(i64),
    Flag(bool),
}

pub type Properties = BTreeMap<String, Property>;

/// The options that say how to reach a cluster.
pub struct Access<'a> {
    pub brokers: &'a [String],
    pub ca: Option<&'a str>,
    pub properties: &'a Properties,
}

impl Access<'_> {
    /// Checks them, and returns those that name files.
    pub fn describe(&self) -> Result<Vec<PathUse>, OptionError> {
        if self.brokers.is_empty() || self.brokers.iter().any(|broker| broker.trim().is_empty()) {
            return Err(bad_option("brokers", "it needs one or more addresses, such as `localhost:9092`"));
        }
        for (name, value) in self.properties() {
            // librdkafka also takes a topic's properties with this prefix.
            let bare = name.strip_prefix("topic.").unwrap_or(name);
            if let Some((_, advice)) = RESERVED.iter().find(|(names, _)| names.contains(&bare)) {
                return Err(bad_option("properties", &format!("`{name}` cannot be set: {advice}")));
            }
            if !mentions_secret(&value) {
                let checked = ClientConfig::new().set(name, value).create_native_config();
                checked.map_err(|error| bad_option("properties", &settings_fault(error)))?;
            }
        }
        Ok(self.ca.map(|_| PathUse { option: "ca".into(), access: PathAccess::Read }).into_iter().collect())
    }

    /// A client's settings. The user's properties take the place of `defaults`.
    pub fn config(&self, defaults: &[(&str, &str)], context: &Context) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set_log_level(RDKafkaLogLevel::Warning).set("bootstrap.servers", self.brokers.join(","));
        config.set("client.id", format!("gale.{}.{}", context.topology().name, context.component().id));
        for (name, value) in DEFAULTS.iter().chain(defaults) {
            config.set(*name, *value);
        }
        // Left to itself, librdkafka would ignore these and talk in the clear.
        let has_any = |prefix| self.properties.keys().any(|name| name.starts_with(prefix));
        if has_any("sasl.") {
            config.set("security.protocol", "sasl_ssl");
        } else if has_any("ssl.") || self.ca.is_some() {
            config.set("security.protocol", "ssl");
        }
        if let Some(ca) = self.ca {
            config.set("ssl.ca.location", context.path(ca).to_string_lossy());
        } else if !has_any("ssl.ca.") {
            config.set("ssl.ca.location", "probe");
        }
        for (name, value) in self.properties() {
            let is_path = name.starts_with("ssl.") && name.ends_with(".location") && value != "probe";
            config.set(name, if is_path { context.path(value).to_string_lossy().into_owned() } else { value });
        }
        config
    }

    fn properties(&self) -> impl Iterator<Item = (&str, String)> {
        self.properties.iter().map(|(name, value)| match value {
            Property::Text(text) => (name.as_str(), text.clone()),
            Property::Number(number) => (name.as_str(), number.to_string()),
            Property::Flag(flag) => (name.as_str(), flag.to_string()),
        })
    }
}

/// Why no client can be made with some settings. It leaves their values out.
pub fn settings_fault(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, cause, ..) | KafkaError::ClientCreation(cause) => cause,
        other => other.to_string(),
    }
}

/// Makes a client. This needs no broker, so only its settings can be at fault.
pub fn create<T>(config: &ClientConfig, context: &Context) -> Result<T, Error>
where
    T: rdkafka::config::FromClientConfigAndContext<Listener>,
{
    let listener = Listener {
        brokers: config.get("bootstrap.servers").unwrap_or_default().to_owned(),
        context: context.clone(),
        complaint: Mutex::default(),
        undelivered: Mutex::default(),
    };
    let refuse = |error| Error::fatal(format!("its `properties` cannot be used: {}", settings_fault(error)));
    config.create_with_context(listener).map_err(refuse)
}

/// Hears what a client says while it is polled.
pub struct Listener {
    brokers: String,
    context: Context,
    /// A call that fails says only that it timed out. The cause, such as a wrong password, comes here.
    complaint: Mutex<Option<String>>,
    /// The rows that a producer has given up, by index. There are no more than one batch has.
    pub undelivered: Mutex<Vec<(usize, RDKafkaErrorCode)>>,
}

impl Listener {
    /// Words a failure, with the client's latest complaint.
    pub fn explain(&self, failure: impl Display) -> String {
        let complaint = self.complaint.lock().as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
        format!("Kafka at {}: {failure}{complaint}", self.brokers)
    }

    pub fn take_complaint(&self) -> Option<String> {
        self.complaint.lock().take()
    }
}

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        match facility {
            // It has jumped over lost records.
            "OFFSET" => self.context.report_error(message),
            // The first comes as an error too. The second is said of each property for another kind of client.
            "FAIL" | "CONFWARN" => tracing::debug!("{message}"),
            _ => tracing::warn!("{message}"),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            // The ending gives timings, and would make each repeat look new.
            *self.complaint.lock() = reason.split(" (after ").next().map(str::to_owned);
        }
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, row: usize) {
        if let Err((error, _)) = result {
            self.undelivered.lock().push((row, code_of(error)));
        }
    }
}

pub fn code_of(error: &KafkaError) -> RDKafkaErrorCode {
    error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown)
}

/// An error's own words, without the layers that name the call.
pub fn words_of(error: &KafkaError) -> String {
    match error {
        KafkaError::Transaction(error) => error.string(),
        _ => error.rdkafka_error_code().map_or_else(|| error.to_string(), |code| code.to_string()),
    }
}
