//! The line for a crontab that `--explain` prints.

use std::path::Path;

use anyhow::{Context, Result};
use rtdw::io::Address;
use rtdw::job::Plan;
use rtdw::record::time::{DAY, HOUR, Millis};

const MINUTE: Millis = 60_000;

/// The variables that bear on a run, and hold no secret. Cron sets none of them.
const VARIABLES: [&str; 6] = ["RTDW_TZ", "TZ", "RTDW_LAKE", "RTDW_KAFKA_CONFIG", "RTDW_MAX_FUTURE", "TMPDIR"];

/// A word as the shell must see it in a crontab, where `%` ends a command.
fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "/._-:+".contains(c));
    if is_plain {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''").replace('%', r"'\%'"))
    }
}

/// The most seldom times that keep `freshness`.
fn times(freshness: Millis) -> String {
    let every = |count: Millis| if count <= 1 { "*".to_owned() } else { format!("*/{count}") };
    match freshness {
        ..HOUR => format!("{} * * * *", every(freshness / MINUTE)),
        HOUR..DAY => format!("0 {} * * *", every(freshness / HOUR)),
        _ => "0 0 * * *".to_owned(),
    }
}

fn without_password(text: &str) -> String {
    match Address::parse(text) {
        Ok(address) if address.host().is_none() => text.to_owned(),
        Ok(address) => address.saved(),
        Err(_) => "ADDRESS".to_owned(),
    }
}

/// The words of this command that every refresh needs, and notes on those that are not shown.
fn arguments() -> (Vec<String>, String) {
    let mut words = Vec::new();
    let mut notes = String::new();
    let mut given = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    while let Some(word) = given.next() {
        let (flag, value) = match word.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") => (flag, Some(value.to_owned())),
            _ => (word.as_str(), None),
        };
        match flag {
            "--explain" | "--follow" | "--full" | "--unedited" | "--" => {}
            "--job" | "--home" => _ = value.or_else(|| given.next()),
            _ if flag.starts_with("-X") => {
                if flag == "-X" {
                    given.next();
                }
                notes += "A property of -X may be secret, and is left out; put it in a file for -F.\n";
            }
            "--to" | "--rejects" => {
                let text = value.or_else(|| given.next()).unwrap_or_default();
                words.extend([flag.to_owned(), without_password(&text)]);
            }
            "--define" => {
                let text = value.or_else(|| given.next()).unwrap_or_default();
                let (name, value) = text.split_once('=').unwrap_or_default();
                let shown = if value.contains("://") { without_password(value) } else { value.to_owned() };
                if ["password", "secret"].iter().any(|word| name.to_lowercase().contains(word)) {
                    notes += &format!("The value of --define {name} is secret, and is left out.\n");
                } else {
                    words.extend([flag.to_owned(), format!("{name}={shown}")]);
                }
            }
            _ => words.push(word),
        }
    }
    (words, notes)
}

/// The script's name, without what a job's name cannot hold.
fn job_name(script: &Path) -> String {
    let stem = script.file_stem().unwrap_or_default().to_string_lossy();
    stem.trim_start_matches('.').replace(|c: char| !c.is_alphanumeric() && !"_-.$".contains(c), "-")
}

/// Cron has its own PATH, folder and variables, so the line names all that this run takes from its own.
pub fn crontab(script: &Path, plan: &Plan, freshness: Option<Millis>) -> Result<String> {
    let freshness = freshness.unwrap_or(MINUTE);
    let (arguments, mut notes) = arguments();
    if freshness < MINUTE {
        notes += "cron runs once a minute at most; --follow keeps this freshness.\n";
    }
    if !script.is_file() || script == Path::new("/dev/stdin") {
        notes += "cron cannot read the script from a pipe; save it in a file, and name that in the line.\n";
    }
    let path = |path: &Path| quoted(&path.display().to_string());
    let mut words = vec![times(freshness), "cd".to_owned(), path(&std::env::current_dir()?), "&&".to_owned()];
    for name in VARIABLES {
        if let Ok(value) = std::env::var(name) {
            words.push(format!("{name}={}", quoted(&value)));
        }
    }
    words.push(path(&std::env::current_exe().context("cannot find this program's own path")?));
    words.extend(arguments.iter().map(|word| quoted(word)));
    let name = plan.job.clone().unwrap_or_else(|| job_name(script));
    words.push(format!(
        "--job {} --home {}",
        quoted(&name),
        path(&std::path::absolute(&plan.settings.home)?)
    ));
    Ok(format!("{notes}Crontab:\n{}\n", words.join(" ")))
}
