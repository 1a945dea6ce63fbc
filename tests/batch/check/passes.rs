//! The first pass goes by each side's first rows, and the second reads files again. Neither may change a finding.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{CHECK, findings, report, sides};
use crate::support::Dir;

/// More rows than the first pass looks at for its guess.
fn rows(row: impl Fn(usize) -> String) -> String {
    (0..2000).map(|id| row(id) + "\n").collect()
}

#[test]
fn a_spelling_that_only_later_rows_have_still_matches() {
    let dir = Dir::new();
    let realtime = rows(|id| format!(r#"{{"id":{id},"price":1.50,"at":"2026-01-01 10:00:00"}}"#));
    let offline = rows(|id| match id {
        1500 => format!("{id},1.5,2026-01-01T10:00:00Z"),
        1600 => format!("{id},1.51,2026-01-01 10:00:00"),
        _ => format!("{id},1.50,2026-01-01 10:00:00"),
    });
    let line = sides(&dir, &realtime, &format!("id,price,at\n{offline}"));
    assert_eq!(findings(&report(&dir, &format!("{line} --key id"))), [1999, 0, 0, 1, 0]);
    assert_eq!(findings(&report(&dir, &line)), [1999, 1, 1, 0, 0]);
}

#[test]
fn a_column_that_one_side_gains_late_is_compared_in_every_row() {
    let dir = Dir::new();
    let realtime =
        rows(
            |id| if id < 1990 { format!(r#"{{"id":{id}}}"#) } else { format!(r#"{{"id":{id},"tag":"a"}}"#) },
        );
    let offline = format!("id,tag\n{}", rows(|id| format!("{id},a")));
    let line = sides(&dir, &realtime, &offline);
    assert_eq!(findings(&report(&dir, &format!("{line} --key id"))), [10, 0, 0, 1990, 0]);
}

#[test]
fn a_side_that_can_be_read_only_once_gives_the_same_report() {
    let dir = Dir::new();
    let realtime = rows(|id| format!(r#"{{"id":{id},"n":{}}}"#, id % 100));
    let line =
        sides(&dir, &realtime, &format!("id,n\n{}", rows(|id| format!("{},{}", id + 1, (id + 1) % 99))));
    let of_files = report(&dir, &format!("{line} --key id"));
    assert_eq!(findings(&of_files), [98, 1, 1, 1901, 0]);
    let piped = format!("{CHECK} --realtime - --offline offline.csv --key id --json");
    let of_pipe = dir.command(&piped).stdin(&realtime).run().exits(1).records().remove(0);
    assert_eq!((findings(&of_pipe), &of_pipe["samples"]), (findings(&of_files), &of_files["samples"]));
}

#[test]
fn a_file_that_grows_between_the_passes_is_judged_as_of_one_moment() {
    let dir = Dir::new();
    let realtime = rows(|id| format!(r#"{{"id":{id},"n":1}}"#));
    let line = sides(&dir, &realtime, &format!("id,n\n{}", rows(|id| format!("{id},{}", 1 + id / 1999))));
    let is_checked = AtomicBool::new(false);
    let found = std::thread::scope(|scope| {
        scope.spawn(|| {
            for id in (2000..100_000).take_while(|_| !is_checked.load(Relaxed)) {
                dir.append("realtime.jsonl", format!("{{\"id\":{id},\"n\":1}}\n"));
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        let found = report(&dir, &format!("{line} --key id"));
        is_checked.store(true, Relaxed);
        found
    });
    let added = found["realtime_rows"].as_u64().unwrap() - 2000;
    assert_eq!(findings(&found), [1999, 0, added, 1, 0]);
}

#[test]
fn without_a_key_each_copy_adds_its_own_value_to_a_sum() {
    let dir = Dir::new();
    let copies = |amounts: &[u32]| {
        amounts.iter().map(|amount| format!("{{\"u\":\"a\",\"amount\":{amount}}}\n")).collect::<String>()
    };
    for (offline, total) in [(&[1, 10, 100][..], 111), (&[1, 10], 11)] {
        let line = sides(&dir, &copies(&[1, 10, 100]), &copies(offline));
        let sums = &report(&dir, &format!("{line} --ignore amount --sum amount"))["sums"][0];
        assert_eq!([&sums["realtime"], &sums["offline"]], [111, total]);
    }
}

#[test]
fn without_a_key_declared_text_is_compared_by_its_letters_in_both_passes() {
    let dir = Dir::new();
    let line = sides(&dir, "{\"u\":1,\"f\":true}\n{\"u\":1,\"f\":true}\n", "u,f\n1,true\n");
    assert_eq!(findings(&report(&dir, &format!("{line}?types=f:string"))), [1, 0, 1, 0, 0]);
}
