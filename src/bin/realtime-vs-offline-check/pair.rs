//! Pairs the two sides' digests, bucket by bucket on all threads, and marks the rows that are left over.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use rtdw::io::Settings;
use rtdw::job::two_passes::Marks;
use rtdw::record::Op;
use rtdw::state::{Buckets, Sorted, Tape, take_turns};

use crate::compare::Comparer;
use crate::digest::Digest;
use crate::side::Side;
use crate::tally::Tally;

/// One side's rows that have to be fetched and compared in full.
pub struct Unpaired {
    pub marks: Marks,
    pub has_any: AtomicBool,
}

impl Unpaired {
    #[inline]
    fn add(&self, digest: Digest) {
        self.marks.set(digest.place(), 1);
        if !self.has_any.load(Relaxed) {
            self.has_any.store(true, Relaxed);
        }
    }
}

/// The digests that one hash is left with on one side. Nearly always that is one.
struct Live {
    count: u64,
    first: Vec<u8>,
    others: Option<Tape>,
}

const OTHERS_MEMORY_BYTES: usize = 64 << 10;

impl Live {
    #[inline]
    fn clear(&mut self) {
        self.count = 0;
        self.others = None;
    }

    #[inline]
    fn push(&mut self, digest: Digest) -> Result<()> {
        self.count += 1;
        if self.count == 1 {
            digest.0.clone_into(&mut self.first);
            return Ok(());
        }
        self.others.get_or_insert_with(|| Tape::new(OTHERS_MEMORY_BYTES)).write(digest.0, |_| {})
    }

    #[inline]
    fn drain(&mut self, mut each: impl FnMut(Digest)) -> Result<()> {
        if self.count > 0 {
            each(Digest(&self.first));
        }
        if let Some(others) = self.others.take() {
            let mut others = others.play();
            while let Some((digest, _)) = others.advance()? {
                each(Digest(digest));
            }
        }
        self.clear();
        Ok(())
    }
}

/// Two must never share a cache line.
#[repr(align(128))]
struct Worker {
    sorted: [Sorted; 2],
    live: [Live; 2],
    hash: Vec<u8>,
    tally: Tally,
}

struct Pairer<'a> {
    comparer: &'a Comparer<'a>,
    sides: [&'a Side; 2],
    /// Whether equal digests prove that rows match.
    can_pair: bool,
    unpaired: [Unpaired; 2],
}

/// Also gives the counts of the rows that it has paired.
pub fn run(
    comparer: &Comparer,
    sides: [&Side; 2],
    digests: [Buckets; 2],
    settings: &Settings,
) -> Result<(Tally, [Unpaired; 2])> {
    // Without --key, a change finds its row by a key of its side's own, of which digests know nothing.
    let is_foldable = !comparer.scope.key.is_empty() || sides.iter().all(|side| !side.has_changes);
    let unpaired = sides.map(|side| Unpaired { marks: Marks::new(&side.chunks), has_any: false.into() });
    let pairer = Pairer { comparer, sides, can_pair: is_foldable && comparer.may_go_by_digests(), unpaired };
    let worker = |_| Worker {
        sorted: Default::default(),
        live: [(); 2].map(|()| Live { count: 0, first: Vec::new(), others: None }),
        hash: Vec::new(),
        tally: comparer.tally(),
    };
    let mut workers: Vec<_> = (0..settings.threads).map(worker).collect();
    let sort_bytes = settings.budget().bucket(settings.threads);
    let mut numbers = 0..digests[0].count();
    take_turns(
        &mut workers,
        |_| Ok(numbers.next()),
        (),
        |worker, number, _| {
            for (buckets, sorted) in digests.iter().zip(&mut worker.sorted) {
                buckets.open(number, sort_bytes, sorted)?;
            }
            pairer.walk(worker)
        },
    )?;
    let mut tally = comparer.tally();
    for worker in workers {
        tally.add_counts(worker.tally);
    }
    Ok((tally, pairer.unpaired))
}

impl Pairer<'_> {
    fn walk(&self, Worker { sorted, live, hash, tally }: &mut Worker) -> Result<()> {
        while let Some(least) = sorted.iter().filter_map(Sorted::current).map(|(hash, _)| hash).min() {
            least.clone_into(hash);
            for side in [0, 1] {
                while let Some((_, digest)) = sorted[side].current().filter(|(own, _)| own == hash) {
                    self.apply(side, Digest(digest), &mut live[side])?;
                    sorted[side].advance()?;
                }
            }
            let is_paired = self.is_paired(live);
            for side in [0, 1] {
                live[side].drain(|digest| {
                    if is_paired {
                        self.comparer.count_match(side, digest.totals(), tally);
                    } else {
                        self.unpaired[side].add(digest);
                    }
                })?;
            }
        }
        Ok(())
    }

    /// Folds one change, as the full comparison would.
    #[inline]
    fn apply(&self, side: usize, digest: Digest, live: &mut Live) -> Result<()> {
        if digest.place() < self.sides[side].first_live_place {
            return Ok(());
        }
        let scope = self.comparer.scope;
        if scope.key.is_empty() {
            return live.push(digest);
        }
        if digest.op() != Op::Insert {
            live.clear();
        }
        if digest.op().is_retraction() || !digest.totals().is_within(scope.window) {
            Ok(())
        } else {
            live.push(digest)
        }
    }

    #[inline]
    fn is_paired(&self, [realtime, offline]: &[Live; 2]) -> bool {
        if !self.can_pair || realtime.count != offline.count {
            return false;
        }
        self.comparer.scope.key.is_empty()
            || (realtime.count == 1
                && Digest(&realtime.first).fingerprint() == Digest(&offline.first).fingerprint())
    }
}
