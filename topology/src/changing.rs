//! The settings for changes to a running topology: how a new version is tried, and what autoscaling may do.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value;

use crate::problems::{Findings, quoted};
use crate::reshape::INDIVISIBLE;
use crate::{Component, Source, Topology};

pub(crate) const LEAST: &str = "topology.autoscale.min.parallelism";
pub(crate) const MOST: &str = "topology.autoscale.max.parallelism";
pub(crate) const WINDOW: &str = "topology.autoscale.window.secs";
pub(crate) const TRIAL: &str = "topology.update.trial.secs";
pub(crate) const TIMEOUT: &str = "topology.update.timeout.secs";

impl Topology {
    /// How long new code has to run well before it is trusted.
    pub fn trial_period(&self) -> Duration {
        self.seconds(TRIAL, 5.0)
    }

    /// How long a new version's workers may take to start.
    pub fn start_limit(&self) -> Duration {
        self.seconds(TIMEOUT, 120.0)
    }

    /// How long the load must call for another size before autoscaling acts.
    pub fn autoscale_window(&self) -> Duration {
        self.seconds(WINDOW, 15.0)
    }

    /// The numbers of executors that autoscaling may give a component, if it is to be scaled.
    pub fn autoscale_range(&self, component: &Component) -> Option<RangeInclusive<u32>> {
        let most = self.count_for(component, MOST)?.min(self.most_tasks(component));
        Some(self.count_for(component, LEAST).unwrap_or(1).min(most)..=most)
    }

    fn seconds(&self, key: &str, usual: f64) -> Duration {
        Duration::try_from_secs_f64(self.config.get(key).and_then(Value::as_f64).unwrap_or(usual)).unwrap_or_default()
    }

    fn count_for(&self, component: &Component, key: &str) -> Option<u32> {
        component.config.get(key).or(self.config.get(key))?.as_u64()?.try_into().ok()
    }
}

pub(crate) fn check(topology: &Topology, source: &Source, findings: &mut Findings) {
    for component in &topology.components {
        let cause = match (topology.count_for(component, LEAST), topology.count_for(component, MOST)) {
            (Some(_), None) => format!("it has a minimum parallelism and no maximum; set `maxParallelism` or `{MOST}`"),
            (Some(least), Some(most)) if least > most => {
                format!("its minimum parallelism of {least} is above its maximum of {most}")
            }
            (_, Some(2..)) if component.traits.indivisible && component.config.contains_key(MOST) => INDIVISIBLE.into(),
            _ => continue,
        };
        findings.refuse(source, format!("{} {}: {cause}", component.role, quoted(&component.id)));
    }
}
