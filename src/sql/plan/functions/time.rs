//! Functions of dates and times. An instant is taken by the session's clock.

use anyhow::{Context, Result};

use super::{Bound, Site, call, cast};
use crate::sql::plan::expr::Expr;
use crate::sql::syntax::{refuse, unit};
use crate::sql::value::pattern::{Found, Pattern};
use crate::sql::value::time::{self, DAY, HOUR, MILLI, MINUTE, SECOND, zone_named};
use crate::sql::value::{Datum, Type, decimal};

const TEXT: Type = Type::Text;
const CLOCK: Type = Type::Timestamp(6);
const USUAL: &str = "yyyy-MM-dd HH:mm:ss";

fn is_span(ty: &Type) -> bool {
    matches!(ty, Type::Interval | Type::Months)
}

fn simple_reader(pattern: &str) -> Result<Pattern> {
    Pattern::simple(pattern)?.for_reading()
}

pub fn bind(site: &mut Site) -> Bound {
    let name = site.name;
    let zone = site.zone.clone();
    let now = |site: &mut Site, ty: Type| {
        let now = site.takes(&[], 0)?.volatile().make(Type::Instant(3), |_| Ok(time::now().into()));
        cast(now, &ty, false, site.at, site.settings).map(Some)
    };
    match name {
        "+" | "-" | "*" | "NEGATE" if site.args.iter().any(|arg| is_span(&arg.ty)) => shift(site),
        "NOW" | "CURRENT_TIMESTAMP" | "CURRENT_ROW_TIMESTAMP" | "PROCTIME" => now(site, Type::Instant(3)),
        "LOCALTIMESTAMP" => now(site, Type::Timestamp(3)),
        "CURRENT_DATE" => now(site, Type::Date),
        "CURRENT_TIME" | "LOCALTIME" => now(site, Type::Time(0)),
        "UNIX_TIMESTAMP" if site.args.is_empty() => {
            site.volatile().gives(Type::BIGINT, |_| time::now() / SECOND)
        }
        "UNIX_TIMESTAMP" => {
            let pattern = site.takes(&[TEXT, TEXT], 1)?.default(1, USUAL, TEXT).prepare(1, simple_reader)?;
            let seconds = move |found: Found| match found.offset {
                Some(offset) => (found.time - offset).div_euclid(SECOND),
                None => time::to_instant(found.time, &zone).div_euclid(SECOND),
            };
            site.tries(Type::BIGINT, move |args| {
                pattern.with(args, |pattern| pattern.parse(args[0].text()).map_or(i64::MIN, &seconds))
            })
        }
        "FROM_UNIXTIME" => {
            for arg in site.args.iter_mut().take(1) {
                cast(arg.clone(), &Type::BIGINT, false, site.at, site.settings).map(|whole| *arg = whole)?;
            }
            let pattern =
                site.takes(&[Type::BIGINT, TEXT], 1)?.default(1, USUAL, TEXT).prepare(1, Pattern::simple)?;
            site.tries(TEXT, move |args| {
                pattern.with(args, |pattern| {
                    let instant = args[0].int().checked_mul(SECOND)?;
                    Some(pattern.format_instant(instant, &zone))
                })
            })
        }
        "DATE_FORMAT" => {
            let make = if site.ty(0) == TEXT { Pattern::simple } else { Pattern::new };
            for arg in site.args.iter_mut().take(1).filter(|arg| arg.ty == TEXT) {
                cast(arg.clone(), &CLOCK, true, site.at, site.settings).map(|time| *arg = time)?;
            }
            let shows_zone = site
                .args
                .get(1)
                .and_then(Expr::as_literal)
                .is_some_and(|pattern| make(pattern.text()).is_ok_and(|pattern| pattern.shows_zone()));
            if shows_zone && matches!(site.ty(0), Type::Instant(_)) {
                let pattern = site.takes(&[Type::Instant(6), TEXT], 0)?.prepare(1, make)?;
                return site.tries(TEXT, move |args| {
                    pattern.with(args, |it| it.format_instant(args[0].int(), &zone))
                });
            }
            let pattern = site.takes(&[CLOCK, TEXT], 0)?.prepare(1, make)?;
            site.tries(TEXT, move |args| pattern.with(args, |pattern| pattern.format(args[0].int())))
        }
        "TO_TIMESTAMP" | "TO_DATE" => {
            parsed(site, if name == "TO_DATE" { Type::Date } else { Type::Timestamp(3) })
        }
        "TO_TIMESTAMP_LTZ" if site.ty(0) == TEXT => instant_of_text(site),
        "TO_TIMESTAMP_LTZ" if site.ty(0).is_numeric() => {
            let digits = site.count(1..=2)?.default(1, 3_i64, Type::INT).constant(1)?.int();
            let scale = site.ty(0).digits().map(|digits| digits.1);
            if !(0..=9).contains(&digits) {
                refuse!(
                    site.at,
                    "TO_TIMESTAMP_LTZ takes a precision from 0 to 9, such as 3 for milliseconds"
                );
            }
            let kept_digits = digits.clamp(3, 6) as u8;
            site.gives(Type::Instant(kept_digits), move |args| {
                let shift = 6 - digits as i32;
                // What is finer than a microsecond is cut off, since rounding could reach the next second.
                let exact = scale.and_then(|scale| match decimal::power(scale - shift) {
                    Some(finer) => Some(args[0].exact().div_euclid(finer)),
                    None => decimal::shifted(args[0].exact(), shift - scale).or(Some(i128::MAX)),
                });
                let micros = exact.unwrap_or((args[0].float() * 10_f64.powi(shift)) as i128);
                (-62_167_219_200_000_000..253_402_300_800_000_000)
                    .contains(&micros)
                    .then(|| time::truncate(micros as i64, kept_digits))
            })
        }
        "CONVERT_TZ" => {
            site.takes(&[TEXT, TEXT, TEXT], 0)?;
            let from = site.prepare(1, zone_named)?;
            let to = site.prepare(2, zone_named)?;
            let usual = Pattern::new(USUAL)?;
            site.tries(TEXT, move |args| {
                let Some(local) = time::parse(args[0].text()) else { return Ok(None) };
                let instant = from.with(args, |from| time::to_instant(local, from))?;
                to.with(args, |to| Some(usual.format(time::to_local(instant, to))))
            })
        }
        "EXTRACT" => site.constant(0).and_then(|part| {
            site.args.remove(0);
            extract(site, part.text())
        }),
        "YEAR" | "QUARTER" | "MONTH" | "WEEK" | "DAYOFYEAR" | "DAYOFMONTH" | "DAYOFWEEK" | "HOUR"
        | "MINUTE" | "SECOND" => extract(site, name),
        "FLOOR" | "CEIL" | "CEILING" if site.ty(1) == TEXT => align(site),
        "OVERLAPS" => overlaps(site),
        "TIMESTAMPADD" => {
            let (ty, count) = unit_in(site.count(3..=3)?, 0)?;
            let span =
                call("*", vec![Expr::literal(count, ty), site.args[1].clone()], site.at, site.settings)?;
            let start = if site.ty(2) == Type::Date && count % DAY != 0 && span.ty == Type::Interval {
                Type::Timestamp(if site.is_current() { 6 } else { 0 })
            } else {
                site.ty(2)
            };
            call(
                "+",
                vec![cast(site.args[2].clone(), &start, false, site.at, site.settings)?, span],
                site.at,
                site.settings,
            )
            .map(Some)
        }
        "TIMESTAMPDIFF" => {
            let (ty, count) = unit_in(site, 0)?;
            let between =
                if site.ty(1) == site.ty(2) && matches!(site.ty(1), Type::Instant(_)) && ty == Type::Interval
                {
                    Type::Instant(6)
                } else {
                    CLOCK
                };
            site.takes(&[TEXT, between.clone(), between], 0)?.gives(Type::INT, move |args| match ty {
                Type::Months => {
                    time::months_between(args[1].int(), args[2].int()).map(|months| months / count)
                }
                _ => Some(crate::sql::value::wrap(args[2].int().saturating_sub(args[1].int()) / count, 32)),
            })
        }
        _ => Ok(None),
    }
}

/// Unlike a CAST, TO_TIMESTAMP_LTZ does not go by the session's zone: it takes UTC, or its third argument.
fn instant_of_text(site: &mut Site) -> Bound {
    let zone_name = if site.count(1..=3)?.args.len() == 3 { site.args.pop() } else { None };
    let local = parsed(site, Type::Timestamp(3))?.context("it is bound")?;
    let Some(zone_name) = zone_name else {
        return Site::new("CAST AS TIMESTAMP_LTZ(3) FROM UTC", vec![local], site.at, site.settings)
            .gives(Type::Instant(3), |args| args[0].int());
    };
    let mut site = Site::new("IN ZONE", vec![local, zone_name], site.at, site.settings);
    let zone = site.takes(&[CLOCK, TEXT], 0)?.prepare(1, zone_named)?;
    site.tries(Type::Instant(3), move |args| zone.with(args, |zone| time::to_instant(args[0].int(), zone)))
}

/// A span's end may be given as its length, and may come before its start. Spans that touch overlap.
fn overlaps(site: &mut Site) -> Bound {
    site.count(4..=4)?;
    for end in [1, 3] {
        if is_span(&site.ty(end)) {
            site.args[end] = call("+", site.args[end - 1..=end].to_vec(), site.at, site.settings)?;
        }
    }
    let is_time = matches!(site.unify()?, Type::Date | Type::Time(_) | Type::Timestamp(_) | Type::Instant(_));
    site.require(is_time)?.gives(Type::Boolean, |args| {
        let [a, b, c, d] = [0, 1, 2, 3].map(|at| args[at].int());
        a.max(b) >= c.min(d) && c.max(d) >= a.min(b)
    })
}

fn unit_in(site: &Site, at: usize) -> Result<(Type, i64)> {
    let word = site.constant(at)?;
    unit(word.text()).map_or_else(|| refuse!(site.at, "the unit {} is not supported", word.text()), Ok)
}

/// Text that is no time gives NULL.
fn parsed(site: &mut Site, ty: Type) -> Bound {
    if site.takes(&[TEXT, TEXT], 1)?.args.len() == 1 {
        return cast(site.args.remove(0), &ty, true, site.at, site.settings).map(Some);
    }
    let is_date = ty == Type::Date;
    let pattern =
        site.prepare(1, if is_date { simple_reader } else { |text| Pattern::new(text)?.for_reading() })?;
    let usual = if site.is_current() { time::parse_as_jdbc } else { time::parse };
    let parse = if site.is_current() && !is_date { Pattern::parse_within_month } else { Pattern::parse };
    site.tries(ty, move |args| {
        let found = pattern.with(args, |pattern| parse(pattern, args[0].text()))?;
        // Flink falls back on the usual spelling.
        let micros = found
            .filter(|found| is_date || found.rest.is_empty())
            .map(|found| found.time)
            .or_else(|| usual(args[0].text()).filter(|_| !is_date));
        Ok(micros.map(|micros| if is_date { micros.div_euclid(DAY) } else { time::truncate(micros, 3) }))
    })
}

fn shift(site: &mut Site) -> Bound {
    let sign = if site.name == "+" { 1 } else { -1 };
    if !is_span(&site.ty(1)) && site.name == "+" {
        site.args.reverse();
    }
    let ty = site.ty(0);
    let span = site.ty(1);
    let zone = site.zone.clone();
    match (site.name, &ty, &span) {
        ("NEGATE", ..) => site.gives(ty, |args| -args[0].int()),
        ("*", Type::Int(_), _) | ("*", _, Type::Int(_)) => {
            site.gives(if is_span(&ty) { ty } else { span }, |args| args[0].int().checked_mul(args[1].int()))
        }
        ("+" | "-", Type::Timestamp(_) | Type::Instant(_), Type::Interval)
        | ("+" | "-", Type::Interval, Type::Interval)
        | ("+" | "-", Type::Months, Type::Months) => {
            site.gives(ty, move |args| args[0].int().checked_add(sign * args[1].int()))
        }
        ("+" | "-", Type::Time(_), Type::Interval) => {
            site.gives(ty, move |args| (args[0].int() + sign * (args[1].int() % DAY)).rem_euclid(DAY))
        }
        ("+" | "-", Type::Date, Type::Interval) => {
            site.gives(ty, move |args| args[0].int() + sign * args[1].int() / DAY)
        }
        ("+" | "-", Type::Date, Type::Months) => site.gives(ty, move |args| {
            Some(time::add_months(args[0].int().checked_mul(DAY)?, sign * args[1].int())? / DAY)
        }),
        ("+" | "-", Type::Timestamp(_), Type::Months) => {
            site.gives(ty, move |args| time::add_months(args[0].int(), sign * args[1].int()))
        }
        ("+" | "-", Type::Instant(_), Type::Months) => site.gives(ty, move |args| {
            Some(time::to_instant(
                time::add_months(time::to_local(args[0].int(), &zone), sign * args[1].int())?,
                &zone,
            ))
        }),
        _ => site.mismatch(),
    }
}

fn extract(site: &mut Site, part: &str) -> Bound {
    fn date(time: i64) -> jiff::civil::Date {
        time::date(time.div_euclid(DAY)).in_cycle
    }
    let of: fn(i64) -> i64 = match part {
        "YEAR" => |time| time::date(time.div_euclid(DAY)).year,
        "ISOYEAR" => |time| time::date(time.div_euclid(DAY)).week_year(),
        "QUARTER" => |time| i64::from(date(time).month() + 2) / 3,
        "MONTH" => |time| date(time).month().into(),
        "WEEK" => |time| date(time).iso_week_date().week().into(),
        "DAY" | "DAYOFMONTH" => |time| date(time).day().into(),
        "DOY" | "DAYOFYEAR" => |time| date(time).day_of_year().into(),
        "DOW" | "DAYOFWEEK" => |time| date(time).weekday().to_sunday_one_offset().into(),
        "ISODOW" => |time| date(time).weekday().to_monday_one_offset().into(),
        "HOUR" => |time| time.rem_euclid(DAY) / HOUR,
        "MINUTE" => |time| time.rem_euclid(HOUR) / MINUTE,
        "SECOND" => |time| time.rem_euclid(MINUTE) / SECOND,
        "MILLISECOND" => |time| time.rem_euclid(SECOND) / MILLI,
        "MICROSECOND" => |time| time.rem_euclid(SECOND),
        "NANOSECOND" => |time| time.rem_euclid(SECOND) * 1000,
        "DECADE" => |time| time::date(time.div_euclid(DAY)).year / 10,
        "CENTURY" => |time| (time::date(time.div_euclid(DAY)).year + 99) / 100,
        "MILLENNIUM" => |time| (time::date(time.div_euclid(DAY)).year + 999) / 1000,
        "EPOCH" => |time| time.div_euclid(SECOND),
        _ => refuse!(site.at, "EXTRACT of {part} is not supported"),
    };
    let name = format!("EXTRACT {part}");
    let is_epoch = part == "EPOCH" && matches!(site.ty(0), Type::Instant(_));
    let mut site = Site::new(&name, std::mem::take(&mut site.args), site.at, site.settings);
    site.takes(&[if is_epoch { Type::Instant(6) } else { CLOCK }], 0)?
        .gives(Type::BIGINT, move |args| of(args[0].int()))
}

fn align(site: &mut Site) -> Bound {
    let ty = site.ty(0);
    let years = [("DECADE", 10), ("CENTURY", 100), ("MILLENNIUM", 1000)];
    let word = site.constant(1)?;
    let (kind, count) = match years.iter().find(|(name, _)| *name == word.text()) {
        Some((_, years)) => (Type::Months, 12 * years),
        None => unit_in(site, 1)?,
    };
    let is_floor = site.name == "FLOOR";
    let floor = move |time: i64| {
        let date = time::date(time.div_euclid(DAY));
        match kind {
            // A century starts with its year 1, and a decade with its year 0.
            Type::Months if count > 12 => {
                let into_span = (date.year - i64::from(count > 120)).rem_euclid(count / 12);
                Some(time::days(date.year - into_span, 1, 1)? * DAY)
            }
            Type::Months => Some(
                time::days(date.year, i64::from(date.in_cycle.month() - 1) / count * count + 1, 1)? * DAY,
            ),
            // A week starts on Sunday.
            _ => Some(time - (time + 4 * DAY).rem_euclid(count)),
        }
        .map(|start| {
            (start, if kind == Type::Months { time::add_months(start, count) } else { Some(start + count) })
        })
    };
    let aligned = site.takes(&[CLOCK, TEXT], 0)?.make(CLOCK, move |args| {
        Ok(Datum::from(
            floor(args[0].int())
                .and_then(|(start, end)| if is_floor || start == args[0].int() { Some(start) } else { end }),
        ))
    });
    cast(aligned, &ty, false, site.at, site.settings).map(Some)
}
