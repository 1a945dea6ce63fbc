//! Sides that have other names, other rows, or are still changing.

use serde_json::json;

use crate::support::samples::lines;
use crate::support::{Dir, wait_until};

#[test]
fn columns_are_paired_by_map_and_both_sides_are_narrowed_by_filter() {
    let dir = Dir::new();
    dir.write(
        "live.jsonl",
        lines(&[json!({"id": 1, "amount": 5}), json!({"id": 2, "amount": 6}), json!({"id": 9, "amount": 1})]),
    );
    dir.write("hive.csv", "order_id,total\n1,5\n2,7\n8,1\n");
    dir.run("table-sync live.jsonl --key id --to table:t");
    let check = "realtime-vs-offline-check --realtime table:t --offline hive.csv --key id --map id=order_id --map amount=total";
    dir.run(&format!("{check} --filter 'id < 2'"));
    let line = format!("{check} --filter 'id < 5' --json --repair table:t");
    for flags in ["--dry-run", ""] {
        let report = dir.command(&format!("{line} {flags}")).run().exits(1).records().remove(0);
        assert_eq!(json!([report["changed"], report["missing"], report["extra"]]), json!([1, 0, 0]));
    }
    let rows = [json!({"id": 1, "amount": 5}), json!({"id": 2, "amount": 7}), json!({"id": 9, "amount": 1})];
    assert_eq!(crate::tables::rows(&dir, "table:t"), crate::tables::plain(rows));
    dir.fail(&format!("{check} --map none=total"), 2, "total");
}

#[test]
fn a_recheck_reports_and_repairs_only_what_stays_different() {
    let dir = Dir::new();
    let put = |rows: &[(u32, &str)]| {
        let rows: Vec<_> = rows.iter().map(|(id, state)| json!({"id": id, "state": state})).collect();
        dir.command("table-sync --key id --to table:t").stdin(lines(&rows)).run().exits(0);
    };
    put(&[(1, "behind"), (2, "wrong"), (3, "behind")]);
    dir.write("offline.csv", "id,state\n1,paid\n2,paid\n3,paid\n");
    let line = "realtime-vs-offline-check --realtime table:t --offline offline.csv --key id --recheck 3s --repair table:t --json";
    let check = dir.command(line).spawn();
    wait_until("it waits", || check.is_asleep());
    put(&[(1, "paid"), (3, "newer")]);
    let report = check.wait().exits(1).records().remove(0);
    assert_eq!(json!([report["changed"], report["changing"]]), json!([1, 1]));
    let rows = dir.run("table-query table:t").records();
    let states: Vec<_> = rows.iter().map(|row| &row["state"]).collect();
    assert_eq!(json!(states), json!(["paid", "paid", "newer"]));
}
