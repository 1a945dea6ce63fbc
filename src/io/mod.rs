//! Where records come from and go to.
//!
//! An [`Address`] names a place, and the [`System`] that owns it opens it as a [`Source`] or a [`Sink`]. A
//! source reports its position and a sink confirms durability. Neither decides when to commit: that is the job
//! driver's alone.
//!
//! The places that need no server are here: a `pipe`, `files`, the embedded `stream` and the embedded `table`.
//! A server plugs in through the same trait. If it holds files, it supplies a `volume` and `files` does the
//! rest; if it holds tables, it supplies a `backend` for `table::remote`.

mod address;
pub mod backend;
pub mod files;
mod inputs;
mod link;
mod pipe;
pub mod pool;
pub mod refusals;
pub mod retry;
pub mod rules;
mod settings;
mod sharing;
mod sink;
mod source;
pub mod spool;
pub mod staging;
mod stream;
mod system;
pub mod table;
mod target;
pub mod volume;
mod watcher;

pub use address::{
    Abilities, Address, Holds, Place, Scheme, Server, TableFolder, alias, check_name, is_day, partitions,
    template,
};
pub use inputs::Inputs;
pub use link::{Link, TABLES};
pub use pipe::{Pipes, StdoutClosed};
pub use settings::{Properties, Property, Refusal, Settings};
pub use sharing::{Claim, Offsets, Overtaken, ReadingJob, Shared};
pub use sink::{Epoch, Pending, Sink, Writer};
pub use source::{
    NamedSource, Positions, Reading, Reread, Source, Standing, Step, expired_since, expired_start,
};
pub use stream::{Line, Stock, Streams};
pub use system::{StoredTable, System, register, systems};
pub use target::Target;
pub use watcher::{Sign, Watcher};
