//! The steps, as cron runs them.

use serde_json::json;

use super::{ROOT, Shop, job_status, sorted};
use crate::support::Dir;
use crate::support::servers::{address_on, follow_until, server};

#[test]
fn the_demo_runs_with_no_server_and_again_in_the_same_home() {
    let dir = Dir::new();
    let binaries = crate::support::binaries();
    let demo = || {
        let ran = dir
            .command(&format!("'{ROOT}/scripts/demo.sh'"))
            .env("RTDW_BIN", binaries.to_str().unwrap())
            .run()
            .exits(0);
        assert_eq!((ran.stdout.matches("The sides match.").count(), &*ran.stderr), (2, ""));
        [sorted(&dir, "table:dm_traffic"), sorted(&dir, "table:dm_campaigns")]
    };
    assert_eq!(demo(), demo());
    assert_eq!(dir.run("table-query table:dm_orders --count").stdout, "600\n");
    assert!(dir.read("warehouse/app/gmv.csv").contains("stat_date,category,orders,gmv"));
}

#[test]
fn a_failed_step_is_loud_blocks_no_other_and_needs_no_mending() {
    let shop = Shop::new();
    let clean = Shop::new();
    shop.script("run.sh minutely").run().exits(1).says("the items are not loaded yet");
    shop.run_quietly("run.sh nightly");
    shop.script("run.sh minutely")
        .env("RTDW_ACCESS_LOG", "-?x=y")
        .run()
        .exits(1)
        .says("ods-traffic failed with exit code 2");
    assert_eq!(job_status(&shop.0, "dm-trade")["state"], "ok");
    shop.run_quietly("run.sh minutely");
    clean.run_quietly("run.sh nightly minutely");
    assert_eq!(shop.marts(), clean.marts());
}

#[test]
fn runs_that_overlap_each_other_and_a_follower_are_silent_and_count_once() {
    let shop = Shop::new();
    let clean = Shop::new();
    shop.run_quietly("run.sh nightly minutely");
    let mut follower = shop.script("ods-traffic.sh --follow --checkpoint-interval 100ms").spawn();
    for shop in [&shop, &clean].iter() {
        shop.add_traffic("2026-01-02");
    }
    follow_until(&mut follower, "it has read the day", || sorted(&shop.0, "stream:ods_traffic").len() == 600);
    for run in [(); 3].map(|()| shop.script("run.sh minutely").spawn()) {
        assert_eq!(run.wait().exits(0).stderr, "");
    }
    follower.stop(libc::SIGTERM).exits(0);
    shop.run_quietly("run.sh minutely");
    clean.run_quietly("run.sh nightly minutely");
    assert_eq!(shop.marts(), clean.marts());
}

#[test]
fn a_night_that_was_missed_takes_effect_when_it_is_loaded() {
    let shop = Shop::new();
    shop.run_quietly("dim-items.sh");
    shop.script("dim-items.sh").run().exits(1).says("no dt=DAY folder with _SUCCESS since 2025-12-31");
    let items = |flags: &str| shop.0.run(&format!("table-query table:dim_items {flags}")).stdout;
    let first = items("");
    shop.add_snapshot("2026-01-01", 9);
    shop.0.write("items/dt=2026-01-02/half.csv", "item_id\n1\n");
    shop.run_quietly("dim-items.sh");
    assert!(items("--as-of 2026-01-03") == first && items("") != first);
}

#[test]
fn hours_that_were_missed_are_reconciled_and_a_difference_is_reported_once() {
    let shop = Shop::new();
    shop.run_quietly("run.sh nightly minutely archive");
    shop.0.write("warehouse/steps/reconcile.until", "2026-01-01");
    shop.0.run("rm -r warehouse/archive/traffic/dt=2026-01-01/hr=13");
    let ran = shop.script("run.sh reconcile").run().exits(1).says("reconcile failed");
    assert!(ran.stdout.contains("The sides differ") && ran.stdout.contains("2026-01-01 13:00"), "{ran}");
    shop.run_quietly("run.sh reconcile");
    assert!(shop.0.run("warehouse-admin report").stdout.contains("DIFFER"));
}

#[test]
fn a_backup_is_restored_elsewhere_and_catches_up() {
    let shop = Shop::new();
    shop.run_quietly("run.sh nightly minutely archive");
    shop.add_traffic("2026-01-02");
    // The backup holds a commit that is not published yet.
    shop.script("ods-traffic.sh").crash_at("committed");
    shop.run_quietly("backup.sh backup.tar.gz");
    shop.add_traffic("2026-01-03");
    shop.run_quietly("run.sh minutely archive");
    let marts = shop.marts();
    let archive = sorted(&shop.0, "warehouse/archive/traffic");

    shop.0.run("sh -c 'rm -r warehouse && mkdir restored && tar -xf backup.tar.gz -C restored'");
    let home = shop.0.path("restored").display().to_string();
    assert_eq!(shop.script("run.sh minutely archive").env("RTDW_HOME", &home).run().exits(0).stderr, "");
    shop.0.run("mv restored warehouse");
    assert_eq!((shop.marts(), sorted(&shop.0, "warehouse/archive/traffic")), (marts, archive));
}

#[test]
fn an_address_keeps_its_server_s_options_and_stays_text_in_sql() {
    let script = format!(". '{ROOT}/scripts/config.sh'; dimension items; quoted \"$(mart gmv)\"");
    let dir = Dir::new();
    let command = dir.command("bash").stdin(script).env("RTDW_MODE", "servers");
    let command = command.env("RTDW_DIMENSIONS", "hbase://h/?family=d").env("RTDW_MARTS", "mysql://o'k@h/dm");
    assert_eq!(
        command.run().exits(0).stdout,
        "hbase://h/items?family=d&keep=400d\n'mysql://o''k@h/dm/gmv'\n"
    );
}

#[test]
fn a_lake_has_the_same_marts() {
    let shop = Shop::new();
    let clean = Shop::new();
    let in_lake =
        |line: &str| assert_eq!(shop.script(line).env("RTDW_MODE", "lake").run().exits(0).stderr, "");
    in_lake("run.sh nightly minutely");
    clean.run_quietly("run.sh nightly minutely");
    for shop in [&shop, &clean].iter() {
        shop.add_traffic("2026-01-02");
    }
    in_lake("run.sh minutely");
    shop.0.run("warehouse-admin rewind ods-traffic --from 2026-01-02");
    in_lake("run.sh minutely app-report");
    clean.run_quietly("run.sh minutely");
    for name in Shop::MARTS {
        let expected = crate::tables::rows(&clean.0, &format!("table:dm_{name}"));
        for format in ["paimon", "iceberg"] {
            let mart = format!("{format}:{}/dm.db/dm_{name}", shop.0.path("warehouse/lake").display());
            assert_eq!(crate::tables::rows(&shop.0, &mart), expected, "{mart}");
        }
    }
    assert!(shop.0.path("warehouse/lake/dwd.db/dwd_order_facts/schema").exists());
}

#[test]
#[ignore = "needs servers"]
fn dimensions_in_hbase_give_the_same_marts() {
    let shop = Shop::new();
    let clean = Shop::new();
    // Enough visits that many a visitor comes twice through one campaign, of which the first must count.
    let visits =
        shop.0.run(&format!("data-gen traffic {} --rows 9000 --start 2026-01-01", Shop::SIZE)).stdout;
    for shop in [&shop, &clean].iter() {
        shop.0.write("access.log", &visits);
    }
    let prefix = crate::support::servers::unique();
    let marts = address_on("redis");
    let on_servers = |line: &str| {
        let command = shop
            .script(line)
            .env("RTDW_MODE", "servers")
            .env("RTDW_KAFKA", &format!("{}/{prefix}_", server("kafka")));
        let command = command.env("RTDW_DIMENSIONS", &format!("{}/{prefix}_", server("hbase")));
        assert_eq!(command.env("RTDW_MARTS", &format!("{marts}_")).run().exits(0).stderr, "");
    };
    on_servers("run.sh nightly dim-promote minutely daily");
    clean.run_quietly("run.sh nightly minutely");
    assert_eq!(
        sorted(&shop.0, "table:dwd_campaign_visitors"),
        sorted(&clean.0, "table:dwd_campaign_visitors")
    );
    // A window closes by its partitions' times, so the last ones differ.
    for name in Shop::MARTS.iter().filter(|name| **name != "last_hour") {
        let line = format!(
            "realtime-vs-offline-check --realtime {marts}_dm_{name} --offline table:dm_{name} --json"
        );
        assert_eq!(clean.0.run(&line).records()[0]["match"], json!(true));
    }
}

#[test]
#[ignore = "needs root, MySQL's programs, logrotate, libfaketime, and a Python with DuckDB"]
fn three_days_of_mishaps_end_as_duckdb_computes_them() {
    let python = std::env::var("RTDW_TEST_DUCKDB").expect("RTDW_TEST_DUCKDB names a Python with duckdb");
    let dir = Dir::new();
    let ran = dir.run(&format!("unshare --mount '{python}' -B '{ROOT}/tests/warehouse/soak/soak.py'"));
    assert!(ran.stdout.contains("equal DuckDB's"));
}

fn live_a_month(flags: &str) {
    let line = format!("'{}' -B '{ROOT}/tests/warehouse/soak/month.py' {flags}", server("duckdb"));
    let dir = Dir::new();
    let ran = dir.command(&line).spawn().wait_for_many(5).exits(0);
    assert!(ran.stdout.contains("equal DuckDB's"));
}

#[test]
#[ignore = "needs MySQL, and a Python with DuckDB and PyMySQL"]
fn a_month_of_changes_ends_as_duckdb_computes_it() {
    live_a_month("");
}

#[test]
#[ignore = "needs servers, and a Python with DuckDB and PyMySQL"]
fn a_month_of_changes_on_servers_ends_as_duckdb_computes_it() {
    live_a_month("--servers --seed 2");
}

#[test]
fn a_trade_job_that_began_with_a_self_join_goes_on_with_the_same_marts() {
    let shop = Shop::new();
    shop.run_quietly("run.sh nightly minutely");
    let marts = shop.marts();
    shop.0.run(&format!("cp -r '{ROOT}/scripts' ."));
    let script = shop.0.read("scripts/dm-trade.sql");
    let (before, rest) = script.split_once("SELECT stat_date, region, created, paid, refunded,").unwrap();
    let self_join = "SELECT d.stat_date, d.region, MIN(d.created), MIN(d.paid), MIN(d.refunded), SUM(e.paid - e.refunded)
        FROM days d JOIN days e ON e.region = d.region AND e.stat_date <= d.stat_date GROUP BY d.stat_date, d.region";
    shop.0
        .write("scripts/dm-trade.sql", [before, self_join, rest.split_once("FROM days").unwrap().1].concat());

    let earlier = shop.0.command("bash scripts/dm-trade.sh --full");
    shop.settings().iter().fold(earlier, |command, (name, value)| command.env(name, value)).run().exits(0);
    assert_eq!(shop.marts(), marts);
    shop.script("dm-trade.sh").run().exits(2).says("--full");

    std::fs::remove_file(shop.0.path("warehouse/steps/dm-trade.over")).unwrap();
    shop.run_quietly("run.sh minutely");
    assert_eq!(shop.marts(), marts);
}
