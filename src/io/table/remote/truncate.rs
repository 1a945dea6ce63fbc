//! Empties a table on a server, in as many commits as that takes.
//!
//! Invariant: each of them expects the marks that the writer's own step expects, and that step then moves one.
//! So once any writer has got past the TRUNCATE, a request that comes late or a copy that had stalled erases nothing.

use anyhow::Result;

use super::rewrite::{TURN, rewrite, rewrite_histories};
use super::table::Remote;
use super::{Commit, Mark, witness};
use crate::io::table::change::{ALWAYS, Change};
use crate::record::Op;
use crate::record::time::{self, Millis};
use crate::state::random_id;

/// False if a mark of `fence` is no longer as expected. It is safe to repeat.
pub fn truncate(remote: &mut Remote, effective: Millis, fence: &[(String, Mark)]) -> Result<bool> {
    if remote.meta.versioned {
        return delete_every_row(remote, effective, fence);
    }
    let mut expected = fence.to_vec();
    expected.extend(remote.expected_meta());
    let has_marks = remote.has_marks();
    let is_merged = remote.meta.is_merged || remote.meta.is_mending;
    let guard = || {
        let mut guard = Commit { expected: expected.clone(), ..Commit::default() };
        if has_marks {
            guard.marks.push(witness::unknown());
        }
        // Whoever read a row before it went must read again.
        if is_merged {
            guard.marks.push((TURN.to_owned(), Some(random_id().into_bytes())));
        }
        guard
    };
    remote.backend.clear(&remote.meta, &guard)
}

/// A table with versions keeps its past, and has every row deleted from then on.
fn delete_every_row(remote: &mut Remote, effective: Millis, fence: &[(String, Mark)]) -> Result<bool> {
    let effective = if effective == ALWAYS { time::now() } else { effective };
    let delete = Change { op: Op::Delete, effective, sequence: None, row: b"" };
    for page in remote.backend.scan_rows(&remote.meta)? {
        let keys = remote.keys_of_rows(&page?)?;
        if !rewrite(remote, &keys, Some(delete), fence)? {
            return Ok(false);
        }
    }
    rewrite_histories(remote, Some(delete), fence)
}
