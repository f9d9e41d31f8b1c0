//! `gale plan`, and how a plan is shown.

use std::path::Path;

use gale_ui::text::{self, several};
use gale_wire::api::{Plan, PlannedWorker};

use super::arguments::Reading;
use super::client::Client;
use super::error::{Error, Result};
use super::output::{Output, table};
use super::source::Source;
use super::submit::code_form;

/// The topology's input files have no bearing on its placement, so they are not sent.
pub fn of_file(client: &Client, file: &Path, reading: &Reading, arguments: &[String], output: Output) -> Result<()> {
    let source = Source::load(file, reading, arguments)?;
    client.knock("plan")?;
    show(&client.upload("plan", || code_form(&source, &super::progress::bar()))?, output)
}

/// Prints a plan, and fails if it has no room.
pub fn show(plan: &Plan, output: Output) -> Result<()> {
    output.result(plan, &plan_text(plan))?;
    if plan.fits { Ok(()) } else { Err(Error::Usage(format!("there is no room for {} now", plan.name))) }
}

fn plan_text(plan: &Plan) -> String {
    let notes: String = plan.notes.iter().map(|note| format!("Note: {note}\n")).collect();
    if let Some(reason) = &plan.reason {
        let outcome = if plan.replaces.is_some() { "could not be changed" } else { "would be PENDING" };
        return format!("{} {outcome}: {reason}\n{notes}", plan.name);
    }
    let mut head = format!("{} would run in {}", plan.name, several(plan.workers.len() as u32, "worker"));
    head.extend(plan.replaces.iter().map(|id| format!(", in place of {id}")));
    if !plan.evicts.is_empty() {
        head += &format!(", evicting {}", plan.evicts.join(", "));
    }
    let [workers, nodes] = [plan.between_workers, plan.between_nodes].map(text::percent);
    let basis = if plan.is_measured { "its measured traffic" } else { "its graph" };
    let workers_table = table(["WORKER", "NODE", "RESERVES", "TASKS"], plan.workers.iter().map(row));
    format!(
        "{head}\nGoing by {basis}, {workers} of its tuples would pass between workers and {nodes} between nodes\n{notes}\n{workers_table}"
    )
}

fn row(worker: &PlannedWorker) -> [String; 4] {
    let mut node = worker.supervisor_id.clone();
    node.extend(worker.port.map(|port| format!(", port {port}")));
    node.extend(
        worker
            .present_supervisor_id
            .iter()
            .filter(|now| **now != worker.supervisor_id)
            .map(|now| format!(" (now {now})")),
    );
    let reserves = Some(text::resources(&worker.assigned_resources)).filter(|text| !text.is_empty());
    [worker.index.to_string(), node, reserves.unwrap_or_else(|| "-".into()), text::tasks(&worker.component_num_tasks)]
}
