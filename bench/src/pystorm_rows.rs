//! The Python example's `split` bolt: in a topology, and alone with its input and output in files.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::time::Instant;

use gale_tests::{Counts, Sandbox, Topology, assert_same_counts, wait_within};
use serde_json::{Value, json};

use crate::rows::Row;
use crate::usage::{Usage, cpu_seconds, peak_mib};
use crate::workload::Workload;
use crate::{Result, cluster};

const FROM_FILE: &str = "pystorm-from-file";
/// These rows count this many times fewer words than the others, which takes about as long.
const SLOWDOWN: u64 = 200;
const LINES: usize = 10_000;

/// The bolt alone, and then in a topology with and without acking.
pub fn all() -> Vec<Row> {
    let mut rows = vec![Row::new(FROM_FILE, FROM_FILE, |work| from_file(&smaller(work)))];
    for (tracking, guarantee) in [("untracked", "at-most-once"), ("acked", "at-least-once")] {
        let run = move |work: &Workload| in_topology(&smaller(work), guarantee);
        rows.push(Row::new(&format!("gale-pystorm-{tracking}"), FROM_FILE, run));
    }
    rows
}

fn smaller(work: &Workload) -> Workload {
    Workload::generate(work.gale.clone(), LINES, work.words() / SLOWDOWN)
}

/// The interpreter and the script. pystorm is installed beforehand, so that installing it is never timed.
fn command(work: &Workload) -> Result<[PathBuf; 2]> {
    let resources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/python/resources");
    let environment = work.gale.with_file_name("pystorm-environment");
    let python = environment.join("bin/python");
    let is_made = python.exists() || Command::new("python3").args(["-m", "venv"]).arg(&environment).status()?.success();
    let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt"];
    if !is_made || !Command::new(&python).args(install).current_dir(&resources).status()?.success() {
        return Err("pystorm could not be installed".into());
    }
    Ok([python, resources.join("split.py")])
}

fn in_topology(work: &Workload, guarantee: &str) -> Result<Usage> {
    let options = json!({ "command": command(work)?, "fields": ["word"] });
    cluster::measure(work, |sandbox: &Sandbox, output| {
        let topology = Topology::word_count(cluster::TOPOLOGY, &work.input, output)
            .option("lines", "repeat", work.passes)
            .set("split", "type", "shell")
            .set("split", "options", options.clone())
            .config("topology.guarantee", guarantee);
        vec![sandbox.write("topology.json", topology.to_string()).into()]
    })
}

/// The time of a run with no input is taken off, as start-up is left out of every row.
fn from_file(work: &Workload) -> Result<Usage> {
    let (sandbox, command, text) = (Sandbox::new(&work.gale), command(work)?, fs::read_to_string(&work.input)?);
    let idle = feed(&sandbox, &command, std::iter::empty())?;
    let busy = feed(&sandbox, &command, (0..work.passes).flat_map(|_| text.lines()))?;

    let mut counts = Counts::new();
    for frame in fs::read_to_string(sandbox.path("output"))?.split_terminator("\nend\n") {
        if let Some(word) = serde_json::from_str::<Value>(frame)?["tuple"][0].as_str() {
            *counts.entry(word.to_owned()).or_default() += 1;
        }
    }
    assert_same_counts(&counts, &work.expected);
    let (seconds, cpu_seconds) = (busy.seconds - idle.seconds, busy.cpu_seconds - idle.cpu_seconds);
    Ok(Usage { words: work.words(), seconds, cpu_seconds, ..busy })
}

/// Runs the bolt on the frames that Gale would send it.
fn feed<'a>(sandbox: &Sandbox, [python, script]: &[PathBuf; 2], lines: impl Iterator<Item = &'a str>) -> Result<Usage> {
    let mut input = BufWriter::new(File::create(sandbox.path("input"))?);
    let context = json!({ "componentid": "split", "source->stream->fields": { "lines": { "default": ["line"] } } });
    write!(input, "{}\nend\n", json!({ "conf": {}, "pidDir": sandbox.temporary_folder(), "context": context }))?;
    for (id, line) in lines.enumerate() {
        let frame = json!({ "id": id.to_string(), "comp": "lines", "stream": "default", "task": 2, "tuple": [line] });
        write!(input, "{frame}\nend\n")?;
    }
    input.flush()?;

    let own_cpu = || cpu_seconds(process::id()).ok_or("/proc cannot be read");
    let (cpu_before, started) = (own_cpu()?, Instant::now());
    let mut child = Command::new(python)
        .arg(script)
        .stdin(File::open(sandbox.path("input"))?)
        .stdout(File::create(sandbox.path("output"))?)
        .spawn()?;
    let mut peak = 0.0;
    // It exits with an error at the end of its input, so only its counts tell whether it worked.
    let look = || {
        peak = peak_mib(child.id()).unwrap_or(peak);
        child.try_wait()
    };
    wait_within(cluster::TIME_LIMIT, "the bolt exits", look, |status| !matches!(status, Ok(None)))?;
    Ok(Usage {
        words: 0,
        seconds: started.elapsed().as_secs_f64(),
        cpu_seconds: own_cpu()? - cpu_before,
        peak_mib: peak,
    })
}
