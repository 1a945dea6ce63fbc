//! Chooses the files of a bucket that are merged.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::systems::lake::paimon::meta::{Bucket, FileMeta};
use crate::systems::lake::paimon::write::tuning::Tuning;

pub struct Pick {
    pub files: Vec<Arc<FileMeta>>,
    pub level: i32,
    /// Whether no older file is left, so that deletes have nothing more to hide.
    pub is_whole: bool,
}

struct Run {
    level: i32,
    bytes: u64,
    files: Vec<Arc<FileMeta>>,
}

/// The newest first. Each file of level 0 is one, and so is each other level.
fn runs_of(files: &[Arc<FileMeta>]) -> Vec<Run> {
    let mut runs: BTreeMap<_, Run> = BTreeMap::new();
    for (at, file) in files.iter().enumerate() {
        let age = if file.level == 0 { (-file.sequences[1], at) } else { (0, 0) };
        let run =
            runs.entry((file.level, age)).or_insert(Run { level: file.level, bytes: 0, files: Vec::new() });
        run.bytes += file.size;
        run.files.push(file.clone());
    }
    runs.into_values().collect()
}

/// The newest runs of `files`, once there are too many. Their level is `lowest_level` or above, and so are all
/// that are left.
pub fn pick_runs(files: &[Arc<FileMeta>], lowest_level: i32, tuning: &Tuning) -> Option<Pick> {
    let runs = runs_of(files);
    let is_in_the_way = lowest_level > 1 && runs.first()?.level < lowest_level;
    if runs.len() < tuning.most_runs.max(2) && !is_in_the_way {
        return None;
    }
    let (oldest, newer) = runs.split_last()?;
    let newer_bytes: u64 = newer.iter().map(|run| run.bytes).sum();
    if newer_bytes.saturating_mul(100) > oldest.bytes.saturating_mul(tuning.amplification_percent) {
        return Some(pick_all(files, tuning));
    }
    // With sizes that grow by one factor from run to run, a row is rewritten least often. Merging only runs of a
    // like size would, with so few runs, soon rewrite a large one for every small commit.
    let spread = (oldest.bytes + newer_bytes) as f64 / runs[0].bytes.max(1) as f64;
    let factor =
        spread.powf(1.0 / tuning.most_runs.max(2) as f64).max(1.0 + tuning.size_ratio_percent as f64 / 100.0);
    let mut bytes = 0;
    for (count, next) in runs.iter().enumerate() {
        let is_enough =
            count >= 2 && runs.len() - count + 1 < tuning.most_runs.max(3) && next.level > lowest_level;
        if is_enough && next.bytes as f64 > bytes as f64 * factor {
            let files = runs[..count].iter().flat_map(|run| run.files.clone()).collect();
            return Some(Pick { files, level: next.level - 1, is_whole: false });
        }
        bytes += next.bytes;
    }
    Some(pick_all(files, tuning))
}

pub fn pick_all(files: &[Arc<FileMeta>], tuning: &Tuning) -> Pick {
    let level = files.iter().map(|file| file.level).fold(tuning.highest_level, i32::max);
    Pick { files: files.to_vec(), level, is_whole: true }
}

/// For a table without a key: its last files, if enough of them are small. Taking only the last keeps the rows in
/// their order, and taking none that is far larger than the rest keeps a row from being rewritten often.
pub fn pick_small(bucket: &Bucket, tuning: &Tuning) -> Vec<Arc<FileMeta>> {
    let mut picked: Vec<Arc<FileMeta>> = Vec::new();
    let mut bytes = 0;
    for file in bucket.files.iter().rev() {
        if file.size >= tuning.file_bytes / 2
            || (picked.len() >= tuning.least_small_files - 1 && file.size > 2 * bytes)
        {
            break;
        }
        bytes += file.size;
        picked.insert(0, file.clone());
    }
    // The larger ones wait until the later files have caught up with them.
    while let [first, rest @ ..] = &picked[..]
        && first.size > 2 * rest.iter().map(|file| file.size).sum::<u64>()
    {
        picked.remove(0);
    }
    if picked.len() >= tuning.least_small_files { picked } else { Vec::new() }
}
