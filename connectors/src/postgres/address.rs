//! Where a server is, and how far it is trusted.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

/// How soon a server that has vanished is noticed, unless the URL says otherwise.
const SILENCE: Duration = Duration::from_secs(10);

pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// The hosts and ports, for messages.
    pub name: String,
}

impl Address {
    pub fn new(url: &str, ca: Option<PathBuf>) -> Result<Self, String> {
        let config = parse(url, ca.is_some()).map_err(|cause| format!("its `url` cannot be used: {cause}"))?;
        let mut roots = RootCertStore::empty();
        if let Some(path) = ca {
            let found = CertificateDer::pem_file_iter(&path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let found = found.map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
            if roots.add_parsable_certificates(found).0 == 0 {
                return Err(format!("{} holds no certificate in PEM form", path.display()));
            }
        } else if config.get_ssl_mode() != SslMode::Disable {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        #[allow(deprecated, reason = "the post-quantum provider takes several times as long to build")]
        let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
        let tls = MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth());
        let port = |index| config.get_ports().get(index).or(config.get_ports().first()).unwrap_or(&5432);
        let names = config.get_hosts().iter().enumerate().map(|(index, host)| match host {
            Host::Tcp(host) => format!("{host}:{}", port(index)),
            Host::Unix(folder) => folder.display().to_string(),
        });
        Ok(Self { name: names.collect::<Vec<_>>().join(","), tls, config })
    }
}

/// TLS always checks the server's certificate and name. It is required for any other machine, unless it is disabled.
pub fn parse(url: &str, has_ca: bool) -> Result<Config, String> {
    let url = url.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = url.parse().map_err(|error| super::database::words_of(&error))?;
    if config.get_hosts().is_empty() {
        return Err("it names no host".into());
    }
    let is_local = |host: &Host| match host {
        Host::Tcp(host) => host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    };
    let is_local = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
    match config.get_ssl_mode() {
        SslMode::Disable if has_ca => return Err("`sslmode=disable` contradicts the option `ca`".into()),
        SslMode::Prefer => _ = config.ssl_mode(if is_local && !has_ca { SslMode::Disable } else { SslMode::Require }),
        _ => (),
    }
    config.connect_timeout(*config.get_connect_timeout().unwrap_or(&SILENCE));
    config.tcp_user_timeout(*config.get_tcp_user_timeout().unwrap_or(&(3 * SILENCE)));
    config.keepalives_idle(config.get_keepalives_idle().min(SILENCE));
    config.keepalives_interval(config.get_keepalives_interval().unwrap_or(SILENCE));
    config.application_name(config.get_application_name().unwrap_or("gale").to_owned());
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached_in_the_clear_by_default() {
        let mode = |url: &str, has_ca| parse(url, has_ca).map(|config| config.get_ssl_mode());
        for local in ["postgres://a@localhost/b", "postgres://a@[::1]/b", "host=/run/postgresql user=a"] {
            assert_eq!(mode(local, false), Ok(SslMode::Disable));
            assert_eq!(mode(local, true), Ok(SslMode::Require));
        }
        for far in ["db.example/b", "localhost,db.example/b", "db.example/b?sslmode=prefer", "::?sslmode=verify-full"] {
            let url = format!("postgres://a@{}", far.replace("::", "localhost/b"));
            assert_eq!(mode(&url, false), Ok(SslMode::Require));
        }
        assert_eq!(mode("postgres://a@db.example/b?sslmode=disable", false), Ok(SslMode::Disable));
        assert!(mode("postgres://a@db.example/b?sslmode=disable", true).is_err());
    }
}
