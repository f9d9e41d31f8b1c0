//! Takes batches of rows to PostgreSQL, each in one transaction.
//!
//! A receipt is a row of `gale_commits`, beside the table. Prepared transactions are off by default, and not used.

use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error, Statement};

use super::address::Address;
use super::insert::{COLUMNS, Catalogue, Insert, Target};
use crate::sink::{Destination, Patience, Receipt, Refusal, Row, Rows, Trouble};

const ROWS_IN_A_STATEMENT: usize = 10_000;
const GLANCE: Duration = Duration::from_millis(100);
const LONGEST_ROW_SHOWN: usize = 300;

/// A worker that is frozen or cut off must not keep its locks. A transaction that is ended so is written again.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '15s'";
/// Constraints are checked at once, so that a refusal can be traced to its row.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE";
const NAMES: &str = "
    SELECT relnamespace::regnamespace::text, oid::regclass::text,
        to_regclass(relnamespace::regnamespace::text || '.gale_commits') IS NOT NULL
    FROM pg_class WHERE oid = $1::text::regclass";

pub struct Database {
    line: Line,
    target: Target,
    session: Option<Session>,
}

/// Waits for the server's answers.
struct Line {
    runtime: Runtime,
    address: Address,
}

struct Session {
    client: Client,
    connection: JoinHandle<Result<(), Error>>,
    catalogue: Catalogue,
    has_receipts: bool,
    /// The fields of the last batch, and the statement for them.
    insert: Option<(Vec<String>, Insert, Statement)>,
}

/// An error with its cause or its details.
pub fn words_of(error: &Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(error), _) => [error.message()].into_iter().chain(error.detail()).collect::<Vec<_>>().join(": "),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// The first two characters of an error's SQLSTATE.
fn class_of(error: &Error) -> &str {
    error.code().and_then(|state| state.code().get(..2)).unwrap_or_default()
}

/// A value, a constraint, a view's check, a trigger, or an entry too large for an index.
fn is_fault_of_a_row(error: &Error) -> bool {
    matches!(class_of(error), "21" | "22" | "23" | "44" | "P0")
        || error.code() == Some(&SqlState::PROGRAM_LIMIT_EXCEEDED)
}

impl Line {
    fn answer<T>(&self, request: impl Future<Output = T>, patience: &Patience) -> Result<T, Trouble> {
        let (began, mut request) = (Instant::now(), pin!(request));
        self.runtime.block_on(async {
            loop {
                if let Ok(answer) = tokio::time::timeout(GLANCE, &mut request).await {
                    return Ok(answer);
                }
                patience.check(began, || format!("PostgreSQL at {}: no answer", self.address.name))?;
            }
        })
    }

    fn ask<T>(&self, request: impl Future<Output = Result<T, Error>>, patience: &Patience) -> Result<T, Trouble> {
        self.answer(request, patience)?.map_err(|error| self.trouble(&error))
    }

    /// A missing table, index or privilege needs a person. Anything else, a refused login too, may pass.
    fn trouble(&self, error: &Error) -> Trouble {
        let cause = format!("PostgreSQL at {}: {}", self.address.name, words_of(error));
        match class_of(error) {
            "0A" | "3F" | "42" => Trouble::Lasting(cause),
            _ => Trouble::Passing(cause),
        }
    }
}

impl Database {
    pub fn new(address: Address, target: Target) -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { line: Line { runtime, address }, target, session: None })
    }

    fn connect(&self, patience: &Patience) -> Result<Session, Trouble> {
        let Self { line, target, .. } = self;
        let (client, connection) = line.ask(line.address.config.connect(line.address.tls.clone()), patience)?;
        let connection = line.runtime.spawn(connection);
        line.ask(client.batch_execute(SESSION), patience)?;
        let describe = async {
            let (names, columns) =
                (client.query_one(NAMES, &[&target.table]).await?, client.query(COLUMNS, &[&target.table]).await?);
            let types = columns.iter().map(|row| Ok((row.try_get(0)?, (row.try_get(1)?, row.try_get(2)?))));
            let types = types.collect::<Result<_, Error>>()?;
            Ok((Catalogue { schema: names.try_get(0)?, table: names.try_get(1)?, types }, names.try_get(2)?))
        };
        let (catalogue, has_receipts) = line.ask(describe, patience)?;
        Insert::new(target, &catalogue, &[]).map_err(Trouble::Lasting)?;
        Ok(Session { client, connection, catalogue, has_receipts, insert: None })
    }
}

impl Destination for Database {
    const ALLOWS_TRIALS: bool = true;

    fn open(&mut self, writer: Option<&str>, patience: &Patience) -> Result<(), Trouble> {
        let session = match self.session.take() {
            Some(session) => self.session.insert(session),
            None => self.session.insert(self.connect(patience)?),
        };
        if writer.is_some() && !session.has_receipts {
            session.make_receipts(&self.line, patience)?;
        }
        Ok(())
    }

    fn write(&mut self, rows: &Rows, receipt: Option<&Receipt>, patience: &Patience) -> Result<Vec<Refusal>, Trouble> {
        let (line, session) = (&self.line, self.session.as_mut().ok_or(Trouble::Stopped)?);
        line.ask(session.client.batch_execute(BEGIN), patience)?;
        if !receipt.map_or(Ok(true), |receipt| session.claim(receipt, line, patience))? {
            return Ok(Vec::new());
        }
        let (_, insert, statement) = match session.insert.take().filter(|(names, ..)| *names == rows.names) {
            Some(prepared) => session.insert.insert(prepared),
            None => {
                let insert = Insert::new(&self.target, &session.catalogue, &rows.names).map_err(Trouble::Lasting)?;
                let statement = line.ask(session.client.prepare(&insert.sql), patience)?;
                session.insert.insert((rows.names.clone(), insert, statement))
            }
        };
        let (client, all, mut refusals) = (&session.client, rows.iter().collect::<Vec<_>>(), Vec::new());
        // A statement that is refused is halved until its faulty rows stand alone. The next to try is last.
        let starts = (0..all.len()).step_by(ROWS_IN_A_STATEMENT).rev();
        let mut parts: Vec<_> = starts.map(|start| start..all.len().min(start + ROWS_IN_A_STATEMENT)).collect();
        while let Some(part) = parts.pop() {
            let write = client.execute_raw(&*statement, insert.parameters(&all[part.clone()]));
            let both = async { tokio::join!(biased; client.batch_execute("SAVEPOINT part"), write) };
            let (saved, written) = line.answer(both, patience)?;
            match saved.and(written) {
                Ok(_) => line.ask(client.batch_execute("RELEASE part"), patience)?,
                Err(error) if is_fault_of_a_row(&error) => {
                    line.ask(client.batch_execute("ROLLBACK TO part; RELEASE part"), patience)?;
                    let middle = part.start.midpoint(part.end);
                    if part.len() > 1 {
                        parts.extend([middle..part.end, part.start..middle]);
                    } else {
                        refusals.push(Refusal { row: middle, cause: refusal(&rows.names, &all[middle], &error) });
                    }
                }
                Err(error) => return Err(line.trouble(&error)),
            }
        }
        Ok(refusals)
    }

    fn end(&mut self, commits: bool, patience: &Patience) -> Result<(), Trouble> {
        let session = self.session.as_ref().ok_or(Trouble::Stopped)?;
        self.line.ask(session.client.batch_execute(if commits { "COMMIT" } else { "ROLLBACK" }), patience)
    }

    fn close(&mut self) {
        if let Some(Session { connection, .. }) = self.session.take() {
            // The socket closes, and the server lets go of its locks, only when the runtime drops this task.
            connection.abort();
            drop(self.line.runtime.block_on(connection));
        }
    }
}

impl Session {
    fn make_receipts(&mut self, line: &Line, patience: &Patience) -> Result<(), Trouble> {
        let create = format!(
            "CREATE TABLE IF NOT EXISTS {}.gale_commits \
             (writer text PRIMARY KEY, checkpoint bigint NOT NULL, at timestamptz NOT NULL)",
            self.catalogue.schema
        );
        line.answer(self.client.batch_execute(&create), patience)?.map_err(|error| match error.code() {
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => Trouble::Lasting(format!(
                "exactly-once needs a table that this user may not make ({}); run `{create}`, \
                 and grant SELECT, INSERT and UPDATE on it",
                words_of(&error)
            )),
            // Another task may be making it too.
            _ => Trouble::Passing(line.trouble(&error).to_string()),
        })?;
        self.has_receipts = true;
        Ok(())
    }

    /// Records a receipt and says whether it is new. Its row's lock makes a second writer of it wait for the outcome.
    fn claim(&self, receipt: &Receipt, line: &Line, patience: &Patience) -> Result<bool, Trouble> {
        let claim = format!(
            "INSERT INTO {}.gale_commits AS last (writer, checkpoint, at) VALUES ($1, $2, now()) \
             ON CONFLICT (writer) DO UPDATE SET checkpoint = $2, at = now() WHERE last.checkpoint < $2",
            self.catalogue.schema
        );
        let checkpoint = receipt.checkpoint.cast_signed();
        line.ask(self.client.execute(&claim, &[&receipt.writer, &checkpoint]), patience).map(|rows| rows == 1)
    }
}

fn refusal(names: &[String], row: &Row<'_>, error: &Error) -> String {
    let cells =
        names.iter().zip(row.clone()).map(|(name, cell)| format!("{name}={}", String::from_utf8_lossy(cell.bytes)));
    let cells = cells.collect::<Vec<_>>().join(", ");
    format!("PostgreSQL refused the row ({cells:.LONGEST_ROW_SHOWN$}): {}", words_of(error).trim_end_matches('.'))
}
