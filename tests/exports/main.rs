//! Subscribers, the monitor, and what it exports.

#[path = "../common/mod.rs"]
mod common;

#[cfg(target_os = "linux")]
mod culprits;
#[path = "../profile/decoded.rs"]
mod decoded;
mod environment;
#[cfg(target_os = "linux")]
mod guest;
#[cfg(target_os = "linux")]
mod hosts_files;
mod labels;
mod log_file;
mod long_runs;
mod metrics;
mod monitor;
#[cfg(target_os = "linux")]
mod process;
mod profiles;
#[cfg(target_os = "linux")]
mod starting_threads;
mod timeline;

const HOSTILE: &str = "naïve \"quoted\"\n\\line";

/// Waits for something that a monitor's thread should soon bring about.
#[track_caller]
fn wait_until(is_done: impl Fn() -> bool) {
    let began = std::time::Instant::now();
    while !is_done() {
        assert!(began.elapsed().as_secs() < 60, "it never happened");
        std::thread::sleep(common::ms(1));
    }
}
