//! The `kafka` and `upsert-kafka` connectors, whose options become those of a `kafka://` address.

mod client;
mod parts;
mod range;

use anyhow::Result;

use super::formats::{format_key, formatted};
use super::options::{Options, escaped};
use super::{Connector, Flow, Style};
use crate::format::MessageParts;
use crate::io::Server;
use crate::record::time::Zone;
use crate::sql::syntax::refuse;

/// These tune how Flink buffers, names its transactions and polls for partitions. rtdw finds new partitions anyway.
const INERT: &[&str] = &[
    "scan.topic-partition-discovery.interval",
    "sink.buffer-flush.interval",
    "sink.buffer-flush.max-rows",
    "sink.transaction-naming-strategy",
    "sink.transactional-id-prefix",
];

/// The options of an address, by name.
type Query = Vec<(&'static str, String)>;

/// `zone` is the session's.
pub fn topic(options: &mut Options, is_upsert: bool, zone: &Zone) -> Result<Connector> {
    let mut query = Query::new();
    let topics = topics(options, &mut query)?;
    let is_plural = !query.is_empty() || topics.contains(';');
    if is_upsert && options.table.key.is_empty() {
        refuse!(options.table.name.at, "upsert-kafka needs a PRIMARY KEY");
    }
    options.accept(INERT);
    // A job writes exactly once, which meets each of these.
    options.choice("sink.delivery-guarantee sink.semantic", "at-least-once exactly-once none")?;

    if is_upsert {
        query.push(("changes", "upserts".to_owned()));
    } else {
        query.push(("tombstones", "skip".to_owned()));
    }
    // Flink has no such option. It is the way past messages that are gone, where a job would stop.
    if let Some(expired) = options.take("expired") {
        expired.choice("skip")?;
        query.push(("expired", "skip".to_owned()));
    }
    let mut parts = MessageParts::default();
    let mut key_query = Query::new();
    let key = parts::key_columns(options, is_upsert, &mut key_query, &mut parts)?;
    let topic_column = parts::metadata(options, zone, &mut parts)?;
    if is_partition_fixed(options, !key.is_empty())? {
        query.push(("partitioner", "fixed".to_owned()));
    }
    query.extend(key_query);
    range::add(options, is_upsert, &mut query)?;
    if is_plural
        && query.iter().any(|(name, bound)| ["start", "end"].contains(name) && bound.starts_with("offsets:"))
    {
        refuse!(options.table.name.at, "'specific-offsets' are for one topic, here and in Flink");
    }
    let client = client::Client::new(options, &mut query)?;

    let query: Vec<_> = query.iter().map(|(name, value)| format!("{name}={}", escaped(value))).collect();
    let path = Server::escape_path(&topics);
    let mut address = options.address(&format!("kafka://{}/{path}?{}", client.authority, query.join("&")))?;
    if let Some(server) = address.host_mut() {
        server.add_unsaved_properties(client.unsaved);
    }
    address.format.parts = parts;
    let (mut source, mut sink) = formatted(options, "value.", address)?;
    format_key(options, &key, &mut source, &mut sink)?;
    if is_upsert {
        source.flow = Flow::Updates;
        source.is_upsert = true;
        sink.style = Style::Changes;
    }
    if let (Some(column), Some(target)) = (&topic_column, &mut sink.target) {
        target.address = target.address.clone().with_option("topic-column", column)?;
    }
    let sink = if topic_column.is_some() || !is_plural {
        Ok(sink)
    } else {
        Err("to write to several topics, it needs a column with METADATA FROM 'topic' that chooses one")
    };
    Ok(Connector { source: Ok(source), sink, ..Connector::NONE })
}

/// The topic, the list or the pattern, as the path of an address.
fn topics(options: &mut Options, query: &mut Query) -> Result<String> {
    let Some(pattern) = options.take("topic-pattern") else {
        let topic = options.require("topic")?;
        return Ok(topic.value.split_terminator(';').map(str::trim).collect::<Vec<_>>().join(";"));
    };
    if options.take("topic").is_some() {
        refuse!(pattern.at, "'topic' and 'topic-pattern' cannot both be set, here or in Flink; remove one");
    }
    if let Err(error) = regex::Regex::new(&pattern.value) {
        let cause = error.to_string();
        refuse!(pattern.at, "'topic-pattern' is not supported: {}", cause.lines().last().unwrap_or_default());
    }
    query.push(("match", "regex".to_owned()));
    Ok(pattern.value)
}

fn is_partition_fixed(options: &mut Options, has_key: bool) -> Result<bool> {
    let Some(option) = options.take("sink.partitioner") else { return Ok(false) };
    match option.choice("default fixed round-robin")? {
        1 => Ok(true),
        2 if has_key => {
            refuse!(option.at, "'round-robin' is for messages without a key, here and in Flink; remove it")
        }
        _ => Ok(false),
    }
}
