//! Java's patterns for times, such as `yyyy-MM-dd HH:mm:ss`, in English.

use std::cell::RefCell;
use std::fmt::Write;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, bail, ensure};
use compact_str::CompactString;

use super::letters::{self, Dialect, Moment};
use super::time::{self, DAY, HOUR, MINUTE, SECOND};
use crate::record::time::Zone;

const MAX_BRACKETS: usize = 20;

enum Part {
    Literal(char),
    /// A letter, and how often it stands.
    Field(char, usize),
    /// What stands in square brackets, and which a text may lack.
    Optional(Vec<Part>),
}

pub struct Pattern {
    parts: Vec<Part>,
    dialect: Dialect,
    /// Tells it from every other pattern.
    id: usize,
    /// All times within one such span are spelt alike.
    step: i64,
}

/// The shortest span of time that `parts` tell apart.
fn step_of(parts: &[Part]) -> i64 {
    let step = |part: &Part| match part {
        Part::Literal(_) | Part::Field('y' | 'Y' | 'M' | 'd' | 'D' | 'E' | 'Q' | 'w', _) => DAY,
        Part::Field('H' | 'h' | 'k' | 'K' | 'a', _) => HOUR,
        Part::Field('m', _) => MINUTE,
        Part::Field('s', _) => SECOND,
        Part::Field(..) => 1,
        Part::Optional(parts) => step_of(parts),
    };
    parts.iter().map(step).min().unwrap_or(DAY)
}

/// What a pattern last made of a time.
#[derive(Default)]
struct Formatted {
    pattern_id: usize,
    times: Range<i64>,
    text: CompactString,
}

/// What a text has said so far.
#[derive(Clone, Copy)]
struct Parsed<'t> {
    year: i64,
    month: i64,
    day: i64,
    hour: i64,
    is_afternoon: bool,
    /// All the other fields, in microseconds.
    others: i64,
    offset: Option<i64>,
    rest: &'t str,
}

pub struct Found<'t> {
    /// As its clock shows it.
    pub time: i64,
    /// How far that clock is ahead of UTC, if the text says so.
    pub offset: Option<i64>,
    pub rest: &'t str,
}

impl<'t> Parsed<'t> {
    fn time(self) -> Option<Found<'t>> {
        let hour = if self.is_afternoon && self.hour < 12 { self.hour + 12 } else { self.hour };
        let time = time::days(self.year, self.month, self.day)? * DAY + hour * HOUR + self.others;
        Some(Found { time, offset: self.offset, rest: self.rest })
    }
}

fn has_zone(parts: &[Part]) -> bool {
    parts.iter().any(|part| match part {
        Part::Field(letter, _) => letters::OF_ZONES.contains(*letter),
        Part::Optional(parts) => has_zone(parts),
        Part::Literal(_) => false,
    })
}

impl Pattern {
    /// For DATE_FORMAT, TO_TIMESTAMP and TO_TIMESTAMP_LTZ.
    pub fn new(text: &str) -> Result<Pattern> {
        Pattern::of(text, Dialect::DateTimeFormatter)
    }

    /// For TO_DATE and the functions of Unix time.
    pub fn simple(text: &str) -> Result<Pattern> {
        Pattern::of(text, Dialect::SimpleDateFormat)
    }

    fn of(text: &str, dialect: Dialect) -> Result<Pattern> {
        let mut parts = Vec::new();
        // Where each bracket that is still open stands in `parts`.
        let mut open = Vec::new();
        let mut is_quoted = false;
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '\'' if chars.next_if_eq(&'\'').is_none() => is_quoted = !is_quoted,
                _ if is_quoted => parts.push(Part::Literal(c)),
                '[' if dialect == Dialect::DateTimeFormatter => {
                    ensure!(
                        open.len() < MAX_BRACKETS,
                        "a time's pattern nests more than {MAX_BRACKETS} brackets"
                    );
                    open.push(parts.len());
                }
                ']' if dialect == Dialect::DateTimeFormatter => {
                    let start = open.pop().context("a ] in a time's pattern has no [; put it in quotes")?;
                    let optional = parts.split_off(start);
                    parts.push(Part::Optional(optional));
                }
                _ if c.is_ascii_alphabetic() => {
                    ensure!(
                        dialect.letters().contains(c),
                        "the letter {c} in a time's pattern is not supported"
                    );
                    parts.push(Part::Field(c, 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count()));
                }
                _ => parts.push(Part::Literal(c)),
            }
        }
        ensure!(open.is_empty(), "a [ in a time's pattern has no ]; put it in quotes");
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Ok(Pattern { id: COUNT.fetch_add(1, Relaxed), step: step_of(&parts), parts, dialect })
    }

    pub fn shows_zone(&self) -> bool {
        has_zone(&self.parts)
    }

    fn spell(&self, moment: Moment) -> CompactString {
        let mut text = String::with_capacity(32);
        // Writing to a String cannot fail.
        _ = write_parts(&self.parts, &moment, self.dialect, &mut text);
        CompactString::new(text)
    }

    /// The time that the clock of `zone` shows.
    pub fn format_instant(&self, instant: i64, zone: &Zone) -> CompactString {
        if self.shows_zone() {
            return self.spell(Moment::new(time::to_local(instant, zone), Some((instant, zone))));
        }
        self.format(time::to_local(instant, zone))
    }

    /// Any zone in it is UTC. Rows mostly come in order of time, so the last text is often right again.
    pub fn format(&self, time: i64) -> CompactString {
        thread_local!(static RECENT: RefCell<[Formatted; 4]> = RefCell::default());
        RECENT.with_borrow_mut(|recent| {
            let last = &mut recent[self.id % 4];
            if last.pattern_id != self.id || !last.times.contains(&time) {
                let into_step = time.rem_euclid(self.step);
                let times = time.saturating_sub(into_step)..time.saturating_add(self.step - into_step);
                *last = Formatted { pattern_id: self.id, times, text: self.spell(Moment::new(time, None)) };
            }
            last.text.clone()
        })
    }

    /// Refuses the letters of weeks, which are mostly a slip for those of years and days, and read as no date.
    pub fn for_reading(self) -> Result<Pattern> {
        for part in &self.parts {
            if let Part::Field(letter @ ('Y' | 'w' | 'W' | 'F' | 'A' | 'N'), _) = part {
                bail!("the letter {letter} is supported only in writing a time; for the year, use y");
            }
        }
        Ok(self)
    }

    /// Reads the time at the start of `text`.
    pub fn parse<'t>(&self, text: &'t str) -> Option<Found<'t>> {
        self.fields_of(text)?.time()
    }

    /// Takes a day up to 31 that its month has not as the month's last, as Java's `DateTimeFormatter` does.
    pub fn parse_within_month<'t>(&self, text: &'t str) -> Option<Found<'t>> {
        let mut found = self.fields_of(text)?;
        while (29..=31).contains(&found.day) && time::days(found.year, found.month, found.day).is_none() {
            found.day -= 1;
        }
        found.time()
    }

    fn fields_of<'t>(&self, text: &'t str) -> Option<Parsed<'t>> {
        let start = Parsed {
            year: 1970,
            month: 1,
            day: 1,
            hour: 0,
            is_afternoon: false,
            others: 0,
            offset: None,
            rest: text,
        };
        self.parse_parts(&self.parts, start)
    }

    fn parse_parts<'t>(&self, parts: &[Part], mut found: Parsed<'t>) -> Option<Parsed<'t>> {
        for (at, part) in parts.iter().enumerate() {
            match *part {
                Part::Literal(c) => found.rest = found.rest.strip_prefix(c)?,
                Part::Optional(ref optional) => found = self.parse_parts(optional, found).unwrap_or(found),
                Part::Field(letter, _) if letters::OF_ZONES.contains(letter) => {
                    let offset;
                    (offset, found.rest) = letters::parse_offset(found.rest)?;
                    found.offset = Some(offset);
                }
                Part::Field(letter, count) => {
                    // Where nothing parts two fields, as in `yyyyMMdd`, only their widths do.
                    let is_tight = matches!(parts.get(at + 1), Some(Part::Field(next, _)) if !letters::OF_ZONES.contains(*next));
                    self.parse_field(letter, count, if is_tight { count } else { count.max(9) }, &mut found)?;
                }
            }
        }
        Some(found)
    }

    /// Takes a field of at most `most` characters.
    fn parse_field(&self, letter: char, count: usize, most: usize, found: &mut Parsed) -> Option<()> {
        const MONTHS: &str = "janfebmaraprmayjunjulaugsepoctnovdec";
        let is_word = matches!((letter, count), ('a' | 'E' | 'G', _) | ('M' | 'L', 3..));
        let fits = |byte: &u8| if is_word { byte.is_ascii_alphabetic() } else { byte.is_ascii_digit() };
        let field;
        (field, found.rest) = found.rest.split_at(found.rest.bytes().take(most).take_while(fits).count());
        let number = || field.parse::<i64>().ok();
        let letter = match letter {
            'u' if self.dialect == Dialect::DateTimeFormatter => 'y',
            'L' => 'M',
            other => other,
        };
        match letter {
            'M' if is_word => {
                let at = MONTHS.find(&field.get(..3)?.to_lowercase()).filter(|at| at % 3 == 0)?;
                found.month = at as i64 / 3 + 1;
            }
            'a' => found.is_afternoon = field.eq_ignore_ascii_case("pm"),
            'y' if count == 2 && field.len() == 2 => {
                let first = match self.dialect {
                    Dialect::DateTimeFormatter => 2000,
                    Dialect::SimpleDateFormat => time::date(time::now() / DAY).year - 80,
                };
                found.year = first + (number()? - first).rem_euclid(100);
            }
            'y' => found.year = number()?,
            'M' => found.month = number()?,
            'd' => found.day = number()?,
            'D' => found.others += (number()? - 1).min(400) * DAY,
            'h' if number()? == 12 => found.hour = 0,
            'k' if number()? == 24 => found.hour = 0,
            // `hh` is often written for `HH`, and Flink then takes 13 as it stands.
            'H' | 'h' | 'k' | 'K' => found.hour = number().filter(|&hour| hour < 24)?,
            'm' => found.others += number().filter(|&minute| minute < 60)? * MINUTE,
            's' => found.others += number().filter(|&second| second < 60)? * SECOND,
            'S' => found.others += format!("{field:0<6.6}").parse::<i64>().ok()?,
            'n' => found.others += number()? / 1000,
            _ => {}
        }
        Some(())
    }
}

fn write_parts(parts: &[Part], moment: &Moment, dialect: Dialect, text: &mut String) -> std::fmt::Result {
    parts.iter().try_for_each(|part| match *part {
        Part::Literal(c) => text.write_char(c),
        Part::Optional(ref optional) => write_parts(optional, moment, dialect, text),
        Part::Field(letter, count) => moment.write(letter, count, dialect, text),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remembered_text_is_the_one_that_would_be_made() {
        let mut random = fastrand::Rng::with_seed(4);
        for letter in Dialect::DateTimeFormatter.letters().chars() {
            let text = format!("yy [{letter}]");
            let pattern = Pattern::new(&text).unwrap();
            let mut time = -DAY;
            for _ in 0..500 {
                time += random.i64(-1..3)
                    * random.choice([1000, SECOND / 2, MINUTE / 2, HOUR / 2, DAY / 2]).unwrap();
                assert_eq!(pattern.format(time), Pattern::new(&text).unwrap().format(time), "{text}");
            }
        }
    }
}
