//! Definitions are followed through DDL exactly as the server changes them.

use fastrand::Rng;

use super::{Db, try_sql};
use crate::capture::{outline, row};
use crate::support::for_seeds;
use crate::support::servers::for_backends;

const TYPES: [&str; 16] = [
    "INT",
    "integer unsigned NOT NULL DEFAULT 7",
    "BIGINT COMMENT 'a, (b' DEFAULT -1",
    "DEC(8,2) DEFAULT 1.",
    "double precision default -1.5e-3",
    "VARCHAR(20)",
    "national char varying(9) DEFAULT N'x' 'y'",
    "TEXT CHARSET gbk",
    "CHAR(4) COLLATE latin1_bin",
    "VARCHAR(9) BINARY DEFAULT _utf8mb4'z'",
    "ENUM('1','é') NULL",
    "BINARY(5) /*!80023 INVISIBLE */",
    "BOOL DEFAULT TRUE",
    "DATETIME(3) DEFAULT NOW(3) ON UPDATE CURRENT_TIMESTAMP(3)",
    "SMALLINT DEFAULT (1 + (2))",
    "LONG VARBINARY",
];

/// Many of these are refused by the server, and so never logged.
fn action(columns: &[String], rng: &mut Rng) -> String {
    let old = |rng: &mut Rng| format!("`{}`", rng.choice(columns).unwrap().replace('`', "``").to_uppercase());
    let new = |rng: &mut Rng| {
        rng.choice(["a", "b", "`c`", "`key`", "`x``y`", "列", "1st", "comment", "`after`", "period"]).unwrap()
    };
    let kind = rng.choice(TYPES).unwrap();
    let word = rng.choice(["", "COLUMN"]).unwrap();
    let maybe = rng.u8(..8) == 0;
    let place = [String::new(), "FIRST".into(), format!("AFTER {}", old(rng)), format!("AFTER {}", new(rng))]
        [rng.usize(..4)]
    .clone();
    let (exists, not_exists) = if maybe { ("IF EXISTS", "IF NOT EXISTS") } else { ("", "") };
    match rng.u8(..16) {
        0..3 => format!("ADD {word} {not_exists} {} {kind} {place}", new(rng)),
        3 => format!("ADD {word} ({} {kind}, {} INT)", new(rng), new(rng)),
        4 | 5 => format!("drop {word} {exists} {}", old(rng)),
        6 | 7 => format!("MODIFY {word} {exists} {} {kind} {place}", old(rng)),
        8 | 9 => format!("CHANGE {word} {} {} {kind} {place}", old(rng), new(rng)),
        10 => format!("RENAME COLUMN {} TO {}", old(rng), new(rng)),
        11 => format!(
            "{} {}",
            rng.choice(["CONVERT TO CHARACTER SET", "DEFAULT CHARSET =", "CHARACTER SET"]).unwrap(),
            rng.choice(["latin1", "utf8mb4", "gbk"]).unwrap()
        ),
        12 => format!("ADD CONSTRAINT PRIMARY KEY USING BTREE ({} DESC)", old(rng)),
        13 => rng.choice(["DROP PRIMARY KEY", "DROP INDEX `PRIMARY`"]).unwrap().into(),
        14 => format!(
            "ALTER {word} {} SET DEFAULT 1, ADD {}KEY ({})",
            old(rng),
            rng.choice(["", "UNIQUE "]).unwrap(),
            old(rng)
        ),
        _ => rng
            .choice([
                "ENGINE InnoDB COMMENT = 'x' ROW_FORMAT=DYNAMIC",
                "ALGORITHM = COPY, LOCK DEFAULT",
                "FORCE",
                "ADD INDEX ((1 + a))",
            ])
            .unwrap()
            .into(),
    }
}

fn random_ddl_leaves_rows_as_a_snapshot_reads_them(server: &str) {
    for_seeds(2, |rng| {
        let mut db = Db::on(server);
        let mut expected = Vec::new();
        db.next("");
        db.sql("SET sql_mode = ''; CREATE TABLE t (id INT, a VARCHAR(9), b INT UNSIGNED)");
        while expected.len() < 30 {
            let columns = db.sql("SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 't'");
            let actions: Vec<_> = (0..rng.usize(1..4)).map(|_| action(&columns, rng)).collect();
            let ddl = match rng.u8(..30) {
                0 => "CREATE TABLE u LIKE t; DROP TABLE t; ALTER TABLE u RENAME t".into(),
                1 => "CREATE TABLE u AS SELECT * FROM t; RENAME TABLE t TO v, u TO t; DROP TABLE v".into(),
                _ => format!("/* a; */ ALTER TABLE t -- b\n {}", actions.join(", ")),
            };
            if try_sql(&mut db.connection, &ddl).is_ok() {
                let columns = db.sql("SELECT CONCAT('`', REPLACE(column_name, '`', '``'), '` = ''1é''') FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 't'");
                db.sql(&format!("INSERT INTO t SET {}", columns.join(",")));
                expected.push((db.run("--tables DB.t").records().remove(0), ddl));
                db.sql("DELETE FROM t");
            }
        }
        let records = db.dir.run(&db.line("--job j --snapshot never")).records();
        let inserts: Vec<_> = records.iter().filter(|record| record["_op"] == "+I").collect();
        assert_eq!(inserts.len(), expected.len());
        for (ours, (theirs, ddl)) in inserts.into_iter().zip(expected) {
            assert_eq!(
                (row(ours).to_string(), &ours["_key"]),
                (row(&theirs).to_string(), &theirs["_key"]),
                "{ddl}"
            );
        }
    });
}

fn a_shadow_table_is_known_though_it_was_not_captured(server: &str) {
    let mut db = Db::on(server);
    db.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1); CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho ADD a INT FIRST");
    db.expect("--tables DB.t", &["+I t 1"]);
    db.sql("INSERT INTO _t_gho VALUES (NULL, 1); RENAME TABLE t TO _t_del, _t_gho TO t; DROP TABLE _t_del; INSERT INTO t VALUES (5, 2)");
    db.sql("CREATE TABLE _t_new LIKE t; ALTER TABLE _t_new RENAME COLUMN a TO b; INSERT INTO _t_new SELECT * FROM t; RENAME TABLE t TO _t_old, _t_new TO t");
    db.sql("INSERT INTO t VALUES (6, 3); ALTER TABLE t DROP b");
    let rows: Vec<_> =
        db.next("--tables DB.t --on-ddl ignore").iter().map(|record| row(record).to_string()).collect();
    assert_eq!(rows, [r#"{"a":5,"id":2}"#, r#"{"b":6,"id":3}"#]);
}

fn a_mirror_follows_ddl_that_changes_rows_without_logging_them(server: &str) {
    let mut db = Db::on(server);
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, a INT) PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (3), PARTITION p1 VALUES LESS THAN MAXVALUE)");
    db.fill("t", 9, "n, n");
    let steps = [
        "DO 1",
        "ALTER TABLE t ADD b INT NOT NULL DEFAULT 5, CHANGE a c DECIMAL(5,2)",
        "ALTER TABLE t TRUNCATE PARTITION p0",
        "CREATE TABLE fresh LIKE t; INSERT INTO fresh VALUES (70, 1, 2); RENAME TABLE t TO stale, fresh TO t",
        "RENAME TABLE t TO older; CREATE TABLE t LIKE older; INSERT INTO t VALUES (80, 1, 2)",
    ];
    for step in steps {
        db.sql(step);
        assert_eq!(db.run("--tables DB.t --job mirror --to table:t").stderr, "");
        db.check("table:t", "t", "id");
        assert_eq!(
            db.dir.run("table-query table:t").records().iter().map(row).collect::<Vec<_>>(),
            db.run("--tables DB.t").records().iter().map(row).collect::<Vec<_>>()
        );
        let warning = db.dir.run(&db.job("--tables DB.t --on-ddl ignore")).stderr;
        assert_eq!(
            warning.contains("--on-ddl reload"),
            step.contains("PARTITION") || step.contains("fresh"),
            "{step}: {warning}"
        );
    }
}

fn dropping_empties_and_other_objects_do_no_harm(server: &str) {
    let mut db = Db::on(server);
    db.sql("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE u LIKE t; CREATE VIEW v AS SELECT * FROM t; INSERT INTO t VALUES (1)");
    db.expect("", &["+I t 1"]);
    db.sql("CREATE TABLE IF NOT EXISTS t (other TEXT); DROP TABLE IF EXISTS absent; RENAME TABLE v TO w; CREATE TEMPORARY TABLE u (a INT); DROP TABLE u");
    db.sql("CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW INSERT INTO u VALUES (NEW.id); ANALYZE TABLE t; INSERT INTO w VALUES (2)");
    db.sql("SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'; ALTER TABLE \"u\" ADD \"e\" ENUM('\\') DEFAULT '\\'; UPDATE u SET id = 3");
    if db.is_mariadb {
        db.sql("CREATE SEQUENCE s; DO NEXTVAL(s); SET binlog_alter_two_phase = ON; ALTER TABLE t ADD z INT; DELETE FROM t WHERE id = 9");
    }
    let records = db.next("--on-ddl ignore");
    assert_eq!(
        (outline(&records), &records[3]["e"]),
        (["+I t 2", "+I u 2", "-D u 2", "+I u 3"].map(String::from).into(), &"\\".into())
    );
    let name = db.name.clone();
    db.sql(&format!("DROP DATABASE {name}; CREATE DATABASE IF NOT EXISTS {name} CHARSET latin1; CREATE TABLE {name}.t (id CHAR(1)); INSERT INTO {name}.t VALUES ('é')"));
    db.expect("", &["TRUNCATE t", "TRUNCATE u", "+I t é"]);
}

for_backends!(mysql, mariadb; [
    random_ddl_leaves_rows_as_a_snapshot_reads_them,
    a_shadow_table_is_known_though_it_was_not_captured,
    a_mirror_follows_ddl_that_changes_rows_without_logging_them,
    dropping_empties_and_other_objects_do_no_harm,
]);
