//! `gale components`, and the files that it writes.

use std::path::Path;
use std::{env, fs};

use gale_tests::items;
use serde_json::json;

use crate::sandbox;

#[test]
fn the_committed_page_and_schema_are_current() {
    for (flag, name) in [("--markdown", "reference.md"), ("--schema", "topology.schema.json")] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(name);
        let current = sandbox().gale("components").arg(flag).succeeds();
        if env::var_os("UPDATE").is_some() {
            fs::write(&path, &current).unwrap();
        }
        assert!(
            fs::read_to_string(path).unwrap() == current,
            "docs/{name} is out of date; run: UPDATE=1 cargo test --test black_box reference"
        );
    }
}

#[test]
fn every_component_and_option_is_listed_with_its_meaning() {
    let sandbox = sandbox();
    let list = sandbox.gale("components").json();
    for component in items(&list["components"]) {
        for described in items(&component["options"]).iter().chain([component]) {
            assert_ne!(described["description"], "", "in {}: {described}", component["type"]);
        }
    }
    let filter = sandbox.gale("components filter").json();
    let first = &filter["components"][0]["options"][0];
    assert_eq!(
        [&first["name"], &first["takes"], &first["required"]],
        [&json!("where"), &json!("expression"), &json!(true)]
    );
    assert!(sandbox.gale("components file").succeeds().contains("[`lines`, `jsonl`, `csv`; default `lines`]"));
    assert!(sandbox.gale("components filtre").fails().contains("did you mean `filter`"));
}
