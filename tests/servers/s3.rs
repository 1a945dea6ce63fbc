//! S3, wherever a directory works.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use super::{all, ids_at, numbered, send};
use crate::support::samples::lines;
use crate::support::servers::{address_on, server};
use crate::support::{Command, Dir, for_seeds, kill_at_every_point};

/// 2026-12-25 00:00 UTC.
const MIDNIGHT: u64 = 1_798_156_800_000;

/// Without the keys that the tests' commands get.
fn without_keys(dir: &Dir, line: &str) -> Command {
    dir.command(line).env("AWS_ACCESS_KEY_ID", "").env("AWS_SECRET_ACCESS_KEY", "")
}

#[test]
#[ignore = "needs a server"]
fn a_killed_archive_job_matches_its_stream() {
    for_seeds(1, |rng| {
        let dir = Dir::new();
        let archive = address_on("s3");
        let events: Vec<_> =
            (0..200).map(|id| json!({"id": id, "nginx_ts": MIDNIGHT + id * 60_000})).collect();
        let line = format!("stream-copy in.jsonl --partition-by nginx_ts --job j --to {archive}");
        kill_at_every_point(&dir, &line, &[], &events, rng, |part| dir.append("in.jsonl", lines(part)));
        assert_eq!(ids_at(&dir, &archive), all(0..200));
        assert_eq!(ids_at(&dir, &format!("{archive}/dt=2026-12-25/hr=01")), all(60..120));
    });
}

#[test]
#[ignore = "needs a server"]
fn a_job_reads_each_new_file_once_in_any_format() {
    let dir = Dir::new();
    let folder = address_on("s3");
    for (part, name) in (0..).zip(["a.jsonl.gz", "a b+%2B&中.parquet", "c.jsonl", "d.avro"]) {
        send(&dir, &numbered(part * 5..part * 5 + 5), &format!("{folder}/{name}"));
        dir.run(&format!("stream-copy {folder} --job j --to out.jsonl"));
    }
    assert_eq!(ids_at(&dir, "out.jsonl"), all(0..20));
    dir.fail(&format!("stream-copy {folder}/none"), 2, "none");
}

#[test]
#[ignore = "needs a server"]
fn a_large_file_goes_in_parts_and_a_long_listing_in_pages() {
    let dir = Dir::new();
    let folder = address_on("s3");
    let large: Vec<_> = (0..2500).map(|id| json!({"id": id, "pad": "x".repeat(8000)})).collect();
    send(&dir, &lines(&large), &format!("{folder}/large.jsonl"));
    assert_eq!(ids_at(&dir, &format!("{folder}/large.jsonl")), all(0..2500));

    let hours: Vec<_> = (0..1010).map(|id| json!({"id": id, "ts": MIDNIGHT - id * 86_400_000})).collect();
    dir.write("in.jsonl", lines(&hours));
    dir.run(&format!("stream-copy in.jsonl --partition-by ts --to {folder}/days"));
    assert_eq!(ids_at(&dir, &format!("{folder}/days")), all(0..1010));
}

#[test]
#[ignore = "needs a server"]
fn keys_come_from_aws_files_and_a_wrong_one_is_never_shown() {
    let dir = Dir::new();
    let file = format!("{}/a.jsonl", address_on("s3"));
    send(&dir, &numbered(0..1), &file);
    let read = format!("stream-copy {file}");
    without_keys(&dir, &read).run().exits(2).says("no credentials were found");
    dir.write(".aws/credentials", "[etl]\naws_access_key_id = testkey\naws_secret_access_key = testsecret\n");
    assert_eq!(without_keys(&dir, &read).env("AWS_PROFILE", "etl").run().exits(0).records().len(), 1);
    let ran = dir.command(&read).env("AWS_SECRET_ACCESS_KEY", "hunter2").run().exits(2);
    assert!(!ran.stderr.contains("hunter2") && ran.stderr.lines().count() == 1, "{ran}");
    dir.fail("stream-copy s3://no-such-bucket/a.jsonl", 2, "no-such-bucket");
}

/// Answers as an instance's metadata service does, for `count` requests.
fn stand_in_for_an_instance(listener: &TcpListener, count: usize) {
    for stream in listener.incoming().take(count) {
        let mut stream = stream.unwrap();
        let head: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let has_token = head.iter().any(|line| line == "x-aws-ec2-metadata-token: token");
        let body = match head[0].rsplit_once(' ').unwrap().0 {
            "PUT /latest/api/token" => "token",
            "GET /latest/meta-data/iam/security-credentials/" if has_token => "role",
            "GET /latest/meta-data/iam/security-credentials/role" if has_token => {
                r#"{"AccessKeyId":"testkey","SecretAccessKey":"testsecret","Expiration":"2999-01-01T00:00:00Z"}"#
            }
            other => panic!("an instance has no {other}"),
        };
        write!(
            stream,
            "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
    }
}

#[test]
#[ignore = "needs a server"]
fn an_instances_keys_are_asked_for_only_if_the_address_says_so() {
    let dir = Dir::new();
    let file = format!("{}/a.jsonl", address_on("s3"));
    send(&dir, &numbered(0..1), &file);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let read = |options: &str| {
        let command =
            without_keys(&dir, &format!("stream-copy {file}?endpoint={}{options}", server("s3_endpoint")));
        command.env("AWS_EC2_METADATA_DISABLED", "false").env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &endpoint)
    };
    read("").run().exits(2).says("credentials=instance");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "the service was asked");
    listener.set_nonblocking(false).unwrap();
    let running = read("&credentials=instance").spawn();
    stand_in_for_an_instance(&listener, 3);
    assert_eq!(running.wait().exits(0).records().len(), 1);
}
