//! Where a child runs, and with what environment.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use gale_dataplane::{Context, Result};

use super::{broken, python};

/// What a task runs.
pub(super) struct Program {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// A folder and a whole environment.
pub(super) struct Surroundings {
    pub folder: PathBuf,
    variables: BTreeMap<OsString, OsString>,
}

impl Surroundings {
    fn of(context: &Context) -> Result<Self> {
        let resources = context.path("resources");
        let folder = std::path::absolute(if resources.is_dir() { resources } else { context.path(".") })?;
        let mut variables: BTreeMap<_, _> =
            env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"GALE_")).collect();
        // Otherwise what Python prints would stay in its buffer, and be lost in a crash.
        variables.insert("PYTHONUNBUFFERED".into(), "1".into());
        variables.extend(context.settings().environment.iter().map(|(name, value)| (name.into(), value.into())));
        Ok(Self { folder, variables })
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear().envs(&self.variables);
        command
    }

    /// Does what a virtual environment's `activate` script does.
    fn activate(&mut self, environment: &Path) {
        let mut path = environment.join("bin").into_os_string();
        path.push(":");
        path.push(self.variables.get(OsStr::new("PATH")).map_or(OsStr::new("/usr/bin:/bin"), OsString::as_os_str));
        self.variables.insert("PATH".into(), path);
        self.variables.insert("VIRTUAL_ENV".into(), environment.into());
        self.variables.remove(OsStr::new("PYTHONHOME"));
    }
}

/// The command that starts a task's child. It first installs the topology's Python requirements if need be.
pub(super) fn command(Program { argv, env }: &Program, context: &Context) -> Result<Command> {
    let (program, arguments) = argv.split_first().ok_or_else(|| broken("its command is empty"))?;
    let mut surroundings = Surroundings::of(context)?;
    surroundings.variables.extend(env.iter().map(|(name, value)| (name.into(), value.into())));
    let mut path = PathBuf::from(program);
    if surroundings.folder.join(python::REQUIREMENTS).is_file() {
        let interpreter = python::is_interpreter(program).then_some(program.as_str());
        let environment = python::environment(&surroundings, interpreter, context.cache_folder())
            .map_err(|error| broken(format!("{} could not be installed: {error}", python::REQUIREMENTS)))?;
        surroundings.activate(&environment);
        if interpreter.is_some() {
            path = environment.join(python::INTERPRETER);
        }
    }
    let mut command = surroundings.command(path);
    command.args(arguments);
    Ok(command)
}

/// Why a program did not start, with what to do about it.
pub(super) fn explain(program: &OsStr, error: &std::io::Error) -> String {
    let advice = match error.kind() {
        std::io::ErrorKind::NotFound => "; install it on this node, or set PATH in topology.environment",
        std::io::ErrorKind::PermissionDenied => "; make it executable, or put its interpreter before it",
        _ => "",
    };
    format!("`{}` cannot be started: {error}{advice}", program.display())
}
