//! The people who look after the nodes. Each node has one, who does what `gale cluster` and SIGTERM would.

use std::sync::Arc;

use tokio::time::sleep;

use super::world::{self, World, name, some_millis};
use crate::server::Node;
use crate::server::members::{Operation, operate};

/// Returns when the operator stops this node, and says whether its workers are to stay.
pub async fn run(node: &Arc<Node>) -> bool {
    loop {
        sleep(some_millis(1000..15_000)).await;
        let Some(scenario) = world::with(|world| (world.has_clients && world.has_formed()).then_some(world.scenario))
        else {
            continue;
        };
        let operation = match fastrand::u8(..if scenario.changes_members { 12 } else { 6 }) {
            0 => Operation::Transfer,
            _ if scenario.is_gentle => continue,
            1 => return fastrand::bool(),
            2 => Operation::Drain,
            3..=5 => Operation::Undrain,
            6..=7 => Operation::Demote,
            8..=9 => Operation::Promote,
            _ if world::with(World::may_lose_a_disk) => Operation::Remove,
            _ => continue,
        };
        let target = name(fastrand::usize(..scenario.machines));
        world::with(|world| world.note(format_args!("{operation:?} {target}")));
        let outcome = operate(node, &target, operation).await;
        tracing::info!("* {operation:?} {target}: {outcome:?}");
    }
}
