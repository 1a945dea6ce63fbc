//! `warehouse-admin init`, and the warehouses that it writes.

use serde_json::{Value, json};

use crate::support::servers::{server, sql, unique};
use crate::support::{Dir, Ran};

/// A folder that only a careless script would take for code.
const MINE: &str = "it's $(touch pwned) 100% 仓";

/// Two visitors make three requests on the first day, and one makes one on the second.
const VISITS: [(&str, u32); 4] = [("10.0.0.1", 1), ("10.0.0.2", 1), ("10.0.0.1", 1), ("10.0.0.1", 2)];

fn combined((address, day): (&str, u32)) -> String {
    format!("{address} - - [0{day}/Jan/2026:10:00:00 +0000] \"GET /a HTTP/1.1\" 200 5 \"-\" \"curl\"\n")
}

fn init(dir: &Dir, flags: &str) -> Ran {
    dir.command(&format!("warehouse-admin init \"{MINE}\" {flags}")).run()
}

/// As cron runs it: with no variable, and from another folder.
#[track_caller]
fn run_silently(dir: &Dir, schedules: &str) {
    let script = dir.path(&format!("{MINE}/run.sh"));
    let ran = dir.run(&format!("env -i --chdir=/ PATH=/usr/bin:/bin \"{}\" {schedules}", script.display()));
    assert_eq!(ran.stdout + &ran.stderr, "");
    dir.command("find . -name pwned -exec false {} +").run().exits(0);
}

fn cells(dir: &Dir, table: &str, columns: &[&str]) -> Value {
    let records = dir.run(&format!("table-query 'table:{table}'")).records();
    let mut rows: Vec<Vec<_>> =
        records.iter().map(|row| columns.iter().map(|name| row[name].clone()).collect()).collect();
    rows.sort_by_key(|row| json!(row).to_string());
    json!(rows)
}

#[track_caller]
fn assert_traffic(dir: &Dir) {
    let expected = json!([["2026-01-01", 3, 2], ["2026-01-02", 1, 1]]);
    assert_eq!(cells(dir, "dm_traffic", &["stat_date", "pv", "uv"]), expected);
}

#[test]
fn a_log_alone_gives_marts_and_a_new_file_is_a_new_step() {
    let dir = Dir::new();
    dir.write("my logs/access.log", VISITS.map(combined).concat());
    init(&dir, "--log 'my logs/access.log*'").exits(0);
    run_silently(&dir, "minutely hourly nightly daily");
    assert_traffic(&dir);
    assert_eq!(cells(&dir, "dm_example", &["label", "row_count"]), json!([["200", 4]]));
    assert_eq!(dir.run("table-query warehouse/archive/traffic --count").stdout, "4\n");
    assert!(dir.read("warehouse/app/report.html").contains("dm_traffic"));
    assert!(
        dir.run(&format!("\"./{MINE}/step.sh\" reconcile 2026-01-01 2026-01-03"))
            .stdout
            .contains("The sides match.")
    );

    // Its name sorts before that of the step which feeds it.
    let view = "-- Runs: minutely\r\n-- reads: table:dm_*\r
        CREATE TEMPORARY TABLE t (pv BIGINT) WITH ('connector' = 'rtdw', 'address' = 'table:dm_traffic');
        CREATE TABLE total (k INT PRIMARY KEY NOT ENFORCED, pv BIGINT);
        INSERT INTO total SELECT 1, SUM(pv) FROM t";
    dir.write(&format!("{MINE}/a.sql"), view);
    dir.append("my logs/access.log", combined(VISITS[0]));
    run_silently(&dir, "minutely");
    assert_eq!(cells(&dir, "total", &["pv"]), json!([[5]]));

    let run = format!("\"./{MINE}/run.sh\" minutely");
    dir.write(&format!("{MINE}/a.sql"), view.replace("SUM(pv)", "SUM(none)"));
    dir.fail(&run, 1, "a.sql:5:");
    dir.write(&format!("{MINE}/a.sql"), view.replace("minutely", "minutly"));
    dir.fail(&run, 1, "a.sql needs a comment 'runs:'");
    dir.write(&format!("{MINE}/a.sql"), format!("-- writes: stream:ods_traffic\n{view}"));
    dir.fail(&run, 1, "circle");
}

#[test]
fn it_never_overwrites_an_edited_file() {
    let dir = Dir::new();
    dir.write("access.log", VISITS.map(combined).concat());
    init(&dir, "--log access.log").exits(0);
    for name in ["config.sh", "dm-traffic.sh"] {
        dir.append(&format!("{MINE}/{name}"), "# mine\n");
    }
    let said = init(&dir, "--log access.log --visitor http_user_agent").exits(0).stdout;
    assert!(said.contains("dm-traffic.sh stays as it is.") && said.contains("config.sh.new"), "{said}");
    for name in ["config.sh", "dm-traffic.sh"] {
        assert!(dir.read(&format!("{MINE}/{name}")).ends_with("# mine\n"));
    }
    assert!(dir.read(&format!("{MINE}/config.sh.new")).contains("http_user_agent"));
}

#[test]
fn every_fault_is_named_before_anything_is_written() {
    let dir = Dir::new();
    dir.write("access.log", "{\"when\":\"2026-01-01 10:00:00\",\"who\":1}\n");
    dir.write("items.csv", "id,name\n1,a\n1,b\n");
    init(&dir, "--log access.log --dimension items=items.csv --key id")
        .exits(1)
        .says("- --log")
        .says("- --dimension items");
    init(&dir, "--log access.log --log-format json").exits(1).says("--time");
    init(&dir, "--log access.log --log-format json --time when").exits(1).says("--visitor");
    init(&dir, "").exits(2).says("name a source");
    assert!(!dir.path(MINE).exists() && !dir.path("warehouse").exists());
    init(&dir, "--log access.log --log-format json --time when --visitor who").exits(0);
    run_silently(&dir, "minutely hourly");
}

#[test]
fn a_dimension_follows_the_newest_finished_snapshot_however_those_are_named() {
    let layouts = [
        ("dt=2026-01-0#/part.csv", true),
        ("ds=2026010#/part.csv", false),
        ("year=2026/month=01/day=0#/part.csv", true),
        ("[items] 2026-01-0#.csv", false),
    ];
    for (layout, is_marked) in layouts {
        let dir = Dir::new();
        let export = |day: &str, is_finished: bool| {
            let path = format!("an export/{}", layout.replace('#', day));
            dir.write(&path, format!("id,name\n1,day {day}\n"));
            if is_marked && is_finished {
                dir.write(&path.replace("part.csv", "_SUCCESS"), "");
            }
        };
        dir.write("access.log", VISITS.map(combined).concat());
        export("1", true);
        export("2", true);
        init(&dir, "--log access.log --dimension 'items=an export' --key id").exits(0);
        run_silently(&dir, "nightly");
        assert_eq!(cells(&dir, "dim_items", &["name"]), json!([["day 2"]]), "{layout}");
        export("3", true);
        export("4", false);
        run_silently(&dir, "nightly");
        let newest = if is_marked { "day 3" } else { "day 4" };
        assert_eq!(cells(&dir, "dim_items", &["name"]), json!([[newest]]), "{layout}");
        dir.run("touch -d '3 days ago' warehouse/steps/items.snapshot");
        dir.fail(&format!("\"./{MINE}/run.sh\" nightly"), 1, "has no new");
    }
}

/// Databases of a test's own. `DB` in a statement or a flag stands for the start of their names.
struct Databases(String);

impl Databases {
    fn with(statements: &str) -> Databases {
        let databases = Databases(format!("{}x", unique()));
        databases.sql(&format!("CREATE DATABASE DB; USE DB; {statements}"));
        databases
    }

    fn sql(&self, statements: &str) -> String {
        sql("mysql", &format!("SET NAMES utf8mb4, sql_mode = ''; {}", statements.replace("DB", &self.0)))
    }

    fn flags(&self, tables: &str) -> String {
        format!(
            "--mysql {} --tables '{}'",
            server("mysql").trim_end_matches("/test"),
            tables.replace("DB", &self.0)
        )
    }
}

impl Drop for Databases {
    fn drop(&mut self) {
        for name in self.sql("SHOW DATABASES LIKE 'DB%'").lines().filter(|name| !name.contains(' ')) {
            self.sql(&format!("DROP DATABASE {name}"));
        }
    }
}

#[test]
#[ignore = "needs a server"]
fn tables_without_a_key_or_a_row_are_mirrored() {
    let dir = Dir::new();
    let db = Databases::with(
        "CREATE TABLE loans (id INT PRIMARY KEY, lent_at DATETIME, fee DECIMAL(6, 2));
         INSERT INTO loans VALUES (1, '2026-01-01 10:00:00', 1.5), (2, '2026-01-01 11:00:00', 2), (3, NULL, NULL);
         CREATE TABLE audit (what TEXT, day DATE, size DOUBLE, data BLOB, n BIGINT UNSIGNED, doc JSON, span TIME);
         INSERT INTO audit VALUES ('a', '0000-00-00', 1e20, x'00ff', ~0, '{\"a\": 1}', '100:00:00'), ('b', NULL, 0, '', 0, NULL, NULL);
         INSERT INTO audit SELECT * FROM audit;
         CREATE TABLE unused (n INT); CREATE TABLE traffic (id INT PRIMARY KEY); CREATE VIEW seen AS SELECT 1",
    );
    dir.write("access.log", VISITS.map(combined).concat());
    init(&dir, &format!("{} --log access.log", db.flags("DB.*"))).exits(0);
    run_silently(&dir, "minutely");
    assert_traffic(&dir);
    let example = cells(&dir, "dm_example", &["stat_date", "row_count", "total"]);
    assert_eq!(example, r#"[["2026-01-01", 2, 3.50], ["unknown", 1, null]]"#.parse::<Value>().unwrap());

    db.sql("USE DB; DELETE FROM audit WHERE what = 'a' LIMIT 1; CREATE TABLE later (id INT PRIMARY KEY) SELECT 7 AS id");
    // The hourly run compares each mirror with its table.
    run_silently(&dir, "hourly daily");
    assert_eq!(cells(&dir, "ods_audit", &["what"]), json!([["a"], ["b"], ["b"]]));
    assert_eq!(cells(&dir, "ods_later", &["id"]), json!([[7]]));
    assert_eq!(
        dir.run("ls warehouse/checks").stdout,
        "ods_audit\nods_loans\nods_traffic\nods_unused\ntraffic\n"
    );
}

#[test]
#[ignore = "needs a server"]
fn shards_become_one_mirror_and_a_log_takes_its_format_from_nginx() {
    let dir = Dir::new();
    let mut statements =
        "CREATE TABLE users (id INT PRIMARY KEY, name TEXT) SELECT 1 AS id, 'a' AS name;".to_owned();
    for (db, table) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        statements += &format!(
            "CREATE DATABASE IF NOT EXISTS DB_{db};
             CREATE TABLE DB_{db}.trips_{table} (id INT PRIMARY KEY, city VARCHAR(9)) SELECT 2 * {db} + {table} AS id, 'Oslo' AS city;"
        );
    }
    let db = Databases::with(&statements);
    dir.write("nginx.conf", "http { log_format a '$request'; log_format piped '$time_iso8601|$remote_addr|\"$request\"|$status'; }");
    let line = |(address, day)| format!("2026-01-0{day}T10:00:00+00:00|{address}|\"GET / HTTP/1.1\"|200\n");
    dir.write("access.log", VISITS.map(line).concat());
    let flags = format!("{} --log access.log --nginx-conf nginx.conf --log-name piped", db.flags("DB*.*"));
    assert!(init(&dir, &flags).exits(0).stdout.contains("4 shards"));
    run_silently(&dir, "minutely");
    assert_traffic(&dir);
    db.sql("DROP TABLE DB_0.trips_1");
    run_silently(&dir, "minutely hourly");
    assert_eq!(cells(&dir, "ods_trips", &["id"]), json!([[0], [2], [3]]));
    assert_eq!(cells(&dir, "ods_users", &["name"]), json!([["a"]]));
    assert_eq!(cells(&dir, "dm_example", &["label", "row_count"]), json!([["Oslo", 3]]));
}

#[test]
#[ignore = "needs a server, shellcheck and systemd-analyze"]
fn names_with_spaces_quotes_and_chinese_stay_text() {
    let dir = Dir::new();
    let db = Databases::with(
        "CREATE TABLE `订单 it's $(touch pwned)` (`编 号` INT PRIMARY KEY, `日``期'` DATE, `@NAME@\"` DECIMAL(5, 1));
         INSERT INTO `订单 it's $(touch pwned)` VALUES (1, '2026-01-01', 2.5);
         CREATE TABLE `a\"b/c?d%@;` (`x'); DROP` TEXT, `select` INT); INSERT INTO `a\"b/c?d%@;` VALUES ('-- 好', 1)",
    );
    let line = |(address, day)| {
        format!("{}\n", json!({"time_iso8601": format!("2026-01-0{day}T10:00:00Z"), "访 客": address}))
    };
    dir.write("access.log", VISITS.map(line).concat());
    let said =
        init(&dir, &format!("{} --log access.log --log-format json --visitor '访 客'", db.flags("DB.*")))
            .exits(0)
            .stdout;
    run_silently(&dir, "minutely hourly daily");
    assert_traffic(&dir);
    let mirrors: Vec<_> =
        said.lines().filter_map(|line| line.strip_prefix("table:")?.split(' ').next()).collect();
    assert_eq!(cells(&dir, mirrors[0], &["x'); DROP", "select"]), json!([["-- 好", 1]]));
    assert_eq!(cells(&dir, mirrors[1], &["编 号"]), json!([[1]]));
    assert_eq!(cells(&dir, "dm_example", &["stat_date", "total"]), json!([["2026-01-01", 2.5]]));

    let in_folder =
        |script: &str| dir.command(&format!("env --chdir=\"{MINE}\" sh -e")).stdin(script).run().exits(0);
    // It wonders at a $ in single quotes.
    in_folder("shellcheck --external-sources --exclude SC2016 *.sh");
    assert_eq!(in_folder("systemd-analyze verify systemd/*.target").stderr, "");
    let command = dir
        .read(&format!("{MINE}/crontab"))
        .lines()
        .find_map(|line| line.strip_prefix("* * * * *"))
        .unwrap()
        .replace("\\%", "%");
    assert_eq!(in_folder(&command).stderr, "");
}

#[test]
#[ignore = "needs a server"]
fn a_missing_privilege_gets_its_cure_and_no_password_is_saved() {
    let dir = Dir::new();
    let db =
        Databases::with("CREATE TABLE t (id INT PRIMARY KEY); CREATE USER DB IDENTIFIED BY 'open-sesame'");
    let flags = db.flags("DB.*").replace("root@", &format!("{}:open-sesame@", db.0));
    for _ in 0..2 {
        let refused = init(&dir, &flags).exits(1);
        assert!(!dir.path(MINE).exists() && !refused.stderr.contains("sesame"));
        for line in refused.stderr.lines().filter_map(|line| line.split_once("run GRANT")) {
            db.sql(&format!("GRANT {}", line.1));
        }
    }
    assert!(init(&dir, &flags).exits(0).stdout.contains("The password is not saved"));
    dir.command("grep -r sesame .").run().exits(1);
    let run = dir
        .command(&format!("\"./{MINE}/run.sh\" minutely hourly"))
        .env("RTDW_MYSQL_PASSWORD", "open-sesame");
    assert_eq!(run.run().exits(0).stderr, "");
    db.sql("DROP USER DB");
}

#[test]
fn help_leaves_out_the_flags_that_do_nothing_and_they_are_still_accepted() {
    let dir = Dir::new();
    for (command, idle) in [
        ("data-gen", "--allow-truncate"),
        ("warehouse-admin status", "--rejects"),
        ("warehouse-admin drop", "--memory"),
    ] {
        let help = dir.run(&format!("{command} --help")).stdout;
        assert!(help.contains("--home") && !help.contains(idle), "{help}");
    }
    dir.run("data-gen items --allow-truncate --to stream:items");
    dir.run("warehouse-admin status --memory 1G --allow-missing a");
}
