//! Records a child's stray prints, logs, errors and metrics.

use gale_dataplane::Context;
use serde_json::Value;
use serde_json::value::RawValue;

use super::frames::Piece;
use super::last_words::LastWords;
use super::message::{BadFrame, Message};

/// Longer names of metrics are cut, since each is kept and reported for as long as the task lives.
const LONGEST_NAME: usize = 200;

/// Logs a piece's stray text, and returns its frame if it has one.
pub(super) fn frame<'a>(piece: Piece<'a>, last_words: &LastWords) -> Result<Option<Message<'a>>, BadFrame> {
    let (stray, message) = match piece {
        Piece::Stray(line) => (line, None),
        Piece::Ended(text) => Message::parse(text)?,
    };
    if !stray.is_empty() {
        last_words.stray(stray);
    }
    Ok(message)
}

/// As [`frame`], and also records the frame if it is a `log`, an `error` or `metrics`.
pub(super) fn hear<'a>(
    piece: Piece<'a>,
    context: &Context,
    last_words: &LastWords,
) -> Result<Option<Message<'a>>, BadFrame> {
    Ok(frame(piece, last_words)?.inspect(|message| match message.command() {
        "log" => log(message),
        "error" => {
            let text = message.text();
            context.report_error(&text);
            last_words.keep(&text);
        }
        "metrics" => {
            let params = message.params.and_then(|params| serde_json::from_str(params.get()).ok());
            measure(context, message.name.as_ref().map_or("unnamed", |name| &name.0), &params.unwrap_or_default());
        }
        _ => {}
    }))
}

pub(super) fn log(message: &Message<'_>) {
    match message.level.map(RawValue::get) {
        Some("0") => tracing::trace!("{}", message.text()),
        Some("1") => tracing::debug!("{}", message.text()),
        Some("3") => tracing::warn!("{}", message.text()),
        Some("4") => tracing::error!("{}", message.text()),
        _ => tracing::info!("{}", message.text()),
    }
}

/// Null and whole numbers count, as for Storm's `CountShellMetric`. Other numbers are readings.
fn measure(context: &Context, name: &str, params: &Value) {
    let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
    match (params, params.as_u64(), params.as_f64()) {
        (Value::Null, ..) => context.counter(name).add(1),
        (Value::Object(parts), ..) => {
            parts.iter().for_each(|(part, params)| measure(context, &format!("{name}.{part}"), params));
        }
        (_, Some(amount), _) => context.counter(name).add(amount),
        (_, _, Some(reading)) => context.gauge(name).set(reading),
        _ => tracing::info!("metric {name}: {params}"),
    }
}
