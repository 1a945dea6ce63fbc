//! Capture from real servers.

mod changes;
mod charsets;
mod ddl;
mod hidden;
mod instance;
mod mirrors;
mod outputs;
mod positions;
mod preflight;
mod snapshots;
mod soak;
mod statements;
mod stored;
mod transactions;
mod travel;
mod types;

use instance::Instance;
use mysql::Conn;
use mysql::prelude::Queryable;
use serde_json::Value;

use crate::capture::outline;
use crate::support::servers::{server, unique};
use crate::support::{Dir, Ran, records};

/// A database of the test's own, and a folder in which to capture it.
struct Db {
    dir: Dir,
    name: String,
    port: u16,
    connection: Conn,
    is_mariadb: bool,
    /// How many records of the job's output have been looked at.
    seen: usize,
}

fn connect(port: u16, db: &str) -> mysql::Result<Conn> {
    let options = mysql::OptsBuilder::new()
        .ip_or_hostname(Some("127.0.0.1"))
        .tcp_port(port)
        .user(Some("root"))
        .prefer_socket(false);
    Conn::new(options.db_name(Some(db)).init(vec!["SET NAMES utf8mb4, time_zone = '+00:00'"]))
}

/// Runs statements, and gives the rows of all of them with tabs between the values.
fn try_sql(connection: &mut Conn, statements: &str) -> mysql::Result<Vec<String>> {
    let mut sets = connection.query_iter(statements)?;
    let mut rows = Vec::new();
    while let Some(set) = sets.iter() {
        for row in set {
            let text = |value| {
                mysql::from_value::<Option<Vec<u8>>>(value)
                    .map_or("NULL".into(), |bytes| String::from_utf8_lossy(&bytes).into_owned())
            };
            rows.push(row?.unwrap().into_iter().map(text).collect::<Vec<_>>().join("\t"));
        }
    }
    Ok(rows)
}

impl Db {
    /// On the server `mysql` or `mariadb` that all tests share.
    fn on(name: &str) -> Db {
        Db::at(server(name).rsplit_once(':').unwrap().1.trim_end_matches("/test").parse().unwrap())
    }

    fn at(port: u16) -> Db {
        let name = unique();
        let mut connection = connect(port, "test").unwrap();
        let version = try_sql(
            &mut connection,
            &format!("CREATE DATABASE {name} CHARACTER SET utf8mb4; USE {name}; SELECT VERSION()"),
        )
        .unwrap();
        Db { dir: Dir::new(), name, port, connection, is_mariadb: version[0].contains("MariaDB"), seen: 0 }
    }

    fn another(&self) -> Conn {
        connect(self.port, &self.name).unwrap()
    }

    #[track_caller]
    fn sql(&mut self, statements: &str) -> Vec<String> {
        try_sql(&mut self.connection, statements)
            .unwrap_or_else(|error| panic!("{error} in {statements:.2000}"))
    }

    /// Fills `table` with `count` rows of `values`, in which `n` counts from 1.
    fn fill(&mut self, table: &str, count: usize, values: &str) {
        let limit = if self.is_mariadb { "max_recursive_iterations" } else { "cte_max_recursion_depth" };
        let numbers =
            format!("WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count})");
        self.sql(&format!("SET {limit} = {count}; INSERT INTO {table} {numbers} SELECT {values} FROM s"));
    }

    /// Captures all its tables, unless `flags` names some. `DB` stands for the database.
    fn line(&self, flags: &str) -> String {
        let tables = if flags.contains("--tables") { "" } else { "--tables 'DB.*'" };
        format!("binlog-to-kafka mysql://root@127.0.0.1:{} {tables} {flags}", self.port)
            .replace("DB.", &format!("{}.", self.name))
    }

    fn job(&self, flags: &str) -> String {
        self.line(&format!("--job j --to out.jsonl {flags}"))
    }

    #[track_caller]
    fn run(&self, flags: &str) -> Ran {
        self.dir.run(&self.line(flags))
    }

    fn output(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.dir.path("out.jsonl")).unwrap_or_default();
        records(&text[..text.rfind('\n').map_or(0, |end| end + 1)])
    }

    /// Runs the job, which must say nothing, and gives its new records.
    #[track_caller]
    fn next(&mut self, flags: &str) -> Vec<Value> {
        assert_eq!(self.dir.run(&self.job(flags)).stderr, "");
        let new = self.output().split_off(self.seen);
        self.seen += new.len();
        new
    }

    #[track_caller]
    fn expect(&mut self, flags: &str, expected: &[&str]) {
        assert_eq!(outline(&self.next(flags)), expected);
    }

    /// Has `realtime-vs-offline-check` compare a mirror with its table.
    #[track_caller]
    fn check(&self, mirror: &str, table: &str, key: &str) {
        let source = format!("mysql://root@127.0.0.1:{}/{}/{table}", self.port, self.name);
        self.dir
            .run(&format!("realtime-vs-offline-check --realtime '{mirror}' --offline {source} --key {key}"));
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        drop(try_sql(
            &mut self.connection,
            &format!(
                "ROLLBACK; SET lock_wait_timeout = 2, innodb_lock_wait_timeout = 2; DROP DATABASE {}",
                self.name
            ),
        ));
    }
}

/// Makes a test of each listed function for each server, which it gets to itself.
macro_rules! for_instances {
    ($($module:ident = $kind:literal),+; $tests:tt) => {
        $(for_instances!(@module $module $kind $tests);)+
    };
    (@module $module:ident $kind:literal [$($test:ident),+ $(,)?]) => {
        mod $module {
            $(#[test] #[ignore = "needs a server"] fn $test() { super::$test(&super::Instance::start($kind)) })+
        }
    };
}
use for_instances;
