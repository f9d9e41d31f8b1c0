//! The `postgres` bolt, on a real server.

use gale_tests::servers::Postgres;
use gale_tests::{Sandbox, Topology, read_rows};
use serde_json::{Value, json};

use crate::sandbox;
use crate::sinks::{crash_around_a_commit, from_rows, local, waits_for, with_errors};

fn into_table(sandbox: &Sandbox, postgres: &Postgres, table: &str, rows: &[Value]) -> Topology {
    let options = json!({ "url": postgres.url(), "table": table });
    from_rows(sandbox, "rows", rows).bolt("out", "postgres", options).shuffle("in", "out")
}

#[test]
fn the_bolt_does_what_its_options_say() {
    let (mut postgres, sandbox) = (Postgres::start(), sandbox());
    values_take_their_columns_types_and_text_stays_text(&sandbox, &postgres);
    the_last_row_of_a_key_wins_unless_conflicts_are_ignored(&sandbox, &postgres);
    refused_rows_are_named_skipped_or_sent_on_errors(&sandbox, &postgres);
    a_restored_checkpoint_is_written_once(&sandbox, &postgres);
    tls_checks_the_server_and_mistakes_are_named(&sandbox, &postgres);
    an_outage_fails_no_tuple(&sandbox, &mut postgres);
}

fn values_take_their_columns_types_and_text_stays_text(sandbox: &Sandbox, postgres: &Postgres) {
    postgres.execute(
        r#"CREATE SCHEMA shop; CREATE TYPE mood AS ENUM ('glad');
        CREATE TABLE shop."All Types" (id serial, "a""b" text, n int, price numeric(6, 2), yes bool, at timestamptz,
            day date, tags text[], doc jsonb, raw bytea, code char(3), mood mood, nothing int)"#,
    );
    let text = "'); DROP TABLE x; -- \\N \"é\"\n";
    let row = json!({
        "a\"b": text, "N": 3.0, "price": "1.50", "yes": true, "at": 1500, "day": "2027-01-04",
        "tags": ["a,b", text, null, "NULL"], "doc": { "k": [1] }, "raw": "\\x", "code": "abc", "mood": "glad", "nothing": null,
    });
    local(sandbox, &into_table(sandbox, postgres, r#"shop."All Types""#, &[row])).succeeds();
    let expected = json!([{
        "id": 1, "a\"b": text, "n": 3, "price": 1.5, "yes": true, "at": "1970-01-01T00:00:01.5+00:00", "day": "2027-01-04",
        "tags": ["a,b", text, null, "NULL"], "doc": { "k": [1] }, "raw": "\\x5c78", "code": "abc", "mood": "glad", "nothing": null,
    }]);
    assert_eq!(postgres.rows(r#"SELECT * FROM shop."All Types""#), expected);
}

fn the_last_row_of_a_key_wins_unless_conflicts_are_ignored(sandbox: &Sandbox, postgres: &Postgres) {
    let rows: Vec<_> = (0..25_000).map(|n| json!({ "user": n % 2, "n": n, "unused": 0 })).collect();
    for (guarantee, on_conflict, expected) in [
        ("exactly-once", "update", "0|24998\n1|24999\n"),
        ("at-least-once", "update", "0|24998\n1|24999\n"),
        ("exactly-once", "ignore", "0|-1\n1|1\n"),
    ] {
        postgres.execute("DROP TABLE IF EXISTS last; CREATE TABLE last (id int PRIMARY KEY, seen int)");
        postgres.execute("INSERT INTO last VALUES (0, -1)");
        let topology = into_table(sandbox, postgres, "last", &rows).config("topology.guarantee", guarantee);
        let topology =
            topology.option("out", "columns", json!({ "id": "user", "seen": "n" })).option("out", "key", "id");
        local(sandbox, &topology.option("out", "on_conflict", on_conflict)).succeeds();
        assert_eq!(postgres.execute("SELECT * FROM last ORDER BY id"), expected);
    }
}

fn refused_rows_are_named_skipped_or_sent_on_errors(sandbox: &Sandbox, postgres: &Postgres) {
    postgres.execute("CREATE DOMAIN short AS varchar(3); CREATE TABLE strict (n int UNIQUE NOT NULL, code short)");
    let mut rows: Vec<_> = (0..100).map(|n| json!({ "n": n, "code": "ok" })).collect();
    (rows[7]["code"], rows[8]["n"], rows[50]["n"]) = ("too long".into(), "eight".into(), Value::Null);
    (rows[60]["code"], rows[99]["n"]) = ("\0".into(), 0.into());
    let topology = into_table(sandbox, postgres, "strict", &rows);
    let said = local(sandbox, &topology).fails();
    assert!(said.contains("refused the row (code=too long, n=7): value too long"), "{said}");

    let run = |topology: Topology| {
        postgres.execute("TRUNCATE strict");
        local(sandbox, &topology).succeeds();
        assert_eq!(postgres.execute("SELECT count(*) FROM strict"), "95\n");
    };
    run(topology.clone().option("out", "on_error", "skip"));
    for guarantee in ["exactly-once", "at-least-once"] {
        run(with_errors(topology.clone(), "out", &sandbox.path(guarantee)).config("topology.guarantee", guarantee));
        let letters: Vec<_> = read_rows(&sandbox.path(guarantee)).iter().map(|row| row["tuple"].clone()).collect();
        assert_eq!(letters, [7, 8, 50, 60, 99].map(|row| rows[row].clone()));
    }
}

fn a_restored_checkpoint_is_written_once(sandbox: &Sandbox, postgres: &Postgres) {
    postgres.execute("CREATE TABLE once (n int)");
    let topology = into_table(sandbox, postgres, "once", &[json!({ "n": 1 }), json!({ "n": 1 })]);
    let server = postgres.port.to_string();
    let at = |address: &str| topology.clone().option("out", "url", postgres.url().replace(&server, address));
    crash_around_a_commit(sandbox, &server, at);
    assert_eq!(postgres.execute("SELECT n FROM once"), "1\n1\n");
}

fn tls_checks_the_server_and_mistakes_are_named(sandbox: &Sandbox, postgres: &Postgres) {
    postgres.execute(
        "CREATE FUNCTION is_tls() RETURNS bool AS 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()' LANGUAGE sql;
        CREATE TABLE seen (n int, tls bool DEFAULT is_tls())",
    );
    let topology = into_table(sandbox, postgres, "seen", &[json!({ "n": 1 })]);
    let with = |option: &str, value: Value| local(sandbox, &topology.clone().option("out", option, value));
    with("ca", json!(postgres.ca)).succeeds();
    assert_eq!(postgres.rows("SELECT * FROM seen"), json!([{ "n": 1, "tls": true }]));
    waits_for(&with("url", json!(postgres.url() + "?sslmode=verify-full")).spawn(), "UnknownIssuer");

    let said = with("table", json!("unseen")).fails() + &with("columns", json!({ "m": "n" })).fails();
    assert!(said.contains("\"unseen\" does not exist") && said.contains("no column `m`, only: n, tls"), "{said}");
}

fn an_outage_fails_no_tuple(sandbox: &Sandbox, postgres: &mut Postgres) {
    postgres.execute("CREATE TABLE patient (n int)");
    let topology = into_table(sandbox, postgres, "patient", &[json!({ "n": 1 }), json!({ "n": 2 })]);
    // One time-out would make a dead letter. The outage is shown after three seconds, and lasts past it.
    let topology = topology.config("topology.message.timeout.secs", 6).config("topology.max.retries", 0);
    postgres.kill();
    let running = local(sandbox, &with_errors(topology, "in", &sandbox.path("dead"))).spawn();
    waits_for(&running, "PostgreSQL at");
    std::thread::sleep(std::time::Duration::from_secs(5));
    postgres.restart();
    running.succeeds();
    assert_eq!(
        (postgres.execute("SELECT n FROM patient"), read_rows(&sandbox.path("dead"))),
        ("1\n2\n".into(), vec![])
    );
}
