//! The second pass: writes the marked rows in the snapshot's order, then the deletes in key order.

use anyhow::{Result, ensure};
use rtdw::format::{Chunk, Decoder};
use rtdw::job::two_passes::{Chunks, Marks};
use rtdw::job::{Emitted, Fold, Job, Map};
use rtdw::record::key::{self, Rowkey};
use rtdw::record::schema::{Schema, Schemas};
use rtdw::record::time::Millis;
use rtdw::record::{Names, Object, Op, Record, Value, field};

use crate::compare::{Comparison, Verdict};
use crate::fingerprint::{Role, Scope, typed};
use crate::snapshot::Snapshot;

pub struct Emitter {
    columns: Names,
    roles: Vec<Role>,
    /// The key's columns as the snapshot spells them.
    key: Vec<String>,
    key_json: String,
    separator: String,
    effective: Option<Millis>,
}

impl Emitter {
    pub fn new(scope: &Scope, columns: &Names, separator: &str, effective: Option<Millis>) -> Emitter {
        let spelt = |name: &str| columns.find(name, 0).map_or(name.to_owned(), |at| columns[at].clone());
        let key: Vec<_> = scope.key.iter().map(|column| spelt(column.name())).collect();
        let roles = columns.iter().map(|name| scope.role(name)).collect();
        Emitter {
            columns: columns.clone(),
            roles,
            key_json: key::names_json(&key),
            key,
            separator: separator.to_owned(),
            effective,
        }
    }

    pub fn emit(&self, job: &mut Job, snapshot: &mut Snapshot, comparison: Comparison) -> Result<()> {
        let mut inputs = snapshot.reopen(job.settings())?;
        let changed = format!("{} changed while it was read; run again once it is whole", snapshot.address);
        let mut chunks = ChunkCount(0);
        job.scan(
            &mut inputs,
            &Pass {
                emitter: self,
                chunks: &snapshot.chunks,
                verdicts: &comparison.verdicts,
                changed: &changed,
            },
            &mut chunks,
        )?;
        ensure!(chunks.0 == snapshot.chunks.count, changed);

        let mut deletes = comparison.deletes.finish()?;
        job.write(0, |out| {
            while let Some((key, types)) = deletes.advance()? {
                let parts = key::decode(key);
                let values: Vec<_> =
                    parts.iter().zip(types).map(|(text, &code)| typed(text.as_deref(), code)).collect();
                out.push(|object| {
                    object.text(field::OP, Op::Delete.as_str());
                    for (name, &value) in self.key.iter().zip(&values) {
                        object.value(name, value);
                    }
                    self.write_marks(values.iter().copied(), None, 1, object);
                    Ok(())
                })?;
            }
            Ok(())
        })
    }

    fn write_row(&self, record: &Record, verdict: Verdict, object: &mut Object) {
        object.text(field::OP, if verdict == Verdict::New { Op::Insert } else { Op::UpdateAfter }.as_str());
        let mut values = vec![Value::NULL; self.columns.len()];
        let mut guess = 0;
        for (name, value) in record.fields() {
            if let Some(at) = self.columns.find(name, guess).filter(|&at| self.roles[at].is_written) {
                object.value(name, value);
                values[at] = value;
                guess = at + 1;
            }
        }
        let compared =
            values.into_iter().zip(&self.roles).filter(|(_, role)| role.is_compared).map(|(value, _)| value);
        let key = self.key.iter().map(|name| record.get(name).unwrap_or(Value::NULL));
        self.write_marks(
            key,
            Some(Rowkey::of(compared, &self.separator)),
            u8::from(verdict != Verdict::Unchanged),
            object,
        );
    }

    fn write_marks<'a>(
        &self,
        key: impl Iterator<Item = Value<'a>>,
        md5: Option<Rowkey>,
        flag: u8,
        object: &mut Object,
    ) {
        object.json(field::KEY, &self.key_json);
        object.text(field::ROWKEY, Rowkey::of(key, &self.separator).as_str());
        object.value(field::MD5, Value::from_text(md5.as_ref().map(Rowkey::as_str)));
        object.integer(field::FLAG, flag);
        if let Some(effective) = self.effective {
            object.integer(field::EFFECTIVE_FROM, effective);
        }
    }
}

struct Pass<'a> {
    emitter: &'a Emitter,
    chunks: &'a Chunks,
    verdicts: &'a Marks,
    changed: &'a str,
}

impl Map for Pass<'_> {
    type Part = Decoder;

    fn map(&self, chunk: &Chunk, decoder: &mut Decoder, out: &mut Emitted) -> Result<()> {
        let Some(places) = self.chunks.places(chunk)? else { anyhow::bail!(self.changed.to_owned()) };
        for (mark, piece) in self.verdicts.of(places).zip(chunk.pieces()) {
            let verdict = Verdict::ALL[usize::from(mark)];
            if verdict != Verdict::Unwritten
                && let Some(record) = decoder.decode(chunk, None, &piece)?
            {
                out.write_for(&piece, |batch| {
                    batch.push(|object| {
                        self.emitter.write_row(&record, verdict, object);
                        Ok(())
                    })
                })?;
            }
        }
        Ok(())
    }

    fn schemas(&self, snapshot: Schemas) -> Result<Schemas> {
        let Emitter { columns, roles, key, .. } = self.emitter;
        let is_written = |name: &str| columns.find(name, 0).is_some_and(|at| roles[at].is_written);
        Ok(snapshot.map(|schema| {
            let mut changes =
                Schema { key: key.clone(), db: String::new(), table: String::new(), ..schema.clone() };
            changes.fields.retain(|field| is_written(&field.name));
            changes
        }))
    }
}

struct ChunkCount(usize);

impl Fold<Decoder> for ChunkCount {
    fn fold(&mut self, _: &Chunk, _: &mut Decoder, _: &mut Emitted) -> Result<()> {
        self.0 += 1;
        Ok(())
    }
}
