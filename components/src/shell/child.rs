//! One child process: its start, its pipes, its signs of life, and its end.

use std::io;
use std::os::fd::AsFd;
use std::process::{ChildStdin, ChildStdout, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use gale_dataplane::{Context, Error, Result};
use rustix::event::{PollFd, PollFlags};
use rustix::io::ioctl_fionbio;

use super::family::Family;
use super::frames::{Frames, MAX_FRAME_BYTES};
use super::last_words::LastWords;
use super::message::Message;
use super::requests::Requests;
use super::watcher::{self, PULSE, Watcher};
use super::{broken, launch, records};

/// Imports and set-up come before the handshake's reply, so it may take this many time-outs.
const HANDSHAKE_TIMEOUTS: u32 = 4;
/// How long a child has to exit once its input is closed, and again after SIGTERM.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// Inputs are held back long before this. Only task ids that are never read can reach it.
const MOST_UNWRITTEN: usize = 4 * MAX_FRAME_BYTES;

pub(super) struct Child {
    pub requests: Requests,
    pub context: Context,
    /// Its command, for messages.
    name: String,
    family: Family,
    /// `None` once closed.
    stdin: Option<ChildStdin>,
    stdout: ChildStdout,
    frames: Frames,
    last_words: LastWords,
    /// How long it has been listened to in vain, and when that was last counted.
    silence: Duration,
    counted_at: Instant,
    checked_at: Instant,
}

/// How a read went.
pub(super) struct Heard {
    pub bytes: usize,
    pub frames: usize,
}

impl Child {
    /// Starts the child, and waits for its reply to the handshake.
    pub fn start(program: &launch::Program, context: &Context) -> Result<Self> {
        let mut command = launch::command(program, context)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut family =
            Family::start(&mut command).map_err(|error| broken(launch::explain(command.get_program(), &error)))?;
        let head = family.head();
        let ((stdin, stdout), stderr) = (head.stdin.take().zip(head.stdout.take()).zip(head.stderr.take()))
            .ok_or_else(|| broken("the child has no pipes"))?;
        ioctl_fionbio(&stdin, true)?;
        ioctl_fionbio(&stdout, true)?;
        let mut child = Self {
            requests: Requests::default(),
            context: context.clone(),
            name: program.argv.join(" "),
            family,
            stdin: Some(stdin),
            stdout,
            frames: Frames::default(),
            last_words: LastWords::listen(stderr)?,
            silence: Duration::ZERO,
            counted_at: Instant::now(),
            checked_at: Instant::now(),
        };
        child.requests.handshake(context, child.family.scratch());
        // What it sends after its reply is for the spout or bolt, so frames are taken one at a time.
        loop {
            child.send();
            child.wait(PULSE);
            let bytes = child.read()?;
            while let Some(piece) = child.frames.next() {
                match records::hear(piece, context, &child.last_words) {
                    Ok(Some(message)) if message.command().is_empty() => return Ok(child),
                    Ok(_) => {}
                    Err(cause) => return Err(child.fault(&cause.to_string())),
                }
            }
            child.check(&Heard { bytes, frames: 0 }, Some(("the handshake", HANDSHAKE_TIMEOUTS)))?;
        }
    }

    /// Watchers for when its output can be read, and for when its input can be written.
    pub fn watchers(&self) -> io::Result<(Watcher, Watcher)> {
        let stdin = self.stdin.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        let readable = Watcher::start(self.stdout.as_fd(), PollFlags::IN, self.context.waker())?;
        Ok((readable, Watcher::start(stdin.as_fd(), PollFlags::OUT, self.context.waker())?))
    }

    /// Writes as many requests as fit in its pipe.
    pub fn send(&mut self) {
        if let Some(stdin) = &mut self.stdin {
            self.requests.write_to(stdin);
        }
    }

    /// Waits until there is something to read, or room for what is unwritten.
    pub fn wait(&self, limit: Duration) {
        let output = PollFd::new(&self.stdout, PollFlags::IN);
        match self.stdin.as_ref().filter(|_| self.requests.unwritten() > 0) {
            Some(stdin) => watcher::wait(&mut [output, PollFd::new(stdin, PollFlags::OUT)], limit),
            None => watcher::wait(&mut [output], limit),
        }
    }

    fn read(&mut self) -> Result<usize> {
        if self.frames.unfinished().len() > MAX_FRAME_BYTES {
            return Err(self.fault(&format!("wrote more than {} MiB without a line `end`", MAX_FRAME_BYTES >> 20)));
        }
        match self.frames.read_from(&mut self.stdout) {
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(0),
            Ok(0) | Err(_) => Err(self.death()),
            Ok(bytes) => Ok(bytes),
        }
    }

    /// Reads once without waiting. Logs, errors and metrics are recorded, and then every frame goes to `handle`.
    pub fn receive(&mut self, mut handle: impl FnMut(&Message<'_>, &mut Requests) -> Result) -> Result<Heard> {
        // Some may have come along with the handshake's reply.
        let left_over = self.handle_frames(&mut handle)?;
        let bytes = self.read()?;
        let heard = Heard { bytes, frames: left_over + self.handle_frames(&mut handle)? };
        if self.requests.unwritten() > MOST_UNWRITTEN {
            return Err(self.fault("does not read the task ids that it asks for; emit with `need_task_ids: false`"));
        }
        Ok(heard)
    }

    fn handle_frames(&mut self, handle: &mut impl FnMut(&Message<'_>, &mut Requests) -> Result) -> Result<usize> {
        let mut frames = 0;
        while let Some(piece) = self.frames.next() {
            match records::hear(piece, &self.context, &self.last_words) {
                Ok(Some(message)) => handle(&message, &mut self.requests).map(|()| frames += 1)?,
                Ok(None) => {}
                Err(cause) => return Err(self.fault(&cause.to_string())),
            }
        }
        Ok(frames)
    }

    /// Starts timing its silence afresh.
    pub fn expect_reply(&mut self) {
        (self.silence, self.counted_at) = (Duration::ZERO, Instant::now());
    }

    /// Fails if the child has exited, or has been silent for some time-outs while it owes a reply to something.
    pub fn check(&mut self, heard: &Heard, owed: Option<(&str, u32)>) -> Result {
        if heard.frames > 0 {
            self.expect_reply();
            return Ok(());
        }
        let now = Instant::now();
        // A longer gap means that this side was held up, which is not the child's fault.
        self.silence += (now - std::mem::replace(&mut self.counted_at, now)).min(4 * PULSE);
        // A grandchild may keep the output of an ended child open.
        if heard.bytes == 0 && now - self.checked_at >= PULSE {
            self.checked_at = now;
            if self.exit_status().is_some() {
                return Err(self.death());
            }
        }
        let timeout = self.context.settings().subprocess_timeout;
        match owed.map(|(what, timeouts)| (what, timeout.saturating_mul(timeouts))) {
            Some((what, limit)) if self.silence > limit => Err(self.fault(&format!(
                "sent nothing for {} s and did not answer {what}; if it is only slow, raise \
                 topology.subprocess.timeout.secs",
                limit.as_secs_f64()
            ))),
            _ => Ok(()),
        }
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.family.exit_within(Duration::ZERO)
    }

    fn death(&mut self) -> Error {
        let Some(status) = self.family.exit_within(EXIT_GRACE) else { return self.fault("closed its output") };
        self.last_words.finish();
        self.fault(&format!("ended with {status}"))
    }

    fn fault(&self, what: &str) -> Error {
        let unfinished = gale_dataplane::hide_secrets(self.frames.unfinished());
        self.last_words.stray(&unfinished.as_bytes()[..unfinished.len().min(16 << 10)]);
        broken(format!("`{}` {what}{}", self.name, self.last_words.sentence()))
    }

    /// Closes its input, and then asks it to exit as Storm does. Dropping this kills whatever is left.
    pub fn stop(mut self) {
        self.stdin = None;
        self.await_exit();
        self.family.terminate();
        self.await_exit();
        self.last_words.finish();
    }

    /// Logs what it says meanwhile. Errors are left out: most clients report the end of their input as one.
    fn await_exit(&mut self) {
        let deadline = Instant::now() + EXIT_GRACE;
        loop {
            let has_exited = self.exit_status().is_some();
            let read = self.frames.read_from(&mut self.stdout);
            while let Some(piece) = self.frames.next() {
                if let Ok(Some(message)) = records::frame(piece, &self.last_words)
                    && message.command() == "log"
                {
                    records::log(&message);
                }
            }
            let is_quiet = !read.is_ok_and(|bytes| bytes > 0);
            if is_quiet && has_exited || Instant::now() >= deadline {
                return;
            }
            if is_quiet {
                self.family.exit_within(PULSE / 10);
            }
        }
    }
}
