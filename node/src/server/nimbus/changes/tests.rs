//! Autoscaling against a model of a pipeline, whose load the tests raise and lower.

use std::collections::BTreeMap;

use gale_connectors::BUILT_INS;
use gale_topology::{CheckOptions, Topology, check_file};

use super::sizing::{Ceilings, Reading, Readings, agreed, wanted};

/// `source`, `first` and `second` in a row, moved on a second at a time.
struct Model {
    topology: Topology,
    /// The tuples a second that one executor of each can take.
    speeds: [f64; 3],
    /// The backlog, or `None` for a source that has no more to give than is taken.
    lag: Option<f64>,
    ceilings: Ceilings,
}

const IDS: [&str; 3] = ["source", "first", "second"];

impl Model {
    fn new(speeds: [f64; 3], most: [u32; 3], lag: Option<f64>) -> Self {
        let [source, first, second] = most;
        let text = format!(
            "name: model
spouts: [{{ id: source, type: generator, maxParallelism: {source} }}]
bolts:
  - {{ id: first, type: split, options: {{ field: line, as: word }}, maxParallelism: {first} }}
  - {{ id: second, type: print, maxParallelism: {second} }}
streams:
  - {{ from: source, to: first, grouping: {{ type: SHUFFLE }} }}
  - {{ from: first, to: second, grouping: {{ type: SHUFFLE }} }}"
        );
        let topology = check_file(&text, &CheckOptions::default(), &BUILT_INS).unwrap().topology;
        Self { topology, speeds, lag, ceilings: Ceilings::new() }
    }

    fn sizes(&self) -> [u32; 3] {
        IDS.map(|id| self.topology.component(id).unwrap().executors)
    }

    fn capacities(&self) -> [f64; 3] {
        std::array::from_fn(|step| f64::from(self.sizes()[step]) * self.speeds[step])
    }

    fn second(&mut self, arriving: f64) -> BTreeMap<String, u32> {
        let rate = self.capacities().into_iter().fold(arriving + self.lag.unwrap_or(0.0), f64::min);
        self.lag = self.lag.map(|lag| lag + arriving - rate);
        let reading = |step: usize| Reading {
            busy: vec![rate / self.capacities()[step]; self.sizes()[step] as usize],
            rate,
            held: (rate < arriving && rate < self.capacities()[0]).into(),
            lag: self.lag.filter(|_| step == 0),
            lag_growth: arriving - rate,
        };
        let readings: Readings = (0..3).map(|step| (IDS[step].to_owned(), reading(step))).collect();
        wanted(&self.topology, &readings, &mut self.ceilings)
    }

    /// Runs for forty windows, and returns the number of changes.
    fn steps_at(&mut self, arriving: f64) -> usize {
        let mut steps = 0;
        for _ in 0..40 {
            let window: Vec<_> =
                (0..self.topology.autoscale_window().as_secs()).map(|_| self.second(arriving)).collect();
            let before = self.sizes();
            for component in &mut self.topology.components {
                let wishes: Vec<u32> = window.iter().map(|wanted| wanted[&component.id]).collect();
                component.executors = agreed(component.executors, &wishes).unwrap_or(component.executors);
            }
            steps += usize::from(self.sizes() != before);
        }
        steps
    }
}

#[test]
fn a_fivefold_load_is_followed_within_three_steps_each_way() {
    for (lag, tenths) in
        [None, Some(0.0)].into_iter().flat_map(|lag| (1..200).step_by(13).map(move |tenths| (lag, tenths)))
    {
        let (mut model, low) = (Model::new([1e9, 100.0, 270.0], [1, 1000, 1000], lag), f64::from(tenths) * 10.0);
        model.steps_at(low);
        for arriving in [5.0 * low, low] {
            let steps = model.steps_at(arriving);
            let story = format!("{steps} steps to {:?} for {arriving} a second, with lag {lag:?}", model.sizes());
            assert!(steps <= 3 && model.lag.unwrap_or(0.0) < 1.0, "{story}");
            for (size, capacity) in model.sizes().into_iter().zip(model.capacities()).skip(1) {
                assert!(arriving <= 0.85 * capacity && (size <= 2 || arriving >= 0.4 * capacity), "{story}");
            }
        }
    }
}

#[test]
fn nothing_grows_beyond_its_maximum_or_what_a_narrow_step_can_pass_on() {
    let mut model = Model::new([1e9, 100.0, 100.0], [1, 4, 100], Some(0.0));
    model.steps_at(5000.0);
    assert_eq!(model.sizes(), [1, 4, 6]);
}

#[test]
fn a_spout_that_falls_behind_by_itself_grows_and_shrinks_again() {
    let mut model = Model::new([100.0, 1e6, 1e6], [16, 4, 4], Some(0.0));
    assert!(model.steps_at(450.0) <= 3 && model.lag == Some(0.0));
    assert!(matches!(model.sizes(), [6..=11, 1, 1]), "{:?}", model.sizes());
    assert_eq!((model.steps_at(50.0), model.sizes()), (1, [1, 1, 1]));
}

#[test]
fn a_burst_or_a_lull_within_the_window_changes_nothing() {
    assert_eq!([agreed(4, &[9, 9, 4, 9]), agreed(4, &[1, 1, 6, 1]), agreed(4, &[])], [None; 3]);
    assert_eq!([agreed(4, &[5, 6, 9, 8]), agreed(4, &[3, 3, 1, 2])], [Some(9), Some(2)]);
}

#[test]
fn a_bolt_that_holds_its_spout_back_grows_though_it_is_idle_between_tuples() {
    let topology = Model::new([1.0; 3], [1, 8, 8], None).topology;
    let sizes = [0.1, 0.95].map(|held| {
        let readings = [0.0, 0.2, 0.6].map(|busy| Reading { busy: vec![busy], rate: 5.0, held, ..Reading::default() });
        let readings = IDS.map(String::from).into_iter().zip(readings).collect();
        let wanted = wanted(&topology, &readings, &mut Ceilings::new());
        IDS.map(|id| wanted[id])
    });
    assert_eq!(sizes, [[1, 1, 1], [1, 1, 3]]);
}
