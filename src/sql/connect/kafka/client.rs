//! A table's `properties.*`, which are the Java client's, as an address's login and librdkafka's properties.

use anyhow::Result;
use regex::Regex;

use super::Query;
use crate::sql::connect::inert;
use crate::sql::connect::options::{Options, escaped};
use crate::sql::syntax::ast::Setting;
use crate::sql::syntax::refuse;

/// Each with librdkafka's name for it.
const PASSED_ON: [(&str, &str); 5] = [
    ("client.id", "client.id"),
    ("compression.type", "compression.type"),
    ("max.request.size", "message.max.bytes"),
    ("sasl.mechanism", "sasl.mechanism"),
    ("security.protocol", "security.protocol"),
];

/// Numbers that tune a client, each with librdkafka's name for it and the range that it takes. A number outside
/// that is moved into it, which changes no row.
const TUNING: [(&str, &str, i64, i64); 11] = [
    ("batch.size", "batch.size", 1, i32::MAX as i64),
    ("connections.max.idle.ms", "connections.max.idle.ms", 0, i32::MAX as i64),
    ("fetch.max.wait.ms", "fetch.wait.max.ms", 0, 5000),
    ("fetch.min.bytes", "fetch.min.bytes", 1, 100_000_000),
    ("linger.ms", "linger.ms", 0, 5000),
    ("max.partition.fetch.bytes", "max.partition.fetch.bytes", 1, 1_000_000_000),
    ("metadata.max.age.ms", "topic.metadata.refresh.interval.ms", 1000, 3_600_000),
    ("receive.buffer.bytes", "socket.receive.buffer.bytes", 0, 100_000_000),
    ("request.timeout.ms", "request.timeout.ms", 1, 900_000),
    ("send.buffer.bytes", "socket.send.buffer.bytes", 0, 100_000_000),
    ("socket.connection.setup.timeout.ms", "socket.connection.setup.timeout.ms", 1000, i32::MAX as i64),
];

/// These keep their names. Several are secrets, or hold commas, and so stay out of the address.
const KEPT_APART: [&str; 11] = [
    "check.crcs",
    "client.dns.lookup",
    "client.rack",
    "ssl.key.password",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.password",
];

pub struct Client {
    /// `[USER:PASSWORD@]HOSTS`.
    pub authority: String,
    /// The properties that no job saves.
    pub unsaved: Vec<(String, String)>,
}

impl Client {
    /// Takes all properties that are left.
    pub fn new(options: &mut Options, query: &mut Query) -> Result<Client> {
        let brokers = options.require("properties.bootstrap.servers")?.value.replace(' ', "");
        // Java takes the name of a listener before each host, and makes nothing of it.
        let hosts: Vec<_> =
            brokers.split(',').map(|host| host.split_once("://").map_or(host, |(_, host)| host)).collect();
        let login = options.take("properties.sasl.jaas.config").map(|config| login(&config)).transpose()?;
        if options.choice("properties.isolation.level", "read_committed read_uncommitted")? == 1 {
            query.push(("isolation", "read_uncommitted".to_owned()));
        }
        // A store's content tells which of these it is.
        options.choice("properties.ssl.truststore.type", "JKS PKCS12 PEM")?;
        options.choice("properties.ssl.keystore.type", "JKS PKCS12 PEM")?;

        let mut properties = Vec::new();
        let mut unsaved = Vec::new();
        for (name, option) in options.take_all("properties.") {
            if let Some((_, own_name)) = PASSED_ON.iter().find(|(java_name, _)| *java_name == name) {
                if option.value.contains(',') {
                    refuse!(
                        option.at,
                        "'{}' cannot hold a comma here; give it with -X {own_name}=",
                        option.key
                    );
                }
                properties.push(format!("{own_name}={}", option.value));
            } else if let Some(&(_, own_name, least, most)) = TUNING.iter().find(|tuning| tuning.0 == name) {
                unsaved.push((own_name.to_owned(), option.number::<i64>()?.clamp(least, most).to_string()));
            } else if KEPT_APART.contains(&name.as_str()) {
                unsaved.push((name, option.value));
            } else if name == "ssl.endpoint.identification.algorithm" {
                let is_off = option.value.trim().is_empty() || option.choice("https none")? == 1;
                unsaved.push((name, if is_off { "none" } else { "https" }.to_owned()));
            } else if !inert::KAFKA_CLIENT.contains(&name.as_str()) {
                refuse!(
                    option.at,
                    "'{}' is a property of the Java client; give librdkafka's with -X or -F",
                    option.key
                );
            }
        }
        if !properties.is_empty() {
            query.push(("properties", properties.join(",")));
        }
        Ok(Client { authority: login.unwrap_or_default() + &hosts.join(","), unsaved })
    }
}

/// Reads `…PlainLoginModule required username="u" password="p";`. No message may repeat its text.
fn login(config: &Setting) -> Result<String> {
    let module = Regex::new(r"^\s*[\w.]*(?:Plain|Scram)LoginModule\s+required\s")?;
    let pair = Regex::new(r#"(\w+)\s*=\s*(?:"((?:[^"\\]|\\["\\])*)"|'([^'\\]*)'|([^\s;"'\\]+))"#)?;
    let escape = Regex::new(r"\\(.)")?;
    let mut pairs = Vec::new();
    for found in pair.captures_iter(&config.value) {
        let (_, [name, value]) = found.extract();
        pairs.push((name, escaped(&escape.replace_all(value, "$1"))));
    }
    pairs.sort();
    match &pairs[..] {
        [("password", password), ("username", user)] if module.is_match(&config.value) => {
            Ok(format!("{user}:{password}@"))
        }
        _ => refuse!(
            config.at,
            "'{}' takes PlainLoginModule or ScramLoginModule, with a username and a password; give other logins to librdkafka with -X or -F",
            config.key
        ),
    }
}
