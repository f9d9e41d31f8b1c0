//! `gale rebalance`, `update`, `rollback`, `restart` and `history`.

mod arguments;

use std::path::Path;

use gale_ui::text;
use gale_wire::api::{ChangeReply, RebalanceRequest, Status, TopologyPage, Version, VersionStatus, encode_id};
use reqwest::StatusCode;
use serde_json::json;

pub use self::arguments::ChangeCommand;
use self::arguments::{Manner, Rebalance, Update, read_conf};
use super::arguments::{Address, Submitting, Target};
use super::client::Client;
use super::error::{Error, Result};
use super::output::{Output, table, tell};
use super::source::read_settings;
use super::submit::Submission;
use super::watch::watch;

pub fn run(command: ChangeCommand, connect: impl Fn(&Address) -> Result<Client>, output: Output) -> Result<()> {
    let open = |Target { name, address }: &Target| {
        let client = connect(address)?;
        let topology = client.find(name)?;
        Ok::<_, Error>(Changer { client, id: topology.id, name: topology.name, output })
    };
    match command {
        ChangeCommand::Rebalance(rebalance) => open(&rebalance.target)?.rebalance(&rebalance),
        ChangeCommand::Update(update) => open(&update.target)?.update(update),
        ChangeCommand::Rollback { target, to, manner } => open(&target)?.rollback(to, &manner),
        ChangeCommand::Restart { target, conf, manner } => {
            open(&target)?.post("restart?", &json!(read_conf(conf)?).to_string(), &manner)
        }
        ChangeCommand::History(target) => open(&target)?.history(),
    }
}

/// Changes one topology.
struct Changer {
    client: Client,
    id: String,
    name: String,
    output: Output,
}

impl Changer {
    fn rebalance(&self, rebalance: &Rebalance) -> Result<()> {
        let (rebalance_options, wait) = rebalance.options()?;
        let body = json!(RebalanceRequest { rebalance_options, callback: None }).to_string();
        if rebalance.plan {
            return super::plan::show(&self.client.post_text(&self.path("plan"), &body)?, self.output);
        }
        let wait = wait.map_or_else(|| self.client.topology(&self.id).map(|page| page.msg_timeout), Ok)?;
        self.post(&format!("rebalance/{wait}?"), &body, &rebalance.manner)
    }

    fn update(&self, Update { file, conf, mut reading, manner, arguments, .. }: Update) -> Result<()> {
        reading.settings.overrides.splice(..0, read_conf(conf)?);
        let Some(file) = file else {
            let (mut settings, overrides) = read_settings(&reading.settings)?;
            settings.extend(overrides);
            if settings.is_empty() {
                return Err(Error::Usage("name a FILE to update to, or settings with --conf or -c".into()));
            }
            return self.post("configuration?", &json!(settings).to_string(), &manner);
        };
        self.upload(&file, &Submitting { reading, inactive: false, from: None, arguments }, &manner)
    }

    fn upload(&self, file: &Path, submitting: &Submitting, manner: &Manner) -> Result<()> {
        let submission = Submission::prepare(file, submitting)?;
        self.wait_for_calm()?;
        self.client.knock(&self.path("update"))?;
        let path = self.path(&format!("update?{}", parameters(manner)?));
        self.follow(&self.client.upload_repeatably(&path, || submission.form())?, manner)
    }

    /// During a change it means the version before that, whatever comes of the change.
    fn rollback(&self, to: Option<u32>, manner: &Manner) -> Result<()> {
        let page = self.client.topology(&self.id)?;
        let is_changing = page.summary.status == Status::Rebalancing;
        let mut before = page.history.versions.iter().filter(|_| is_changing);
        let before = before.rfind(|it| matches!(it.status, VersionStatus::Current | VersionStatus::Replaced));
        let to = to.or(before.map(|it| it.version)).map(|to| format!("to={to}&")).unwrap_or_default();
        let path = self.path(&format!("rollback?{to}{}", parameters(manner)?));
        // A change whose workers are only starting is called off. One that has come further must end first.
        let reply = match self.client.post_text(&path, "") {
            Err(Error::Refused { status: StatusCode::CONFLICT, .. }) if is_changing => {
                self.wait_for_calm().and_then(|()| self.client.post_text(&path, ""))
            }
            reply => reply,
        };
        self.follow(&reply?, manner)
    }

    fn history(&self) -> Result<()> {
        let history = self.client.topology(&self.id)?.history;
        let rows = history.versions.iter().map(|Version { version, kind, summary, time, status, .. }| {
            [version.to_string(), text::moment(*time), kind.to_string(), status.to_string(), summary.clone()]
        });
        let mut shown = table(["VERSION", "TIME", "KIND", "STATUS", "CHANGE"], rows);
        for version in &history.versions {
            shown.extend(version.detail.iter().map(|detail| format!("\nVersion {}: {detail}", version.version)));
        }
        self.output.result(&history, &shown)
    }

    fn path(&self, operation: &str) -> String {
        format!("topology/{}/{operation}", encode_id(&self.id))
    }

    /// `operation` ends where parameters may follow.
    fn post(&self, operation: &str, body: &str, manner: &Manner) -> Result<()> {
        self.wait_for_calm()?;
        self.follow(&self.client.post_text(&self.path(&format!("{operation}{}", parameters(manner)?)), body)?, manner)
    }

    /// One change is made at a time, and the cluster may have begun one by itself.
    fn wait_for_calm(&self) -> Result<()> {
        let mut is_told = false;
        let is_calm = |page: &TopologyPage| {
            let is_changing = page.summary.status == Status::Rebalancing;
            if is_changing && !std::mem::replace(&mut is_told, true) {
                tell("Waiting for the change that is under way");
            }
            !is_changing
        };
        watch(&self.client, &self.id, is_calm).map(drop)
    }

    /// Tells of a change that has been recorded, and of how it ends.
    fn follow(&self, reply: &ChangeReply, manner: &Manner) -> Result<()> {
        let (name, number) = (&self.name, reply.version);
        let head = format!("Changing {name} to version {number}: {}", reply.summary);
        let accepted = reply.notes.iter().fold(head, |text, note| format!("{text}\nNote: {note}"));
        if manner.detach {
            return self.output.result(reply, &accepted);
        }
        self.output.progress(&accepted)?;
        let entry = |page: &TopologyPage| page.history.versions.iter().find(|it| it.version == number).cloned();
        // A node that has lost its leader may not have heard of this version yet.
        let is_over = |page: &TopologyPage| entry(page).is_some_and(|it| it.status != VersionStatus::Changing);
        let page = watch(&self.client, &self.id, is_over)?.ok_or_else(|| Error::TopologyKilled(name.clone()))?;
        if let Some(Version { status: VersionStatus::Failed, detail, .. }) = entry(&page) {
            let (name, cause, running) = (name.clone(), detail.unwrap_or_default(), page.history.version);
            return Err(Error::ChangeFailed { name, version: number, running, cause });
        }
        self.output.result(reply, &format!("{name} runs version {number}"))
    }
}

/// The request is named, so that it can be sent again if its reply is lost.
fn parameters(Manner { wait, drop_state, .. }: &Manner) -> Result<String> {
    let unnamed = |error| Error::system("name the request")(std::io::Error::other(error));
    let request = hex::encode(gale_wire::secret::random::<16>().map_err(unnamed)?);
    let wait = wait.map(|wait| format!("&wait={wait}")).unwrap_or_default();
    Ok(format!("request={request}&dropState={}{wait}", encode_id(&drop_state.join(","))))
}
