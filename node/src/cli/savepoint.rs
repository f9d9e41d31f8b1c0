//! `gale savepoint`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gale_node::server::savepoint;
use gale_ui::text;
use gale_wire::api::encode_id;
use serde_json::json;

use super::client::Client;
use super::error::{Error, Result};
use super::output::Output;

/// The file appears only once it is whole, checked and on disk.
pub fn run(client: &Client, name: &str, file: Option<PathBuf>, output: Output) -> Result<()> {
    let path = file.unwrap_or_else(|| default_path(name));
    if path.exists() && !savepoint::is_savepoint(&path) {
        return Err(Error::Usage(format!("{} exists and is not a savepoint; name another file", path.display())));
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let unwritable = || Error::file("write", &path);
    let draft = tempfile::Builder::new().prefix(".savepoint").tempfile_in(folder).map_err(unwritable())?;
    let bytes = client.download(&format!("topology/{}/savepoint", encode_id(name)), draft.as_file())?;
    let checkpoint = savepoint::verify(draft.path())
        .map_err(|flaw| Error::Unavailable(format!("the savepoint did not arrive whole, so try again: {flaw}")))?
        .checkpoint;
    draft.as_file().sync_all().map_err(unwritable())?;
    draft.persist(&path).map_err(|error| unwritable()(error.error))?;
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(unwritable())?;

    let (file, facts) = (path.display().to_string(), checkpoint.facts);
    let text = format!("Wrote {file} ({}). `gale submit FILE --from {file}` starts from it.", text::bytes(bytes));
    output.result(
        &json!({ "file": file, "bytes": bytes, "checkpoint": facts.number, "components": facts.stateful }),
        &text,
    )
}

fn default_path(name: &str) -> PathBuf {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    format!("{}-{time}.savepoint", encode_id(name)).into()
}
