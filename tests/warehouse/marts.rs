//! Runs each section of `docs/guides/marts.md` as it stands there, with the real programs that it names.

use std::net::TcpListener;

use super::ROOT;
use crate::support::servers::{server, sql, unique};
use crate::support::{Dir, Ran};

/// The page's start and one of its sections.
fn section(title: &str) -> String {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/guides/marts.md")).unwrap();
    let start = page.split("\n## ").next().unwrap();
    let own = page.split("\n## ").find(|section| section.starts_with(title)).unwrap();
    format!("{start}\n{own}")
}

/// Runs the blocks of `text` as one script, and then the commands of `ending`. The programs of the
/// folder that holds `RTDW_TEST_<tools>` come first on PATH.
fn run_blocks(dir: &Dir, text: &str, tools: &str, ending: &str) -> Ran {
    let variable = format!("RTDW_TEST_{tools}");
    let programs = std::env::var(&variable).unwrap_or_else(|_| panic!("{variable} is not set; see .ci/run"));
    let mut script = format!("PATH=$(dirname '{programs}'):$PATH\n");
    // The servers that a section starts end with it.
    script += "trap 'for id in $(jobs -p); do kill \"$id\" || true; done; wait' EXIT\n";
    for block in text.split("```").skip(1).step_by(2) {
        let (language, code) = block.split_once('\n').unwrap();
        let name = code.lines().next().unwrap().trim_start_matches(['-', '#', ' ']);
        match (language, name) {
            ("sh", _) => script += code,
            ("text", _) => {}
            ("sql", "In MySQL") => {
                script += &format!("'{ROOT}/scripts/dev/services.sh' tool mysql <<'SQL'\n{code}SQL\n");
            }
            ("sql" | "yaml", file) => dir.write(file, code),
            _ => panic!("cannot run {block}"),
        }
    }
    dir.write("page.sh", script + ending);
    // On a hang, `timeout` lets the trap run, which a kill by the test would not.
    dir.command("timeout 570 bash -e -o pipefail page.sh").spawn().wait_for_many(5)
}

#[track_caller]
fn assert_prints_what_it_says(text: &str, ran: &Ran) {
    assert!(ran.status.success(), "{ran}\n{}", ran.stderr);
    let outputs: Vec<_> = text.split("```text\n").skip(1).collect();
    assert!(!outputs.is_empty());
    for output in outputs {
        let expected = output.split("```").next().unwrap().trim_end();
        assert!(ran.stdout.contains(expected), "expected\n{expected}\nof {ran}");
    }
}

fn free_addresses<const COUNT: usize>() -> [String; COUNT] {
    let listeners = [(); COUNT].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().to_string())
}

#[test]
#[ignore = "needs DuckDB's command and its Iceberg extension"]
fn duckdb_reads_a_mart_as_parquet_and_as_iceberg() {
    let text = section("DuckDB");
    // The extensions come from their packages, so that DuckDB downloads nothing.
    let setup = r#"```sh
export HOME=$PWD
for name in avro iceberg; do
    package=$(python -c "import duckdb_extension_$name as package; print(package.__path__[0])")
    duckdb -c "INSTALL '$(find "$package" -name "$name.duckdb_extension")'"
done
echo 'SET autoinstall_known_extensions = false;' >.duckdbrc
```"#;
    let ran = run_blocks(&Dir::new(), &format!("{setup}\n{text}"), "ICEBERG", "");
    assert_prints_what_it_says(&text, &ran);
}

#[test]
#[ignore = "needs servers and Superset"]
fn superset_charts_a_mart_in_mysql() {
    let name = unique();
    let mysql = server("mysql");
    let mysql = mysql.trim_end_matches("/test");
    let host = mysql.rsplit('@').next().unwrap();
    let [superset] = free_addresses();
    let text = section("A BI tool")
        .replace("mysql://etl@db", mysql)
        .replace("@db/", &format!("@{host}/"))
        .replace("reports", &name)
        .replace("analyst", &name)
        .replace("8088", superset.rsplit(':').next().unwrap());
    let chart = format!("python '{ROOT}/tests/warehouse/superset_chart.py' http://{superset}\n");
    let ran = run_blocks(&Dir::new(), &text, "SUPERSET", &chart);
    sql("mysql", &format!("DROP DATABASE IF EXISTS {name}; DROP USER IF EXISTS {name}"));
    assert_prints_what_it_says(&text, &ran);
    assert!(ran.stdout.contains("charted 2026-01-01 30.5\ncharted 2026-01-02 105.25\n"), "{}", ran.stdout);
}

#[test]
#[ignore = "needs Prometheus and node_exporter"]
fn prometheus_gets_the_metrics_and_notices_a_failing_job() {
    let dir = Dir::new();
    dir.run(&format!("cp '{ROOT}/scripts/prometheus/alerts.yml' ."));
    let [exporter, prometheus] = free_addresses();
    let text = section("Alerts")
        .replace("127.0.0.1:9100", &exporter)
        .replace("127.0.0.1:9090", &prometheus)
        // So that the test need not wait a minute.
        .replace("rule_files:", "global: {evaluation_interval: 1s}\nrule_files:");
    let failure = format!(
        "echo 'no JSON' >>orders.jsonl
         view-refresh sales.sql --job dm-sales || true
         warehouse-admin status --format prometheus >rtdw.prom.new
         mv rtdw.prom.new rtdw.prom
         until promtool query instant http://{prometheus} ALERTS | grep RtdwJobFailing; do sleep 1; done\n"
    );
    let ran = run_blocks(&dir, &text, "PROMTOOL", &failure);
    assert_prints_what_it_says(&text, &ran);
    let alert = ran.stdout.lines().last().unwrap();
    assert!(alert.contains(r#"alertstate="pending""#) && alert.contains(r#"name="dm-sales""#), "{ran}");
}
