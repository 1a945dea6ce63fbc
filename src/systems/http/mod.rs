//! HTTP to a server that an address names: HBase's REST gateway, WebHDFS, S3 or a schema registry.

pub mod download;

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use crate::io::Server;
use crate::io::retry::Passing;

/// Gives every status as a response, and leaves redirects to the caller. These servers are inside the
/// user's network, so a proxy that the environment sets for the internet is not used.
pub fn agent(server: &Server) -> ureq::Agent {
    agent_through(server, None)
}

pub fn agent_through(server: &Server, proxy: Option<ureq::Proxy>) -> ureq::Agent {
    let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier);
    configured(server, proxy, tls.build())
}

/// An agent that trusts these certificates in place of the machine's, and shows a chain of its own with that chain's
/// key. All are in PEM.
#[cfg(feature = "kafka")]
pub fn agent_with(
    server: &Server,
    trusted: Option<&str>,
    identity: Option<&(String, String)>,
) -> Result<ureq::Agent> {
    use ureq::tls::{ClientCert, PemItem, PrivateKey, parse_pem};

    let certificates = |pem: &str| {
        let mut certificates = Vec::new();
        for item in parse_pem(pem.as_bytes()) {
            if let PemItem::Certificate(certificate) = item? {
                certificates.push(certificate);
            }
        }
        anyhow::Ok(certificates)
    };
    let roots = match trusted {
        Some(pem) => RootCerts::new_with_certs(&certificates(pem)?),
        None => RootCerts::PlatformVerifier,
    };
    let mut tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots);
    if let Some((chain, key)) = identity {
        let key = PrivateKey::from_pem(key.as_bytes())?;
        tls = tls.client_cert(Some(ClientCert::new_with_certs(&certificates(chain)?, key)));
    }
    Ok(configured(server, None, tls.build()))
}

fn configured(server: &Server, proxy: Option<ureq::Proxy>, tls: TlsConfig) -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(proxy)
        .timeout_connect(Some(server.connect_timeout()))
        .timeout_recv_response(Some(server.timeout))
        .timeout_per_read(Some(server.timeout))
        .timeout_per_write(Some(server.timeout))
        .tls_config(tls);
    config.build().into()
}

/// `http://HOST:PORT` for one of the server's hosts.
pub fn origin(server: &Server, (host, port): &(String, u16)) -> String {
    format!("{}://{host}:{port}", if server.uses_tls { "https" } else { "http" })
}

/// The `Authorization` header that a gateway such as Knox wants, if there is a user with a password.
pub fn basic_authorization(server: &Server) -> Result<Option<String>> {
    let login = server.user.as_ref().zip(server.password()?);
    Ok(login
        .map(|(user, password)| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))))
}

/// Marks the failures that a restart of the server causes.
pub fn sort_error(error: ureq::Error) -> anyhow::Error {
    use ureq::Error::{ConnectionFailed, Io, Timeout};
    let may_pass = matches!(error, Io(_) | Timeout(_) | ConnectionFailed);
    if may_pass { anyhow!(error).context(Passing) } else { anyhow!(error) }
}
