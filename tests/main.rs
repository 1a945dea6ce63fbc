//! Every test, in one binary. Most run the real executables in a fresh folder.
//!
//! `cargo test` needs nothing but Rust. The ignored tests need `../shared`, a browser or real servers,
//! and fail without them; `.ci/run` provides those and runs them. The names of those that need
//! `../shared` start with `needs_shared`.

mod batch;
mod capture;
mod contributors;
mod faults;
mod jobs;
mod lake;
mod layers;
mod logs;
mod schemas;
mod servers;
mod support;
mod tables;
mod views;
mod warehouse;
