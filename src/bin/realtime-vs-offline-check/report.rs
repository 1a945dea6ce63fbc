//! What the check found. This is the object that `--json` prints, and the source of the other reports.

use rtdw::job::{Stats, grouped};
use rtdw::record::Value;
use rtdw::record::number::Decimal;
use rtdw::record::time::Millis;
use serde::Serialize;
use serde_json::{Map, Value as Json};

#[derive(Serialize)]
pub struct Report {
    #[serde(rename = "match")]
    pub is_match: bool,
    #[serde(flatten)]
    pub counts: Counts,
    /// Under `--recheck`, the keys whose changes were on their way, and that are in none of the other counts.
    pub changing: u64,
    pub hours: Vec<Hour>,
    pub columns: Vec<ColumnChanges>,
    pub sums: Vec<Sum>,
    pub samples: Vec<Sample>,
    pub compared_columns: Vec<String>,
    pub only_realtime: Vec<String>,
    pub only_offline: Vec<String>,
    pub realtime: String,
    pub offline: String,
    pub key: Vec<String>,
    pub from: Option<String>,
    pub until: Option<String>,
    pub note: Option<&'static str>,
    #[serde(skip)]
    pub offline_duplicates: u64,
    #[serde(skip)]
    pub unrepaired: u64,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub realtime_rows: u64,
    pub offline_rows: u64,
    pub matched: u64,
    pub missing: u64,
    pub extra: u64,
    pub changed: u64,
    pub duplicates: u64,
}

impl Counts {
    pub const NAMES: [&str; 7] =
        ["realtime_rows", "offline_rows", "matched", "missing", "extra", "changed", "duplicates"];

    pub fn all(self) -> [u64; 7] {
        [
            self.realtime_rows,
            self.offline_rows,
            self.matched,
            self.missing,
            self.extra,
            self.changed,
            self.duplicates,
        ]
    }

    pub fn differences(self) -> u64 {
        self.missing + self.extra + self.changed + self.duplicates
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Counts>>(counts: I) -> Counts {
        let totals = counts
            .map(Counts::all)
            .fold([0; 7], |totals, counts| std::array::from_fn(|i| totals[i] + counts[i]));
        let [realtime_rows, offline_rows, matched, missing, extra, changed, duplicates] = totals;
        Counts { realtime_rows, offline_rows, matched, missing, extra, changed, duplicates }
    }
}

#[derive(Serialize)]
pub struct Hour {
    pub hour: String,
    pub start_ms: Millis,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Serialize)]
pub struct ColumnChanges {
    pub column: String,
    pub changed: u64,
    pub likely_cause: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Sum {
    pub column: String,
    pub realtime: Json,
    pub offline: Json,
    pub difference: Json,
}

impl Sum {
    pub fn new(column: &str, realtime: &Decimal, offline: &Decimal) -> Sum {
        let json = |number: &Decimal| number.to_plain_string().parse().unwrap_or_default();
        Sum {
            column: column.to_owned(),
            realtime: json(realtime),
            offline: json(offline),
            difference: json(&(realtime - offline)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    Changed,
    Missing,
    Extra,
    Duplicate,
}

#[derive(Serialize)]
pub struct Sample {
    pub kind: Finding,
    pub key: Map<String, Json>,
    /// The columns that differ.
    pub columns: Vec<String>,
    pub realtime: Option<Map<String, Json>>,
    pub offline: Option<Map<String, Json>>,
}

pub fn json(value: Value) -> Json {
    let mut text = Vec::new();
    value.write_json(&mut text);
    serde_json::from_slice(&text).unwrap_or_else(|_| value.text().unwrap_or_default().into())
}

/// A titled table of the report, for the text and the page to lay out each in its own way.
pub struct Section {
    pub title: &'static str,
    pub header: Vec<&'static str>,
    /// How many columns at the start are text. Numbers follow them, unless all are text.
    pub text_columns: usize,
    pub rows: Vec<Vec<String>>,
}

impl Report {
    pub fn conclude(&mut self, allow_empty: bool, doubt: Option<&'static str>, stats: &mut Stats) {
        let is_empty = self.counts.realtime_rows + self.counts.offline_rows == 0;
        self.is_match = self.counts.differences() == 0 && (allow_empty || !is_empty);
        if is_empty && !allow_empty {
            self.note = Some(
                "both sides are empty, so nothing was compared; check the window, --time and --tz, or pass --allow-empty",
            );
        } else if stats.rejected > 0 {
            self.note = Some("some records were rejected, and are in none of these counts");
        } else if doubt.is_some() && self.counts.missing.min(self.counts.extra) > 0 {
            self.note = doubt;
        } else if self.compared_columns.is_empty() && !is_empty {
            self.note = Some("only the key is on both sides, so no value was compared");
        }
        if let Some(note) = self.note {
            rtdw::notice::warn(note);
        }
        for (name, count) in Counts::NAMES.into_iter().zip(self.counts.all()) {
            stats.set(name, count);
        }
    }

    pub fn verdict(&self) -> &'static str {
        match (self.is_match, self.counts.differences()) {
            (true, _) => "The sides match",
            (false, 0) => "Both sides are empty",
            (false, _) => "The sides differ",
        }
    }

    /// What was compared, as labels and values.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let window = [
            self.from.as_ref().map(|time| format!("from {time}")),
            self.until.as_ref().map(|time| format!("until {time}")),
        ];
        let facts = [
            ("Real-time", self.realtime.clone()),
            ("Offline", self.offline.clone()),
            ("Window", window.into_iter().flatten().collect::<Vec<_>>().join(" ")),
            (
                "Key",
                if self.key.is_empty() {
                    "none: whole rows are compared".to_owned()
                } else {
                    self.key.join(", ")
                },
            ),
            ("Only real-time has", self.only_realtime.join(", ")),
            ("Only offline has", self.only_offline.join(", ")),
            ("Note", self.note.unwrap_or_default().to_owned()),
        ];
        facts.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    /// The tables that have something to show. Only the hours with differences are listed.
    pub fn sections(&self) -> Vec<Section> {
        const COUNTS: [&str; 7] =
            ["real-time", "offline", "matched", "missing", "extra", "changed", "duplicates"];
        let hours = self.hours.iter().filter(|hour| hour.counts.differences() > 0);
        let hours =
            hours.map(|hour| [hour.hour.clone()].into_iter().chain(hour.counts.all().map(grouped)).collect());
        let columns = self.columns.iter().map(|column| {
            vec![
                column.column.clone(),
                column.likely_cause.unwrap_or_default().to_owned(),
                grouped(column.changed),
            ]
        });
        let sums = self.sums.iter().map(|sum| {
            vec![
                sum.column.clone(),
                sum.realtime.to_string(),
                sum.offline.to_string(),
                sum.difference.to_string(),
            ]
        });
        let section = |title, header: &[&'static str], text_columns, rows| Section {
            title,
            header: header.to_vec(),
            text_columns,
            rows,
        };
        let sections = [
            section("Rows", &COUNTS, 0, vec![self.counts.all().map(grouped).to_vec()]),
            section("Hours with differences", &[&["hour"][..], &COUNTS].concat(), 1, hours.collect()),
            section("Changed columns", &["column", "likely cause", "rows"], 2, columns.collect()),
            section("Sums", &["column", "real-time", "offline", "difference"], 1, sums.collect()),
            section(
                "Samples",
                &["finding", "key", "column", "real-time", "offline"],
                5,
                self.samples.iter().flat_map(Sample::rows).collect(),
            ),
        ];
        sections.into_iter().filter(|section| !section.rows.is_empty()).collect()
    }
}

impl Sample {
    fn rows(&self) -> Vec<Vec<String>> {
        let finding = ["changed", "missing", "extra", "duplicate"][self.kind as usize];
        let key = self.key.values().map(Json::to_string).collect::<Vec<_>>().join(", ");
        let row = |column: &str, show: &dyn Fn(&Map<String, Json>) -> String| {
            let [realtime, offline] =
                [&self.realtime, &self.offline].map(|side| side.as_ref().map_or("(no row)".to_owned(), show));
            let [realtime, offline] = [realtime, offline].map(|shown| {
                if self.kind == Finding::Duplicate && shown == "(no row)" { String::new() } else { shown }
            });
            vec![finding.to_owned(), key.clone(), column.to_owned(), realtime, offline]
        };
        if self.columns.is_empty() {
            return vec![row("", &|fields| Json::Object(fields.clone()).to_string())];
        }
        self.columns
            .iter()
            .map(|column| row(column, &|fields| fields.get(column).unwrap_or(&Json::Null).to_string()))
            .collect()
    }
}
