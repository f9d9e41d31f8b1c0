//! Installs a topology's `requirements.txt` into a virtual environment, once for each node and content.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ring::digest::{Context as Digest, SHA256};
use walkdir::WalkDir;

use super::family::Family;
use super::launch::{Surroundings, explain};

pub(super) const REQUIREMENTS: &str = "requirements.txt";
/// Within a virtual environment.
pub(super) const INTERPRETER: &str = "bin/python";
/// Written last. Scripts name their environment's path, so it cannot be built elsewhere and then moved.
const COMPLETE: &str = "gale-complete-v1";
const STEP_LIMIT: Duration = Duration::from_secs(30 * 60);
const SHOWN_BYTES: u64 = 3000;

#[derive(Debug, thiserror::Error)]
pub(super) enum InstallError {
    #[error("{0}")]
    Start(String),
    #[error("`{step}` ended with {status}:\n{output}")]
    Failed { step: &'static str, status: std::process::ExitStatus, output: String },
    #[error("`{0}` took more than {minutes} minutes", minutes = STEP_LIMIT.as_secs() / 60)]
    TooSlow(&'static str),
    #[error("{}: {error}", path.display())]
    File { path: PathBuf, error: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
}

type Result<T> = std::result::Result<T, InstallError>;

fn at(path: &Path) -> impl FnOnce(io::Error) -> InstallError {
    move |error| InstallError::File { path: path.to_owned(), error }
}

/// Whether a program is called `python`, `python3.12` or the like.
pub(super) fn is_interpreter(program: &str) -> bool {
    let version = program.rsplit('/').next().and_then(|name| name.strip_prefix("python"));
    version.is_some_and(|version| version.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'))
}

/// The folder of a complete environment for these requirements, made with the command's own `interpreter`.
pub(super) fn environment(surroundings: &Surroundings, interpreter: Option<&str>, cache: &Path) -> Result<PathBuf> {
    // Many systems have no plain `python`, but every virtual environment has.
    let python = interpreter.filter(|name| *name != "python").unwrap_or("python3");
    let mut identify = surroundings.command(python);
    let identity = run("python -c", identify.args(["-I", "-S", "-c", "import sys; print(sys.prefix, sys.version)"]))?;
    let wheels = wheels(&surroundings.folder);
    let name = fingerprint(&surroundings.folder, &identity, &wheels)?;

    let parent = std::path::absolute(cache.join("python"))?;
    fs::create_dir_all(&parent).map_err(at(&parent))?;
    let (folder, lock_path) = (parent.join(&name), parent.join(format!("{name}.lock")));
    let lock = File::options().read(true).append(true).create(true).open(&lock_path).map_err(at(&lock_path))?;
    lock.lock().map_err(at(&lock_path))?;
    if !folder.join(COMPLETE).exists() || !folder.join(INTERPRETER).exists() {
        tracing::info!("installing {REQUIREMENTS} into {}", folder.display());
        install(surroundings, python, &folder, &wheels, &lock).inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
    }
    Ok(folder)
}

fn install(surroundings: &Surroundings, python: &str, folder: &Path, wheels: &[PathBuf], lock: &File) -> Result<()> {
    // Each step shares the lock, so that one which outlives a killed worker by a moment still holds it.
    let step = |program: &Path| {
        let mut command = surroundings.command(program);
        command.stdin(lock.try_clone()?).arg("-I");
        io::Result::Ok(command)
    };
    run("python -m venv", step(python.as_ref())?.args(["-m", "venv", "--clear"]).arg(folder))?;

    let wheel_folders: BTreeSet<_> = wheels.iter().filter_map(|wheel| wheel.parent()).collect();
    let pip = |flags: &[&str]| {
        let mut command = step(&folder.join(INTERPRETER))?;
        command.args(["-m", "pip", "install", "--no-input", "--disable-pip-version-check", "-r", REQUIREMENTS]);
        for wheel_folder in &wheel_folders {
            command.arg("--find-links").arg(wheel_folder);
        }
        run("pip install", command.args(flags))
    };
    // Without a network, asking the index would cost minutes of retries.
    if wheels.is_empty() || pip(&["--no-index"]).is_err() {
        pip(&[])?;
    }
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(lock).map_err(io::Error::from)?;
    File::create(folder.join(COMPLETE)).map(drop).map_err(at(folder))
}

/// Runs a step, and returns the end of its output.
fn run(step: &'static str, command: &mut Command) -> Result<String> {
    let mut log = tempfile::tempfile()?;
    command.stdout(log.try_clone()?).stderr(log.try_clone()?);
    let mut family =
        Family::start(command).map_err(|error| InstallError::Start(explain(command.get_program(), &error)))?;
    let status = family.exit_within(STEP_LIMIT).ok_or(InstallError::TooSlow(step))?;
    drop(family);
    let mut end = Vec::new();
    log.seek(io::SeekFrom::Start(log.metadata()?.len().saturating_sub(SHOWN_BYTES)))?;
    log.read_to_end(&mut end)?;
    let output = String::from_utf8_lossy(&end).trim().to_owned();
    if status.success() { Ok(output) } else { Err(InstallError::Failed { step, status, output }) }
}

/// The files in a folder or below it, sorted, without those that running or building Python code leaves there.
fn files_under(path: &Path, depth: usize) -> impl Iterator<Item = PathBuf> + use<> {
    let is_source = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !(name.starts_with('.') || name.ends_with(".egg-info") || name == "__pycache__" || name == "build")
    };
    let entries = WalkDir::new(path).max_depth(depth).sort_by_file_name().into_iter().filter_entry(is_source);
    entries.flatten().map(walkdir::DirEntry::into_path).filter(|path| path.is_file())
}

/// The wheels beside the requirements, or in a folder there.
fn wheels(folder: &Path) -> Vec<PathBuf> {
    files_under(folder, 2).filter(|path| path.extension().is_some_and(|end| end == "whl")).collect()
}

/// A name for the interpreter, the requirements, the bundled wheels, and whatever files the requirements name.
fn fingerprint(folder: &Path, identity: &str, wheels: &[PathBuf]) -> Result<String> {
    let mut digest = Digest::new(&SHA256);
    digest.update(identity.as_bytes());
    let folder = folder.canonicalize().map_err(at(folder))?;
    let mut files: BTreeSet<_> = wheels.iter().map(|wheel| wheel.canonicalize()).collect::<io::Result<_>>()?;
    let mut lists = vec![folder.join(REQUIREMENTS)];
    files.extend(lists.clone());
    while let Some(list) = lists.pop() {
        let text = fs::read(&list).map_err(at(&list))?;
        let text = String::from_utf8_lossy(&text);
        let lines = text.lines().filter_map(|line| line.split('#').next());
        for word in lines.flat_map(|line| line.split([' ', '\t', '=', '[', '\u{feff}'])).filter(|word| !word.is_empty())
        {
            if matches!(word, "-e" | "--editable") {
                // Such an install goes on pointing at this very folder.
                digest.update(folder.as_os_str().as_encoded_bytes());
            }
            let named = list.with_file_name(word).canonicalize().ok().filter(|named| named.starts_with(&folder));
            for file in named.iter().flat_map(|named| files_under(named, usize::MAX)) {
                if files.insert(file.clone()) && named.as_ref() == Some(&file) && word.ends_with(".txt") {
                    lists.push(file);
                }
            }
        }
    }
    for file in files {
        let name = file.strip_prefix(&folder).unwrap_or(&file).as_os_str().as_encoded_bytes();
        digest.update(ring::digest::digest(&SHA256, name).as_ref());
        digest.update(digest_of(&file).map_err(at(&file))?.as_ref());
    }
    Ok(hex::encode(&digest.finish().as_ref()[..16]))
}

fn digest_of(path: &Path) -> io::Result<ring::digest::Digest> {
    let (mut file, mut digest, mut chunk) = (File::open(path)?, Digest::new(&SHA256), vec![0; 64 << 10]);
    loop {
        match file.read(&mut chunk)? {
            0 => return Ok(digest.finish()),
            length => digest.update(&chunk[..length]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name_after(changes: &[(&str, &str)]) -> String {
        let folder = tempfile::tempdir().unwrap();
        let usual = [(REQUIREMENTS, "-r more.txt # bolt.py\r\n"), ("more.txt", "./own\n-r more.txt"), ("own/a.py", "")];
        for (name, text) in usual.iter().chain(changes) {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        fingerprint(folder.path(), "3.12", &wheels(folder.path())).unwrap()
    }

    #[test]
    fn an_environment_is_named_by_what_is_installed_in_it() {
        let usual = name_after(&[]);
        assert_eq!(usual, name_after(&[("bolt.py", "new"), ("own/__pycache__/a.pyc", "")]));
        for change in [(REQUIREMENTS, "six"), ("more.txt", "six"), ("own/a.py", "new"), ("wheels/a.whl", "")] {
            assert_ne!(usual, name_after(&[change]), "{change:?}");
        }
    }
}
