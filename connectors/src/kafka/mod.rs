//! The `kafka` spout and bolt, on librdkafka.

mod bolt;
mod client;
mod spout;

pub(crate) use bolt::BoltOptions;
pub(crate) use spout::SpoutOptions;

/// Kafka's rule for a topic's name.
fn check_topic(name: &str) -> Result<(), String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(is_legal) && name != "." && name != ".." {
        return Ok(());
    }
    Err(format!("{name:.300?} cannot name a topic, which takes 1 to 249 letters, digits, `.`, `_` and `-`"))
}
