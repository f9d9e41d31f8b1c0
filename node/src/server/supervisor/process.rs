//! Workers as operating-system processes: spawning them, finding them again, and waiting for their end.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use gale_wire::frame;
use gale_wire::worker::{Boot, SECRET_VARIABLE_PREFIX, WorkerId};
use rustix::process::{Pid, Signal, getpriority_process, kill_process_group, setpriority_pgrp, test_kill_process};
use tokio::process::{Child, Command};

use super::reconciler::Event;
use super::records::Records;
pub use super::records::with_last_words;

/// How often a process that is not this one's child is looked at.
const POLL: Duration = Duration::from_millis(200);

/// How much lower a worker's priority is than its node's, so that busy workers do not delay heartbeats and votes.
const NICENESS: i32 = 5;

/// A running worker.
pub struct Process {
    pub worker: WorkerId,
    pub pid: u32,
    /// `None` for a worker that an earlier process of this node started.
    child: Option<Child>,
    records: Records,
}

/// A command for a user's code. It gets none of the node's credentials, and a process group of its own, which a
/// terminal's Ctrl-C does not reach and in which its children can be ended with it.
pub fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_remove("GALE_SECRET").env_remove("GALE_TOKEN").process_group(0);
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(SECRET_VARIABLE_PREFIX.as_bytes()) {
            command.env_remove(name);
        }
    }
    command
}

/// Spawns a program that may have just been written.
pub async fn spawn(command: &mut Command) -> io::Result<(Child, u32)> {
    let mut tries = 0;
    let child = loop {
        match command.spawn() {
            // A child forked while the file was being written holds it open until its own exec.
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy && tries < 50 => tries += 1,
            result => break result?,
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    };
    let pid = child.id().ok_or(io::ErrorKind::NotFound)?;
    Ok((child, pid))
}

/// Signals a process and all that it has started. It may be gone already.
pub fn signal_group(pid: u32, signal: Signal) {
    if let Some(pid) = system_pid(pid) {
        let _ = kill_process_group(pid, signal);
    }
}

/// Threads and children that start later inherit it. If this fails, the worker only competes with its node.
fn lower_priority(pid: u32) {
    if let (Some(pid), Ok(own)) = (system_pid(pid), getpriority_process(None)) {
        let _ = setpriority_pgrp(Some(pid), own + NICENESS);
    }
}

/// Such as `exited with status 1`.
pub fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, signal) => format!("was killed by signal {}", signal.unwrap_or_default()),
    }
}

/// Signalling the group of process 1 would reach every process.
fn system_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?).filter(|pid| !pid.is_init())
}

impl Process {
    /// Starts a worker whose log and record go in `folder`.
    pub async fn spawn(mut command: Command, boot: Boot, folder: &Path) -> io::Result<Self> {
        let (worker, records) = (boot.id.clone(), Records::new(folder, boot.id.index));
        let log = records.start_log()?;
        command.stdin(Stdio::piped()).stderr(log.try_clone()?).stdout(log);
        let (mut child, pid) = spawn(&mut command).await?;
        lower_priority(pid);
        // A worker does nothing until it has its boot message, so none can run without a record.
        if let Err(error) = records.save(&worker, pid) {
            signal_group(pid, Signal::KILL);
            return Err(error);
        }
        if let Some(mut input) = child.stdin.take() {
            // If this fails the worker has gone, and its exit says why.
            tokio::spawn(async move { frame::write(&mut input, &boot).await });
        }
        Ok(Self { worker, pid, child: Some(child), records })
    }

    /// The workers recorded in a topology's folder that are still running.
    pub fn survivors(folder: &Path) -> impl Iterator<Item = Self> + use<> {
        let found = Records::all(folder).map(|(records, worker, pid)| Self { worker, pid, child: None, records });
        found.filter(Self::is_running)
    }

    /// Waits for the worker to end, and then ends whatever it left behind.
    pub async fn exit(mut self) -> Event {
        let how = loop {
            if let Some(child) = &mut self.child {
                break child.wait().await.map_or_else(|error| format!("was lost ({error})"), describe);
            } else if self.is_running() {
                tokio::time::sleep(POLL).await;
            } else {
                break "exited".to_owned();
            }
        };
        signal_group(self.pid, Signal::KILL);
        Event::Exited { cause: self.records.close(format!("it {how}")), worker: self.worker }
    }

    /// A process id alone may have been given to another program since.
    fn is_running(&self) -> bool {
        self.records.is_log_held() && system_pid(self.pid).is_some_and(|pid| test_kill_process(pid).is_ok())
    }
}
