//! Spells a change for its output.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

use crate::bad;
use crate::job::{Draft, Output};
use crate::record::time::Zone;
use crate::record::{FieldStart, Object, Op, Record, Scanner, Value, excerpt, field, key, write_string};
use crate::sql::connect::{Flow, ID, Style};
use crate::sql::plan::refresh::Refresh;
use crate::sql::value::{Datum, Type, csv, json, text_of};

/// Where records go: into a draft, which is staged whenever it is large enough.
pub struct Outlet<'a> {
    draft: &'a mut Draft,
    most_bytes: usize,
    stage: &'a mut dyn FnMut(&mut Draft) -> Result<()>,
}

impl<'a> Outlet<'a> {
    /// What is in `draft` in the end is left there.
    pub fn new(
        draft: &'a mut Draft,
        most_bytes: usize,
        stage: &'a mut dyn FnMut(&mut Draft) -> Result<()>,
    ) -> Self {
        Outlet { draft, most_bytes, stage }
    }

    /// Lets `write` write to the job's output `number`, if there is one.
    pub fn with(
        output: &mut Output,
        number: Option<usize>,
        write: impl FnOnce(Option<&mut Outlet>) -> Result<()>,
    ) -> Result<()> {
        let Some(number) = number else { return write(None) };
        let mut draft = output.draft(number);
        write(Some(&mut Outlet::new(&mut draft, output.batch_bytes, &mut |draft| output.stage(draft))))?;
        output.stage(&mut draft)
    }

    #[inline]
    fn push(&mut self, fill: impl FnOnce(&mut Object) -> Result<()>) -> Result<()> {
        self.draft.push(fill)?;
        self.stage_if_due()
    }

    fn push_line(&mut self, line: &[u8]) -> Result<()> {
        self.draft.push_line(line)?;
        self.stage_if_due()
    }

    #[inline]
    fn stage_if_due(&mut self) -> Result<()> {
        if self.draft.is_due(self.most_bytes) { (self.stage)(self.draft) } else { Ok(()) }
    }
}

#[derive(Clone)]
pub struct Writer {
    /// Each column's `,"name":` and type.
    columns: Vec<(Vec<u8>, Type)>,
    style: Style,
    json: json::Style,
    csv_lists: Option<csv::Lists>,
    has_op: bool,
    /// Whether its TRUNCATE stands where another query would take back each row, so that readers are to follow it.
    tells_cause: bool,
    /// Empty without a key.
    pub key_json: String,
    /// The last row that was spelt.
    pub fields: Vec<u8>,
    starts: Vec<FieldStart>,
    /// For a table that needs ids: what starts those of this run, and how many there are.
    ids: Option<(String, Arc<AtomicU64>)>,
    zone: Zone,
}

impl Writer {
    pub fn new(refresh: &Refresh) -> Writer {
        let fields = &refresh.plan.fields;

        let style = refresh.sink.style.clone();
        let ids =
            refresh.needs_ids().then(|| (format!("{:x}", crate::sql::value::time::now()), Arc::default()));
        let names =
            refresh.key.iter().flatten().map(|&at| &*fields[at].name).filter(|_| style != Style::Inserts);
        let names: Vec<_> = if ids.is_some() { vec![ID] } else { names.collect() };
        Writer {
            columns: fields.iter().map(|field| (Object::label(&field.name), field.ty.clone())).collect(),
            has_op: style == Style::Changes && refresh.plan.flow() != Flow::Inserts,
            tells_cause: refresh.only_passes_on() && refresh.plan.flow() != Flow::Inserts,
            key_json: if names.is_empty() { String::new() } else { key::names_json(names) },
            json: refresh.sink.json.clone(),
            csv_lists: refresh.sink.csv_lists.clone(),
            fields: Vec::new(),
            starts: Vec::new(),
            zone: refresh.settings.zone.clone(),
            style,
            ids,
        }
    }

    /// A row for a message.
    pub fn show(&self, row: &[Datum]) -> String {
        let mut writer = self.clone();
        writer.spell(row);
        excerpt([b"{", writer.fields.get(1..).unwrap_or_default(), b"}"].concat())
    }

    pub fn numbers_rows(&self) -> bool {
        self.ids.is_some()
    }

    #[inline]
    pub fn spell(&mut self, row: &[Datum]) {
        self.fields.clear();
        self.starts.clear();
        for (value, (label, ty)) in row.iter().zip(&self.columns) {
            let value = if value.is_unknown() { &Datum::Null } else { value };
            if self.json.omits_null_fields && value.is_null() {
                continue;
            }
            self.starts.push(FieldStart { label: self.fields.len(), value: self.fields.len() + label.len() });
            self.fields.extend_from_slice(label);
            match (value, &self.csv_lists) {
                (Datum::List(items), Some(lists)) => {
                    write_string(&lists.join(items, ty, &self.json), &mut self.fields);
                }
                _ => self.json.write(value, ty, &mut self.fields),
            }
        }
    }

    /// Spells a row of an earlier result anew. `sources` has the name that each column had there, if any.
    pub fn respell(&self, row: &Record, sources: &[Option<String>], fields: &mut Vec<u8>) {
        for ((label, _), source) in self.columns.iter().zip(sources) {
            let value = source.as_ref().and_then(|name| row.exact(name)).unwrap_or(Value::NULL);
            if !(self.json.omits_null_fields && value.is_null()) {
                fields.extend_from_slice(label);
                value.write_json(fields);
            }
        }
    }

    /// Refuses the lists that the format's options cannot spell.
    fn check_lists(&self, row: &[Datum]) -> Result<()> {
        for (value, (_, ty)) in row.iter().zip(&self.columns) {
            if self.json.null_key == json::NullKey::Fail && json::has_null_key(value, ty) {
                return Err(bad!("a map has a NULL key; set 'map-null-key.mode' to DROP or LITERAL"));
            }
            if let Some(lists) = &self.csv_lists {
                lists.check(value.list(), ty, &self.json)?;
            }
        }
        Ok(())
    }

    /// Writes the row that was last spelt. `copy` is its number among equal rows, if that is known.
    #[inline]
    pub fn write(&mut self, op: Op, row: &[Datum], copy: Option<i64>, output: &mut Outlet) -> Result<()> {
        if let Style::Print(prefix) = &self.style {
            let show = |(value, (_, ty)): (&Datum, &(_, Type))| match value {
                Datum::Null | Datum::Unknown => "null".into(),
                Datum::Bool(truth) => truth.to_string(),
                _ => text_of(value, ty, &self.zone),
            };
            let values: Vec<_> = row.iter().zip(&self.columns).map(show).collect();
            return output.push_line(format!("{prefix}{}({})", op.as_str(), values.join(",")).as_bytes());
        }
        let may_refuse = self.csv_lists.is_some() || matches!(self.json.null_key, json::NullKey::Fail);
        if may_refuse && let Err(refusal) = self.check_lists(row) {
            // The output sets a bad record aside, if `--rejects` allows that.
            return output.push(|record| {
                record.raw_fields(&self.fields, &self.starts);
                Err(refusal)
            });
        }
        self.push(op, (&self.fields, &self.starts), &self.key_json, copy, output)
    }

    /// Writes a row that was spelt in an earlier run, or set aside since.
    pub fn write_fields(
        &mut self,
        op: Op,
        fields: &[u8],
        key_json: &str,
        copy: Option<i64>,
        output: &mut Outlet,
    ) -> Result<()> {
        if let Style::Print(prefix) = &self.style {
            let object = [b"{", &fields[1..], b"}"].concat();
            let mut scanner = Scanner::default();
            let values: Vec<_> = scanner
                .scan_bytes(&object)?
                .fields()
                .map(|(_, value)| value.text().unwrap_or("null".into()))
                .collect();
            return output.push_line(format!("{prefix}{}({})", op.as_str(), values.join(",")).as_bytes());
        }
        self.push(op, (fields, &[]), key_json, copy, output)
    }

    #[inline]
    fn push(
        &self,
        op: Op,
        (fields, starts): (&[u8], &[FieldStart]),
        key_json: &str,
        copy: Option<i64>,
        output: &mut Outlet,
    ) -> Result<()> {
        output.push(|record| {
            if self.has_op || op != Op::Insert {
                record.text(field::OP, op.as_str());
            }
            record.raw_fields(fields, starts);
            if let Some((start, count)) = &self.ids
                && key_json.trim_matches(['[', '"', ']']) == ID
            {
                let id = match copy {
                    Some(copy) => format!("{:032x}-{copy}", xxhash_rust::xxh3::xxh3_128(fields)),
                    None => format!("{start}-{:012}", count.fetch_add(1, Relaxed) + 1),
                };
                record.text(ID, &id);
            }
            if !key_json.is_empty() {
                record.json(field::KEY, key_json);
            }
            Ok(())
        })
    }

    pub fn truncate(&self, output: &mut Outlet) -> Result<()> {
        output.push_line(
            if let Style::Print(prefix) = &self.style {
                format!("{prefix}TRUNCATE()")
            } else if self.tells_cause {
                r#"{"_op":"TRUNCATE","_cause":"the view that writes it was computed again"}"#.into()
            } else {
                r#"{"_op":"TRUNCATE"}"#.into()
            }
            .as_bytes(),
        )
    }
}
