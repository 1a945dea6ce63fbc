//! DDL, shards and hidden columns, as the marts behind a capture see them.

use serde_json::{Value, json};

use super::Db;
use crate::capture::{fold, row};
use crate::support::samples::pick;
use crate::support::{DRIVER_POINTS, Kills, for_seeds};

const CAPTURE: &str = "--job j --to stream:ods";

/// By default, a retraction lacks a column that has been dropped.
const RELOAD: &str = "--job j --to stream:ods --on-ddl reload";

impl Db {
    fn ods(&self) -> Vec<Value> {
        self.dir.run("stream-copy stream:ods").records()
    }

    /// Fails unless the stream is a true changelog that leaves the rows which a new snapshot has.
    #[track_caller]
    fn assert_true_changelog(&self, flags: &str) {
        // A column that was added as NULL is not in the earlier records.
        let values = |record: &Value| {
            let mut row = row(record);
            row.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            row.sort_all_objects();
            row
        };
        let unordered = |mut records: Vec<Value>| {
            for (at, record) in records.iter_mut().enumerate() {
                record["_pos"] = json!(format!("{at:09}"));
            }
            fold(&records, values)
        };
        let fresh = self.run(&format!("--snapshot only {flags}")).records();
        assert_eq!(unordered(self.ods()), unordered(fresh));
    }
}

#[test]
#[ignore = "needs a server"]
fn after_random_ddl_and_kills_every_retraction_takes_back_what_was_written() {
    let mut kills = Kills::default();
    for_seeds(4, |rng| {
        let mut db = Db::on(pick(&["mysql", "mariadb"], rng));
        db.sql(
            "CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL); CREATE TABLE other (id INT PRIMARY KEY); CREATE TABLE twin LIKE t",
        );
        db.fill("t", 30, "n, n");
        db.fill("twin", 30, "n, n");
        db.run(RELOAD);
        let mut columns: Vec<String> = Vec::new();
        for step in 0..14 {
            let new = format!("c{step}");
            let old =
                (!columns.is_empty() && rng.bool()).then(|| columns.swap_remove(rng.usize(..columns.len())));
            let change = match (&old, rng.u8(..3)) {
                (None, 0) => format!("ADD {new} INT"),
                (None, 1) => format!("ADD {new} INT NOT NULL DEFAULT {step} FIRST"),
                (None, _) => format!("ADD {new} VARCHAR(9) DEFAULT '7'"),
                (Some(old), 0) => format!("RENAME COLUMN {old} TO {new}"),
                (Some(old), 1) => format!("CHANGE {old} {new} DECIMAL(9, 2)"),
                (Some(old), _) => format!("DROP {old}, ADD {new} INT DEFAULT 1"),
            };
            println!("{change}");
            let some = rng.u32(2..7);
            // One of the two has to wait for its reading, while its changes go on.
            for table in ["t", "twin"] {
                db.sql(&format!(
                    "UPDATE {table} SET n = n + 1 WHERE id % {some} = 0; ALTER TABLE {table} {change}"
                ));
            }
            for table in ["t", "twin"] {
                db.sql(&format!(
                "UPDATE {table} SET {new} = 3 WHERE id % {some} = 1; DELETE FROM {table} WHERE id = {step};
                 INSERT INTO {table} (id, n) VALUES (100 + {step}, 0); INSERT IGNORE INTO other VALUES ({step})"
            ));
            }
            columns.push(new);
            match rng.u8(..3) {
                0 => {}
                1 => drop(kills.attempt(db.dir.command(&db.line(RELOAD)), pick(&DRIVER_POINTS, rng))),
                _ => {
                    db.run(RELOAD);
                    db.assert_true_changelog("");
                }
            }
        }
        db.run(RELOAD);
        db.assert_true_changelog("");
    });
}

const MART: &str = "
CREATE TEMPORARY TABLE t (id INT, amount INT) WITH ('connector' = 'rtdw', 'address' = 'stream:ods', 'changelog-mode' = 'retract');
CREATE TABLE mart (k INT PRIMARY KEY NOT ENFORCED, total INT);
INSERT INTO mart SELECT MOD(id, 2), SUM(amount) FROM t GROUP BY MOD(id, 2)";

#[test]
#[ignore = "needs a server"]
fn a_mart_follows_a_retyped_column_and_stops_at_one_that_is_gone() {
    let mut db = Db::on("mysql");
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, amount DECIMAL(9, 0), note TEXT)");
    db.fill("t", 9, "n, 10 * n, 'x'");
    db.dir.write("mart.sql", MART);
    for change in [
        "DO 0",
        "ALTER TABLE t MODIFY amount INT",
        "ALTER TABLE t DROP note",
        "ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, amount)",
    ] {
        db.sql(&format!("{change}; UPDATE t SET amount = amount + 1 WHERE id < 4"));
        db.run(CAPTURE);
        db.dir.run("view-refresh mart.sql --job mart");
        let rows = db.dir.run("table-query table:mart").records();
        let rows: Vec<_> = rows.iter().map(|row| format!("{}\t{}", row["k"], row["total"])).collect();
        assert_eq!(rows, db.sql("SELECT id % 2, SUM(amount) FROM t GROUP BY 1 ORDER BY 1"), "{change}");
    }
    db.sql("ALTER TABLE t RENAME COLUMN amount TO price");
    db.run(CAPTURE);
    db.dir.fail("view-refresh mart.sql --job mart", 2, "amount");
}

#[test]
#[ignore = "needs a server"]
fn on_ddl_stop_commits_what_came_before_and_a_resnapshot_reads_one_table() {
    let mut db = Db::on("mysql");
    db.sql(
        "CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO u VALUES (1)",
    );
    db.expect("--on-ddl stop", &["+I u 1"]);
    db.sql("INSERT INTO t VALUES (1); ALTER TABLE t ADD level INT DEFAULT 3; INSERT INTO u VALUES (2)");
    for _ in 0..2 {
        db.dir.fail(&db.job("--on-ddl stop"), 2, "level");
        assert_eq!(db.output().len(), 2);
    }
    db.expect("--on-ddl reload", &["+I t 1", "+I u 2", "-U t 1", "+U t 1"]);

    db.sql("SET sql_log_bin = 0; UPDATE t SET id = 5; SET sql_log_bin = 1; INSERT INTO u VALUES (3)");
    let said = db.dir.run(&db.job("--resnapshot DB.t --dry-run")).stdout;
    assert!(said.contains(&format!("{}.t", db.name)) && db.output().len() == db.seen, "{said}");
    db.dir.fail(&db.job("--resnapshot DB.none"), 2, "none");
    db.dir.run(&db.job("--resnapshot DB.t"));
    let mut new = crate::capture::outline(&db.output()[db.seen..]);
    new.retain(|record| record != "+I u 3");
    assert_eq!(new, ["TRUNCATE t", "+I t 5"]);
}

#[test]
#[ignore = "needs a server"]
fn routed_shards_lose_only_the_rows_of_one_that_is_dropped() {
    const ROUTE: &str = "--route 'DB.orders_*=shop.orders'";
    let mut kills = Kills::default();
    for_seeds(3, |rng| {
        let mut db = Db::on("mysql");
        let line = db.line(&format!("{CAPTURE} {ROUTE}"));
        let mut shards = Vec::new();
        for step in 0..12 {
            let shard = format!("orders_{step}");
            db.sql(&format!("CREATE TABLE {shard} (id INT PRIMARY KEY, n INT)"));
            db.fill(&shard, 5, &format!("n + 10 * {step}, 0"));
            shards.push(shard);
            let shard = shards.swap_remove(rng.usize(..shards.len()));
            let change = pick(
                &[
                    "DROP TABLE @",
                    "TRUNCATE @",
                    "UPDATE @ SET n = n + 1",
                    "ALTER TABLE @ MODIFY n VARCHAR(9)",
                ],
                rng,
            );
            db.sql(&change.replace('@', &shard));
            if !change.starts_with("DROP") {
                shards.push(shard);
            }
            if rng.bool() {
                kills.attempt(db.dir.command(&line), pick(&DRIVER_POINTS, rng));
            }
        }
        db.dir.run(&line);
        assert!(db.ods().iter().all(|record| record["_table"] == "orders" && record["_op"] != "TRUNCATE"));
        db.assert_true_changelog(ROUTE);
    });
}

#[test]
#[ignore = "needs a server"]
fn a_key_in_two_shards_is_reported_and_outlives_one_of_them() {
    let mut db = Db::on("mysql");
    db.sql("CREATE TABLE t_0 (id INT PRIMARY KEY, n INT); CREATE TABLE t_1 LIKE t_0; INSERT INTO t_0 VALUES (1, 0), (2, 0)");
    let flags = "--route 'DB.t_*=shop.t' --job j --to 'table:{table}'";
    assert_eq!(db.run(flags).stderr, "");
    db.sql("INSERT INTO t_1 VALUES (1, 1), (3, 1)");
    db.run(flags).says("t_0 and").says("t_1 have the same key");
    db.sql("DROP TABLE t_1");
    db.run(flags);
    db.check("table:t", "t_0", "id");
}

#[test]
#[ignore = "needs a server"]
fn hidden_columns_are_nowhere_in_the_home_and_masks_still_join() {
    const HIDE: &str = "--exclude-columns users.card --mask email";
    let mut db = Db::on("mysql");
    db.sql(
        "CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(40), card TEXT, city TEXT, n INT);
         CREATE TABLE mails (id INT PRIMARY KEY, email VARCHAR(40));
         INSERT INTO users VALUES (1, 'secret-a', 'secret-1', 'Oslo', 0), (2, NULL, NULL, 'Rome', 0)",
    );
    let flags = format!("{CAPTURE} {HIDE}");
    db.run(&flags);
    db.sql("INSERT INTO mails VALUES (1, 'secret-a'); UPDATE users SET email = 'secret-b', card = 'secret-2' WHERE id = 1;
         UPDATE users SET n = 1");
    db.run(&flags);
    db.dir.command("grep -r secret- warehouse").run().exits(1);
    let records = db.ods();
    assert!(records.iter().all(|record| record.get("card").is_none()));
    let masks: Vec<_> = records.iter().map(|record| record["email"].as_str()).collect();
    assert_eq!((masks[0].map(str::len), masks[1], masks[2], masks[3]), (Some(32), None, masks[0], masks[0]));
    assert_ne!(masks[4], masks[0]);
    db.assert_true_changelog(HIDE);

    db.dir.fail(&db.line(CAPTURE), 2, "--resnapshot");
    db.dir.fail(&db.line("--mask emial"), 2, "emial");
    db.sql("ALTER TABLE users RENAME COLUMN email TO address");
    db.dir.fail(&db.line(&flags), 2, "email");
    db.dir.command("grep -r secret- warehouse").run().exits(1);
}

#[test]
#[ignore = "needs a server"]
fn status_tells_how_much_of_the_binlog_is_unread() {
    let mut db = Db::on("mysql");
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, text TEXT)");
    db.run(CAPTURE);
    db.fill("t", 100, "n, REPEAT('x', 1000)");
    let status = db.dir.run("warehouse-admin status --json").records().remove(0);
    assert!(status["jobs"][0]["inputs"][0]["unread_bytes"].as_u64().unwrap() > 100_000, "{status}");
}

#[test]
#[ignore = "needs a server"]
fn a_dropped_column_empties_nothing_and_a_reload_spares_first_rows() {
    let mut db = Db::on("mysql");
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, state INT, a INT, b INT); INSERT INTO t VALUES (1, 0, 7, 8), (2, 0, 7, 8)");
    let mut after = |change: &str| {
        db.sql(&format!("{change}; UPDATE t SET state = state + 1 WHERE id = 1"));
        db.run(CAPTURE);
        db.dir.run("table-sync stream:ods --job mirror --to table:mirror");
        db.dir.run("table-sync stream:ods --key id,state --merge first-row --job facts --to table:facts");
        let mirror: Vec<_> = db.dir.run("table-query table:mirror").records().iter().map(row).collect();
        assert_eq!(
            mirror,
            db.run("--snapshot only").records().iter().map(row).collect::<Vec<_>>(),
            "{change}"
        );
        let truncates = db.ods().iter().filter(|record| record["_op"] == "TRUNCATE").count();
        (truncates, db.dir.run("table-query table:facts").records().len())
    };
    assert_eq!(after("DO 0"), (0, 2));
    assert_eq!(after("ALTER TABLE t DROP a"), (0, 3));
    // Nothing would tell a reader that these are other values under the same name.
    assert_eq!(after("ALTER TABLE t DROP b, ADD b INT DEFAULT 1"), (1, 4));
    assert_eq!(after("ALTER TABLE t MODIFY b VARCHAR(9)"), (2, 5));
    db.dir.fail("table-sync stream:ods --merge partial-update --to table:wide", 2, "other sources");
}
