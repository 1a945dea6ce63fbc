//! Decides which of a directory's folders a record goes to.

use anyhow::Result;

use crate::bad;
use crate::format::{Batch, Shape};
use crate::io::Target;
use crate::io::partitions::{Partitions, column_folder};
use crate::record::schema::Schemas;
use crate::record::time::{Millis, Zone};
use crate::record::{Column, Record, excerpt};
use crate::state::frame;

/// Most file systems take no longer name.
const MAX_NAME_BYTES: usize = 255;

#[derive(Clone)]
pub enum Placing {
    ByTime {
        time: Column,
        partitions: Partitions,
        zone: Zone,
    },
    /// These columns are then in the folders' names alone.
    ByColumns(Vec<String>),
}

impl Placing {
    /// `None` if all records go to the directory itself.
    pub fn of(target: &Target, zone: &Zone) -> Option<Placing> {
        if let Some(time) = target.partition_by.clone() {
            return Some(Placing::ByTime {
                time,
                partitions: target.address.partitions.clone(),
                zone: zone.clone(),
            });
        }
        let columns = &target.layout.columns;
        (!columns.is_empty()).then(|| Placing::ByColumns(columns.clone()))
    }

    /// The schemas of what the files have.
    pub fn stored(&self, schemas: &Schemas) -> Schemas {
        let Placing::ByColumns(columns) = self else { return schemas.clone() };
        schemas.map(|schema| {
            let mut stored = schema.clone();
            stored.fields.retain(|field| !columns.contains(&field.name));
            stored
        })
    }

    /// A batch that frames each of the records of `inner` with the name of its folder.
    pub fn batch(&self, inner: Batch) -> Batch {
        Batch::shaped(Placed {
            placing: self.clone(),
            inner,
            minute: Millis::MIN,
            values: Vec::new(),
            folder: String::new(),
        })
    }
}

struct Placed {
    placing: Placing,
    inner: Batch,
    /// The last record's minute or values, and its folder.
    minute: Millis,
    values: Vec<Option<String>>,
    folder: String,
}

impl Shape for Placed {
    fn begin(&mut self, schemas: &Schemas) {
        self.inner.begin(&self.placing.stored(schemas));
    }

    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        self.inner.clear();
        match &self.placing {
            Placing::ByTime { time, partitions, zone } => {
                let time = zone.time_in(time.name(), time.of(record))?;
                if self.minute != time.div_euclid(60_000) {
                    self.minute = time.div_euclid(60_000);
                    self.folder = partitions.folder_of(zone.local(time));
                }
                self.inner.push_record(record)?;
            }
            Placing::ByColumns(columns) => {
                let values = || columns.iter().map(|name| record.exact(name).and_then(|value| value.text()));
                if !values().eq(self.values.iter().map(|value| value.as_deref().map(Into::into))) {
                    let folders = columns
                        .iter()
                        .zip(values())
                        .map(|(name, value)| column_folder(name, value.as_deref()));
                    let folders: Vec<_> = folders.collect();
                    if let Some(long) = folders.iter().find(|folder| folder.len() > MAX_NAME_BYTES) {
                        return Err(bad!(
                            "the folder {} would be longer than {MAX_NAME_BYTES} bytes",
                            excerpt(long)
                        ));
                    }
                    self.folder = folders.join("/");
                    self.values = values().map(|value| value.map(Into::into)).collect();
                }
                self.inner.push(|stored| {
                    stored.record_where(record, |name| columns.iter().all(|column| column != name));
                    Ok(())
                })?;
            }
        }
        frame::push(out, self.folder.as_bytes(), self.inner.bytes());
        Ok(())
    }
}
