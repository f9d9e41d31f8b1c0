//! Takes a topology from an upload into Raft: checks it, finds where its paths hold, and stores its files.

mod binary;
mod executable;
mod paths;
pub mod plan;
pub mod probe;
pub mod update;

use std::io;
use std::sync::Arc;

use gale_connectors::BUILT_INS;
use gale_raft::RequestError;
use gale_raft::state::{Blob, Command, Origin, Outcome, Refusal, Spec, Submission};
use gale_topology::{CheckOptions, Checked, Config, check_file};
use gale_wire::api::SubmitReply;
use gale_wire::secret::random;

pub use self::binary::{BinaryError, describe_binary};
pub use self::executable::Unfit;
pub(super) use self::paths::sites;
use super::blobs::{self, Claim, Received, StoreError, archive};
use super::savepoint::{self, Flaw, Savepoint};
use super::{Node, blocking, wall_millis};

/// What a client sent.
#[derive(Default)]
pub struct Upload {
    pub topology: Option<String>,
    pub binary: Option<Received>,
    pub resources: Option<Received>,
    pub savepoint: Option<Received>,
    pub origin: Origin,
    pub settings: Config,
    pub arguments: Vec<String>,
}

/// Why a topology was not taken.
#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    /// The client's mistake.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Raft(#[from] RequestError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("this node cannot store the topology's files: {0}")]
    Disk(#[from] io::Error),
}

/// Returns once the topology and its files are on a majority of the voters. `url` is for use in advice.
pub async fn submit(node: &Arc<Node>, upload: Upload, active: bool, url: &str) -> Result<SubmitReply, SubmitError> {
    let Checked { mut topology, mut notes } = check(node, &upload).await?;
    paths::bundle(&mut topology, unpack(node, upload.resources.as_ref()).await?, url).await?;
    let savepoint = verify(&upload).await?;
    let origin = savepoint.as_ref().map_or(upload.origin, |it| Origin::Savepoint(Arc::new(it.checkpoint.clone())));
    node.replica.sync().await?;
    node.state().admit(&topology, &origin)?;
    let request = hex::encode(random::<16>().map_err(io::Error::other)?);
    let sites = sites(node, &topology, &request).await?;
    let spec =
        Spec::new(&topology).map_err(|error| SubmitError::Invalid(format!("cannot store the topology: {error}")))?;
    let claim = Claim::Submission(request.clone());
    let (resources, binary) =
        tokio::try_join!(store(node, upload.resources, &claim), store(node, upload.binary, &claim))?;
    if let Some((file, savepoint)) = upload.savepoint.zip(savepoint) {
        savepoint::import(node, file.path(), savepoint.offset, savepoint.checkpoint.chains.concat(), &claim).await?;
    }

    let submission =
        Submission { request, spec, resources, binary, sites, notes: notes.clone(), at_millis: wall_millis() };
    for (component, site) in &submission.sites {
        let kept = site.nodes.first().zip(site.reason.as_ref());
        notes.extend(kept.map(|(node, reason)| format!("{component} is kept on node {node}: {reason}")));
    }
    match node.replica.write(Command::Submit { submission: Arc::new(submission), active, origin }).await? {
        Outcome::Submitted { id } => {
            let (guarantee, limited_by) = (topology.guarantee.to_string(), topology.limited_by);
            Ok(SubmitReply { id, name: topology.name, guarantee, limited_by, notes })
        }
        Outcome::Refused(refusal) => Err(refusal.into()),
        Outcome::Done | Outcome::Started(_) => Err(RequestError::Uncertain.into()),
    }
}

async fn check(node: &Node, upload: &Upload) -> Result<Checked, SubmitError> {
    let invalid = |cause: &str| Err(SubmitError::Invalid(cause.to_owned()));
    match (&upload.topology, &upload.binary) {
        (None, Some(file)) => {
            describe_binary(file.path(), &upload.arguments, &upload.settings).await.map_err(|error| match error {
                BinaryError::Io(error) => error.into(),
                error => SubmitError::Invalid(error.to_string()),
            })
        }
        (Some(_), None) if !upload.arguments.is_empty() => invalid("arguments are for a binary, not a topology file"),
        (Some(text), None) => {
            let options =
                CheckOptions { defaults: defaults(node), overrides: upload.settings.clone(), ..Default::default() };
            let text = text.clone();
            let checked = blocking(move || Ok(check_file(&text, &options, &BUILT_INS))).await?;
            checked.map_err(|problems| SubmitError::Invalid(problems.to_string()))
        }
        (Some(_), Some(_)) => invalid("send either the part `topology` or the part `binary`, not both"),
        (None, None) => invalid("send a topology file as the part `topology`, or a binary as the part `binary`"),
    }
}

/// As in Storm, a node's `topology.*` keys are defaults for the files that it takes.
fn defaults(node: &Node) -> Config {
    node.config.clone().into_iter().filter(|(key, _)| key.starts_with("topology.")).collect()
}

/// Unpacks the resources on trial, as each worker's node will.
async fn unpack(node: &Node, resources: Option<&Received>) -> Result<tempfile::TempDir, SubmitError> {
    let folder = tempfile::tempdir_in(node.folders.scratch())?;
    let Some(archive) = resources.map(|resources| resources.path().to_owned()) else { return Ok(folder) };
    blocking(move || archive::unpack(&archive, folder.path()).map(|()| folder)).await.map_err(|error| {
        if blobs::is_full(&error) {
            return blobs::writing(&node.folders.scratch())(error).into();
        }
        SubmitError::Invalid(format!("cannot unpack the part `resources`, which must be a .tar.gz: {error}"))
    })
}

async fn verify(upload: &Upload) -> Result<Option<Savepoint>, SubmitError> {
    let Some(path) = upload.savepoint.as_ref().map(|file| file.path().to_owned()) else { return Ok(None) };
    if upload.origin != Origin::Unstated {
        return Err(SubmitError::Invalid("the part `savepoint` goes with neither `resume` nor `fresh`".to_owned()));
    }
    match blocking(move || Ok(savepoint::verify(&path))).await? {
        Ok(savepoint) => Ok(Some(savepoint)),
        Err(Flaw::Io(error)) => Err(error.into()),
        Err(flaw) => Err(SubmitError::Invalid(format!("cannot start from the part `savepoint`: {flaw}"))),
    }
}

async fn store(node: &Arc<Node>, file: Option<Received>, claim: &Claim) -> Result<Option<Blob>, StoreError> {
    let Some(file) = file else { return Ok(None) };
    blobs::store(node, file, claim).await.map(Some)
}
