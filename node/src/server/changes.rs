//! Turns a request for a change into a new version, and records it if it can work. The leader does the rest.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use gale_raft::state::{Intent, Method, Outcome, Refusal, Spec, Stage, Step, Submission, TopologyRecord};
use gale_scheduler::Approach;
use gale_topology::{Checked, Component, Config, Reshape, Role, unknown};
use gale_wire::api::{ChangeKind, ChangeReply, OperationReply, Plan, RebalanceOptions};
use gale_wire::secret::random;
use ring::digest::{SHA256, digest};

use super::submit::SubmitError::{self, Invalid};
use super::submit::{self, Upload};
use super::views::plan::Question;
use super::views::{self, ViewError};
use super::{Node, wall_millis};

/// What a topology should become.
pub enum Wish {
    Rebalance(RebalanceOptions),
    /// New settings, with the same workers.
    Configure(Config),
    /// New workers, with any new settings.
    Restart(Config),
    /// New code or a new graph. The URL is for use in advice.
    Update(Box<Upload>, String),
    /// This version, or else the one before.
    Rollback(Option<u32>),
}

/// How to go about it.
#[derive(Default)]
pub struct Terms {
    pub wait: Option<Duration>,
    pub dropped: BTreeSet<String>,
    /// The client's name for the request, so that it can ask again without making a second change.
    pub request: Option<String>,
}

/// Why a change was not taken.
#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error(transparent)]
    Unfit(#[from] SubmitError),
    #[error(transparent)]
    Leader(#[from] ViewError),
    #[error("there is no room for the new version, so nothing was changed: {0}")]
    NoRoom(String),
}

/// Returns once the change is recorded.
pub async fn ask(node: &Arc<Node>, name: &str, wish: Wish, terms: Terms) -> Result<ChangeReply, ChangeError> {
    let record = find(node, name).await?;
    let request = match &terms.request {
        // It becomes part of file names, and two topologies may be given the same.
        Some(request) => hex::encode(&digest(&SHA256, format!("{} {request}", record.id).as_bytes()).as_ref()[..16]),
        None => hex::encode(random::<16>().map_err(|error| SubmitError::Disk(io::Error::other(error)))?),
    };
    if record.changes.history.made_by(&request).is_none() {
        let (kind, submission, method) = draft(node, &record, wish, request.clone()).await?;
        // Files take a while to store, and a new version replaces whatever runs by then.
        let record =
            if method == Method::InPlace && kind == ChangeKind::Update { find(node, name).await? } else { record };
        let mut intent = intent(&record, kind, Arc::new(submission), method, wall_millis());
        (intent.wait, intent.dropped) = (terms.wait.unwrap_or(intent.wait), terms.dropped);
        check(node, &record, &intent)?;
        if intent.method != Method::Live
            && let Some(reason) = foresee(node, &record, &intent.submission, &intent.method).await?.reason
        {
            return Err(ChangeError::NoRoom(reason));
        }
        write(node, record.begin(intent)).await?;
    }
    Ok(reply(&*find(node, name).await?, &request)?)
}

/// Answers a rollback that needs no new version: to the one that runs, which calls off a change that is only starting.
pub async fn stay(node: &Arc<Node>, name: &str, to: Option<u32>) -> Result<Option<ChangeReply>, ChangeError> {
    let record = find(node, name).await?;
    let version = record.version();
    match record.stage() {
        Some(Stage::Placing | Stage::Starting(_)) if to.is_none_or(|to| to == version) => {
            let (cause, carried) = ("it was called off by a rollback".into(), Arc::default());
            write(node, record.step(Step::Abandon { cause, carried })).await?;
        }
        None if to == Some(version) => {}
        _ => return Ok(None),
    }
    let (operation, summary) = (OperationReply::success("rollback", &record.id), "it runs already".to_owned());
    Ok(Some(ChangeReply { operation, version, summary, notes: Vec::new() }))
}

/// Where a rebalance would put a topology. Nothing changes.
pub async fn plan(node: &Arc<Node>, name: &str, options: RebalanceOptions) -> Result<Plan, ChangeError> {
    let record = find(node, name).await?;
    let (_, submission, method) = draft(node, &record, Wish::Rebalance(options), String::new()).await?;
    Ok(Plan {
        notes: notes(&record.submission, &submission, &method),
        ..foresee(node, &record, &submission, &method).await?
    })
}

/// How close the scheduler keeps to the present placement.
pub fn approach(method: &Method) -> Approach {
    match method {
        Method::Evenly => Approach::Even,
        Method::Afresh => Approach::Afresh,
        Method::Live | Method::InPlace | Method::Given(_) => Approach::Keep,
    }
}

/// The running version with other sizes or settings.
pub fn reshaped(record: &TopologyRecord, reshape: &Reshape, request: String) -> Result<Submission, SubmitError> {
    let present = Checked { topology: record.topology().clone(), notes: record.submission.notes.clone() };
    let Checked { topology, notes } = present.reshaped(reshape).map_err(|problems| Invalid(problems.to_string()))?;
    let spec = Spec::new(&topology).map_err(|error| Invalid(format!("cannot store the topology: {error}")))?;
    Ok(Submission { request, spec, notes, ..Submission::clone(&record.submission) })
}

/// A change that drops no state, and waits as long as usual.
pub fn intent(
    record: &TopologyRecord,
    kind: ChangeKind,
    submission: Arc<Submission>,
    method: Method,
    at_millis: u64,
) -> Intent {
    let mut differences = record.topology().differences(submission.spec.topology());
    let hashes =
        |submission: &Submission| [&submission.binary, &submission.resources].map(|it| Some(it.as_ref()?.hash));
    let files =
        ["binary changed", "files changed"].into_iter().zip(hashes(&record.submission)).zip(hashes(&submission));
    differences.extend(files.filter(|((_, old), new)| old != new).map(|((words, _), _)| words.to_owned()));
    let summary = if differences.is_empty() { "the same version".to_owned() } else { differences.join(", ") };
    Intent { kind, summary, submission, method, wait: record.usual_wait(), dropped: BTreeSet::new(), at_millis }
}

async fn find(node: &Node, name: &str) -> Result<Arc<TopologyRecord>, SubmitError> {
    node.replica.sync().await?;
    Ok(node.state().find(name).cloned().ok_or_else(|| Refusal::NoTopology(name.to_owned()))?)
}

async fn write(node: &Node, command: gale_raft::state::Command) -> Result<(), SubmitError> {
    if let Outcome::Refused(refusal) = node.replica.write(command).await? { Err(refusal.into()) } else { Ok(()) }
}

async fn draft(
    node: &Arc<Node>,
    record: &TopologyRecord,
    wish: Wish,
    request: String,
) -> Result<(ChangeKind, Submission, Method), SubmitError> {
    let (name, with) = (&record.topology().name, |settings| Reshape { settings, ..Reshape::default() });
    Ok(match wish {
        Wish::Rebalance(RebalanceOptions { num_workers, executors, tasks, resources, mut conf, reassign }) => {
            conf.extend(num_workers.map(|workers| ("topology.workers".to_owned(), workers.into())));
            let submission = reshaped(record, &Reshape { executors, tasks, resources, settings: conf }, request)?;
            (ChangeKind::Rebalance, submission, if reassign { Method::Afresh } else { Method::Evenly })
        }
        Wish::Configure(settings) => {
            let submission = reshaped(record, &with(settings), request)?;
            if !record.topology().can_be_amended_to(submission.spec.topology()) {
                let fixed = record.topology().fixed_settings_changed_in(submission.spec.topology()).next();
                let what = fixed.map_or_else(|| "another parallelism".to_owned(), |key| format!("`{key}`"));
                return Err(Invalid(format!(
                    "{what} needs new workers; use `gale rebalance {name} CONF.yaml` for that"
                )));
            }
            (ChangeKind::Update, submission, Method::Live)
        }
        Wish::Restart(settings) => {
            let kind = if settings.is_empty() { ChangeKind::Restart } else { ChangeKind::Update };
            (kind, reshaped(record, &with(settings), request)?, Method::InPlace)
        }
        Wish::Update(upload, url) => (
            ChangeKind::Update,
            submit::update::store_version(node, record, *upload, request, &url).await?,
            Method::InPlace,
        ),
        Wish::Rollback(number) => {
            let history = &record.changes.history;
            let version = number.map_or(history.previous(), |number| history.sound().find(|it| it.number == number));
            let wanted = number.map_or_else(|| "earlier version".to_owned(), |number| format!("version {number}"));
            let absent = || Invalid(format!("{name} has no {wanted} to return to; `gale history {name}` lists them"));
            let submission = Submission { request, ..Submission::clone(&version.ok_or_else(absent)?.submission) };
            let is_live = record.status.wants_workers()
                && submission.blobs().map(|it| it.hash).eq(record.submission.blobs().map(|it| it.hash))
                && record.topology().can_be_amended_to(submission.spec.topology());
            (ChangeKind::Rollback, submission, if is_live { Method::Live } else { Method::InPlace })
        }
    })
}

fn check(node: &Node, record: &TopologyRecord, intent: &Intent) -> Result<(), SubmitError> {
    let ids = || record.topology().components.iter().map(|component| component.id.as_str());
    if let Some(id) = intent.dropped.iter().find(|id| record.topology().component(id).is_none()) {
        return Err(Invalid(unknown("there is no state to drop, as there is no component", id, ids())));
    }
    if intent.method == Method::Live && !intent.dropped.is_empty() {
        return Err(Invalid("state can be dropped only by a change that replaces the workers".to_owned()));
    }
    Ok(node.state().admit_change(record, intent)?)
}

async fn foresee(
    node: &Arc<Node>,
    record: &TopologyRecord,
    next: &Submission,
    method: &Method,
) -> Result<Plan, ViewError> {
    let (replaces, spec, sites) = (Some(record.id.clone()), next.spec.clone(), next.sites.clone());
    Ok(views::plan::ask(node, Question { replaces, spec, sites, approach: approach(method) }).await?.view)
}

fn reply(record: &TopologyRecord, request: &str) -> Result<ChangeReply, SubmitError> {
    let history = &record.changes.history;
    let version = history.made_by(request).ok_or(Refusal::Stale)?;
    let before = history.sound().rfind(|earlier| earlier.number < version.number).unwrap_or(version);
    let method = record.changes.underway.as_ref().map_or(&Method::Live, |change| &change.intent.method);
    Ok(ChangeReply {
        operation: OperationReply::success(&version.kind.to_string(), &record.id),
        version: version.number,
        summary: version.summary.clone(),
        notes: notes(&before.submission, &version.submission, method),
    })
}

/// What is worth saying that was not said about the version before.
fn notes(before: &Submission, next: &Submission, method: &Method) -> Vec<String> {
    let mut notes: Vec<String> = next.notes.iter().filter(|note| !before.notes.contains(note)).cloned().collect();
    let (old, new) = (before.spec.topology(), next.spec.topology());
    if old.guarantee != new.guarantee {
        let reason = new.limited_by.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        notes.push(format!("its guarantee goes from {} to {}{reason}", old.guarantee, new.guarantee));
    }
    let forgets = |it: &&Component| !it.keeps_state() && (it.role == Role::Spout || !it.traits.restorable);
    let ids: Vec<&str> = old.components.iter().filter(forgets).map(|component| component.id.as_str()).collect();
    if *method != Method::Live && !ids.is_empty() {
        notes.push(format!("with no managed state, `{}` will start with empty memory, as in Storm", ids.join("`, `")));
    }
    notes
}
