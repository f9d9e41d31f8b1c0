//! Where a task leaves its figures and errors for the worker to read.

use std::time::{Duration, Instant, SystemTime};

use gale_wire::report::{InputCounts, OutputCounts, TaskError, TaskReport};
use parking_lot::Mutex;

use crate::api::context::Seat;
use crate::api::metrics::Registry;

const KEPT_ERRORS: usize = 5;
const LONGEST_ERROR: usize = 4096;
/// At most this many errors are logged in each period; the counts stay exact.
const LOGGED_ERRORS: (u32, Duration) = (10, Duration::from_secs(10));

pub(crate) struct Monitor {
    pub metrics: Registry,
    pub report: Mutex<TaskReport>,
    /// The epoch in which the task has ended, if it has.
    pub ended: Mutex<Option<u64>>,
    component: String,
    logged: Mutex<(u32, Instant)>,
}

impl Monitor {
    pub fn new(seat: &Seat, task: gale_topology::TaskId) -> Self {
        let inputs = seat.inputs.iter().map(|input| InputCounts {
            component: input.component.clone(),
            stream: input.stream.clone(),
            ..InputCounts::default()
        });
        let streams = seat.component.streams.iter();
        let outputs = streams.map(|stream| OutputCounts { stream: stream.name.clone(), ..OutputCounts::default() });
        let report = TaskReport { task, inputs: inputs.collect(), outputs: outputs.collect(), ..TaskReport::default() };
        Self {
            metrics: Registry::default(),
            report: Mutex::new(report),
            ended: Mutex::new(None),
            component: seat.component.id.clone(),
            logged: Mutex::new((0, Instant::now())),
        }
    }

    pub fn read(&self) -> TaskReport {
        TaskReport { metrics: self.metrics.read(), ..self.report.lock().clone() }
    }

    pub fn record_error(&self, message: &str) {
        let at_millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let message = shortened(message);
        let task = self.report.lock().task;
        if self.may_log() {
            tracing::error!(parent: None, component = self.component, task, "{message}");
        }
        let errors = &mut self.report.lock().errors;
        errors.retain(|error| error.message != message);
        if errors.len() == KEPT_ERRORS {
            errors.remove(0);
        }
        errors.push(TaskError { at_millis, message });
    }

    fn may_log(&self) -> bool {
        let (count, since) = &mut *self.logged.lock();
        if since.elapsed() > LOGGED_ERRORS.1 {
            (*count, *since) = (0, Instant::now());
        }
        *count = count.saturating_add(1);
        *count <= LOGGED_ERRORS.0
    }
}

/// Keeps both ends of a long message: a traceback's cause comes last.
pub(crate) fn shortened(message: &str) -> String {
    if message.len() <= LONGEST_ERROR {
        return message.to_owned();
    }
    let head = message.floor_char_boundary(LONGEST_ERROR / 2);
    let tail = message.ceil_char_boundary(message.len() - LONGEST_ERROR / 2);
    format!("{} … {}", &message[..head], &message[tail..])
}
