//! Where a task leaves its figures and errors for the worker to read.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant, SystemTime};

use gale_wire::report::{InputCounts, OutputCounts, TaskError, TaskReport, Uptake};
use parking_lot::Mutex;

use crate::api::context::Seat;
use crate::api::metrics::Registry;
use crate::api::waiting::Waits;
use crate::control::Control;
use crate::requests::{Calls, Questions};

const KEPT_ERRORS: usize = 5;
const LONGEST_ERROR: usize = 4096;
/// At most this many errors are logged in each period; the counts stay exact.
const LOGGED_ERRORS: (u32, Duration) = (10, Duration::from_secs(10));

pub(crate) struct Monitor {
    pub metrics: Registry,
    pub report: Mutex<TaskReport>,
    /// The epoch in which the task has ended, if it has.
    pub ended: Mutex<Option<u64>>,
    pub component: String,
    pub calls: Calls,
    pub questions: Questions,
    /// The settings that its instance knows, which may have outlived an attempt.
    pub told: Mutex<Arc<Seat>>,
    pub uptake: Mutex<Uptake>,
    pub waits: Waits,
    /// The figures in the checkpoint that this attempt started from.
    baseline: Mutex<Option<TaskReport>>,
    committed: AtomicU64,
    memory: AtomicUsize,
    /// The report of a task that has done nothing.
    blank: TaskReport,
    logged: Mutex<(u32, Instant)>,
}

impl Monitor {
    pub fn new(seat: &Arc<Seat>, task: gale_topology::TaskId) -> Self {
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
            calls: Calls::default(),
            questions: Questions::default(),
            told: Mutex::new(Arc::clone(seat)),
            uptake: Mutex::default(),
            waits: Waits::default(),
            report: Mutex::new(report.clone()),
            blank: report,
            baseline: Mutex::new(None),
            committed: AtomicU64::new(0),
            memory: AtomicUsize::new(0),
            ended: Mutex::new(None),
            component: seat.component.id.clone(),
            logged: Mutex::new((0, Instant::now())),
        }
    }

    /// Errors and metrics outlive an attempt; the counts go back to `baseline`.
    pub fn start_attempt(&self, baseline: Option<TaskReport>) {
        let mut report = self.report.lock();
        *report = TaskReport { errors: std::mem::take(&mut report.errors), ..self.blank.clone() };
        drop(report);
        (*self.baseline.lock(), *self.ended.lock()) = (baseline, None);
        self.committed.store(0, SeqCst);
    }

    /// The counts alone.
    pub fn figures(&self) -> TaskReport {
        let mut figures = TaskReport { errors: Vec::new(), ..self.report.lock().clone() };
        if let Some(baseline) = &*self.baseline.lock() {
            figures.counts += baseline.counts;
            for (input, before) in figures.inputs.iter_mut().zip(&baseline.inputs) {
                input.executed += before.executed;
                input.acked += before.acked;
                input.failed += before.failed;
            }
            for (output, before) in figures.outputs.iter_mut().zip(&baseline.outputs) {
                output.emitted += before.emitted;
                output.transferred += before.transferred;
            }
        }
        figures
    }

    pub fn read(&self) -> TaskReport {
        let errors = self.report.lock().errors.clone();
        TaskReport { metrics: self.metrics.read(), errors, ..self.figures() }
    }

    /// The latest checkpoint whose output the task has committed.
    pub fn committed(&self) -> u64 {
        self.committed.load(SeqCst)
    }

    pub fn set_committed(&self, checkpoint: u64, control: &Control) {
        if self.committed.swap(checkpoint, SeqCst) != checkpoint {
            control.news.ring();
        }
    }

    /// Roughly the bytes that its managed state takes.
    pub fn memory(&self) -> usize {
        self.memory.load(Relaxed)
    }

    pub fn set_memory(&self, bytes: usize) {
        self.memory.store(bytes, Relaxed);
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
    let message = crate::hide_secrets(message);
    if message.len() <= LONGEST_ERROR {
        return message;
    }
    let head = message.floor_char_boundary(LONGEST_ERROR / 2);
    let tail = message.ceil_char_boundary(message.len() - LONGEST_ERROR / 2);
    format!("{} … {}", &message[..head], &message[tail..])
}
