//! Saving the flight recorder after a slow pause.
//!
//! The flight recorder is a double buffer. The end of a slow pause switches it to its other half,
//! which *holds* the pause's events as they are. The monitor's next look finds the pause, under the
//! heaps' lock. The saver then writes the file outside that lock, and releases the held half.

use super::MonitorBuilder;
use super::errors::Errors;
use super::files::{self, Series};
use super::heaps::SharedHeaps;
use super::hung_pauses::HangWatch;
use super::looks::Job;
use crate::lockfree::sync::Arc;
use crate::{OpenPause, Recorders, Timeline, Tracer, TracerId};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{io, mem};

/// How many slow pauses keep their timelines alive while the monitor's thread is held up.
const MOST_UNSAVED: usize = 16;
/// A timeline can take megabytes. At one every ten minutes, this many are those of a week.
const TIMELINES: Series = Series { prefix: "gc-", ending: ".json", most_kept: 1000 };

impl MonitorBuilder {
    /// After a pause longer than `threshold` in a heap that has a
    /// [`timeline`](crate::TracerBuilder::timeline), saves that timeline in `folder` as
    /// `gc-{Unix time in ms}-{pid}-{tracer id}.json`. For `cooldown` after a file was saved, no
    /// other is. The folder keeps its newest 1,000, whichever processes wrote them.
    ///
    /// The file has the steps that led up to the end of the pause, however many came after it.
    /// A pause that [hangs](Self::on_hung_pause) is saved while it is still open, with a cooldown
    /// of its own, and that file is replaced if the pause ends. No cooldown holds back one that has
    /// been open twice as long as any earlier pause of its heap.
    pub fn save_slow_pauses(
        mut self,
        folder: impl Into<PathBuf>,
        threshold: Duration,
        cooldown: Duration,
    ) -> Self {
        self.slow_pauses = Some(SlowPauseSettings { folder: folder.into(), threshold, cooldown });
        self
    }
}

/// The arguments of [`MonitorBuilder::save_slow_pauses`].
pub(super) struct SlowPauseSettings {
    folder: PathBuf,
    threshold: Duration,
    cooldown: Duration,
}

impl SlowPauseSettings {
    /// Checks that the folder takes files, and has `heaps` look for slow pauses.
    pub(super) fn start(
        self,
        heaps: &SharedHeaps,
        hangs_to: Option<Arc<Errors>>,
    ) -> io::Result<impl Job + use<>> {
        let folder = files::writable_folder(&self.folder)?;
        heaps.with(|heaps| heaps.slow_pauses.threshold = Some(self.threshold));
        Ok(Saver {
            heaps: Arc::clone(heaps),
            folder,
            cooldown: self.cooldown,
            last_saved: None,
            last_hang: None,
            hung: None,
            hangs_to,
        })
    }
}

/// One heap's timeline, and how far its pauses have been checked.
pub(super) struct PauseWatch {
    timeline: Timeline,
    /// How many pauses have been checked in each of the flight recorder's two halves.
    seen: [u64; 2],
    hang_watch: HangWatch,
    /// The longest pause that has ended, and a watch for one that is twice as long.
    longest: Duration,
    record_watch: HangWatch,
    /// How often the flight recorder had switched halves at the last check.
    switches: u64,
}

/// A timeline with a slow pause in it. Dropping this releases the events held for the pause.
struct UnsavedPause {
    timeline: Timeline,
    /// The pause, if it has not ended.
    open: Option<OpenPause>,
    /// Whether it has been open twice as long as any before it, and so may never end.
    is_record: bool,
    /// The count of switches that tells the flight recorder which half to release.
    switches: u64,
}

impl Drop for UnsavedPause {
    fn drop(&mut self) {
        self.timeline.flight().release(self.switches);
    }
}

/// Finds slow pauses, and keeps them for the saver.
#[derive(Default)]
pub(super) struct SlowPauses {
    /// `None` if this monitor saves none.
    threshold: Option<Duration>,
    unsaved: Vec<UnsavedPause>,
}

impl SlowPauses {
    pub(super) fn watch(&self, tracer: &Tracer) -> Option<PauseWatch> {
        let (threshold, timeline) = (self.threshold?, tracer.timeline()?);
        timeline.flight().hold_pauses_over(threshold);
        Some(PauseWatch {
            timeline,
            seen: [0; 2],
            hang_watch: HangWatch::default(),
            longest: Duration::ZERO,
            record_watch: HangWatch::default(),
            switches: 0,
        })
    }

    pub(super) fn check(&mut self, watch: &mut PauseWatch) {
        let flight = watch.timeline.flight();
        let (switches, longest) = flight.new_pauses(&mut watch.seen);
        watch.longest = watch.longest.max(longest.unwrap_or_default());
        if longest > self.threshold {
            self.unsaved.push(UnsavedPause {
                timeline: watch.timeline.clone(),
                open: None,
                is_record: false,
                switches,
            });
        } else if switches != watch.switches {
            flight.release(switches);
        }
        watch.switches = switches;
    }

    pub(super) fn check_open_pause(&mut self, watch: &mut PauseWatch, recorders: &Recorders) {
        let Some(threshold) = self.threshold else { return };
        let Some(pause) = recorders.open_pause() else { return };
        let is_hung = watch.hang_watch.is_due(&pause, threshold);
        let is_record = watch.record_watch.is_due(&pause, threshold.max(2 * watch.longest));
        if is_hung || is_record {
            // Nothing is held for a pause until it ends, so there is nothing to release.
            self.unsaved.push(UnsavedPause {
                timeline: watch.timeline.clone(),
                open: Some(pause),
                is_record,
                switches: 0,
            });
        }
    }

    pub(super) fn limit_backlog(&mut self) {
        self.unsaved.truncate(MOST_UNSAVED);
    }
}

struct Saver {
    heaps: SharedHeaps,
    folder: PathBuf,
    cooldown: Duration,
    /// When a file was last saved. A failure does not start the cooldown.
    last_saved: Option<Instant>,
    /// The same, for a pause that was still open.
    last_hang: Option<Instant>,
    /// The heap, number and file of the last pause that was saved while it was open.
    hung: Option<(TracerId, u64, PathBuf)>,
    /// Where to report a hung pause, unless the host has a callback for that.
    hangs_to: Option<Arc<Errors>>,
}

impl Saver {
    /// The file that a pause goes to, or `None` during the cooldown.
    fn path_for(&mut self, pause: &UnsavedPause) -> Option<PathBuf> {
        let id = pause.timeline.tracer_id();
        let has_cooled =
            |since: Option<Instant>| since.is_none_or(|at| at.elapsed() >= self.cooldown);
        let is_due = match (&pause.open, &self.hung) {
            (None, Some((heap, ..))) if *heap == id => return self.hung.take().map(|hung| hung.2),
            (None, _) => has_cooled(self.last_saved),
            (Some(open), Some((heap, number, _))) if (*heap, *number) == (id, open.number) => false,
            // A hang may be the process's last act, so earlier slow pauses do not hide it.
            (Some(_), _) => pause.is_record || has_cooled(self.last_hang),
        };
        is_due.then(|| TIMELINES.new_path(&self.folder, id))
    }
}

impl Job for Saver {
    fn after_look(&mut self) -> io::Result<()> {
        let unsaved = self.heaps.with(|heaps| mem::take(&mut heaps.slow_pauses.unsaved));
        for pause in unsaved.into_iter().flatten() {
            let Some(path) = self.path_for(&pause) else { continue };
            if let (Some(open), Some(errors)) = (&pause.open, &self.hangs_to) {
                errors.report(&io::Error::new(io::ErrorKind::TimedOut, open.to_string()));
            }
            files::save(&path, |file| pause.timeline.write_with_held_events(file))?;
            TIMELINES.prune(&self.folder, &path);
            self.last_saved = Some(Instant::now());
            if let Some(open) = &pause.open {
                (self.last_hang, self.hung) =
                    (self.last_saved, Some((open.tracer_id, open.number, path)));
            }
        }
        Ok(())
    }
}
