//! Finds an input's columns, their types and its key: from its schemas, and where those are silent from all its values.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::format::{Chunk, Wanted};
use crate::io::table::{Lookup, Table};
use crate::io::{Address, Inputs, Place, Reading};
use crate::job::{self, Emitted, Fold, Job, Map};
use crate::record::key::DeclaredKey;
use crate::record::schema::{MergedSchema, Schema, Type};
use crate::record::{Kind, Names, Op, Value, excerpt, field, same_name};
use crate::sql::value::guess;

pub struct Found {
    pub columns: Vec<(String, Type)>,
    /// Only for records that are not a table's, and of which a later one replaces an earlier one.
    pub key: Vec<String>,
    pub has_changes: bool,
    /// Each column that is text only for some of its values, and where the first of those is.
    pub spoilt: Vec<(String, String)>,
}

/// What records show of themselves.
#[derive(Default)]
struct Shown {
    names: Names,
    columns: Vec<Values>,
    keys: BTreeSet<Vec<String>>,
    /// The pairs of `_db` and `_table`.
    tables: BTreeSet<[String; 2]>,
    has_changes: bool,
}

/// What one column's values show.
#[derive(Default)]
struct Values {
    /// The type of those that are not text.
    ty: Option<Type>,
    first_text: Option<String>,
}

impl Values {
    fn add(&mut self, ty: Type) {
        self.ty = Some(self.ty.as_ref().map_or(ty.clone(), |known| guess::widened(known, &ty)));
    }

    fn type_of_all(&self) -> Type {
        self.ty.clone().filter(|_| self.first_text.is_none()).unwrap_or(Type::Text)
    }
}

impl Shown {
    #[inline]
    fn column(&mut self, name: &str, place: usize) -> &mut Values {
        let number = self.names.add_similar(name, place);
        self.columns.resize_with(self.names.len(), Values::default);
        &mut self.columns[number]
    }
}

fn tells_all(schema: &Schema) -> bool {
    schema.is_complete && schema.fields.iter().all(|field| field.ty.is_some())
}

struct Survey {
    /// A table or a stream holds the cells of a CSV file in quotes, so there those tell nothing.
    minds_quotes: bool,
}

impl Map for Survey {
    type Part = Shown;

    fn map(&self, chunk: &Chunk, shown: &mut Shown, out: &mut Emitted) -> Result<()> {
        let mut declared_key = DeclaredKey::default();
        out.for_records(chunk, |record, piece, _| {
            let op = Op::of(record)?;
            shown.has_changes |= op != Op::Insert;
            if !op.is_row() {
                return Ok(());
            }
            for (place, (name, value)) in
                record.fields().filter(|(name, _)| !field::is_metadata(name)).enumerate()
            {
                let values = shown.column(name, place);
                let is_cell = value.kind() == Kind::Quoted && !self.minds_quotes;
                match guess::type_of(if is_cell { Value::new(Kind::Text, value.raw()) } else { value }) {
                    Type::Null => {}
                    Type::Text if values.first_text.is_some() => {}
                    Type::Text => {
                        let text = excerpt(value.raw());
                        values.first_text =
                            Some(format!("{}:{} has \"{text}\"", chunk.origin.name, piece.line));
                    }
                    ty => values.add(ty),
                }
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
        for (place, (name, values)) in part.names.iter().zip(part.columns).enumerate() {
            let own = self.shown.column(name, place);
            own.first_text = own.first_text.take().or(values.first_text);
            if let Some(ty) = values.ty {
                own.add(ty);
            }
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
        let survey = Survey { minds_quotes: address.is_files() };
        let mut address = address.clone();
        address.format.wanted = Wanted { schema_alone: true, types_alone: true, ..Wanted::default() };
        let mut inputs = Inputs::open(&[address], &Reading::default(), &plan.settings)?;
        let mut job = Job::open(job::Plan { stats: None, ..plan.clone() }, Vec::new())?;
        job.scan(&mut inputs, &survey, &mut sum)?;
    }
    let schema = stored.or(sum.schema.get().cloned()).unwrap_or_default();
    let Shown { names, columns: values, mut keys, tables, has_changes } = sum.shown;

    let mut columns: Vec<(String, Type)> = Vec::new();
    let declared = schema.names().filter(|_| schema.is_complete);
    for name in declared.chain(names.iter().map(String::as_str)).chain(schema.names()) {
        if columns.iter().all(|(known, _)| !same_name(known, name)) {
            let guessed = names.find(name, 0).map(|at| values[at].type_of_all());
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
    let guessed = names.iter().zip(values).filter(|(name, _)| schema.type_of(name).is_none());
    let spoilt = guessed
        .filter_map(|(name, values)| Some((name.clone(), values.ty.and(values.first_text)?)))
        .collect();
    Ok(Found { columns, key, has_changes, spoilt })
}
