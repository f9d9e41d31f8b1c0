//! What a topology promises after a failure: the strongest that every component allows, unless less is asked.

use serde_json::Value;

use crate::keys::{ACKERS, GUARANTEE, MAX_RETRIES};
use crate::problems::Findings;
use crate::{Component, Draft, ERRORS_STREAM, Guarantee, Recovery, Role, Topology, errors_stream};

pub(super) fn decide(topology: &mut Topology, draft: &Draft, findings: &mut Findings) {
    let asked = topology.config.get(GUARANTEE).and_then(Value::as_str);
    let ackers = topology.config.get(ACKERS).and_then(Value::as_u64);
    let only_calls = topology.beyond_calls().is_empty();
    let mut refuse = |cause| findings.refuse(draft.source.at("config").at(GUARANTEE), cause);
    let (recovery, guarantee, limit) = match (asked, ackers) {
        (None | Some("at-most-once"), Some(0)) | (Some("at-most-once"), None) => {
            (Recovery::None, Guarantee::AtMostOnce, None)
        }
        (None | Some("exactly-once"), _) | (Some("at-least-once"), None | Some(1..)) if only_calls => {
            (Recovery::None, Guarantee::AtMostOnce, Some("its only input is calls, which are never repeated".into()))
        }
        (Some("at-least-once"), None | Some(1..)) => (Recovery::Replay, Guarantee::AtLeastOnce, None),
        (None | Some("exactly-once"), _) => match (needs_replay(topology), repeats_output(topology)) {
            (Some(limit), _) => (Recovery::Replay, Guarantee::AtLeastOnce, Some(limit)),
            (None, Some(limit)) => (Recovery::Rollback, Guarantee::AtLeastOnce, Some(limit)),
            (None, None) => (Recovery::Rollback, Guarantee::ExactlyOnce, None),
        },
        (Some(asked), ackers) => {
            let ackers = ackers.unwrap_or_default();
            return refuse(format!("`{GUARANTEE}: {asked}` contradicts `{ACKERS}: {ackers}`; remove one of them"));
        }
    };
    if let (Some(asked), Some(limit)) = (asked, &limit) {
        refuse(format!("`{GUARANTEE}: {asked}` is more than the components offer: {limit}"));
    }
    (topology.recovery, topology.guarantee, topology.limited_by) = (recovery, guarantee, limit);
}

/// The components that the guarantee is about. It says nothing of calls, so those that see only calls do not count.
fn covered(topology: &Topology) -> impl Iterator<Item = &Component> {
    let ids = topology.beyond_calls();
    topology.components.iter().filter(move |component| ids.contains(component.id.as_str()))
}

/// Why single tuples must be tracked, if they must.
fn needs_replay(topology: &Topology) -> Option<String> {
    let limit = covered(topology).find_map(|component| {
        let reason = match component.role {
            Role::Spout if !component.traits.rewinds => "cannot rewind",
            Role::Spout if limits_retries(topology, component) => "has a retry limit",
            Role::Bolt if !component.traits.restorable => "may keep state that Gale does not manage",
            _ => return None,
        };
        Some(format!("{} `{}` {reason}", component.role, component.id))
    });
    limit.or_else(|| Some(format!("bolt `{}` is in a loop", topology.loops().first()?.first()?)))
}

fn repeats_output(topology: &Topology) -> Option<String> {
    let sink = covered(topology).find(|component| component.traits.repeats_output)?;
    Some(format!("bolt `{}` is neither transactional nor idempotent; state before it is exact", sink.id))
}

fn limits_retries(topology: &Topology, spout: &Component) -> bool {
    spout.config.get(MAX_RETRIES).or(topology.config.get(MAX_RETRIES)).is_some_and(Value::is_u64)
}

/// Dead letters need tracking, a limit on retries and a reader. Says where one is missing.
pub(super) fn note_dead_letters(topology: &Topology, findings: &mut Findings) {
    let spouts = covered(topology).filter(|component| component.role == Role::Spout);
    for spout in spouts.filter(|spout| spout.streams.last() == Some(&errors_stream())) {
        let limited = limits_retries(topology, spout);
        let read = topology.edges.iter().any(|edge| edge.from == spout.id && edge.stream == ERRORS_STREAM);
        let remark = match (limited, read, topology.recovery) {
            (false, false, _) | (true, true, Recovery::Replay | Recovery::Rollback) => continue,
            (false, true, _) if spout.traits.parses => continue,
            (_, _, Recovery::None) => {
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
