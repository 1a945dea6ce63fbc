//! Values from the fields of records, as the types that a table declares.

use std::mem::discriminant;
use std::sync::Once;

use anyhow::Result;

use super::time::{self, DAY};
use super::{Datum, Type, cast, csv, decimal, wrap};
use crate::notice;
use crate::record::time::Zone;
use crate::record::{Kind, Record, Scanner, Value, excerpt};

/// How a table's connector and format have its values read.
#[derive(Clone, Default)]
pub struct Rules {
    /// Whether what cannot be read is NULL or passed over, as `ignore-parse-errors` has it.
    pub is_lenient: bool,
    pub needs_all_fields: bool,
    /// Whether `userid` is another field than `userId`, as it is in Flink's JSON formats.
    pub minds_case: bool,
    /// Whether the format is `json` itself.
    pub is_plain_json: bool,
    /// Whether MySQL's `0000-00-00` is NULL.
    pub has_zero_dates: bool,
    pub csv_lists: Option<csv::Lists>,
    /// The zone whose clock the input shows instants by, if it is not the session's.
    pub zone: Option<Zone>,
}

pub struct ValueReader {
    /// The session's.
    pub zone: Zone,
    pub rules: Rules,
    utc: Zone,
    case_warning: Once,
    repeated_hour_warning: Once,
}

/// Reads an item of an array, a map or a row.
type ReadItem = fn(&ValueReader, Value, &Type) -> Option<Datum>;

impl ValueReader {
    pub fn new(rules: Rules, zone: &Zone) -> Result<ValueReader> {
        let utc = Zone::new(Some("+00:00"), None)?;
        Ok(ValueReader {
            zone: zone.clone(),
            rules,
            utc,
            case_warning: Once::new(),
            repeated_hour_warning: Once::new(),
        })
    }

    /// Where `record` has the field `name`.
    pub fn place(&self, record: &Record, name: &str) -> Option<usize> {
        let place = record.place(name)?;
        if !self.rules.minds_case {
            return Some(place);
        }
        // A place behind the record's own fields is a partition folder's.
        let Some((found, _)) = record.own_fields().nth(place).filter(|(found, _)| *found != name) else {
            return Some(place);
        };
        self.case_warning.call_once(|| {
            notice::warn(format_args!(
                "a record has the field \"{}\" but not \"{name}\", which is thus NULL, as in Flink; to read the field, declare it in its own spelling",
                excerpt(found)
            ))
        });
        None
    }

    /// Appends what [`ValueReader::read`] would give, if the value is spelt in the most usual way. Tells whether
    /// it has. Making the value in its place spares moving it.
    #[inline(always)]
    pub fn push_if_usual(record: &Record, place: usize, ty: &Type, out: &mut Vec<Datum>) -> bool {
        let (kind, raw) = record.raw_at(place);
        match (kind, ty) {
            (Kind::Number | Kind::Quoted | Kind::Text, &Type::Int(bits)) => match raw.small_number() {
                Some(number) if wrap(number, bits) == number => out.push(Datum::Int(number)),
                _ => return false,
            },
            (Kind::Quoted | Kind::Text, Type::Text) => out.push(Datum::of_text(record.at(place).raw())),
            (Kind::Quoted | Kind::Text, &Type::Timestamp(digits)) => match time::parse_usual(raw.bytes()) {
                Some(time) => out.push(Datum::Int(time::truncate(time, digits))),
                None => return false,
            },
            _ => return false,
        }
        true
    }

    /// `None` if the value is not of that type. Unlike CAST, it drops no part of a number or a date.
    #[inline]
    pub fn read(&self, value: Value, ty: &Type) -> Option<Datum> {
        let Some(text) = value.text() else { return Some(Datum::Null) };
        Some(match *ty {
            Type::Text if value.kind() == Kind::Nested && self.rules.is_plain_json => compact(&text),
            Type::Text | Type::Binary => Datum::of_text(text),
            _ if text.is_empty() => Datum::Null,
            Type::Int(bits) => {
                let number = text.parse().ok().or_else(|| self.whole(&text))?;
                (wrap(number, bits) == number).then_some(number)?.into()
            }
            Type::Decimal(precision, scale) => {
                decimal::fit(decimal::parse(text.trim_ascii(), scale.into())?, precision)?.into()
            }
            Type::Timestamp(_) | Type::Instant(_) | Type::Date
                if self.rules.has_zero_dates && text.starts_with("0000-00-00") =>
            {
                Datum::Null
            }
            Type::Timestamp(7..) | Type::Instant(7..) | Type::Time(7..) if has_nanoseconds(&text) => {
                notice::warn_once("a time has more than six digits of a second, and keeps only those");
                let micros = [Type::Timestamp(6), Type::Instant(6), Type::Time(6)];
                self.read(value, micros.iter().find(|own| discriminant(*own) == discriminant(ty))?)?
            }
            Type::Timestamp(digits) => {
                time::truncate(time::parse(&text).or_else(|| moment(&text, &self.utc))?, digits).into()
            }
            Type::Instant(digits) => time::truncate(self.instant(&text)?, digits).into(),
            // Debezium counts days.
            Type::Date if value.kind() == Kind::Number => {
                i64::from(text.parse::<i32>().ok().filter(|days| days.unsigned_abs() < 3_000_000)?).into()
            }
            Type::Date => {
                let micros = time::parse(&text).or_else(|| micros(self.utc.written_nanos(&text).ok()?))?;
                micros.div_euclid(DAY).into()
            }
            Type::Array(_) | Type::Map(_) | Type::Row(_) => self.list(&text, ty, ValueReader::read)?,
            _ => cast(&Datum::of_text(text), &Type::Text, ty, &self.zone).ok()?,
        })
    }

    /// What `ignore-parse-errors` keeps of a value that cannot be read: the sound items of a list, and the
    /// whole part of a JSON number. Anything else is NULL.
    #[cold]
    pub fn salvage(&self, value: Value, ty: &Type) -> Datum {
        let text = value.text().unwrap_or_default();
        match *ty {
            Type::Array(_) | Type::Map(_) | Type::Row(_) => {
                let item: ReadItem = |reader, value, ty| {
                    Some(reader.read(value, ty).unwrap_or_else(|| reader.salvage(value, ty)))
                };
                self.list(&text, ty, item).into()
            }
            Type::Int(bits @ 32..) if value.kind() == Kind::Number => {
                let whole = exact_parts(&text).map(|(whole, _)| whole);
                whole.filter(|&whole| wrap(whole, bits) == whole).into()
            }
            _ => Datum::Null,
        }
    }

    fn instant(&self, text: &str) -> Option<i64> {
        let Some(zone) = &self.rules.zone else { return moment(text, &self.zone) };
        let instant = moment(text, zone)?;
        if time::is_shown_again(instant, zone) {
            self.repeated_hour_warning.call_once(|| {
                notice::warn(format_args!(
                    "{} is in an hour that the clock shows twice, and is taken as the first; to read MySQL's instants exactly, set 'server-time-zone' or --tz to UTC",
                    excerpt(text)
                ))
            });
        }
        Some(instant)
    }

    /// A whole number in another spelling, such as `7.0` or `true`.
    #[cold]
    fn whole(&self, text: &str) -> Option<i64> {
        match text {
            // Flink gives NULL here, and otherwise fails.
            "false" | "true" if self.rules.is_plain_json && self.rules.is_lenient => None,
            "false" => Some(0),
            "true" => Some(1),
            _ => exact_parts(text).filter(|&(_, fraction)| fraction == 0).map(|(whole, _)| whole),
        }
    }

    /// CSV that rtdw wrote may have JSON in a cell, so that is tried first.
    fn list(&self, text: &str, ty: &Type, read: ReadItem) -> Option<Datum> {
        let is_json = |text: &str| match ty {
            Type::Array(_) => Scanner::elements(text).is_ok(),
            _ => Scanner::default().scan(text).is_ok(),
        };
        let items = match &self.rules.csv_lists {
            Some(lists) if !is_json(text) => self.csv_items(lists.split(text).collect(), ty, read),
            _ => self.json_items(text, ty, read),
        };
        Some(Datum::of_list(items?, ty))
    }

    fn csv_items(&self, mut items: Vec<Value>, ty: &Type, read: ReadItem) -> Option<Vec<Datum>> {
        match ty {
            Type::Array(_) => {}
            Type::Row(fields) if fields.len() == items.len() || self.rules.is_lenient => {
                items.resize(fields.len(), Value::NULL);
            }
            _ => return None,
        }
        items.into_iter().enumerate().map(|(at, item)| read(self, item, ty.item(at))).collect()
    }

    fn json_items(&self, json: &str, ty: &Type, read: ReadItem) -> Option<Vec<Datum>> {
        let mut scanner = Scanner::default();
        let mut items = Vec::new();
        match ty {
            Type::Array(element) => {
                for item in Scanner::elements(json).ok()? {
                    let wrapped = format!("{{\"\":{item}}}");
                    items.push(read(self, scanner.scan(&wrapped).ok()?.exact("")?, element)?);
                }
            }
            Type::Row(fields) => {
                let object = scanner.scan(json).ok()?;
                for (name, ty) in fields.iter() {
                    items.push(match self.place(&object, name) {
                        Some(place) => read(self, object.at(place), ty)?,
                        None if self.rules.needs_all_fields => return None,
                        None => Datum::Null,
                    });
                }
            }
            _ => {
                for (name, value) in scanner.scan(json).ok()?.fields() {
                    items.push(read(self, Value::from_text(Some(name)), ty.item(0))?);
                    items.push(read(self, value, ty.item(1))?);
                }
            }
        }
        Some(items)
    }
}

/// A number's whole part, and the first 18 digits of its fraction.
fn exact_parts(text: &str) -> Option<(i64, i128)> {
    const ONE: i128 = 10_i128.pow(18);
    let exact = decimal::parse(text.trim(), 18)?;
    Some(((exact / ONE).try_into().ok()?, exact % ONE))
}

fn has_nanoseconds(time: &str) -> bool {
    let fraction = time.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0')
}

fn micros(nanos: i128) -> Option<i64> {
    nanos.div_euclid(1000).try_into().ok()
}

fn moment(text: &str, zone: &Zone) -> Option<i64> {
    match zone.nanos(text) {
        Ok(nanos) => micros(nanos),
        // An instant that a view has written, in a year that has more than four digits or a sign.
        Err(_) => time::parse(text.strip_suffix('Z')?),
    }
}

/// JSON without the spaces between its parts, so that equal objects are equal text.
fn compact(json: &str) -> Datum {
    let mut is_in_string = false;
    let mut is_escaped = false;
    let is_kept = |&c: &char| {
        if c == '"' && !is_escaped {
            is_in_string = !is_in_string;
        }
        is_escaped = c == '\\' && !is_escaped;
        is_in_string || !c.is_ascii_whitespace()
    };
    if !json.bytes().any(|byte| byte.is_ascii_whitespace()) {
        return Datum::of_text(json);
    }
    Datum::Text(json.chars().filter(is_kept).collect())
}
