//! Says why a topology cannot be placed.

use crate::ledger::{Amount, Demand, Ledger, SCALE};

/// Why a topology, or its lost workers, cannot be placed now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unplaced(String);

struct Resource {
    name: &'static str,
    unit: &'static str,
    of: fn(Amount) -> i64,
}

const RESOURCES: [Resource; 2] = [
    Resource { name: "CPU", unit: "CPU", of: |amount| amount.cpu },
    Resource { name: "memory", unit: "MiB", of: |amount| amount.memory },
];

impl Resource {
    fn show(&self, load: i64) -> String {
        format!("{} {}", load as f64 / SCALE, self.unit)
    }
}

fn counted(count: i64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

impl Unplaced {
    /// Fails if the whole cluster has too few slots.
    pub(crate) fn check_slots(ledger: &Ledger<'_>, workers: usize) -> Result<(), Self> {
        let (needed, free) = (workers as i64, Amount::total(ledger.free.iter().copied()).slots);
        if needed <= free {
            return Ok(());
        }
        let (slots, nodes) = (counted(needed, "slot"), counted(ledger.names.len() as i64, "live node"));
        let advice = "add a node, kill a topology or lower `topology.workers`";
        Err(Self(format!("it needs {slots}, with {free} free on {nodes}: {} short; {advice}", needed - free)))
    }

    /// Fails if the nodes that `workers` workers can use have too little CPU or memory between them.
    pub(crate) fn check_totals(ledger: &Ledger<'_>, workers: usize, needed: Amount) -> Result<(), Self> {
        for resource in RESOURCES {
            let open = ledger.free.iter().filter(|free| free.slots > 0);
            let mut free: Vec<i64> = open.map(|free| (resource.of)(*free)).collect();
            free.sort_unstable_by(|a, b| b.cmp(a));
            let advice = if free.len() > workers { "raise `topology.workers`" } else { "add a node" };
            free.truncate(workers);
            let (nodes, needed, free) = (free.len() as i64, (resource.of)(needed), free.iter().sum::<i64>());
            if needed > free {
                let [needed, free, short] = [needed, free, needed - free].map(|load| resource.show(load));
                let (nodes, workers) = (counted(nodes, "node"), counted(workers as i64, "worker"));
                return Err(Self(format!(
                    "it needs {needed}, with {free} free on the best {nodes} for its {workers}: {short} short; \
                     {advice} or lower its loads"
                )));
            }
        }
        Ok(())
    }

    /// Says what keeps `subject` off each node.
    pub(crate) fn no_node(ledger: &Ledger<'_>, subject: &str, demand: &Demand) -> Self {
        let all = ledger.names.len();
        let allowed: Vec<Amount> = ledger.nodes().filter(|n| demand.allowed[*n]).map(|n| ledger.free[n]).collect();
        let full = allowed.iter().filter(|free| free.slots == 0).count();
        let mut causes = Vec::new();
        if allowed.len() < all {
            causes.push(format!("its files exclude {} of {all} nodes", all - allowed.len()));
        }
        if full > 0 {
            causes.push(format!("slots exclude {full} of {all} nodes (1 needed, none free)"));
        }
        for resource in RESOURCES {
            let needed = (resource.of)(demand.amount);
            let shortfalls = allowed.iter().map(|free| needed - (resource.of)(*free)).filter(|short| *short > 0);
            if let Some(least) = shortfalls.clone().min() {
                let (name, nodes) = (resource.name, shortfalls.count());
                let (needed, least) = (resource.show(needed), resource.show(least));
                causes.push(format!("{name} excludes {nodes} of {all} nodes ({needed} needed, at best {least} short)"));
            }
        }
        Self(format!("no node can take {subject}: {}", causes.join("; ")))
    }

    pub(crate) fn pins(workers: usize) -> Self {
        Self(format!(
            "the free slots on the nodes that have its components' files do not suit {}; \
             change `topology.workers`, or put the files on more nodes",
            counted(workers as i64, "worker")
        ))
    }
}
