//! Stages records for a table on a server, and refuses those that would fail once they are committed.

use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::Check;
use crate::bad;
use crate::format::{Retyper, Retyping, Shape};
use crate::io::Refusal;
use crate::io::table::change::{Changes, TableKey};
use crate::record::key::{self, Rowkey};
use crate::record::schema::Schemas;
use crate::record::{Op, Record, Value, excerpt, field};

/// TiDB takes rows of 6 MiB, HBase cells of 10 MiB, and older MySQL packets of 4 MiB.
const MAX_ROW_BYTES: usize = 3 << 20;

/// The separators that are recognised in a record's own `_rowkey`.
const SEPARATORS: [&str; 8] = [key::SEPARATOR, "", ",", "|", "_", "-", ":", "#"];

/// The table's rowkey separator. The first row that has several key columns decides it.
pub type Separator = Arc<OnceLock<String>>;

pub struct RemoteShape {
    pub changes: Changes,
    pub table_name: String,
    pub table_key: TableKey,
    /// The key for records that name none, when no flag does either.
    pub default_key: Option<Vec<String>>,
    pub separator: Separator,
    pub check: Check,
    pub allows_truncate: bool,
    /// Reads encoded values by the types of the table's columns.
    pub decoding: Retyping,
    pub schemas: Schemas,
    pub retyper: Retyper,
}

impl RemoteShape {
    fn separator_of(&self, record: &Record, has_own_key: bool) -> Result<&'static str> {
        let own = record.metadata(field::ROWKEY).filter(|_| has_own_key).and_then(Value::text);
        let Some(own) = own else { return Ok(key::SEPARATOR) };
        let parts = || self.changes.key_columns().iter().map(|name| record.get(name).unwrap_or(Value::NULL));
        SEPARATORS.into_iter().find(|separator| Rowkey::of(parts(), separator).as_str() == own).ok_or_else(|| {
            bad!(
                "_rowkey is not the MD5 of the key under any usual separator; write {} with table-sync --rowkey-separator",
                self.table_name
            )
        })
    }
}

impl Shape for RemoteShape {
    fn begin(&mut self, schemas: &Schemas) {
        let has_encoded_values = schemas.iter().any(|schema| schema.has_encoded_values);
        self.schemas = if has_encoded_values { schemas.clone() } else { Schemas::default() };
    }

    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        if self.schemas.is_empty() {
            return self.shape_decoded(record, out);
        }
        // The decoded record borrows from it, while the rest of this shape is at work.
        let mut retyper = std::mem::take(&mut self.retyper);
        let decoded = retyper.retype(record, &self.decoding, &self.schemas);
        let shaped = decoded.and_then(|decoded| self.shape_decoded(&decoded, out));
        self.retyper = retyper;
        shaped
    }
}

impl RemoteShape {
    fn shape_decoded(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        let op = Op::of(record)?;
        if op == Op::Truncate && !self.allows_truncate {
            let name = &self.table_name;
            let cause = record.metadata(field::CAUSE).and_then(Value::text);
            let cause = cause.map_or(String::new(), |cause| {
                format!(". It comes since {}, and all rows follow it", excerpt(&*cause))
            });
            return Err(
                Refusal(format!("a TRUNCATE would empty {name}; --allow-truncate lets it{cause}")).into()
            );
        }
        if !op.is_row() {
            return self.changes.shape(record, out);
        }
        if let Some(key) = self.default_key.as_ref().filter(|_| record.metadata(field::KEY).is_none()) {
            self.table_key.get_or_init(|| key.clone());
        }
        let has_own_key = self.changes.choose_key(record)?;
        if self.separator.get().is_none() && self.changes.key_columns().len() > 1 {
            let found = self.separator_of(record, has_own_key)?;
            self.separator.get_or_init(|| found.to_owned());
        }
        self.changes.use_separator(self.separator.get().map_or(key::SEPARATOR, String::as_str));
        let start = out.len();
        self.changes.shape(record, out)?;
        if out.len() - start > MAX_ROW_BYTES {
            return Err(bad!("the row is longer than {} MiB, the limit for a server", MAX_ROW_BYTES >> 20));
        }
        (self.check)(record, op, self.changes.key_columns())
    }
}
