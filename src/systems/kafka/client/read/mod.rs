//! Reads a topic. The `source` decides which partitions to read, within the `bounds` of its address.
//! `cursors` reads them, and a `run` of one partition's messages becomes a chunk. `truncate` finds a
//! TRUNCATE's place in each partition, and the `group` tells other copies of the job. What is not
//! text is made JSON by `translate`, and `topics` joins the sources of a list or a pattern.

mod bounds;
mod cursors;
mod group;
mod position;
mod rewind;
mod run;
mod source;
mod topics;
mod translate;
mod truncate;

pub use position::standing;
pub use rewind::reread;
pub use source::KafkaSource;
pub use topics::TopicsSource;
