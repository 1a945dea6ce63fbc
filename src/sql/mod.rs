//! Flink SQL, run incrementally.
//!
//! ```text
//! INSERT INTO sales SELECT item, SUM(amount) FROM orders GROUP BY item
//! ```
//!
//! `syntax` parses that into a tree. `connect` turns the WITH options of `orders` and `sales` into addresses,
//! and `plan` binds the names, gives every expression its type, and lays out a scan, an aggregate and a sink.
//! `run` builds an operator for each, which keeps its state in the job's store. `refresh` puts those under the
//! job driver: each new order changes one group's sum, and the sink gets a `-U` and a `+U` for that item.
//!
//! Each module depends only on those before it: `value`, `syntax`, `external`, `settings`, `connect`, `plan`,
//! `run`, `stages`, `caveats`, `recipe`, `refresh`. The last three are what the tools call: a [`Program`] runs a script,
//! [`answer`] one query without declarations, and an [`Editor`] a few expressions over each record.

mod ad_hoc;
mod caveats;
mod connect;
mod edit;
mod external;
mod occasion;
mod plan;
mod program;
mod recipe;
mod refresh;
mod run;
mod settings;
mod stages;
mod syntax;
mod value;

pub use ad_hoc::answer;
pub use edit::{Condition, ConditionState, Editor};
pub use program::{Functions, Options, Program};
pub use run::{Erased, forget};
