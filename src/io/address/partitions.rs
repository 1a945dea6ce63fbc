//! Hive's `name=value` folders, and those among them that stand for a stretch of time.

use anyhow::{Context, Result, ensure};
use jiff::Span;
use jiff::civil::DateTime;

use crate::record::time::{Millis, Zone};
use crate::record::{Folder, same_name};

/// The parts of a time in a pattern, from the coarsest to the finest.
const TOKENS: [&str; 5] = ["yyyy", "MM", "dd", "HH", "mm"];

const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
const FLINKS_NULL_FOLDER: &str = "__DEFAULT_PARTITION__";

/// The column that a folder's name gives, if it gives one.
pub fn parse_folder(name: &str) -> Option<Folder> {
    let unescape = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (name, value) = name.split_once('=').filter(|(name, _)| !name.is_empty())?;
    Some(Folder {
        name: unescape(name),
        value: (value != NULL_FOLDER && value != FLINKS_NULL_FOLDER).then(|| unescape(value)),
    })
}

/// The name of the folder for a column's value, as Hive and Flink escape it. Empty text counts as NULL there.
pub(crate) fn column_folder(name: &str, value: Option<&str>) -> String {
    let escaped = |text: &str| {
        let mut escaped = String::new();
        for c in text.chars() {
            if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
                escaped += &format!("%{:02X}", u32::from(c));
            } else {
                escaped.push(c);
            }
        }
        escaped
    };
    format!(
        "{}={}",
        escaped(name),
        value.filter(|value| !value.is_empty()).map_or(NULL_FOLDER.into(), escaped)
    )
}

/// Each time folder's name and pattern, outermost first.
#[derive(Clone, Debug, PartialEq)]
pub struct Partitions(Vec<(String, String)>);

impl Default for Partitions {
    fn default() -> Partitions {
        Partitions::parse("dt=yyyy-MM-dd/hr=HH").expect("the default is valid")
    }
}

impl Partitions {
    pub fn parse(text: &str) -> Result<Partitions> {
        const EXAMPLE: &str = "expected folders such as pt=yyyyMMdd/hour=HH, made of yyyy, MM, dd, HH and mm";
        let level = |level: &str| {
            let (name, pattern) = level.split_once('=').context(EXAMPLE)?;
            let literal = TOKENS.iter().fold(pattern.to_owned(), |rest, token| rest.replace(token, ""));
            let is_valid = literal.len() < pattern.len() && literal.chars().all(|c| "-_.: T0".contains(c));
            ensure!(is_valid && name.starts_with(char::is_alphabetic), EXAMPLE);
            Ok((name.to_owned(), pattern.to_owned()))
        };
        Ok(Partitions(text.trim_end_matches('/').split('/').map(level).collect::<Result<_>>()?))
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    pub fn has_folder(&self, name: &str) -> bool {
        self.0.iter().any(|(own, _)| same_name(own, name))
    }

    /// The relative path of the folder for a local time.
    pub fn folder_of(&self, time: DateTime) -> String {
        let parts =
            [time.year(), time.month().into(), time.day().into(), time.hour().into(), time.minute().into()];
        let level = |(name, pattern): &(String, String)| {
            let filled = TOKENS.iter().zip(parts).fold(pattern.clone(), |text, (token, part)| {
                text.replace(token, &format!("{part:0width$}", width = token.len()))
            });
            format!("{name}={}", filled.replace(':', "%3A"))
        };
        self.0.iter().map(level).collect::<Vec<_>>().join("/")
    }

    /// The times `[start, end)` that lie below `folders`, if their names tell.
    pub fn stretch(&self, folders: &[Folder], zone: &Zone) -> Option<(Millis, Millis)> {
        let mut parts = [None; 5];
        for (name, pattern) in &self.0 {
            if let Some(folder) = folders.iter().find(|folder| same_name(&folder.name, name)) {
                let value = folder.value.as_deref()?;
                read(pattern, value, &mut parts)
                    .or_else(|| read(&pattern.replace('-', ""), value, &mut parts))?;
            }
        }
        let known = parts.iter().take_while(|part| part.is_some()).count();
        let part = |i: usize, default| parts[i].filter(|_| i < known).unwrap_or(default) as i8;
        let start = DateTime::new(parts[0]?, part(1, 1), part(2, 1), part(3, 0), part(4, 0), 0, 0).ok()?;
        let lengths = [
            Span::new().years(1),
            Span::new().months(1),
            Span::new().days(1),
            Span::new().hours(1),
            Span::new().minutes(1),
        ];
        let end = start.checked_add(lengths[known - 1]).ok()?;
        Some((zone.moments(start)?.0, zone.moments(end)?.1))
    }
}

/// Reads `value` by `pattern` into the parts of a time.
fn read(mut pattern: &str, mut value: &str, parts: &mut [Option<i16>; 5]) -> Option<()> {
    while let Some(literal) = pattern.chars().next() {
        let Some(part) = TOKENS.iter().position(|token| pattern.starts_with(token)) else {
            (pattern, value) = (&pattern[1..], value.strip_prefix(literal)?);
            continue;
        };
        let digits = value.bytes().take(TOKENS[part].len()).take_while(u8::is_ascii_digit).count();
        parts[part] = Some(value[..digits].parse().ok()?);
        pattern = &pattern[TOKENS[part].len()..];
        value = &value[digits..];
    }
    value.is_empty().then_some(())
}
