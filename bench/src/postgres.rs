//! The PostgreSQL bolt beside tokio-postgres, on a server on this machine.

use std::time::{Duration, Instant};

use gale::json;
use gale_tests::servers::Postgres;
use tokio_postgres::NoTls;

use crate::Result;
use crate::beside::{HEADER, Options, TEXT, compare, write_through};

const BATCH: usize = 10_000;
const INSERT: &str = "INSERT INTO rows SELECT * FROM unnest($1::bigint[], $2::text[])";
const UPSERT: &str = "ON CONFLICT (id) DO UPDATE SET text = EXCLUDED.text";

/// Prints a Markdown table.
pub fn run(options: &Options) -> Result<()> {
    let (postgres, records) = (Postgres::start(), options.records.unwrap_or(500_000));
    let checked = |write: &dyn Fn() -> Result<Duration>| {
        postgres.execute("DROP TABLE IF EXISTS rows; CREATE TABLE rows (id bigint PRIMARY KEY, text text)");
        postgres.execute("CHECKPOINT");
        let (took, found) = (write()?, postgres.execute("SELECT count(*) FROM rows"));
        if found.trim().parse() == Ok(records) { Ok(took) } else { Err(format!("the table has {found} rows").into()) }
    };
    println!("{HEADER}");
    for (work, guarantee) in [("inserts", "exactly-once"), ("inserts", "at-least-once"), ("upserts", "exactly-once")] {
        let (sql, key) =
            if work == "upserts" { (format!("{INSERT} {UPSERT}"), &["id"][..]) } else { (INSERT.into(), &[][..]) };
        let bolt = json!({ "url": postgres.url(), "table": "rows", "key": key });
        let bare = || checked(&|| write_bare(&postgres.url(), &sql, records));
        let gale = || checked(&|| write_through("postgres", bolt.clone(), guarantee, records));
        compare(&format!("`postgres` bolt, {work}, {guarantee}"), options, records, bare, gale)?;
    }
    Ok(())
}

/// One prepared statement, with each column as a typed array.
fn write_bare(url: &str, sql: &str, records: u32) -> Result<Duration> {
    let start = Instant::now();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        let statement = client.prepare(sql).await?;
        for ids in Vec::from_iter(0..i64::from(records)).chunks(BATCH) {
            client.execute(&statement, &[&ids, &vec![TEXT; ids.len()]]).await?;
        }
        Ok(start.elapsed())
    })
}
