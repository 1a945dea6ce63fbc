//! Blanks a person's lines in the jobs' files of rejects. A job appends at an offset, so their sizes stay.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use rtdw::io::Place;
use rtdw::record::{Person, Scanner};
use rtdw::state::durable::At;

use crate::graph::Graph;

/// A job does not note which of its files that is. Its first record tells.
fn is_reject_file(path: &Path) -> bool {
    let lines =
        File::open(path).into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let first = { lines }.find(|line| !line.trim().is_empty());
    first.is_none_or(|line| line.starts_with(r#"{"file":"#) && line.contains(r#","cause":"#))
}

pub fn files_of(graph: &Graph) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    for job in &graph.jobs {
        for address in
            job.written.iter().filter(|address| !job.writes(address) && !address.format.is_compressed())
        {
            if let Place::Path(path) = &address.place {
                files.extend((path.is_file() && is_reject_file(path)).then(|| path.clone()));
            }
        }
    }
    files
}

/// A bad record has no columns to go by, so the value counts wherever it stands. Says how many lines have it.
pub fn forget(path: &Path, person: &Person, is_dry_run: bool) -> Result<u64> {
    let file = File::options().read(true).write(!is_dry_run).open(path).at("open", path)?;
    let mut scanner = Scanner::default();
    let mut offset = 0;
    let mut count = 0;
    for line in BufReader::new(&file).split(b'\n') {
        let line = line.at("read", path)?;
        let reject = scanner.scan_bytes(&line).ok();
        let text = |name| reject?.get(name)?.text();
        let bytes = text("base64").and_then(|encoded| BASE64_STANDARD.decode(&*encoded).ok());
        let rejected = bytes.or(text("text").map(|text| text.as_bytes().to_vec())).unwrap_or_default();
        if person.shows_in(&line) || person.shows_in(&rejected) {
            count += 1;
            if !is_dry_run {
                file.write_all_at(&vec![b' '; line.len()], offset).at("write", path)?;
            }
        }
        offset += line.len() as u64 + 1;
    }
    if !is_dry_run {
        file.sync_data().at("write", path)?;
    }
    Ok(count)
}
