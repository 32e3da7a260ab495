//! The default build, through its public API.

#[path = "../common/mod.rs"]
mod common;

mod collections;
mod estimates;
mod histories;
mod logs;
mod recording;
mod threads;
mod worked_examples;
