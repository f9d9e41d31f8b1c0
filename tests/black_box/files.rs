//! Files named by a relative path travel with their topology.

use std::fs;

use gale_tests::{Topology, assert_counts, count_words, prose};

use crate::{cluster, sandbox};

#[test]
fn relative_paths_start_at_the_topology_file() {
    let cluster = cluster(1);
    cluster.write("jobs/texts/one.txt", "a b");
    cluster.write("jobs/texts/two words.txt", "b c");
    cluster.write("jobs/texts/notes.md", "not this");
    cluster.write("texts/one.txt", "above");

    for (name, path, text) in [("glob", "texts/*.txt", "a b b c"), ("parent", "../texts/one.txt", "above")] {
        for command in ["local", "submit --wait"] {
            let output = cluster.path(&format!("{name} by {command}"));
            cluster.write("jobs/job.json", Topology::word_count(name, path, &output).to_string());
            cluster.gale(command).arg("jobs/job.json").succeeds();
            assert_counts(&output, &count_words(text, 1));
        }
    }
}

#[test]
fn a_sent_file_outlives_its_original_and_the_machine_that_took_it() {
    let mut cluster = cluster(3);
    let text = prose(1000);
    let (original, output) = (cluster.write("book.txt", &text), cluster.path("counts"));
    let topology = Topology::word_count("book", "book.txt", &output).parallelism(&[("lines", 3)]).workers(3);
    cluster.write("job.json", topology.to_string());
    let receiver = cluster.leader();

    cluster.gale("submit job.json --inactive").env("GALE_URL", cluster.node(&receiver).url()).succeeds();
    cluster.kill_machine(&receiver);
    fs::remove_file(original).unwrap();
    fs::remove_dir_all(cluster.home(&receiver)).unwrap();

    cluster.leader();
    cluster.gale("activate book").succeeds();
    cluster.wait_for_state("book", "FINISHED");
    assert_counts(&output, &count_words(&text, 1));
}

#[test]
fn a_relative_path_that_was_not_sent_is_refused_with_the_curl_line_to_use() {
    let cluster = cluster(1);
    let message =
        cluster.api().submit(Topology::word_count("book", "book.txt", cluster.path("counts"))).is_refused(400);
    assert!(["book.txt", "curl", "resources"].iter().all(|clue| message.contains(clue)), "{message}");
}

#[cfg(feature = "full")]
#[test]
fn curl_sends_files_in_an_archive() {
    let cluster = cluster(1);
    cluster.write("book.txt", "a b a");
    cluster.write("job.json", Topology::word_count("book", "book.txt", cluster.path("counts")).to_string());
    cluster.program("tar").args(["czf", "files.tar.gz", "book.txt"]).succeeds();

    crate::curl(&cluster).args(["-F", "topology=@job.json", "-F", "resources=@files.tar.gz"]).succeeds();

    cluster.wait_for_state("book", "FINISHED");
    assert_counts(&cluster.path("counts"), &count_words("a b a", 1));
}

#[test]
fn a_missing_input_is_named() {
    let sandbox = sandbox();
    sandbox.write("job.json", Topology::word_count("book", "nowhere.txt", sandbox.path("counts")).to_string());
    for command in ["local job.json", "submit job.json"] {
        let message = sandbox.gale(command).fails();
        assert!(message.contains("nowhere.txt"), "{command}: {message}");
    }
}
