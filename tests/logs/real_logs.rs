//! `log-parse` on logs that real servers wrote.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::assert_has;
use crate::support::{Dir, records, shared};

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_nginx_logs_give_what_was_sent() {
    let dir = Dir::new();
    let case = shared("conformance/nginx");
    let sent = records(&std::fs::read_to_string(format!("{case}/expected.jsonl")).unwrap());
    for (name, flags) in [
        ("combined", format!("--nginx-conf {case}/nginx.conf --log-name combined")),
        ("tracking", format!("--nginx-conf {case}/nginx.conf --log-name tracking")),
        ("as_json", format!("--nginx-conf {case}/nginx.conf --log-name as_json")),
        ("as_json", "--log-format json".to_owned()),
    ] {
        let command = format!("log-parse {case}/{name}.log {flags} --params");
        let parsed = dir.run(&command).records();
        assert_eq!(parsed.len(), sent.len());
        for (record, mut sent) in parsed.iter().zip(sent.clone()) {
            sent.as_object_mut().unwrap().retain(|field, _| name != "combined" || field != "request_body");
            assert_has(record, &sent);
            assert_eq!(record["nginx_ts"].as_u64().unwrap() / 1000, 1_798_218_952);
        }
        if name != "combined" {
            let events = dir.run(&format!("{command} --payload request_body")).records();
            assert_has(
                &events[3],
                &json!({"uid": "u3", "event": "cart", "item_id": 2, "note": "红色 \"XL\""}),
            );
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_an_apache_log_gives_its_measured_totals() {
    let log = shared("public/access-logs/elastic-apache-combined-3000.log");
    let ran = Dir::new().run(&format!("log-parse {log}"));
    let mut statuses = BTreeMap::new();
    let mut days = BTreeMap::<_, (u32, BTreeSet<_>)>::new();
    let mut bytes = 0;
    let mut unset = 0;
    for record in ran.records() {
        *statuses.entry(record["status"].as_u64().unwrap()).or_insert(0) += 1;
        bytes += record["body_bytes_sent"].as_u64().unwrap_or(0);
        unset += u32::from(record["body_bytes_sent"].is_null());
        let (views, visitors) = days.entry(record["stat_date"].as_str().unwrap().to_owned()).or_default();
        *views += 1;
        visitors.insert(record["remote_addr"].to_string());
    }
    assert_eq!(ran.stderr, "");
    assert_eq!(statuses, [(200, 2641), (206, 21), (301, 68), (304, 211), (404, 58), (500, 1)].into());
    assert_eq!((bytes, unset), (495_063_329, 273));
    let days: Vec<_> = days.iter().map(|(day, (views, visitors))| (&**day, *views, visitors.len())).collect();
    assert_eq!(days, [("2015-05-17", 1632, 341), ("2015-05-18", 1368, 301)]);
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_a_line_in_another_format_is_rejected_rather_than_misread() {
    let log = shared("public/access-logs/filebeat-nginx-access.log");
    let ran = Dir::new().run(&format!("log-parse {log}")).says("access.log:13: ");
    assert_eq!(ran.records().len(), 12);
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_each_line_of_a_mixed_log_is_read_as_filebeat_reads_it() {
    const REST: &str = r#"- $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent""#;
    let read = |name| std::fs::read_to_string(shared(&format!("public/access-logs/{name}"))).unwrap();
    let expected: Vec<Value> = serde_json::from_str(&read("filebeat-nginx-test.expected.json")).unwrap();
    let formats = [
        format!("$http_x_forwarded_for {REST}"),
        "main".to_owned(),
        format!("$http_x_forwarded_for {REST}"),
        "combined".to_owned(),
        format!("\"$http_x_forwarded_for\" $remote_addr {REST}"),
        format!("$http_x_forwarded_for $remote_addr {REST}"),
        "combined".to_owned(),
    ];
    let dir = Dir::new();
    let log = read("filebeat-nginx-test.log");
    assert_eq!(expected.len(), formats.len());
    for ((line, format), expected) in log.lines().zip(formats).zip(expected) {
        let ran = dir.command(&format!("log-parse --log-format '{format}'")).stdin(line).run().exits(0);
        let record = ran.records().remove(0);
        let addresses =
            ["http_x_forwarded_for", "remote_addr"].iter().filter_map(|name| record[name].as_str());
        let query = record["query"].as_str().map_or(String::new(), |query| format!("?{query}"));
        let time = jiff::Timestamp::from_millisecond(record["nginx_ts"].as_i64().unwrap()).unwrap();
        let mut found = json!({
            "@timestamp": format!("{time:.3}"),
            "nginx.access.remote_ip_list": addresses.flat_map(|list| list.split(", ")).collect::<Vec<_>>(),
            "http.request.method": record["method"],
            "url.original": record["path"].as_str().map(|path| path.to_owned() + &query),
            "http.response.status_code": record["status"],
            "http.response.body.bytes": record["body_bytes_sent"],
            "user_agent.original": record["http_user_agent"].as_str().unwrap_or("-"),
        });
        found.as_object_mut().unwrap().retain(|name, value| !value.is_null() || expected.get(name).is_some());
        assert_has(&expected, &found);
    }
}
