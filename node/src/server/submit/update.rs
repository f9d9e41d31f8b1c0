//! Takes a new version of a running topology from an upload: checks it, and stores its files.

use std::sync::Arc;

use gale_raft::state::{Spec, Submission, TopologyRecord};
use gale_topology::{Checked, Reshape};

use super::SubmitError::{self, Invalid};
use super::{Upload, check, paths, store, unpack};
use crate::server::Node;
use crate::server::blobs::Claim;

/// Returns once its files are on a majority of the voters. `url` is for use in advice.
pub async fn store_version(
    node: &Arc<Node>,
    record: &TopologyRecord,
    upload: Upload,
    request: String,
    url: &str,
) -> Result<Submission, SubmitError> {
    let (checked, present) = (check(node, &upload).await?, record.topology());
    if checked.topology.name != present.name {
        let (given, name) = (&checked.topology.name, &present.name);
        return Err(Invalid(format!("this is the topology {given}, not {name}; an update keeps the name")));
    }
    if upload.savepoint.is_some() {
        return Err(Invalid("an update keeps the topology's own state, and takes no part `savepoint`".to_owned()));
    }
    let Checked { mut topology, notes } = with_present_sizes(checked, record)?;
    paths::bundle(&mut topology, unpack(node, upload.resources.as_ref()).await?, url).await?;
    let probe = hex::encode(gale_wire::secret::random::<16>().map_err(std::io::Error::other)?);
    let mut sites = paths::sites(node, &topology, &probe).await?;
    for (component, old) in topology.components.iter().filter_map(|it| Some((it, present.component(&it.id)?))) {
        let has_same_paths =
            component.paths.iter().all(|it| component.options.get(&it.option) == old.options.get(&it.option));
        // One that is kept on a node has its files there, whichever node takes this request.
        let kept = record.submission.sites.get(&old.id).filter(|site| has_same_paths && site.reason.is_some());
        if let Some((site, kept)) = sites.get_mut(&old.id).zip(kept) {
            site.clone_from(kept);
        }
    }
    let spec = Spec::new(&topology).map_err(|error| Invalid(format!("cannot store the topology: {error}")))?;
    let claim = Claim::Submission(request.clone());
    let (resources, binary) =
        tokio::try_join!(store(node, upload.resources, &claim), store(node, upload.binary, &claim))?;
    Ok(Submission { request, spec, resources, binary, sites, notes, at_millis: record.submission.at_millis })
}

/// A component that is autoscaled in both versions has the load that it had, and so keeps its size.
fn with_present_sizes(checked: Checked, record: &TopologyRecord) -> Result<Checked, SubmitError> {
    let (mut reshape, present) = (Reshape::default(), record.topology());
    for component in &checked.topology.components {
        let old = present.component(&component.id).filter(|old| present.autoscale_range(old).is_some());
        if let Some((old, range)) = old.zip(checked.topology.autoscale_range(component)) {
            reshape.resize(component, old.executors.clamp(*range.start(), *range.end()));
        }
    }
    checked.reshaped(&reshape).map_err(|problems| Invalid(problems.to_string()))
}
