//! The files that a run can write.

use crate::profiling::PROFILER;
use crate::world;
use gc_tracer::monitor::Monitor;
use gc_tracer::profile::{DEFAULT_INTERVAL, GuestProfiler};
use gc_tracer::{Tracer, TracerBuilder};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct ExportOptions {
    /// Keep Prometheus metrics in this file, updated each second
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
    /// Write an allocation profile to this file, as gzipped pprof
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Write the latest pauses and steps to this file, as a Chrome trace
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Append each collection's name=value line to this file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Save the timeline in this folder after a slow pause, at most every ten minutes
    #[arg(long, value_name = "FOLDER")]
    slow_pauses: Option<PathBuf>,
    /// A pause that is longer than this is saved
    #[arg(long, value_name = "MS", default_value_t = 50, requires = "slow_pauses")]
    slow_pause_ms: u64,
}

impl ExportOptions {
    pub fn tracer_builder(&self) -> TracerBuilder {
        let mut builder = Tracer::builder();
        if self.timeline.is_some() {
            builder.timeline(16_384);
        } else if self.slow_pauses.is_some() {
            builder.timeline(4096);
        }
        builder
    }

    /// Also makes each file, so that a bad path shows before the run.
    pub fn start(&self, tracer: &mut Tracer) -> io::Result<Option<Monitor>> {
        for path in [&self.profile, &self.timeline].into_iter().flatten() {
            write(path, |_| Ok(()))?;
        }
        if self.profile.is_some() {
            PROFILER
                .get_or_init(|| GuestProfiler::new(tracer.id()))
                .start_sampling(DEFAULT_INTERVAL);
            world::want_slow_path(world::PROFILE, true);
        }
        if self.metrics.is_none() && self.log.is_none() && self.slow_pauses.is_none() {
            return Ok(None);
        }
        let mut builder = Monitor::builder().period(Duration::from_secs(1));
        if let Some(path) = &self.metrics {
            builder = builder.metrics_file(path);
        }
        if let Some(path) = &self.log {
            builder = builder.log_file(path);
        }
        if let Some(folder) = &self.slow_pauses {
            let threshold = Duration::from_millis(self.slow_pause_ms);
            builder = builder.save_slow_pauses(folder, threshold, Duration::from_mins(10));
        }
        let monitor = builder.start()?;
        monitor.watch(tracer);
        Ok(Some(monitor))
    }

    /// Writes every file that it can, and returns the first error.
    pub fn finish(&self, tracer: &Tracer, monitor: Option<Monitor>) -> io::Result<()> {
        let profile = self.profile.as_ref().zip(PROFILER.get());
        let timeline = self.timeline.as_ref().zip(tracer.timeline());
        let results = [
            monitor.map(Monitor::stop),
            profile.map(|(path, profiler)| write(path, |file| profiler.write_profile(file))),
            timeline.map(|(path, timeline)| {
                write(path, |file| timeline.write_chrome_trace(file).map(drop))
            }),
        ];
        results.into_iter().flatten().collect()
    }
}

fn write(path: &Path, contents: impl FnOnce(File) -> io::Result<()>) -> io::Result<()> {
    let name_path = |error| io::Error::other(format!("cannot write {}: {error}", path.display()));
    File::create(path).and_then(contents).map_err(name_path)
}
