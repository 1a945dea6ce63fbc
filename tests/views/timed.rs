//! Windows, patterns and joins by time give what nested loops give, however rows fall into refreshes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{replayed, sorted};
use crate::support::samples::{lines, pick};
use crate::support::{DRIVER_POINTS, Dir, Kills, for_seeds};

/// A key, and a second of 1970.
type Event = (i64, i64);
type Recompute = fn(&[Event], &[Event]) -> Vec<Value>;

/// Its row closes every window, and is left out of results.
const END: i64 = 3000;
const SUMMARY: &str = "SELECT k, MIN(s) lo, MAX(s) hi, COUNT(*) n, COUNT(DISTINCT s) d FROM TABLE";

const VIEWS: [(&str, Recompute); 14] = [
    ("(TUMBLE(TABLE a, DESCRIPTOR(ts), INTERVAL '10' SECOND))", |a, _| windows(a, |s| vec![s / 10])),
    ("(HOP(TABLE a, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '15' SECOND))", |a, _| {
        windows(a, |s| (s / 5 - 2..=s / 5).collect())
    }),
    ("(HOP(TABLE a, DESCRIPTOR(ts), INTERVAL '4' SECOND, INTERVAL '6' SECOND))", |a, _| {
        windows(a, |s| ((s - 6) / 4 + 1..=s / 4).collect())
    }),
    (
        "CREATE VIEW w AS SELECT k, window_end e, COUNT(*) n
         FROM TABLE(HOP(TABLE a, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '10' SECOND)) GROUP BY k, window_start, window_end;
         SELECT k, n FROM w JOIN (SELECT e, MAX(n) most FROM w GROUP BY e) m ON w.e = m.e AND n = most",
        |a, _| {
            let count = |k, start| a.iter().filter(|x| x.0 == k && (start..start + 10).contains(&x.1)).count();
            let hottest = |start| {
                let counts = [0, 1, 2].map(|k| count(k, start));
                let is_most = move |k: &usize| counts[*k] > 0 && counts.iter().all(|n| *n <= counts[*k]);
                (0..3).filter(is_most).map(move |k| json!({"k": k, "n": counts[k]}))
            };
            (0..END).step_by(5).flat_map(hottest).collect()
        },
    ),
    ("(CUMULATE(TABLE a, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '20' SECOND))", |a, _| {
        windows(a, |s| (s / 5..s / 20 * 4 + 4).collect())
    }),
    ("(SESSION(TABLE a PARTITION BY k, DESCRIPTOR(ts), INTERVAL '4' SECOND))", |a, _| {
        let mut a = a.to_vec();
        a.sort_unstable();
        a.chunk_by(|x, y| x.0 == y.0 && y.1 - x.1 <= 4).map(summary).collect()
    }),
    (
        "SELECT a.s x, b.s y FROM a JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts - INTERVAL '2' SECOND AND a.ts + INTERVAL '3' SECOND",
        |a, b| a.iter().flat_map(|x| near(x, b).map(|y| json!({"x": x.1, "y": y}))).collect(),
    ),
    (
        "SELECT a.s x, b.s y FROM a LEFT JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts - INTERVAL '2' SECOND AND a.ts + INTERVAL '3' SECOND",
        |a, b| {
            let padded = |x| near(x, b).map(Some).chain(near(x, b).next().is_none().then_some(None));
            a.iter().flat_map(|x| padded(x).map(|y| json!({"x": x.1, "y": y}))).collect()
        },
    ),
    (
        "CREATE VIEW v AS SELECT k, s, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) n FROM b) WHERE n = 1;
         SELECT a.s x, v.s y FROM a LEFT JOIN v FOR SYSTEM_TIME AS OF a.ts ON a.k = v.k",
        |a, b| {
            let version = |x: &Event| b.iter().filter(|y| y.0 == x.0 && y.1 <= x.1).map(|y| y.1).max();
            a.iter().map(|x| json!({"x": x.1, "y": version(x)})).collect()
        },
    ),
    (
        "SET 'table.exec.emit.early-fire.enabled' = 'true'; SET 'table.exec.emit.early-fire.delay' = '1 s';
         SELECT k, MIN(s) lo, MAX(s) hi, COUNT(*) n, COUNT(DISTINCT s) d FROM a WHERE k < 9
         GROUP BY k, TUMBLE(ts, INTERVAL '10' SECOND)",
        |a, _| windows(a, |s| vec![s / 10]),
    ),
    (
        "SELECT s x, COUNT(*) OVER w n, MIN(s) OVER w lo FROM a
         WINDOW w AS (PARTITION BY k ORDER BY ts RANGE BETWEEN INTERVAL '5' SECOND PRECEDING AND CURRENT ROW)",
        |a, _| {
            let frame = |x: Event| a.iter().filter(move |y| y.0 == x.0 && (x.1 - 5..=x.1).contains(&y.1)).map(|y| y.1);
            a.iter().map(|&x| json!({"x": x.1, "n": frame(x).count(), "lo": frame(x).min()})).collect()
        },
    ),
    (
        "SELECT s x, SUM(s) OVER (PARTITION BY k ORDER BY ts ROWS 2 PRECEDING) total,
           LAG(s) OVER (PARTITION BY k ORDER BY ts) y FROM a",
        |a, _| {
            let row = |seconds: &[i64], at: usize| {
                let total: i64 = seconds[at.saturating_sub(2)..=at].iter().sum();
                json!({"x": seconds[at], "total": total, "y": seconds[..at].last()})
            };
            by_key(a).flat_map(|seconds| Vec::from_iter((0..seconds.len()).map(|at| row(&seconds, at)))).collect()
        },
    ),
    (
        "SELECT x, y, n FROM a MATCH_RECOGNIZE (
           PARTITION BY k ORDER BY ts MEASURES FIRST(e.s) AS x, o.s AS y, COUNT(e.s) AS n AFTER MATCH SKIP TO NEXT ROW
           PATTERN (e+ o) WITHIN INTERVAL '8' SECOND DEFINE e AS MOD(e.s, 2) = 0, o AS MOD(o.s, 2) = 1)",
        |a, _| {
            let found = |seconds: &[i64]| {
                let n = seconds.iter().position(|s| s % 2 == 1).filter(|&n| n > 0 && seconds[n] - seconds[0] < 8)?;
                Some(json!({"x": seconds[0], "y": seconds[n], "n": n}))
            };
            by_key(a).flat_map(|seconds| Vec::from_iter((0..seconds.len()).filter_map(|at| found(&seconds[at..])))).collect()
        },
    ),
    ("SELECT s x, k FROM a ORDER BY ts, k", |a, _| a.iter().map(|x| json!({"x": x.1, "k": x.0})).collect()),
];

/// Each key's seconds, in order.
fn by_key(events: &[Event]) -> impl Iterator<Item = Vec<i64>> {
    (0..3).map(|k| {
        let mut seconds: Vec<_> = events.iter().filter(|event| event.0 == k).map(|event| event.1).collect();
        seconds.sort_unstable();
        seconds
    })
}

fn near(x: &Event, b: &[Event]) -> impl Iterator<Item = i64> {
    b.iter().filter(|y| y.0 == x.0 && (-2..=3).contains(&(y.1 - x.1))).map(|y| y.1)
}

fn summary(events: &[Event]) -> Value {
    let seconds: BTreeSet<_> = events.iter().map(|event| event.1).collect();
    json!({"k": events[0].0, "lo": seconds.first(), "hi": seconds.last(), "n": events.len(), "d": seconds.len()})
}

fn windows(events: &[Event], windows_of: fn(i64) -> Vec<i64>) -> Vec<Value> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &(k, s) in events {
        for window in windows_of(s) {
            groups.entry((k, window)).or_default().push((k, s));
        }
    }
    groups.values().map(|events| summary(events)).collect()
}

#[test]
fn rows_within_the_watermarks_delay_all_count() {
    let mut kills = Kills::default();
    let table = |name| {
        format!(
            "CREATE TABLE {name} (k INT, s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts - INTERVAL '6' SECOND)
             WITH ('connector' = 'filesystem', 'path' = '{name}.jsonl', 'format' = 'json');"
        )
    };
    let line = "view-refresh job.sql --job view --to stream:out";
    for_seeds(2, |rng| {
        for (query, recompute) in VIEWS {
            let dir = Dir::new();
            let mut tables = [Vec::new(), Vec::new()];
            let grouped = format!("{SUMMARY}{query} GROUP BY k, window_start, window_end");
            let query = if query.starts_with('(') { &grouped } else { query };
            dir.write("job.sql", format!("{}\n{}\n{query};", table("a"), table("b")));
            for refresh in 0..6 {
                for (name, events) in ["a.jsonl", "b.jsonl"].iter().zip(&mut tables) {
                    let start = events.len();
                    events.extend(
                        (start..start + rng.usize(1..12))
                            .map(|at| (rng.i64(0..3), 100 + at as i64 + rng.i64(0..6))),
                    );
                    // Of two versions at one time, either may count.
                    if query.contains("SYSTEM_TIME") && *name == "b.jsonl" {
                        for (at, event) in events.iter_mut().enumerate().skip(start) {
                            event.1 = 100 + at as i64;
                        }
                    }
                    let end = (refresh == 5).then_some((9, END));
                    let new = events[start..].iter().chain(&end).map(|(k, s)| json!({"k": k, "s": s}));
                    dir.append(name, lines(&new.collect::<Vec<_>>()));
                }
                if rng.bool() {
                    kills.attempt(dir.command(line), pick(&DRIVER_POINTS, rng));
                }
                // A temporal join's first few rows may well match nothing, which it rightly mentions.
                let ran = dir.run(line);
                assert!(ran.stderr.lines().all(|warning| warning.contains("found a match in b")), "{ran}");
            }
            let mut changes = dir.run("stream-copy stream:out").records();
            changes.retain(|change| change["x"] != END);
            if query.ends_with("ORDER BY ts, k") {
                assert!(changes.is_sorted_by_key(|change| (change["x"].as_i64(), change["k"].as_i64())));
            }
            assert_eq!(replayed(changes), sorted(recompute(&tables[0], &tables[1])), "{query}");
        }
    });
}

/// An aggregate that looks at `window_end` keeps windows from sharing slices.
#[test]
fn late_rows_fare_the_same_in_slices_as_in_whole_windows() {
    for_seeds(3, |rng| {
        let dir = Dir::new();
        for (name, count) in [("sliced", "COUNT(*)"), ("whole", "COUNT(window_end)")] {
            let script = format!(
                "CREATE TABLE a (k INT, s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts - INTERVAL '2' SECOND)
                 WITH ('connector' = 'filesystem', 'path' = 'a.jsonl', 'format' = 'json');
                 SELECT k, window_start, {count} n, AVG(s) mean, MAX(s) hi, COUNT(DISTINCT s) d
                 FROM TABLE(HOP(TABLE a, DESCRIPTOR(ts), INTERVAL '3' SECOND, INTERVAL '12' SECOND))
                 GROUP BY k, window_start, window_end"
            );
            dir.write(&format!("{name}.sql"), script);
        }
        for refresh in 0..4 {
            let event =
                |at: i64| json!({"k": rng.i64(0..3), "s": 100 + 20 * refresh + at / 2 - rng.i64(0..20)});
            dir.append("a.jsonl", lines(&(0..40).map(event).collect::<Vec<_>>()));
            let [sliced, whole] = ["sliced", "whole"].map(|name| {
                dir.run(&format!(
                    "view-refresh {name}.sql --job {name} --to stream:{name} --stats stats.json"
                ));
                let rows = dir.run(&format!("stream-copy stream:{name}")).records();
                (dir.json("stats.json")["late"].clone(), sorted(rows))
            });
            assert!(whole.0 != 0 && !whole.1.is_empty());
            assert_eq!(sliced, whole);
        }
    });
}
