//! The examples in `--help` and in the docs can be pasted, and every binary has its page and completions.
//!
//! A tool's page opens with a worked example, which is run whole and must print exactly what the page shows. The other
//! examples are single commands, which only have to succeed on sample files.

use serde_json::json;

use super::ROOT;
use crate::support::Dir;

fn binaries() -> Vec<String> {
    let entries = std::fs::read_dir(format!("{ROOT}/src/bin")).unwrap();
    entries.map(|entry| entry.unwrap().path().file_stem().unwrap().display().to_string()).collect()
}

/// The files that the examples name.
fn with_samples() -> Dir {
    let dir = Dir::new();
    let script = format!(
        "data-gen traffic --rows 200 --to access.log; data-gen orders --rows 50 --to orders.jsonl
         data-gen items --to items.csv; data-gen items --night 1 --to items-next.csv
         cp items.csv yesterday.csv; cp items-next.csv today.csv; ln -s '{ROOT}/testdata' .
         mkdir -p containers exports hive/orders; gzip <items.csv >exports/1.csv.gz; cp orders.jsonl hive/orders
         mkdir -p hive/items/dt=2026-12-25; cp items.csv hive/items/dt=2026-12-25; touch hive/items/dt=2026-12-25/_SUCCESS
         echo 'log_format main $remote_addr - $remote_user [$time_local] \"$request\" $status $body_bytes_sent \"$http_referer\" \"$http_user_agent\";' |
             sed \"s/main \\(.*\\);/main '\\1';/\" >nginx.conf
         cp testdata/binlog/mysql/binlog.0* .; echo 'CREATE TABLE other.t (id INT);' >shop.sql
         echo \"CREATE TEMPORARY TABLE o (item_id INT, amount DECIMAL(12, 2)) WITH ('connector' = 'rtdw', 'address' = 'orders.jsonl');
             CREATE TABLE sales (item_id INT PRIMARY KEY NOT ENFORCED, amount DECIMAL(18, 2));
             INSERT INTO sales SELECT item_id, SUM(amount) FROM o GROUP BY item_id;\" >sales.sql"
    );
    dir.command("sh -e").stdin(script).run().exits(0);
    for line in dir.read("access.log").lines() {
        dir.append("filebeat.jsonl", format!("{}\n", json!({"message": line})));
        dir.append("containers/web.log", format!("{}\n", json!({"log": format!("{line}\n")})));
    }
    dir
}

/// What an example may take to exist. Each is made unless the example itself writes it.
const GIVEN: [(&str, &str); 5] = [
    ("stream:items", "sed 1s/item_id/sku/ items.csv | stream-copy --input-format csv --to stream:items"),
    ("stream:ods", "log-parse access.log --params --job ods --to stream:ods"),
    ("stream:dwd", "log-parse access.log --params --to stream:dwd"),
    (
        "table:items",
        "dim-sync-diff items.csv --key item_id --effective-from 2020-01-01 --job given --to table:items",
    ),
    ("archive/ods", "log-parse access.log --params | stream-copy --partition-by nginx_ts --to archive/ods"),
];

/// Runs the commands of one text in turn. Of those that name a server or never end, only the flags are checked.
fn run_examples(place: &str, commands: &[String], samples: &Dir) {
    let dir = Dir::new();
    dir.run(&format!("cp -a '{}' .", samples.path(".").display()));
    let all = commands.join("\n");
    for (address, line) in GIVEN {
        let is_needed = all.contains(address) || (address == "stream:ods" && all.contains("warehouse-admin"));
        if is_needed && !all.contains(&format!("--to {address}")) {
            dir.command("sh -e").stdin(line).run().exits(0);
        }
    }
    for command in commands {
        let command =
            command.replace("/var/log/nginx/", "").replace("/etc/nginx/", "").replace("/backup/", "");
        let is_run = !["://", "--follow", "until it is stopped", "kafka.sql", "/usr/", "/var/", "/etc/"]
            .iter()
            .any(|word| command.contains(word));
        if is_run {
            let ran = dir.command("bash -e -o pipefail").stdin(&command).run();
            assert!(ran.status.success() && ran.stderr.is_empty(), "{place}: {command}\n{ran}");
        } else {
            check_flags(place, &command, &dir);
        }
    }
}

/// No argument of the example reaches the binary, so it cannot connect to a host that the text names.
fn check_flags(place: &str, command: &str, dir: &Dir) {
    let words = shlex::split(command).unwrap();
    let name = words[..if words[0] == "warehouse-admin" { 2 } else { 1 }].join(" ");
    let help = dir.run(&format!("{name} --help")).stdout;
    for flag in words.iter().filter(|word| word.starts_with("--")) {
        assert!(help.split_whitespace().any(|word| word == flag), "{place}: {name} has no {flag}");
    }
}

fn commands_in<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let text = lines.collect::<Vec<_>>().join("\n").replace("\\\n", " ");
    let binaries = binaries();
    let is_ours = |line: &&str| binaries.iter().any(|binary| line.starts_with(&format!("{binary} ")));
    text.lines().map(str::trim_start).filter(is_ours).map(str::to_owned).collect()
}

#[test]
fn the_examples_of_every_help_run() {
    let samples = with_samples();
    for binary in binaries() {
        let help = Dir::new().run(&format!("{binary} --help")).stdout;
        let examples = commands_in(
            help.split_once("Examples:").unwrap().1.lines().filter(|line| line.starts_with("    ")),
        );
        assert!(examples.len() >= 2 && help.contains("Exit codes:"), "{help}");
        run_examples(&binary, &examples, &samples);
    }
}

#[test]
fn the_examples_of_the_docs_run() {
    let pages = glob::glob(&format!("{ROOT}/docs/**/*.md")).unwrap().map(Result::unwrap);
    let samples = with_samples();
    let mut count = 0;
    // The examples of these guides build on each other, so each has a test of its own that runs it whole.
    let run_whole = ["guides/changes.md", "guides/tutorial.md", "guides/marts.md"];
    let pages = pages.filter(|page| !run_whole.iter().any(|guide| page.ends_with(guide)));
    for page in pages.chain([format!("{ROOT}/README.md").into()]) {
        let text = std::fs::read_to_string(&page).unwrap();
        let is_of_tool = binaries().iter().any(|binary| page.ends_with(format!("reference/{binary}.md")));
        // A worked example makes its own files, and is run by the test below.
        let text = if is_of_tool { &text[opening(&text).len()..] } else { &text };
        let commands = commands_in(
            text.split("```sh\n").skip(1).flat_map(|block| block.split("```").next().unwrap().lines()),
        );
        count += commands.len();
        if !commands.is_empty() {
            run_examples(&page.display().to_string(), &commands, &samples);
        }
    }
    assert!(count > 40, "{count}");
}

/// What stands above a page's first section.
fn opening(page: &str) -> &str {
    page.split("\n## ").next().unwrap()
}

/// The fenced blocks of a text, each as its language and its content.
fn blocks(text: &str) -> Vec<(&str, &str)> {
    text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

/// An `sql` block is the file that its first line names. An `sh` block must print the `text` block behind it,
/// or nothing if there is none.
fn run_worked_example(binary: &str, example: &str) {
    let dir = Dir::new();
    std::os::unix::fs::symlink(format!("{ROOT}/testdata"), dir.path("testdata")).unwrap();
    let mut blocks = blocks(example).into_iter().peekable();
    while let Some((language, text)) = blocks.next() {
        match language {
            "sql" => {
                let name =
                    text.lines().next().unwrap().strip_prefix("-- ").expect("a comment names the file");
                dir.write(name, text);
            }
            "sh" => {
                let shown = blocks.next_if(|(language, _)| *language == "text").map_or("", |(_, text)| text);
                // A reader sees warnings among the output, so the page must show them too.
                dir.write("example.sh", format!("exec 2>&1\n{text}"));
                let ran = dir.command("bash -e -o pipefail example.sh").run();
                let is_as_shown = ran.status.success() && ran.stdout == shown;
                assert!(is_as_shown, "{binary}.md says that\n{text}prints\n{shown}but\n{ran}");
            }
            _ => panic!("{binary}.md: nothing checks this {language} block:\n{text}"),
        }
    }
}

#[test]
fn every_tools_page_opens_with_an_example_that_prints_what_it_shows() {
    for binary in binaries() {
        let page = std::fs::read_to_string(format!("{ROOT}/docs/reference/{binary}.md")).unwrap();
        let example = opening(&page);
        let blocks = blocks(example);
        let runs_tool = blocks.iter().any(|(language, text)| *language == "sh" && text.contains(&binary));
        let shows_output = blocks.iter().any(|(language, _)| *language == "text");
        assert!(runs_tool && shows_output, "{binary}.md does not open with a command and its output");
        run_worked_example(&binary, example);
    }
}

#[test]
fn every_binary_has_a_page_a_manual_and_completions() {
    let dir = Dir::new();
    dir.run("warehouse-admin man --to man1");
    let shells =
        ["bash", "zsh", "fish"].map(|shell| dir.run(&format!("warehouse-admin completions {shell}")).stdout);
    for binary in binaries() {
        assert!(std::path::Path::new(&format!("{ROOT}/docs/reference/{binary}.md")).exists(), "{binary}");
        let page = dir.read(&format!("man1/{binary}.1"));
        assert!(page.contains(&format!(".TH {binary} 1")) && page.contains("\\-\\-home"), "{page}");
        assert!(shells.iter().all(|script| script.contains(&binary)), "{binary}");
    }
    let complete = |words: &str| {
        let script = format!(
            "{}\nCOMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             $(complete -p $COMP_WORDS | sed 's/.*-F \\([^ ]*\\).*/\\1/') $COMP_WORDS ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo $COMPREPLY",
            shells[0]
        );
        dir.command("bash").stdin(script).run().exits(0).stdout
    };
    assert_eq!(complete("log-parse --ngin"), "--nginx-conf\n");
    assert_eq!(complete("warehouse-admin rewind --acc"), "--accept-expired\n");
}
