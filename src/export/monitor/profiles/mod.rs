//! The heap profilers that a monitor watches: their figures, and the saving of their profiles.

mod growth;
pub(super) mod live;
mod saver;

pub(super) use saver::ProfileSettings;

use super::{Monitor, MonitorBuilder};
use crate::profile::{Figures, GuestProfiler, WatchedProfiler};
use std::path::PathBuf;
use std::time::Duration;

impl MonitorBuilder {
    /// Saves heap profiles in `folder`, so that they are there if the process dies: those of the
    /// global allocator, if it is one that samples, and those given to [`Monitor::watch_profile`].
    /// It starts each one's sampling at the default interval, unless that was started before.
    ///
    /// A file is called `heap-{Unix time in ms}-{pid}-{"allocator" or tracer id}-{reason}.pb.gz`.
    ///
    /// | reason | saved |
    /// |---|---|
    /// | `period` | each `period` |
    /// | `growth` | when the bytes in use reach 8 MiB, and each time they pass their recent high by a quarter |
    /// | `limit` | once at 90% of the cgroup's memory limit, and again only after a fall below 75% |
    /// | `stop` | when the monitor stops |
    ///
    /// For each reason, a profiler keeps its newest 4 files, and the folder its newest 32, whichever
    /// processes wrote them. Debug information is read only if there is memory to spare for it.
    pub fn save_profiles(mut self, folder: impl Into<PathBuf>, period: Duration) -> Self {
        self.profiles = Some(ProfileSettings { folder: folder.into(), period });
        self
    }
}

impl Monitor {
    /// Adds a guest profile to the metrics, and to [those saved](MonitorBuilder::save_profiles),
    /// until it is dropped. It also gets a live file, if [`GC_TRACER_LIVE`](MonitorBuilder::from_env)
    /// is set. Watching it again changes nothing.
    pub fn watch_profile(&self, profiler: &GuestProfiler) {
        self.heaps.with(|heaps| heaps.profilers.watch(WatchedProfiler::of_guest(profiler)));
    }
}

/// The figures of the global allocator's profiler, and the sums over the guests'.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(feature = "prometheus"), allow(dead_code))]
pub(super) struct ProfileSums {
    pub allocator: Option<Figures>,
    pub guests: Option<Figures>,
}

#[derive(Default)]
pub(super) struct Profilers {
    /// Each with its figures as last seen.
    watched: Vec<(WatchedProfiler, Option<Figures>)>,
    /// What the guests that are gone had counted, so that no counter falls.
    dropped: Option<Figures>,
    /// Whether the monitor saves profiles.
    are_saved: bool,
    /// Where guests keep live files, if the environment asks for those.
    pub live_files: Option<live::LiveFiles>,
    /// Those that the saver has yet to hear of.
    unscheduled: Vec<WatchedProfiler>,
}

impl Profilers {
    /// Finds the global allocator's profiler, if there is one.
    pub(super) fn start(&mut self, are_saved: bool) {
        self.are_saved = are_saved;
        if let Some(profiler) = WatchedProfiler::of_global_allocator() {
            self.watch(profiler);
        }
    }

    fn watch(&mut self, profiler: WatchedProfiler) {
        self.forget_dropped();
        if self.watched.iter().any(|(known, _)| known.is_same_as(&profiler)) {
            return;
        }
        if let Some(files) = self.live_files.as_mut().filter(|_| profiler.heap.is_some()) {
            files.add(&profiler);
        }
        if self.are_saved {
            profiler.start_unless_started();
            self.unscheduled.push(profiler.clone());
        }
        self.watched.push((profiler, None));
    }

    pub(super) fn sums(&mut self) -> ProfileSums {
        self.forget_dropped();
        let mut sums = ProfileSums { allocator: None, guests: self.dropped };
        for (profiler, seen) in &mut self.watched {
            *seen = profiler.figures().or(*seen);
            add(
                if profiler.heap.is_some() { &mut sums.guests } else { &mut sums.allocator },
                *seen,
            );
        }
        sums
    }

    fn forget_dropped(&mut self) {
        self.unscheduled.retain(|profiler| !profiler.is_dropped());
        for (_, seen) in self.watched.extract_if(.., |(profiler, _)| profiler.is_dropped()) {
            add(&mut self.dropped, seen.map(|seen| Figures { in_use_bytes: 0, ..seen }));
        }
    }
}

fn add(sum: &mut Option<Figures>, figures: Option<Figures>) {
    if let Some(figures) = figures {
        let sum = sum.get_or_insert_default();
        sum.in_use_bytes = sum.in_use_bytes.saturating_add(figures.in_use_bytes);
        sum.folded_bytes = sum.folded_bytes.saturating_add(figures.folded_bytes);
        sum.truncated_samples += figures.truncated_samples;
        sum.lost_samples += figures.lost_samples;
    }
}
