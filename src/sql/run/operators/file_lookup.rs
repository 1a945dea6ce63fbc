//! Joins each row with the rows that a small file has for its key. The file is read once in each run.

use std::sync::Arc;

use anyhow::{Context, Result};
use hashbrown::HashMap;

use super::{Mapper, all_hold, encode};
use crate::format::{self, Chunk};
use crate::io::{Inputs, Reading, Settings, Step};
use crate::record::Finder;
use crate::sql::plan::{Lookup, Plan};
use crate::sql::run::decode::Decoder;
use crate::sql::run::matches::Matches;
use crate::sql::run::rows::Rows;
use crate::sql::value::{Datum, codec};

pub struct FileLookUp {
    lookup: Lookup,
    rows: Arc<HashMap<Vec<u8>, Vec<Vec<Datum>>>>,
    matches: Matches,
    key: Vec<u8>,
}

impl FileLookUp {
    pub fn open(
        lookup: &Lookup,
        plan: &Plan,
        sql: &crate::sql::settings::Settings,
        settings: &Settings,
    ) -> Result<FileLookUp> {
        let table = &lookup.table;
        let decoder = Decoder::new(table, vec![true; table.fields.len()], sql)?;
        let mut inputs = Inputs::open(&[table.lookup(sql)?.0], &Reading::default(), settings)?;
        let mut rows: HashMap<_, Vec<_>> = HashMap::new();
        let mut records = format::Decoder::default();
        let mut chunk = Chunk::default();
        loop {
            match inputs.fill(&mut chunk)? {
                Step::CaughtUp | Step::Closed => break,
                Step::Idle => continue,
                Step::Chunk | Step::Part => {}
            }
            let mut finder = Finder::default();
            for piece in chunk.pieces() {
                let place = || format!("{}:{}", chunk.origin.name, piece.line);
                let Some(record) = records.decode(&chunk, None, &piece).with_context(place)? else {
                    continue;
                };
                let mut row = Vec::new();
                decoder.row(&record, Some((&chunk, &piece)), &mut finder, &mut row).with_context(place)?;
                let mut key = Vec::new();
                for (column, _) in &lookup.keys {
                    codec::encode(&row[*column], &mut key);
                }
                rows.entry(key).or_default().push(row);
            }
        }
        let matches = Matches::new(plan.at, &table.name, None);
        Ok(FileLookUp { lookup: lookup.clone(), rows: rows.into(), matches, key: Vec::new() })
    }
}

impl Mapper for FileLookUp {
    fn map(&mut self, row: &[Datum], weight: i64, out: &mut Rows) -> Result<()> {
        encode(self.lookup.keys.iter().map(|key| &key.1), row, &mut self.key)?;
        let found = self.rows.get(&self.key);
        self.matches.count(found.is_some());
        let count = out.weights.len();
        for other in found.into_iter().flatten() {
            let start = out.values.len();
            out.push(&[row, other], weight);
            if !all_hold(&self.lookup.conditions, &out.values[start..])? {
                out.values.truncate(start);
                out.weights.pop();
            }
        }
        if self.lookup.is_outer && out.weights.len() == count {
            out.push(&[row, &vec![Datum::Null; self.lookup.table.fields.len()]], weight);
        }
        Ok(())
    }

    fn copy(&self) -> Option<Box<dyn Mapper>> {
        let matches = self.matches.copy();
        Some(Box::new(FileLookUp {
            lookup: self.lookup.clone(),
            rows: self.rows.clone(),
            matches,
            key: Vec::new(),
        }))
    }

    fn matches(&mut self) -> Option<&mut Matches> {
        Some(&mut self.matches)
    }
}
