//! Reads from the workers' logs which of them is in a checkpoint, a commit or a restore.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use gale_tests::{Cluster, files_under};

pub const STEPS: [&str; 3] = ["checkpoint", "commit", "restore"];
/// The `GALE_LOG` under which workers tell.
pub const LOG_LEVELS: &str = "info,recovery=debug";

#[derive(Default)]
pub struct Steps {
    /// Each log, and the part of a line that has been read.
    logs: BTreeMap<PathBuf, (BufReader<File>, String)>,
    /// How many tasks of each process are in each step.
    under_way: BTreeMap<(u32, String), i32>,
}

impl Steps {
    pub fn find_logs(&mut self, cluster: &Cluster, topology: &str) {
        for path in cluster.names().iter().flat_map(|node| files_under(&cluster.home(node))) {
            let text = path.to_string_lossy();
            if text.ends_with(".log") && text.contains(&format!("/{topology}-")) && !self.logs.contains_key(&path) {
                self.logs.extend(File::open(&path).map(|file| (path, (BufReader::new(file), String::new()))));
            }
        }
    }

    /// The processes that are in this step, or died in it.
    pub fn inside(&mut self, step: &str) -> Vec<u32> {
        for (log, line) in self.logs.values_mut() {
            while log.read_line(line).unwrap() > 0 && line.ends_with('\n') {
                let words: Vec<_> = line.split_whitespace().collect();
                if let [.., "process", pid, "a", step, verb] = words[..] {
                    let key = (pid.trim_end_matches(':').parse().unwrap(), step.to_owned());
                    *self.under_way.entry(key).or_default() += if verb == "begins" { 1 } else { -1 };
                }
                line.clear();
            }
        }
        let inside = self.under_way.iter().filter(|((_, other), tasks)| other == step && **tasks > 0);
        inside.map(|((pid, _), _)| *pid).collect()
    }
}
