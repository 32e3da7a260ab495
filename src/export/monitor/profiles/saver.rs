//! Decides when to save each profile, and how much memory that may take.

use super::growth::GrowthMark;
use crate::export::monitor::files::{self, Series};
use crate::export::monitor::heaps::SharedHeaps;
use crate::export::monitor::looks::Job;
use crate::export::monitor::memory::Cgroup;
use crate::profile::WatchedProfiler;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, mem};

const NEAR_LIMIT: f64 = 0.9;
/// Memory must fall below this fraction of the limit before the limit's profile is saved again.
const CLEAR_OF_LIMIT: f64 = 0.75;
/// One profiler keeps this many files for each reason.
const KEPT_PER_REASON: usize = 4;
/// The folder keeps this many files for each reason. A bound for each means that a restarted
/// process's routine files never push out the one that its predecessor saved at the limit.
const KEPT_IN_FOLDER: usize = 32;
/// The most that a save may spend on debug information, also where there is no limit.
const MOST_SPARE_BYTES: u64 = 512 << 20;
/// A save that failed is still due. This keeps a full disk from costing a profile at every look.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Why a profile is saved.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    Period,
    Growth,
    Limit,
    Stop,
}

impl Reason {
    fn series(self) -> Series {
        let ending = match self {
            Self::Period => "-period.pb.gz",
            Self::Growth => "-growth.pb.gz",
            Self::Limit => "-limit.pb.gz",
            Self::Stop => "-stop.pb.gz",
        };
        Series { prefix: "heap-", ending, most_kept: KEPT_IN_FOLDER }
    }
}

/// The arguments of [`save_profiles`](crate::monitor::MonitorBuilder::save_profiles).
pub(in crate::export::monitor) struct ProfileSettings {
    pub folder: PathBuf,
    pub period: Duration,
}

impl ProfileSettings {
    /// Checks that the folder takes files.
    pub(in crate::export::monitor) fn start(
        self,
        heaps: &SharedHeaps,
        cgroup: Option<Cgroup>,
    ) -> io::Result<impl Job + use<>> {
        let (folder, period) = (files::writable_folder(&self.folder)?, self.period);
        let place = Place { folder, cgroup };
        Ok(Saver { heaps: heaps.clone(), place, period, schedules: Vec::new(), failed_at: None })
    }
}

struct Saver {
    heaps: SharedHeaps,
    place: Place,
    period: Duration,
    schedules: Vec<Schedule>,
    /// When a save last failed.
    failed_at: Option<Instant>,
}

/// Where profiles go, and the limit within which they are written.
struct Place {
    folder: PathBuf,
    cgroup: Option<Cgroup>,
}

impl Place {
    fn is_memory_used_to(&self, fraction: f64) -> bool {
        self.cgroup.as_ref().is_some_and(|cgroup| cgroup.is_used_to(fraction))
    }

    /// A quarter of what is free, since the program goes on allocating meanwhile.
    fn spare_bytes(&self) -> u64 {
        let limit = self.cgroup.as_ref().and_then(Cgroup::tightest_limit);
        limit.map_or(u64::MAX, |limit| limit.free_bytes() / 4).min(MOST_SPARE_BYTES)
    }
}

/// One profiler, and what has been saved of it.
struct Schedule {
    profiler: WatchedProfiler,
    period_began: Instant,
    growth: GrowthMark,
    has_saved_at_limit: bool,
    /// Its files, from the oldest on.
    files: Vec<(Reason, PathBuf)>,
}

impl Schedule {
    fn new(profiler: WatchedProfiler) -> Self {
        Self {
            profiler,
            period_began: Instant::now(),
            growth: GrowthMark::new(),
            has_saved_at_limit: false,
            files: Vec::new(),
        }
    }

    fn save_if_due(
        &mut self,
        place: &Place,
        period: Duration,
        is_near_limit: bool,
    ) -> io::Result<()> {
        let bytes = self.profiler.figures().map(|figures| figures.in_use_bytes).unwrap_or(0);
        if is_near_limit && !self.has_saved_at_limit {
            self.save(place, Reason::Limit)?;
            self.has_saved_at_limit = true;
        } else if self.growth.is_reached_by(bytes) {
            self.save(place, Reason::Growth)?;
            self.growth.raise_above(bytes);
        } else if self.period_began.elapsed() >= period {
            self.save(place, Reason::Period)?;
            self.period_began = Instant::now();
        }
        Ok(())
    }

    fn save(&mut self, place: &Place, reason: Reason) -> io::Result<()> {
        let source = self.profiler.heap.map_or("allocator".into(), |heap| heap.to_string());
        let path = reason.series().new_path(&place.folder, source);
        if reason == Reason::Limit {
            // Time is short, so the functions' names go to disk first. Lines are a bonus.
            self.write(&path, 0)?;
            let _ = self.write(&path, place.spare_bytes());
        } else {
            self.write(&path, place.spare_bytes())?;
        }
        self.files.retain(|(_, older)| *older != path);
        let earlier = self.files.iter().filter(|(older, _)| *older == reason).count();
        let oldest = self.files.iter().position(|(older, _)| *older == reason);
        if let Some(oldest) = oldest.filter(|_| earlier >= KEPT_PER_REASON) {
            let _ = fs::remove_file(self.files.remove(oldest).1);
        }
        reason.series().prune(&place.folder, &path);
        self.files.push((reason, path));
        Ok(())
    }

    fn write(&self, path: &Path, spare_bytes: u64) -> io::Result<()> {
        let written = files::save(path, |file| self.profiler.write(spare_bytes, file));
        // A profiler that was dropped meanwhile has nothing more to save.
        written.or_else(|error| if self.profiler.is_dropped() { Ok(()) } else { Err(error) })
    }
}

impl Saver {
    /// Saves what `save` finds due in each schedule, and returns the first error.
    fn for_each_schedule(
        &mut self,
        save: impl Fn(&mut Schedule, &Place) -> io::Result<()>,
    ) -> io::Result<()> {
        let new = self.heaps.with(|heaps| mem::take(&mut heaps.profilers.unscheduled));
        self.schedules.extend(new.into_iter().flatten().map(Schedule::new));
        self.schedules.retain(|schedule| !schedule.profiler.is_dropped());
        let results = self.schedules.iter_mut().map(|schedule| save(schedule, &self.place));
        results.fold(Ok(()), Result::and)
    }
}

impl Job for Saver {
    fn after_look(&mut self) -> io::Result<()> {
        if self.failed_at.is_some_and(|failed| failed.elapsed() < RETRY_AFTER) {
            return Ok(());
        }
        let has_saved_at_limit = self.schedules.iter().any(|schedule| schedule.has_saved_at_limit);
        if has_saved_at_limit && !self.place.is_memory_used_to(CLEAR_OF_LIMIT) {
            self.schedules.iter_mut().for_each(|schedule| schedule.has_saved_at_limit = false);
        }
        let (period, is_near_limit) = (self.period, self.place.is_memory_used_to(NEAR_LIMIT));
        let saved = self.for_each_schedule(|schedule, place| {
            schedule.save_if_due(place, period, is_near_limit)
        });
        saved.inspect_err(|_| self.failed_at = Some(Instant::now()))
    }

    fn before_stop(&mut self) -> io::Result<()> {
        self.for_each_schedule(|schedule, place| schedule.save(place, Reason::Stop))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::Tracer;
    use crate::export::monitor::heaps::WatchedHeaps;
    use crate::export::monitor::memory::tests::{cgroup_in, write_files};
    use crate::host::fork::ForkSafeMutex;
    use crate::profile::GuestProfiler;

    #[test]
    fn the_limit_s_profile_is_saved_once_for_each_approach() {
        let [cgroup, folder] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let heaps = SharedHeaps::new(ForkSafeMutex::new(WatchedHeaps::new(None)));
        let settings = ProfileSettings { folder: folder.path().into(), period: Duration::MAX };
        let mut saver = settings.start(&heaps, Some(cgroup_in(cgroup.path(), "/"))).unwrap();
        let profiler = GuestProfiler::new(Tracer::new().id());
        heaps.with(|heaps| {
            heaps.profilers.start(true);
            heaps.profilers.watch(WatchedProfiler::of_guest(&profiler));
        });
        let files_at = ["899", "900", "990", "800", "950", "700", "950"].map(|used| {
            write_files(cgroup.path(), &[("memory.max", "1000"), ("memory.current", used)]);
            // Files' names differ by their milliseconds.
            std::thread::sleep(Duration::from_millis(2));
            saver.after_look().unwrap();
            fs::read_dir(&folder).unwrap().count()
        });
        assert_eq!(files_at, [0, 1, 1, 1, 1, 1, 2]);
    }
}
