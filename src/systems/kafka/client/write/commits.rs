//! The topic that holds the marks: how it is created, and what it must be like to keep them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use rdkafka::error::RDKafkaErrorCode as Code;

use crate::notice;
use crate::systems::kafka::client::cluster::{Cluster, Topic};
use crate::systems::kafka::client::fault::{code_of, is_denied};
use crate::systems::kafka::selection::is_topic_name;

const DEFAULT_NAME: &str = "_rtdw_commits";

/// A killed run's open transaction holds up the start of only those jobs that share its partition.
pub const PARTITIONS: i32 = 8;

/// A stock broker's default is 1, with which the marks would go with one disk.
const REPLICAS: usize = 3;

/// Finds the topic, or creates it.
pub fn open(cluster: &Cluster) -> Result<Topic> {
    let name = cluster.server.option("commits").unwrap_or(DEFAULT_NAME);
    ensure!(is_topic_name(name), "?commits= takes a topic's name");
    let topic = match cluster.topic(name)? {
        Some(topic) => topic,
        None => create(cluster, name).with_context(|| {
            format!("jobs need the topic {name}, which an admin can create as docs/reference/kafka.md shows")
        })?,
    };
    ensure!(
        topic.partitions >= PARTITIONS,
        "the topic {name} needs {PARTITIONS} partitions; add them with kafka-topics --alter --topic {name} --partitions {PARTITIONS}"
    );
    Ok(topic)
}

/// Managed services refuse small segments, and some any count of replicas but their own. So it asks for less each time.
fn create(cluster: &Cluster, name: &str) -> Result<Topic> {
    // Small segments and short-lived markers, so that compaction keeps a start's reading short.
    let tuned = [
        (c"cleanup.policy", c"compact"),
        (c"segment.bytes", c"4194304"),
        (c"min.cleanable.dirty.ratio", c"0.1"),
        (c"delete.retention.ms", c"3600000"),
    ];
    let compacted = &tuned[..1];
    let possible = cluster.brokers(name)?.min(REPLICAS) as i32;
    let replicas = Some(possible).max(cluster.server.number("replicas")?);
    for config in [&tuned, compacted] {
        match cluster.create(name, Some(PARTITIONS), replicas, config) {
            Err(error) if is_refused_setting(&error) => {}
            result => return result,
        }
    }
    cluster.create(name, Some(PARTITIONS), None, compacted)
}

fn is_refused_setting(error: &anyhow::Error) -> bool {
    matches!(
        code_of(error),
        Some(
            Code::PolicyViolation
                | Code::InvalidConfig
                | Code::InvalidReplicationFactor
                | Code::InvalidRequest
        )
    )
}

/// Makes sure that `commits` will keep the marks about `output`. A job that has a mark there is only warned,
/// since it would notice the loss. What cannot harm that job is said once, to a job that has none.
pub fn check(cluster: &Cluster, commits: &Topic, output: &Topic, has_mark: bool) -> Result<()> {
    let name = &commits.name;
    if !has_mark && commits.replicas < output.replicas.min(REPLICAS) {
        notice::warn(format_args!(
            "the topic {name} has fewer replicas than {} ({} against {}), and the job stops if its marks are lost; add some with kafka-reassign-partitions",
            output.name, commits.replicas, output.replicas
        ));
    }
    let settings = match cluster.settings(commits) {
        Ok(settings) => settings,
        Err(error) if is_denied(&error) => {
            if !has_mark {
                notice::warn(format_args!(
                    "cannot check that the topic {name} is compacted, as it must be; allow this user DescribeConfigs on it"
                ));
            }
            return Ok(());
        }
        Err(error) => return Err(error),
    };
    if deletes_old_messages(&settings) {
        let problem = format!(
            "the topic {name} must only be compacted, and its cleanup.policy lets the jobs' marks expire; run kafka-configs --alter --topic {name} --add-config cleanup.policy=compact"
        );
        if !has_mark {
            bail!(problem);
        }
        notice::warn(problem);
    }
    Ok(())
}

fn deletes_old_messages(settings: &BTreeMap<String, String>) -> bool {
    let is_limited = |name| settings.get(name).is_some_and(|limit: &String| !limit.starts_with('-'));
    settings.get("cleanup.policy").is_some_and(|policy| policy.contains("delete"))
        && (is_limited("retention.ms") || is_limited("retention.bytes"))
}
