//! What has been found so far.

use std::collections::BTreeMap;

use rtdw::record::number::Decimal;
use rtdw::record::time::Millis;

use crate::report::{Counts, Sample};

#[derive(Default)]
pub struct Tally {
    /// By the start of the hour. Rows without a time are under `None`.
    pub hours: BTreeMap<Option<Millis>, Counts>,
    pub columns: BTreeMap<usize, (u64, Option<&'static str>)>,
    pub sums: Vec<[Decimal; 2]>,
    pub samples: Vec<Sample>,
    /// By kind of finding.
    pub sampled: [usize; 4],
    pub offline_duplicates: u64,
    /// The keys that differ for the moment, and are not counted.
    pub changing: u64,
    /// Those that are counted, and have changed too lately to be repaired.
    pub unrepaired: u64,
}

impl Tally {
    /// Adds the counts and sums of a tally that has found no difference.
    pub fn add_counts(&mut self, other: Tally) {
        for (hour, counts) in other.hours {
            let own = self.hours.entry(hour).or_default();
            *own = [*own, counts].into_iter().sum();
        }
        for (own, sum) in self.sums.iter_mut().flatten().zip(other.sums.into_iter().flatten()) {
            *own += sum;
        }
    }
}
