//! `--map a=b`: gives the offline side's columns the names that they have on the real-time side.

use anyhow::{Context, Result, ensure};
use rtdw::cli;
use rtdw::format::Decoder;
use rtdw::io::Inputs;
use rtdw::record::{Renaming, excerpt, same_name};

/// How many of a side's first rows tell which columns it has.
const ROWS_SEEN: usize = 1000;

pub fn pair(text: &str) -> Result<(String, String)> {
    let (realtime, offline) = text.split_once('=').context("expected REALTIME_COLUMN=OFFLINE_COLUMN")?;
    Ok((cli::column_name(realtime)?, cli::column_name(offline)?))
}

fn first_columns(inputs: &mut Inputs) -> Result<Vec<String>> {
    let Some(chunk) = inputs.peek()? else { return Ok(Vec::new()) };
    let mut names: Vec<_> =
        chunk.schemas().iter().flat_map(|schema| schema.names()).map(str::to_owned).collect();
    let mut decoder = Decoder::default();
    for piece in chunk.pieces().take(ROWS_SEEN) {
        for (name, _) in
            decoder.decode(chunk, None, &piece).ok().flatten().iter().flat_map(|record| record.fields())
        {
            if names.iter().all(|known| known != name) {
                names.push(name.to_owned());
            }
        }
    }
    Ok(names)
}

/// A pair that fits the sides only the other way round is taken that way.
pub fn renaming(pairs: &[(String, String)], [realtime, offline]: &mut [Inputs; 2]) -> Result<Renaming> {
    if pairs.is_empty() {
        return Ok(Renaming::default());
    }
    let ours = first_columns(realtime)?;
    let theirs = first_columns(offline)?;
    let has = |names: &[String], name: &str| names.is_empty() || names.iter().any(|own| same_name(own, name));
    let mut renames: Vec<(String, String)> = Vec::new();
    for (a, b) in pairs {
        let fits = |a, b| has(&ours, a) && has(&theirs, b);
        ensure!(
            fits(a, b) || fits(b, a),
            "--map {a}={b} does not fit the sides' first rows (real-time: {}; offline: {})",
            excerpt(ours.join(", ")),
            excerpt(theirs.join(", "))
        );
        let (own, other) = if fits(a, b) { (a, b) } else { (b, a) };
        let is_new = renames.iter().all(|(old, new)| !same_name(old, other) && !same_name(new, own));
        ensure!(is_new, "--map names {a} or {b} twice");
        renames.push((other.clone(), own.clone()));
    }
    // An offline column that has one of those names already must not be taken for the one that gets it.
    for (_, name) in renames.clone() {
        if renames.iter().all(|(old, _)| !same_name(old, &name)) {
            renames.push((name.clone(), format!("{name} (offline)")));
        }
    }
    Ok(Renaming(renames))
}
