//! Writes to a topic, or to one for each table. A record becomes a `message` in the thread that made it and waits in a spool.
//! The `sink` sends the spool over a `link` to its `topics`, in a `transaction` that also holds the writer's `marks`.
//! Those go to the `commits` topic.

mod commits;
mod extras;
mod finisher;
mod flag;
mod link;
mod marks;
mod message;
mod placement;
mod sink;
mod topics;
mod transaction;

pub use sink::KafkaSink;
