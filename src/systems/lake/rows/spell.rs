//! Spells rows as records, with their values as those of any Parquet file are spelt.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Cell, Field, Page, cell};
use crate::format::Wanted;
use crate::format::block::Cells;
use crate::format::times;
use crate::io::backend::Kinds;
use crate::record::key::{self, Rowkey};
use crate::record::schema::Type;
use crate::record::schema::exact::write_float;
use crate::record::{self, Kind, Object, Op, Record, Span, Value, field, spell, value_at, write_string};

pub struct Spelling {
    /// One for each cell of a row. `None` if the records are to lack it.
    columns: Vec<Option<Spelt>>,
    header: String,
    op_name: Option<Span>,
    /// `_key`'s name and value.
    key: Option<(Span, String)>,
    /// `_rowkey`'s name, and the places of the key's values in a record.
    rowkey: Option<(Span, Vec<usize>)>,
}

struct Spelt {
    name: Span,
    field: Field,
    /// What a column of text has held, if that was more than text.
    kinds: Option<Kinds>,
}

impl Spelling {
    /// `key` numbers the key's columns among `fields`. Those are always spelt.
    pub fn new(fields: &[Field], key: &[usize], wanted: &Wanted, are_changes: bool) -> Spelling {
        let mut header = String::new();
        let mut name = |name: &str| {
            header.push_str(name);
            Span::new(header.len() - name.len(), header.len())
        };
        let op_name = are_changes.then(|| name(field::OP));
        let mut columns = Vec::new();
        for (column, field) in fields.iter().enumerate() {
            let is_spelt = key.contains(&column) || wanted.has_column(&field.name);
            columns.push(is_spelt.then(|| Spelt {
                name: name(&field.name),
                field: field.clone(),
                kinds: None,
            }));
        }
        let place = |&column: &usize| usize::from(are_changes) + columns[..column].iter().flatten().count();
        // Its digest costs as much as reading the row, so a tool that names its columns must name this too.
        let is_named = |names: &[String]| names.iter().any(|name| name == field::ROWKEY);
        let has_rowkey = wanted.columns.as_deref().is_none_or(is_named)
            && !key.is_empty()
            && fields.iter().all(|own| own.name != field::ROWKEY);
        let rowkey = has_rowkey.then(|| (name(field::ROWKEY), key.iter().map(place).collect()));
        let names = key::names_json(key.iter().map(|&column| &fields[column].name));
        let key = (!key.is_empty()).then(|| (name(field::KEY), names));
        Spelling { columns, header, op_name, key, rowkey }
    }

    /// Has a column of text give back the numbers, truths and JSON that it has held.
    pub fn restore_kinds(&mut self, column: usize, kinds: Kinds) {
        if let Some(spelt) = &mut self.columns[column] {
            spelt.kinds = Some(kinds);
        }
    }

    pub fn cells(&self, page: &Page) -> Result<Cells> {
        let marks = [self.op_name.is_some(), self.key.is_some(), self.rowkey.is_some()];
        let width =
            self.columns.iter().flatten().count() + marks.into_iter().filter(|&is_there| is_there).count();
        let mut cells: Vec<record::Cell> = Vec::with_capacity(width * page.len());
        let mut text = Vec::with_capacity(2 * page.memory_bytes());
        let ops = Op::ALL.map(|op| append(op.as_str().as_bytes(), &mut text));
        let key = self
            .key
            .as_ref()
            .map(|(name, json)| named(*name, Kind::Nested, append(json.as_bytes(), &mut text)));
        for entry in page.entries() {
            let first = cells.len();
            if let Some(name) = self.op_name {
                cells.push(named(name, Kind::Quoted, ops[entry.op as usize]));
            }
            for (cell, spelt) in cell::all(entry.row).zip(&self.columns) {
                if let Some(spelt) = spelt {
                    cells.push(spelt.cell(cell, &mut text));
                }
            }
            cells.extend(key);
            if let Some((name, places)) = &self.rowkey {
                let value = |&place: &usize| {
                    let record::Cell { kind, value, .. } = cells[first + place];
                    Value::new(kind, str::from_utf8(&text[value.range()]).unwrap_or_default())
                };
                let rowkey = Rowkey::of(places.iter().map(value), key::SEPARATOR);
                cells.push(named(*name, Kind::Quoted, append(rowkey.as_str().as_bytes(), &mut text)));
            }
        }
        ensure!(u32::try_from(text.len()).is_ok(), "a row holds more than 4 GiB");
        let text = String::from_utf8(text).ok().context("a column of text holds bytes that are not UTF-8")?;
        Ok(Cells { text, header: self.header.clone(), cells, width, has_metadata: true })
    }

    /// Each row as a JSON object.
    pub fn lines(&self, page: &Page) -> Result<Vec<Vec<u8>>> {
        let Cells { text, header, cells, width, .. } = self.cells(page)?;
        let line = |row: usize| {
            let mut line = Vec::new();
            let record = Record::from_row(&text, &header, &cells[row * width..][..width], true);
            Object::write(&mut line, |object| object.record(&record));
            line
        };
        Ok((0..page.len()).map(line).collect())
    }
}

#[inline(always)]
fn named(name: Span, kind: Kind, value: Span) -> record::Cell {
    record::Cell { name, value, kind, named_apart: true }
}

#[inline(always)]
fn append(bytes: &[u8], text: &mut Vec<u8>) -> Span {
    text.extend_from_slice(bytes);
    Span::new(text.len() - bytes.len(), text.len())
}

impl Spelt {
    #[inline(always)]
    fn cell(&self, cell: Cell, text: &mut Vec<u8>) -> record::Cell {
        if let (Cell::Bytes(bytes), Type::Text) = (cell, &self.field.ty) {
            let restored = |kinds: Kinds| Some(kinds.read(str::from_utf8(bytes).ok()?).kind());
            return named(
                self.name,
                self.kinds.and_then(restored).unwrap_or(Kind::Text),
                append(bytes, text),
            );
        }
        let start = text.len();
        write_json(cell, &self.field, text);
        let (kind, value) = value_at(text, start..text.len(), false);
        named(self.name, kind, value)
    }
}

#[inline]
fn write_json(cell: Cell, field: &Field, out: &mut Vec<u8>) {
    match (cell, &field.ty) {
        (Cell::Null, _) => out.extend_from_slice(b"null"),
        (Cell::Count(count), Type::Int(_)) => spell::signed(count as i64, out),
        (Cell::Count(count), Type::Boolean) => {
            out.extend_from_slice(if count == 0 { b"false" } else { b"true" })
        }
        (Cell::Count(days), Type::Date) => times::date(days, out),
        (Cell::Count(nanos), Type::Timestamp(_)) => times::time(nanos, false, out),
        (Cell::Count(nanos), Type::Instant(_)) => times::time(nanos, true, out),
        (Cell::Count(nanos), Type::Time(_)) => {
            out.push(b'"');
            times::clock(nanos, out);
            out.push(b'"');
        }
        (Cell::Count(count), ty) => spell::decimal(count, ty.scale() as u8, out),
        (Cell::Float(number), Type::Float) => write_float(number as f32, out),
        (Cell::Float(number), _) => write_float(number, out),
        (Cell::Bytes(bytes), Type::Text) => write_string(&String::from_utf8_lossy(bytes), out),
        (Cell::Bytes(bytes), _) => write_string(&BASE64_STANDARD.encode(bytes), out),
        (Cell::List(items), _) => write_items(items, field, out),
    }
}

fn write_items(items: &[u8], field: &Field, out: &mut Vec<u8>) {
    let mut items = cell::all(items);
    match field.ty {
        Type::Array(_) => {
            out.push(b'[');
            for (at, item) in items.enumerate() {
                if at > 0 {
                    out.push(b',');
                }
                write_json(item, &field.children[0], out);
            }
            out.push(b']');
        }
        Type::Map(_) => Object::write(out, |object| {
            while let (Some(key), Some(value)) = (items.next(), items.next()) {
                let mut name = Vec::new();
                write_json(key, &field.children[0], &mut name);
                let name = String::from_utf8_lossy(&name);
                let name = Value::of_json(&name).text().unwrap_or("null".into());
                write_json(value, &field.children[1], object.named(&name));
            }
        }),
        _ => Object::write(out, |object| {
            for (item, child) in items.zip(&field.children) {
                write_json(item, child, object.named(&child.name));
            }
        }),
    }
}
