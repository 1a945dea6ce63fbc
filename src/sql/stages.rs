//! The order in which a script's queries must run, where one reads what another writes.

use anyhow::{Result, ensure};

use crate::sql::plan::refresh::Refresh;

/// Whether `first`, which stands earlier in the script, is to end before `second` starts, and that can matter.
pub fn must_take_turns(first: &Refresh, second: &Refresh) -> bool {
    // Constants are written in the order of the script in any case.
    if !first.settings.runs_in_turn || (first.is_one_off() && second.is_one_off()) {
        return false;
    }
    let table = |refresh: &Refresh| {
        let address = &refresh.sink.target.as_ref()?.address;
        address.is_table().then(|| address.id())
    };
    first.follows(second) || (table(first).is_some() && table(first) == table(second))
}

/// For each query, how many others must have been committed in turn before it starts, or has all its input.
pub fn depths(refreshes: &[Refresh], is_bounded: bool) -> Result<Vec<usize>> {
    // Pairs of queries, of which the first comes before the second.
    let mut links = Vec::new();
    for (at, query) in refreshes.iter().enumerate() {
        let is_reader = !query.is_one_off();
        for (other_at, other) in refreshes.iter().enumerate() {
            if is_bounded && at < other_at && must_take_turns(query, other) {
                links.push((at, other_at));
            } else if is_reader && query.follows(other) {
                links.push((other_at, at));
            }
        }
    }
    let mut depths = vec![0; refreshes.len()];
    while let Some(&(from, to)) = links.iter().find(|&&(from, to)| depths[to] <= depths[from]) {
        depths[to] = depths[from] + 1;
        ensure!(
            depths[to] < refreshes.len().max(2) && from != to,
            "{}: the query reads what it writes, which would never end",
            refreshes[to].plan.at
        );
    }
    Ok(depths)
}
