//! Running a program with its output in files, and judging how it ended.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use crate::wait_for;

/// A program that is ready to start in a [`Sandbox`](crate::Sandbox).
#[must_use = "nothing happens until it is run"]
pub struct Invocation {
    command: Command,
    log: PathBuf,
}

impl Invocation {
    /// Its output will be in `log` with the extensions `out` and `err`.
    pub(crate) fn new(command: Command, log: PathBuf) -> Self {
        Self { command, log }
    }

    /// Adds an argument.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Unsets an environment variable.
    pub fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Starts it in a process group of its own, as a shell starts a job.
    #[track_caller]
    pub fn spawn(mut self) -> Process {
        let file = |extension| File::create(self.log.with_extension(extension)).expect("a log file");
        self.command.stdin(Stdio::null()).stdout(file("out")).stderr(file("err")).process_group(0);
        let words = [self.command.get_program()].into_iter().chain(self.command.get_args());
        let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        match self.command.spawn() {
            Ok(child) => Process { child: child.into(), line, log: self.log },
            Err(error) => panic!("cannot start `{line}`: {error}"),
        }
    }

    /// Runs it, expects exit status 0, and returns its standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        self.spawn().succeeds()
    }

    /// Runs it, expects it to refuse, and returns its standard error.
    #[track_caller]
    pub fn fails(self) -> String {
        self.spawn().fails()
    }

    /// Runs it with `--json`, expects success, and returns the one value that it prints.
    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.arg("--json").succeeds();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("not one JSON value ({error}): {text}"))
    }
}

/// A running program. Dropping this kills it.
#[derive(Debug)]
pub struct Process {
    child: RefCell<Child>,
    line: String,
    log: PathBuf,
}

impl Process {
    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.borrow().id()
    }

    /// What it has written to standard output so far.
    pub fn stdout(&self) -> String {
        read_lossy(&self.log.with_extension("out"))
    }

    /// What it has written to standard error so far.
    pub fn stderr(&self) -> String {
        read_lossy(&self.log.with_extension("err"))
    }

    /// Whether it has yet to exit.
    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    /// Does what Ctrl-C does in a terminal.
    pub fn interrupt(&self) {
        kill_process_group(Pid::from_child(&self.child.borrow()), Signal::INT).expect("a process group to interrupt");
    }

    /// Waits for exit status 0, and returns its standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        let code = self.exit_code();
        assert_eq!(code, Some(0), "`{}` failed: {}", self.line, self.stderr());
        self.stdout()
    }

    /// Waits for it to refuse, and returns its standard error. A panic or a signal is no refusal.
    #[track_caller]
    pub fn fails(self) -> String {
        let (code, message) = (self.exit_code(), self.stderr());
        let refused = code.is_some_and(|code| code != 0) && !message.is_empty() && !message.contains("panicked");
        assert!(refused, "`{}` should refuse, but ended with {code:?}: {}{message}", self.line, self.stdout());
        message
    }

    #[track_caller]
    fn exit_code(&self) -> Option<i32> {
        wait_for(&format!("`{}` exits", self.line), || self.exit_status(), Option::is_some)?.code()
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.child.borrow_mut().try_wait().expect("a child's status")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has gone already.
        let _ = self.child.get_mut().kill();
        let _ = self.child.get_mut().wait();
    }
}

/// The largest that a process's resident set has been, on Linux; `None` once it has exited.
pub fn peak_mib(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

pub(crate) fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
