//! What keeps a table quick to read, and no larger than it need be.
//!
//! A `policy` chooses the files to `compact`. Then `iceberg` readers get the latest snapshot, and old ones `expire`.

mod compact;
mod expire;
mod iceberg;
mod policy;

pub use compact::{compaction, is_ready, making_ready};
pub use expire::expire;
pub use iceberg::export;
