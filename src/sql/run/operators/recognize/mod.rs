//! MATCH_RECOGNIZE.
//!
//! Where rows come in their order and for good, a partition keeps those from the start of the match that is under way,
//! and each match is given once. Otherwise it keeps all its rows and matches, and is searched anew when it changes.

mod matcher;

use anyhow::Result;
use matcher::{Matcher, Row, Search};

use super::{encode, order_of};
use crate::record::time::Zone;
use crate::sql::plan::recognize::Recognize;
use crate::sql::run::graph::{Operator, Out};
use crate::sql::run::rows::Slice;
use crate::sql::run::state::{Keyed, Region, Saving, Space, State, Stored, Timers};
use crate::sql::syntax::At;
use crate::sql::value::{Datum, codec, time};

/// The time of the timers that the next flush takes.
const AT_FLUSH: i64 = i64::MAX - 1;

#[derive(Default)]
struct Partition {
    rows: Vec<Row>,
    /// The matches that may have to be taken back.
    given: Vec<Row>,
    /// Whether it has a timer.
    is_due: bool,
    /// It is not stored, since it follows from the rows.
    search: Search,
}

fn bytes_of(rows: &[Row]) -> usize {
    rows.iter().flatten().map(|value| size_of::<Datum>() + value.text().len()).sum()
}

impl Stored for Partition {
    fn load(mut head: &[u8]) -> Result<Partition> {
        let mut rows = || {
            Ok::<_, anyhow::Error>(
                codec::decode(&mut head)?.list().iter().map(|row| row.list().to_vec()).collect(),
            )
        };
        let (rows, given) = (rows()?, rows()?);
        Ok(Partition { rows, given, is_due: codec::decode(&mut head)?.is_true(), search: Search::default() })
    }

    fn save(&mut self, to: &mut Saving) -> Result<()> {
        for rows in [&self.rows, &self.given] {
            codec::encode(
                &Datum::List(rows.iter().map(|row| Datum::List(row[..].into())).collect()),
                to.head,
            );
        }
        codec::encode(&self.is_due.into(), to.head);
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.given.is_empty() && !self.is_due
    }

    fn heap_bytes(&self) -> usize {
        bytes_of(&self.rows) + bytes_of(&self.given)
    }
}

impl Partition {
    /// Gives the matches that are decided, and forgets the rows that no other can have.
    fn search_on(&mut self, matcher: &Matcher, now: i64, region: Region, out: &mut Out) -> Result<()> {
        let passed = matcher.run(&mut self.search, &self.rows, now, &mut |row| out.push(&[&row], 1))?;
        region.resize(bytes_of(&self.rows[..passed]), 0);
        self.rows.drain(..passed);
        Ok(())
    }

    fn search_anew(&mut self, matcher: &Matcher, region: Region, out: &mut Out) -> Result<()> {
        // The sort is stable, so rows that tie stay in the order of their arrival.
        let mut ordered = Vec::new();
        for row in self.rows.drain(..) {
            let mut order = Vec::new();
            order_of(&matcher.recognize.order, &row, &mut order)?;
            ordered.push((order, row));
        }
        ordered.sort_by(|a, b| a.0.cmp(&b.0));
        self.rows.extend(ordered.into_iter().map(|(_, row)| row));

        let mut matches = Vec::new();
        matcher.run(&mut Search::default(), &self.rows, i64::MAX, &mut |row| {
            matches.push(row);
            Ok(())
        })?;
        let kept = self.given.iter().zip(&matches).take_while(|(old, new)| old == new).count();
        for (rows, weight) in [(&self.given, -1), (&matches, 1)] {
            rows[kept..].iter().try_for_each(|row| out.push(&[row], weight))?;
        }
        region.resize(bytes_of(&self.given), bytes_of(&matches));
        self.given = matches;
        Ok(())
    }
}

pub struct Recognizing {
    matcher: Matcher,
    partitions: Keyed<Partition>,
    /// For the partitions that need a look although no row comes.
    timers: Timers,
}

impl Recognizing {
    pub fn new(recognize: &Recognize, zone: &Zone, at: At, [partitions, timers]: [Space; 2]) -> Recognizing {
        let matcher = Matcher { recognize: recognize.clone(), zone: zone.clone(), at };
        Recognizing { matcher, partitions: Keyed::new(partitions), timers: Timers::new(timers) }
    }

    /// Sets the timer that a partition needs, or forgets it if it has nothing.
    fn settle(&mut self, key: &[u8], is_bounded: bool) -> Result<()> {
        let (partition, _) = self.partitions.entry(key)?;
        if partition.is_empty() {
            self.partitions.remove_last();
            return Ok(());
        }
        let at_end = (is_bounded && !partition.rows.is_empty()).then_some(AT_FLUSH);
        if let Some(time) = self.matcher.deadline(&partition.rows).or(at_end).filter(|_| !partition.is_due) {
            partition.is_due = true;
            self.timers.set(time, key)?;
        }
        Ok(())
    }

    fn fire(&mut self, now: i64, out: &mut Out) -> Result<()> {
        while let Some((_, keys)) = self.timers.take_due(now)? {
            for key in keys {
                let (partition, region) = self.partitions.entry(&key)?;
                partition.is_due = false;
                if self.matcher.recognize.is_running {
                    partition.search_on(&self.matcher, now, region, out)?;
                    self.settle(&key, out.context.is_bounded)?;
                } else {
                    partition.search_anew(&self.matcher, region, out)?;
                }
            }
        }
        Ok(())
    }
}

impl Operator for Recognizing {
    fn push(&mut self, _: usize, rows: Slice, out: &mut Out) -> Result<()> {
        let mut key = Vec::new();
        for (row, weight) in rows.iter() {
            let recognize = &self.matcher.recognize;
            encode(&recognize.partition, row, &mut key)?;
            let mut row = row.to_vec();
            if let Some((_, time)) = &recognize.within {
                row.push(time.value(&row)?.into_owned());
            }
            let bytes = bytes_of(std::slice::from_ref(&row));
            let (partition, region) = self.partitions.entry(&key)?;
            for _ in 0..-weight {
                let Some(at) = partition.rows.iter().rposition(|own| *own == row) else {
                    out.context.count_unmatched();
                    continue;
                };
                partition.rows.remove(at);
                region.resize(bytes, 0);
            }
            for copy in std::iter::repeat_n(row, weight.max(0) as usize) {
                partition.rows.push(copy);
                region.resize(0, bytes);
            }
            if recognize.is_running {
                partition.search_on(&self.matcher, i64::MIN, region, out)?;
                self.settle(&key, out.context.is_bounded)?;
            } else if !std::mem::replace(&mut partition.is_due, true) {
                self.timers.set(AT_FLUSH, &key)?;
            }
        }
        Ok(())
    }

    fn advance(&mut self, watermark: i64, out: &mut Out) -> Result<i64> {
        let recognize = &self.matcher.recognize;
        if recognize.is_running && !recognize.order.is_empty() {
            self.fire(watermark, out)?;
        }
        Ok(watermark)
    }

    fn flush(&mut self, out: &mut Out) -> Result<()> {
        let recognize = &self.matcher.recognize;
        if !recognize.is_running || out.context.is_bounded {
            self.fire(i64::MAX, out)?;
        } else if recognize.order.is_empty() {
            self.fire(time::now(), out)?;
        }
        self.timers.flush()
    }

    fn tables(&mut self) -> Vec<&mut dyn State> {
        vec![&mut self.partitions, self.timers.table()]
    }
}
