//! What a topology promises about failed tuples.

use serde_json::Value;

use super::component::errors_stream;
use crate::keys::{ACKERS, GUARANTEE, MAX_RETRIES};
use crate::problems::Findings;
use crate::{Config, Draft, DraftComponent, ERRORS_STREAM, Guarantee, Role, Topology};

pub(super) fn decide(config: &Config, draft: &Draft, findings: &mut Findings) -> Guarantee {
    let asked = config.get(GUARANTEE).and_then(Value::as_str);
    let ackers = config.get(ACKERS).and_then(Value::as_u64);
    let cause = match (asked, ackers) {
        (None, Some(0)) | (Some("at-most-once"), None | Some(0)) => return Guarantee::AtMostOnce,
        (None, _) | (Some("at-least-once"), None | Some(1..)) => return Guarantee::AtLeastOnce,
        (Some(asked), Some(ackers)) if asked != "exactly-once" => {
            format!("`{GUARANTEE}: {asked}` contradicts `{ACKERS}: {ackers}`; remove one of them")
        }
        (Some(asked), _) => {
            let limit = draft.components.first().map_or_else(|| "Gale".to_owned(), DraftComponent::title);
            format!("`{GUARANTEE}: {asked}` is more than the components offer: {limit} gives at-least-once")
        }
    };
    findings.refuse(draft.source.at("config").at(GUARANTEE), cause);
    Guarantee::AtLeastOnce
}

/// Dead letters need tracking, a limit on retries and a reader. Says where one is missing.
pub(super) fn note_dead_letters(topology: &Topology, findings: &mut Findings) {
    let spouts = topology.components.iter().filter(|component| component.role == Role::Spout);
    for spout in spouts.filter(|spout| spout.streams.last() == Some(&errors_stream())) {
        let limited = spout.config.get(MAX_RETRIES).or(topology.config.get(MAX_RETRIES)).is_some_and(Value::is_u64);
        let read = topology.edges.iter().any(|edge| edge.from == spout.id && edge.stream == ERRORS_STREAM);
        let remark = match (limited, read, topology.guarantee) {
            (false, false, _) | (true, true, Guarantee::AtLeastOnce) => continue,
            (_, _, Guarantee::AtMostOnce) => {
                format!("at-most-once retries nothing, so its `{ERRORS_STREAM}` stream stays empty")
            }
            (true, false, _) => format!(
                "no bolt reads its `{ERRORS_STREAM}` stream, so a failing record is retried past `{MAX_RETRIES}`"
            ),
            (false, true, _) => format!("its `{ERRORS_STREAM}` stream stays empty until `{MAX_RETRIES}` is set"),
        };
        findings.notes.push(format!("spout `{}`: {remark}", spout.id));
    }
}
