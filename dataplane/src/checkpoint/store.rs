//! Keeps the checkpoints of a topology that runs with no cluster: in a folder, or else in memory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;
use gale_topology::{Edge, Topology};
use gale_wire::checkpoint::Restore;
use serde::{Deserialize, Serialize};

use super::blob;
use super::restored::Restored;
use super::schedule::Gathered;
use crate::RunError;

const MANIFEST: &str = "state.json";
const EXTENSION: &str = "checkpoint";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    name: String,
    id: String,
    attempts: u64,
    checkpoint: u64,
    /// The checkpoints to read, oldest first.
    chain: Vec<u64>,
    /// Whether sinks are known to have committed the last one.
    committed: bool,
    layout: Layout,
}

/// What decides which task has which state.
#[derive(PartialEq, Serialize, Deserialize)]
struct Layout(Vec<(String, u32)>, Vec<Edge>);

impl Layout {
    fn of(topology: &Topology) -> Self {
        let tasks = topology.components.iter().map(|component| (component.id.clone(), component.tasks));
        Self(tasks.collect(), topology.edges.clone())
    }
}

pub(crate) struct Store {
    manifest: Manifest,
    place: Place,
}

enum Place {
    Memory(Vec<Bytes>),
    Folder { path: PathBuf, _lock: File },
}

fn in_folder(path: &Path) -> impl Fn(io::Error) -> RunError {
    move |error| RunError::StateFolder { path: path.to_owned(), cause: error.to_string() }
}

fn blob_path(folder: &Path, checkpoint: u64) -> PathBuf {
    folder.join(format!("{checkpoint}.{EXTENSION}"))
}

fn write_durably(path: &Path, pieces: &[Bytes]) -> io::Result<()> {
    let unfinished = path.with_extension("partial");
    let mut file = File::create(&unfinished)?;
    pieces.iter().try_for_each(|piece| file.write_all(piece))?;
    file.sync_all()?;
    fs::rename(unfinished, path)?;
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

fn lock_and_read(folder: &Path, name: &str) -> io::Result<(File, Option<Manifest>)> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.join("lock"))?;
    lock.try_lock().map_err(|_| io::Error::other("another process is using it"))?;
    let manifest: Manifest = match fs::read(folder.join(MANIFEST)) {
        Ok(bytes) => serde_json::from_slice(&bytes)
            .map_err(|error| io::Error::other(format!("{MANIFEST} is damaged: {error}")))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound && blobs_in(folder)?.is_empty() => {
            return Ok((lock, None));
        }
        Err(error) => return Err(io::Error::other(format!("{MANIFEST}: {error}"))),
    };
    match manifest {
        Manifest { format: FORMAT, .. } if manifest.name == name => Ok((lock, Some(manifest))),
        Manifest { format: FORMAT, name, .. } => {
            Err(io::Error::other(format!("it holds the state of the topology `{name}`")))
        }
        Manifest { format, .. } => {
            Err(io::Error::other(format!("it has format {format}; this version of Gale reads {FORMAT}")))
        }
    }
}

fn blobs_in(folder: &Path) -> io::Result<Vec<u64>> {
    let names =
        fs::read_dir(folder)?.map(|entry| entry.map(|entry| entry.file_name())).collect::<io::Result<Vec<_>>>()?;
    Ok(names
        .iter()
        .filter_map(|name| name.to_str()?.strip_suffix(EXTENSION)?.strip_suffix('.')?.parse().ok())
        .collect())
}

impl Store {
    pub fn open(topology: &Topology, folder: Option<PathBuf>) -> Result<Self, RunError> {
        let (place, found) = match folder {
            None => (Place::Memory(Vec::new()), None),
            Some(path) => {
                let (_lock, found) = lock_and_read(&path, &topology.name).map_err(in_folder(&path))?;
                (Place::Folder { path, _lock }, found)
            }
        };
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let manifest = found.unwrap_or_else(|| Manifest {
            format: FORMAT,
            name: topology.name.clone(),
            id: format!("{}-{}-{seconds}", topology.name, fastrand::u32(..)),
            attempts: 0,
            checkpoint: 0,
            chain: Vec::new(),
            committed: true,
            layout: Layout::of(topology),
        });
        Ok(Self { manifest, place })
    }

    pub fn id(&self) -> &str {
        &self.manifest.id
    }

    pub fn checkpoint(&self) -> u64 {
        self.manifest.checkpoint
    }

    /// The number of a new attempt, and what it starts from.
    pub fn start_attempt(&mut self, topology: &Topology) -> Result<(u64, Restored), RunError> {
        self.manifest.attempts += 1;
        self.write_manifest()?;
        let Manifest { checkpoint, chain, committed, layout, attempts, .. } = &self.manifest;
        let blobs = match &self.place {
            Place::Memory(blobs) => blobs.clone(),
            Place::Folder { path, .. } => {
                let read = |checkpoint: &u64| {
                    let path = blob_path(path, *checkpoint);
                    fs::read(&path).map(Bytes::from).map_err(in_folder(&path))
                };
                chain.iter().map(read).collect::<Result<_, _>>()?
            }
        };
        let restore = Restore {
            checkpoint: *checkpoint,
            own: *layout == Layout::of(topology),
            commits: !committed,
            ..Restore::default()
        };
        Ok((attempts - 1, Restored::read(&restore, blobs, topology)?))
    }

    /// Completes a checkpoint.
    pub fn save(&mut self, Gathered { cut, sections, .. }: Gathered, topology: &Topology) -> Result<(), RunError> {
        let pieces = blob::encode(sections).map_err(|error| RunError::Failed(error.to_string()))?;
        match &mut self.place {
            Place::Memory(blobs) => {
                blobs.retain(|_| !cut.full);
                blobs.push(pieces.concat().into());
            }
            Place::Folder { path, .. } => {
                write_durably(&blob_path(path, cut.checkpoint), &pieces).map_err(in_folder(path))?
            }
        }
        let manifest = &mut self.manifest;
        manifest.chain.retain(|_| !cut.full);
        manifest.chain.push(cut.checkpoint);
        (manifest.checkpoint, manifest.committed, manifest.layout) = (cut.checkpoint, false, Layout::of(topology));
        self.write_manifest()?;
        match &self.place {
            Place::Folder { path, .. } if cut.full => blobs_in(path)
                .and_then(|found| {
                    found
                        .into_iter()
                        .filter(|old| *old != cut.checkpoint)
                        .try_for_each(|old| fs::remove_file(blob_path(path, old)))
                })
                .map_err(in_folder(path)),
            _ => Ok(()),
        }
    }

    /// Notes that the last checkpoint's output is final, so that the user may move it away before the next run.
    pub fn note_committed(&mut self) -> Result<(), RunError> {
        if std::mem::replace(&mut self.manifest.committed, true) { Ok(()) } else { self.write_manifest() }
    }

    fn write_manifest(&self) -> Result<(), RunError> {
        let Place::Folder { path, .. } = &self.place else { return Ok(()) };
        let text = serde_json::to_vec_pretty(&self.manifest).map_err(io::Error::other);
        text.and_then(|text| write_durably(&path.join(MANIFEST), &[text.into()])).map_err(in_folder(path))
    }
}
