//! Servers whose global settings differ from the defaults, for good or for the length of a failover.

use std::net::TcpListener;

use serde_json::json;

use super::mysql::defined;
use super::redis::redis;
use super::{all, ids_at, numbered};
use crate::support::servers::{address_on, alone, follow_until, for_backends, name_in, sql, unique};
use crate::support::{Dir, wait_until};
use crate::tables::{rows, sync};

for_backends!(mysql, mariadb; [
    no_global_setting_cuts_a_result_short,
    a_follower_outlasts_a_read_only_primary,
]);

/// Runs `test`, and then `undo` even if it fails.
fn and_undo(test: impl FnOnce(), undo: impl FnOnce()) {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(test));
    undo();
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

fn no_global_setting_cuts_a_result_short(backend: &str) {
    alone(|| {
        let (dir, table, sql) = defined(backend, "");
        let time_limit =
            if backend == "mysql" { ("max_execution_time", "1") } else { ("max_statement_time", "0.001") };
        let settings =
            [("sql_select_limit", "2"), ("max_join_size", "1"), ("completion_type", "'RELEASE'"), time_limit];
        let set = |is_default: bool| {
            let each = settings.map(|(name, value)| {
                format!("GLOBAL {name} = {}", if is_default { "DEFAULT" } else { value })
            });
            sql(&format!("SET {}", each.join(", ")));
        };
        dir.write("in.jsonl", numbered(0..5).replace('}', ",\"n\":1}"));
        let test = || {
            set(false);
            for _ in 0..2 {
                dir.run(&format!(
                    "table-sync in.jsonl --key id --merge aggregation --agg n=sum --to {table}"
                ));
            }
            assert_eq!(rows(&dir, &format!("{table} --select n")), vec![json!({"n": 2}); 5]);
            let joined = dir.command(&format!("dim-join --dim {table} --on id")).stdin(numbered(0..5)).run();
            assert!(joined.exits(0).records().iter().all(|record| record["n"] == 2));
            // A view of it that takes longer than the limit. Making it may too, so the limit is lifted for that.
            let view = "CREATE VIEW $T_slow AS SELECT id, SLEEP(0.01) AS was_cut FROM $T";
            sql(&format!("SET SESSION {} = 0; {view}", time_limit.0));
            assert_eq!(rows(&dir, &format!("{table}_slow --select was_cut")), vec![json!({"was_cut": 0}); 5]);
        };
        and_undo(test, || set(true));
    });
}

/// A follower must wait from `demote` until `promote`.
fn through_failover(table: &str, said: &str, demote: impl FnOnce(), promote: impl FnOnce()) {
    let dir = Dir::new();
    dir.append("in.jsonl", numbered(0..2));
    let line =
        format!("table-sync in.jsonl --key id --job j --follow --checkpoint-interval 20ms --to {table}");
    let mut job = dir.command(&line).spawn();
    follow_until(&mut job, "it has begun", || ids_at(&dir, table) == [0, 1]);
    let wait = || {
        demote();
        dir.append("in.jsonl", numbered(2..4));
        wait_until("it has met the failover", || job.stderr().contains(said));
    };
    and_undo(wait, promote);
    follow_until(&mut job, "it has caught up", || ids_at(&dir, table) == all(0..4));
    job.stop(libc::SIGTERM).exits(0);
}

fn a_follower_outlasts_a_read_only_primary(backend: &str) {
    alone(|| {
        // Root may write to a read-only server.
        let user = unique();
        sql(backend, &format!("CREATE USER {user}@'127.0.0.1'; GRANT ALL ON test.* TO {user}@'127.0.0.1'"));
        let table = address_on(backend).replace("root@", &format!("{user}@"));
        let set = |value: u8| drop(sql(backend, &format!("SET GLOBAL read_only = {value}")));
        through_failover(&table, "error 1290", || set(1), || set(0));
    });
}

#[test]
#[ignore = "needs a server"]
fn a_follower_outlasts_a_redis_that_is_a_replica_for_a_while() {
    alone(|| {
        let table = address_on("redis");
        let silent_primary = TcpListener::bind("127.0.0.1:0").unwrap();
        let demote = || {
            redis(&format!("replicaof 127.0.0.1 {}", silent_primary.local_addr().unwrap().port()));
            Dir::new().run(&format!("table-query {table}")).says("has lost its primary");
        };
        through_failover(&table, "READONLY", demote, || drop(redis("replicaof no one")));
    });
}

#[test]
#[ignore = "needs a server"]
fn histories_that_redis_has_evicted_are_not_taken_as_none() {
    let dir = Dir::new();
    let [table, store] = ["redis"; 2].map(address_on);
    let lines = [
        format!("table-sync in.jsonl --key id --sequence id --job a --to {table}"),
        format!("uv-dedupe in.jsonl --user id --by id --store {store} --job b --to table:uv"),
    ];
    dir.append("in.jsonl", numbered(0..2));
    for line in &lines {
        dir.run(line);
    }
    redis(&format!("del _rtdw:{}:histories _rtdw:{}:histories", name_in(&table), name_in(&store)));
    dir.append("in.jsonl", numbered(1..2));
    for line in &lines {
        dir.fail(line, 2, "evicted or lost");
    }
}

#[test]
#[ignore = "needs MariaDB's server program"]
fn where_case_is_folded_two_spellings_are_one_table() {
    let dir = Dir::new();
    // The setting is fixed when a server's data is made, so this test has a server of its own.
    address_on("mariadb");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    dir.run("mkdir -p data/db");
    let data = dir.path("data").display().to_string();
    let user = dir.run("id -un").stdout;
    let mut server = dir
        .command(&format!(
            "/usr/sbin/mariadbd --no-defaults --user={user} --datadir={data} --tmpdir={data} --socket=socket \
             --bind-address=127.0.0.1 --port={port} --skip-grant-tables --lower-case-table-names=1"
        ))
        .spawn();
    wait_until("the server is up", || {
        server.has_ended() || server.stderr().contains("ready for connections")
    });
    let db = format!("mysql://root@127.0.0.1:{port}/db");
    let write = |table: &str, v: u64| {
        sync(&dir, &[json!({"id": 1, "v": v})], &format!("--key id --sequence v --to {db}/{table}"));
    };
    write("Sales", 5);
    write("sales", 4);
    write("SALES", 3);
    assert_eq!(rows(&dir, &format!("{db}/sales")), [json!({"id": 1, "v": 5})]);

    // The first release kept the marks under the spelling of the address.
    let rename =
        ["commits", "histories"].map(|side| format!("UPDATE _rtdw_{side} SET table_name = 'Sales';"));
    dir.run(&format!("mariadb --no-defaults -h 127.0.0.1 -P {port} db -e \"{}\"", rename.concat()));
    write("sales", 2);
    assert_eq!(rows(&dir, &format!("{db}/sales")), [json!({"id": 1, "v": 5})]);

    dir.write(
        "in.jsonl",
        numbered(1..2).replace('{', "{\"_table\":\"T\",")
            + &numbered(2..3).replace('{', "{\"_table\":\"t\","),
    );
    dir.run(&format!("table-sync in.jsonl --key id --job j --to {db}/{{table}}"));
    assert_eq!(ids_at(&dir, &format!("{db}/t")), [1, 2]);
}
