//! Has an author's binary describe its topology.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use gale_topology::{Checked, Config};
use gale_wire::binary::{DESCRIBE_VARIABLE, SETTINGS_VARIABLE};
use rustix::process::Signal;

use super::executable::{self, Unfit};
use crate::server::blocking;
use crate::server::supervisor::process;

const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_DESCRIPTION_BYTES: u64 = 16 << 20;

/// Why a binary gave no topology.
#[derive(Debug, thiserror::Error)]
pub enum BinaryError {
    /// It was not run.
    #[error(transparent)]
    Unfit(#[from] Unfit),
    /// It could not be run, or did not describe a valid topology.
    #[error("{0}")]
    Undescribed(String),
    /// This machine's files failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Ends a process and its children when dropped.
struct Group(u32);

impl Drop for Group {
    fn drop(&mut self) {
        process::signal_group(self.0, Signal::KILL);
    }
}

/// Runs the binary, if it is fit to run, and reads what it says.
pub async fn describe_binary(binary: &Path, arguments: &[String], settings: &Config) -> Result<Checked, BinaryError> {
    use BinaryError::Undescribed;

    let file = File::open(binary)?;
    blocking(move || executable::inspect(file)).await??;

    let folder = tempfile::tempdir()?;
    let (description, log) = (folder.path().join("description.json"), folder.path().join("output"));
    let output = File::create(&log)?;
    let mut command = process::command(&std::path::absolute(binary)?);
    command.args(arguments).current_dir(folder.path()).stdin(Stdio::null()).stderr(output.try_clone()?).stdout(output);
    command.env(DESCRIBE_VARIABLE, &description).env(SETTINGS_VARIABLE, serde_json::json!(settings).to_string());
    let (mut child, pid) =
        process::spawn(&mut command).await.map_err(|error| Undescribed(format!("cannot run the binary: {error}")))?;
    let group = Group(pid);
    let how = match tokio::time::timeout(TIME_LIMIT, child.wait()).await {
        Ok(status) => process::describe(status?),
        Err(_) => format!("ran for {TIME_LIMIT:?}"),
    };
    drop(group);

    let Ok(description) = File::open(description) else {
        return Err(Undescribed(process::with_last_words(
            format!("the binary {how} without describing a topology"),
            &log,
        )));
    };
    let mut json = Vec::new();
    description.take(MAX_DESCRIPTION_BYTES).read_to_end(&mut json)?;
    let answer: Result<Checked, String> = serde_json::from_slice(&json)
        .map_err(|error| Undescribed(format!("cannot read the binary's description of its topology: {error}")))?;
    let mut checked = answer.map_err(Undescribed)?;
    // The name becomes part of paths on every node.
    if checked.topology.name.is_empty() || checked.topology.name.contains(['/', '.', '\0']) {
        return Err(Undescribed(format!("the binary's topology cannot be named {:?}", checked.topology.name)));
    }
    checked.topology.arguments = arguments.to_vec();
    Ok(checked)
}
