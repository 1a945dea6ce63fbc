//! `--route`: writes the shards of a table under one name.
//!
//! A TRUNCATE under that name would empty the whole table, and no reader could tell which rows were the shard's. So
//! the job keeps each shard's rows, and a shard that is dropped or emptied gives a `-D` for each. Those rows also show
//! where two shards have one key.

use anyhow::Result;
use rtdw::format::Chunk;
use rtdw::job::{Emitted, Fold, Job, Map, Output, Stats, grouped};
use rtdw::notice;
use rtdw::record::key::{self, DeclaredKey};
use rtdw::record::schema::{Schema, Schemas};
use rtdw::record::{Object, Op, Record, Value, excerpt, field};
use rtdw::state::keyed::{Keyed, Saving, Spaces, State, Stored};
use rtdw::state::{Tape, Txn, frame};
use rtdw::systems::mysql::binlog::schema::Name;
use rtdw::systems::mysql::capture::Routes;

/// How many shared keys are named on stderr.
const SHOWN: u64 = 5;

/// The fields that tell when a change happened, and not what the row is.
const STAMP: [&str; 2] = ["_ts", "_pos"];

/// Gives each record of a shard the name of its route.
pub struct Renamer(pub Routes);

pub struct Change {
    op: Op,
    /// Unless its table is not routed.
    shard: Option<String>,
    /// The route and the row's key, or the whole row if it has none.
    key: Vec<u8>,
    is_keyed: bool,
    /// The record as a JSON object, and for a shard without its `_op` and its stamp.
    row: Vec<u8>,
    stamp: Vec<u8>,
}

impl Renamer {
    fn change(&self, record: &Record, declared: &mut DeclaredKey) -> Result<Change> {
        let [db, table] = [field::DB, field::TABLE]
            .map(|name| record.metadata(name).and_then(Value::text).unwrap_or_default());
        let mut change = Change {
            op: Op::of(record)?,
            shard: None,
            key: Vec::new(),
            is_keyed: false,
            row: Vec::new(),
            stamp: Vec::new(),
        };
        let Some(target) = self.0.target(&Name::new(&db, &table)) else {
            Object::write(&mut change.row, |row| row.record(record));
            return Ok(change);
        };
        change.shard = Some(format!("{db}.{table}"));
        Object::write(&mut change.stamp, |stamp| stamp.record_where(record, |name| STAMP.contains(&name)));
        Object::write(&mut change.row, |row| {
            for (name, value) in
                record.fields().filter(|(name, _)| *name != field::OP && !STAMP.contains(name))
            {
                match name {
                    field::DB => row.text(name, &target.db),
                    field::TABLE => row.text(name, &target.table),
                    _ => row.value(name, value),
                }
            }
        });
        let Some(columns) = declared.of(record)? else {
            change.key.clone_from(&change.row);
            return Ok(change);
        };
        change.is_keyed = true;
        frame::push(&mut change.key, target.db.as_bytes(), target.table.as_bytes());
        for name in columns {
            key::encode(record.get(name).unwrap_or(Value::NULL), &mut change.key);
        }
        Ok(change)
    }
}

impl Map for Renamer {
    type Part = Vec<Change>;

    fn map(&self, chunk: &Chunk, changes: &mut Vec<Change>, out: &mut Emitted) -> Result<()> {
        changes.clear();
        let mut declared = DeclaredKey::default();
        out.for_records(chunk, |record, _, _| {
            changes.push(self.change(record, &mut declared)?);
            Ok(())
        })
    }

    /// Shards are altered one after another. As origins of their own, one that is behind has not lost a column.
    fn schemas(&self, input: Schemas) -> Result<Schemas> {
        Ok(input.map(|schema| match self.0.target(&Name::new(&schema.db, &schema.table)) {
            Some(Name { db, table }) => {
                let origin = format!("{}.{}", schema.db, schema.table);
                Schema { db: db.clone(), table: table.clone(), origin, ..schema.clone() }
            }
            None => schema.clone(),
        }))
    }
}

/// The rows that have one key, each behind the name of its shard. Nearly always that is one.
#[derive(Default)]
struct Rows(Vec<u8>);

impl Stored for Rows {
    fn load(head: &[u8]) -> Result<Rows> {
        Ok(Rows(head.to_vec()))
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        to.head.extend_from_slice(&self.0);
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.0.len()
    }
}

impl Rows {
    /// Removes one row of `shard`, and gives it.
    fn take(&mut self, shard: &str) -> Option<Vec<u8>> {
        let mut start = 0;
        loop {
            let (own, row, rest) = frame::split(&self.0[start..])?;
            let end = self.0.len() - rest.len();
            if own == shard.as_bytes() {
                let row = row.to_vec();
                self.0.drain(start..end);
                return Some(row);
            }
            start = end;
        }
    }

    /// Whoever keeps one row for each key has just lost it, although another shard still has one. An update that
    /// changes nothing gives it back, and adds nothing to a total.
    fn give_other_again(&self, stamp: &[u8], out: &mut Output) -> Result<()> {
        let Some((_, row)) = frame::iter(&self.0).last() else { return Ok(()) };
        write(Op::UpdateBefore, row, stamp, out)?;
        write(Op::UpdateAfter, row, stamp, out)
    }
}

fn write(op: Op, row: &[u8], stamp: &[u8], out: &mut Output) -> Result<()> {
    out.push(|record| {
        record.text(field::OP, op.as_str());
        record.splice(row);
        record.splice(stamp);
        Ok(())
    })
}

pub struct Shards {
    spaces: Spaces,
    rows: Keyed<Rows>,
    shared_keys: u64,
}

impl Shards {
    pub fn open(job: &mut Job) -> Result<Shards> {
        let spaces = Spaces::open(&job.state()?, job.settings().budget().keyed_state())?;
        Ok(Shards { rows: Keyed::new(spaces.space(0, None)), spaces, shared_keys: 0 })
    }

    fn apply(&mut self, shard: &str, change: &Change, out: &mut Output) -> Result<()> {
        write(change.op, &change.row, &change.stamp, out)?;
        let (rows, region) = self.rows.entry(&change.key)?;
        let bytes = rows.0.len();
        if change.op.is_retraction() || change.is_keyed {
            rows.take(shard);
        }
        if change.is_keyed && change.op == Op::Delete {
            rows.give_other_again(&change.stamp, out)?;
        }
        if let Some((other, _)) =
            frame::iter(&rows.0).next().filter(|_| change.is_keyed && change.op == Op::Insert)
        {
            self.shared_keys += 1;
            if self.shared_keys <= SHOWN {
                notice::warn(format_args!(
                    "{} and {shard} have the same key, and a table keeps only the later row: {}",
                    String::from_utf8_lossy(other),
                    excerpt(&change.row)
                ));
            }
        }
        if !change.op.is_retraction() {
            frame::push(&mut rows.0, shard.as_bytes(), &change.row);
        }
        region.resize(bytes, rows.0.len());
        Ok(())
    }

    fn take_back(&mut self, shard: &str, stamp: &[u8], out: &mut Output) -> Result<()> {
        let mut keys = Tape::new(self.rows.space().spare_bytes());
        self.rows.for_each(|key, rows| {
            let is_own = frame::iter(&rows.0).any(|(own, _)| own == shard.as_bytes());
            if is_own { keys.write(key, |_| ()) } else { Ok(()) }
        })?;
        let mut keys = keys.play();
        while let Some((key, _)) = keys.advance()? {
            let (rows, region) = self.rows.entry(key)?;
            let bytes = rows.0.len();
            while let Some(row) = rows.take(shard) {
                write(Op::Delete, &row, stamp, out)?;
            }
            rows.give_other_again(stamp, out)?;
            region.resize(bytes, rows.0.len());
        }
        Ok(())
    }

    pub fn warn_of_total(&self) {
        if self.shared_keys > SHOWN {
            notice::warn(format_args!(
                "{} rows have a key that another shard has too",
                grouped(self.shared_keys)
            ));
        }
    }
}

impl Fold<Vec<Change>> for Shards {
    fn fold(&mut self, _: &Chunk, _: &mut Vec<Change>, _: &mut Emitted) -> Result<()> {
        Ok(())
    }

    fn has_many_outputs(&self) -> bool {
        true
    }

    fn write_outputs(&mut self, _: &Chunk, changes: &mut Vec<Change>, out: &mut Output) -> Result<()> {
        for change in changes {
            match (&change.shard, change.op) {
                (None, _) => out.push_line(&change.row)?,
                (Some(_), Op::Ddl) => write(Op::Ddl, &change.row, &change.stamp, out)?,
                (Some(shard), Op::Truncate) => self.take_back(shard, &change.stamp, out)?,
                (Some(shard), _) => self.apply(shard, change, out)?,
            }
        }
        Ok(())
    }

    fn save(&mut self, txn: &mut Txn) -> Result<()> {
        self.rows.save()?;
        self.spaces.commit(txn)
    }

    fn committed(&mut self) -> Result<()> {
        self.spaces.committed();
        Ok(())
    }

    fn report(&self, stats: &mut Stats) {
        stats.set("shared_keys", self.shared_keys);
    }
}
