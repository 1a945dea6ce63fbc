//! Flink and rtdw write the same rows in each format, and each reads what both have written.

use serde_json::json;

use super::broker::{Topic, broker};
use crate::support::samples::lines;
use crate::support::servers::{server, unique};
use crate::support::{Dir, Ran};

const PLAIN: &str = "id INT, s STRING";
const KEYED: &str = "id INT, s STRING, PRIMARY KEY (id) NOT ENFORCED";
const TYPED: &str = "id INT NOT NULL, s STRING, b BOOLEAN, tiny TINYINT, big BIGINT, f FLOAT, d DOUBLE, \
    price DECIMAL(20, 3), bin BYTES, dt DATE, tm TIME(0), ts TIMESTAMP(3), a ARRAY<INT>, m MAP<STRING, STRING>, \
    r ROW<x INT, y ROW<z STRING>>";
const TIMES: &str = "id INT, ts TIMESTAMP(3), ltz TIMESTAMP_LTZ(3)";

struct Case {
    /// The columns of its rows, and the table that gives those.
    columns: &'static str,
    from: &'static str,
    /// The table in the format, if it is declared otherwise.
    declared: &'static str,
    /// `KEY=VALUE KEY=VALUE`.
    options: &'static str,
    /// Whether both write the very same messages.
    is_alike: bool,
}

const fn case(columns: &'static str, from: &'static str, options: &'static str) -> Case {
    Case { columns, from, declared: columns, options, is_alike: true }
}

const CASES: [Case; 19] = [
    case(TYPED, "typed", "format=avro"),
    case(TYPED, "typed", "format=avro-confluent avro-confluent.url=URL"),
    case(TYPED, "typed", "connector=filesystem format=avro"),
    case(TYPED, "typed", "connector=filesystem format=avro avro.codec=deflate"),
    case(TIMES, "times", "format=avro avro.timestamp_mapping.legacy=false"),
    case("s STRING", "texts", "format=raw raw.charset=UTF-16"),
    case("s STRING", "texts", "connector=filesystem format=raw raw.charset=GBK"),
    case("id INT", "ids", "format=raw raw.endianness=little-endian"),
    case(PLAIN, "plain", "format=json key.format=raw key.fields=id value.fields-include=EXCEPT_KEY"),
    Case {
        declared: "k_id INT, s STRING",
        ..case(
            PLAIN,
            "plain",
            "format=avro key.format=json key.fields=k_id key.fields-prefix=k_ value.fields-include=EXCEPT_KEY",
        )
    },
    Case {
        is_alike: false,
        ..case(
            PLAIN,
            "plain",
            "connector=filesystem format=csv csv.write-header=false csv.quote-character=| csv.escape-character=\\",
        )
    },
    Case {
        declared: KEYED,
        ..case(PLAIN, "changes", "connector=upsert-kafka key.format=raw value.format=avro")
    },
    Case {
        declared: KEYED,
        ..case(
            PLAIN,
            "changes",
            "connector=upsert-kafka key.format=avro-confluent key.avro-confluent.url=URL value.format=avro-confluent \
             value.avro-confluent.url=URL value.fields-include=EXCEPT_KEY",
        )
    },
    Case {
        declared: KEYED,
        is_alike: false,
        ..case(PLAIN, "changes", "connector=upsert-kafka key.format=csv value.format=csv")
    },
    Case {
        declared: KEYED,
        ..case(
            PLAIN,
            "changes",
            "connector=upsert-kafka key.format=avro value.format=raw value.fields-include=EXCEPT_KEY",
        )
    },
    case(PLAIN, "plain", "format=debezium-avro-confluent debezium-avro-confluent.url=URL"),
    Case {
        is_alike: false,
        ..case(PLAIN, "changes", "format=debezium-avro-confluent debezium-avro-confluent.url=URL")
    },
    Case { is_alike: false, ..case(PLAIN, "changes", "format=ogg-json") },
    Case {
        declared: "id INT, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', headers MAP<STRING, BYTES> METADATA",
        ..case("id INT, ts TIMESTAMP_LTZ(3), h MAP<STRING, BYTES>", "stamped", "format=json")
    },
];

/// Writes the rows that the cases start from, and returns the statements that declare them.
fn inputs(dir: &Dir) -> String {
    let typed = [
        json!({"id": 1, "s": "北京 \"x\"\nline", "b": true, "tiny": -128, "big": i64::MIN, "f": 0.1, "d": -1.5e300,
            "price": "-12345678901234567.891", "bin": "AP+A", "dt": "1969-12-31", "tm": "23:59:59",
            "ts": "2026-12-25 13:00:00.123", "a": [1, null, -1], "m": {"k": null}, "r": {"x": 1, "y": {"z": "deep"}}}),
        json!({"id": 2, "s": "", "price": "0.128", "bin": "", "ts": "1969-12-31 23:59:59.999", "a": [], "m": {}}),
        json!({"id": 3}),
    ];
    let texts = ["北京", "", "a,b|c\\d \"e\"", " padded "];
    let plain: Vec<_> =
        texts.iter().zip([1, -2, 300, 70_000]).map(|(s, id)| json!({"id": id, "s": s})).collect();
    let row = |id: u8, s: &str| json!({"id": id, "s": s});
    let changes = [
        json!({"op": "c", "after": row(1, "a")}),
        json!({"op": "c", "after": row(2, "b")}),
        json!({"op": "c", "after": row(3, "c,d")}),
        json!({"op": "u", "before": row(1, "a"), "after": row(1, "new")}),
        json!({"op": "d", "before": row(2, "b")}),
    ];
    let times = [json!({"id": 1, "ts": "2026-12-25 13:00:00.123", "ltz": "2026-12-25 05:00:00.5Z"})];
    let stamp = jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S.25Z").to_string();
    let stamped =
        [json!({"id": 1, "ts": stamp, "h": {"trace": "AP8="}}), json!({"id": 2, "ts": stamp, "h": {}})];
    let mut sql = String::new();
    for (name, columns, format, rows) in [
        ("typed", TYPED, "json", &typed[..]),
        ("times", TIMES, "json", &times),
        ("plain", PLAIN, "json", &plain),
        ("texts", "s STRING", "json", &plain),
        ("ids", "id INT", "json", &plain),
        ("changes", KEYED, "debezium-json", &changes),
        ("stamped", "id INT, ts TIMESTAMP_LTZ(3), h MAP<STRING, BYTES>", "json", &stamped),
    ] {
        dir.write(name, lines(rows));
        sql += &files(dir, name, columns, format);
    }
    sql
}

fn files(dir: &Dir, name: &str, columns: &str, format: &str) -> String {
    let path = dir.path(name);
    format!(
        "CREATE TABLE {name} ({columns}) WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = '{format}');\n",
        path.display()
    )
}

/// `name` is also that of its topic or folder.
fn table(dir: &Dir, name: &str, case: &Case) -> String {
    let mut options = case.options.replace("URL", &server("registry"));
    if options.contains("filesystem") {
        options += &format!(" path={}", dir.path(name).display());
    } else {
        options += &format!(
            " topic={name} properties.bootstrap.servers={} scan.bounded.mode=latest-offset",
            broker()
        );
        if !options.contains("upsert-kafka") {
            options += " connector=kafka scan.startup.mode=earliest-offset";
        }
    }
    let pairs = options.split_whitespace().map(|option| format!("'{}'", option.replacen('=', "' = '", 1)));
    format!("CREATE TABLE {name} ({}) WITH ({});\n", case.declared, pairs.collect::<Vec<_>>().join(", "))
}

fn run(dir: &Dir, engine: &str, tables: &str, inserts: &str) -> Ran {
    let script = format!("{tables}EXECUTE STATEMENT SET BEGIN {inserts} END;\n");
    if engine == "rtdw" {
        dir.write("job.sql", script);
        return dir.run("view-refresh job.sql --tz UTC");
    }
    let settings = "SET table.exec.mini-batch.enabled=false;\nSET table.exec.sink.require-on-conflict=false;\n\
        SET table.exec.sink.upsert-materialize=NONE;\nSET restart-strategy.type=none;\n";
    dir.write("job.sql", format!("{settings}{script}"));
    let runner = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/dev/bench/flink_sql.py");
    let avro = server("flink_avro");
    let jars = format!(
        "{} {avro}/flink-sql-avro-2.3.0.jar {avro}/flink-sql-avro-confluent-registry-2.3.0.jar",
        server("flink_kafka")
    );
    // PyFlink hangs once its JVM has filled a pipe with warnings.
    dir.write("log4j.properties", "rootLogger.level = OFF\n");
    dir.command(&format!("{} {runner} job.sql 1 {jars}", server("flink")))
        .env("LOG4J_PROPERTIES", dir.path("log4j.properties").to_str().unwrap())
        .env("JVM_ARGS", "-Xmx1200m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Duser.timezone=UTC")
        .run()
}

/// The rows that a table has in the end, sorted.
fn rows(dir: &Dir, tables: &str, name: &str) -> Vec<String> {
    dir.write("rows.sql", format!("{tables}SELECT * FROM {name}"));
    let mut records = dir.run("view-refresh rows.sql --final --tz UTC").records();
    for record in &mut records {
        record.as_object_mut().unwrap().retain(|name, _| !name.starts_with('_'));
    }
    let mut rows: Vec<_> = records.iter().map(ToString::to_string).collect();
    rows.sort();
    rows
}

#[test]
#[ignore = "needs Kafka, a schema registry and Flink"]
fn flink_and_rtdw_read_each_others_formats() {
    const ENGINES: [&str; 2] = ["rtdw", "flink"];
    let dir = Dir::new();
    let inputs = inputs(&dir);
    let write = |id: &str, writer: &str| {
        let mut tables = inputs.clone();
        let mut inserts = String::new();
        for (number, case) in CASES.iter().enumerate() {
            let name = format!("{id}_{number}_{writer}");
            Topic::named(&name).create(3, &[]);
            let mut table = table(&dir, &name, case);
            if case.from == "changes" && !case.options.contains("upsert") {
                // Changes without a key keep their order only in one partition.
                table = table.replace("WITH (", "WITH ('sink.partitioner' = 'fixed', ");
            }
            tables += &table;
            inserts += &format!("INSERT INTO {name} SELECT * FROM {}; ", case.from);
        }
        run(&dir, writer, &tables, &inserts)
    };
    // Apicurio may answer 409 when many of Flink's sinks register at once, most often just after its start.
    let attempt = || {
        let id = unique();
        write(&id, "rtdw");
        (write(&id, "flink"), id)
    };
    let mut last = attempt();
    for _ in 0..4 {
        if last.0.stderr.contains("JobExecutionException") {
            last = attempt();
        }
    }
    let (flinks, id) = last;
    flinks.exits(0);
    let written = |number: usize, writer: &str| format!("{id}_{number}_{writer}");
    for reader in ENGINES {
        let mut tables = String::new();
        let mut inserts = String::new();
        for (number, case) in CASES.iter().enumerate() {
            for writer in ENGINES {
                let name = written(number, writer);
                tables += &table(&dir, &name, case);
                tables += &files(&dir, &format!("{name}_{reader}"), case.columns, "debezium-json");
                inserts += &format!("INSERT INTO {name}_{reader} SELECT * FROM {name}; ");
            }
        }
        run(&dir, reader, &tables, &inserts).exits(0);
    }
    let mut faults = Vec::new();
    for (number, case) in CASES.iter().enumerate() {
        let wanted = rows(&dir, &inputs, case.from);
        assert!(!wanted.is_empty());
        for writer in ENGINES {
            for reader in ENGINES {
                let name = format!("{}_{reader}", written(number, writer));
                let read = rows(&dir, &files(&dir, &name, case.columns, "debezium-json"), &name);
                if read != wanted {
                    faults.push(format!(
                        "{}: {reader} reads from {writer}\n{read:?}, not\n{wanted:?}",
                        case.options
                    ));
                }
            }
        }
        if case.is_alike && !case.options.contains("filesystem") {
            let [ours, theirs] =
                ENGINES.map(|writer| Topic::named(&written(number, writer)).latest_messages(3));
            if ours != theirs {
                faults.push(format!("{}: rtdw writes\n{ours:?}, and Flink\n{theirs:?}", case.options));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}
