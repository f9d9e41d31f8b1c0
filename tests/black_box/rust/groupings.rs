//! Each grouping keeps its contract across workers.

use std::collections::{BTreeMap, BTreeSet};

use gale_tests::{items, read_rows};
use serde::Deserialize;

use super::with_fixture;
use crate::cluster;

const NUMBERS: usize = 2000;

/// A tuple's arrival at a task or, with no `n`, just the task.
#[derive(Deserialize)]
struct Arrival {
    bolt: String,
    task: usize,
    pid: u32,
    n: Option<usize>,
    key: Option<String>,
    sender: Option<u32>,
}

struct Arrivals(Vec<Arrival>);

impl Arrivals {
    fn at<'a>(&'a self, bolt: &'a str) -> impl Iterator<Item = &'a Arrival> {
        self.0.iter().filter(move |arrival| arrival.bolt == bolt && arrival.n.is_some())
    }

    /// For each number, the tasks that got it.
    fn tasks_by_number(&self, bolt: &str) -> Vec<Vec<usize>> {
        let mut tasks = vec![Vec::new(); NUMBERS];
        self.at(bolt).for_each(|arrival| tasks[arrival.n.unwrap()].push(arrival.task));
        tasks.iter_mut().for_each(|tasks| tasks.sort_unstable());
        tasks
    }

    /// For each key, how many tasks got it.
    fn spread_of_keys(&self, bolt: &str) -> BTreeSet<usize> {
        let mut tasks = BTreeMap::<_, BTreeSet<_>>::new();
        for arrival in self.at(bolt) {
            tasks.entry(&arrival.key).or_default().insert(arrival.task);
        }
        tasks.values().map(BTreeSet::len).collect()
    }

    fn stayed_in_their_worker(&self, bolt: &str) -> usize {
        self.at(bolt).filter(|arrival| arrival.sender == Some(arrival.pid)).count()
    }
}

#[test]
fn every_grouping_keeps_its_contract_across_two_workers() {
    let cluster = cluster(1);
    let output = cluster.path("arrivals");
    with_fixture(&cluster, "submit --wait", "groupings").arg(&output).succeeds();
    let arrivals = Arrivals(read_rows(&output).into_iter().map(|row| serde_json::from_value(row).unwrap()).collect());

    let places: BTreeSet<_> = arrivals.0.iter().map(|arrival| (&arrival.bolt, arrival.pid)).collect();
    assert_eq!(places.len(), 9 * 2, "each bolt should have tasks in both workers");
    assert_eq!(arrivals.at("all").map(|arrival| arrival.sender).collect::<BTreeSet<_>>().len(), 2);

    for bolt in ["shuffle", "fields", "partial-key", "none", "local"] {
        let tasks = arrivals.tasks_by_number(bolt);
        assert!(tasks.iter().all(|tasks| tasks.len() == 1), "{bolt} should give each tuple to one task");
        assert_eq!(tasks.iter().collect::<BTreeSet<_>>().len(), 4, "{bolt} should use every task");
    }
    let expected = |tasks_of: fn(usize) -> Vec<usize>| (0..NUMBERS).map(tasks_of).collect::<Vec<_>>();
    assert_eq!(arrivals.tasks_by_number("all"), expected(|_| vec![0, 1, 2, 3]));
    assert_eq!(arrivals.tasks_by_number("global"), expected(|_| vec![0]));
    assert_eq!(arrivals.tasks_by_number("direct"), expected(|n| vec![n % 4]));
    assert_eq!(arrivals.tasks_by_number("custom"), expected(|n| (0..n % 4).collect()));
    assert_eq!(arrivals.spread_of_keys("fields"), BTreeSet::from([1]));
    assert_eq!(arrivals.spread_of_keys("partial-key").last(), Some(&2));
    assert_eq!(arrivals.stayed_in_their_worker("local"), NUMBERS);
    let near = arrivals.stayed_in_their_worker("shuffle");
    assert!(near > NUMBERS * 3 / 4, "shuffle should prefer near tasks, but only {near} tuples stayed");
}

#[test]
fn shuffle_steers_away_from_a_slow_task() {
    let cluster = cluster(1);
    with_fixture(&cluster, "submit --wait", "slow-task").succeeds();
    let page = cluster.api().get("/api/v1/topology/slow-task/component/uneven").has_status(200).json();
    let executed: Vec<_> = items(&page["executorStats"]).iter().map(|row| row["executed"].as_u64().unwrap()).collect();
    assert_eq!(executed.iter().sum::<u64>(), 100_000);
    assert!(executed[0] < 5000, "an even share is 25,000, and the shares were {executed:?}");
}
