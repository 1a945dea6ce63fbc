//! The topics that an address stands for: one, a list such as `a;b`, or with `?match=regex` all that match its path.

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use crate::io::Server;

/// Kafka's own topics and our marks, which no pattern is meant to match.
const INTERNAL: [&str; 4] =
    ["__consumer_offsets", "__transaction_state", "__share_group_state", "_rtdw_commits"];

#[derive(Clone)]
pub enum Selection {
    Listed(Vec<String>),
    Matching(Regex),
}

pub fn is_topic_name(name: &str) -> bool {
    (1..250).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// Whether the address may stand for several topics.
pub fn is_plural(server: &Server) -> bool {
    server.option("match").is_some() || server.path().contains(';')
}

impl Selection {
    pub fn of(server: &Server) -> Result<Selection> {
        let path = server.path();
        match server.option("match") {
            None => {}
            Some("regex") => {
                let pattern = Regex::new(&format!("^(?:{path})$"));
                return pattern
                    .map(Selection::Matching)
                    .with_context(|| format!("{server}: the pattern is not valid"));
            }
            Some(_) => bail!("{server}: expected match=regex"),
        }
        let mut names: Vec<_> = path.split(';').map(str::to_owned).collect();
        ensure!(
            names.iter().all(|name| is_topic_name(name)),
            "{server}: a topic's name is up to 249 letters, digits, ., _ and -"
        );
        names.sort();
        names.dedup();
        Ok(Selection::Listed(names))
    }

    pub fn has(&self, topic: &str) -> bool {
        match self {
            Selection::Listed(names) => names.iter().any(|name| name == topic),
            Selection::Matching(pattern) => {
                is_topic_name(topic) && pattern.is_match(topic) && !INTERNAL.contains(&topic)
            }
        }
    }
}

/// The address of just one of those topics.
pub fn one_of(server: &Server, topic: &str) -> Server {
    server.with_path(topic).without_option("match")
}
