//! Filters, sorts and limits rows.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use rtdw::bad;
use rtdw::cli::column_name;
use rtdw::format::{Chunk, Filter, Test, Wanted};
use rtdw::io::Settings;
use rtdw::job::{Emitted, Fold, Map, Output};
use rtdw::record::schema::Schemas;
use rtdw::record::{Column, Object, Op, Record, Selection, Value, field, key, number, same_name};
use rtdw::state::{Sorter, frame};

#[derive(Clone)]
pub struct Condition(Column, Option<String>);

impl FromStr for Condition {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Condition> {
        let (column, value) = text
            .split_once('=')
            .filter(|(column, _)| !column.ends_with(['<', '>', '!']))
            .context("expected COLUMN=VALUE")?;
        Ok(Condition(
            Column::new("--where", &column_name(column)?),
            (value != "\\N").then(|| value.to_owned()),
        ))
    }
}

impl Condition {
    fn holds(&self, record: &Record) -> bool {
        match (self.0.of(record).text(), &self.1) {
            (Some(value), Some(wanted)) => value == *wanted || number::compare(&value, wanted).is_eq(),
            (value, wanted) => value.is_none() && wanted.is_none(),
        }
    }
}

#[derive(Clone)]
pub struct OrderBy {
    column: Column,
    descending: bool,
}

impl FromStr for OrderBy {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<OrderBy> {
        let (column, direction) = text.rsplit_once(':').unwrap_or((text, "asc"));
        let descending = match direction.to_lowercase().as_str() {
            "asc" => false,
            "desc" => true,
            _ => bail!("expected COLUMN, COLUMN:asc or COLUMN:desc"),
        };
        Ok(OrderBy { column: Column::new("--order-by", &column_name(column)?), descending })
    }
}

impl OrderBy {
    fn encode(&self, value: Value, out: &mut Vec<u8>) {
        let start = out.len();
        match value.text().map(|text| number::parse(&text)) {
            None => out.push(0),
            Some(Some(number)) => {
                out.push(1);
                number::encode_ordered(&number, out);
            }
            Some(None) => key::encode(value, out),
        }
        if self.descending {
            for byte in &mut out[start..] {
                *byte = !*byte;
            }
        }
    }
}

pub struct Query {
    conditions: Vec<Condition>,
    select: Vec<(String, Column)>,
    order_by: Vec<OrderBy>,
    counts: bool,
}

impl Query {
    pub fn new(conditions: &[Condition], select: &[Selection], order_by: &[OrderBy], counts: bool) -> Query {
        let select =
            select.iter().map(|item| (item.name.clone(), Column::new("--select", &item.source))).collect();
        Query { conditions: conditions.to_vec(), select, order_by: order_by.to_vec(), counts }
    }

    /// A table knows its columns, even if the rows that are asked for lack some.
    pub fn check_columns(&self, known: &[String]) -> Result<()> {
        for column in self.columns() {
            if !known.is_empty()
                && !field::is_metadata(column.name())
                && !known.iter().any(|name| same_name(name, column.name()))
            {
                return Err(column.missing(known));
            }
            column.mark_seen();
        }
        Ok(())
    }

    /// What an input may leave out.
    pub fn wanted(&self) -> Wanted {
        let filter = |Condition(column, value): &Condition| {
            Some(Filter { column: column.name().to_owned(), test: Test::Equals(value.clone()?) })
        };
        let filters = self.conditions.iter().filter_map(filter).collect();
        if self.select.is_empty() && !self.counts {
            return Wanted { filters, ..Wanted::default() };
        }
        Wanted { filters, ..Wanted::columns(self.columns().iter().map(Column::name)) }
    }

    fn write(&self, record: &Record, row: &mut Object) {
        match &self.select[..] {
            _ if self.counts => {}
            [] if record.exact(field::OP).is_none() => row.record(record),
            [] => row.record_where(record, |name| name != field::OP),
            select => {
                for (name, column) in select {
                    row.value(name, column.of(record));
                }
            }
        }
    }
}

impl Map for Query {
    /// Frames of each row's sort key and the row.
    type Part = Vec<u8>;

    fn map(&self, chunk: &Chunk, rows: &mut Vec<u8>, out: &mut Emitted) -> Result<()> {
        rows.clear();
        let mut sort_key = Vec::new();
        let named = self.columns();
        out.for_records(chunk, |record, _, _| {
            if Op::of(record)? != Op::Insert {
                return Err(bad!(
                    "this is a changelog, not a table; merge it into one with table-sync first"
                ));
            }
            for column in named.iter().filter(|column| !column.was_seen()) {
                _ = column.of(record);
            }
            if self.conditions.iter().all(|condition| condition.holds(record)) {
                sort_key.clear();
                for order in &self.order_by {
                    order.encode(order.column.of(record), &mut sort_key);
                }
                frame::write(rows, &sort_key, |out| Object::write(out, |row| self.write(record, row)));
            }
            Ok(())
        })
    }

    fn columns(&self) -> Vec<Column> {
        let conditions = self.conditions.iter().map(|condition| &condition.0);
        let selected = self.select.iter().map(|(_, column)| column);
        conditions.chain(selected).chain(self.order_by.iter().map(|order| &order.column)).cloned().collect()
    }

    fn schemas(&self, input: Schemas) -> Result<Schemas> {
        if self.counts {
            return Ok(Schemas::default());
        }
        if self.select.is_empty() {
            return Ok(input);
        }
        let selection = self.select.iter().map(|(name, column)| (name.as_str(), column.name()));
        Ok(input.merged().unwrap_or_default().selected(selection).into())
    }
}

pub struct Results {
    sorter: Option<Sorter>,
    counts: bool,
    limit: u64,
    taken: u64,
}

impl Results {
    pub fn new(query: &Query, limit: Option<u64>, settings: &Settings) -> Results {
        let sorter = (!query.order_by.is_empty()).then(|| Sorter::new(settings.budget().sole_state()));
        Results { sorter, counts: query.counts, limit: limit.unwrap_or(u64::MAX), taken: 0 }
    }

    /// Writes what had to wait for the last row.
    pub fn finish(self, out: &mut Output) -> Result<()> {
        if self.counts {
            return out.push_line(self.taken.to_string().as_bytes());
        }
        let Some(mut sorted) = self.sorter.map(Sorter::finish).transpose()? else { return Ok(()) };
        for _ in 0..self.limit {
            let Some((_, row)) = sorted.advance()? else { break };
            out.push_line(row)?;
        }
        Ok(())
    }
}

impl Fold<Vec<u8>> for Results {
    fn fold(&mut self, _: &Chunk, rows: &mut Vec<u8>, out: &mut Emitted) -> Result<()> {
        if let Some(sorter) = &mut self.sorter {
            return sorter.extend(rows).map(drop);
        }
        for (_, row) in frame::iter(rows).take((self.limit - self.taken) as usize) {
            self.taken += 1;
            if !self.counts {
                out.batch.push_line(row)?;
            }
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.taken == self.limit
    }
}
