//! Looks 500 ids up in a slow service, 50 at a time on one executor, and prints the answers in order.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use gale::tokio::io::{AsyncReadExt, AsyncWriteExt};
use gale::tokio::net::{TcpListener, TcpStream};
use gale::{AsyncBolt, AsyncOutput, Calls, Context, Error, Result, Topology, Tuple, json, tokio};

#[derive(Default)]
struct Lookup {
    service: Option<SocketAddr>,
}

impl AsyncBolt for Lookup {
    async fn prepare(&mut self, _: &mut Context) -> Result {
        self.service = Some(start_service().await?);
        Ok(())
    }

    async fn execute(&self, input: &Tuple<'_>, out: &mut AsyncOutput) -> Result {
        let id = input.int("id")?;
        let mut connection = TcpStream::connect(self.service.ok_or_else(|| Error::new("no service"))?).await?;
        connection.write_i64(id).await?;
        let mut name = String::new();
        connection.read_to_string(&mut name).await?;
        out.emit((id, name));
        Ok(())
    }
}

/// Stands in for a database: a server on loopback that takes 10 to 40 ms to answer.
async fn start_service() -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((mut connection, _)) = listener.accept().await {
            tokio::spawn(async move {
                let id = connection.read_i64().await?;
                tokio::time::sleep(Duration::from_millis(10 + id.unsigned_abs() % 4 * 10)).await;
                connection.write_all(format!("customer-{id}").as_bytes()).await
            });
        }
    });
    Ok(address)
}

fn main() -> std::process::ExitCode {
    let mut topology = Topology::new("lookup");
    topology.spout_iter("ids", (0..500).map(|id| [id])).emits(["id"]);
    let calls = Calls::ordered(50).timeout(Duration::from_secs(10));
    topology.async_bolt("lookup", calls, Lookup::default).emits(["id", "name"]).shuffle_grouping("ids");
    topology.builtin_bolt("print", "print", json!({})).global_grouping("lookup");
    topology.run()
}
