//! The commands that look at or steer what a cluster runs.

use gale_ui::text;
use gale_wire::api::{OperationReply, TopologyList, TopologyPage};

use super::client::Client;
use super::error::Result;
use super::output::{Output, table};
use super::watch::watch;

/// `status` shows the newest errors only; `--json` has them all.
const ERRORS_SHOWN: usize = 10;

const KEPT_ADVICE: &str = "`gale submit FILE --resume` carries on from it, and `--fresh` drops it.";

pub fn list(client: &Client, output: Output) -> Result<()> {
    let list = client.topologies()?;
    output.result(&list, &list_text(&list))
}

pub fn status(client: &Client, name: &str, output: Output) -> Result<()> {
    let page = client.topology(&client.find(name)?.id)?;
    output.result(&page, &status_text(&page))
}

/// `operation` is `activate` or `deactivate`.
pub fn switch(client: &Client, name: &str, operation: &str, output: Output) -> Result<()> {
    let topology = client.find(name)?;
    let reply: OperationReply = client.operate(&topology.id, operation)?;
    output.result(&reply, &format!("{} is {operation}d", topology.name))
}

pub fn kill(client: &Client, name: &str, wait: Option<u64>, output: Output) -> Result<()> {
    let topology = client.find(name)?;
    let seconds = wait.map_or_else(|| client.topology(&topology.id).map(|page| page.msg_timeout), Ok)?;
    match client.operate::<OperationReply>(&topology.id, &format!("kill/{seconds}")) {
        // A try whose reply was lost may have done it already.
        Err(error) if !error.is_not_found() => return Err(error),
        _ => watch(client, &topology.id, |_| false)?,
    };
    let mut text = format!("{} is gone", topology.name);
    // The kill has succeeded whether or not this can be looked up.
    if let Some(kept) = client.topologies().unwrap_or_default().kept.iter().find(|kept| kept.name == topology.name) {
        text += &format!("\nIts state is kept until {}: {KEPT_ADVICE}", text::moment(kept.kept_until));
    }
    output.result(&OperationReply::success("kill", &topology.id), &text)
}

fn list_text(list: &TopologyList) -> String {
    if list.kept.is_empty() {
        return topology_table(list);
    }
    let rows = list.kept.iter().map(|kept| {
        [kept.name.clone(), kept.components.join(", "), text::bytes(kept.bytes), text::moment(kept.kept_until)]
    });
    let kept = table(["KEPT STATE", "COMPONENTS", "SIZE", "UNTIL"], rows);
    format!("{}\n\n{kept}For each of these, {KEPT_ADVICE}", topology_table(list).trim_end())
}

fn topology_table(list: &TopologyList) -> String {
    if list.topologies.is_empty() {
        return "No topologies. `gale submit FILE` starts one.".into();
    }
    let rows = list.topologies.iter().map(|topology| {
        [
            topology.name.clone(),
            topology.status.to_string(),
            topology.tasks_total.to_string(),
            topology.workers_total.to_string(),
            text::rate(topology.rates.emitted),
            topology.uptime.text.clone(),
            topology.id.clone(),
        ]
    });
    table(["NAME", "STATUS", "TASKS", "WORKERS", "INPUT", "UPTIME", "ID"], rows)
}

fn status_text(page: &TopologyPage) -> String {
    let summary = &page.summary;
    let mut head = format!("{} is {}\n", summary.name, summary.status);
    let guarantee = text::guarantee(&summary.guarantee, summary.limited_by.as_deref());
    head += &format!("Id: {}\nUptime: {}\nGuarantee: {guarantee}\n", summary.id, summary.uptime.text);
    head.extend(page.checkpoint.iter().map(|it| entry(&format!("Checkpoint {}", it.number), &text::checkpoint(it))));
    head.extend(text::reasons(page).iter().map(|reason| entry(&reason.title, &reason.detail)));

    let mut errors = String::new();
    for error in page.errors.iter().take(ERRORS_SHOWN) {
        let when = text::moment(error.error_time);
        errors += &entry(&format!("{when} {} (task {}) on {}", error.component, error.task, error.node), &error.error);
    }
    let sections = [
        Some(head),
        Some(spout_table(page)),
        (!page.bolts.is_empty()).then(|| bolt_table(page)),
        page.components().any(|(_, figures)| !figures.metrics.is_empty()).then(|| metric_table(page)),
        (!page.workers.is_empty()).then(|| worker_table(page)),
        (!errors.is_empty()).then(|| format!("LATEST ERRORS\n{errors}")),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn entry(title: &str, detail: &str) -> String {
    format!("{title}: {}\n", detail.trim_end().replace('\n', "\n    "))
}

fn spout_table(page: &TopologyPage) -> String {
    let rows = page.spouts.iter().map(|spout| {
        let totals = spout.figures.totals;
        [
            spout.spout_id.clone(),
            spout.figures.tasks.to_string(),
            text::rate(spout.figures.rates.emitted),
            text::count(totals.emitted),
            text::count(totals.acked),
            text::count(spout.pending),
            text::count(totals.failed),
            text::count(totals.timed_out),
            text::count(totals.replayed),
            text::count(totals.dead_lettered),
            text::complete_latency(spout.complete_latency.0),
        ]
    });
    let headings =
        ["SPOUT", "TASKS", "RATE", "EMITTED", "ACKED", "PENDING", "FAILED", "TIMED-OUT", "REPLAYED", "DEAD", "LATENCY"];
    table(headings, rows)
}

fn bolt_table(page: &TopologyPage) -> String {
    let rows = page.bolts.iter().map(|bolt| {
        [
            bolt.bolt_id.clone(),
            bolt.figures.tasks.to_string(),
            text::rate(bolt.figures.rates.executed),
            text::count(bolt.timings.executed),
            text::count(bolt.figures.totals.emitted),
            text::count(bolt.figures.totals.failed),
            text::count(bolt.figures.totals.late),
            text::percent(bolt.timings.capacity.0),
        ]
    });
    table(["BOLT", "TASKS", "RATE", "EXECUTED", "EMITTED", "FAILED", "LATE", "CAPACITY"], rows)
}

fn metric_table(page: &TopologyPage) -> String {
    let rows = page.components().flat_map(|(id, figures)| {
        figures.metrics.iter().map(move |metric| [id.into(), metric.name.clone(), text::metric(metric.value)])
    });
    table(["COMPONENT", "METRIC", "VALUE"], rows)
}

fn worker_table(page: &TopologyPage) -> String {
    let rows = page.workers.iter().map(|worker| {
        let (pid, uptime) =
            worker.pid.map_or_else(|| ("-".into(), "-".into()), |pid| (pid.to_string(), worker.uptime.text.clone()));
        let (index, restarts) = (worker.index.to_string(), worker.restarts.to_string());
        [index, worker.supervisor_id.clone(), pid, uptime, restarts, text::tasks_of(worker)]
    });
    table(["WORKER", "NODE", "PID", "UPTIME", "RESTARTS", "TASKS"], rows)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn status_gives_reasons_and_names_the_node_of_each_error() {
        let page = json!({
            "name": "job", "status": "PENDING", "schedulerInfo": "no free slot",
            "keptOnNode": [{ "component": "out", "node": "n2", "reason": "its folder is there" }],
            "workers": [{ "index": 1, "supervisorId": "n3", "lastExit": "signal 9" }],
            "errors": [{ "component": "split", "task": 4, "node": "n1", "error": "Traceback\nImportError" }],
        });
        let text = status_text(&serde_json::from_value(page).unwrap());
        for line in [
            "job is PENDING",
            "Waiting: no free slot",
            "Last exit of worker 1: signal 9",
            "out is kept on n2: its folder is there",
            "split (task 4) on n1: Traceback\n    ImportError",
        ] {
            assert!(text.contains(line), "{line} is missing from\n{text}");
        }
    }
}
