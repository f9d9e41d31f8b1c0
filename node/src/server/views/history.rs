//! A topology's versions, and what the change that is under way waits for.

use gale_raft::state::{Change, Method, Stage, TopologyRecord};
use gale_wire::api::{Version, VersionHistory, VersionStatus};

pub(super) fn of(record: &TopologyRecord) -> VersionHistory {
    let (history, running) = (&record.changes.history, record.version());
    let versions = history.iter().map(|version| {
        let change = record.changes.underway.as_ref().filter(|_| version.number == history.last_number());
        let status = match (&version.failure, change) {
            (Some(_), _) => VersionStatus::Failed,
            (None, Some(_)) => VersionStatus::Changing,
            (None, None) if version.number == running => VersionStatus::Current,
            (None, None) => VersionStatus::Replaced,
        };
        Version {
            version: version.number,
            kind: version.kind,
            summary: version.summary.clone(),
            time: version.at_millis / 1000,
            status,
            detail: version.failure.clone().or(change.map(progress)),
        }
    });
    VersionHistory { version: running, versions: versions.collect() }
}

fn progress(Change { intent, stage }: &Change) -> String {
    match stage {
        Stage::Placing | Stage::Starting(_) => "the new workers are starting".to_owned(),
        Stage::Draining { .. } => format!("the old workers are draining, for {:?} at most", intent.wait),
        Stage::Trial(_) if intent.method == Method::Live => "the components are taking up the settings".to_owned(),
        Stage::Trial(_) => "the new workers have taken over, and are on trial".to_owned(),
    }
}
