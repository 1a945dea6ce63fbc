//! Every MySQL type travels through a stream, a table, a view and Parquet into a new table, and the server
//! itself says whether it arrived as it left.

use fastrand::Rng;

use super::types::columns;
use super::{Db, Instance, for_instances};
use crate::support::for_seeds;

const ZONE: &str = "--tz +08:00";

/// Makes `t` and captures it into `table:t`, half by its snapshot and half from the binlog. Returns each column's
/// name and type. `is_tame` leaves out the values that only MySQL has, such as the time 838:59:59.
fn capture(db: &mut Db, is_tame: bool, rng: &mut Rng) -> Vec<(String, String)> {
    let columns = columns(db.is_mariadb, rng);
    let declared: Vec<_> = columns.iter().enumerate().map(|(at, (ty, _))| format!("c{at} {ty}")).collect();
    db.sql(&format!(
        "SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY, {0}); CREATE TABLE made LIKE t",
        declared.join(",")
    ));
    let types = types_of(db, "t");
    for half in [0..20, 20..40] {
        for id in half {
            let value = |(_, make): &(_, super::types::Maker)| {
                if rng.u8(..12) == 0 { "NULL".into() } else { make(rng) }
            };
            let values: Vec<String> = columns.iter().map(value).collect();
            db.sql(&format!("INSERT INTO made VALUES ({id}, {})", values.join(",")));
        }
        for (name, ty) in types.iter().filter(|_| is_tame) {
            let (tamed, is_wild) = match class(ty) {
                "time" => ("'23:59:58'", format!("{name} < '00:00' OR {name} >= '24:00'")),
                "timestamp" => ("NULL", format!("{name} < '1970-01-01 00:00:01'")),
                "date" | "datetime" => ("NULL", format!("MONTH({name}) = 0 OR DAYOFMONTH({name}) = 0")),
                "enum" => ("NULL", format!("{name} + 0 = 0")),
                "json" => (r#"'{"a": [1, 2.5, "é"]}'"#, format!("{name} IS NOT NULL")),
                _ => continue,
            };
            db.sql(&format!("UPDATE made SET {name} = {tamed} WHERE {is_wild}"));
        }
        db.sql("INSERT INTO t SELECT * FROM made; DELETE FROM made");
        db.run(&format!("--tables DB.t --job ods --to stream:t {ZONE}"));
        db.dir.run(&format!("table-sync stream:t --job dwd --to table:t {ZONE}"));
    }
    types
}

fn class(ty: &str) -> &str {
    ty.split(['(', ' ']).next().unwrap()
}

fn types_of(db: &mut Db, table: &str) -> Vec<(String, String)> {
    let rows = db.sql(&format!(
        "SELECT COLUMN_NAME, COLUMN_TYPE FROM information_schema.COLUMNS \
         WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '{table}' AND COLUMN_NAME <> '_rowkey' ORDER BY ORDINAL_POSITION"
    ));
    let split =
        |row: &String| row.split_once('\t').map(|(name, ty)| (name.to_owned(), ty.to_owned())).unwrap();
    rows.iter().map(split).collect()
}

fn address(db: &Db, table: &str) -> String {
    format!("mysql://root@127.0.0.1:{}/{}/{table}", db.port, db.name)
}

/// Instants are compared on the clock of `ZONE`, since that is how a column of text has them.
fn assert_same_values(db: &mut Db, copy: &str, types: &[(String, String)]) {
    assert_eq!(db.sql(&format!("SELECT COUNT(*) FROM t JOIN {copy} USING (id)")), ["40"]);
    db.sql("SET time_zone = '+08:00'");
    for (name, ty) in types {
        let [own, copied] = ["t", copy].map(|table| match class(ty) {
            "float" | "double" => format!("CAST({table}.{name} AS DOUBLE)"),
            "decimal" | "bit" | "year" => format!("CAST({table}.{name} AS DECIMAL(65,30))"),
            "json" => format!("CAST({table}.{name} AS JSON)"),
            "point" | "geometry" => format!("HEX({table}.{name})"),
            class if class.ends_with("int") => format!("{table}.{name}"),
            class if class.ends_with("blob") || class.ends_with("binary") => format!("HEX({table}.{name})"),
            _ => format!("HEX(CAST({table}.{name} AS CHAR))"),
        });
        // JSON that holds MySQL's own times and bytes is text once it has left the server.
        let own =
            own.replace(&format!("CAST(t.{name} AS JSON)"), &format!("CAST(CAST(t.{name} AS CHAR) AS JSON)"));
        let differing = db.sql(&format!(
            "SELECT LEFT({own}, 200), LEFT({copied}, 200) FROM t JOIN {copy} USING (id) WHERE NOT {own} <=> {copied}"
        ));
        assert_eq!(differing, [""; 0], "{ty} in {copy}");
    }
    db.sql("SET time_zone = '+00:00'");
}

/// What a new table declares where the original has `ty`, as docs/reference/mysql.md says.
fn expected(ty: &str) -> String {
    match class(ty) {
        "uuid" => "char(36)".into(),
        "inet4" | "inet6" => "varchar(45)".into(),
        _ => ty.replace(" zerofill", "").replace(" /*M!100301 COMPRESSED*/", ""),
    }
}

/// MySQL 8 shows a display width only with ZEROFILL.
fn without_width(ty: &str) -> String {
    regex::Regex::new(r"int\(\d+\)").unwrap().replace(ty, "int").into_owned()
}

fn meanings(db: &Db, address: &str) -> Vec<(String, String)> {
    let described = db.dir.run(&format!("table-query '{address}' --describe")).records();
    let text = |row: &serde_json::Value, name: &str| row[name].as_str().unwrap().to_owned();
    described.iter().map(|row| (text(row, "column"), text(row, "type"))).collect()
}

fn every_type_arrives_as_it_left(server: &Instance) {
    for_seeds(1, |rng| {
        let mut db = server.db();
        let types = capture(&mut db, true, rng);
        db.dir.run(&format!("stream-copy table:t --to 'lake/?format=parquet' {ZONE}"));
        db.dir.run(&format!("table-sync lake/ --to {} {ZONE}", address(&db, "copy")));
        assert_same_values(&mut db, "copy", &types);
        for ((name, own), (_, copied)) in types.iter().zip(types_of(&mut db, "copy")) {
            assert_eq!(without_width(&copied), without_width(&expected(own)), "{name}");
        }
        assert_eq!(db.sql("SHOW KEYS FROM copy").len(), 1);
        assert!(db.sql("SHOW KEYS FROM copy")[0].contains("\tPRIMARY\t1\tid\t"));

        // SQL has the types' meanings, and decimals of up to 38 digits.
        let mut in_sql = meanings(&db, "table:t");
        in_sql.retain(|(_, ty)| ty != "DECIMAL(65,30)");
        let declared: Vec<_> = in_sql.iter().map(|(name, ty)| format!("{name} {ty}")).collect();
        let script = format!(
            "CREATE TABLE source ({0}) WITH ('connector' = 'rtdw', 'address' = 'table:t');
             CREATE TABLE result ({0}) WITH ('connector' = 'filesystem', 'path' = 'viewed', 'format' = 'parquet');
             INSERT INTO result SELECT * FROM source",
            declared.join(", ")
        );
        db.dir.write("view.sql", script);
        db.dir.run(&format!("view-refresh view.sql {ZONE}"));
        db.dir.run(&format!("table-sync viewed/ --key id --to {} {ZONE}", address(&db, "viewed")));
        assert_eq!(meanings(&db, &address(&db, "viewed")), in_sql);
        let viewed: Vec<_> =
            types.into_iter().filter(|(name, _)| in_sql.iter().any(|own| own.0 == *name)).collect();
        assert_same_values(&mut db, "viewed", &viewed);
    });
}

fn values_that_only_mysql_has_arrive_too(server: &Instance) {
    for_seeds(1, |rng| {
        let mut db = server.db();
        let types = capture(&mut db, false, rng);
        db.dir.run(&format!("stream-copy table:t --to {} {ZONE}", address(&db, "direct")));
        assert_same_values(&mut db, "direct", &types);
        db.dir.run(&format!("stream-copy table:t --to lake.parquet {ZONE}"));
        db.dir.run(&format!("table-sync lake.parquet --to {} {ZONE}", address(&db, "copy")));
        assert_same_values(&mut db, "copy", &types);
    });
}

/// Only MariaDB can store it, beside the zero date that has the same count of seconds.
#[test]
#[ignore = "needs MariaDB"]
fn the_first_second_of_1970_is_no_zero_date() {
    let mut db = Db::on("mariadb");
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP(2) NULL); INSERT INTO t VALUES (1, '1970-01-01 00:00:00.25')");
    let from_snapshot = db.next(ZONE);
    db.sql("SET sql_mode = ''; INSERT INTO t VALUES (2, '1970-01-01 00:00:00.25'), (3, '0000-00-00')");
    let times: Vec<_> = [from_snapshot, db.next(ZONE)].concat().iter().map(|row| row["at"].clone()).collect();
    assert_eq!(times, ["1970-01-01 08:00:00.25", "1970-01-01 08:00:00.25", "0000-00-00 00:00:00.00"]);
}

for_instances!(mysql_8_4 = "8.4", mariadb = "mariadb"; [
    every_type_arrives_as_it_left,
    values_that_only_mysql_has_arrive_too,
]);
