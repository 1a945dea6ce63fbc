//! Each job's lag and throughput, with the jobs that need a look on top.

use std::cmp::Reverse;

use indicatif::HumanBytes;
use rtdw::format::html::{self, escape};
use rtdw::job::grouped;
use rtdw::record::time::{HOUR, Millis, Zone};

use crate::status::text::{self, or_dash};
use crate::status::{Job, Status};

// The alert rules in scripts/prometheus have the same two limits.
const MAX_LAG_SECONDS: u64 = 15 * 60;
/// Even a nightly job succeeds more often.
const MAX_AGE: Millis = 26 * HOUR;

/// Lag alone does not tell: a job whose backlog is not known, such as a nightly one, lags ever since its last run.
pub fn is_behind(job: &Job) -> bool {
    job.backlog() > 0 && job.lag_seconds.is_some_and(|lag| lag > MAX_LAG_SECONDS)
}

pub fn has_stopped(job: &Job, now: Millis) -> bool {
    job.last_success_ms.is_some_and(|then| now - then > MAX_AGE)
}

pub fn lag_text(job: &Job) -> Option<String> {
    job.lag_seconds.map(|seconds| text::span(seconds as Millis * 1000))
}

/// The job's state, for its colour.
pub fn class_of(job: &Job, now: Millis) -> &'static str {
    match job.state {
        "ok" if is_behind(job) => "behind",
        "ok" if has_stopped(job, now) => "stopped",
        state => state,
    }
}

pub fn section(status: &Status, zone: &Zone) -> String {
    let now = status.now_ms;
    let mut jobs: Vec<_> = status.jobs.iter().collect();
    jobs.sort_by_key(|job| (job.state != "failing", class_of(job, now) == "ok", Reverse(job.lag_seconds)));
    // A lag of seconds is not to fill its bar just because no other is longer.
    let most_lag = jobs.iter().filter_map(|job| job.lag_seconds).fold(MAX_LAG_SECONDS, u64::max);
    let most_rate = jobs.iter().filter_map(|job| job.rows_per_second).fold(1, u64::max);

    let mut page = String::new();
    for slowest in &status.slowest {
        page += &format!(
            "<p>Of a chain of {} jobs, the slowest is <b>{}</b>: {}.</p>\n",
            slowest.chain.len(),
            escape(&slowest.job),
            escape(&slowest.reason)
        );
    }
    page += "<div class=\"scroll\"><table class=\"pace\">\n<tr><th>job</th><th>state</th>";
    for title in ["lag", "rows/s", "unread", "run time", "last success"] {
        page += &format!("<th class=\"number\">{title}</th>");
    }
    page += "</tr>\n";
    for job in &jobs {
        let class = class_of(job, now);
        page +=
            &format!("<tr class=\"{class}\"><td>{}</td><td class=\"state\">{class}</td>", escape(&job.name));
        page += &bar(lag_text(job), job.lag_seconds, most_lag);
        page += &bar(job.rows_per_second.map(grouped), job.rows_per_second, most_rate);
        page += &number(job.unread_text());
        page += &number(job.run_seconds.map(text::seconds));
        page += &number(job.last_success_ms.map(|then| format!("{} ago", text::span(now - then))));
        page += "</tr>\n";
    }
    page + "</table></div>\n" + &details(&jobs, zone)
}

fn number(text: Option<String>) -> String {
    format!("<td class=\"number\">{}</td>", or_dash(text))
}

fn bar(text: Option<String>, value: Option<u64>, most: u64) -> String {
    let percent = 100.0 * value.unwrap_or(0) as f64 / most as f64;
    format!("<td class=\"number bar\" style=\"background-size:{percent:.0}% 3px\">{}</td>", or_dash(text))
}

fn details(jobs: &[&Job], zone: &Zone) -> String {
    let mut rows = Vec::new();
    for job in jobs {
        rows.push(vec![
            job.name.clone(),
            job.tool.clone(),
            or_dash(Some(job.positions().join("\n"))),
            or_dash(job.watermark_ms.map(|time| zone.show(time))),
            grouped(job.late_rows),
            grouped(job.rejected_rows),
            or_dash(job.bytes.map(|bytes| HumanBytes(bytes).to_string())),
        ]);
    }
    let table = html::table(&["job", "tool", "position", "watermark", "late", "rejected", "size"], &rows, 4);
    format!("<details><summary>Positions, watermarks, late and rejected rows</summary>\n{table}</details>\n")
}
