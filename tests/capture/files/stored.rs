//! Jobs that the first release left after `binlog.000001` carry on with `binlog.000002` alone.

use super::{recorded, with_files};
use crate::capture::row;
use crate::support::Dir;

const STREAMS: &str = "binlog-to-kafka binlog.000002 --to 'stream:{table}?keep=36500d'";

fn with_second_file(fixture: &str) -> Dir {
    let dir = Dir::from_fixture(fixture);
    dir.write("binlog.000002", recorded("mysql", 2));
    dir
}

#[track_caller]
fn assert_streams_are_whole(dir: &Dir) {
    let both = with_files("mysql");
    for table in ["items", "orders", "visits"] {
        assert_eq!(
            dir.run(&format!("stream-copy stream:{table}")).stdout,
            both.run(&format!("binlog-to-kafka . --tables shop.{table}")).stdout
        );
    }
}

#[test]
fn a_job_with_definitions_and_a_prepared_transaction_carries_on() {
    let dir = with_second_file("capture/format-1.tar.gz");
    assert_eq!(dir.run(&format!("{STREAMS} --job j")).stderr, "");
    assert_streams_are_whole(&dir);
}

#[test]
fn a_commit_that_was_not_yet_published_is_kept() {
    let dir = with_second_file("format-1/capture-files.tar.gz");
    assert_eq!(dir.run(&format!("{STREAMS} --job log")).stderr, "");
    assert_streams_are_whole(&dir);

    dir.run(
        "binlog-to-kafka binlog.000002 --job mirror --tables shop.orders,shop.items --to 'table:{table}'",
    );
    let orders = dir.run("table-query table:orders").records();
    let mut orders: Vec<_> = orders.iter().map(|order| row(order).to_string()).collect();
    orders.sort();
    assert_eq!(
        orders,
        [
            r#"{"id":18446744073709551615,"coupon":"SALE","item_id":1,"amount":10.50}"#,
            r#"{"id":3,"coupon":"SALE","item_id":1,"amount":3.50}"#,
            r#"{"id":4,"coupon":"SALE","item_id":1,"amount":1.00}"#,
            r#"{"id":7,"coupon":"XA","item_id":1,"amount":2.00}"#,
        ]
    );
    assert_eq!(dir.run("table-query table:items --count").stdout, "2\n");
}

#[test]
fn definitions_of_a_later_format_are_refused() {
    let dir = with_files("mysql");
    dir.run("binlog-to-kafka binlog.000001 --job j");
    for entry in std::fs::read_dir(dir.path("warehouse/jobs/j/binlog")).unwrap() {
        let path = entry.unwrap().path();
        if let Some(rest) = std::fs::read(&path).unwrap().strip_prefix(br#"{"version":3"#) {
            std::fs::write(path, [br#"{"version":4"#, rest].concat()).unwrap();
        }
    }
    dir.fail(
        "binlog-to-kafka binlog.000002 --job j",
        2,
        "has the format 4, which only a later release reads",
    );
}
