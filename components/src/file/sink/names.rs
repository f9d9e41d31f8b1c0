//! The names of the sink's files: hidden ones, which say who wrote them, and final ones, which sort by age.

/// The task that writes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Writer {
    /// Stands for the topology's name and the component's id, which together could be too long for a file name.
    job: u32,
    /// The second in which the topology started.
    started: u64,
    /// Stands for the topology's id.
    run: u32,
    task: u32,
    attempt: u64,
}

/// What the name of a hidden file says.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Hidden {
    pub writer: Writer,
    /// Is the same for a file and all of its pieces.
    pub token: u32,
    pub stage: Stage,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// Rows that wait for a checkpoint, and where in their file they belong.
    Piece { offset: u64 },
    /// Committed rows in a file that is not full, and the name that it will have.
    Open { name: String },
}

/// Whose turn it is to tidy a hidden file away.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Claim {
    NotOurs,
    EarlierAttempt,
    /// Another submit of the same name, which might still be running elsewhere.
    EarlierRun,
}

impl Writer {
    pub fn new(topology_name: &str, topology_id: &str, component: &str, task: u32, attempt: u64) -> Self {
        Self {
            job: crc32fast::hash(format!("{topology_name}/{component}").as_bytes()),
            started: topology_id.rsplit('-').next().and_then(|second| second.parse().ok()).unwrap_or_default(),
            run: crc32fast::hash(topology_id.as_bytes()),
            task,
            attempt,
        }
    }

    pub fn hidden_name(&self, token: u32, stage: &Stage) -> String {
        let Self { job, started, run, task, attempt } = self;
        let ending = match stage {
            Stage::Piece { offset } => format!("{offset}.staged"),
            Stage::Open { name } => format!("{name}.open"),
        };
        format!(".{job:08x}.{started}.{run:08x}.{task}.{attempt}.{token:08x}.{ending}")
    }

    /// For the file that is the `index`th to begin before a checkpoint.
    pub fn final_name(&self, checkpoint: u64, index: usize, component: &str, token: u32, extension: &str) -> String {
        let Self { started, task, .. } = self;
        format!("{started}.{checkpoint:010}.{component}.{task:04}.{index:06}.{token:08x}.{extension}")
    }

    /// A task tidies up after those whose commits fall to it. Any other's files may yet be committed.
    pub fn claim(&self, other: &Self, tasks: u32) -> Claim {
        match other.job == self.job && other.task % tasks == self.task {
            true if other.run == self.run && other.attempt < self.attempt => Claim::EarlierAttempt,
            true if other.run != self.run && other.started <= self.started => Claim::EarlierRun,
            _ => Claim::NotOurs,
        }
    }
}

/// For rows that were committed only after their file had become final. It sorts just after that file.
pub(super) fn sequel_name(name: &str, offset: u64) -> String {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    format!("{stem}_{offset:015}.{extension}")
}

impl Hidden {
    pub fn parse(file_name: &str) -> Option<Self> {
        let ["", job, started, run, task, attempt, token, rest] = file_name.splitn(8, '.').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let hex = |text| u32::from_str_radix(text, 16).ok();
        // A sequel in the making belongs at no offset of its file.
        let stage = match rest.rsplit_once('.')? {
            (offset, "staged") => Stage::Piece { offset: offset.parse().ok()? },
            (_, "copy") => Stage::Piece { offset: u64::MAX },
            (name, "open") => Stage::Open { name: name.to_owned() },
            _ => return None,
        };
        let (started, task, attempt) = (started.parse().ok()?, task.parse().ok()?, attempt.parse().ok()?);
        Some(Self {
            writer: Writer { job: hex(job)?, started, run: hex(run)?, task, attempt },
            token: hex(token)?,
            stage,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_tidies_only_what_nobody_else_could_commit() {
        let claim = |id: &str, component, task, attempt| {
            let other = Writer::new(&id[..3], id, component, task, attempt);
            let hidden = Hidden::parse(&other.hidden_name(7, &Stage::Piece { offset: 0 })).unwrap();
            Writer::new("job", "job-2-100", "out", 1, 5).claim(&hidden.writer, 2)
        };
        assert_eq!(claim("job-2-100", "out", 1, 4), Claim::EarlierAttempt);
        assert_eq!(claim("job-2-100", "out", 3, 0), Claim::EarlierAttempt);
        assert_eq!(claim("job-1-99", "out", 1, 9), Claim::EarlierRun);
        for (id, component, task, attempt) in [
            ("job-2-100", "out", 1, 5),
            ("job-2-100", "out", 2, 4),
            ("job-2-100", "out.1", 1, 4),
            ("job-3-101", "out", 1, 4),
            ("jab-1-99", "out", 1, 4),
        ] {
            assert_eq!(claim(id, component, task, attempt), Claim::NotOurs, "{id} {component} {task} {attempt}");
        }
    }

    #[test]
    fn names_sort_in_the_order_of_writing() {
        let name = |id, checkpoint, index| {
            Writer::new("job", id, "out", 0, 0).final_name(checkpoint, index, "out", u32::MAX - index as u32, "csv")
        };
        let (first, resumed) = ("job-9-1799000000", "job-10-1799000005");
        let sequel = sequel_name(&name(first, 9, 10), 5);
        let names = [name(first, 9, 2), name(first, 9, 10), sequel, name(first, 10, 0), name(resumed, 1, 0)];
        assert!(names.is_sorted(), "{names:?}");
    }
}
