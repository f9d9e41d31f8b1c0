//! Says where an upload would be placed, and stores nothing.

use std::io;
use std::sync::Arc;

use gale_raft::state::Spec;
use gale_scheduler::Approach;
use gale_topology::Checked;
use gale_wire::secret::random;

use super::{SubmitError, Upload, check, paths};
use crate::server::Node;
use crate::server::views::plan::Question;

/// What to ask the leader about an upload, and the notes on it. One whose name is in use is taken for an update.
pub async fn question(node: &Arc<Node>, upload: &Upload) -> Result<(Question, Vec<String>), SubmitError> {
    let Checked { topology, notes } = check(node, upload).await?;
    node.replica.sync().await?;
    let running = node.state().named(&topology.name).filter(|record| record.status.wants_workers()).cloned();
    let request = hex::encode(random::<16>().map_err(io::Error::other)?);
    let sites = paths::sites(node, &topology, &request).await?;
    let spec = Spec::new(&topology).map_err(io::Error::other)?;
    Ok((Question { replaces: running.map(|record| record.id.clone()), spec, sites, approach: Approach::Keep }, notes))
}
