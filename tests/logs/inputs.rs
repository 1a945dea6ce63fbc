//! Files, globs and Hive directories as inputs, and the window of `stream-copy`.

use serde_json::json;

use super::{Folder, events, gzip, log_lines, numbers};
use crate::support::Dir;

#[test]
fn a_directory_is_a_hive_table() {
    let dir = Dir::new();
    dir.write("t/city=a%2Fb/n=1/part-10", events(1..2));
    dir.write("t/city=a%2Fb/n=1/part-2.gz", gzip(events(0..1)));
    dir.write(
        "t/city=__HIVE_DEFAULT_PARTITION__/n=2/x.zst",
        zstd::encode_all(events(2..3).as_bytes(), 1).unwrap(),
    );
    for hidden in ["_SUCCESS", ".part-2.crc", "_temporary/0/part-0", "city=c/n=3/x._COPYING_"] {
        dir.write(&format!("t/{hidden}"), "not data");
    }
    let rows = |input| json!(dir.run(&format!("stream-copy {input} --to -?columns=id,city,n")).records());
    let expected = json!([
        {"id": 2, "city": null, "n": "2"}, {"id": 0, "city": "a/b", "n": "1"}, {"id": 1, "city": "a/b", "n": "1"}
    ]);
    assert_eq!(rows("t"), expected);
    assert_eq!(rows("t/city=*"), expected);
    assert_eq!(rows("t/city=a%2Fb")[0], json!({"id": 0, "city": null, "n": "1"}));
}

/// So many bookmarks are saved packed.
#[test]
fn a_job_keeps_its_place_in_hundreds_of_files() {
    let dir = Dir::new();
    for id in 0..300 {
        dir.write(&format!("in/part-{id}.jsonl"), events(id..id + 1));
    }
    let line = "stream-copy in --job j --to stream:out";
    dir.run(line);
    dir.append("in/part-7.jsonl", events(300..301));
    dir.write("in/part-300.jsonl", events(301..302));
    dir.command(line).crash_at("sealed");
    dir.run(line);
    dir.run(line);
    assert_eq!(dir.ids("stream-copy stream:out"), (0..302).collect::<Vec<_>>());
}

#[test]
fn globs_and_paths_give_each_file_once() {
    let dir = Dir::new();
    for (id, name) in (0..).zip(["a1.jsonl", "a2.jsonl", "deep/down/b.jsonl", "odd [1].jsonl"]) {
        dir.write(name, events(id..id + 1));
    }
    assert_eq!(dir.ids("stream-copy a2.jsonl a?.jsonl ./a1.jsonl"), [1, 0]);
    assert_eq!(dir.ids("stream-copy **/b.* 'odd [1].jsonl'"), [2, 3]);
    dir.fail("stream-copy a1.jsonl b*.jsonl", 2, "cannot open b*.jsonl: no such file");
    dir.fail("stream-copy c.jsonl --job j", 2, "cannot open c.jsonl: no such file");
    std::os::unix::fs::symlink(".", dir.path("deep/again")).unwrap();
    dir.fail("stream-copy deep", 2, "do its links form a loop?");
}

#[test]
fn a_job_takes_the_files_that_are_new_from_any_working_directory() {
    let dir = Dir::new();
    dir.write("t/dt=1/a.jsonl", events(0..1));
    assert_eq!(dir.ids("stream-copy t --job j"), [0]);
    dir.write("t/dt=0/a.jsonl", events(1..2));
    // The same text in another partition is other rows.
    dir.write("t/dt=2/a.jsonl", events(0..1));
    assert_eq!(dir.ids("sh -c 'cd t && stream-copy . --job j'"), [1, 0]);
    dir.rename("t", "moved");
    assert!(dir.ids("stream-copy moved --job j").is_empty());
}

#[test]
fn a_job_goes_on_in_text_of_any_encoding() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let gbk = |text: &str| encoding_rs::GBK.encode(text).0.into_owned();
    let lines = [0, 1].map(|id| log_lines(id..id + 1).replace("curl", "商城").replace('\n', "\r\n"));
    for (flags, parts) in [
        ("", [format!("\u{feff}{}", lines[0]).into_bytes(), lines[1].clone().into_bytes()]),
        ("", [utf16(&format!("\u{feff}{}", lines[0])), utf16(&lines[1])]),
        ("--encoding gbk", [gbk(&lines[0]), gbk(&lines[1])]),
    ] {
        let dir = Dir::new();
        for (id, part) in parts.iter().enumerate() {
            dir.append("a.log", part);
            let ran =
                dir.run(&format!("log-parse a.log {flags} --params --job j --select id,a=http_user_agent"));
            assert_eq!(ran.records(), [json!({"id": id.to_string(), "a": "商城"})]);
        }
    }
}

#[test]
fn a_window_keeps_from_and_leaves_until() {
    let dir = Dir::new();
    dir.write("in.jsonl", events(0..20));
    let window = "--from '2026-12-25 09:00' --until '2026-12-25 10:00' --tz Asia/Shanghai";
    assert_eq!(dir.ids(&format!("stream-copy in.jsonl {window} --time ts")), numbers(6..12));
    dir.fail(&format!("stream-copy in.jsonl {window}"), 2, "no column \"nginx_ts\" (found: id, ts)");
    dir.fail("stream-copy in.jsonl --from 2026-12-26 --until 2026-12-25", 2, "--from must be before");
    dir.fail("stream-copy in.jsonl --raw --from 2026-12-26", 2, "only on a Kafka topic");
    dir.append("in.jsonl", "{\"id\":20}\n");
    dir.fail("stream-copy in.jsonl --from 2026-12-25 --time ts", 2, "in.jsonl:21: \"ts\" is NULL or absent");
}
