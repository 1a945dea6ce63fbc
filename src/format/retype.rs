//! `?types=`: the types that a user declares for some columns of an input or an output.
//!
//! A value in such a column is respelt as its type has it, so `2.5` in a `DECIMAL(10,2)` becomes `2.50`. A
//! value that would have to be rounded or cut makes its record a bad one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, bail, ensure};

use super::{Format, cdc};
use crate::record::schema::{DataType, Field, Schema, Schemas, split_outside_brackets};
use crate::record::time::Zone;
use crate::record::{Column, Kind, Names, Op, Record, RecordBuilder, Value, excerpt, same_name};
use crate::{bad, notice};

/// The option as it was typed. What an item means may depend on the format, which can be named later.
#[derive(Clone, Debug, Default)]
pub struct TypesOption(Arc<Items>);

#[derive(Debug, Default)]
struct Items {
    items: Vec<Item>,
    has_met_rows: AtomicBool,
}

#[derive(Debug)]
struct Item {
    column: Column,
    spelling: String,
    /// `None` for a spelling that only change formats have, such as `bits`.
    ty: Option<DataType>,
    /// How a change message encodes the column, if the spelling is one that says so.
    encoding: Option<cdc::Encoding>,
}

impl PartialEq for TypesOption {
    fn eq(&self, other: &TypesOption) -> bool {
        let spelt = |item: &Item| (item.column.name().to_owned(), item.spelling.clone());
        self.0.items.iter().map(spelt).eq(other.0.items.iter().map(spelt))
    }
}

impl TypesOption {
    pub fn parse(text: &str) -> Result<TypesOption> {
        let mut items: Vec<Item> = Vec::new();
        for item in split_outside_brackets(text, ',') {
            let spelling = split_outside_brackets(item, ':').pop().unwrap_or_default();
            let name = item[..item.len() - spelling.len()].strip_suffix(':').unwrap_or_default().trim();
            ensure!(!name.is_empty(), "expected COLUMN:TYPE, as in day:DATE,amount:DECIMAL(10,2)");
            ensure!(!items.iter().any(|known| same_name(known.column.name(), name)), "it names {name} twice");
            let encoding = cdc::Encoding::named(spelling.trim());
            let ty = match DataType::parse(spelling) {
                Err(_) if encoding.is_some() => None,
                Ok(ty) => Some(ty),
                Err(error) => bail!(
                    "for {}, {error:#}; change messages also take decimal(SCALE), datetime6, bits, enum(A|B) and set(A|B)",
                    excerpt(name)
                ),
            };
            items.push(Item {
                column: Column::new("?types=", name),
                spelling: spelling.trim().to_owned(),
                ty,
                encoding,
            });
        }
        Ok(TypesOption(Arc::new(Items { items, has_met_rows: false.into() })))
    }

    pub fn is_empty(&self) -> bool {
        self.0.items.is_empty()
    }

    /// The items that a reader of change messages applies itself.
    pub(super) fn encodings(&self) -> Vec<(String, cdc::Encoding)> {
        let named = |item: &Item| Some((item.column.name().to_owned(), item.encoding.clone()?));
        self.0.items.iter().filter_map(named).collect()
    }

    /// The columns with their types, as an output takes them.
    pub fn fields(&self) -> impl Iterator<Item = (&Column, &DataType)> {
        self.0.items.iter().filter_map(|item| Some((&item.column, item.ty.as_ref()?)))
    }

    /// How the records of an input in `format` are to be retyped, if at all.
    pub fn for_input(&self, format: Option<Format>, zone: &Zone) -> Result<Option<Arc<Retyping>>> {
        self.retyping(format, format.is_some_and(Format::is_changes), zone)
    }

    pub fn for_output(&self, format: Option<Format>, zone: &Zone) -> Result<Option<Arc<Retyping>>> {
        self.retyping(format, false, zone)
    }

    fn retyping(
        &self,
        format: Option<Format>,
        reads_messages: bool,
        zone: &Zone,
    ) -> Result<Option<Arc<Retyping>>> {
        if self.is_empty() {
            return Ok(None);
        }
        ensure!(format != Some(Format::Raw), "?types= needs records, and these lines are taken as they are");
        let mut retyping = Retyping::new(Some(self.clone()), zone);
        for item in &self.0.items {
            let name = item.column.name();
            match (&item.encoding, &item.ty) {
                (Some(encoding), _) if reads_messages => {
                    item.column.mark_seen();
                    retyping.fields.push(Field { name: name.to_owned(), ty: encoding.data_type() });
                }
                (_, Some(ty)) => {
                    retyping.fields.push(Field::new(name, ty.clone()));
                    retyping.add(item.column.clone(), ty);
                }
                (_, None) => bail!(
                    "in ?types=, {} is for reading canal-json, debezium-json or maxwell-json; give {name} an SQL type",
                    item.spelling
                ),
            }
        }
        Ok(Some(Arc::new(retyping)))
    }

    /// A column that no record has had is probably misspelt.
    pub fn warn_of_unused(&self, address: impl std::fmt::Display) {
        let unused = self.0.items.iter().find(|item| !item.column.was_seen());
        if let Some(item) = unused.filter(|_| self.0.has_met_rows.swap(false, Relaxed)) {
            notice::warn(format_args!(
                "?types= of {address} names \"{}\", which no record has had; check its spelling",
                item.column.name()
            ));
        }
    }
}

/// The types that some columns' values are to be given.
pub struct Retyping {
    /// The user's option. Without one, the types are a table's, and serve only to read encoded values.
    option: Option<TypesOption>,
    /// What it adds to a schema.
    fields: Vec<Field>,
    names: Names,
    columns: Vec<(Column, DataType)>,
    zone: Zone,
}

impl Retyping {
    fn new(option: Option<TypesOption>, zone: &Zone) -> Retyping {
        Retyping {
            option,
            fields: Vec::new(),
            names: Names::default(),
            columns: Vec::new(),
            zone: zone.clone(),
        }
    }

    fn add(&mut self, column: Column, ty: &DataType) {
        if self.names.add_similar(column.name(), self.columns.len()) == self.columns.len() {
            self.columns.push((column, ty.clone()));
        }
    }

    /// Reads encoded values by the columns of the table that they go into, and leaves all others as they are.
    pub fn of_table(table: &Schema, zone: &Zone) -> Retyping {
        let mut retyping = Retyping::new(None, zone);
        for field in &table.fields {
            if let Some(ty) = &field.ty {
                retyping.add(Column::new("the table", &field.name), ty);
            }
        }
        retyping
    }

    /// A name that no column has is the usual case, and a few are told apart sooner than one is hashed.
    #[inline]
    fn number_of(&self, name: &str) -> Option<usize> {
        const FEW: usize = 8;
        if self.names.len() > FEW {
            return self.names.find(name, 0);
        }
        self.names.iter().position(|own| same_name(own, name))
    }

    /// Whether each value of `record` is spelt as its type has it already.
    #[inline]
    fn leaves_alone(&self, record: &Record, spelt: &mut Vec<u8>) -> bool {
        let is_spelt_so = |(name, value): (&str, Value)| {
            let Some(at) = self.number_of(name) else { return true };
            let (column, ty) = &self.columns[at];
            spelt.clear();
            let fits = column.was_seen() && ty.write(value, &self.zone, spelt).is_some();
            let raw = value.raw().as_bytes();
            match (value.kind(), &spelt[..]) {
                (Kind::Null, _) => fits,
                (Kind::Number | Kind::Bool, own) | (Kind::Quoted, [b'"', own @ .., b'"']) => {
                    fits && own == raw
                }
                _ => false,
            }
        };
        record.as_json().is_some() && record.own_fields().all(is_spelt_so)
    }

    /// The schemas of records that have been retyped.
    pub fn apply_to(&self, schemas: &Schemas) -> Schemas {
        let apply = |schema: &Schema| {
            for (column, _) in self.columns.iter().filter(|(column, _)| schema.field(column.name()).is_some())
            {
                column.mark_seen();
            }
            let mut schema = schema.clone();
            for field in &self.fields {
                // A complete schema knows better which columns there are.
                if !schema.lacks(&field.name) {
                    schema.set(field.clone());
                }
            }
            schema
        };
        if schemas.is_empty() { apply(&Schema::default()).into() } else { schemas.map(apply) }
    }
}

/// One thread's reusable space for retyping.
#[derive(Default)]
pub struct Retyper {
    builder: RecordBuilder,
    decoded: Vec<u8>,
}

impl Retyper {
    /// `schemas` are those that the record has so far. They tell whether its values are encoded.
    pub fn retype<'a>(
        &'a mut self,
        record: &Record<'a>,
        retyping: &Retyping,
        schemas: &Schemas,
    ) -> Result<Record<'a>> {
        if !Op::of(record).is_ok_and(Op::is_row) {
            return Ok(*record);
        }
        if let Some(option) = retyping.option.as_ref().filter(|option| !option.0.has_met_rows.load(Relaxed)) {
            option.0.has_met_rows.store(true, Relaxed);
        }
        let encoded = schemas.of_record(record).last().filter(|schema| schema.has_encoded_values);
        let decoded = &mut self.decoded;
        if encoded.is_none() && retyping.leaves_alone(record, decoded) {
            return Ok(*record);
        }
        let typed_folders = record.folder_fields().filter(|(name, _)| retyping.number_of(name).is_some());
        let retyped = self.builder.build(|object| {
            for (name, mut value) in record.own_fields().chain(typed_folders) {
                let Some(at) = retyping.number_of(name) else {
                    object.value(name, value);
                    continue;
                };
                let (column, ty) = &retyping.columns[at];
                if !column.was_seen() {
                    column.mark_seen();
                }
                decoded.clear();
                if encoded.is_some_and(|schema| schema.type_of(name).is_none())
                    && cdc::decode_as(ty, name, value, decoded)?
                {
                    value = Value::of_json(str::from_utf8(decoded)?);
                }
                if retyping.option.is_none() {
                    object.value(name, value);
                } else if ty.write(value, &retyping.zone, object.named(name)).is_none() {
                    return Err(misfit(name, value, ty, &retyping.zone));
                }
            }
            Ok(())
        })?;
        Ok(retyped.in_place_of(record))
    }
}

#[cold]
fn misfit(name: &str, value: Value, ty: &DataType, zone: &Zone) -> anyhow::Error {
    use crate::record::schema::Type;
    use crate::record::time::NotATime;

    let text = value.text().unwrap_or_default();
    let advice = match zone.written_nanos(&text) {
        Err(NotATime::DayOrMonthFirst) if ty.ty == Type::Date || ty.ty.is_moment() => {
            "add --date-order dmy or mdy"
        }
        _ if ty.ty.is_numeric() && text.contains(',') => {
            "save numbers without thousands separators, or for a decimal comma add ?decimal=comma to the input's address"
        }
        _ if ty.ty == Type::Date && text.parse::<u16>().is_ok() => {
            "if that is a spreadsheet's day number, save the column as dates"
        }
        _ => "mend the value, or widen the type in ?types=",
    };
    bad!("\"{name}\" holds \"{}\", which does not fit {ty}; {advice}", excerpt(&*text))
}
