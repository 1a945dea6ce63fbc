//! How much of a binlog lies behind a job's position.

use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;

use super::log::{FileLog, Position, file_number};
use super::queries;
use super::saved::Saved;
use crate::io::{Link, Server, Standing};
use crate::systems::mysql::{self, Session};

/// A server that cannot be asked leaves the position known, and only the backlog not.
pub fn standing(link: &Link, saved: &serde_json::Value) -> Result<Standing> {
    let Saved { position, progress, .. } = Saved::deserialize(saved)?;
    let place = format!("{position}{}", if progress.is_some() { ", in a snapshot" } else { "" });
    let mut standing = Standing { position: Some(place), ..Standing::default() };
    match sizes(&link.reached_by) {
        Ok(sizes) => standing.unread_bytes = sizes.map(|sizes| unread_bytes(&sizes, &position)),
        Err(error) => standing.doubt = Some(format!("{error:#}")),
    }
    Ok(standing)
}

/// Each file's number and size, if they can be known.
fn sizes(reached_by: &[String]) -> Result<Option<Vec<(u32, u64)>>> {
    match reached_by {
        [] => Ok(None),
        [address] if address.contains("://") => {
            let mut server = Server::parse_whole(address, &mysql::SCHEME)?;
            // A monitor must not wait for a server that is away.
            server.timeout = server.timeout.min(Duration::from_secs(5));
            let files = Session::for_capture(&server).run_once(queries::files)?;
            Ok(files.iter().map(|(name, bytes)| Some((file_number(name)?, *bytes))).collect())
        }
        patterns => FileLog::sizes(patterns),
    }
}

fn unread_bytes(sizes: &[(u32, u64)], position: &Position) -> u64 {
    let later: u64 =
        sizes.iter().filter(|(number, _)| *number >= position.number).map(|(_, bytes)| bytes).sum();
    let is_in_a_file = sizes.iter().any(|(number, _)| *number == position.number);
    later.saturating_sub(if is_in_a_file { position.offset } else { 0 })
}
