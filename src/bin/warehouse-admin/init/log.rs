//! Tries the log's format on its real lines, and finds the field that tells visitors apart.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rtdw::io::Address;
use rtdw::job::grouped;
use rtdw::notice;
use rtdw::record::same_name;
use serde_json::{Map, Value};

use super::sibling::Siblings;
use super::text;

/// What logs call a client's address.
const ADDRESSES: [&str; 5] = ["remote_addr", "client_ip", "clientip", "remote_ip", "ip"];

#[derive(clap::Args)]
#[group(id = "log_flags")]
#[command(next_help_heading = "An access log")]
pub struct Flags {
    /// The log and its rotated files, as in '/var/log/nginx/access.log*'
    #[arg(long, value_name = "GLOB")]
    log: Option<String>,
    /// Take its format from this nginx configuration
    #[arg(long, value_name = "FILE", requires = "log")]
    nginx_conf: Option<PathBuf>,
    /// The name of the log_format in --nginx-conf [default: the only one]
    #[arg(long, value_name = "NAME", requires = "nginx_conf")]
    log_name: Option<String>,
    /// combined, common, main, json, or the text of an nginx log_format [default: combined]
    #[arg(long, value_name = "FORMAT", requires = "log", conflicts_with = "nginx_conf")]
    log_format: Option<String>,
    /// The escape= mode of a --log-format
    #[arg(long, value_name = "MODE", requires = "log_format")]
    escape: Option<String>,
    /// Each line is wrapped in this field of a JSON object: log for Docker, message for Filebeat
    #[arg(long, value_name = "FIELD", requires = "log")]
    line_field: Option<String>,
    /// The field that holds the time, if it is not a usual one
    #[arg(long, value_name = "FIELD", requires = "log")]
    time: Option<String>,
    /// The field that tells visitors apart [default: the client's address]
    #[arg(long, value_name = "FIELD", requires = "log")]
    visitor: Option<String>,
}

impl Flags {
    pub fn is_given(&self) -> bool {
        self.log.is_some()
    }

    /// Those that are `log-parse`'s own.
    fn format(&self) -> Result<Vec<String>> {
        let conf = self.nginx_conf.as_deref().map(text::full_path).transpose()?;
        let flags = [
            ("--nginx-conf", &conf),
            ("--log-name", &self.log_name),
            ("--log-format", &self.log_format),
            ("--escape", &self.escape),
            ("--line-field", &self.line_field),
            ("--time", &self.time),
        ];
        Ok(flags
            .into_iter()
            .filter_map(|(flag, value)| Some(format!("{flag}={}", value.as_ref()?)))
            .collect())
    }
}

pub struct Log {
    pub address: String,
    pub format: Vec<String>,
    pub visitor: String,
    pub fields: Vec<String>,
    requests: u64,
}

impl Log {
    pub fn survey(flags: &Flags, siblings: &Siblings) -> Result<Option<Log>> {
        flags.log.as_deref().map(|given| Log::read(given, flags, siblings).context("--log")).transpose()
    }

    fn read(given: &str, flags: &Flags, siblings: &Siblings) -> Result<Log> {
        let address = Address::parse(given)?.saved();
        let format = flags.format()?;
        let arguments: Vec<_> = [&address].into_iter().chain(&format).map(String::as_str).collect();
        let trial = siblings.run("log-parse", &arguments)?;
        ensure!(trial.line_count > 0, "{address} has no line to try the format on; make a request first");
        let record: Map<String, Value> = serde_json::from_str(&trial.first_line)?;
        let fields: Vec<_> = record.keys().cloned().collect();
        let listed = fields.join(", ");
        ensure!(
            record.get("nginx_ts").is_some_and(Value::is_number),
            "no field is known to hold the time; name it with --time (found: {listed})"
        );
        let find = |wanted: &str| fields.iter().find(|field| same_name(field, wanted));
        let visitor = match &flags.visitor {
            Some(wanted) => find(wanted),
            None => ADDRESSES.into_iter().find_map(find),
        };
        let Some(visitor) = visitor.cloned() else {
            bail!("name one of the log's fields that tells visitors apart with --visitor (found: {listed})")
        };
        for line in trial.warnings.lines() {
            notice::warn(line);
        }
        Ok(Log { address, format, visitor, fields, requests: trial.line_count })
    }

    pub fn describe(&self) -> String {
        format!(
            "table:dm_traffic counts the log's {} requests by day, and their visitors by {}.",
            grouped(self.requests),
            self.visitor
        )
    }
}
