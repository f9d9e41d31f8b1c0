//! `gale savepoint`, and the careful download that it shares with backups.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gale_node::server::savepoint::{self, Flaw};
use gale_ui::text;
use gale_wire::api::encode_id;
use serde_json::json;

use super::client::Client;
use super::error::{Error, Result};
use super::output::Output;

pub fn run(client: &Client, name: &str, file: Option<PathBuf>, output: Output) -> Result<()> {
    let path = file.unwrap_or_else(|| dated_path(&encode_id(name), "savepoint"));
    let route = format!("topology/{}/savepoint", encode_id(name));
    let (bytes, saved) =
        download(client, &route, &path, "savepoint", savepoint::is_savepoint, savepoint::verify, |_| Ok(()))?;

    let (file, facts) = (path.display().to_string(), saved.checkpoint.facts);
    let text = format!("Wrote {file} ({}). `gale submit FILE --from {file}` starts from it.", text::bytes(bytes));
    output.result(
        &json!({ "file": file, "bytes": bytes, "checkpoint": facts.number, "components": facts.stateful }),
        &text,
    )
}

/// The file appears only once it is whole, checked, accepted and on disk. Returns its length and what `verify` found.
pub fn download<T>(
    client: &Client,
    route: &str,
    path: &Path,
    kind: &str,
    is_of_kind: fn(&Path) -> bool,
    verify: fn(&Path) -> std::result::Result<T, Flaw>,
    accept: impl FnOnce(&T) -> Result<()>,
) -> Result<(u64, T)> {
    if path.exists() && !is_of_kind(path) {
        return Err(Error::Usage(format!("{} exists and is not a {kind}; name another file", path.display())));
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let unwritable = || Error::file("write", path);
    let draft = tempfile::Builder::new().prefix(&format!(".{kind}")).tempfile_in(folder).map_err(unwritable())?;
    let bytes = client.download(route, draft.as_file())?;
    let found = verify(draft.path())
        .map_err(|flaw| Error::Unavailable(format!("the {kind} did not arrive whole, so try again: {flaw}")))?;
    accept(&found)?;
    draft.as_file().sync_all().map_err(unwritable())?;
    draft.persist(path).map_err(|error| unwritable()(error.error))?;
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(unwritable())?;
    Ok((bytes, found))
}

pub fn dated_path(stem: &str, extension: &str) -> PathBuf {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    format!("{stem}-{time}.{extension}").into()
}
