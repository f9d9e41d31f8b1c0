//! The `file` spout in each format, beside the same parser in a bare loop.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use gale::{Topology, json};

use crate::Result;
use crate::pairs::{Options, compare, print_heading, sum_over, timed};

pub const FIELDS: [&str; 5] = ["url", "user", "time", "status", "seconds"];
const BUFFER_BYTES: usize = 64 << 10;

type Bare<'a> = &'a dyn Fn() -> Result<i64>;

/// One request, as a typed program would read it.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Request<T> {
    pub url: T,
    pub user: T,
    pub time: i64,
    pub status: i64,
    pub seconds: f64,
}

pub fn request(number: u32) -> Request<String> {
    Request {
        url: format!("/{}/items/{}", ["api", "shop", "static"][number as usize % 3], number % 9973),
        user: format!("user{}", number % 1009),
        time: 1_900_000_000_000 + i64::from(number),
        status: [200, 200, 404, 500, 503][number as usize % 5],
        seconds: f64::from(number % 997) / 100.0,
    }
}

/// Prints a Markdown table. Each side adds up the lengths of the first field.
pub fn run(options: &Options) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let names = ["a.jsonl", "a.jsonl.gz", "a.csv", "quoted.csv"].map(|name| folder.path().join(name));
    let [jsonl, zipped, csv, quoted] = &names;
    write_jsonl(BufWriter::new(File::create(jsonl)?), options.records)?;
    write_jsonl(BufWriter::new(GzEncoder::new(File::create(zipped)?, Compression::fast())), options.records)?;
    write_csv(csv, csv::QuoteStyle::Necessary, options.records)?;
    write_csv(quoted, csv::QuoteStyle::NonNumeric, options.records)?;

    let open = |path| File::open(path).map(|file| BufReader::with_capacity(BUFFER_BYTES, file));
    let unzip = |path| open(path).map(|file| BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(file)));
    let whole = |line: &str| Ok(line.len());
    let url = |line: &str| Ok(std::hint::black_box(serde_json::from_str::<Request<&str>>(line)?).url.len());
    let rows: [(&str, &Path, &str, Bare<'_>); 5] = [
        ("lines", jsonl, "lines", &|| bare_lines(open(jsonl)?, whole)),
        ("lines, gzip", zipped, "lines", &|| bare_lines(unzip(zipped)?, whole)),
        ("jsonl", jsonl, "jsonl", &|| bare_lines(open(jsonl)?, url)),
        ("csv", csv, "csv", &|| bare_csv(csv)),
        ("csv, quoted", quoted, "csv", &|| bare_csv(quoted)),
    ];
    print_heading("Format", "Bare parser");
    for (name, path, format, bare) in rows {
        let spout = || {
            let mut topology = Topology::new("files");
            let fields = if format == "lines" { &[][..] } else { &FIELDS };
            topology.builtin_spout("tested", "file", json!({ "path": path, "format": format, "fields": fields }));
            sum_over(topology, "default", |record| Ok(record.text(0)?.len() as i64)).map(|(run, _)| run)
        };
        compare(name, options, spout, || timed(bare))?;
    }
    Ok(())
}

fn write_jsonl(mut file: impl Write, records: u32) -> Result<()> {
    for number in 0..records {
        serde_json::to_writer(&mut file, &request(number))?;
        file.write_all(b"\n")?;
    }
    Ok(file.flush()?)
}

fn write_csv(path: &Path, quoting: csv::QuoteStyle, records: u32) -> Result<()> {
    let mut file = csv::WriterBuilder::new().quote_style(quoting).from_path(path)?;
    (0..records).try_for_each(|number| file.serialize(request(number)))?;
    Ok(file.flush()?)
}

fn bare_lines(mut text: impl BufRead, length: impl Fn(&str) -> Result<usize>) -> Result<i64> {
    let (mut line, mut sum) = (String::new(), 0);
    while text.read_line(&mut line)? > 0 {
        sum += length(line.trim_end_matches('\n'))? as i64;
        line.clear();
    }
    Ok(sum)
}

fn bare_csv(path: &Path) -> Result<i64> {
    let mut file = csv::ReaderBuilder::new().buffer_capacity(BUFFER_BYTES).from_path(path)?;
    let (mut row, mut sum) = (csv::StringRecord::new(), 0);
    while file.read_record(&mut row)? {
        sum += row[0].len() as i64;
    }
    Ok(sum)
}
