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
}

impl ExportOptions {
    pub fn tracer_builder(&self) -> TracerBuilder {
        let mut builder = Tracer::builder();
        if self.timeline.is_some() {
            builder.timeline(16_384);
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
        let Some(path) = &self.metrics else { return Ok(None) };
        let monitor =
            Monitor::builder().period(Duration::from_secs(1)).metrics_file(path).start()?;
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
