//! The default build, through its public API.

#[path = "../common/mod.rs"]
mod common;

mod books;
mod causes;
mod collections;
mod culprits;
mod estimates;
mod forecasts;
mod histories;
mod logs;
mod pacing;
mod reading;
mod recording;
mod threads;
mod worked_examples;
