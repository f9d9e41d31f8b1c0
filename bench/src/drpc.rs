//! The round trip of a DRPC call: one caller on one HTTP connection, every answer checked.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Instant;

use gale_tests::{Cluster, Sandbox, Topology, wait_for};
use serde_json::json;

use crate::Result;

const WARM_UP: usize = 1000;

#[derive(clap::Args)]
pub struct Options {
    /// Calls in each row.
    #[arg(long, default_value = "20000")]
    calls: std::num::NonZeroUsize,
}

/// Prints a Markdown table: the answering bolt in the spout's worker, and then in another.
pub fn run(options: &Options) -> Result<()> {
    let gale = &std::env::current_exe()?.with_file_name("gale");
    println!("| DRPC round trip | Median µs | 99% µs | 99.9% µs |\n|---|--:|--:|--:|");
    for (row, workers) in [("one worker", 1), ("two workers", 2)] {
        let micros = measure(gale, workers, options.calls.get())?;
        let [median, high, higher] = [500, 990, 999].map(|thousandths| micros[micros.len() * thousandths / 1000]);
        println!("| {row} | {median} | {high} | {higher} |");
    }
    Ok(())
}

/// Each call's time, sorted.
fn measure(gale: &Path, workers: u32, calls: usize) -> Result<Vec<u128>> {
    let cluster = Cluster::start(Sandbox::new(gale), 1);
    let echo = Topology::new("echo").spout("calls", "drpc", json!({ "function": "echo" }));
    cluster.submit(echo.bolt("answer", "drpc", json!({})).shuffle("calls", "answer").workers(workers));
    wait_for("the function is served", || cluster.api().get("/drpc/echo"), |reply| reply.status == 200);

    let token = cluster.gale("token").succeeds();
    let socket = TcpStream::connect(cluster.node("n1").http.to_string())?;
    socket.set_nodelay(true)?;
    let mut connection = BufReader::new(socket);
    let mut micros = Vec::new();
    for number in 0..WARM_UP + calls {
        let request =
            format!("GET /drpc/echo/{number} HTTP/1.1\r\nHost: gale\r\nAuthorization: Bearer {}\r\n\r\n", token.trim());
        let began = Instant::now();
        let answer = exchange(&mut connection, &request)?;
        micros.push(began.elapsed().as_micros());
        if answer != number.to_string() {
            return Err(format!("call {number} was answered with: {answer}").into());
        }
    }
    let mut micros = micros.split_off(WARM_UP);
    micros.sort_unstable();
    Ok(micros)
}

/// A blocking HTTP client hands each request to a thread of its own, which would be measured too.
fn exchange(connection: &mut BufReader<TcpStream>, request: &str) -> Result<String> {
    connection.get_mut().write_all(request.as_bytes())?;
    let (mut length, mut line, mut body) = (0, String::new(), String::new());
    while connection.read_line(&mut line)? > "\r\n".len() {
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse()?;
        }
        line.clear();
    }
    connection.take(length).read_to_string(&mut body)?;
    Ok(body)
}
