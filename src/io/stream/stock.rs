//! What a stream holds, and taking some of it away: old segments, or the records that a replay supersedes.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};

use anyhow::{Result, bail};

use super::retention::{Dated, dated_segments};
use super::{Head, Segment, Stream, segment_key};
use crate::io::{Address, Place, Positions, Settings};
use crate::record::time::{self, Millis};
use crate::state::durable::{self, At};
use crate::state::{Store, View, crash};

pub struct Stock {
    pub(super) stream: Stream,
    pub(super) manifest: Store,
}

#[derive(Default)]
pub struct Holding {
    pub rows: u64,
    pub bytes: u64,
    pub oldest_ms: Option<Millis>,
    pub newest_ms: Option<Millis>,
    /// Whether some were appended at a time that is still to come, and no writer has noticed yet.
    pub is_ahead: bool,
    /// The number behind the last segment that is counted.
    end: u64,
}

/// One record of a stream.
pub struct Line<'a> {
    /// The id of the job that wrote it.
    pub writer: Option<&'a str>,
    /// The number of its segment, and its own there.
    pub place: (u64, u64),
    pub bytes: &'a mut [u8],
}

/// Decides whether a line is to go. One that stays it may change, though not in length.
pub type Judge<'a> = dyn FnMut(Line) -> Result<bool> + 'a;

/// What a judge has made of a segment.
#[derive(Default)]
struct Sifted {
    gone: u64,
    kept: u64,
    is_changed: bool,
}

impl Stock {
    pub fn open(name: &str, settings: &Settings) -> Result<Option<Stock>> {
        let stream = Stream::new(name, &Address::of(Place::Stream(name.to_owned())), settings)?;
        Ok(stream.open()?.map(|(manifest, _)| Stock { stream, manifest }))
    }

    pub fn keep_ms(&self) -> Result<Millis> {
        Ok(Head::of(&self.manifest.read()?)?.keep_ms)
    }

    /// When the newest of the segments that have expired was appended.
    pub fn lost_until(&self) -> Result<Option<Millis>> {
        Ok(Head::of(&self.manifest.read()?)?.lost_until())
    }

    pub(super) fn segments(&self) -> Result<Vec<Dated>> {
        dated_segments(&self.manifest.read()?, time::now())
    }

    /// The name of a job other than `job` that has records here.
    pub(crate) fn other_writer(&self, job: &str) -> Result<Option<String>> {
        Ok(self.segments()?.into_iter().filter_map(|dated| dated.segment.job).find(|name| name != job))
    }

    /// Fails if the file of a segment is missing or has another size.
    pub fn verify(&self) -> Result<()> {
        self.manifest.verify_up_to(u64::MAX)?;
        for Dated { number, segment, .. } in self.segments()? {
            // It may have expired since it was listed.
            if let Some(damage) = self.stream.damage_of(number, &segment)?
                && number >= Head::of(&self.manifest.read()?)?.first
            {
                bail!(self.stream.with_cure(&damage));
            }
        }
        Ok(())
    }

    /// The oldest segments, up to the first that was appended at `time` or later, or that a reader at
    /// one of `positions` has yet to finish.
    pub fn holding_before(&self, time: Millis, readers: &[Positions]) -> Result<Holding> {
        let unread = readers
            .iter()
            .map(|positions| self.first_unread(positions))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .min();
        let now = time::now();
        let mut holding = Holding::default();
        for Dated { number, segment, date_ms } in self.segments()? {
            if date_ms >= time || unread.is_some_and(|unread| number >= unread) {
                break;
            }
            holding.rows += segment.rows;
            holding.bytes += segment.bytes;
            holding.oldest_ms.get_or_insert(date_ms);
            holding.newest_ms = Some(date_ms);
            holding.is_ahead |= segment.needs_date(now);
            holding.end = number + 1;
        }
        Ok(holding)
    }

    /// The first segment that a reader at `positions` has not finished.
    pub fn first_unread(&self, positions: &Positions) -> Result<u64> {
        super::source::next_segment(positions.get(&self.stream.name))
    }

    pub fn drop_oldest(&self, holding: &Holding) -> Result<()> {
        self.drop_before(holding.end)
    }

    /// How many records `judge` wants gone.
    pub fn count(&self, judge: &mut Judge) -> Result<u64> {
        let count = |Dated { number, segment, .. }| {
            Ok(self.sift(number, &segment, judge, &mut std::io::sink())?.gone)
        };
        self.segments()?.into_iter().map(count).sum()
    }

    /// Puts spaces in place of those records, so that every reader's position stays what it was.
    pub fn blank(&self, judge: &mut Judge) -> Result<()> {
        let staged = self.stream.dir.join("_blanking");
        for Dated { number, segment, .. } in self.segments()? {
            let Sifted { kept: rows, is_changed, .. } =
                self.sift(number, &segment, judge, &mut std::io::sink())?;
            if is_changed {
                let mut out = BufWriter::new(File::create(&staged).at("create", &staged)?);
                self.sift(number, &segment, judge, &mut out)?;
                out.flush().and_then(|()| out.get_ref().sync_data()).at("write", &staged)?;
                durable::rename(&staged, &self.stream.segment_path(number))?;
                crash::point("stream-blanked");
            }
            if rows != segment.rows {
                self.manifest.update(|txn| match txn.get(&segment_key(number))? {
                    Some(_) => txn.put_json(&segment_key(number), &Segment { rows, ..segment }),
                    None => Ok(()),
                })?;
            }
        }
        Ok(())
    }

    /// Writes the segment as it is to be.
    fn sift(&self, number: u64, segment: &Segment, judge: &mut Judge, out: &mut dyn Write) -> Result<Sifted> {
        if let Some(damage) = self.stream.damage_of(number, segment)? {
            bail!("{damage}; restore it from a backup, or let it expire");
        }
        let path = self.stream.segment_path(number);
        let mut lines = BufReader::new(File::open(&path).at("open", &path)?);
        let mut line = Vec::new();
        let mut before = Vec::new();
        let mut sifted = Sifted::default();
        for at in 1.. {
            line.clear();
            let Some(len) = lines.read_until(b'\n', &mut line).at("read", &path)?.checked_sub(1) else {
                break;
            };
            if !line.trim_ascii().is_empty() {
                before.clone_from(&line);
                let goes = judge(Line {
                    writer: segment.job_id.as_deref(),
                    place: (number, at),
                    bytes: &mut line[..len],
                });
                if goes.map_err(|error| error.context(format!("{}:{at}", path.display())))? {
                    line[..len].fill(b' ');
                    sifted.gone += 1;
                } else {
                    sifted.kept += 1;
                }
                sifted.is_changed |= line != before;
            }
            out.write_all(&line).at("write beside", &path)?;
        }
        Ok(sifted)
    }
}
