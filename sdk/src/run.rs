//! The three parts that a topology's binary plays: running locally, describing itself, and being a worker.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Instant;

use gale_topology::{Checked, Config};
use gale_wire::binary::{DESCRIBE_VARIABLE, MARKER_PREFIX, SETTINGS_VARIABLE};
use gale_wire::frame::PROTOCOL_VERSION;
use gale_wire::worker::WORKER_VARIABLE;

use crate::{Counts, Figures, Problems, RunError, Topology};

const VERSION_DIGITS: usize = 4;

/// What a node looks for in a binary. It is put together here, so that only binaries that call
/// [`Topology::run`] hold the whole of it.
static MARKER: [u8; MARKER_PREFIX.len() + VERSION_DIGITS] = {
    let mut marker = [0; MARKER_PREFIX.len() + VERSION_DIGITS];
    let (prefix, digits) = marker.split_at_mut(MARKER_PREFIX.len());
    prefix.copy_from_slice(MARKER_PREFIX.as_bytes());
    let (mut place, mut rest) = (VERSION_DIGITS, PROTOCOL_VERSION);
    while place > 0 {
        place -= 1;
        digits[place] = b'0' + (rest % 10) as u8;
        rest /= 10;
    }
    marker
};

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{SETTINGS_VARIABLE} must be a JSON object: {0}")]
    Settings(serde_json::Error),
    #[error("the topology's description cannot be written: {0}")]
    Description(std::io::Error),
    #[error(transparent)]
    Invalid(#[from] Problems),
    #[error(transparent)]
    Run(#[from] RunError),
}

impl Topology {
    /// Runs it. Return the result from `main`.
    ///
    /// Started by hand, the binary runs the whole topology until its input ends or Ctrl-C drains it. Given to
    /// `gale submit`, it is run once to describe the topology, and then as each of its workers. So `main` must build
    /// the same topology whenever it has the same arguments, and leave other work to `open` and `prepare`.
    ///
    /// Call it before starting threads of your own, since it changes the environment.
    ///
    /// ```
    /// fn main() -> std::process::ExitCode {
    ///     let mut topology = gale::Topology::new("hello");
    ///     topology.spout_iter("names", [["world"]]).emits(["name"]);
    ///     topology.builtin_bolt("print", "print", gale::json!({})).shuffle_grouping("names");
    ///     topology.run()
    /// }
    /// ```
    #[must_use = "return it from `main`"]
    pub fn run(mut self) -> ExitCode {
        // Nothing reads the marker, so this is what keeps it in an optimised binary.
        std::hint::black_box(&MARKER);
        if take_variable(WORKER_VARIABLE).is_some() {
            return gale_dataplane::run_worker(self.into_factory());
        }
        self.draft.arguments = std::env::args_os().skip(1).map(|text| text.to_string_lossy().into_owned()).collect();
        let checked = settings().and_then(|settings| Ok(self.checked(settings)?));
        let outcome = match take_variable(DESCRIBE_VARIABLE) {
            Some(file) => describe(checked, file),
            None => checked.and_then(|checked| self.run_here(checked)),
        };
        outcome.inspect_err(|failure| eprintln!("error: {failure}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
    }

    fn run_here(self, Checked { topology, notes }: Checked) -> Result<(), Failure> {
        gale_dataplane::init_logging();
        tracing::info!("running {}, {}", topology.name, topology.guarantee);
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        let start = Instant::now();
        let reports = gale_dataplane::run_local(topology.clone(), self.into_factory(), ".".into(), None, |_| ())?;
        tracing::info!("{} ended after {:.2} s", topology.name, start.elapsed().as_secs_f64());
        for component in &topology.components {
            let Counts { executed, emitted, acked, failed, .. } =
                Figures::of(&component.id, &topology, &reports).counts;
            tracing::info!(executed, emitted, acked, failed, "{}", component.id);
        }
        Ok(())
    }
}

fn settings() -> Result<Config, Failure> {
    let text = take_variable(SETTINGS_VARIABLE).unwrap_or_else(|| "{}".into());
    serde_json::from_slice(text.as_encoded_bytes()).map_err(Failure::Settings)
}

fn describe(checked: Result<Checked, Failure>, file: OsString) -> Result<(), Failure> {
    let description = serde_json::to_vec(&checked.map_err(|failure| failure.to_string()));
    description.map_err(Into::into).and_then(|json| std::fs::write(file, json)).map_err(Failure::Description)
}

/// Reads a variable that is meant for this process alone. A child that inherited it would take itself for a worker.
#[allow(unsafe_code)]
fn take_variable(name: &str) -> Option<OsString> {
    let value = std::env::var_os(name)?;
    // SAFETY: Gale has started no thread yet, and `run` asks the same of its caller. A thread that exists anyway is
    // kept out by the standard library's lock, unless it reads the environment through C.
    unsafe { std::env::remove_var(name) };
    Some(value)
}
