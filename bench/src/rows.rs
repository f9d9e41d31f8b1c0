//! The rows of the table. To add one, add it to [`all`].

use gale_tests::{Sandbox, Topology};

use crate::peers::{self, System};
use crate::usage::Usage;
use crate::workload::Workload;
use crate::{Result, cluster};

const TIMELY: &str = "timely";
const TIMELY_TCP: &str = "timely-tcp";

/// A row's name, and the settings that make it so.
type Variant = (&'static str, &'static [(&'static str, &'static str)]);

/// The default: no tuple is tracked, and there is a checkpoint each second.
const EXACT: Variant = ("exact", &[]);
const ACKED: Variant = ("acked", &[("topology.guarantee", "at-least-once")]);
/// Its only checkpoint is the one that commits the output.
const UNTRACKED: Variant =
    ("untracked", &[("topology.guarantee", "at-most-once"), ("topology.state.checkpoint.interval.ms", "1000000000")]);

type Runner = dyn Fn(&Workload) -> Result<Usage>;

/// One way to count the words.
pub struct Row {
    /// What `--rows` calls it.
    pub name: String,
    /// The row that its rate is divided by.
    pub baseline: &'static str,
    /// Counts once, checks the result, and says what that took.
    pub run: Box<Runner>,
}

impl Row {
    /// A row that is measured by `run`.
    pub fn new(name: &str, baseline: &'static str, run: impl Fn(&Workload) -> Result<Usage> + 'static) -> Self {
        Self { name: name.to_owned(), baseline, run: Box::new(run) }
    }
}

/// Every row, in the table's order.
pub fn all() -> Vec<Row> {
    let mut rows = vec![
        Row::new("loop-1-thread", TIMELY, |work| peers::measure(work, System::Loop, 1, 1)),
        Row::new("loop-2-threads", TIMELY, |work| peers::measure(work, System::Loop, 1, 2)),
        Row::new(TIMELY, TIMELY, |work| peers::measure(work, System::Timely, 1, 2)),
        Row::new(TIMELY_TCP, TIMELY_TCP, |work| peers::measure(work, System::Timely, 2, 1)),
    ];
    for (parallelism, workers) in [([2, 2, 2], 1), ([2, 2, 2], 2), ([5, 8, 12], 1), ([5, 8, 12], 2)] {
        rows.extend([EXACT, ACKED].map(|variant| built_ins(parallelism, workers, variant)));
    }
    rows.push(Row { baseline: "gale-2/2/2-exact", ..built_ins([2, 2, 2], 1, UNTRACKED) });
    rows.extend(crate::rust_rows::all());
    rows.extend(crate::pystorm_rows::all());
    rows
}

/// The built-in components, from a topology file.
fn built_ins([spouts, splitters, counters]: [u32; 3], workers: u32, (tracking, settings): Variant) -> Row {
    let (link, baseline) = if workers == 1 { ("", TIMELY) } else { ("-tcp", TIMELY_TCP) };
    Row::new(&format!("gale-{spouts}/{splitters}/{counters}{link}-{tracking}"), baseline, move |work| {
        cluster::measure(work, |sandbox: &Sandbox, output| {
            let topology = Topology::word_count(cluster::TOPOLOGY, &work.input, output)
                .option("lines", "repeat", work.passes)
                .parallelism(&[("lines", spouts), ("split", splitters), ("count", counters)])
                .workers(workers);
            let topology = settings.iter().fold(topology, |topology, (key, value)| topology.config(key, *value));
            vec![sandbox.write("topology.json", topology.to_string()).into()]
        })
    })
}
