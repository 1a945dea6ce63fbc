//! Spells a user's name so that it stays text in each kind of file.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::{Captures, Regex};

pub fn shell(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "/._-:,@+".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The words of a bash array.
pub fn array(words: &[String]) -> String {
    let words: Vec<_> = words.iter().map(|word| shell(word)).collect();
    format!("({})", words.join(" "))
}

/// In a crontab, `%` ends a command even inside quotes.
pub fn cron(word: &str) -> String {
    shell(word).replace('%', r"'\%'")
}

pub fn systemd(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$"))
}

pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Neither a crontab nor a unit can hold a line break.
pub fn full_path(path: &Path) -> Result<String> {
    let full = std::path::absolute(path)?;
    let text = full.to_str().filter(|text| !text.contains(char::is_control));
    let text = text.with_context(|| format!("cron cannot run from {full:?}; choose a plainer name"))?;
    Ok(text.trim_end_matches('/').to_owned())
}

/// Replaces each `@NAME@`. It makes one pass, so a value that looks like one stays as it is.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    static BLANK: LazyLock<Regex> = LazyLock::new(|| Regex::new("@([A-Z]+)@").expect("it is valid"));
    let value_of = |blank: &Captures| {
        let found = values.iter().find(|(name, _)| *name == &blank[1]);
        found.expect("every blank of a template has a value").1
    };
    BLANK.replace_all(template, value_of).into_owned()
}
