//! Delivers a table's own changelog.
//!
//! A merge queues its changes in its own transaction, so the queue is in the order of the table's
//! commits, whichever jobs made them. Whoever holds the lock then delivers the whole queue in the
//! table's name, through the same outbox as any job: seal, record, publish.

use anyhow::Result;
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use super::Table;
use super::embedded::{Meta, prefix};
use crate::io::{Address, Epoch, Pending, Place, Settings, Target, Writer};
use crate::record::{Object, Op};
use crate::state::durable::{self, At};
use crate::state::{Txn, View, crash};

pub struct Changelog {
    address: Address,
    /// Starts the keys of this address's queue.
    queue: Vec<u8>,
    writer: Writer,
}

#[derive(Default, Serialize, Deserialize)]
struct Delivery {
    epoch: Epoch,
    pending: Option<Pending>,
}

pub const TRUNCATE_LINE: &[u8] = b"{\"_op\":\"TRUNCATE\"}\n";

/// Appends the changes that turn one row into another, if they differ.
pub fn write_difference(old: Option<&[u8]>, new: Option<&[u8]>, lines: &mut Vec<u8>) {
    let ops = if old.is_some() && new.is_some() {
        [Op::UpdateBefore, Op::UpdateAfter]
    } else {
        [Op::Delete, Op::Insert]
    };
    for (op, row) in ops.into_iter().zip([old, new]).filter(|_| old != new) {
        let Some(row) = row else { continue };
        Object::write(lines, |object| {
            object.text(crate::record::field::OP, op.as_str());
            object.splice(row);
        });
        lines.push(b'\n');
    }
}

impl Changelog {
    pub fn new(table: &Table, address: &Address, run: &Writer) -> Result<Changelog> {
        let is_shared = !matches!(address.place, Place::Stdio | Place::Path(_));
        let reader = if address.place == Place::Stdio { run.job_id().unwrap_or_default() } else { "" };
        let id = u64::from_be_bytes(Md5::digest(address.id() + reader)[..8].try_into()?);
        let writer = if is_shared || run.job_id().is_some() {
            Writer::Job {
                name: table.name.clone(),
                id: format!("{}{id:016x}", Meta::of(&table.store.read()?)?.id),
                dir: table.dir.clone(),
            }
        } else {
            run.clone()
        };
        Ok(Changelog {
            address: address.clone(),
            queue: [&[prefix::CHANGELOG][..], &id.to_be_bytes()].concat(),
            writer,
        })
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Tells this changelog from the table's others.
    pub fn id(&self) -> String {
        self.queue[1..].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Opens the destination, so that a wrong one stops the run before the table is touched.
    pub fn check(&self, settings: &Settings) -> Result<()> {
        Target::from(self.address.clone()).open(&self.writer, settings).map(drop)
    }

    /// Queues what became of one row. `place` is the merge, and the change's place in its input.
    pub fn queue(&self, txn: &mut Txn, place: &[u64], lines: &[u8]) -> Result<()> {
        let mut key = self.queue.clone();
        key.extend(place.iter().flat_map(|number| number.to_be_bytes()));
        txn.put(&key, lines)
    }

    pub fn is_delivered(&self, view: &impl View) -> Result<bool> {
        Ok(view.first(&self.queue, b"")?.is_none())
    }

    pub fn lock(table: &Table) -> Result<std::fs::File> {
        let path = table.dir.join("changelog.lock");
        let lock = durable::open_or_create_in_home(&path)?;
        lock.lock().at("lock", &path).map(|()| lock)
    }

    pub fn deliver(&self, table: &Table, settings: &Settings) -> Result<()> {
        let _lock = Changelog::lock(table)?;
        self.deliver_locked(table, settings)
    }

    pub fn deliver_locked(&self, table: &Table, settings: &Settings) -> Result<()> {
        // A follower without a job emptied its file at the start, and must now append to it.
        let appender =
            Writer::Job { name: table.name.clone(), id: "following".to_owned(), dir: table.dir.clone() };
        let writer = if self.writer == Writer::Following { &appender } else { &self.writer };
        let schemas = table.read()?.schema()?.into_iter().collect();
        let target = Target { schemas, ..self.address.clone().into() };
        let mut sink = target.open(writer, settings)?;
        let delivery_key = [&[prefix::DELIVERY], &self.queue[1..]].concat();
        let snapshot = table.store.read()?;
        let mut delivery: Delivery = snapshot.json(&delivery_key)?.unwrap_or_default();
        if let Some(pending) = delivery.pending.take() {
            sink.publish(delivery.epoch, &pending)?;
        }
        sink.sweep()?;
        if let Some(last) = sink.last_epoch()?.filter(|&last| last > delivery.epoch) {
            anyhow::bail!(
                "{} has commit {last} of {}, which has made only {}; restore both from the same backup",
                self.address,
                table.name,
                delivery.epoch
            );
        }

        let mut batch = target.batch(&*sink, writer, &settings.zone);
        let mut last_key = None;
        for pair in snapshot.scan(&self.queue, b"")? {
            let (key, lines) = pair?;
            for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
                batch.push_line(line)?;
            }
            if batch.bytes().len() > settings.chunk_bytes() {
                sink.stage(&batch)?;
                batch.clear();
            }
            last_key = Some(key);
        }
        if batch.rows() > 0 {
            sink.stage(&batch)?;
        }
        let end = [last_key.unwrap_or(&self.queue), &[0]].concat();
        drop(snapshot);
        let pending = sink.seal()?;
        crash::point("changelog-sealed");
        delivery.epoch += u64::from(pending.is_some());
        delivery.pending = pending.clone().filter(|_| *writer != Writer::Once);
        table.store.update(|txn| {
            txn.delete_range(&self.queue, &end)?;
            txn.put_json(&delivery_key, &delivery)
        })?;
        crash::point("changelog-recorded");
        if let Some(pending) = pending {
            sink.publish(delivery.epoch, &pending)?;
            table.store.update(|txn| txn.put_json(&delivery_key, &Delivery { pending: None, ..delivery }))?;
        }
        // This is the destination's only writer, and so the one to drop what is past its `keep`.
        sink.maintain()
    }
}
