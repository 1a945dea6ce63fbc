//! Finds the keys that requests are signed with.
//!
//! Invariant: an instance's metadata service is asked only under `?credentials=instance`.

use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::settings::{Profile, variable};
use crate::io::Server;
use crate::systems::http;

const INSTANCE_SERVICE: &str = "http://169.254.169.254";
/// An instance's keys are renewed this long before they expire.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Deserialize)]
pub struct Keys {
    #[serde(rename = "AccessKeyId")]
    pub id: String,
    #[serde(rename = "SecretAccessKey")]
    pub secret: String,
    #[serde(rename = "Token")]
    pub token: Option<String>,
    #[serde(rename = "Expiration")]
    expiry: Option<String>,
}

/// No place has any keys.
#[derive(Debug)]
pub struct Missing;

impl std::fmt::Display for Missing {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(
            "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them in ~/.aws/credentials, or add ?credentials=instance for an instance's role or ?credentials=none for a public bucket",
        )
    }
}

pub enum Source {
    Anonymous,
    Given(Keys),
    /// It is read for each request, so that a job picks up keys that were renewed.
    Files,
    Instance(Mutex<Option<Keys>>),
}

impl Source {
    pub fn find(server: &Server, profile: &Profile) -> Result<Source> {
        match server.option("credentials") {
            Some("none") => return Ok(Source::Anonymous),
            Some("instance") => return Ok(Source::Instance(Mutex::new(None))),
            Some(_) => bail!("?credentials= takes instance or none"),
            None => {}
        }
        let from_environment = variable("AWS_ACCESS_KEY_ID");
        if let Some(id) = server.user.clone().or(from_environment.clone()) {
            let secret =
                server.password()?.context("an access key is given, but AWS_SECRET_ACCESS_KEY is not set")?;
            let token = variable("AWS_SESSION_TOKEN").filter(|_| from_environment.as_ref() == Some(&id));
            return Ok(Source::Given(Keys { id, secret, token, expiry: None }));
        }
        keys_of(profile).map(|_| Source::Files)
    }

    pub fn keys(&self, server: &Server) -> Result<Option<Keys>> {
        Ok(Some(match self {
            Source::Anonymous => return Ok(None),
            Source::Given(keys) => keys.clone(),
            Source::Files => keys_of(&Profile::load()?)?,
            Source::Instance(held) => {
                let mut held = held.lock().expect("a panic ends the process");
                let lasts = |keys: &Keys| {
                    let expiry = keys.expiry.as_deref().and_then(|time| time.parse::<Timestamp>().ok());
                    expiry.is_some_and(|expiry| expiry.duration_since(Timestamp::now()) > MARGIN)
                };
                let keys = match held.take().filter(lasts) {
                    Some(keys) => keys,
                    None => ask_instance(server).context("cannot get the keys of the instance's role")?,
                };
                held.insert(keys).clone()
            }
        }))
    }
}

fn keys_of(profile: &Profile) -> Result<Keys> {
    for key in ["role_arn", "credential_process", "sso_session", "sso_start_url", "web_identity_token_file"] {
        ensure!(
            profile.get(key).is_none(),
            "the AWS profile {} has {key}, which is not supported; export its keys with: aws configure export-credentials --format env",
            profile.name
        );
    }
    let Some(id) = profile.get("aws_access_key_id") else { bail!(Missing) };
    let secret = profile.get("aws_secret_access_key");
    let secret =
        secret.with_context(|| format!("the AWS profile {} has no aws_secret_access_key", profile.name))?;
    Ok(Keys { id, secret, token: profile.get("aws_session_token"), expiry: None })
}

/// Speaks version 2 of the service, which first hands out a token.
fn ask_instance(server: &Server) -> Result<Keys> {
    ensure!(
        !variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")),
        "AWS_EC2_METADATA_DISABLED is set"
    );
    let service =
        variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or_else(|| INSTANCE_SERVICE.to_owned());
    let service = service.trim_end_matches('/');
    let agent = http::agent(server);
    let text_of = |response: Result<ureq::http::Response<ureq::Body>, ureq::Error>| {
        let response = response.map_err(http::sort_error)?;
        ensure!(response.status().is_success(), "the service answers HTTP {}", response.status().as_u16());
        response.into_body().read_to_string().map_err(http::sort_error)
    };
    let request = agent.put(format!("{service}/latest/api/token"));
    let token = text_of(request.header("x-aws-ec2-metadata-token-ttl-seconds", "60").send_empty())?;
    let get = |role: &str| {
        let request = agent.get(format!("{service}/latest/meta-data/iam/security-credentials/{role}"));
        text_of(request.header("x-aws-ec2-metadata-token", token.trim()).call())
    };
    let roles = get("")?;
    let role = roles.lines().next().context("the instance has no role")?;
    serde_json::from_str(&get(role.trim())?).ok().context("the service's answer has no keys")
}
