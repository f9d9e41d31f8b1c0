//! A PostgreSQL server with its default settings, and TLS.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::Value;

use super::{PASSWORD, make_certificates};
use crate::{Invocation, Port, Process, Sandbox, wait_for};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// A server whose superuser is `gale`, with [`PASSWORD`].
pub struct Postgres {
    /// Takes clients with or without TLS.
    pub port: Port,
    /// The authority of its certificate.
    pub ca: PathBuf,
    process: Option<Process>,
    sandbox: Sandbox,
}

/// Debian keeps the server's programs off the `PATH`.
fn find(program: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let whole = versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists());
    whole.max().unwrap_or_default().join(program)
}

impl Postgres {
    /// Starts one, and waits until it serves.
    #[track_caller]
    pub fn start() -> Self {
        let sandbox = Sandbox::new("postgres");
        let (ca, folder) = (make_certificates(&sandbox), sandbox.path(""));
        sandbox.write("password", PASSWORD);
        if geteuid().is_root() {
            let root = folder.parent().expect("a sandbox");
            fs::set_permissions(root, Permissions::from_mode(0o755)).expect("an open sandbox");
            for name in ["", "password", "server.key", "server.pem"] {
                chown(sandbox.path(name), Some(NOBODY), Some(NOBODY)).expect("a new owner");
            }
        }
        let mut postgres = Self { port: Port::reserve(), ca, process: None, sandbox };
        let init = "--pgdata=data --username=gale --pwfile=password --auth=scram-sha-256 --no-locale -EUTF8 --no-sync";
        postgres.unprivileged(&find("initdb")).args(init.split(' ')).succeeds();
        postgres.restart();
        postgres
    }

    /// Its URL, with the password.
    pub fn url(&self) -> String {
        let password: String = PASSWORD.bytes().map(|byte| format!("%{byte:02X}")).collect();
        format!("postgres://gale:{password}@{}/postgres", self.port)
    }

    /// Ends it as a crash would: nothing is saved, and its next start recovers from the log.
    pub fn kill(&mut self) {
        if let Some(process) = self.process.take().filter(Process::is_running) {
            // Unlike SIGKILL, this also ends its children and frees its shared memory.
            Pid::from_raw(process.pid().cast_signed()).map(|pid| kill_process(pid, Signal::QUIT));
            wait_for("PostgreSQL exits", || process.is_running(), |is_running| !is_running);
        }
    }

    /// Starts it on the same port and data, killing it first if need be, and waits until it serves.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        let flags = format!(
            "-D data -h 127.0.0.1 -p {} --unix_socket_directories= --ssl=on \
             --ssl_cert_file=../server.pem --ssl_key_file=../server.key",
            self.port.number()
        );
        let process = self.process.insert(self.unprivileged(&find("postgres")).args(flags.split(' ')).spawn());
        let is_ready = |log: &String| log.contains("ready to accept connections") || !process.is_running();
        let log = wait_for("PostgreSQL serves", || process.stderr(), is_ready);
        assert!(process.is_running(), "PostgreSQL has exited: {log}");
    }

    /// Runs statements, and returns what they print.
    #[track_caller]
    pub fn execute(&self, sql: &str) -> String {
        let psql = self.sandbox.program(find("psql")).args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]);
        psql.env("PGTZ", "UTC").env("PGCLIENTENCODING", "UTF8").args(["--command", sql, &self.url()]).succeeds()
    }

    /// A query's rows, as a JSON array of objects.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Value {
        let json = self.execute(&format!("SELECT coalesce(json_agg(found), '[]') FROM ({query}) AS found"));
        serde_json::from_str(&json).expect("JSON")
    }

    /// Another user's process may be hidden from the sandbox, so it ends with the thread that started it.
    fn unprivileged(&self, program: &Path) -> Invocation {
        if !geteuid().is_root() {
            return self.sandbox.program(program);
        }
        let flags = format!("--reuid={NOBODY} --regid={NOBODY} --clear-groups --pdeathsig=QUIT");
        self.sandbox.program("setpriv").args(flags.split(' ')).arg(program)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
    }
}
