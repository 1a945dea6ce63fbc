//! State by key, of any size: what a view's operators and `uv-dedupe` remember from one commit to the next.
//!
//! Each user of state has a *space* of keys. A key's value is a small *head*, such as a group's sums, and any
//! number of *parts*. A part is a multiset of items, such as the rows on one side of a join. A change costs the
//! same however many items a key has.
//!
//! Follow one key through. The `table` loads its head from the newest `run` that has it, and changes it in
//! memory. A `bag` notes only how the counts of its items change, and reads the stored ones through a `region`.
//! At a commit, the table writes all changed keys as one more run, in the order of their hashes. `spaces` lists
//! that run in the job's store, and merges runs of about one size, so that there are always few.
//!
//! Each table has a `share` of one pool of memory. When that runs short, a table is evicted: it writes a run early
//! and starts empty. That needs no commit.
//!
//! Invariant: a run never changes, and counts only once a commit lists it. So a kill leaves the state of the
//! last commit, and some files that the next start removes.

mod bag;
mod counts;
mod members;
mod region;
mod run;
mod share;
mod spaces;
mod table;
#[cfg(test)]
mod tests;

pub use bag::Bag;
pub use counts::Counts;
pub use members::{Member, Members};
pub(crate) use region::Scratch;
pub use region::{Key, Region, Saving};
pub use run::{Eraser, RunWriter};
pub use spaces::{Space, Spaces};
pub use table::{Keyed, State, Stored, hash_of, relieve, short};
