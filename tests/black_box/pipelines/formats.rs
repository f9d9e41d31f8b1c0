//! Formats, bad records, standard input, and what the sink writes.

use std::fs;

use gale_tests::{Topology, files_under};
use serde_json::json;

use super::{assert_mentions, local, printing, sorted_rows, stream};
use crate::sandbox;

#[test]
fn a_bad_record_stops_the_topology_unless_it_is_read_or_skipped() {
    let sandbox = sandbox();
    sandbox.write("in.jsonl", "{\"n\": 1}\n{\"n\": oops}\n{\"n\": 3}\n");
    let topology = printing(json!({ "path": "in.jsonl", "format": "jsonl", "fields": "n" })).shuffle("in", "out");
    assert_mentions(
        &local(&sandbox, &topology).fails(),
        &["in.jsonl, line 2: it is not a JSON object", "on_error: skip"],
    );

    let good = [json!({ "n": 1 }), json!({ "n": 3 })];
    let skipping = topology.clone().option("in", "on_error", "skip");
    assert_eq!(sorted_rows(&local(&sandbox, &skipping).succeeds()), good);
    let silent = Topology::copy("job", "in.jsonl", "out").option("lines", "on_error", "skip");
    let counts = local(&sandbox, &silent.option("lines", "format", "jsonl").option("lines", "fields", "n")).json();
    assert_eq!(counts["components"][0]["badRecords"], 1);

    let rows = sorted_rows(&local(&sandbox, &topology.stream("in", "out", stream("errors"))).succeeds());
    assert_eq!(rows[1..], good);
    assert_eq!([&rows[0]["position"], &rows[0]["tuple"]["record"]], ["in.jsonl, line 2", "{\"n\": oops}"]);
}

#[test]
fn a_spreadsheets_export_gives_the_same_windows_as_a_clean_file() {
    let sandbox = sandbox();
    sandbox.write("clean.csv", "shop,sold_at,amount\nCafé,2030-02-01T11:30:00Z,1234.5\nCafé,2030-02-01T11:45:00Z,1\n");
    let export = b"Sales\r\n;;\r\nAmount;Shop;Sold At\r\n1.234,5;Caf\xe9;01/02/2030 12:30\r\n1;Caf\xe9;01/02/2030 12:45\r\n;;\r\n";
    sandbox.write("export.csv", export);
    let options = json!({ "format": "csv", "fields": ["shop", "sold_at", "amount"], "types": { "amount": "number" } });
    let window = json!({ "by": "shop", "time": "sold_at", "length": "1h", "aggregates": { "total": "sum(amount)" } });
    let topology = printing(options).bolt("window", "window", window).shuffle("in", "window").shuffle("window", "out");
    let clean = local(&sandbox, &topology.clone().option("in", "path", "clean.csv")).succeeds();
    assert_eq!(sorted_rows(&clean)[0]["total"], 1235.5);

    let topology = topology.option("in", "path", "export.csv");
    assert_mentions(&local(&sandbox, &topology).fails(), &["export.csv, line 4", "not UTF-8", "`encoding`"]);
    let topology = topology.option("in", "encoding", "windows-1252");
    assert_mentions(&local(&sandbox, &topology).fails(), &["line 4", "01/02/2030", "dates: day-first"]);
    let topology = topology.option("in", "spelling", json!({ "dates": "day-first", "zone": "Europe/Paris" }));
    assert_eq!(local(&sandbox, &topology).succeeds(), clean);
}

#[test]
fn standard_input_is_read_to_its_end_plain_or_compressed() {
    let sandbox = sandbox();
    sandbox.write("in.csv", "n;word\n1;one\n2;two");
    let topology = printing(json!({ "path": "-", "format": "csv", "fields": "word" })).parallelism(&[("in", 2)]);
    sandbox.write("job.json", topology.shuffle("in", "out").to_string());
    for filter in ["cat", "gzip"] {
        let line = format!("{filter} < in.csv | \"$0\" local job.json");
        let printed = sandbox.program("sh").args(["-c", &line, env!("CARGO_BIN_EXE_gale")]).succeeds();
        assert_eq!(sorted_rows(&printed), [json!({ "word": "one" }), json!({ "word": "two" })]);
    }
}

#[test]
fn csv_files_roll_by_size_each_with_a_header_and_no_formula() {
    let sandbox = sandbox();
    sandbox.write("in.txt", "=1+1\n-5\na,\"b\"\nplain\n");
    let topology =
        Topology::copy("job", "in.txt", "out").option("out", "format", "csv").option("out", "roll_size", "22B");
    local(&sandbox, &topology.option("out", "roll_every", "1h")).succeeds();
    let files = files_under(&sandbox.path("out"));
    let texts: Vec<_> = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    assert_eq!(texts, ["line\n\"'=1+1\"\n-5\n", "line\n\"a,\"\"b\"\"\"\nplain\n"]);
    assert!(files.iter().all(|file| file.extension().unwrap() == "csv"));
}
