//! A schema registry, through the part of Confluent's HTTP API that a producer and a consumer use.
//!
//! An id never changes its schema, and registering one again gives the same id. So every answer is kept, and
//! every request may be repeated.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};

use crate::bad;
use crate::format::message::Registry;
use crate::format::{Format, Options, avro};
use crate::io::retry::{Passing, retry};
use crate::io::{Property, Server};
use crate::record::excerpt;
use crate::systems::http;
use crate::systems::kafka::tls::Tls;

const LOGIN_VARIABLE: &str = "RTDW_REGISTRY_LOGIN";
const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const MAX_ANSWER_BYTES: u64 = 16 << 20;
const MAX_REFERENCES: usize = 100;
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The code with which a registry says that it lacks a schema. A wrong URL gives the status 404 without it.
const UNKNOWN_SCHEMA: u64 = 40403;

struct HttpRegistry {
    /// Any of them may answer.
    urls: Vec<String>,
    authorization: Option<String>,
    never_registers: bool,
    agent: ureq::Agent,
    /// The topic's address, which says how long to wait.
    server: Server,
    has_answered: AtomicBool,
    /// By id: the schema, or why a message with that id is a bad record.
    schemas: Mutex<HashMap<u32, Result<Arc<avro::Schema>, String>>>,
    /// By subject and schema.
    ids: Mutex<HashMap<(String, String), u32>>,
}

/// The registry of one part of a message, if its format has one. Nothing is asked of it yet.
pub fn open(options: &Options, server: &Server) -> Result<Option<Arc<dyn Registry>>> {
    let avro = &options.avro;
    let Some(urls) = avro.registry.as_ref().filter(|_| options.format.is_some_and(Format::has_registry))
    else {
        return Ok(None);
    };
    let of_variable =
        || Some(format!("Basic {}", BASE64_STANDARD.encode(std::env::var(LOGIN_VARIABLE).ok()?)));
    let property = |(name, value): &(String, String)| Property { name: name.clone(), value: value.clone() };
    let tls =
        Tls::of(&avro.login.tls.iter().map(property).collect::<Vec<_>>()).context("the schema registry")?;
    Ok(Some(Arc::new(HttpRegistry {
        urls: urls.split(',').map(|url| url.trim().trim_end_matches('/').to_owned()).collect(),
        authorization: avro.login.authorization.clone().or_else(of_variable),
        agent: http::agent_with(server, tls.trusted.as_deref(), tls.identity.as_ref())?,
        never_registers: avro.never_registers,
        server: server.clone(),
        has_answered: AtomicBool::new(false),
        schemas: Mutex::default(),
        ids: Mutex::default(),
    })))
}

impl HttpRegistry {
    /// Sends `body`, or else gets `path`. Returns the status and the answer.
    fn ask(&self, path: &str, body: Option<&Json>) -> Result<(u16, Json)> {
        let ask_any = || {
            let mut answer = self.ask_one(&self.urls[0], path, body);
            for url in &self.urls[1..] {
                if answer.as_ref().is_err_and(|error| error.is::<Passing>()) {
                    answer = self.ask_one(url, path, body);
                }
            }
            answer
        };
        // One that has never answered is more likely a wrong address than a restart.
        let answer = if self.has_answered.load(Relaxed) { retry(&self.server, ask_any)? } else { ask_any()? };
        self.has_answered.store(true, Relaxed);
        Ok(answer)
    }

    fn ask_one(&self, url: &str, path: &str, body: Option<&Json>) -> Result<(u16, Json)> {
        let unreachable = || format!("cannot reach the schema registry {url}");
        let mut request =
            ureq::http::Request::builder().uri(format!("{url}{path}")).header("Accept", MEDIA_TYPE);
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let response = match body {
            Some(body) => {
                let request = request.method("POST").header("Content-Type", MEDIA_TYPE);
                self.agent.run(request.body(body.to_string()).with_context(unreachable)?)
            }
            None => self.agent.run(request.body(()).with_context(unreachable)?),
        };
        let mut response = response.map_err(http::sort_error).with_context(unreachable)?;
        let text = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        let text = text.map_err(http::sort_error).with_context(unreachable)?;
        match response.status().as_u16() {
            401 | 403 => bail!(
                "the schema registry {url} refuses this login; check 'basic-auth.user-info' or {LOGIN_VARIABLE}"
            ),
            status @ (408 | 429 | 500..) => Err(anyhow!("it answers {status}: {}", excerpt(&text))
                .context(Passing)
                .context(unreachable())),
            status => Ok((status, serde_json::from_slice(&text).unwrap_or_default())),
        }
    }

    fn unexpected(&self, status: u16, answer: &Json) -> anyhow::Error {
        let url = &self.urls[0];
        match answer["message"].as_str() {
            Some(message) => anyhow!("the schema registry {url} answers {status}: {}", excerpt(message)),
            None => anyhow!("{url} answers {status}, and not as a schema registry does; check the URL"),
        }
    }

    /// The inner error is why a message with this id is a bad record.
    fn fetch(&self, id: u32) -> Result<Result<Arc<avro::Schema>, String>> {
        let (status, answer) = self.ask(&format!("/schemas/ids/{id}"), None)?;
        if status == 404 && answer["error_code"] == UNKNOWN_SCHEMA {
            return Ok(Err(format!(
                "the schema registry {} has no schema {id}; check that it is the writer's",
                self.urls[0]
            )));
        }
        let text = answer["schema"].as_str().ok_or_else(|| self.unexpected(status, &answer))?;
        if let Some(kind) = answer["schemaType"].as_str().filter(|&kind| kind != "AVRO") {
            return Ok(Err(format!(
                "the message's schema {id} is in {}, and only Avro is supported",
                excerpt(kind)
            )));
        }
        let mut earlier = Vec::new();
        self.fetch_references(&answer, &mut HashSet::new(), &mut earlier)?;
        let schema = avro::Schema::parse_with(text, &earlier);
        Ok(Ok(Arc::new(schema.with_context(|| format!("the schema {id} of {}", self.urls[0]))?)))
    }

    /// Adds the schemas that `answer` refers to, each behind those that it refers to itself.
    fn fetch_references(
        &self,
        answer: &Json,
        seen: &mut HashSet<String>,
        texts: &mut Vec<String>,
    ) -> Result<()> {
        for reference in answer["references"].as_array().into_iter().flatten() {
            let subject = utf8_percent_encode(reference["subject"].as_str().unwrap_or_default(), IN_PATH);
            let path =
                format!("/subjects/{subject}/versions/{}", reference["version"].as_i64().unwrap_or(-1));
            if !seen.insert(path.clone()) {
                continue;
            }
            ensure!(
                seen.len() <= MAX_REFERENCES,
                "a schema refers to more than the limit of {MAX_REFERENCES} others"
            );
            let (status, referred) = self.ask(&path, None)?;
            let text = referred["schema"].as_str().ok_or_else(|| self.unexpected(status, &referred))?;
            self.fetch_references(&referred, seen, texts)?;
            texts.push(text.to_owned());
        }
        Ok(())
    }
}

impl Registry for HttpRegistry {
    fn schema(&self, id: u32) -> Result<Arc<avro::Schema>> {
        let mut schemas = self.schemas.lock().expect("a panic ends the process");
        let known = match schemas.get(&id) {
            Some(known) => known.clone(),
            None => self.fetch(id)?,
        };
        schemas.insert(id, known.clone());
        known.map_err(|cause| bad!("{cause}"))
    }

    fn register(&self, subject: &str, schema: &avro::Schema) -> Result<u32> {
        let key = (subject.to_owned(), schema.json().to_owned());
        let mut ids = self.ids.lock().expect("a panic ends the process");
        if let Some(&id) = ids.get(&key) {
            return Ok(id);
        }
        let action = if self.never_registers { "" } else { "/versions" };
        let path = format!("/subjects/{}{action}", utf8_percent_encode(subject, IN_PATH));
        let (status, answer) = self.ask(&path, Some(&json!({"schema": schema.json()})))?;
        let Some(id) = answer["id"].as_u64().filter(|_| status == 200) else {
            let cause = self.unexpected(status, &answer);
            if status == 409 {
                bail!(
                    "the schema of these records does not agree with the subject {subject} ({cause}); keep the columns' types, or write to a new topic or subject"
                );
            }
            if self.never_registers {
                return Err(cause
                    .context(format!("'auto.register.schemas' is false, and {subject} lacks this schema")));
            }
            return Err(cause.context(format!("cannot register a schema as {subject}")));
        };
        let id = u32::try_from(id).context("the schema registry gives an id of more than four bytes")?;
        ids.insert(key, id);
        Ok(id)
    }
}
