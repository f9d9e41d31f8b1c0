//! Figures and reasons as people read them, on the pages and in the terminal alike.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use gale_wire::api::{CheckpointSummary, MetricValue, Status, TopologyPage, TopologySummary, Uptime, Worker};

/// An exact count, such as `1,234,567`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut grouped = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// A pace to about three figures, such as `12.3k/s`.
pub fn rate(per_second: f64) -> String {
    let (scaled, unit) = match per_second {
        999.5e6.. => (per_second / 1e9, "G"),
        999.5e3.. => (per_second / 1e6, "M"),
        999.5.. => (per_second / 1e3, "k"),
        9.95.. => return format!("{per_second:.0}/s"),
        0.05.. => return format!("{per_second:.1}/s"),
        _ => return "0/s".into(),
    };
    format!("{}{unit}/s", three_figures(scaled))
}

/// A spout's mean milliseconds from emit to ack. It is 0 where checkpoints do the acking and no tree is timed.
pub fn complete_latency(millis: f64) -> String {
    latency(millis, (millis > 0.0).into())
}

/// The mean milliseconds of so many events, in the unit that suits it. The API resolves whole microseconds.
pub fn latency(millis: f64, events: u64) -> String {
    match millis {
        _ if events == 0 => "–".into(),
        999.5.. => format!("{} s", three_figures(millis / 1e3)),
        0.9995.. => format!("{} ms", three_figures(millis)),
        0.0005.. => format!("{:.0} µs", millis * 1e3),
        _ => "<1 µs".into(),
    }
}

fn three_figures(number: f64) -> String {
    let decimals = match number {
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    format!("{number:.decimals$}")
}

/// A size, such as `12.3 MiB`.
pub fn bytes(number: u64) -> String {
    let mut scaled = number as f64;
    for unit in ["KiB", "MiB", "GiB", "TiB"] {
        scaled /= 1024.0;
        if number >= 1000 && scaled < 999.5 {
            return format!("{} {unit}", three_figures(scaled));
        }
    }
    format!("{} B", count(number))
}

/// A guarantee with what keeps it from a stronger one.
pub fn guarantee(guarantee: &str, limited_by: Option<&str>) -> String {
    limited_by.map_or_else(|| guarantee.to_owned(), |limit| format!("{guarantee}, because {limit}"))
}

/// A checkpoint's age, size and cost.
pub fn checkpoint(checkpoint: &CheckpointSummary) -> String {
    let (age, size) = (Uptime::from_seconds(checkpoint.age_seconds).text, bytes(checkpoint.bytes));
    if checkpoint.number == 0 {
        return format!("the state that it started from, {age} old, {size}");
    }
    let (took, pause) = (latency(checkpoint.duration_millis, 1), latency(checkpoint.pause_millis, 1));
    format!("{age} ago, {size}, took {took}, longest pause {pause}")
}

/// A share of one, such as `37%`.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// A moment given in seconds since 1970, in UTC.
pub fn moment(seconds: u64) -> String {
    const END_OF_YEAR_9999: u64 = 253_402_300_799;
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds.min(END_OF_YEAR_9999))).to_string()
}

/// A number with its noun, such as `1 task` or `4 tasks`.
pub fn several(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The value of a component's own metric.
pub fn metric(value: MetricValue) -> String {
    match value {
        MetricValue::Counter { value } => count(value),
        MetricValue::Gauge { value } => value.map_or_else(|| "–".into(), |reading| reading.to_string()),
        MetricValue::Timer { count: events, mean_millis } => {
            format!("{} × {}", count(events), latency(mean_millis, events))
        }
    }
}

/// A key of some state: text as it is, and other values as JSON.
pub fn key(values: &[serde_json::Value]) -> String {
    let shown = values.iter().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    shown.collect::<Vec<_>>().join(", ")
}

/// What a worker runs, such as `count ×2, split`.
pub fn tasks_of(worker: &Worker) -> String {
    tasks(&worker.component_num_tasks)
}

/// The same, from the number of tasks of each component.
pub fn tasks(counts: &BTreeMap<String, u32>) -> String {
    let describe = |(id, &tasks): (&String, &u32)| if tasks == 1 { id.clone() } else { format!("{id} ×{tasks}") };
    counts.iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// An amount of a resource, such as `512 MiB` of `memory`.
pub fn amount(resource: &str, amount: f64) -> String {
    let rounded = (amount * 1e3).round() / 1e3;
    match resource {
        "memory" | "disk" => bytes((amount * f64::from(1 << 20)) as u64),
        "network" => format!("{rounded} Mbit/s"),
        _ => rounded.to_string(),
    }
}

/// Such as `cpu 150, memory 512 MiB`.
pub fn resources(amounts: &BTreeMap<String, f64>) -> String {
    amounts.iter().map(|(name, it)| format!("{name} {}", amount(name, *it))).collect::<Vec<_>>().join(", ")
}

/// How much a [`Reason`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Nothing is wrong.
    Note,
    /// It is held up, or has had to recover.
    Warning,
    /// It has stopped.
    Failure,
}

/// Something that explains a topology's state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    /// How much it matters.
    pub severity: Severity,
    /// A few words on what it is about.
    pub title: String,
    /// The explanation, which may have several lines.
    pub detail: String,
}

/// Why a topology is FAILED or PENDING, if it is.
pub fn main_reason(topology: &TopologySummary) -> Option<Reason> {
    let (severity, title, detail) = match (&topology.failure, topology.status) {
        (Some(cause), _) => (Severity::Failure, "Failed", cause),
        (None, Status::Pending) => (Severity::Warning, "Waiting", &topology.scheduler_info),
        (None, _) => (Severity::Note, "Scheduler", &topology.scheduler_info),
    };
    (!detail.is_empty()).then(|| Reason { severity, title: title.into(), detail: detail.clone() })
}

/// Everything that explains a topology's state, gravest first.
pub fn reasons(page: &TopologyPage) -> Vec<Reason> {
    let mut reasons = Vec::from_iter(main_reason(&page.summary));
    let mut add = |severity, title, detail| reasons.push(Reason { severity, title, detail });
    for worker in &page.workers {
        if let Some(exit) = &worker.last_exit {
            add(Severity::Warning, format!("Last exit of worker {}", worker.index), exit.clone());
        }
    }
    if page.attempt > 1 {
        let detail = "A failure lost results, so it returned to its last checkpoint, or to its start if it had none.";
        add(Severity::Warning, format!("Attempt {}", page.attempt), detail.into());
    }
    for kept in &page.kept_on_node {
        add(Severity::Note, format!("{} is kept on {}", kept.component, kept.node), kept.reason.clone());
    }
    for (node, reason) in &page.avoided_nodes {
        add(Severity::Note, format!("Avoids {node}"), reason.clone());
    }
    if let Some(advice) = &page.rebalance_advice {
        add(Severity::Note, "A rebalance would help".into(), advice.clone());
    }
    if !page.summary.assigned_resources.is_empty() {
        add(Severity::Note, "Reserves".into(), resources(&page.summary.assigned_resources));
    }
    for note in &page.notes {
        add(Severity::Note, "Note".into(), note.clone());
    }
    reasons
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_exact_and_grouped() {
        assert_eq!([0, 999, 1000, 12_345_678].map(count), ["0", "999", "1,000", "12,345,678"]);
        assert_eq!(count(u64::MAX), "18,446,744,073,709,551,615");
    }

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let rates = [0.0, 0.26, 42.4, 999.6, 12_345.0, 999_700.0, f64::NAN].map(rate);
        assert_eq!(rates, ["0/s", "0.3/s", "42/s", "1.00k/s", "12.3k/s", "1.00M/s", "0/s"]);
        assert_eq!(
            [0.0, 0.004, 0.9999, 250.0, 1500.0].map(|millis| latency(millis, 1)),
            ["<1 µs", "4 µs", "1.00 ms", "250 ms", "1.50 s"]
        );
    }

    #[test]
    fn sizes_keep_three_figures() {
        assert_eq!(
            [0, 999, 1024, 12_900_000, 5 << 30].map(bytes),
            ["0 B", "999 B", "1.00 KiB", "12.3 MiB", "5.00 GiB"]
        );
    }

    #[test]
    fn any_moment_can_be_written() {
        assert_eq!(moment(86_400), "1970-01-02T00:00:00Z");
        assert_eq!(moment(u64::MAX), "9999-12-31T23:59:59Z");
    }
}
