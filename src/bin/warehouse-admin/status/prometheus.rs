//! The status in Prometheus's text format. What is not known is left out.

use super::{Input, Job, Status};

const PROBLEMS: &str = "rtdw_unreadable_stores";

type Gauge<T> = (&'static str, &'static str, fn(&T) -> Option<u64>);

const OF_JOBS: [Gauge<Job>; 12] = [
    ("last_success_timestamp_seconds", "When it last made progress; 0 if never.", |job| {
        Some(seconds(job.last_success_ms))
    }),
    ("last_error_timestamp_seconds", "When it last failed; 0 if never.", |job| {
        Some(seconds(job.last_error_ms))
    }),
    ("failing", "1 if it has failed since its last success.", |job| Some((job.state == "failing").into())),
    ("lag_seconds", "How long ago it last had read all its input.", |job| job.lag_seconds),
    ("unread_bytes", "What it has yet to read of files, streams and binlogs.", |job| {
        job.unread(|input| input.unread_bytes)
    }),
    ("unread_messages", "What it has yet to read of topics.", |job| {
        job.unread(|input| input.unread_messages)
    }),
    ("rows_per_second", "How fast it last read.", |job| job.rows_per_second),
    ("run_seconds", "How long its last good run took, or a follower has run, rounded up.", |job| {
        Some(job.run_seconds?.ceil() as u64)
    }),
    ("watermark_timestamp_seconds", "The least of a view's watermarks.", |job| {
        Some(seconds(Some(job.watermark_ms?.max(0))))
    }),
    ("late_rows", "The rows that came behind a watermark, over all its runs.", |job| Some(job.late_rows)),
    ("rejected_rows", "The records that it has set aside, over all its runs.", |job| Some(job.rejected_rows)),
    ("bytes", "What its folder takes on disk.", |job| job.bytes),
];

fn seconds(time: Option<i64>) -> u64 {
    time.unwrap_or(0).unsigned_abs() / 1000
}

pub fn render(status: &Status) -> String {
    let mut inputs: Vec<_> =
        status.jobs.iter().flat_map(|job| job.inputs.iter().map(move |input| (job, input))).collect();
    let of_input = |(job, input): &(&Job, &Input)| {
        format!(
            "{},{}",
            label("name", &job.name),
            label("input", input.table.as_ref().unwrap_or(&input.address))
        )
    };
    inputs.dedup_by_key(|input| of_input(input));
    let of_inputs: [Gauge<(&Job, &Input)>; 2] = [
        ("unread_bytes", "What a job has yet to read of files, a stream or a binlog.", |(_, input)| {
            input.unread_bytes
        }),
        ("unread_messages", "What a job has yet to read of a topic.", |(_, input)| input.unread_messages),
    ];
    [
        family("job", &status.jobs, |job| label("name", &job.name), &OF_JOBS),
        family(
            "job",
            &status.slowest,
            |slowest| label("name", &slowest.job),
            &[("slowest", "1 if it holds its chain back most.", |_| Some(1))],
        ),
        family("input", &inputs, of_input, &of_inputs),
        family(
            "stream",
            &status.streams,
            |stream| label("name", &stream.name),
            &[
                ("rows", "The records that it holds.", |stream| Some(stream.rows)),
                ("bytes", "Their size.", |stream| Some(stream.bytes)),
            ],
        ),
        family(
            "table",
            &status.tables,
            |table| label("name", &table.name),
            &[
                ("rows", "The rows in force.", |table| table.rows),
                ("bytes", "The size of its file.", |table| Some(table.bytes)),
            ],
        ),
        format!(
            "# HELP {PROBLEMS} The jobs, streams and tables that cannot be read.\n# TYPE {PROBLEMS} gauge\n{PROBLEMS} {}\n",
            status.problems.len()
        ),
    ]
    .concat()
}

/// A job's is `name`, since Prometheus sets one called `job` itself.
fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn family<T>(kind: &str, things: &[T], labels: impl Fn(&T) -> String, gauges: &[Gauge<T>]) -> String {
    let mut text = String::new();
    for (gauge, help, value) in gauges {
        let metric = format!("rtdw_{kind}_{gauge}");
        text += &format!("# HELP {metric} {help}\n# TYPE {metric} gauge\n");
        for (thing, value) in things.iter().filter_map(|thing| Some((thing, value(thing)?))) {
            text += &format!("{metric}{{{}}} {value}\n", labels(thing));
        }
    }
    text
}
