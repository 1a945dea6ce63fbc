//! Functions that a program computes.

use serde_json::json;

use super::{replayed, sorted};
use crate::support::Dir;
use crate::support::samples::lines;

const TABLE: &str = "CREATE TABLE t (id INT, s STRING)
    WITH ('connector' = 'rtdw', 'address' = 't.jsonl', 'changelog-mode' = 'retract');";

/// A program that answers each call with a Python expression of its arguments `a`.
pub fn program(answer: &str) -> String {
    format!(
        "import json, sys\nfor line in sys.stdin:\n    open('requests', 'a').write('.')\n    \
         print(json.dumps([{answer} for a in json.loads(line)]), flush=True)\n"
    )
}

#[test]
fn programs_give_values_and_tables_in_batches_and_their_rows_are_taken_back() {
    let dir = Dir::new();
    dir.write("size.py", program("a[0] and len(a[0])"));
    dir.write("words.py", program("[{'word': w, 'at': i} for i, w in enumerate((a[0] or '').split())]"));
    let query =
        "CREATE FUNCTION size AS 'com.example.Size'; CREATE TEMPORARY FUNCTION words AS 'com.example.Words';
        SELECT id, size(s) AS n, word, size(word) AS m
        FROM t LEFT JOIN LATERAL TABLE(words(s)) AS w (word, place) ON TRUE WHERE id < 4";
    dir.write("job.sql", format!("{TABLE}{query}"));
    let line = "view-refresh job.sql --job j --to stream:out --function 'size INT=python3 size.py' \
        --function 'words TABLE<word STRING, `at` INT>=python3 words.py'";
    let rows = [
        json!({"id": 1, "s": "a \"笔\"\n$(x)"}),
        json!({"id": 2, "s": null}),
        json!({"id": 3, "s": "gone soon"}),
    ];
    dir.append("t.jsonl", lines(&rows));
    dir.run(line);
    dir.append("t.jsonl", lines(&[json!({"_op": "-D", "id": 3, "s": "gone soon"})]));
    dir.run(line);
    let row = |word: &str| json!({"id": 1, "n": 10, "word": word, "m": word.chars().count()});
    let wanted = [row("a"), row("\"笔\""), row("$(x)"), json!({"id": 2, "n": null, "word": null, "m": null})];
    assert_eq!(replayed(dir.run("stream-copy stream:out").records()), sorted(wanted));

    dir.write("requests", "");
    dir.append("t.jsonl", lines(&Vec::from_iter((0..3000).map(|n| json!({"id": 0, "s": format!("w{n}")})))));
    dir.run(line);
    assert!((1..60).contains(&dir.read("requests").len()), "{}", dir.read("requests").len());
}

#[test]
fn a_program_that_fails_stops_the_run_and_no_row_is_lost() {
    let dir = Dir::new();
    dir.write("job.sql", format!("{TABLE} CREATE FUNCTION f AS 'x'; SELECT id, f(id) AS n FROM t"));
    dir.write("t.jsonl", lines(&[json!({"id": 1}), json!({"id": 2})]));
    dir.write("text.py", program("'many'"));
    let line = |command: &str| {
        format!(
            "view-refresh job.sql --job j --to stream:out --rejects rejects.jsonl --function 'f INT={command}'"
        )
    };
    for (command, cause) in [
        ("exit 3", "without an answer"),
        ("no-such-program", "without an answer"),
        ("read line; echo [1]", "not a JSON array of 2 results"),
        ("read line; echo starting", "not a JSON array of 2 results"),
        ("python3 text.py", "does not fit INT"),
    ] {
        dir.fail(&line(command), 2, "the program of the function f has failed").says(cause);
    }
    dir.fail(&format!("{} --function-timeout 1s", line("sleep 600")), 2, "no answer within");
    dir.write("double.py", program("a[0] * 2"));
    dir.run(&line("python3 double.py"));
    let wanted = [json!({"id": 1, "n": 2}), json!({"id": 2, "n": 4})];
    assert_eq!(replayed(dir.run("stream-copy stream:out").records()), sorted(wanted));
}

#[test]
fn only_the_command_line_names_a_program() {
    let dir = Dir::new();
    dir.write("t.jsonl", "{\"id\":1}\n");
    dir.write("job.sql", format!("{TABLE} CREATE FUNCTION f AS 'touch ran'; SELECT f(id) FROM t"));
    dir.fail("view-refresh job.sql", 2, "--function");
    dir.fail("view-refresh job.sql --explain", 2, "--function");
    dir.fail("view-refresh job.sql --function f=cat --function g=cat", 2, "g");
    assert!(!dir.path("ran").exists());
}
