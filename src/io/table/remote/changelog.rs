//! Brings the changelog of a table on a server to the queue of an embedded table, which delivers it.
//!
//! A commit leaves its changes in a mark, with a number. Invariant: no writer replaces that mark before
//! the changes are in the queue, and the queue takes each number once. So the jobs that share a `--home`
//! write one changelog, in the order of the table's commits.

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::table::Remote;
use super::{Commit, Mark};
use crate::io::table::Table;
use crate::io::table::changelog::Changelog;
use crate::io::table::embedded::prefix;
use crate::io::table::publish::job_key;
use crate::io::table::schemas::StagedSchemas;
use crate::io::{Address, Settings, Writer};
use crate::record::schema::Schema;
use crate::state::View;

pub struct Relay {
    queue: Table,
    changelog: Changelog,
    /// The marks of the number and of the changes.
    names: [String; 2],
    settings: Settings,
}

impl Relay {
    pub fn open(table: &Address, to: &Address, writer: &Writer, settings: &Settings) -> Result<Relay> {
        let server = table.server().context("the table is not on a server")?;
        let folder = format!("{:016x}", xxh3_64(server.hostless().as_bytes()));
        let queue = Table::create_in(settings.home.join("changelogs").join(folder), table.to_string(), None)?;
        let changelog = Changelog::new(&queue, to, writer)?;
        let id = format!("{}{}", queue.read()?.meta.id, changelog.id());
        let names = [format!("changelog:{id}"), format!("changes:{id}")];
        Ok(Relay { queue, changelog, names, settings: settings.clone() })
    }

    /// Gives the changes that it delivers from now on the table's schema.
    pub fn describe(&self, schema: Schema) -> Result<()> {
        let mut staged = StagedSchemas::default();
        staged.note(&schema.into(), &[], true);
        staged.save(&self.queue, true)
    }

    pub fn check(&self) -> Result<()> {
        self.changelog.check(&self.settings)
    }

    /// Queues the changes of the last commit. Returns the number's mark.
    pub fn catch_up(&self, remote: &mut Remote) -> Result<Mark> {
        let mut marks = remote.backend.marks(&self.names)?;
        let lines = marks.pop().flatten();
        let mark = marks.pop().flatten();
        let (Some(lines), number) = (lines, number_in(&mark)?) else { return Ok(mark) };
        let last_key = job_key(prefix::PROGRESS, &format!("{}{}", remote.meta.id, self.names[0]));
        self.queue.store.update(|txn| {
            if txn.json::<u64>(&last_key)? >= Some(number) {
                return Ok(());
            }
            // The queue's own count keeps the order even if the table is dropped and made again.
            let count_key = job_key(prefix::PROGRESS, "");
            let count = txn.json::<u64>(&count_key)?.unwrap_or_default() + 1;
            self.changelog.queue(txn, &[count, 0], &lines)?;
            txn.put_json(&count_key, &count)?;
            txn.put_json(&last_key, &number)
        })?;
        Ok(mark)
    }

    /// Makes `commit` replace the changes that [`Relay::catch_up`] found behind `mark`.
    pub fn attach(&self, mark: Mark, lines: Vec<u8>, commit: &mut Commit) -> Result<()> {
        let next = number_in(&mark)? + 1;
        commit.expected.push((self.names[0].clone(), mark));
        commit.marks.push((self.names[0].clone(), Some(next.to_string().into_bytes())));
        commit.marks.push((self.names[1].clone(), Some(lines).filter(|lines| !lines.is_empty())));
        Ok(())
    }

    pub fn deliver(&self, remote: &mut Remote) -> Result<()> {
        let mut tidy = Commit::default();
        self.attach(self.catch_up(remote)?, Vec::new(), &mut tidy)?;
        // If this loses a race, the winner has replaced the changes.
        remote.commit(tidy)?;
        let delivered = self.changelog.deliver(&self.queue, &self.settings);
        delivered.with_context(|| format!("cannot write the changelog to {}", self.changelog.address()))
    }
}

fn number_in(mark: &Mark) -> Result<u64> {
    Ok(mark.as_deref().map(serde_json::from_slice).transpose()?.unwrap_or_default())
}
