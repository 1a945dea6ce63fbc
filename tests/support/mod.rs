//! What all tests share: a fresh folder, the real executables, seeds and kills.

pub mod browser;
mod command;
mod dir;
mod kills;
pub mod samples;
mod seeds;
pub mod servers;
mod shared;

pub use command::{Command, Ran, Running, binaries, wait_for_clock, wait_until};
pub use dir::{Dir, records};
pub use kills::{DRIVER_POINTS, Kills, kill_at_every_point, split_at_random};
pub use seeds::for_seeds;
pub use shared::shared;
