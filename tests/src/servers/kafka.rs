//! A Kafka broker in KRaft mode.

use std::net::TcpStream;
use std::ops::Deref;
use std::path::PathBuf;
use std::{env, fs};

use super::{KafkaClient, PASSWORD, make_certificates};
use crate::{Invocation, Port, Process, Sandbox, wait_for};

/// A short life is spent mostly on compiling, so the cheapest compiler and collector win.
const QUICK_START: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"];

/// One broker that is its own controller. It also has the methods of a [`KafkaClient`].
pub struct Kafka {
    /// Takes any client, in the clear.
    pub plain: Port,
    /// Needs TLS, and the user `gale` with [`PASSWORD`] by PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
    pub secure: Port,
    /// The authority of its certificate.
    pub ca: PathBuf,
    client: KafkaClient,
    flags: &'static [&'static str],
    process: Option<Process>,
    controller: Port,
    sandbox: Sandbox,
}

impl Kafka {
    /// Starts one, and waits until it serves.
    #[track_caller]
    pub fn start() -> Self {
        Self::start_with(&QUICK_START)
    }

    /// [`Self::start`], with these flags for the JVM.
    #[track_caller]
    pub fn start_with(flags: &'static [&'static str]) -> Self {
        let (sandbox, [plain, secure, controller]) = (Sandbox::new("java"), [(); 3].map(|()| Port::reserve()));
        let (ca, client) = (make_certificates(&sandbox), KafkaClient::new(&plain.to_string()));
        let keys = ["server.key", "server.pem"].map(|name| fs::read(sandbox.path(name)).expect("a PEM file"));
        sandbox.write("keystore.pem", keys.concat());
        let mut kafka = Self { plain, secure, ca, client, flags, process: None, controller, sandbox };
        kafka.sandbox.write("server.properties", kafka.properties());
        let users = [256, 512].map(|bits| format!("--add-scram=SCRAM-SHA-{bits}=[name=gale,password=\"{PASSWORD}\"]"));
        let format = "format --cluster-id Z2FsZS10ZXN0LWJyb2tlcg --config server.properties";
        kafka.java("kafka.tools.StorageTool").args(format.split(' ')).args(users).succeeds();
        kafka.restart();
        kafka
    }

    /// Kills it, with no warning.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it on the same ports and data, killing it first if need be, and waits until it serves.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        let process = self.process.insert(self.java("kafka.Kafka").arg("server.properties").spawn());
        let serves = || {
            assert!(process.is_running(), "the broker has exited: {}", process.stderr());
            TcpStream::connect(self.plain.to_string()).is_ok() && self.client.is_served()
        };
        wait_for("the broker serves", serves, |serves| *serves);
    }

    #[track_caller]
    fn java(&self, class: &str) -> Invocation {
        let home = || env::home_dir().expect("a home folder").join(".cache");
        let cache = env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty()).map_or_else(home, PathBuf::from);
        let jars = cache.join("gale/test-broker");
        assert!(jars.join("pom.xml").exists(), "there is no Kafka broker in {}; run tests/setup", jars.display());
        let java = self.sandbox.program("java").args(self.flags).arg("-XX:-UsePerfData").arg("-cp").arg(jars.join("*"));
        let temporary = format!("-Djava.io.tmpdir={}", self.sandbox.temporary_folder().display());
        java.args([&temporary, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", class])
    }

    fn properties(&self) -> String {
        let Self { plain, secure, controller, .. } = self;
        let (jaas, modules) = ("listener.name.secure", "org.apache.kafka.common.security");
        // A killed broker may register again only when its session has run out.
        format!(
            "process.roles=broker,controller
            node.id=1
            log.dirs=data
            controller.quorum.voters=1@{controller}
            controller.listener.names=CONTROLLER
            listeners=PLAINTEXT://{plain},SECURE://{secure},CONTROLLER://{controller}
            advertised.listeners=PLAINTEXT://{plain},SECURE://{secure}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
            ssl.keystore.type=PEM
            ssl.keystore.location=keystore.pem
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
            {jaas}.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required user_gale=\"{PASSWORD}\";
            {jaas}.scram-sha-256.sasl.jaas.config={modules}.scram.ScramLoginModule required;
            {jaas}.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;
            auto.create.topics.enable=false
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            transaction.state.log.replication.factor=1
            transaction.state.log.min.isr=1
            transaction.state.log.num.partitions=1
            log.cleaner.dedupe.buffer.size=2097152
            log.cleaner.backoff.ms=500
            log.index.size.max.bytes=1048576
            broker.heartbeat.interval.ms=1500
            broker.session.timeout.ms=6000
            "
        )
    }
}

impl Deref for Kafka {
    type Target = KafkaClient;

    fn deref(&self) -> &KafkaClient {
        &self.client
    }
}
