//! The default build, through its public API.

#[path = "../common/mod.rs"]
mod common;

mod books;
mod collections;
mod estimates;
mod forecasts;
mod histories;
mod logs;
mod pacing;
mod reading;
mod recording;
mod threads;
mod worked_examples;
