//! Moves a job's position in a topic back to where the job began.
//!
//! A message's own time says little of its event's, so all is read again, and the job goes by event time.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::bounds::Bounds;
use super::position::{Position, REMADE, input_id, may_have_lost};
use crate::io::{Positions, Reading, Reread, Server, Settings};
use crate::record::time::Millis;
use crate::systems::kafka::client::admin::Point;
use crate::systems::kafka::client::cluster::Cluster;
use crate::systems::kafka::selection::{self, Selection};

pub fn reread(
    server: &Server,
    job_dir: &Path,
    positions: &mut Positions,
    since: Option<Millis>,
    settings: &Settings,
) -> Result<Reread> {
    let mut cluster = Cluster::reach(server, settings)?;
    let mut reread = Reread::default();
    let is_plural = selection::is_plural(server);
    let names = if is_plural { cluster.selected(&Selection::of(server)?)? } else { vec![server.path()] };
    for name in names {
        if is_plural {
            cluster = cluster.renamed(&selection::one_of(server, &name));
        }
        let id = input_id(&cluster);
        let Some(saved) = positions.get(&id).map(Position::deserialize).transpose()? else { continue };
        let topic = cluster.topic(&name)?.with_context(|| format!("{} does not exist", cluster.server))?;
        ensure!(saved.topic == topic.identity, "{}: {REMADE}", cluster.server);
        let bounds = Bounds::new(&cluster.server, &Reading::default(), false, &settings.zone)?;
        let firsts = bounds.past_first_offsets(&cluster, &topic, job_dir)?;
        reread.is_cut_short |= may_have_lost(&cluster, &topic, &firsts, since)?;
        let mut rewound =
            Position { offsets: cluster.offsets(&topic, &topic.all_partitions(), Point::Oldest)?, ..saved };
        for (partition, offset) in &mut rewound.offsets {
            *offset = firsts.get(partition).map_or(*offset, |first| *first.max(offset));
            reread.offsets.insert(format!("{}/{partition}", topic.identity), *offset);
        }
        for (partition, read) in saved.offsets {
            let seen = rewound.seen.entry(partition).or_default();
            *seen = read.max(*seen);
        }
        positions.insert(id, serde_json::to_value(rewound)?);
    }
    Ok(reread)
}
