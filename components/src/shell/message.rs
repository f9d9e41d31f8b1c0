//! The frames that a child sends. Values stay as their JSON text until they are emitted.

use std::borrow::Cow;

use gale_topology::{DEFAULT_STREAM, TaskId};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::frames::start_of_last_object;

/// How much of a bad frame or value an error shows.
const SHOWN_BYTES: usize = 300;

/// A JSON string, which is borrowed unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Any frame. A key that is null counts as absent.
#[derive(Deserialize)]
pub(super) struct Message<'a> {
    #[serde(borrow)]
    command: Option<Text<'a>>,
    pub id: Option<&'a RawValue>,
    pub tuple: Option<Vec<&'a RawValue>>,
    anchors: Option<&'a RawValue>,
    stream: Option<Text<'a>>,
    task: Option<TaskId>,
    need_task_ids: Option<bool>,
    msg: Option<&'a RawValue>,
    pub level: Option<&'a RawValue>,
    pub name: Option<Text<'a>>,
    pub params: Option<&'a RawValue>,
    pid: Option<&'a RawValue>,
}

#[derive(Debug, thiserror::Error)]
#[error("sent a frame that cannot be read ({cause}): {frame}")]
pub(super) struct BadFrame {
    cause: String,
    frame: String,
}

/// The start of a text, for an error message.
pub(super) fn excerpt(text: &[u8]) -> String {
    let text = text.trim_ascii();
    let text = gale_dataplane::hide_secrets(text);
    let more = if text.len() > SHOWN_BYTES { "…" } else { "" };
    format!("{}{more}", &text[..text.floor_char_boundary(SHOWN_BYTES)])
}

impl<'a> Message<'a> {
    /// Divides what came before a line `end` into stray text and the frame after it.
    pub fn parse(text: &'a [u8]) -> Result<(&'a [u8], Option<Self>), BadFrame> {
        let read = |start: usize| serde_json::from_slice::<Self>(&text[start..]).map(|message| (start, message));
        // To check the encoding once is quicker than to check each key and value.
        let whole = str::from_utf8(text).map_or_else(|_| read(0), |text| Ok((0, serde_json::from_str(text)?)));
        let found = whole.or_else(|error| start_of_last_object(text).map_or(Err(error), read));
        match found {
            Ok((start, message)) if message.command.is_some() || message.pid.is_some() => {
                Ok((&text[..start], Some(message)))
            }
            // To log it and go on might lose a tuple whose input is then acked.
            Err(error) if memchr::memmem::find(text, b"\"command\"").is_some() => {
                Err(BadFrame { cause: error.to_string(), frame: excerpt(text) })
            }
            _ => Ok((text, None)),
        }
    }

    /// Empty for the reply to the handshake.
    pub fn command(&self) -> &str {
        self.command.as_ref().map_or("", |command| &command.0)
    }

    pub fn stream(&self) -> &str {
        self.stream.as_ref().map_or(DEFAULT_STREAM, |stream| &stream.0)
    }

    /// The task of a direct emit.
    pub fn task(&self) -> Option<TaskId> {
        self.task.filter(|task| *task != 0)
    }

    /// Whether the child waits to be told where this emit went.
    pub fn needs_task_ids(&self) -> bool {
        self.need_task_ids.unwrap_or(true) && self.task().is_none()
    }

    /// The input that a bolt acks or fails, unless it is a tick.
    pub fn input(&self) -> Option<u64> {
        self.id.and_then(|id| input_number(id.get()))
    }

    /// The inputs that a bolt's emit is anchored to, without any ticks.
    pub fn anchors(&self) -> impl Iterator<Item = u64> {
        self.anchors.map_or("", RawValue::get).split(',').filter_map(input_number)
    }

    /// What a `log` or an `error` says. Anything but a proper string is shown as its JSON.
    pub fn text(&self) -> Cow<'a, str> {
        let json = self.msg.map_or("", RawValue::get);
        serde_json::from_str::<Text<'_>>(json).map_or(Cow::Borrowed(json), |text| text.0)
    }
}

fn input_number(json: &str) -> Option<u64> {
    json.trim_matches(|mark| matches!(mark, '[' | ']' | '"' | ' ' | '\t' | '\r' | '\n')).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anchors_are_a_list_or_one_id() {
        for (json, expected) in [(r#"["7", "-1",  8]"#, &[7, 8][..]), (r#""7""#, &[7]), ("[]", &[]), ("null", &[])] {
            let frame = format!(r#"{{"command": "emit", "anchors": {json}}}"#);
            let message = Message::parse(frame.as_bytes()).unwrap().1.unwrap();
            assert_eq!(message.anchors().collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn a_damaged_frame_is_an_error_and_other_text_is_stray() {
        for damaged in [r#"{"command": "emit", "tuple": [NaN]}"#, r#"{"command": "emit", "tuple": 3}"#] {
            assert!(Message::parse(damaged.as_bytes()).is_err(), "{damaged}");
        }
        for stray in [&b""[..], b"{\"a\": 1}", b"{'a': 1}", b"\xff{"] {
            assert!(matches!(Message::parse(stray), Ok((text, None)) if text == stray));
        }
    }
}
