//! What a job saves of a topic, and how far that is from the topic's end.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::io::{Positions, Server, Settings, Standing};
use crate::record::time::Millis;
use crate::systems::kafka::client::admin::Point;
use crate::systems::kafka::client::cluster::{Cluster, Places, Topic};
use crate::systems::kafka::selection::{self, Selection};

#[derive(Serialize, Deserialize)]
pub(super) struct Position {
    pub topic: String,
    pub offsets: Places,
    /// After a rewind: the offsets up to which the job had read.
    #[serde(default, skip_serializing_if = "Places::is_empty")]
    pub seen: Places,
}

pub(super) const REMADE: &str = "the topic was deleted and created again since this job last read it";

pub(super) fn cut_back(partition: i32, next: i64, end: i64) -> String {
    format!(
        "this job has read partition {partition} up to offset {next}, and it now ends at {end}, so the brokers have lost messages"
    )
}

/// Stays the same whichever brokers the address names.
pub(super) fn input_id(cluster: &Cluster) -> String {
    format!("{}@{}", cluster.server.hostless(), cluster.id)
}

/// The count is one of offsets, so it takes in the markers of transactions.
pub fn standing(server: &Server, positions: &Positions, settings: &Settings) -> Result<Standing> {
    let mut cluster = Cluster::reach(server, settings)?;
    if !selection::is_plural(server) {
        return standing_in_topic(&cluster, positions);
    }
    let mut places = Vec::new();
    let mut unread = 0;
    for name in cluster.selected(&Selection::of(server)?)? {
        cluster = cluster.renamed(&selection::one_of(server, &name));
        let standing = standing_in_topic(&cluster, positions)?;
        places.push(format!("{name} {}", standing.position.unwrap_or_default()));
        unread += standing.unread_messages.unwrap_or(0);
    }
    Ok(Standing { position: Some(places.join("; ")), unread_messages: Some(unread), ..Standing::default() })
}

fn standing_in_topic(cluster: &Cluster, positions: &Positions) -> Result<Standing> {
    let server = &cluster.server;
    let topic = cluster.topic(&server.path())?.with_context(|| format!("{server} does not exist"))?;
    let saved = positions.get(&input_id(cluster)).map(Position::deserialize).transpose()?;
    let all = topic.all_partitions();
    let mut places = cluster.offsets(&topic, &all, Point::Oldest)?;
    if let Some(saved) = saved {
        ensure!(saved.topic == topic.identity, "{server}: {REMADE}");
        for (partition, end) in cluster.offsets(&topic, &all, Point::End)? {
            let Some(&next) = saved.offsets.get(&partition) else { continue };
            ensure!(next <= end, "{server}: {}", cut_back(partition, next, end));
            places.insert(partition, next);
        }
    }
    let ends = cluster.offsets(&topic, &all, Point::Stable)?;
    let unread = places.values().zip(ends.values()).map(|(next, end)| (end - next).max(0).unsigned_abs());
    let offsets: Vec<_> = places.iter().map(|(partition, next)| format!("{partition}:{next}")).collect();
    Ok(Standing {
        position: Some(offsets.join(",")),
        unread_messages: Some(unread.sum()),
        ..Standing::default()
    })
}

/// Whether a partition that starts at one of `firsts` may have lost a message from `since` on, or any if that is `None`.
pub(super) fn may_have_lost(
    cluster: &Cluster,
    topic: &Topic,
    firsts: &Places,
    since: Option<Millis>,
) -> Result<bool> {
    let all = topic.all_partitions();
    let oldest = cluster.offsets(topic, &all, Point::Oldest)?;
    let needed = match since {
        Some(since) => cluster.offsets_at(topic, since, &cluster.offsets(topic, &all, Point::End)?)?,
        None => oldest.clone(),
    };
    // What is gone is older than any message that is left before the first that is needed.
    Ok(all.iter().any(|partition| {
        oldest[partition] > firsts.get(partition).copied().unwrap_or(0)
            && needed[partition] <= oldest[partition]
    }))
}
