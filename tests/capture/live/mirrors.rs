//! A mirror equals its table after DDL that changes rows and logs none.

use super::Db;
use crate::capture::{Tables, row};
use crate::support::servers::for_backends;

const MIRROR: &str = "--job mirror --to 'table:{table}' --stats stats.json";

/// A column `v`, two values for it, and what ALTER TABLE then does.
type Case = (&'static str, [&'static str; 2], &'static str);

const CHANGING: [Case; 35] = [
    ("INT", ["4", "NULL"], "MODIFY v INT NOT NULL DEFAULT 0"),
    ("VARCHAR(5)", ["'a'", "NULL"], "CHANGE v v VARCHAR(9) NOT NULL"),
    ("INT", ["4", "300"], "MODIFY v TINYINT"),
    ("INT", ["4", "-4"], "MODIFY v BIGINT UNSIGNED"),
    ("INT UNSIGNED", ["4", "4000000000"], "MODIFY v INT"),
    ("INT NOT NULL", ["4", "0"], "MODIFY v INT NOT NULL AUTO_INCREMENT, ADD KEY (v)"),
    ("INT", ["4", "NULL"], "MODIFY v SERIAL"),
    ("DECIMAL(6,2)", ["4", "1234.56"], "MODIFY v DECIMAL(4,2)"),
    ("DECIMAL(6,2)", ["4", "1.25"], "MODIFY v DECIMAL(6,1)"),
    ("DECIMAL(6,2)", ["4", "-1"], "MODIFY v DECIMAL(8,2) UNSIGNED"),
    ("DECIMAL(12)", ["4", "123456789012"], "MODIFY v DECIMAL"),
    ("DOUBLE", ["4", "-1"], "MODIFY v DOUBLE UNSIGNED"),
    ("DOUBLE", ["4", "0.123456789"], "MODIFY v FLOAT"),
    ("BIT(8)", ["4", "200"], "MODIFY v BIT(3)"),
    ("VARCHAR(9)", ["'a'", "'abcdef'"], "MODIFY v VARCHAR(3)"),
    ("VARCHAR(9)", ["'a'", "'a  '"], "MODIFY v CHAR(9)"),
    ("CHAR(9)", ["'a'", "'abc'"], "MODIFY v CHAR"),
    ("TEXT", ["'a'", "REPEAT('x', 300)"], "MODIFY v TINYTEXT"),
    ("VARCHAR(200)", ["'a'", "REPEAT('é', 200)"], "MODIFY v TINYTEXT"),
    ("TINYTEXT CHARSET latin1", ["'a'", "REPEAT('é', 200)"], "MODIFY v TINYTEXT CHARSET utf8mb4"),
    ("VARCHAR(9)", ["'a'", "'中'"], "MODIFY v VARCHAR(9) CHARSET latin1"),
    ("VARCHAR(9)", ["'a'", "'😀'"], "CONVERT TO CHARACTER SET utf8mb3"),
    ("VARBINARY(9)", ["'a'", "'abcdef'"], "MODIFY v VARBINARY(3)"),
    ("BINARY(2)", ["'a'", "'ab'"], "MODIFY v BINARY(3)"),
    ("ENUM('a','b')", ["'a'", "'b'"], "MODIFY v ENUM('a','c')"),
    ("ENUM('a','b')", ["'a'", "'b'"], "MODIFY v ENUM('a','B')"),
    ("SET('a','b')", ["'a'", "'a,b'"], "MODIFY v SET('b','a')"),
    ("DATETIME(3)", ["NULL", "'2026-01-01 00:00:00.250'"], "MODIFY v DATETIME"),
    ("TIMESTAMP NULL", ["NULL", "'2026-01-01'"], "MODIFY v TIMESTAMP"),
    ("INT", ["4", "5"], "ADD w TIMESTAMP"),
    ("INT", ["4", "5"], "DROP v, ADD v INT"),
    ("INT AS (id * 2) STORED", ["DEFAULT", "DEFAULT"], "MODIFY v INT AS (id * 3) STORED"),
    ("INT AS (id * 2) VIRTUAL", ["DEFAULT", "DEFAULT"], "MODIFY v INT AS (id * 3) VIRTUAL"),
    (
        "VARCHAR(1) CHARSET latin1, n INT AS (LENGTH(v)) STORED",
        ["'a'", "'é'"],
        "MODIFY v VARCHAR(1) CHARSET utf8mb4",
    ),
    ("INT", ["4", "5"], "MODIFY id TINYINT UNSIGNED"),
];

const HARMLESS: [Case; 9] = [
    ("INT NOT NULL", ["4", "5"], "MODIFY v BIGINT NOT NULL COMMENT 'wider', MODIFY id BIGINT NOT NULL"),
    ("INT UNSIGNED NOT NULL", ["4", "4000000000"], "MODIFY v BIGINT FIRST"),
    ("DECIMAL(6,2)", ["4", "-1.25"], "MODIFY v DECIMAL(9,2)"),
    ("CHAR(3)", ["'a'", "'a b'"], "MODIFY v VARCHAR(3)"),
    ("VARCHAR(9)", ["'a '", "'😀'"], "MODIFY v TEXT"),
    ("TINYTEXT CHARSET latin1", ["'a'", "REPEAT('é', 200)"], "CONVERT TO CHARACTER SET utf8mb4"),
    ("VARCHAR(9)", ["'a'", "'中'"], "DEFAULT CHARSET latin1, ALTER v SET DEFAULT 'x'"),
    ("ENUM('a','b')", ["'a'", "'b'"], "MODIFY v ENUM('b','c','a')"),
    ("SET('a','b')", ["'a'", "'a,b'"], "MODIFY v SET('a','b','c'), ADD UNIQUE (v)"),
];

/// Each record's columns, without those that are NULL, which a mirror's older rows may lack.
fn sorted_rows(records: &[serde_json::Value]) -> Vec<String> {
    let spell = |record| {
        let mut row = row(record);
        row.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        row.sort_all_objects();
        row.to_string()
    };
    let mut rows: Vec<_> = records.iter().map(spell).collect();
    rows.sort();
    rows
}

impl Db {
    fn tables_on_server(&self, names: &[String]) -> Tables {
        let all = self.run("").records();
        let rows_of = |name: &String| {
            sorted_rows(&all.iter().filter(|record| record["_table"] == **name).cloned().collect::<Vec<_>>())
        };
        names.iter().map(|name| (name.clone(), rows_of(name))).collect()
    }

    /// Runs the mirror's job, which must say nothing, and gives how many rows it read from the tables.
    #[track_caller]
    fn assert_mirrored(&self, names: &[String]) -> u64 {
        assert_eq!(self.run(MIRROR).stderr, "");
        for (name, rows) in self.tables_on_server(names) {
            assert_eq!(
                sorted_rows(&self.dir.run(&format!("table-query table:{name}")).records()),
                rows,
                "{name}"
            );
        }
        self.dir.json("stats.json")["snapshot_rows"].as_u64().unwrap()
    }

    /// Makes a table for each case and mirrors it. Gives their names.
    fn mirror_cases(&mut self, cases: &[Case]) -> Vec<String> {
        let names: Vec<_> = (0..cases.len()).map(|at| format!("t{at}")).collect();
        for (name, (column, [first, second], _)) in names.iter().zip(cases) {
            self.sql(&format!("CREATE TABLE {name} (id INT PRIMARY KEY, v {column})"));
            self.sql(&format!("INSERT INTO {name} (id, v) VALUES (1, {first}), (300, {second})"));
        }
        self.run(MIRROR);
        names
    }

    fn alter_cases(&mut self, cases: &[Case]) {
        self.sql("SET sql_mode = '', explicit_defaults_for_timestamp = OFF");
        for (at, (.., action)) in cases.iter().enumerate() {
            self.sql(&format!("ALTER TABLE t{at} {action}"));
        }
    }
}

fn a_mirror_follows_every_alter_that_changes_values(server: &str) {
    let mut db = Db::on(server);
    let names = db.mirror_cases(&CHANGING);
    let before = db.tables_on_server(&names);
    db.alter_cases(&CHANGING);
    let after = db.tables_on_server(&names);
    let unchanged: Vec<_> = names.iter().filter(|name| before[*name] == after[*name]).collect();
    assert!(unchanged.is_empty(), "these cases prove nothing: {unchanged:?}");
    db.assert_mirrored(&names);
}

fn an_alter_that_changes_no_value_reads_nothing_again(server: &str) {
    let mut db = Db::on(server);
    let names = db.mirror_cases(&HARMLESS);
    db.alter_cases(&HARMLESS);
    assert_eq!(db.assert_mirrored(&names), 0);
}

fn a_mirror_follows_rows_that_come_and_go(server: &str) {
    let mut db = Db::on(server);
    let lists = "PARTITION BY LIST (id) (PARTITION a VALUES IN (1, 2), PARTITION b VALUES IN (3, 4))";
    // In each, @ stands for a table of its own.
    let mut steps = vec![
        (lists, "ALTER TABLE @ DROP PARTITION a"),
        (lists, "ALTER TABLE @ TRUNCATE PARTITION b"),
        (lists, "ALTER TABLE @ REORGANIZE PARTITION b INTO (PARTITION c VALUES IN (3))"),
        (
            lists,
            "CREATE TABLE @_x (id INT PRIMARY KEY, v INT); INSERT INTO @_x VALUES (2, 9); ALTER TABLE @ EXCHANGE PARTITION a WITH TABLE @_x",
        ),
        (
            "",
            "CREATE TABLE @_x LIKE @; INSERT INTO @_x VALUES (9, 9); RENAME TABLE @ TO @_y, @_x TO @, @_y TO @_x",
        ),
        (
            "",
            "CREATE TABLE _@_new LIKE @; INSERT INTO _@_new SELECT * FROM @ WHERE id > 1; RENAME TABLE @ TO _@_old, _@_new TO @",
        ),
        (
            "",
            "CREATE TABLE _@_ghc (id INT PRIMARY KEY); CREATE TABLE _@_gho LIKE @; ALTER TABLE _@_gho ADD UNIQUE (v); \
              INSERT IGNORE INTO _@_gho SELECT * FROM @; RENAME TABLE @ TO _@_del, _@_gho TO @",
        ),
    ];
    if db.is_mariadb {
        steps.push(("", "ALTER IGNORE TABLE @ ADD UNIQUE (v)"));
        steps.push(("", "ALTER TABLE @ ADD w INT, ALTER w SET DEFAULT 7"));
    } else {
        steps.push(("", "ALTER TABLE @ ENGINE = BLACKHOLE"));
    }
    let names: Vec<_> = (0..steps.len()).map(|at| format!("t{at}x")).collect();
    for (name, (partitions, _)) in names.iter().zip(&steps) {
        db.sql(&format!("CREATE TABLE {name} (id INT PRIMARY KEY, v INT) {partitions}"));
        db.sql(&format!("INSERT INTO {name} VALUES (1, 1), (2, 1), (3, 3), (4, 4)"));
    }
    db.run(MIRROR);
    for (name, (_, step)) in names.iter().zip(&steps) {
        db.sql(&step.replace('@', name));
    }
    db.assert_mirrored(&names);
}

/// Readers of the mirror would otherwise see an empty table for a while.
fn an_online_migration_does_not_empty_the_mirror(server: &str) {
    let mut db = Db::on(server);
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1)");
    let flags = "--tables DB.t --on-ddl reload";
    db.expect(flags, &["+I t 1"]);
    db.sql("CREATE TABLE _t_new LIKE t; ALTER TABLE _t_new MODIFY id BIGINT, ADD w INT DEFAULT 2");
    db.sql("CREATE TRIGGER pt_osc_ins AFTER INSERT ON t FOR EACH ROW REPLACE INTO _t_new (id, v) VALUES (NEW.id, NEW.v)");
    db.sql("INSERT INTO _t_new (id, v) SELECT * FROM t; RENAME TABLE t TO _t_old, _t_new TO t; DROP TABLE _t_old");
    db.expect(flags, &["-U t 1", "+U t 1"]);
    db.sql("CREATE TABLE _t_ghc (id INT); CREATE TABLE _t_gho LIKE t; INSERT INTO _t_gho SELECT * FROM t");
    db.sql("RENAME TABLE t TO _t_del, _t_gho TO t");
    db.expect(flags, &[]);
}

fn a_log_is_warned_of_values_that_the_server_may_have_replaced(server: &str) {
    let mut db = Db::on(server);
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, 1, NULL)");
    db.next("");
    db.sql("SET sql_mode = 'STRICT_TRANS_TABLES'; ALTER TABLE t MODIFY a INT NOT NULL");
    db.expect("", &[]);
    db.sql("SET sql_mode = ''; ALTER TABLE t MODIFY b INT NOT NULL");
    db.dir.run(&db.job("--on-ddl ignore")).says("may have changed values in").says("--on-ddl reload");
    db.sql("ALTER TABLE t MODIFY b TINYINT NOT NULL");
    db.expect("", &["TRUNCATE t", "+I t 1"]);
}

fn a_cascading_key_gets_its_warning_whenever_it_comes(server: &str) {
    let mut db = Db::on(server);
    db.sql("CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE t (id INT PRIMARY KEY, v INT)");
    db.next("--tables DB.t,DB.t*");
    let key = "FOREIGN KEY (v) REFERENCES p (id) ON UPDATE CASCADE";
    for (statements, table) in [
        (format!("ALTER TABLE t ADD {key}"), ".t has"),
        (format!("CREATE TABLE t2 (id INT PRIMARY KEY, v INT, {key})"), ".t2 has"),
        (format!("CREATE TABLE u (id INT PRIMARY KEY, v INT, {key}); RENAME TABLE u TO t3"), ".t3 has"),
    ] {
        db.sql(&statements);
        db.dir.run(&db.job("--tables DB.t,DB.t*")).says(&format!("{table} a foreign key with CASCADE"));
    }
    db.expect("--tables DB.t,DB.t*", &[]);
}

fn a_unique_key_without_nulls_serves_a_mirror(server: &str) {
    let mut db = Db::on(server);
    db.sql("CREATE TABLE t (a INT UNIQUE, code CHAR(3) NOT NULL, v INT, UNIQUE KEY by_code (code))");
    db.sql("INSERT INTO t VALUES (NULL, 'x', 1), (NULL, 'y', 2)");
    let names = ["t", "u"].map(String::from);
    db.assert_mirrored(&names[..1]);
    db.sql("UPDATE t SET code = 'z' WHERE v = 1; DELETE FROM t WHERE v = 2; ALTER TABLE t RENAME INDEX by_code TO k");
    db.sql("CREATE TABLE u (a INT NOT NULL, b INT NOT NULL); CREATE UNIQUE INDEX k ON u (b, a); INSERT INTO u VALUES (1, 1), (1, 2)");
    db.assert_mirrored(&names);
    assert!(db.run("").records().iter().all(|record| record.get("_key").is_none()));
    db.sql("DROP INDEX k ON t");
    db.run(MIRROR).says(".t has lost its key");
}

for_backends!(mysql, mariadb; [
    a_mirror_follows_every_alter_that_changes_values,
    an_alter_that_changes_no_value_reads_nothing_again,
    a_mirror_follows_rows_that_come_and_go,
    an_online_migration_does_not_empty_the_mirror,
    a_log_is_warned_of_values_that_the_server_may_have_replaced,
    a_cascading_key_gets_its_warning_whenever_it_comes,
    a_unique_key_without_nulls_serves_a_mirror,
]);
