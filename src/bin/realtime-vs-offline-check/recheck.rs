//! Tells a difference that stays from one that is only a change on its way, by comparing twice.
//!
//! Both rounds meet their keys in the same order. So the first writes its differences to a tape, and the second
//! walks that tape in step.

use anyhow::Result;
use rtdw::record::Names;
use rtdw::state::{Player, Tape};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::group::Group;

const TAPE_MEMORY_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Difference {
    /// Neither side has changed since the first round, or there was none.
    Settled,
    /// The offline side has changed again, and the real-time side has still not moved.
    Stuck,
    /// It is new, or the real-time side has moved since.
    Passing,
}

pub enum Round {
    Only,
    First(Tape),
    Second {
        first: Player,
        /// The first round's next key, and its sides' fingerprints.
        next: Option<(Vec<u8>, Vec<u8>)>,
        /// Whether a passing difference is left out of the report, and not just out of the repair.
        forgives: bool,
    },
}

/// Columns are numbered as threads meet them, so it goes by their names.
fn fingerprint(group: &Group, names: &Names) -> [u8; 8] {
    let mut sum = group.count();
    for (column, value) in group.rows().flat_map(|(row, _)| row.values()) {
        let text = value.text().unwrap_or_default();
        sum = sum.wrapping_add(xxh3_64_with_seed(text.as_bytes(), xxh3_64(names[column].as_bytes())));
    }
    sum.to_le_bytes()
}

fn advance(first: &mut Player) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
    Ok(first.advance()?.map(|(key, fingerprints)| (key.to_vec(), fingerprints.to_vec())))
}

impl Round {
    pub fn first() -> Round {
        Round::First(Tape::new(TAPE_MEMORY_BYTES))
    }

    /// `None` unless this was a first round that has found a difference.
    pub fn second(self, forgives: bool) -> Result<Option<Round>> {
        let Round::First(tape) = self else { return Ok(None) };
        let mut first = tape.play();
        let next = advance(&mut first)?;
        Ok(next.is_some().then_some(Round::Second { first, next, forgives }))
    }

    pub fn forgives(&self, difference: Difference) -> bool {
        matches!(self, Round::Second { forgives: true, .. }) && difference == Difference::Passing
    }

    /// Hears that the sides differ at `key`.
    pub fn note(&mut self, key: &[u8], groups: &[Group; 2], names: &Names) -> Result<Difference> {
        let now = || [fingerprint(&groups[0], names), fingerprint(&groups[1], names)];
        match self {
            Round::Only => {}
            Round::First(tape) => tape.write(key, |value| value.extend_from_slice(now().as_flattened()))?,
            Round::Second { first, next, .. } => {
                while next.as_ref().is_some_and(|(own, _)| **own < *key) {
                    *next = advance(first)?;
                }
                let Some((_, then)) = next.as_ref().filter(|(own, _)| own == key) else {
                    return Ok(Difference::Passing);
                };
                let [realtime, offline] = now();
                if !then.starts_with(&realtime) {
                    return Ok(Difference::Passing);
                }
                if !then.ends_with(&offline) {
                    return Ok(Difference::Stuck);
                }
            }
        }
        Ok(Difference::Settled)
    }
}
