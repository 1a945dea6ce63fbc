//! Sends signed requests to one bucket, and sorts the answers that are faults.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::Body;
use ureq::http::{self as protocol, Method};

use super::credentials::Source;
use super::settings::{Endpoint, Profile};
use super::signing::{self, Headers, Unsigned};
use crate::io::Server;
use crate::io::retry::{Passing, retry};
use crate::systems::http;

pub type Response = protocol::Response<Body>;

pub struct Client {
    pub server: Server,
    endpoint: Endpoint,
    credentials: Source,
    agent: ureq::Agent,
    was_reached: AtomicBool,
}

pub struct Request<'a> {
    pub method: Method,
    pub key: &'a str,
    pub query: &'a [(&'a str, &'a str)],
    pub headers: &'a [(&'static str, &'a str)],
    pub body: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn new(method: Method, key: &'a str) -> Request<'a> {
        Request { method, key, query: &[], headers: &[], body: &[] }
    }
}

/// What the server says when it will not do something. The answer to a HEAD has only a status.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Fault {
    #[serde(skip)]
    pub status: u16,
    pub code: String,
    message: String,
    #[serde(skip)]
    region: Option<String>,
}

impl Fault {
    fn may_pass(&self) -> bool {
        let codes =
            ["InternalError", "SlowDown", "RequestTimeout", "ConditionalRequestConflict", "IncompleteBody"];
        matches!(self.status, 408 | 429 | 500 | 502..) || codes.contains(&self.code.as_str())
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.code.as_str() {
            "" => write!(f, "the server answers HTTP {}", self.status)?,
            code => write!(f, "{:.300} ({code})", self.message.trim_end_matches('.'))?,
        }
        match (self.status, self.code.as_str(), &self.region) {
            (.., Some(region)) => write!(f, "; the bucket is in {region}, so add ?region={region}"),
            (_, "RequestTimeTooSkewed", _) => f.write_str("; set this machine's clock"),
            (_, "NoSuchBucket", _) => f.write_str("; create the bucket, or check its name and ?endpoint="),
            (401 | 403, ..) => {
                f.write_str("; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and what they may do")
            }
            _ => Ok(()),
        }
    }
}

impl std::error::Error for Fault {}

/// `None` if the server says that the object is not there. Only its own word counts, and not a gateway's bare 404.
pub fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.downcast_ref().is_some_and(|fault: &Fault| fault.code == "NoSuchKey") => Ok(None),
        result => result.map(Some),
    }
}

pub fn has_status(error: &anyhow::Error, status: u16) -> bool {
    error.downcast_ref().is_some_and(|fault: &Fault| fault.status == status)
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn body_of(response: Response) -> Result<Vec<u8>> {
    response.into_body().into_with_config().limit(u64::MAX).read_to_vec().map_err(http::sort_error)
}

impl Client {
    pub fn new(server: &Server) -> Result<Client> {
        let profile = Profile::load()?;
        let endpoint = Endpoint::of(server, &profile)?;
        // Amazon is on the internet, unlike a server that the user names.
        let proxy = endpoint.is_amazon.then(ureq::Proxy::try_from_env).flatten();
        Ok(Client {
            server: server.clone(),
            credentials: Source::find(server, &profile)?,
            agent: http::agent_through(server, proxy),
            endpoint,
            was_reached: AtomicBool::new(false),
        })
    }

    /// Repeats `attempt` while it fails in a way that may pass, unless the server was never reached.
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        retry(&self.server, || match attempt() {
            Err(error) if error.is::<Passing>() && !self.was_reached.load(Relaxed) => {
                Err(anyhow!("{}: {error:#}; check ?endpoint=", self.endpoint.host))
            }
            result => result,
        })
    }

    /// The body of the answer.
    pub fn ask(&self, request: &Request) -> Result<Vec<u8>> {
        self.retry(|| body_of(self.send(request)?))
    }

    /// An answer in XML. A long operation may report its fault there, behind the status 200.
    pub fn ask_for<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.retry(|| {
            let body = body_of(self.send(request)?)?;
            let text = String::from_utf8_lossy(&body);
            if text.contains("<Error>") {
                return Err(sorted(Fault {
                    status: 200,
                    ..quick_xml::de::from_str(&text).unwrap_or_default()
                }));
            }
            quick_xml::de::from_str(&text).context("the answer is not S3's; check ?endpoint=")
        })
    }

    /// How `key` is named as the source of a copy.
    pub fn copy_source(&self, key: &str) -> String {
        signing::encode_path(&format!("/{}/{key}", self.server.authority()))
    }

    /// One attempt.
    pub fn send(&self, request: &Request) -> Result<Response> {
        let Endpoint { scheme, host, root, region, .. } = &self.endpoint;
        let path = signing::encode_path(&format!("{root}{}", request.key));
        let query = signing::encode_query(request.query);
        let mut headers: Headers =
            request.headers.iter().map(|&(name, value)| (name, value.to_owned())).collect();
        headers.insert("host", host.clone());
        if let Some(keys) = self.credentials.keys(&self.server)? {
            let unsigned =
                Unsigned { method: request.method.as_str(), path: &path, query: &query, body: request.body };
            signing::sign(&unsigned, &mut headers, &keys, region, jiff::Timestamp::now());
        }
        let mark = if query.is_empty() { "" } else { "?" };
        let url = format!("{scheme}://{host}{path}{mark}{query}");
        let mut sent = protocol::Request::builder().method(&request.method).uri(url);
        for (name, value) in headers {
            sent = sent.header(name, value);
        }
        let response = match request.method {
            Method::PUT | Method::POST => self.agent.run(sent.body(request.body)?),
            _ => self.agent.run(sent.body(())?),
        };
        let response = response.map_err(http::sort_error)?;
        self.was_reached.store(true, Relaxed);
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status().as_u16();
        let elsewhere = header(&response, "x-amz-bucket-region").filter(|own| own != region && status != 404);
        let elsewhere = elsewhere.map(str::to_owned);
        let text = response.into_body().read_to_string().unwrap_or_default();
        Err(sorted(Fault { status, region: elsewhere, ..quick_xml::de::from_str(&text).unwrap_or_default() }))
    }
}

fn sorted(fault: Fault) -> anyhow::Error {
    if fault.may_pass() { anyhow!(fault).context(Passing) } else { anyhow!(fault) }
}
