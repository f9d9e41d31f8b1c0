//! `gale cluster backup` and `gale cluster restore`.

use std::fs::File;
use std::path::{Path, PathBuf};

use gale_node::server::backup;
use gale_raft::Backup;
use gale_ui::text::{self, several};
use gale_wire::api::RestoreReply;
use serde_json::json;

use super::client::Client;
use super::error::{Error, Result};
use super::output::Output;
use super::savepoint::{dated_path, download};

pub fn take(client: &Client, file: Option<PathBuf>, stale: bool, output: Output) -> Result<()> {
    let path = file.unwrap_or_else(|| dated_path("gale", "backup"));
    let route = format!("cluster/backup?stale={stale}");
    let accept = |(new, _): &(Backup, u64)| check_replacement(&path, new);
    let (bytes, (backup, _)) = download(client, &route, &path, "backup", backup::is_backup, backup::verify, accept)?;

    let file = path.display().to_string();
    let names: Vec<&String> = backup.state.topologies.values().map(|record| &record.topology().name).collect();
    let kept: Vec<&String> = backup.state.kept.keys().collect();
    let mut text = format!("Wrote {file} ({}), with {}.", text::bytes(bytes), contents(names.len(), kept.len()));
    if backup.stale {
        text += "\nIt is stale: no majority confirmed it, so it may lack the latest changes and checkpoints.";
    }
    if !backup.left_out.is_empty() {
        text += &format!("\nLeft out, as no node that answered has their files: {}", backup.left_out.join(", "));
    }
    let value = json!({
        "file": file, "bytes": bytes, "topologies": names, "kept": kept, "stale": backup.stale,
        "leftOut": backup.left_out,
    });
    output.result(&value, &text)
}

/// A cluster that has lost its data must not take the last good backup with it.
fn check_replacement(path: &Path, new: &Backup) -> Result<()> {
    let is_empty = |it: &Backup| it.state.topologies.is_empty() && it.state.kept.is_empty();
    let lack = if !new.left_out.is_empty() {
        format!("leave out {}", new.left_out.join(", "))
    } else if is_empty(new) {
        "be empty".to_owned()
    } else {
        return Ok(());
    };
    if backup::verify(path).is_ok_and(|(old, _)| !is_empty(&old)) {
        let file = path.display();
        return Err(Error::Usage(format!("{file} holds a backup, and the new one would {lack}; name another file")));
    }
    Ok(())
}

pub fn restore(client: &Client, file: &Path, output: Output) -> Result<()> {
    backup::verify(file).map_err(|flaw| Error::Usage(format!("cannot restore {}: {flaw}", file.display())))?;
    client.knock("cluster/restore")?;
    let reply: RestoreReply =
        client.post_file("cluster/restore", || File::open(file).map_err(Error::file("read", file)))?;
    let restored = contents(reply.topologies.len(), reply.kept.len());
    let mut text = format!("Restored {restored}. `gale list` shows them.");
    if !reply.unreadable.is_empty() {
        text += "\nSome topology secrets were stored under another cluster secret. Set them again:";
        text.extend(reply.unreadable.iter().map(|secret| format!("\n  gale secret set {secret}")));
    }
    output.result(&reply, &text)
}

fn contents(topologies: usize, kept: usize) -> String {
    let topologies = if topologies == 1 { "1 topology".to_owned() } else { format!("{topologies} topologies") };
    format!("{topologies} and {}", several(kept as u32, "kept state"))
}
