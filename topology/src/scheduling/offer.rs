//! What a node offers beyond its slots, CPU and memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::loads::resource_map;
use super::{DISK, NETWORK, Resources, keys, read};
use crate::Config;

/// A node's further resources, and what the rules know it by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// Disk, network and named resources.
    pub resources: Resources,
    /// `supervisor.rack`. Nodes without one count as one rack.
    pub rack: Option<String>,
    /// `supervisor.labels`.
    pub labels: BTreeMap<String, String>,
    /// `supervisor.reserved.for`: the only topologies that it takes, if there are any.
    pub reserved_for: BTreeSet<String>,
    /// The ports that a worker may be assigned, or none if any will do.
    pub ports: Vec<RangeInclusive<u16>>,
    /// What its config says about the whole cluster.
    pub policy: Policy,
}

/// The keys that Storm sets on Nimbus.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// `isolation.scheduler.machines`: how many nodes each of these topologies has to itself.
    pub isolated: BTreeMap<String, u32>,
    /// `resource.aware.scheduler.user.pools`: what each user is guaranteed.
    pub pools: BTreeMap<String, Resources>,
}

impl Offer {
    /// Reads a config that validation has accepted.
    pub(crate) fn from_config(config: &Config) -> Self {
        let mut resources = resource_map(config, keys::NODE_RESOURCES);
        for (name, key) in [(DISK, keys::NODE_DISK), (NETWORK, keys::NODE_NETWORK)] {
            resources.extend(read(config, key).map(|amount| (name.to_owned(), amount)));
        }
        let labels = [keys::NODE_META, keys::NODE_LABELS].map(|key| read::<BTreeMap<_, _>>(config, key));
        Self {
            resources,
            rack: read(config, keys::NODE_RACK),
            labels: labels.into_iter().flatten().flatten().collect(),
            reserved_for: read(config, keys::NODE_RESERVED).unwrap_or_default(),
            ports: Vec::new(),
            policy: Policy {
                isolated: read(config, keys::ISOLATION).unwrap_or_default(),
                pools: read(config, keys::POOLS).unwrap_or_default(),
            },
        }
    }
}
