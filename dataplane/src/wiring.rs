//! Builds one worker's tasks, and the lanes and mailboxes between them and its links.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gale_topology::{Component, Placement, Role, Settings, TaskId};

use crate::ack::post::{AckBuffer, Directory, Mailbox};
use crate::api::context::Seat;
use crate::checkpoint::restored::Restored;
use crate::checkpoint::schedule::Schedule;
use crate::control::{Clock, Control, ControlSetup};
use crate::engine::{Gauges, Job, RunError};
use crate::flow::bell::{Bell, Port, ReadySet};
use crate::flow::inbox::{InLane, Inbox};
use crate::flow::lane::{DEPTH, lane};
use crate::flow::outbox::{OutStream, Outbox};
use crate::flow::pool::Pool;
use crate::flow::route::{Route, RouteSetup};
use crate::flow::sender::{Course, Sender};
use crate::link::LinkEnds;
use crate::task::bolt::BoltTask;
use crate::task::executor::Executor;
use crate::task::life::Life;
use crate::task::monitor::Monitor;
use crate::task::saver::Saver;
use crate::task::source::Source;
use crate::task::spout::SpoutTask;
use crate::task::{Task, WakeFlag};
use crate::{Context, Input, Output};

/// One worker's share of a topology, ready to run.
pub(crate) struct Wired {
    pub gauges: Gauges,
    pub executors: Vec<Executor>,
    /// By the other worker's index.
    pub links: BTreeMap<usize, LinkEnds>,
}

/// All the lanes from one component to another.
struct Bundle {
    from: Arc<Seat>,
    to: Arc<Seat>,
    course: Course,
}

/// One local task's ends of its lanes.
struct TaskEnds {
    bell: Arc<Bell>,
    ready: Arc<ReadySet>,
    incoming: Vec<InLane>,
    outgoing: Vec<Sender>,
}

struct Wiring<'a> {
    job: &'a Arc<Job>,
    restored: &'a Restored,
    me: usize,
    worker_of: BTreeMap<TaskId, usize>,
    seats: BTreeMap<&'a str, Arc<Seat>>,
    loops: Vec<Vec<String>>,
}

/// Where a worker stands among the others, and what it keeps time by.
pub(crate) struct Site<'a> {
    pub placement: &'a Placement,
    pub worker: usize,
    pub clock: Clock,
    pub news: Arc<Bell>,
}

pub(crate) fn wire(job: &Arc<Job>, site: Site<'_>, restored: &Restored) -> Result<Wired, RunError> {
    let Site { placement, worker: me, clock, news } = site;
    let wiring = Wiring::new(job, placement, me, restored)?;
    let executors = &placement.workers.get(me).ok_or(RunError::Placement)?.executors;
    let bells: Vec<_> = executors
        .iter()
        .map(|executor| Arc::clone(job.keep.lock().bells.entry(executor.tasks.start).or_default()))
        .collect();
    let bundles = wiring.bundles();

    let mut ends = BTreeMap::new();
    for (executor, bell) in executors.iter().zip(&bells) {
        for task in executor.tasks.clone() {
            let senders =
                bundles.iter().filter(|bundle| bundle.to.tasks.contains(&task)).map(|bundle| bundle.from.tasks.len());
            let ready = ReadySet::new(senders.sum());
            ends.insert(task, TaskEnds { bell: Arc::clone(bell), ready, incoming: Vec::new(), outgoing: Vec::new() });
        }
    }
    let all_lanes = bundles.iter().map(|bundle| bundle.from.tasks.len() * bundle.to.tasks.len()).sum::<usize>();
    let others = (0..placement.workers.len()).filter(|worker| *worker != me);
    let mut links = others.map(|worker| (worker, LinkEnds::new(all_lanes))).collect();
    for bundle in &bundles {
        wiring.connect(bundle, &mut ends, &mut links)?;
    }
    let directory = Arc::new(wiring.directory(&ends, &links));
    links.values_mut().for_each(|link| link.directory = Arc::clone(&directory));

    let interval = job.topology.settings().checkpoint_interval;
    let control = Arc::new(Control::new(ControlSetup {
        pool: Pool::new(all_lanes / placement.workers.len()),
        schedule: job
            .topology
            .rolls_back()
            .then(|| Schedule::new(interval, ends.len(), restored.checkpoint, clock.now())),
        clock,
        news,
        executors: bells.clone(),
        directory: Arc::clone(&directory),
        restored: restored.checkpoint,
    }));
    let mut gauges = Gauges { job: Arc::clone(job), control, monitors: Vec::new() };
    let executors = executors.iter().zip(bells).map(|(executor, bell)| {
        let seat = wiring.seats.get(executor.component.as_str()).ok_or(RunError::Placement)?;
        let tasks = executor.tasks.clone().map(|task| {
            wiring.task(seat, task, ends.remove(&task).ok_or(RunError::Placement)?, &directory, &mut gauges)
        });
        Ok(Executor {
            name: executor.component.clone(),
            first_task: executor.tasks.start,
            may_lag: seat.component.role == Role::Spout && !seat.component.traits.rewinds,
            tasks: tasks.collect::<Result<_, _>>()?,
            bell,
            turns: Arc::default(),
        })
    });
    Ok(Wired { executors: executors.collect::<Result<_, RunError>>()?, gauges, links })
}

pub(crate) fn seat(job: &Job, component: &Component) -> Arc<Seat> {
    let edges = job.topology.edges.iter().filter(|edge| edge.to == component.id);
    let inputs = edges.enumerate().map(|(index, edge)| {
        let streams = job.topology.component(&edge.from).map_or(&[][..], |from| &from.streams);
        let fields = streams.iter().find(|stream| stream.name == edge.stream).map(|stream| stream.fields.clone());
        Arc::new(Input {
            index,
            component: edge.from.clone(),
            stream: edge.stream.clone(),
            fields: fields.unwrap_or_default(),
        })
    });
    let config = job.topology.config_of(component);
    Arc::new(Seat {
        component: component.clone(),
        tasks: job.tasks_of(&component.id),
        settings: Settings::from_config(&config),
        config,
        inputs: inputs.collect(),
    })
}

impl<'a> Wiring<'a> {
    fn new(job: &'a Arc<Job>, placement: &Placement, me: usize, restored: &'a Restored) -> Result<Self, RunError> {
        let mut worker_of = BTreeMap::new();
        for (worker, slot) in placement.workers.iter().enumerate() {
            worker_of
                .extend(slot.executors.iter().flat_map(|executor| executor.tasks.clone()).map(|task| (task, worker)));
        }
        if !worker_of.keys().copied().eq(job.topology.task_ranges().flat_map(|(_, tasks)| tasks)) {
            return Err(RunError::Placement);
        }
        let seats = job.topology.components.iter().map(|component| (component.id.as_str(), seat(job, component)));
        Ok(Self { job, restored, me, worker_of, seats: seats.collect(), loops: job.topology.loops() })
    }

    fn loop_of(&self, component: &str) -> &[String] {
        self.loops.iter().find(|members| members.iter().any(|id| id == component)).map_or(&[], Vec::as_slice)
    }

    /// In the same order in every worker, so that both ends of a link number its lanes alike.
    fn bundles(&self) -> Vec<Bundle> {
        let back_edges = self.job.topology.back_edges();
        let pairs: BTreeSet<_> =
            self.job.topology.edges.iter().map(|edge| (edge.from.clone(), edge.to.clone())).collect();
        let bundle = |pair: &(String, String)| {
            let course = match (back_edges.contains(pair), self.loop_of(&pair.0).contains(&pair.1)) {
                (true, _) => Course::Back,
                (false, true) => Course::Looping,
                (false, false) => Course::Open,
            };
            Some(Bundle {
                from: self.seats.get(pair.0.as_str())?.clone(),
                to: self.seats.get(pair.1.as_str())?.clone(),
                course,
            })
        };
        pairs.iter().filter_map(bundle).collect()
    }

    fn connect(
        &self,
        Bundle { from, to, course }: &Bundle,
        ends: &mut BTreeMap<TaskId, TaskEnds>,
        links: &mut BTreeMap<usize, LinkEnds>,
    ) -> Result<(), RunError> {
        let input = |stream: &str| {
            to.inputs.iter().find(|input| input.component == from.component.id && input.stream == stream)
        };
        let inputs: Arc<[_]> = from.component.streams.iter().map(|stream| input(&stream.name).cloned()).collect();
        for (sender, receiver) in from.tasks.clone().flat_map(|sender| to.tasks.clone().map(move |task| (sender, task)))
        {
            let calls_sender = ends.get(&sender).map(|ends| Port { bell: Arc::clone(&ends.bell), entry: None });
            let calls_receiver = ends.get(&receiver).map(|ends| Port {
                bell: Arc::clone(&ends.bell),
                entry: Some((Arc::clone(&ends.ready), ends.incoming.len())),
            });
            let far_task = if calls_sender.is_some() { receiver } else { sender };
            let (tx, rx) = match (calls_sender, calls_receiver, links.get_mut(&self.worker_of[&far_task])) {
                (Some(sender), Some(receiver), _) => {
                    let (tx, rx) = lane(DEPTH, sender, receiver);
                    (Some(tx), Some(rx))
                }
                (Some(sender), None, Some(link)) => (Some(link.add_outgoing(sender)), None),
                (None, Some(receiver), Some(link)) => (None, Some(link.add_incoming(receiver))),
                (None, None, _) => continue,
                _ => return Err(RunError::Placement),
            };
            if let Some((tx, ends)) = tx.zip(ends.get_mut(&sender)) {
                ends.outgoing.push(Sender::new(tx, receiver, *course));
            }
            if let Some((rx, ends)) = rx.zip(ends.get_mut(&receiver)) {
                ends.incoming.push(InLane::new(rx, sender, *course, Arc::clone(&inputs)));
            }
        }
        Ok(())
    }

    fn directory(&self, ends: &BTreeMap<TaskId, TaskEnds>, links: &BTreeMap<usize, LinkEnds>) -> Directory {
        let mut directory = Directory { mailboxes: Vec::new(), by_task: vec![None; self.worker_of.len() + 1] };
        directory.mailboxes.extend(links.values().map(|link| Arc::clone(&link.mailbox)));
        let spouts = self.seats.values().filter(|seat| seat.component.role == Role::Spout);
        for task in spouts.flat_map(|seat| seat.tasks.clone()) {
            directory.by_task[task as usize] = match ends.get(&task) {
                Some(ends) => {
                    directory.mailboxes.push(Mailbox::new(Arc::clone(&ends.bell), true));
                    Some(directory.mailboxes.len() - 1)
                }
                None => links.keys().position(|worker| *worker == self.worker_of[&task]),
            };
        }
        directory
    }

    fn streams(&self, seat: &Seat, task: TaskId, senders: &[Sender]) -> Result<Vec<OutStream>, RunError> {
        let edges: Vec<_> = self.job.topology.edges.iter().filter(|edge| edge.from == seat.component.id).collect();
        let streams = seat.component.streams.iter().map(|stream| {
            let routes = edges.iter().filter(|edge| edge.stream == stream.name).map(|edge| {
                let targets = self.job.tasks_of(&edge.to);
                let setup = RouteSetup {
                    grouping: &edge.grouping,
                    fields: &stream.fields,
                    sender: task,
                    first_lane: senders
                        .iter()
                        .position(|lane| lane.task == targets.start)
                        .ok_or(RunError::Placement)?,
                    targets,
                    is_near: &|task| self.worker_of[&task] == self.me,
                    load_aware: seat.settings.load_aware,
                    custom: self.job.factory.grouping(edge),
                };
                Route::new(setup)
                    .ok_or_else(|| RunError::MissingGrouping { from: edge.from.clone(), to: edge.to.clone() })
            });
            let time_field =
                stream.fields.iter().position(|field| seat.component.time_fields.get(&stream.name) == Some(field));
            Ok(OutStream::new(stream.clone(), routes.collect::<Result<_, _>>()?, time_field, seat.settings.debug))
        });
        streams.collect()
    }

    fn task(
        &self,
        seat: &Arc<Seat>,
        task: TaskId,
        TaskEnds { bell, ready, incoming, outgoing }: TaskEnds,
        directory: &Arc<Directory>,
        gauges: &mut Gauges,
    ) -> Result<Box<dyn Task>, RunError> {
        let fresh = || (WakeFlag::new(Arc::clone(&bell)), Arc::new(Monitor::new(seat, task)));
        let (wake, monitor) = self.job.keep.lock().tasks.entry(task).or_insert_with(fresh).clone();
        monitor.questions.bell.get_or_init(|| Arc::clone(&bell));
        gauges.monitors.push(Arc::clone(&monitor));
        let control = || Arc::clone(&gauges.control);
        let context = Context {
            job: Arc::clone(self.job),
            seat: Arc::clone(seat),
            task,
            waker: Arc::clone(&wake).into(),
            monitor,
            tick: seat.settings.tick,
            rate: seat.settings.spout_rate,
        };
        let members = self.loop_of(&seat.component.id);
        let streams = self.streams(seat, task, &outgoing)?;
        let mut outbox =
            Outbox::new(streams, outgoing, members.join(", "), seat.settings.debug, Arc::clone(&bell), control());
        outbox.shares_thread = seat.component.tasks > seat.component.executors;
        let saver =
            Saver::new(context.clone(), control(), self.restored.inheritance(&seat.component.id, context.task_index()));
        let life = Life::new(context, control(), wake);
        Ok(match directory.by_task[task as usize] {
            Some(mailbox) => {
                let source =
                    Source::new(&life.context, outbox, Arc::clone(&directory.mailboxes[mailbox]), bell, control());
                Box::new(SpoutTask::new(life, saver, source))
            }
            None => {
                let acks = AckBuffer::new(Arc::clone(directory));
                let out = Output::new(
                    outbox,
                    acks,
                    seat.inputs.len(),
                    self.job.topology.recovery_of(&seat.component.id),
                    control().now(),
                );
                Box::new(BoltTask::new(life, saver, Inbox::new(incoming, ready), members.len(), out))
            }
        })
    }
}
