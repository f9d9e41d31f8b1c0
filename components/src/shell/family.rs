//! Keeps a child and all that it starts from outliving their task, even if the worker is killed.
//!
//! A guardian process leads their process group, and waits on a pipe that only the worker can write to. The
//! kernel closes that pipe however the worker ends.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// Inherited by descendants, so that on Linux the guardian finds those that have left the process group.
const MARK: &str = "MULTILANG_FAMILY";

/// `$1` is the mark, and `$2` the scratch folder. It searches again because a process may fork as it is killed.
const GUARDIAN: &str = r#"trap '' HUP INT TERM
read -r _
for _ in 1 2 3 4 5 6 7 8; do
    found=$(grep -lsF -e "$1" /proc/[0-9]*/environ)
    [ -n "$found" ] || break
    for file in $found; do pid=${file#/proc/}; kill -s KILL "${pid%/environ}"; done
done
rm -rf -- "$2"
kill -s KILL 0"#;

const EXIT_POLL: Duration = Duration::from_millis(5);

/// A process and its descendants. Dropping this kills them all.
pub(super) struct Family {
    /// First, so that it is gone when the head is waited for.
    guardian: Guardian,
    head: Head,
}

struct Guardian {
    process: Child,
    scratch: PathBuf,
}

struct Head(Child);

impl Family {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let mark = format!("{:032x}", fastrand::u128(..));
        let guardian = Guardian::start(&format!("{MARK}={mark}"))?;
        let group = Pid::from_child(&guardian.process).as_raw_nonzero().get();
        let head = Head(command.env(MARK, mark).process_group(group).spawn()?);
        Ok(Self { guardian, head })
    }

    pub fn head(&mut self) -> &mut Child {
        &mut self.head.0
    }

    /// An empty folder that is removed with the family.
    pub fn scratch(&self) -> &Path {
        &self.guardian.scratch
    }

    /// How the head ended, if it does so within `patience`.
    pub fn exit_within(&mut self, patience: Duration) -> Option<ExitStatus> {
        let started = Instant::now();
        loop {
            let status = self.head.0.try_wait().ok().flatten();
            if status.is_some() || started.elapsed() >= patience {
                return status;
            }
            thread::sleep(EXIT_POLL);
        }
    }

    /// Sends SIGTERM to the head, unless it has ended and its id is free for another process.
    pub fn terminate(&mut self) {
        if self.exit_within(Duration::ZERO).is_none() {
            _ = kill_process(Pid::from_child(&self.head.0), Signal::TERM);
        }
    }
}

impl Guardian {
    fn start(mark: &str) -> io::Result<Self> {
        let scratch = tempfile::Builder::new().prefix("gale-shell-").tempdir()?;
        let process = Command::new("/bin/sh")
            .args(["-c", GUARDIAN, "gale-guardian", mark])
            .arg(scratch.path())
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(|error| io::Error::other(format!("/bin/sh, which watches over it: {error}")))?;
        Ok(Self { process, scratch: scratch.keep() })
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        // This closes its pipe first.
        _ = self.process.wait();
    }
}

impl Drop for Head {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
