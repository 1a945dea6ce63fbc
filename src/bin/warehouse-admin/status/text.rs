//! The status for people: as tables in a terminal, in words that the report uses too.

use anyhow::Result;
use indicatif::HumanBytes;
use rtdw::io::Address;
use rtdw::job::{self, Plan, grouped};
use rtdw::record::time::{DAY, HOUR, Millis};

use super::chains::Slowest;
use super::{Input, Job, Status};

const JOB_HEADER: [&str; 6] = ["job", "state", "position", "unread", "lag", "last success"];

const PACE_HEADER: [&str; 7] = ["job", "rows/s", "run time", "watermark", "late", "rejected", "size"];

/// `45 s`, `12 min`, `3 h` or `2 d`.
pub fn span(millis: Millis) -> String {
    let units = [(DAY, "d"), (HOUR, "h"), (60_000, "min")];
    let (length, unit) = units.into_iter().find(|(length, _)| millis >= 2 * length).unwrap_or((1000, "s"));
    format!("{} {unit}", millis.max(0) / length)
}

/// The same, with hundredths for a short one.
pub fn seconds(seconds: f64) -> String {
    if seconds < 10.0 { format!("{seconds:.2} s") } else { span((seconds * 1000.0) as Millis) }
}

pub fn or_dash(text: Option<String>) -> String {
    text.filter(|text| !text.is_empty()).unwrap_or_else(|| "-".to_owned())
}

impl Job {
    pub fn unread_text(&self) -> Option<String> {
        let unread = [
            self.unread(|input| input.unread_bytes).map(|bytes| HumanBytes(bytes).to_string()),
            self.unread(|input| input.unread_messages).map(|count| format!("{} messages", grouped(count))),
        ];
        unread.into_iter().flatten().reduce(|a, b| format!("{a}, {b}"))
    }

    fn pace_cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            or_dash(self.rows_per_second.map(grouped)),
            or_dash(self.run_seconds.map(seconds)),
            or_dash(self.watermark.clone()),
            grouped(self.late_rows),
            grouped(self.rejected_rows),
            or_dash(self.bytes.map(|bytes| HumanBytes(bytes).to_string())),
        ]
    }

    pub fn positions(&self) -> Vec<String> {
        let named = |input: &Input| Some(format!("{} at {}", input.address, input.position.as_ref()?));
        self.inputs.iter().filter_map(named).collect()
    }

    fn cells(&self, now: Millis) -> Vec<String> {
        vec![
            self.name.clone(),
            self.state.to_owned(),
            or_dash(Some(self.positions().join("; "))),
            or_dash(self.unread_text()),
            or_dash(self.lag_seconds.map(|seconds| span(seconds as Millis * 1000))),
            or_dash(self.last_success_ms.map(|then| format!("{} ago", span(now - then)))),
        ]
    }

    /// Its last error, and why an input could not be looked at.
    fn troubles(&self, now: Millis) -> Vec<String> {
        let last = self.last_error.iter().zip(self.last_error_ms);
        let last =
            last.map(|(error, then)| format!("{} last failed {} ago: {error}", self.name, span(now - then)));
        let of_input = |input: &Input| {
            let error = input.error.as_ref()?;
            let what = if input.has_position { "has a backlog that is not known" } else { "cannot read on" };
            Some(format!("{} {what}: {error}", self.name))
        };
        last.chain(self.inputs.iter().filter_map(of_input)).collect()
    }
}

impl Status {
    /// A sentence for each chain.
    fn slowest_lines(&self) -> impl Iterator<Item = String> {
        let line = |slowest: &Slowest| {
            format!("Of {}, the slowest is {}: {}.", slowest.chain.join(", "), slowest.job, slowest.reason)
        };
        self.slowest.iter().map(line)
    }
}

pub fn print(status: &Status, plan: &Plan) -> Result<()> {
    let now = status.now_ms;
    print_table(&JOB_HEADER, status.jobs.iter().map(|job| job.cells(now)).collect(), plan)?;
    print_table(&PACE_HEADER, status.jobs.iter().map(Job::pace_cells).collect(), plan)?;
    let age = |then: Option<Millis>| or_dash(then.map(|then| format!("{} ago", span(now - then))));
    let size = |bytes| HumanBytes(bytes).to_string();
    let streams = status.streams.iter().map(|stream| {
        let name = stream.name.clone();
        let rows = stream.rows.to_string();
        vec![name, rows, size(stream.bytes), age(stream.oldest_ms), age(stream.newest_ms)]
    });
    print_table(&["stream", "rows", "size", "oldest", "newest"], streams.collect(), plan)?;
    let tables = status.tables.iter().map(|table| {
        vec![table.name.clone(), or_dash(table.rows.map(|rows| rows.to_string())), size(table.bytes)]
    });
    print_table(&["table", "rows", "size"], tables.collect(), plan)?;
    let troubles = status.jobs.iter().flat_map(|job| job.troubles(now));
    status.slowest_lines().chain(troubles).try_for_each(|line| crate::print(line + "\n"))
}

fn print_table(header: &[&str], rows: Vec<Vec<String>>, plan: &Plan) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut job = job::Job::open(plan.clone(), vec![Address::parse("-?format=table")?.into()])?;
    job.write(0, |out| {
        rows.iter().try_for_each(|cells| {
            out.push(|row| {
                for (name, cell) in header.iter().zip(cells) {
                    row.text(name, cell);
                }
                Ok(())
            })
        })
    })?;
    job.commit(|_| Ok(()))?;
    crate::print("\n")
}
