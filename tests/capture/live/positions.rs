//! Failover, purges, taking over, and connections that die.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst};

use super::{Db, Instance, connect, for_instances};
use crate::capture::{fold, outline, row};
use crate::support::servers::{follow_until, for_backends};
use crate::support::wait_until;

/// One address in front of a server, as a floating IP is.
#[derive(Clone)]
struct Relay {
    port: u16,
    target: Arc<AtomicU16>,
    /// Connections of an earlier generation pass nothing on, and stay open.
    generation: Arc<AtomicUsize>,
}

impl Relay {
    fn to(port: u16) -> Relay {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Relay {
            port: listener.local_addr().unwrap().port(),
            target: Arc::new(port.into()),
            generation: Arc::default(),
        };
        let shared = relay.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|client| shared.serve(client)));
        relay
    }

    fn serve(&self, client: TcpStream) {
        let server = TcpStream::connect(("127.0.0.1", self.target.load(SeqCst))).unwrap();
        for (mut from, mut to) in
            [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
        {
            let generation = self.generation.clone();
            let born = self.generation.load(SeqCst);
            let mut buffer = [0; 8192];
            std::thread::spawn(move || {
                while let Ok(len @ 1..) = from.read(&mut buffer) {
                    if generation.load(SeqCst) == born && to.write_all(&buffer[..len]).is_err() {
                        break;
                    }
                }
                drop(to.shutdown(Shutdown::Both));
            });
        }
    }

    fn go_silent_and_lead_to(&self, port: u16) {
        self.target.store(port, SeqCst);
        self.generation.fetch_add(1, SeqCst);
    }

    fn job(&self, db: &Db, flags: &str) -> String {
        db.job(flags).replace(&format!(":{}", db.port), &format!(":{}?timeout=2s", self.port))
    }
}

fn a_connection_that_dies_silently_is_made_again(server: &str) {
    let mut db = Db::on(server);
    db.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
    let relay = Relay::to(db.port);
    let mut job = db.dir.command(&relay.job(&db, "--follow --checkpoint-interval 10ms")).spawn();
    follow_until(&mut job, "it has begun", || db.output().len() == 1);
    relay.go_silent_and_lead_to(db.port);
    db.sql("INSERT INTO t VALUES (2)");
    follow_until(&mut job, "it has reconnected", || db.output().len() >= 2);
    job.stop(libc::SIGTERM).exits(0);
    assert_eq!(outline(&db.output()), ["+I t 1", "+I t 2"]);
}

/// The reader of stdout stands still, and meanwhile the server ends the connection, as its write timeout would.
fn a_connection_that_ends_behind_a_slow_sink_loses_nothing(server: &str) {
    let mut db = Db::on(server);
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, pad TEXT)");
    db.run("--job j");
    for batch in 0..40 {
        db.fill("t", 100, &format!("{batch} * 100 + n, REPEAT('x', 8000)"));
    }
    let relay = Relay::to(db.port);
    db.dir.run("mkfifo pipe");
    let job = db.dir.command(&relay.job(&db, "").replace("out.jsonl", "pipe")).spawn();
    let mut pipe = std::fs::File::open(db.dir.path("pipe")).unwrap();
    let mut text = vec![0; 1];
    pipe.read_exact(&mut text).unwrap();
    relay.go_silent_and_lead_to(db.port);
    pipe.read_to_end(&mut text).unwrap();
    job.wait().exits(0);
    let records = crate::support::records(std::str::from_utf8(&text).unwrap());
    assert!(records.iter().map(|record| record["id"].as_u64().unwrap()).eq(1..=4000));
}

for_backends!(mysql, mariadb; [
    a_connection_that_dies_silently_is_made_again,
    a_connection_that_ends_behind_a_slow_sink_loses_nothing,
]);

fn purge(server: &Instance) {
    server.sql("FLUSH BINARY LOGS");
    // MariaDB keeps a file until its transactions are durable.
    wait_until("the files are purged", || {
        server
            .sql(&format!(
                "PURGE BINARY LOGS TO '{}'; SHOW BINARY LOGS",
                server.end().split(':').next().unwrap()
            ))
            .len()
            == 1
    });
}

fn a_purge_stops_only_a_job_that_has_missed_something(server: &Instance) {
    let mut db = server.db();
    db.sql("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE gone LIKE t; CREATE TABLE busy LIKE t; INSERT INTO t VALUES (1), (2); INSERT INTO gone VALUES (1)");
    let flags = "--tables DB.t,DB.gone";
    db.next(flags);
    // The captured tables are quiet, and the position still moves.
    db.sql("INSERT INTO busy VALUES (1); FLUSH BINARY LOGS; INSERT INTO busy VALUES (2)");
    db.expect(flags, &[]);
    db.sql(&format!(
        "PURGE BINARY LOGS TO '{}'; INSERT INTO t VALUES (3)",
        server.end().split(':').next().unwrap()
    ));
    db.expect(flags, &["+I t 3"]);
    db.sql("DELETE FROM t WHERE id = 1; DROP TABLE gone; ALTER TABLE t ADD a INT");
    purge(server);
    db.dir.fail(&db.job(flags), 2, "--snapshot when-needed");
    db.dir.run(&db.job(&format!("{flags} --snapshot when-needed"))).says("taking a new snapshot");
    assert_eq!(fold(&db.output(), row), fold(&db.run(flags).records(), row));

    db.sql(if db.is_mariadb { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" });
    db.dir.fail(&db.job(flags), 2, "it was reset");
}

fn start_at_goes_on_where_another_tool_stopped(server: &Instance) {
    let mut db = server.db();
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, old INT); CREATE TABLE calm LIKE t; FLUSH BINARY LOGS; INSERT INTO t VALUES (1, 1)");
    let gtids =
        db.sql(if db.is_mariadb { "SELECT @@gtid_binlog_pos" } else { "SELECT @@gtid_executed" }).concat();
    let starts = [server.end(), gtids];
    db.sql("INSERT INTO t VALUES (2, 2); INSERT INTO calm VALUES (3, 3); ALTER TABLE calm ADD INDEX (old); ALTER TABLE t CHANGE old new INT; INSERT INTO t VALUES (4, 4)");
    db.dir.write("then.sql", "CREATE TABLE t (id INT PRIMARY KEY, old INT)");
    for start in starts.iter().filter(|start| !start.is_empty()) {
        assert_eq!(
            outline(&db.run(&format!("--start-at {start} --tables DB.calm")).records()),
            ["+I calm 3"]
        );
        db.dir.fail(&db.line(&format!("--start-at {start}")), 2, "--schema");
        let rows: Vec<_> = db
            .run(&format!("--start-at {start} --schema then.sql --on-ddl ignore"))
            .records()
            .iter()
            .map(|record| row(record).to_string())
            .collect();
        assert_eq!(rows, [r#"{"id":2,"old":2}"#, r#"{"id":3,"old":3}"#, r#"{"id":4,"new":4}"#]);
    }
    let flags = format!("--start-at {} --tables DB.calm --server-id 77", starts[0]);
    db.expect(&flags, &["+I calm 3"]);
    db.expect(&flags, &[]);
    db.dir.fail(&db.line(&format!("--start-at {}9", server.end())), 2, "ends before it");
}

fn both(server: &Instance) {
    start_at_goes_on_where_another_tool_stopped(server);
    a_purge_stops_only_a_job_that_has_missed_something(server);
}

mod one_server {
    use super::{Instance, both as takeover_and_purge, for_instances};

    for_instances!(mysql = "8.4", mysql_gtid = "8.4 gtid", mariadb = "mariadb"; [takeover_and_purge]);
}

/// A second server that replicates from the first, with offsets of its own.
fn replica_of(primary: &Instance, kind: &'static str) -> Instance {
    let replica = Instance::start(kind);
    let port = primary.port;
    replica.sql(&match kind {
        "mariadb" => format!("SET GLOBAL server_id = 2; RESET MASTER; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'root', MASTER_USE_GTID = slave_pos; START SLAVE"),
        _ => format!(
            "SET GLOBAL server_id = 2; FLUSH BINARY LOGS; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = {}; START REPLICA",
            u8::from(kind.ends_with("gtid"))
        ),
    });
    replica
}

fn await_rows(replica: &Instance, db: &Db, count: &str) {
    let query = format!("SELECT COUNT(*) FROM {}.t", db.name);
    wait_until("the replica has caught up", || {
        super::try_sql(&mut connect(replica.port, "test").unwrap(), &query).is_ok_and(|rows| rows == [count])
    });
}

fn fails_over(kind: &'static str) {
    let primary = Instance::start(kind);
    primary.sql(if kind == "mariadb" { "DO 1" } else { "RESET BINARY LOGS AND GTIDS" });
    let replica = replica_of(&primary, kind);
    let mut db = primary.db();
    let relay = Relay::to(primary.port);
    db.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
    let mut job = db.dir.command(&relay.job(&db, "--follow --checkpoint-interval 10ms")).spawn();
    follow_until(&mut job, "it has begun", || db.output().len() == 1);
    db.sql(if db.is_mariadb { "SET gtid_domain_id = 5" } else { "SET gtid_next = 'AUTOMATIC:tagged'" });
    db.sql("INSERT INTO t VALUES (2)");
    follow_until(&mut job, "it follows", || db.output().len() == 2);
    db.run("--job ahead");
    // This job's connection to the old primary stays open.
    let gentle = Relay::to(primary.port);
    let flags = "--follow --checkpoint-interval 10ms";
    let line = gentle.job(&db, flags).replace("--job j --to out.jsonl", "--job kept");
    let mut kept = db.dir.command(&format!("{line} --to kept.jsonl")).spawn();
    let kept_path = db.dir.path("kept.jsonl");
    let kept_count = || std::fs::read_to_string(&kept_path).unwrap_or_default().matches('\n').count();
    follow_until(&mut kept, "the other job has begun", || kept_count() == 2);
    gentle.target.store(replica.port, SeqCst);
    relay.go_silent_and_lead_to(replica.port);
    db.sql("INSERT INTO t VALUES (3)");
    await_rows(&replica, &db, "3");
    replica.sql(&format!("STOP REPLICA; INSERT INTO {}.t VALUES (4)", db.name));
    follow_until(&mut job, "it has failed over", || db.output().len() >= 4);
    job.stop(libc::SIGTERM).exits(0);
    follow_until(&mut kept, "it has left the quiet server", || kept_count() == 4);
    kept.stop(libc::SIGTERM).exits(0);
    replica.sql(&format!("INSERT INTO {}.t VALUES (5)", db.name));
    db.dir.run(&relay.job(&db, ""));
    assert_eq!((db.output().len(), fold(&db.output(), row)["t"].len()), (5, 5));

    db.sql("INSERT INTO t VALUES (6)");
    db.run("--job ahead");
    db.port = replica.port;
    db.dir.fail(&db.line("--job ahead"), 2, "lacks some of the transactions that were already read");
}

#[test]
#[ignore = "needs a server"]
fn mysql_fails_over_by_gtid() {
    fails_over("8.4 gtid");
}

#[test]
#[ignore = "needs a server"]
fn mariadb_fails_over_by_gtid() {
    fails_over("mariadb");
}

#[test]
#[ignore = "needs a server"]
fn another_servers_offset_is_refused() {
    let primary = Instance::start("8.4");
    let replica = replica_of(&primary, "8.4");
    let mut db = primary.db();
    db.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
    db.expect("", &["+I t 1"]);
    await_rows(&replica, &db, "1");
    db.port = replica.port;
    db.dir.fail(&db.job(""), 2, "of another server").says("--snapshot when-needed");
}
