//! Topics in and out, through librdkafka.
//!
//! `read` turns partitions into chunks and `write` publishes in transactions. Both stand on a `cluster`,
//! which answers questions about topics and makes clients from the `config`.

mod admin;
mod cluster;
mod config;
mod fault;
mod headers;
mod key;
mod poller;
mod read;
mod registry;
mod write;

use std::sync::Arc;

use anyhow::Result;
use cluster::Cluster;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::ConsumerGroupMetadata;
pub use read::{KafkaSource, TopicsSource, reread, standing};
use serde::{Deserialize, Serialize};
pub use write::KafkaSink;

use crate::io::{Server, Settings};

/// The key of a TRUNCATE. Each partition gets a copy, so that a reader can tell what came before it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Barrier {
    #[serde(rename = "_truncate")]
    id: String,
    partitions: i32,
}

impl Barrier {
    #[inline]
    fn of(key: Option<&[u8]>) -> Option<Barrier> {
        serde_json::from_slice(key.filter(|key| key.starts_with(br#"{"_truncate":"#))?).ok()
    }
}

/// The metadata of the offsets that copies of a job commit to their group.
const SHARED_SIGNATURE: &str = "rtdw 1 shared";

/// What a claim carries from a source to a sink, for `send_offsets_to_transaction`.
struct Membership {
    group: Arc<ConsumerGroupMetadata>,
    offsets: TopicPartitionList,
}

/// Whether one transaction can span both topics.
pub fn same_cluster(a: &Server, b: &Server, settings: &Settings) -> Result<bool> {
    Ok(a.hosts == b.hosts || Cluster::reach(a, settings)?.id == Cluster::reach(b, settings)?.id)
}
