//! Turns the runs into a Markdown table.

use crate::usage::Usage;

/// One row's runs, in the order of the rounds.
pub struct Series<'a> {
    /// The row's name.
    pub name: &'a str,
    /// The name of the row that its rate is divided by.
    pub baseline: &'a str,
    /// One for each round.
    pub runs: Vec<Usage>,
}

/// Medians, with the range of the rates and the ratios. A ratio compares runs of the same round.
pub fn render(table: &[Series]) -> String {
    let mut text = String::from(
        "| Row | Million words/s | Ratio | To | CPU s per million words | Peak MiB |\n|---|--:|--:|---|--:|--:|\n",
    );
    for Series { name, baseline, runs } in table {
        let rates = Spread::of(runs.iter().map(millions_a_second));
        let rates = rates.with_range(if rates.median < 1.0 { 3 } else { 1 });
        let ratio = match table.iter().find(|other| other.name == *baseline) {
            Some(other) => {
                let ratios = runs.iter().zip(&other.runs).map(|(a, b)| millions_a_second(a) / millions_a_second(b));
                format!("{} | {baseline}", Spread::of(ratios).with_range(2))
            }
            None => "|".to_owned(),
        };
        let cpu = Spread::of(runs.iter().map(|run| run.cpu_seconds / (run.words as f64 / 1e6))).median;
        let memory = Spread::of(runs.iter().map(|run| run.peak_mib)).median;
        text += &format!("| {name} | {rates} | {ratio} | {cpu:.4} | {memory:.0} |\n");
    }
    text
}

/// A run's rate in millions of words a second.
pub fn millions_a_second(run: &Usage) -> f64 {
    run.words as f64 / 1e6 / run.seconds
}

struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Spread {
    /// There is at least one value.
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut sorted: Vec<_> = values.collect();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        Self { least: sorted[0], median: sorted[last / 2].midpoint(sorted[last.div_ceil(2)]), most: sorted[last] }
    }

    fn with_range(&self, decimals: usize) -> String {
        let Self { least, median, most } = self;
        format!("{median:.decimals$} ({least:.decimals$}–{most:.decimals$})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series<'a>(name: &'a str, baseline: &'a str, seconds: &[f64]) -> Series<'a> {
        let run = |&seconds| Usage { words: 12_000_000, seconds, cpu_seconds: 2.0 * seconds, peak_mib: 30.0 };
        Series { name, baseline, runs: seconds.iter().map(run).collect() }
    }

    #[test]
    fn ratios_pair_the_runs_of_each_round() {
        let table = render(&[series("peer", "peer", &[2.0, 6.0, 4.0]), series("ours", "peer", &[1.0, 2.0, 4.0])]);
        assert!(table.ends_with("| ours | 6.0 (3.0–12.0) | 2.00 (1.00–3.00) | peer | 0.3333 | 30 |\n"), "{table}");
    }

    #[test]
    fn a_row_whose_baseline_did_not_run_has_no_ratio() {
        let table = render(&[series("ours", "peer", &[1.0, 3.0])]);
        assert!(table.ends_with("| ours | 8.0 (4.0–12.0) | | | 0.3333 | 30 |\n"), "{table}");
    }
}
