//! Reads and checks what the user names as a topology: a file, or an author's binary.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gale_connectors::BUILT_INS;
use gale_node::server::{BinaryError, Unfit, describe_binary};
use gale_topology::{CheckOptions, Checked, Config, limits};

use super::arguments::{Reading, Settings};
use super::error::{Error, Result};
use super::runtime;

/// How ELF and Mach-O programs begin.
const PROGRAM_MAGIC: [&[u8]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

/// A topology that is ready to run or to send.
pub struct Source {
    pub code: Code,
    /// What validation made of it. Only a node can check a binary that is built for another platform than this one.
    pub checked: Option<Checked>,
    /// The folder where its relative paths start.
    pub root: PathBuf,
    /// What a node must apply over its own config to arrive at `checked`.
    pub settings: Config,
}

pub enum Code {
    /// A topology file's text, with its includes and filters applied.
    Text(String),
    Binary {
        path: PathBuf,
        arguments: Vec<String>,
    },
}

/// What a file turned out to hold.
pub enum Contents {
    Text(String),
    Program,
}

impl Source {
    pub fn load(file: &Path, reading: &Reading, arguments: &[String]) -> Result<Self> {
        let options = check_options(file, reading)?;
        match read(file)? {
            Contents::Program if reading.filter.is_some() || reading.env_filter => {
                Err(Error::Usage("--filter and --env-filter are for topology files, and this is a binary".into()))
            }
            Contents::Program => Self::of_binary(file, arguments, &options),
            Contents::Text(_) if !arguments.is_empty() => {
                Err(Error::Usage("arguments after `--` are for a Rust topology binary, and this is a file".into()))
            }
            Contents::Text(text) => {
                let checked = check(file, &text, &options)?;
                let text = gale_topology::flatten(&text, &options).map_err(Error::invalid(file))?;
                // A key of --config has the value that won, which may be the file's own.
                let mut settings = checked.topology.config.clone();
                settings.retain(|key, _| options.defaults.contains_key(key));
                settings.extend(options.overrides);
                Ok(Self { code: Code::Text(text), checked: Some(checked), root: folder_of(file)?, settings })
            }
        }
    }

    fn of_binary(file: &Path, arguments: &[String], options: &CheckOptions) -> Result<Self> {
        let path = std::path::absolute(file).map_err(Error::file("find", file))?;
        let mut settings = options.overrides.clone();
        let mut checked = describe(&path, arguments, &settings)?;
        if !options.defaults.is_empty() {
            let unknown = || Error::Usage("--config needs a binary that runs on this machine; use -c instead".into());
            let own = checked.ok_or_else(unknown)?.topology.config;
            let mut unset = options.defaults.clone();
            unset.retain(|key, _| !own.contains_key(key) && !settings.contains_key(key));
            settings.extend(unset);
            checked = describe(&path, arguments, &settings)?;
        }
        let root = std::env::current_dir().map_err(Error::system("find the working folder"))?;
        Ok(Self { code: Code::Binary { path, arguments: arguments.into() }, checked, root, settings })
    }

    /// The `resources/` folder that travels with it, if there is one.
    pub fn resources(&self) -> Option<PathBuf> {
        let beside_binary = match &self.code {
            Code::Binary { path, .. } => path.parent(),
            Code::Text(_) => None,
        };
        let folders = beside_binary.into_iter().chain([self.root.as_path()]);
        folders.map(|folder| folder.join("resources")).find(|resources| resources.is_dir())
    }
}

/// What the binary says of itself, or `None` if it is for another platform, which may be the cluster's.
fn describe(binary: &Path, arguments: &[String], settings: &Config) -> Result<Option<Checked>> {
    match runtime()?.block_on(describe_binary(binary, arguments, settings)) {
        Ok(checked) => Ok(Some(checked)),
        Err(BinaryError::Unfit(Unfit::Platform { .. })) => Ok(None),
        Err(error) => Err(Error::Usage(format!("{}: {error}", binary.display()))),
    }
}

/// Reads the file once, since it may be a pipe.
pub fn read(file: &Path) -> Result<Contents> {
    let mut bytes = Vec::new();
    let opened = File::open(file).map(|file| file.take(limits::FILE_BYTES as u64 + 1));
    opened.and_then(|mut start| start.read_to_end(&mut bytes)).map_err(Error::file("read", file))?;
    if PROGRAM_MAGIC.iter().any(|magic| bytes.starts_with(magic)) {
        return Ok(Contents::Program);
    }
    let text = String::from_utf8(bytes).ok().filter(|text| text.len() <= limits::FILE_BYTES);
    text.map(Contents::Text).ok_or_else(|| {
        let (name, limit) = (file.display(), limits::FILE_BYTES / 1024);
        Error::Usage(format!(
            "{name} is neither a topology file (YAML or JSON, in UTF-8, of up to {limit} KiB) nor a Rust topology binary"
        ))
    })
}

pub fn check(file: &Path, text: &str, options: &CheckOptions) -> Result<Checked> {
    gale_topology::check_file(text, options, &BUILT_INS).map_err(Error::invalid(file))
}

pub fn check_options(file: &Path, reading: &Reading) -> Result<CheckOptions> {
    let (defaults, overrides) = read_settings(&reading.settings)?;
    let properties = reading.filter.as_deref().map(|file| fs::read_to_string(file).map_err(Error::file("read", file)));
    let variables = std::env::vars_os().filter(|_| reading.env_filter);
    let folder = folder_of(file)?;
    // Flux looks in the working folder, and Gale's other relative paths start at the file.
    let read_include = move |include: &str| match fs::read_to_string(folder.join(include)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => fs::read_to_string(include),
        found => found,
    };
    Ok(CheckOptions {
        defaults,
        overrides,
        properties: properties.transpose()?,
        environment: variables
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect(),
        read_include: Some(Box::new(read_include)),
    })
}

/// The keys of `--config`, and those of `-c`.
pub fn read_settings(settings: &Settings) -> Result<(Config, Config)> {
    let read = |file: &Path| {
        let text = fs::read_to_string(file).map_err(Error::file("read", file))?;
        gale_topology::parse_config(&text).map_err(Error::invalid(file))
    };
    let defaults = settings.config.as_deref().map(read).transpose()?.unwrap_or_default();
    Ok((defaults, settings.overrides.iter().cloned().collect()))
}

pub fn folder_of(file: &Path) -> Result<PathBuf> {
    let mut path = std::path::absolute(file).map_err(Error::file("find", file))?;
    path.pop();
    Ok(path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_is_sent_the_settings_that_won_and_the_included_text() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name)
        };
        write("spout.yaml", "spouts: [{ id: included, type: file, options: { path: in.txt } }]");
        let file = write("job.yaml", "name: job\nconfig: { a: file, b: file }\nincludes: [{ file: spout.yaml }]");
        let config = Some(write("storm.yaml", "{ a: default, b: default, c: default }"));
        let settings = Settings { overrides: vec![("b".into(), "flag".into())], config };

        let source = Source::load(&file, &Reading { settings, ..Reading::default() }, &[]).unwrap();
        assert_eq!(json!(source.settings), json!({ "a": "file", "b": "flag", "c": "default" }));
        assert!(matches!(source.code, Code::Text(text) if text.contains("included")));
    }
}
