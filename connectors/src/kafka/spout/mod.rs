//! The `kafka` spout. It joins no consumer group: each task assigns itself its share of the partitions.

mod board;
mod options;
mod partitions;
mod reader;
mod scout;
mod tuples;
mod unacked;

use gale_dataplane::{Context, Next, Result, Spout, SpoutOutput, States};

pub(crate) use self::options::SpoutOptions;
use self::reader::Reader;

struct KafkaSpout {
    options: SpoutOptions,
    reader: Option<Reader>,
}

impl Spout for KafkaSpout {
    fn open(&mut self, context: &mut Context) -> Result {
        self.reader = Some(Reader::open(&self.options, context)?);
        Ok(())
    }

    fn state(&mut self, states: &mut States<'_>) {
        if let Some(reader) = &mut self.reader {
            states.rewindable(reader);
            // The first listing restores its positions, whether or not the topology is active.
            reader.send_scout_out();
        }
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        self.reader.as_mut().map_or(Ok(Next::Wait), |reader| reader.next(out))
    }

    fn ack(&mut self, id: u64, _: &mut SpoutOutput<'_>) -> Result {
        self.reader.iter_mut().for_each(|reader| reader.partitions.ack(id));
        Ok(())
    }

    fn close(&mut self) -> Result {
        self.reader.iter().for_each(Reader::finish);
        Ok(())
    }

    fn may_block(&self) -> bool {
        false
    }
}
