//! Cleans up a sandbox whose owner dies without running destructors, as after Ctrl-C or a time-out in CI.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// `read` returns when the owner's end of the pipe closes. Processes are found through Linux's `/proc`.
const SCRIPT: &str = r#"
read -r _
while pids=$(grep -lsF "$1=$2/" /proc/[0-9]*/environ | cut -d/ -f3) && [ -n "$pids" ]; do
    kill -KILL $pids
done
rm -rf "$2"
"#;

/// A shell that waits for this process to die. Dropping it calls it off.
pub(crate) struct Janitor(Child);

impl Janitor {
    /// It will kill the processes whose variable `marker` names a place under `folder`, and remove that folder.
    pub(crate) fn watch(marker: &str, folder: &Path) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", SCRIPT, "janitor", marker]).arg(folder).process_group(0);
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("sh starts"))
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
