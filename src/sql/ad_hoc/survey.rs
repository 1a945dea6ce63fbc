//! Finds an input's columns, their types and its key: from its schemas, and where those are silent from all its values.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::format::{Chunk, Wanted};
use crate::io::table::{Lookup, Table};
use crate::io::{Address, Inputs, Place, Reading};
use crate::job::{self, Emitted, Fold, Job, Map};
use crate::record::key::DeclaredKey;
use crate::record::schema::{MergedSchema, Schema, Type};
use crate::record::{Names, Op, Value, field, same_name};
use crate::sql::value::guess;

pub struct Found {
    pub columns: Vec<(String, Type)>,
    /// Only for records that are not a table's, and of which a later one replaces an earlier one.
    pub key: Vec<String>,
    pub has_changes: bool,
}

/// What records show of themselves.
#[derive(Default)]
struct Shown {
    names: Names,
    types: Vec<Type>,
    keys: BTreeSet<Vec<String>>,
    /// The pairs of `_db` and `_table`.
    tables: BTreeSet<[String; 2]>,
    has_changes: bool,
}

impl Shown {
    #[inline]
    fn note(&mut self, name: &str, place: usize, ty: impl FnOnce() -> Type) {
        let number = self.names.add_similar(name, place);
        self.types.resize(self.names.len(), Type::Null);
        let known = &mut self.types[number];
        if *known != Type::Text {
            *known = guess::widened(known, &ty());
        }
    }
}

fn tells_all(schema: &Schema) -> bool {
    schema.is_complete && schema.fields.iter().all(|field| field.ty.is_some())
}

struct Survey;

impl Map for Survey {
    type Part = Shown;

    fn map(&self, chunk: &Chunk, shown: &mut Shown, out: &mut Emitted) -> Result<()> {
        let mut declared_key = DeclaredKey::default();
        out.for_records(chunk, |record, _, _| {
            let op = Op::of(record)?;
            shown.has_changes |= op != Op::Insert;
            if !op.is_row() {
                return Ok(());
            }
            for (place, (name, value)) in
                record.fields().filter(|(name, _)| !field::is_metadata(name)).enumerate()
            {
                shown.note(name, place, || guess::type_of(value));
            }
            let key = declared_key.of(record)?.unwrap_or_default();
            if !shown.keys.contains(key) {
                shown.keys.insert(key.to_vec());
            }
            if record.metadata(field::TABLE).is_some() {
                let part =
                    |name| record.metadata(name).and_then(Value::text).unwrap_or_default().into_owned();
                shown.tables.insert([field::DB, field::TABLE].map(part));
            }
            Ok(())
        })
    }
}

#[derive(Default)]
struct Sum {
    schema: MergedSchema,
    shown: Shown,
}

impl Fold<Shown> for Sum {
    fn fold(&mut self, chunk: &Chunk, part: &mut Shown, _: &mut Emitted) -> Result<()> {
        self.schema.add(&chunk.schemas());
        let part = std::mem::take(part);
        for (place, (name, ty)) in part.names.iter().zip(part.types).enumerate() {
            self.shown.note(name, place, || ty);
        }
        self.shown.keys.extend(part.keys);
        self.shown.tables.extend(part.tables);
        self.shown.has_changes |= part.has_changes;
        Ok(())
    }
}

/// What a table knows of itself, even without a row.
fn stored_schema(address: &Address, plan: &job::Plan) -> Result<Option<Schema>> {
    match &address.place {
        Place::Table(name) => Table::open(name, &plan.settings)?.read()?.schema(),
        _ if address.is_table() && address.server().is_some() => {
            Ok(Some(Lookup::open(address, None, &plan.settings)?.schema()))
        }
        _ => Ok(None),
    }
}

pub fn of(address: &Address, plan: &job::Plan) -> Result<Found> {
    let stored = stored_schema(address, plan)?;
    let mut sum = Sum::default();
    if !stored.as_ref().is_some_and(tells_all) {
        let mut address = address.clone();
        address.format.wanted = Wanted { schema_alone: true, types_alone: true, ..Wanted::default() };
        let mut inputs = Inputs::open(&[address], &Reading::default(), &plan.settings)?;
        let mut job = Job::open(job::Plan { stats: None, ..plan.clone() }, Vec::new())?;
        job.scan(&mut inputs, &Survey, &mut sum)?;
    }
    let schema = stored.or(sum.schema.get().cloned()).unwrap_or_default();
    let Shown { names, types, mut keys, tables, has_changes } = sum.shown;

    let mut columns: Vec<(String, Type)> = Vec::new();
    let declared = schema.names().filter(|_| schema.is_complete);
    for name in declared.chain(names.iter().map(String::as_str)).chain(schema.names()) {
        if columns.iter().all(|(known, _)| !same_name(known, name)) {
            let guessed = names.find(name, 0).map(|at| types[at].clone());
            let ty = schema.type_of(name).map(|declared| guess::usable(declared.ty.clone())).or(guessed);
            columns.push((name.to_owned(), ty.filter(|ty| *ty != Type::Null).unwrap_or(Type::Text)));
        }
    }
    let mut key = if keys.len() == 1 && !address.is_table() {
        keys.pop_first().unwrap_or_default()
    } else {
        Vec::new()
    };
    if tables.len() > 1 && !address.is_table() {
        let of_table = [field::DB, field::TABLE].map(str::to_owned);
        columns.extend(of_table.iter().map(|name| (name.clone(), Type::Text)));
        if !key.is_empty() {
            key.extend(of_table);
        }
    }
    Ok(Found { columns, key, has_changes })
}
