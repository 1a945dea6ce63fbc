//! Turns one side's records into digests, into frames of sort key and row, or into both.

use anyhow::Result;
use rtdw::bad;
use rtdw::format::Chunk;
use rtdw::io::Inputs;
use rtdw::job::two_passes::checksum;
use rtdw::job::{Emitted, Map};
use rtdw::record::key::DeclaredKey;
use rtdw::record::time::{Millis, Window};
use rtdw::record::{
    Column, Finder, Kind, MAX_FIELDS, Names, Op, Padded, Record, Value, field, number, same_name,
};
use rtdw::sql::{Condition, ConditionState};
use rtdw::state::frame;
use xxhash_rust::xxh3::xxh3_64;

use crate::digest::{self, Guess};
use crate::meaning::Meaning;
use crate::read_as::{Evidence, ReadAs};
use crate::row::{self, Columns, Field, Foot, NO_TIME, Row};

/// A sort key is a hash of the encoded key, then that key. The hash settles nearly every comparison.
pub const HASH_BYTES: usize = 8;
/// Where a row has no key, its place is later put in for this.
const UNKEYED: [u8; HASH_BYTES] = [0; HASH_BYTES];

pub const DEFAULT_TIME: &str = "nginx_ts";

/// What is read from both sides.
pub struct Scope {
    pub key: Vec<String>,
    /// One for each column of the key.
    pub key_read_as: Vec<ReadAs>,
    pub time: String,
    requires_time: bool,
    pub window: Window,
    pub sums: Vec<String>,
    pub meaning: Meaning,
    pub columns: Columns,
    pub guess: Guess,
    pub filter: Option<Condition>,
}

impl Scope {
    pub fn new(
        key: &[String],
        time: Option<&str>,
        window: Window,
        sums: &[String],
        meaning: Meaning,
        guess: Guess,
        sides: &mut [Inputs; 2],
    ) -> Result<Scope> {
        let requires_time = time.is_some() || !window.is_unbounded();
        let time = time.unwrap_or(DEFAULT_TIME).to_owned();
        let mut key_read_as = Vec::new();
        for name in key {
            let evidence =
                [Evidence::at_start(&mut sides[0], name)?, Evidence::at_start(&mut sides[1], name)?];
            key_read_as.push(if same_name(name, &time) { ReadAs::Time } else { ReadAs::by(&evidence) });
        }
        Ok(Scope {
            key: key.to_vec(),
            key_read_as,
            time,
            requires_time,
            window,
            sums: sums.to_vec(),
            meaning,
            columns: Columns::default(),
            guess,
            filter: None,
        })
    }

    pub fn names(&self) -> Names {
        self.columns.lock().expect("a panic ends the process").clone()
    }
}

/// Fills `out` with a sort key around whatever `encode` appends.
#[inline]
pub fn write_sort_key(out: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>)) {
    out.clear();
    out.extend_from_slice(&[0; HASH_BYTES]);
    encode(out);
    let hash = xxh3_64(&out[HASH_BYTES..]);
    out[..HASH_BYTES].copy_from_slice(&hash.to_be_bytes());
}

/// Turns the index in a whole frame's row into a place.
#[inline]
pub fn set_place(frame: &mut [u8], first_place: u64) {
    let place = first_place + Row(frame).place();
    row::set_place(frame, place);
    // A row without a key is a group of its own, under a key too short to be another's.
    if !Row(frame).is_keyed() {
        frame[frame::HEADER_BYTES..][..HASH_BYTES].copy_from_slice(&place.to_le_bytes());
    }
}

/// What a side has held in one column.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub in_rows: bool,
    pub in_folders: bool,
    pub has_numbers: bool,
    pub has_others: bool,
    /// A number as long as epoch milliseconds are.
    pub has_millis: bool,
}

impl Usage {
    pub fn is_present(self) -> bool {
        self.in_rows || self.in_folders
    }

    #[inline(always)]
    fn note(&mut self, (kind, raw): (Kind, Padded)) {
        match kind {
            Kind::Null => {}
            Kind::Number => {
                self.has_numbers = true;
                self.has_millis = self.has_millis || raw.len == 13;
            }
            _ => self.has_others = true,
        }
    }

    pub fn add(&mut self, other: Usage) {
        self.in_rows |= other.in_rows;
        self.in_folders |= other.in_folders;
        self.has_numbers |= other.has_numbers;
        self.has_others |= other.has_others;
        self.has_millis |= other.has_millis;
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Makes {
    Digests,
    Rows,
    Both,
}

pub struct SideReader<'a> {
    pub scope: &'a Scope,
    makes: Makes,
    /// The key, then the sums, then the time.
    columns: Vec<Column>,
}

#[derive(Default)]
pub struct Rows {
    pub frames: Vec<u8>,
    pub digests: Vec<u8>,
    pub checksum: u32,
    /// One more than the index of the chunk's last record, and of its last TRUNCATE.
    pub places: u64,
    pub truncated: Option<u64>,
    /// Whether it has met a row that is no insert.
    pub has_changes: bool,
    /// For each name that this thread has met, its column's number, unless it is a mark.
    pub columns: Vec<(Option<usize>, Usage)>,
    /// For the same, how it goes into the fingerprint, and whether it is summed.
    roles: Vec<(Option<ReadAs>, bool)>,
    names: Names,
    finder: Finder,
    /// The last record's fields that count, and for each the number of its name.
    fields: Vec<Field>,
    field_names: Vec<usize>,
    /// Those that are in the fingerprint, in the order of their columns, and those that are summed.
    fingerprinted: Vec<(Field, ReadAs)>,
    summed: Vec<Field>,
    declared: DeclaredKey,
    sort_key: Vec<u8>,
    page: Vec<u8>,
    totals_page: Vec<u8>,
    filter: ConditionState,
}

impl Rows {
    /// Comes before each chunk.
    pub fn begin(&mut self, chunk: &Chunk, scope: &Scope) {
        if let Some(filter) = &scope.filter {
            filter.begin(chunk, &mut self.filter);
        }
        self.frames.clear();
        self.digests.clear();
        self.places = 0;
        self.truncated = None;
        self.finder.reset();
    }
}

impl<'a> SideReader<'a> {
    pub fn new(scope: &'a Scope, makes: Makes) -> SideReader<'a> {
        let time = vec![Column::new("--time", &scope.time)];
        SideReader {
            scope,
            makes,
            columns: [Column::list("--key", &scope.key), Column::list("--sum", &scope.sums), time].concat(),
        }
    }

    #[inline]
    pub fn add(&self, record: &Record, index: u64, rows: &mut Rows) -> Result<()> {
        let mut op = Op::of(record)?;
        let scope = self.scope;
        rows.places = index + 1;
        if op == Op::Truncate {
            rows.truncated = Some(rows.places);
        }
        if !op.is_row() {
            return Ok(());
        }
        if rows.finder.follow(record, || self.columns.iter().map(|column| column.place_in(record))) {
            self.line_up(record, rows).inspect_err(|_| rows.finder.reset())?;
        }
        let declared = if scope.key.is_empty() { rows.declared.of(record)? } else { None };
        let is_keyed = !scope.key.is_empty() || declared.is_some();
        // A delete may have nothing but its key. A row that no longer passes takes its key's earlier one with it.
        if let Some(filter) = scope.filter.as_ref().filter(|_| !(is_keyed && op.is_retraction()))
            && !filter.holds(record, &mut rows.filter)?
        {
            if op == Op::Insert || !is_keyed {
                return Ok(());
            }
            op = Op::Delete;
        }
        write_sort_key(&mut rows.sort_key, |out| {
            for (number, &read_as) in scope.key_read_as.iter().enumerate() {
                scope.meaning.encode(rows.finder.value(number, record), read_as, out);
            }
            // This key only folds the changes of one side, whose strings are strings.
            for name in declared.unwrap_or_default() {
                let read_as = if same_name(name, &scope.time) { ReadAs::Time } else { ReadAs::Strings };
                scope.meaning.encode(record.get(name).unwrap_or(Value::NULL), read_as, out);
            }
        });
        for (number, name) in (scope.key.len()..).zip(&scope.sums) {
            let is_plain =
                |text: &str| text.len() < 40 && number::is_number(text) && !text.contains(['e', 'E']);
            let text = rows.finder.value(number, record).text();
            if let Some(text) = text.filter(|text| !text.is_empty() && !is_plain(text)) {
                number::require(name, &text)?;
            }
        }
        let time = self.time(rows.finder.value(self.columns.len() - 1, record), op)?;
        for (field, &name) in rows.fields.iter().zip(&rows.field_names) {
            rows.columns[name].1.note(record.raw_at(field.place));
        }
        // A later change may move a row into the window or out of it, so only an insert can be dropped now.
        if op == Op::Insert && !scope.window.is_unbounded() && !scope.window.contains(time) {
            return Ok(());
        }
        rows.has_changes |= op != Op::Insert;
        let foot = || Foot { op, is_keyed, time, place: index };
        if self.makes != Makes::Digests {
            let row = row::write(record, &rows.fields, foot(), &mut rows.page);
            frame::push(&mut rows.frames, if is_keyed { &rows.sort_key } else { &UNKEYED }, row);
        }
        if self.makes != Makes::Rows {
            let has_totals = time != NO_TIME || !rows.summed.is_empty();
            let totals = if has_totals {
                row::write(record, &rows.summed, foot(), &mut rows.totals_page)
            } else {
                b""
            };
            let values = digest::spell(record, &rows.fingerprinted, &scope.meaning, &mut rows.page);
            let key = (!scope.key.is_empty()).then(|| &rows.sort_key[HASH_BYTES..]);
            digest::write(key, values, op, index, totals, &mut rows.digests);
        }
        Ok(())
    }

    #[inline]
    fn time(&self, value: Value, op: Op) -> Result<Millis> {
        let zone = &self.scope.meaning.zone;
        let may_lack_time = self.scope.window.is_unbounded() || (op.is_retraction() && value.is_null());
        if !may_lack_time {
            return zone.time_in(&self.scope.time, value);
        }
        Ok(value.text().and_then(|text| zone.parse(&text).ok()).unwrap_or(NO_TIME))
    }

    /// Finds the column of each of a record's fields.
    fn line_up(&self, record: &Record, rows: &mut Rows) -> Result<()> {
        rows.fields.clear();
        rows.field_names.clear();
        rows.fingerprinted.clear();
        rows.summed.clear();
        let mut guess = 0;
        for (name, place, is_own) in record.places() {
            let local = rows.names.add(name, guess);
            if local == rows.columns.len() {
                rows.columns.push((self.number(name), Usage::default()));
                let is_summed = self.scope.sums.iter().any(|summed| same_name(summed, name));
                rows.roles.push((self.scope.guess.of(name), is_summed));
            }
            if let (Some(column), usage) = &mut rows.columns[local] {
                if *column >= MAX_FIELDS {
                    return Err(bad!(
                        "the two sides have more than the limit of {MAX_FIELDS} columns in all"
                    ));
                }
                *(if is_own { &mut usage.in_rows } else { &mut usage.in_folders }) = true;
                let field = Field { place, column: *column };
                rows.fields.push(field);
                rows.field_names.push(local);
                let (read_as, is_summed) = rows.roles[local];
                rows.fingerprinted.extend(read_as.map(|read_as| (field, read_as)));
                rows.summed.extend(is_summed.then_some(field));
            }
            guess = local + 1;
        }
        rows.fingerprinted.sort_by_key(|(field, _)| field.column);
        Ok(())
    }

    /// Marks such as `_rowkey` are left out, unless a flag names them.
    #[cold]
    fn number(&self, name: &str) -> Option<usize> {
        let is_named = self.scope.key.iter().chain([&self.scope.time]).any(|own| own == name);
        (is_named || !field::is_metadata(name))
            .then(|| self.scope.columns.lock().expect("a panic ends the process").add_similar(name, 0))
    }
}

impl Map for SideReader<'_> {
    type Part = Rows;

    fn map(&self, chunk: &Chunk, rows: &mut Rows, out: &mut Emitted) -> Result<()> {
        rows.begin(chunk, self.scope);
        rows.checksum = if self.makes == Makes::Digests { checksum(chunk)? } else { 0 };
        out.for_records(chunk, |record, piece, _| self.add(record, piece.index as u64, rows))
    }

    fn columns(&self) -> Vec<Column> {
        let named = &self.columns[..self.columns.len() - usize::from(!self.scope.requires_time)];
        let filtered = self.scope.filter.iter().flat_map(Condition::columns);
        named.iter().chain(filtered).cloned().collect()
    }
}
