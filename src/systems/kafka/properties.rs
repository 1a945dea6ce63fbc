//! Which of librdkafka's properties a user may set.
//!
//! Invariant: any value may be a password, so no message here repeats one.

use anyhow::{Context, Result, ensure};

use super::tls;
use crate::io::{Properties, Property, Server};

/// `-X` refuses these. In a file they are passed over, since kcat may share it.
const OURS: [&str; 17] = [
    "bootstrap.servers",
    "metadata.broker.list",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "isolation.level",
    "group.instance.id",
    "group.protocol",
    "partition.assignment.strategy",
    "transactional.id",
    "enable.idempotence",
    "acks",
    "request.required.acks",
    "delivery.report.only.error",
    "log.queue",
];

pub fn check_flags(properties: &Properties) -> Result<()> {
    for Property { name, .. } in &properties.from_flags {
        ensure!(!OURS.contains(&name.as_str()), "-X {name} cannot be set: exact delivery depends on it");
    }
    Ok(())
}

/// All that the user has set for one address. Later ones override earlier ones.
pub fn of_user(server: &Server, run: &Properties) -> Result<Vec<Property>> {
    let mut properties = of_address(server)?;
    for (name, value) in server.unsaved_properties() {
        properties.push(Property { name: name.clone(), value: value.clone() });
    }
    properties.extend(run.from_file.iter().chain(&run.from_flags).cloned());
    if let Some(path) = server.option("config") {
        properties.extend(Property::read_all(path.as_ref())?);
    }
    properties.retain(|Property { name, .. }| !OURS.contains(&name.as_str()) && !name.starts_with("kcat."));
    tls::translate(properties).with_context(|| server.to_string())
}

/// The `?properties=a=1,b=2` of an address. A job saves its addresses, so they take no secret.
fn of_address(server: &Server) -> Result<Vec<Property>> {
    let mut properties = Vec::new();
    for text in server.option("properties").into_iter().flat_map(|list| list.split(',')) {
        let Property { name, value } =
            Property::parse(text).context("?properties= takes NAME=VALUE[,NAME=VALUE]")?;
        ensure!(!OURS.contains(&name.as_str()), "{name} cannot be set: exact delivery depends on it");
        ensure!(
            !["password", "passphrase", "secret", "key.pem", "keystore.key", "oauthbearer"]
                .iter()
                .any(|word| name.contains(word)),
            "an address may be saved, so it cannot hold {name}; put that in the file of -F or ?config="
        );
        properties.push(Property { name, value });
    }
    Ok(properties)
}
