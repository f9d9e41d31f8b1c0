//! Whether the memory of nodes and workers stays level.

use gale_tests::Cluster;

use super::ELDER;

/// Fewer show nothing.
const LEAST_SAMPLES: usize = 10;

/// The mebibytes in use by the elder node and by the largest worker, whenever the cluster was well.
#[derive(Default)]
pub struct Memory(Vec<[u64; 2]>);

impl Memory {
    pub fn sample(&mut self, cluster: &Cluster) {
        let nodes: Vec<_> = cluster.names().iter().map(|name| cluster.node(name).process().pid()).collect();
        let workers = cluster.processes().into_iter().filter(|pid| !nodes.contains(pid));
        let largest = workers.map(resident).max().unwrap_or(0);
        self.0.push([resident(cluster.node(ELDER).process().pid()), largest]);
    }

    pub fn check(&self) {
        if self.0.len() < LEAST_SAMPLES {
            return eprintln!("the run was too short to judge memory");
        }
        let (earlier, later) = self.0.split_at(self.0.len() / 2);
        for (index, what) in ["the node that kept running", "the largest worker"].into_iter().enumerate() {
            let [earlier, later] = [earlier, later].map(|half| half.iter().map(|sample| sample[index]).max().unwrap());
            eprintln!("{what}: at most {earlier} MiB in the second third of the run, and {later} MiB in the last");
            assert!(later <= earlier + earlier / 10 + 4, "{what} grew");
        }
    }
}

/// 0 for a process that has gone.
fn resident(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
    kibibytes.map_or(0, |number| number.parse::<u64>().unwrap() >> 10)
}
