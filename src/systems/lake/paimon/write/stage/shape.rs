//! Checks each record against the table, and stages it as a frame of its [`Head`] and its JSON.

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};

use super::column::{Column, Need};
use super::design::Design;
use super::needs::{LinkNumber, NO_LINK, Needs};
use super::terms::{Terms, require_key, stored_key};
use crate::bad;
use crate::format::{Retyper, Retyping, Shape};
use crate::io::Refusal;
use crate::io::backend::Kinds;
use crate::record::key::{self, DeclaredKey, Rowkey};
use crate::record::schema::{Schemas, Type};
use crate::record::time::Zone;
use crate::record::{Object, Op, Record, Value, excerpt, field, same_name};
use crate::state::frame;
use crate::systems::lake::paimon::merge::refusal_of_retractions;

/// What a sink and the shapes of its batches share.
pub struct Shared {
    pub table_name: String,
    pub terms: Terms,
    pub zone: Zone,
    pub allows_truncate: bool,
    /// The table's primary key, which is empty if it has none. A new table's first record decides it.
    pub key: OnceLock<Vec<String>>,
    pub needs: Needs,
    /// The design as it was last stored.
    pub design: Mutex<Arc<Design>>,
}

#[derive(Clone, Copy)]
pub struct Head {
    pub op: Op,
    /// Means something only to the run that staged it.
    pub link: LinkNumber,
}

impl Head {
    fn encode(self) -> [u8; 5] {
        let mut bytes = [self.op as u8; 5];
        bytes[1..].copy_from_slice(&self.link.to_le_bytes());
        bytes
    }

    #[inline]
    pub fn decode(bytes: &[u8]) -> Result<Head> {
        let decode = || {
            let (&op, link) = bytes.split_first()?;
            Some(Head {
                op: *Op::ALL.get(usize::from(op))?,
                link: LinkNumber::from_le_bytes(link.try_into().ok()?),
            })
        };
        decode().context("a staged change is damaged")
    }

    pub fn write_frame(op: Op, json: &[u8], out: &mut Vec<u8>) {
        frame::push(out, &Head { op, link: NO_LINK }.encode(), json);
    }
}

pub struct TableShape {
    shared: Arc<Shared>,
    /// The design that it began from, and the same with what this thread's records have needed.
    start: Arc<Design>,
    design: Arc<Design>,
    link: LinkNumber,
    schemas: Schemas,
    /// Reads values that Kafka Connect has encoded, by the types of the table's columns.
    decoding: Option<Retyping>,
    retyper: Retyper,
    policy: Policy,
    declared_key: DeclaredKey,
    /// The `_key` that was last found to suit the table.
    checked_key: Vec<String>,
    /// For each column, the number of the last record that had it, and whether that gave it a value.
    given: Vec<(u64, bool)>,
    count: u64,
}

/// What the table's options do with a record.
struct Policy {
    ignores_deletes: bool,
    ignores_update_before: bool,
    op_column: Option<String>,
    refusal_of_retractions: Option<String>,
    required: Vec<usize>,
}

impl Policy {
    fn of(design: &Design) -> Policy {
        let options = &design.options;
        Policy {
            ignores_deletes: options.ignores_deletes(),
            ignores_update_before: options.is_on("ignore-update-before"),
            op_column: options.text("rowkind.field").filter(|name| !name.is_empty()).map(str::to_owned),
            refusal_of_retractions: refusal_of_retractions(options)
                .expect("the engine was read when the sink was opened"),
            required: (0..design.columns.len())
                .filter(|&number| design.columns[number].is_required)
                .collect(),
        }
    }
}

impl Shared {
    pub fn stored_design(&self) -> Arc<Design> {
        self.design.lock().expect("a panic ends the process").clone()
    }
}

impl TableShape {
    pub fn new(shared: &Arc<Shared>) -> TableShape {
        let design = shared.stored_design();
        TableShape {
            shared: shared.clone(),
            policy: Policy::of(&design),
            start: design.clone(),
            design,
            link: NO_LINK,
            schemas: Schemas::default(),
            decoding: None,
            retyper: Retyper::default(),
            declared_key: DeclaredKey::default(),
            checked_key: Vec::new(),
            given: Vec::new(),
            count: 0,
        }
    }

    /// `None` if the table passes over the record.
    fn op_of(&self, record: &Record) -> Result<Option<Op>> {
        let mut op = Op::of(record)?;
        if let Some(name) = self.policy.op_column.as_ref().filter(|_| op.is_row()) {
            let text = record.get(name).and_then(Value::text).unwrap_or_default();
            let named = Op::ALL[..4].iter().find(|op| op.as_str().eq_ignore_ascii_case(&text));
            op = *named.ok_or_else(|| {
                bad!("\"{name}\" is the table's rowkind.field, so it takes +I, -U, +U or -D")
            })?;
        }
        let is_ignored = op == Op::Ddl
            || (op.is_retraction() && self.policy.ignores_deletes)
            || (op == Op::UpdateBefore && self.policy.ignores_update_before);
        if let Some(cause) =
            self.policy.refusal_of_retractions.as_ref().filter(|_| op.is_retraction() && !is_ignored)
        {
            return Err(bad!("the record is a {}, which takes a row back, but {cause}", op.as_str()));
        }
        Ok((!is_ignored).then_some(op))
    }

    /// Gives the record's digest, if that is the table's key.
    fn check_key(&mut self, record: &Record, op: Op) -> Result<Option<Rowkey>> {
        let Shared { terms, table_name, key: table_key, .. } = &*self.shared;
        let named = self.declared_key.of(record)?.filter(|_| !terms.is_key_given);
        if named.is_none() && table_key.get().is_none() && (terms.rules.needs_key || op != Op::Insert) {
            return Err(bad!(
                "the record has no _key, so {table_name} cannot tell its row; write it with table-sync --key"
            ));
        }
        let table_key = table_key.get_or_init(|| stored_key(named.unwrap_or_default()));
        if table_key.is_empty() && op != Op::Insert {
            return Err(bad!(
                "the record is a {}, and {table_name} has no primary key, so it takes only inserts; use a table with a key",
                op.as_str()
            ));
        }
        let Some(named) = named.filter(|_| !table_key.is_empty()) else { return Ok(None) };
        if named != self.checked_key {
            require_key(table_key, &self.design.partition, &stored_key(named))
                .map_err(|error| bad!("{error}"))?;
            self.checked_key = named.to_vec();
        }
        let parts = named.iter().map(|name| record.get(name).unwrap_or(Value::NULL));
        Ok((named[0] == field::BY).then(|| Rowkey::of(parts, key::SEPARATOR)))
    }

    fn check_flags(&self, record: &Record) -> Result<()> {
        let Shared { terms, zone, table_name, .. } = &*self.shared;
        let rules = &terms.rules;
        if record.metadata(field::EFFECTIVE_FROM).is_some() {
            return Err(bad!("the record is a version, with _effective_from, and {table_name} keeps none"));
        }
        for column in rules.key.iter().chain(rules.aggregates.iter().map(|(column, _)| column)) {
            if !column.was_seen() {
                _ = column.of(record);
            }
        }
        let Some(column) = &rules.sequence else { return Ok(()) };
        let Some(text) = column.of(record).text().filter(|text| !text.is_empty()) else {
            return Err(bad!(
                "\"{}\" is NULL or absent, so --sequence cannot place the change",
                column.name()
            ));
        };
        zone.written(&text).map_or(Ok(()), |time| zone.require_near(column.name(), time.as_millisecond()))
    }

    /// The columns that must be added or changed for these fields, each with its need.
    fn check_fields<'a>(
        &mut self,
        record: &Record,
        fields: impl Iterator<Item = (&'a str, Value<'a>)>,
    ) -> Result<Vec<(Column, Need)>> {
        let design = &*self.design;
        let zone = &self.shared.zone;
        let key = self.shared.key.get().map_or(&[][..], Vec::as_slice);
        self.count += 1;
        self.given.resize(design.columns.len(), (0, false));
        let mut changed: Vec<(Column, Need)> = Vec::new();
        let mut guess = 0;
        for (name, value) in fields {
            let is_metadata = field::is_metadata(name);
            let number = if is_metadata {
                design.names.find_exact(name, guess)
            } else {
                design.names.find(name, guess)
            };
            let mut column = match number {
                Some(number) => {
                    guess = number + 1;
                    if std::mem::replace(&mut self.given[number], (self.count, !value.is_null())).0
                        == self.count
                    {
                        return Err(named_twice(name));
                    }
                    let column = &design.columns[number];
                    if value.is_null() || column.takes(value, zone) {
                        continue;
                    }
                    column.clone()
                }
                None if is_metadata && !key.iter().any(|own| own == name) => continue,
                None if changed.iter().any(|(column, _)| same_name(&column.name, name)) => {
                    return Err(named_twice(name));
                }
                None => design.new_column(name, key)?,
            };
            let mut declared = self.schemas.of_record(record).iter().rev();
            let declared = declared.find_map(|schema| schema.type_of(name)).map(|declared| &declared.ty);
            let need = if value.is_null() {
                Need::declared(declared.unwrap_or(&Type::Null))
            } else {
                column.need_for(value, declared, zone)
            };
            if !column.widen(&need, design.is_mirror()) || !(value.is_null() || column.takes(value, zone)) {
                return Err(misfit(&column, value));
            }
            changed.push((column, need));
        }
        Ok(changed)
    }

    /// A change that takes a row back needs no more than its key.
    fn check_required(&self, op: Op, changed: &[(Column, Need)]) -> Result<()> {
        let has_value = |number: usize| self.given[number] == (self.count, true);
        let mut lacking = None;
        if self.design.stored.is_some() {
            let is_needed = |column: &Column| column.is_placing || !op.is_retraction();
            let columns = self.policy.required.iter().map(|&number| (number, &self.design.columns[number]));
            lacking = { columns }
                .find(|(number, column)| !has_value(*number) && is_needed(column))
                .map(|(_, column)| &column.name);
        } else if let Some(key) = self.shared.key.get() {
            let is_new = |name: &str| {
                changed
                    .iter()
                    .any(|(column, need)| same_name(&column.name, name) && need.kinds != Kinds::NONE)
            };
            lacking = key
                .iter()
                .find(|name| !self.design.names.find(name, 0).is_some_and(has_value) && !is_new(name));
        }
        match lacking {
            Some(name) => {
                Err(bad!("\"{name}\" is NULL or absent, and in {} it is NOT NULL", self.shared.table_name))
            }
            None => Ok(()),
        }
    }

    fn shape_decoded(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        let Some(op) = self.op_of(record)? else { return Ok(()) };
        if op == Op::Truncate {
            if !self.shared.allows_truncate {
                let name = &self.shared.table_name;
                return Err(
                    Refusal(format!("a TRUNCATE would empty {name}; --allow-truncate lets it")).into()
                );
            }
            Head::write_frame(op, b"", out);
            return Ok(());
        }
        self.check_flags(record)?;
        let rowkey = self.check_key(record, op)?;
        let digest = rowkey.as_ref().map(|rowkey| (field::ROWKEY, Value::from_text(Some(rowkey.as_str()))));
        let fields =
            || record.fields().filter(|(name, _)| digest.is_none() || *name != field::ROWKEY).chain(digest);
        let plain = record.as_json().filter(|_| digest.is_none());
        let changed = match plain {
            Some(_) => self.check_fields(record, record.own_fields())?,
            None => self.check_fields(record, fields())?,
        };
        self.check_required(op, &changed)?;
        for (column, need) in changed {
            self.link = self.shared.needs.add(self.link, &column.name, need);
            let design = Arc::make_mut(&mut self.design);
            match design.names.find_exact(&column.name, 0) {
                Some(number) => design.columns[number] = column,
                None => _ = design.add(column),
            }
        }
        frame::write(out, &Head { op, link: self.link }.encode(), |out| match plain {
            Some(json) => out.extend_from_slice(json.as_bytes()),
            None => Object::write(out, |object| {
                for (name, value) in fields() {
                    object.value(name, value);
                }
            }),
        });
        Ok(())
    }
}

fn named_twice(name: &str) -> anyhow::Error {
    bad!("two fields are named {} but for letter case or spaces; rename one", excerpt(name))
}

fn misfit(column: &Column, value: Value) -> anyhow::Error {
    let text = excerpt(&*value.text().unwrap_or_default());
    let name = &column.name;
    match &column.stored {
        Some(stored) => bad!(
            "\"{name}\" holds \"{text}\", which does not fit the table's {}; mend the value, or give a new table another type with ?types=",
            stored.ty
        ),
        None => bad!(
            "\"{name}\" holds \"{text}\", which the table's merge cannot use beside the column's other values"
        ),
    }
}

impl Shape for TableShape {
    fn begin(&mut self, schemas: &Schemas) {
        if !Arc::ptr_eq(&self.start, &self.shared.stored_design()) {
            *self = TableShape::new(&self.shared);
        }
        self.schemas = self.shared.terms.rules.merged_schemas(schemas);
        let stored =
            self.design.stored.as_ref().filter(|_| schemas.iter().any(|schema| schema.has_encoded_values));
        self.decoding = stored.map(|stored| Retyping::of_table(&stored.declared_schema(), &self.shared.zone));
    }

    fn shape(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<()> {
        let Some(decoding) = self.decoding.take() else { return self.shape_decoded(record, out) };
        // The decoded record borrows from it, while the rest of this shape is at work.
        let mut retyper = std::mem::take(&mut self.retyper);
        let decoded = retyper.retype(record, &decoding, &self.schemas);
        let shaped = decoded.and_then(|decoded| self.shape_decoded(&decoded, out));
        self.retyper = retyper;
        self.decoding = Some(decoding);
        shaped
    }
}
