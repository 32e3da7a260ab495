//! Subscribers, the monitor, and what it exports.

#[path = "../common/mod.rs"]
mod common;

mod metrics;
mod monitor;
mod timeline;

const HOSTILE: &str = "naïve \"quoted\"\n\\line";
