//! The rows whose bolts are written on the `gale` crate. Each is compared with the built-ins at the same size.

use std::ffi::OsString;

use crate::cluster;
use crate::rows::Row;
use crate::workload::Workload;

/// The async rows count a tenth of the words, which takes about as long.
const ASYNC_LINES: usize = 200_000;

/// A Rust `count`; a Rust `split` and `count`; and an async `split` that waits once for each line.
pub fn all() -> Vec<Row> {
    let tracking = [("untracked", "at-most-once", "gale-2/2/2-exact"), ("acked", "at-least-once", "gale-2/2/2-acked")];
    let mut rows = Vec::new();
    for kind in ["bolt", "both", "async"] {
        rows.extend(tracking.map(|(tracking, guarantee, baseline)| Row {
            name: format!("rust-{kind}-{tracking}"),
            baseline,
            run: Box::new(move |work| {
                let smaller =
                    (kind == "async").then(|| Workload::generate(work.gale.clone(), ASYNC_LINES, work.words() / 10));
                let work = smaller.as_ref().unwrap_or(work);
                cluster::measure(work, |_, output| -> Vec<OsString> {
                    vec![
                        format!("-ctopology.guarantee={guarantee}").into(),
                        work.gale.with_file_name("bench-word-count").into(),
                        "--".into(),
                        kind.into(),
                        work.input.clone().into(),
                        work.passes.to_string().into(),
                        output.into(),
                    ]
                })
            }),
        }));
    }
    rows
}
