//! A temporary folder, and every process that was started from it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, mem, thread};

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tempfile::TempDir;

use crate::janitor::Janitor;
use crate::process::read_lossy;
use crate::{Invocation, Port, wait_for};

/// Names the home folder of the machine that a process plays. Workers and their children inherit it, so they
/// are found even when their parent is dead.
const MARKER: &str = "TEST_MACHINE";

const LOG_LINES_SHOWN: usize = 30;

/// One test's world. Dropping it kills its processes and removes its files; in a panic it first prints its logs.
pub struct Sandbox {
    root: TempDir,
    binary: PathBuf,
    secret: String,
    /// Where clients look when the test has no cluster, so that they never reach someone's real one.
    nowhere: Port,
    started: AtomicU32,
    _janitor: Janitor,
}

impl Sandbox {
    /// An empty sandbox for this `gale` binary.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let root = TempDir::with_prefix("gale-test-").expect("a temporary folder");
        for folder in ["files", "logs", "tmp"] {
            fs::create_dir(root.path().join(folder)).expect("a folder in the sandbox");
        }
        let secret = (0..48).map(|_| fastrand::alphanumeric()).collect();
        let _janitor = Janitor::watch(MARKER, root.path());
        Self { _janitor, root, binary: binary.into(), secret, nowhere: Port::reserve(), started: AtomicU32::new(0) }
    }

    /// The cluster secret, which every process here gets as `GALE_SECRET`.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// The absolute path of a file in the user's working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("files").join(name)
    }

    /// Writes a file in the user's working folder, and returns its absolute path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("a folder in the sandbox");
        fs::write(&path, contents).expect("a file in the sandbox");
        path
    }

    /// A machine's home folder, made on first use.
    pub fn home(&self, machine: &str) -> PathBuf {
        let home = self.root.path().join("homes").join(machine);
        fs::create_dir_all(&home).expect("a home folder");
        home
    }

    /// The `TMPDIR` of every process here.
    pub fn temporary_folder(&self) -> PathBuf {
        self.root.path().join("tmp")
    }

    /// `gale` with these whitespace-separated arguments, run by the user in their working folder.
    pub fn gale(&self, arguments: &str) -> Invocation {
        self.program(&self.binary).args(arguments.split_whitespace())
    }

    /// Any other program, run by the user in their working folder.
    pub fn program(&self, program: impl AsRef<Path>) -> Invocation {
        self.invocation(program.as_ref(), "user", &self.path(""))
    }

    /// `gale`, run on another machine, which does not share the user's home or working folder.
    pub fn gale_on(&self, machine: &str) -> Invocation {
        self.invocation(&self.binary, machine, &self.home(machine))
    }

    /// The ids of all live processes that were started from here, however indirectly.
    pub fn processes(&self) -> Vec<u32> {
        processes_under(self.root.path())
    }

    /// Those of [`Self::processes`] that are on one machine.
    pub fn processes_on(&self, machine: &str) -> Vec<u32> {
        processes_under(&self.home(machine))
    }

    /// Sends a signal to one of [`Self::processes`].
    #[track_caller]
    pub fn signal(&self, pid: u32, signal: Signal) {
        assert!(self.processes().contains(&pid), "process {pid} is not running in this sandbox");
        send(pid, signal);
    }

    /// Kills one of [`Self::processes`], unless it has just ended.
    pub fn kill_if_running(&self, pid: u32) {
        self.signal_if_running(pid, Signal::KILL);
    }

    /// Sends a signal to one of [`Self::processes`], unless it has just ended.
    pub fn signal_if_running(&self, pid: u32, signal: Signal) {
        if marked_among(ProcessesToUpdate::Some(&[sysinfo::Pid::from_u32(pid)]), self.root.path()).contains(&pid) {
            send(pid, signal);
        }
    }

    /// Sends a signal to every process on a machine.
    pub(crate) fn signal_machine(&self, machine: &str, signal: Signal) {
        self.processes_on(machine).into_iter().for_each(|pid| send(pid, signal));
    }

    /// Kills every process on a machine, and waits until they are gone.
    pub(crate) fn power_off(&self, machine: &str) {
        kill_all_under(&self.home(machine));
    }

    fn invocation(&self, program: &Path, machine: &str, folder: &Path) -> Invocation {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            if name.to_str().is_some_and(|name| name.starts_with("GALE_") || name.starts_with("XDG_")) {
                command.env_remove(name);
            }
        }
        let home = self.home(machine);
        command.current_dir(folder).env("HOME", &home).env(MARKER, &home).env("TMPDIR", self.temporary_folder());
        command.env("GALE_SECRET", &self.secret).env("GALE_URL", format!("http://{}", self.nowhere));
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        Invocation::new(command, self.root.path().join(format!("logs/{number:03}-{machine}")))
    }

    fn print_logs(&self) {
        let is_log = |path: &PathBuf| path.extension().is_some_and(|end| end == "log" || end == "err");
        for path in files_under(self.root.path()).into_iter().filter(is_log) {
            let text = read_lossy(&path);
            // A Kafka broker's data is in binary `.log` files.
            let lines: Vec<_> = if text.contains('\0') { Vec::new() } else { text.lines().collect() };
            if !lines.is_empty() {
                eprintln!("\n==> {} <==", path.display());
            }
            for line in &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..] {
                eprintln!("{line:.300}");
            }
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        kill_all_under(self.root.path());
        if thread::panicking() {
            self.print_logs();
            if env::var_os("KEEP_SANDBOX").is_some() {
                self.root.disable_cleanup(true);
                eprintln!("\nkept {}", self.root.path().display());
            }
        }
    }
}

/// Every file in a folder or below it, sorted; none if the folder is missing.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => files.extend(files_under(&entry.path())),
            _ => files.push(entry.path()),
        }
    }
    files.sort();
    files
}

pub(crate) fn processes_under(folder: &Path) -> Vec<u32> {
    marked_among(ProcessesToUpdate::All, folder)
}

fn marked_among(candidates: ProcessesToUpdate<'_>, folder: &Path) -> Vec<u32> {
    let mut system = System::new().expect("a system whose processes can be listed");
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(candidates, true, wanted);
    let is_marked = |process: &&sysinfo::Process| {
        let mut variables = process.environ().iter().filter_map(|entry| entry.to_str()?.split_once('='));
        variables.any(|(name, home)| name == MARKER && Path::new(home).starts_with(folder))
    };
    let living = system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
    let mut pids: Vec<_> = living.filter(is_marked).map(|process| process.pid().as_u32()).collect();
    pids.sort_unstable();
    pids
}

/// Goes round until it twice finds none: a node may start a worker between the search and the signal, and a
/// process shows no environment for an instant as it starts.
fn kill_all_under(folder: &Path) {
    let sweep = || {
        let found = processes_under(folder);
        found.iter().for_each(|&pid| send(pid, Signal::KILL));
        found
    };
    let mut was_clear = false;
    wait_for("killed processes are gone", sweep, |found| mem::replace(&mut was_clear, found.is_empty()) && was_clear);
}

fn send(pid: u32, signal: Signal) {
    if let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
        // It may have exited since it was found.
        let _ = kill_process(pid, signal);
    }
}
