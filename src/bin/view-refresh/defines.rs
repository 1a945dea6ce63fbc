//! `--define NAME=VALUE`: lets one script serve wherever its tables are.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use regex::Regex;

/// Replaces each string `'${NAME}'` with one that holds its value. Only whole strings count, so a value stays text.
pub fn apply(defines: &[String], path: &str, script: &str) -> Result<String> {
    if defines.is_empty() {
        return Ok(script.to_owned());
    }
    let pairs: Option<Vec<_>> = defines.iter().map(|define| define.split_once('=')).collect();
    let pairs = pairs.context("--define takes NAME=VALUE")?;
    let mut unused: BTreeSet<_> = pairs.iter().map(|(name, _)| *name).collect();
    let mut text = String::new();
    let mut copied = 0;
    for found in Regex::new(r"'\$\{(\w+)\}'")?.captures_iter(script) {
        let whole = found.get(0).expect("it has matched");
        let name = &found[1];
        let Some((_, value)) = pairs.iter().rfind(|(own, _)| *own == name) else {
            let line = script[..whole.start()].matches('\n').count() + 1;
            bail!("{path}:{line}: {} has no value; give --define {name}=VALUE", whole.as_str());
        };
        unused.remove(name);
        text += &script[copied..whole.start()];
        text += &format!("'{}'", value.replace('\'', "''"));
        copied = whole.end();
    }
    if !unused.is_empty() {
        // A value may have been typed without its name, and hold a password.
        let names: Vec<_> =
            unused.into_iter().map(|name| if name.contains(['@', ':']) { "…" } else { name }).collect();
        bail!("{path} has no string '${{NAME}}' for --define {}", names.join(" or "));
    }
    Ok(text + &script[copied..])
}
