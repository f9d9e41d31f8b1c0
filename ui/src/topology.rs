//! A topology's page: its state, graph, components, workers and errors.

use gale_wire::api::{Bolt, ComponentError, ComponentFigures, Spout, TopologyPage, Totals, Worker};
use maud::{Markup, html};

use crate::graph;
use crate::parts::Column::{Figures, Words};
use crate::parts::{Refresh, badge, count_cell, document, staleness, table, tile, trouble_cell, usage_cell};
use crate::text::{self, Severity};

/// `GET /topology/ID`.
pub fn topology_page(page: &TopologyPage, top_keys: &[gale_wire::api::StateReply]) -> String {
    let summary = &page.summary;
    let content = html! {
        div.title {
            h1 { (summary.name) }
            (badge(summary.status))
            span.badge.quiet title="What holds for each tuple after a failure" { (summary.guarantee) }
            span.muted { (summary.id) }
        }
        (staleness(&page.freshness))
        (headline(page))
        div.reasons { @for reason in text::reasons(page).into_iter().chain(recovery(page)) { (banner(&reason)) } }
        section { h2 { "Graph" } (graph::draw(page)) }
        section { (crate::top_keys::draw(top_keys)) }
        section { @if !page.errors.is_empty() { h2 { "Latest errors" } (error_list(&page.errors)) } }
        section { h2 { "Spouts" } (spout_table(&page.spouts)) }
        section { @if !page.bolts.is_empty() { h2 { "Bolts" } (bolt_table(&page.bolts)) } }
        section { (metric_table(page)) }
        section { @if !page.workers.is_empty() { h2 { "Workers" } (worker_table(&page.workers)) } }
        section { @if !page.configuration.is_empty() { (configuration(page)) } }
    };
    document(&summary.name, Refresh::Live, content)
}

fn headline(page: &TopologyPage) -> Markup {
    let summary = &page.summary;
    let of_spouts = |pick: fn(&Totals) -> u64| page.spouts.iter().map(|spout| pick(&spout.figures.totals)).sum::<u64>();
    let emitted = format!("{} emitted", text::count(of_spouts(|totals| totals.emitted)));
    let pending = format!("{} pending", text::count(page.spouts.iter().map(|spout| spout.pending).sum()));
    let replayed = format!("{} replayed", text::count(of_spouts(|totals| totals.replayed)));
    let acked = of_spouts(|totals| totals.acked);
    let stats = page.topology_stats.iter().find(|stats| stats.window == page.window);
    let latency = text::complete_latency(stats.map_or(0.0, |stats| stats.complete_latency.0));
    let size = [text::several(summary.workers_total, "worker"), text::several(summary.tasks_total, "task")].join(", ");
    html! {
        dl.tiles {
            (tile("Input", &text::rate(summary.rates.emitted), &emitted))
            (tile("Acked", &text::count(acked), &pending))
            (tile("Failed", &text::count(of_spouts(|totals| totals.failed)), &replayed))
            (tile("Complete latency", &latency, "mean, emit to ack"))
            (tile("Uptime", &summary.uptime.text, &size))
        }
    }
}

/// What limits its guarantee, and what it would return to.
fn recovery(page: &TopologyPage) -> impl Iterator<Item = text::Reason> {
    let limit = page.summary.limited_by.as_deref();
    let guarantee = limit.map(|_| ("Guarantee".to_owned(), text::guarantee(&page.summary.guarantee, limit)));
    let checkpoint = page.checkpoint.as_ref().map(|it| (format!("Checkpoint {}", it.number), text::checkpoint(it)));
    guarantee.into_iter().chain(checkpoint).map(|(title, detail)| text::Reason {
        severity: Severity::Note,
        title,
        detail,
    })
}

fn banner(reason: &text::Reason) -> Markup {
    let tone = match reason.severity {
        Severity::Note => "quiet",
        Severity::Warning => "warning",
        Severity::Failure => "failure",
    };
    html! { p.reason.(tone) { strong { (reason.title) } " " (reason.detail) } }
}

fn identity_cells(id: &str, figures: &ComponentFigures) -> Markup {
    let type_name = figures.type_name.as_ref().filter(|type_name| *type_name != id);
    html! {
        td.name { (id) @if let Some(type_name) = type_name { " " span.muted { (type_name) } } }
        td.number { (figures.executors) }
        td.number { (figures.tasks) }
    }
}

fn spout_table(spouts: &[Spout]) -> Markup {
    let columns = [
        Words("Spout"),
        Figures("Executors"),
        Figures("Tasks"),
        Figures("Rate"),
        Figures("Emitted"),
        Figures("Acked"),
        Figures("Pending"),
        Figures("Failed"),
        Figures("Timed out"),
        Figures("Replayed"),
        Figures("Dead letters"),
        Figures("Latency"),
    ];
    let rows = html! {
        @for Spout { spout_id, figures, complete_latency, pending } in spouts {
            tr {
                (identity_cells(spout_id, figures))
                td.number { (text::rate(figures.rates.emitted)) }
                (count_cell(figures.totals.emitted))
                (count_cell(figures.totals.acked))
                (count_cell(*pending))
                (trouble_cell(figures.totals.failed))
                (trouble_cell(figures.totals.timed_out))
                (trouble_cell(figures.totals.replayed))
                (trouble_cell(figures.totals.dead_lettered))
                td.number { (text::complete_latency(complete_latency.0)) }
            }
        }
    };
    table(&columns, rows)
}

fn bolt_table(bolts: &[Bolt]) -> Markup {
    let columns = [
        Words("Bolt"),
        Figures("Executors"),
        Figures("Tasks"),
        Figures("Rate"),
        Figures("Executed"),
        Figures("Emitted"),
        Figures("Acked"),
        Figures("Failed"),
        Figures("Late"),
        Figures("Execute"),
        Figures("Process"),
        Words("Capacity"),
    ];
    let rows = html! {
        @for Bolt { bolt_id, figures, timings } in bolts {
            tr {
                (identity_cells(bolt_id, figures))
                td.number { (text::rate(figures.rates.executed)) }
                (count_cell(timings.executed))
                (count_cell(figures.totals.emitted))
                (count_cell(figures.totals.acked))
                (trouble_cell(figures.totals.failed))
                (trouble_cell(figures.totals.late))
                td.number { (text::latency(timings.execute_latency.0, timings.executed)) }
                td.number { (text::latency(timings.process_latency.0, figures.totals.acked)) }
                (usage_cell(timings.capacity.0, 1.0, &text::percent(timings.capacity.0)))
            }
        }
    };
    table(&columns, rows)
}

fn metric_table(page: &TopologyPage) -> Markup {
    let rows = html! {
        @for (id, figures) in page.components() {
            @for metric in &figures.metrics {
                tr { td.name { (id) } td { (metric.name) } td.number { (text::metric(metric.value)) } }
            }
        }
    };
    html! {
        @if page.components().any(|(_, figures)| !figures.metrics.is_empty()) {
            h2 { "Metrics" }
            (table(&[Words("Component"), Words("Metric"), Figures("Value")], rows))
        }
    }
}

fn worker_table(workers: &[Worker]) -> Markup {
    let columns = [
        Words("Worker"),
        Words("Node"),
        Words("Address"),
        Words("Tasks"),
        Figures("Process"),
        Figures("Restarts"),
        Figures("Uptime"),
    ];
    let rows = html! {
        @for worker in workers {
            tr {
                td.name { (worker.index) }
                td { (worker.supervisor_id) }
                td { (worker.host) @if worker.port != 0 { ":" (worker.port) } }
                td.wraps { (text::tasks_of(worker)) }
                td.number { @if let Some(pid) = worker.pid { (pid) } @else { "–" } }
                (trouble_cell(worker.restarts))
                td.number { @if worker.pid.is_some() { (worker.uptime.text) } @else { "–" } }
            }
        }
    };
    table(&columns, rows)
}

fn error_list(errors: &[ComponentError]) -> Markup {
    html! {
        ul.card.errors {
            @for error in errors {
                li {
                    strong { (error.component) }
                    span.muted { " task " (error.task) " on " (error.node) ", " (text::moment(error.error_time)) }
                    pre { (error.error) }
                }
            }
        }
    }
}

fn configuration(page: &TopologyPage) -> Markup {
    let rows = html! { @for (key, value) in &page.configuration { tr { td { (key) } td.wraps { code { (value) } } } } };
    html! { details { summary { "Configuration" } (table(&[Words("Key"), Words("Value")], rows)) } }
}
