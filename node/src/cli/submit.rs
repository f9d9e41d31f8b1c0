//! `gale validate` and `gale submit`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gale_node::server::savepoint;
use gale_topology::Checked;
use gale_ui::text::{self, Severity, reasons, several};
use gale_wire::api::{Status, SubmitReply, TopologyPage};
use reqwest::blocking::multipart::{Form, Part};
use serde_json::json;

use super::arguments::{Reading, Submitting};
use super::bundle::Bundle;
use super::client::Client;
use super::error::{Error, Result};
use super::output::{Output, tell};
use super::progress;
use super::source::{Code, Source};
use super::watch::watch;

/// Every topology is PENDING for a moment, which is not worth telling.
const USUAL_START: Duration = Duration::from_secs(2);

pub fn validate(file: &Path, reading: &Reading, arguments: &[String], output: Output) -> Result<()> {
    let source = Source::load(file, reading, arguments)?;
    let foreign = || Error::Usage(format!("{} is built for another platform; validate it there", file.display()));
    let Checked { topology, mut notes } = source.checked.clone().ok_or_else(foreign)?;
    // The topology is sound even where its data is not at hand.
    notes.extend(bundle_of(&source).err().map(|error| format!("it cannot be submitted from here: {error}")));

    let components = topology.components.len() as u32;
    let tasks = topology.components.iter().map(|component| component.tasks).sum();
    let (name, guarantee, workers) = (&topology.name, topology.guarantee.to_string(), topology.settings().workers);
    let size = [several(components, "component"), several(tasks, "task"), several(workers, "worker")].join(", ");
    let limited_by = topology.limited_by.as_deref();
    let text = format!("{name} is valid: {size}\n{}", guarantee_and_notes(&guarantee, limited_by, &notes));
    let value = json!({
        "name": name, "guarantee": guarantee, "limitedBy": limited_by, "notes": notes,
        "components": components, "tasksTotal": tasks, "workersTotal": workers,
    });
    output.result(&value, &text)
}

/// All that is sent to the cluster.
pub struct Submission {
    source: Source,
    bundle: Bundle,
    savepoint: Option<PathBuf>,
    inactive: bool,
    resume: bool,
    fresh: bool,
}

impl Submission {
    /// Finds every mistake that can be found without a cluster.
    pub fn prepare(file: &Path, submitting: &Submitting) -> Result<Self> {
        let source = Source::load(file, &submitting.reading, &submitting.arguments)?;
        let (savepoint, inactive) = (submitting.from.clone(), submitting.inactive);
        if let Some(path) = &savepoint {
            savepoint::verify(path)
                .map_err(|flaw| Error::Usage(format!("cannot start from {}: {flaw}", path.display())))?;
        }
        Ok(Self { bundle: bundle_of(&source)?, source, savepoint, inactive, resume: false, fresh: false })
    }

    /// Says what becomes of any state that is kept under its name.
    pub fn with_kept_state(self, resume: bool, fresh: bool) -> Self {
        Self { resume, fresh, ..self }
    }

    pub fn send(&self, client: &Client) -> Result<SubmitReply> {
        client.knock("topology")?;
        let Self { inactive, resume, fresh, .. } = self;
        client.upload(&format!("topology?inactive={inactive}&resume={resume}&fresh={fresh}"), || self.form())
    }

    pub fn form(&self) -> Result<Form> {
        let bar = progress::bar();
        let mut form = code_form(&self.source, &bar)?;
        if let Some(path) = &self.savepoint {
            form = form.part("savepoint", progress::file(&bar, path)?);
        }
        if self.bundle.is_empty() {
            return Ok(form);
        }
        let archive = self.bundle.clone().stream(bar).map_err(Error::system("pack the topology's files"))?;
        Ok(form.part("resources", Part::reader(archive).file_name("resources.tar.gz")))
    }
}

/// The parts that say what the topology is.
pub fn code_form(source: &Source, bar: &indicatif::ProgressBar) -> Result<Form> {
    let form = Form::new().text("settings", json!(source.settings).to_string());
    Ok(match &source.code {
        Code::Text(text) => form.text("topology", text.clone()),
        Code::Binary { path, arguments } => {
            form.text("arguments", json!(arguments).to_string()).part("binary", progress::file(bar, path)?)
        }
    })
}

fn bundle_of(source: &Source) -> Result<Bundle> {
    let mut bundle = Bundle::default();
    if let Some(folder) = source.resources() {
        bundle.add_resources(&folder)?;
    }
    if let Some(checked) = &source.checked {
        bundle.add_inputs(&checked.topology, &source.root)?;
    }
    Ok(bundle)
}

pub fn submit(client: &Client, submission: &Submission, wait: bool, output: Output) -> Result<()> {
    let reply = submission.send(client)?;
    if !wait {
        return output.result(&reply, &accepted(&reply));
    }
    output.progress(&accepted(&reply))?;
    let summary = wait_for_end(client, &reply)?.summary;
    let mut value = json!(reply);
    value["status"] = json!(summary.status);
    value["failure"] = json!(summary.failure);
    output.result(&value, &format!("{} is {}", summary.name, summary.status))?;
    match summary.status {
        Status::Finished => Ok(()),
        _ => Err(Error::TopologyFailed { name: summary.name, cause: summary.failure.unwrap_or_default() }),
    }
}

/// Waits for FINISHED or FAILED, and meanwhile tells of whatever holds the topology up.
fn wait_for_end(client: &Client, reply: &SubmitReply) -> Result<TopologyPage> {
    let (start, mut told) = (Instant::now(), Vec::new());
    let ended = watch(client, &reply.id, |page| {
        let ended = matches!(page.summary.status, Status::Finished | Status::Failed);
        let mut troubles = reasons(page);
        troubles.retain(|reason| reason.severity == Severity::Warning && start.elapsed() > USUAL_START);
        for trouble in troubles.iter().filter(|trouble| !ended && !told.contains(*trouble)) {
            tell(&format!("{}: {}", trouble.title, trouble.detail));
        }
        told = troubles;
        ended
    })?;
    ended.ok_or_else(|| Error::TopologyKilled(reply.name.clone()))
}

pub fn accepted(reply: &SubmitReply) -> String {
    let remarks = guarantee_and_notes(&reply.guarantee, reply.limited_by.as_deref(), &reply.notes);
    format!("Submitted {} as {}\n{remarks}", reply.name, reply.id)
}

pub fn guarantee_and_notes(guarantee: &str, limited_by: Option<&str>, notes: &[String]) -> String {
    let guarantee = text::guarantee(guarantee, limited_by);
    notes.iter().fold(format!("Guarantee: {guarantee}"), |text, note| format!("{text}\nNote: {note}"))
}
