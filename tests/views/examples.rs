//! The scripts in `testdata/sql`.

use std::collections::BTreeMap;

use serde_json::json;

use super::conformance::by_value;
use crate::support::samples::{lines, pick};
use crate::support::servers::{server, sql, unique};
use crate::support::{DRIVER_POINTS, Dir, Kills, for_seeds};

const REFRESH: &str = "view-refresh job.sql --job example";

fn example(name: &str) -> String {
    std::fs::read_to_string(format!("{}/testdata/sql/{name}.sql", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn carriers_changelog(dir: &Dir) -> Vec<String> {
    let changes = dir.run("stream-copy stream:continuous_tms_res.changelog").records();
    changes
        .iter()
        .map(|it| format!("{} {} {}", it["_op"], it["tms_company"], it["order_cnt"]).replace('"', ""))
        .collect()
}

const UPSERTS: [&str; 2] = [
    "INSERT INTO tms_source VALUES ('002', 'ZhongTong');\n",
    "INSERT INTO tms_source VALUES ('001', 'YuanTong');\n",
];

#[test]
fn carriers_with_a_refresh_after_each_upsert() {
    let dir = Dir::new();
    for text in [&example("carriers"), UPSERTS[0], UPSERTS[1], ""] {
        dir.append("job.sql", text);
        dir.run(REFRESH);
    }
    let expected = [
        "+I ZhongTong 1",
        "-U ZhongTong 1",
        "+U ZhongTong 2",
        "+I YuanTong 1",
        "-U ZhongTong 2",
        "+U ZhongTong 1",
    ];
    assert_eq!(carriers_changelog(&dir), expected);
}

#[test]
fn carriers_in_one_batch() {
    let dir = Dir::new();
    dir.write("job.sql", example("carriers") + &UPSERTS.concat());
    dir.run(REFRESH);
    assert_eq!(carriers_changelog(&dir), ["+I YuanTong 1", "+I ZhongTong 1"]);
    dir.write("other.sql", "SELECT SUM(order_cnt) AS orders FROM continuous_tms_res");
    assert_eq!(dir.run("view-refresh other.sql --final").stdout, "{\"orders\":2}\n");
}

#[test]
fn the_ticker_prints_until_it_is_stopped() {
    let dir = Dir::new();
    dir.write("job.sql", example("ticker"));
    let job = dir.command("sh -c 'exec view-refresh job.sql >&2'").spawn();
    crate::support::wait_until("two rows are printed", || job.stderr().matches("+I(").count() >= 2);
    job.stop(libc::SIGTERM).exits(0);
}

/// A database of its own in MySQL, in place of the examples' `shop`.
struct Shop {
    dir: Dir,
    name: String,
}

impl Shop {
    fn new(script: &str, tables: &str) -> Shop {
        let shop = Shop { dir: Dir::new(), name: unique() };
        sql("mysql", &format!("CREATE DATABASE {}", shop.name));
        shop.sql(tables);
        let address = server("mysql");
        let port = address.rsplit(':').next().unwrap().split('/').next().unwrap();
        shop.dir.write("job.sql", example(script).replace("3306", port).replace("shop", &shop.name));
        shop
    }

    fn with_staff(script: &str) -> Shop {
        Shop::new(
            script,
            "CREATE TABLE base (base_id INT PRIMARY KEY, base_location TEXT);
             CREATE TABLE stuff (stuff_id INT PRIMARY KEY, stuff_base_id INT, stuff_name TEXT);
             CREATE TABLE wide_stuff (stuff_id INT PRIMARY KEY, base_id INT, base_location TEXT, stuff_name TEXT);
             INSERT INTO base VALUES (1, 'bj'), (2, 'sh');
             INSERT INTO stuff VALUES (1, 1, 'zhangsan'), (2, 1, 'lisi'), (3, 2, 'wangliu')",
        )
    }

    fn sql(&self, statements: &str) -> String {
        sql("mysql", &format!("USE {}; {statements}", self.name))
    }

    /// What a refresh prints after `statements`.
    fn after(&self, statements: &str) -> String {
        self.sql(statements);
        self.dir.run(REFRESH).stdout
    }

    fn wide(&self) -> String {
        self.sql("SELECT * FROM wide_stuff ORDER BY stuff_id").trim().replace('\t', ",").replace('\n', " ")
    }
}

#[test]
#[ignore = "needs MySQL"]
fn a_wide_table_follows_both_of_its_tables() {
    let shop = Shop::with_staff("wide-table");
    assert_eq!(shop.after("").lines().count(), 2 + 3 + 3);
    let printed = shop.after("UPDATE stuff SET stuff_name = 'wangwu' WHERE stuff_id = 3");
    assert!(printed.contains("-U(3,2,sh,wangliu)\n+U(3,2,sh,wangwu)\n"), "{printed}");
    shop.after("DELETE FROM stuff WHERE stuff_id = 2");
    assert_eq!(shop.wide(), "1,1,bj,zhangsan 3,2,sh,wangwu");
    shop.after("UPDATE base SET base_location = 'gz' WHERE base_id = 1");
    assert_eq!(shop.wide(), "1,1,gz,zhangsan 3,2,sh,wangwu");
}

#[test]
#[ignore = "needs MySQL"]
fn a_wide_table_equals_the_servers_own_join_wherever_a_refresh_is_killed() {
    let mut kills = Kills::default();
    for_seeds(1, |rng| {
        let shop = Shop::with_staff("wide-table");
        for _ in 0..8 {
            let change = |_| match (rng.u8(..4), rng.u8(1..8), rng.u8(1..4), rng.u16(..)) {
                (0, _, base, name) => format!("REPLACE INTO base VALUES ({base}, 'city {name}');"),
                (1, id, base, _) => format!(
                    "DELETE FROM stuff WHERE stuff_id = {id}; DELETE FROM base WHERE base_id = {base} AND {id} < 3;"
                ),
                (_, id, base, name) => format!("REPLACE INTO stuff VALUES ({id}, {base}, 'name {name}');"),
            };
            shop.sql(&(0..4).map(change).collect::<String>());
            kills.attempt(shop.dir.command(REFRESH), pick(&DRIVER_POINTS, rng));
            shop.after("");
            assert_eq!(
                shop.sql("SELECT * FROM wide_stuff ORDER BY 1"),
                shop.sql("SELECT stuff_id, base_id, base_location, stuff_name FROM stuff JOIN base ON stuff_base_id = base_id ORDER BY 1")
            );
        }
    });
}

#[test]
#[ignore = "needs MySQL"]
fn a_lookup_affects_later_rows_and_takes_back_what_it_wrote() {
    let shop = Shop::with_staff("lookup");
    shop.after("");
    assert_eq!(shop.after("UPDATE base SET base_location = 'gz' WHERE base_id = 1"), "");
    assert_eq!(shop.after("INSERT INTO stuff VALUES (4, 1, 'zhaoliu')"), "+I(4,1,gz,zhaoliu)\n");
    assert_eq!(shop.after("DELETE FROM stuff WHERE stuff_id = 2"), "-D(2,1,bj,lisi)\n");
    assert_eq!(shop.wide(), "1,1,bj,zhangsan 3,2,sh,wangliu 4,1,gz,zhaoliu");
}

const T: &str = "CREATE TABLE t (id INT PRIMARY KEY, name TEXT, changed TIMESTAMP(6) NULL)";

#[test]
#[ignore = "needs MySQL"]
fn a_sequence_fills_a_table() {
    let shop = Shop::new("sequence", T);
    // A million rows take over a minute without optimization.
    shop.dir.write("job.sql", shop.dir.read("job.sql").replace("end' = '1000000'", "end' = '50000'"));
    shop.after("");
    assert_eq!(
        shop.sql("SELECT COUNT(name), MIN(id), MAX(id), COUNT(changed) FROM t"),
        "50000\t1\t50000\t0\n"
    );
}

#[test]
#[ignore = "needs MySQL"]
fn a_mirror_keeps_microseconds() {
    let shop = Shop::new("mirror", &format!("{T}; CREATE TABLE t_copy LIKE t"));
    shop.after("INSERT INTO t VALUES (1, 'a', '2026-01-02 03:04:05.678901'), (2, 'b', NULL)");
    shop.after("UPDATE t SET changed = '2026-01-02 03:04:05.000001' WHERE id = 2");
    let rows = "1\ta\t2026-01-02 03:04:05.678901\n2\tb\t2026-01-02 03:04:05.000001\n";
    assert_eq!(shop.sql("SELECT * FROM t_copy ORDER BY id"), rows);
}

#[test]
#[ignore = "needs Kafka and Flink"]
fn the_same_file_runs_on_flink() {
    let dir = Dir::new();
    let kafka = server("kafka");
    let order = |n: u32| {
        let paid_at = format!("2026-01-01 12:{:02}:{:02}", n / 60, n % 60);
        json!({"city": (["北京", "Köln"][n as usize % 2]), "amount": f64::from(n) / 4.0, "paid_at": paid_at})
    };
    dir.write("orders.jsonl", lines(&(0..300).map(order).collect::<Vec<_>>()));
    let runner = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/dev/bench/flink_sql.py");
    let flink = format!("{} {runner} job.sql 1 {}", server("flink"), server("flink_kafka"));
    let [ours, theirs] = [REFRESH, &flink].map(|line| {
        let shop = unique();
        let broker = kafka.trim_start_matches("kafka://");
        dir.write("job.sql", example("kafka").replace("shop", &shop).replace("127.0.0.1:9092", broker));
        dir.run(&format!("stream-copy orders.jsonl --to {kafka}/{shop}-orders"));
        // Flink does not create its topic.
        dir.run(&format!("stream-copy --to {kafka}/{shop}-sales"));
        dir.run(line);
        let sales = dir.run(&format!("stream-copy {kafka}/{shop}-sales")).records().into_iter().map(by_value);
        sales.map(|row| (format!("{} {}", row["city"], row["minute"]), row)).collect::<BTreeMap<_, _>>()
    });
    assert_eq!((ours.len(), &ours), (10, &theirs));
}
