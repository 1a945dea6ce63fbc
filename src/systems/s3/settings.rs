//! AWS's variables and its two files, `~/.aws/config` and `~/.aws/credentials`, and the endpoint that they name.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::io::Server;
use crate::state::durable::{self, At};

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The settings of the profile in use.
pub struct Profile {
    pub name: String,
    values: BTreeMap<String, String>,
}

impl Profile {
    pub fn load() -> Result<Profile> {
        let chosen = variable("AWS_PROFILE");
        let name = chosen.clone().unwrap_or_else(|| "default".to_owned());
        let mut values = BTreeMap::new();
        let mut is_found = false;
        for (path_variable, file) in
            [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
        {
            let in_home = || Some(std::env::home_dir()?.join(".aws").join(file));
            let Some(path) = variable(path_variable).map(PathBuf::from).or_else(in_home) else { continue };
            let Some(text) = durable::if_found(std::fs::read_to_string(&path)).at("read", &path)? else {
                continue;
            };
            let mut is_inside = false;
            for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
                if let Some((section, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                    is_inside = section.trim().trim_start_matches("profile ").trim() == name;
                    is_found |= is_inside;
                } else if let Some((key, value)) = line.split_once('=').filter(|_| is_inside) {
                    values.insert(key.trim().to_lowercase(), value.trim().to_owned());
                }
            }
        }
        ensure!(is_found || chosen.is_none(), "AWS_PROFILE names {name}, which AWS's files do not have");
        Ok(Profile { name, values })
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.values.get(key).filter(|value| !value.is_empty()).cloned()
    }
}

/// Where a bucket's requests go.
pub struct Endpoint {
    /// `http` or `https`.
    pub scheme: String,
    pub host: String,
    /// What stands before a key in a request's path: a slash, perhaps behind the bucket.
    pub root: String,
    pub region: String,
    pub is_amazon: bool,
}

impl Endpoint {
    pub fn of(server: &Server, profile: &Profile) -> Result<Endpoint> {
        let setting = |option: &str, variables: [&str; 2], key: &str| {
            let given = server.option(option).map(str::to_owned);
            given.or_else(|| variables.into_iter().find_map(variable)).or_else(|| profile.get(key))
        };
        let region = setting("region", ["AWS_REGION", "AWS_DEFAULT_REGION"], "region");
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        let is_name = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c));
        ensure!(is_name(&region), "the region is not a name such as eu-west-1");
        let url = setting("endpoint", ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url");
        let is_amazon = url.is_none();
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let url = url.unwrap_or_else(|| format!("https://s3.{region}.{domain}"));
        let parts = url.trim_end_matches('/').split_once("://");
        let (scheme, host) = parts
            .filter(|(scheme, host)| matches!(*scheme, "http" | "https") && !host.is_empty() && is_name(host))
            .context("an endpoint has the form http://HOST:PORT or https://HOST")?;
        let bucket = server.authority();
        let is_path_style = match server.option("path-style") {
            Some("true") => true,
            Some("false") => false,
            Some(_) => bail!("?path-style= takes true or false"),
            // Amazon's certificate does not cover a bucket with a dot in its name.
            None => !is_amazon || bucket.contains('.'),
        };
        let (host, root) = if is_path_style {
            (host.to_owned(), format!("/{bucket}/"))
        } else {
            (format!("{bucket}.{host}"), "/".to_owned())
        };
        Ok(Endpoint { scheme: scheme.to_owned(), host, root, region, is_amazon })
    }
}
