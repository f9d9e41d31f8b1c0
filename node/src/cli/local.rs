//! `gale local`: a topology file in this process.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use gale_components::bad_records::BAD_RECORDS;
use gale_connectors::BUILT_INS;
use gale_topology::{Checked, Topology};
use gale_ui::text::count;
use gale_wire::api::Totals;
use gale_wire::report::{Counts, Metric, TaskReport};
use serde::Serialize;
use serde_json::json;

use super::arguments::Reading;
use super::error::{Error, Result};
use super::output::{Output, table, tell};
use super::source::{self, Contents};
use super::submit::guarantee_and_notes;

/// One component's counts over the whole run.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    id: &'a str,
    executed: u64,
    bad_records: u64,
    #[serde(flatten)]
    totals: Totals,
}

pub fn run(file: &Path, state_dir: Option<PathBuf>, reading: &Reading, output: Output) -> Result<()> {
    let Contents::Text(text) = source::read(file)? else {
        return Err(Error::Usage(format!("{} is a binary; a Rust topology runs locally by itself", file.display())));
    };
    let Checked { topology, notes } = source::check(file, &text, &source::check_options(file, reading)?)?;
    let (name, guarantee) = (&topology.name, topology.guarantee.to_string());
    let limited_by = topology.limited_by.as_deref();
    // Standard output belongs to the topology's `print` bolts.
    tell(&format!("Running {name}\n{}", guarantee_and_notes(&guarantee, limited_by, &notes)));

    gale_dataplane::init_logging();
    let start = Instant::now();
    let glance = |local: &_| super::query::tell_unread_counts(local, &topology);
    let reports =
        gale_dataplane::run_local(topology.clone(), Arc::new(BUILT_INS), source::folder_of(file)?, state_dir, glance)
            .map_err(|cause| Error::TopologyFailed { name: name.clone(), cause: cause.to_string() })?;
    let seconds = start.elapsed().as_secs_f64();

    let rows = rows(&topology, &reports);
    if output.json {
        let value = json!({
            "name": name, "guarantee": guarantee, "limitedBy": limited_by, "seconds": seconds, "components": rows,
        });
        return output.result(&value, "");
    }
    let cells = rows.iter().map(|Row { id, executed, bad_records, totals }| {
        [
            id.to_string(),
            count(*executed),
            count(totals.emitted),
            count(totals.acked),
            count(totals.failed),
            count(totals.late),
            count(*bad_records),
        ]
    });
    let counts = table(["COMPONENT", "EXECUTED", "EMITTED", "ACKED", "FAILED", "LATE", "BAD"], cells);
    tell(&format!("{name} ended after {seconds:.2} s\n{counts}"));
    Ok(())
}

fn rows<'a>(topology: &'a Topology, reports: &[TaskReport]) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for (component, tasks) in topology.task_ranges() {
        let (mut counts, mut bad_records) = (Counts::default(), 0);
        for report in reports.iter().filter(|report| tasks.contains(&report.task)) {
            counts += report.counts;
            if let Some(Metric::Counter(count)) = report.metrics.get(BAD_RECORDS) {
                bad_records += count;
            }
        }
        rows.push(Row { id: &component.id, executed: counts.executed, bad_records, totals: counts.into() });
    }
    rows
}
