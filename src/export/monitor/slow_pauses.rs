//! Saving the flight recorder after a slow pause.
//!
//! The pause itself has the recorder hold its events. A look finds the pause, under the heaps'
//! lock. The saver then writes the file outside that lock, and releases the events.

use super::errors::cannot_write;
use super::heaps::SharedHeaps;
use super::looks::Job;
use super::{MonitorBuilder, files};
use crate::lockfree::sync::Arc;
use crate::values::Nanos;
use crate::{Timeline, Tracer};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, mem};

/// How many slow pauses keep their timelines alive while the monitor's thread is held up.
const MOST_UNSAVED: usize = 16;

impl MonitorBuilder {
    /// After a pause longer than `threshold` in a heap that has a
    /// [`timeline`](crate::TracerBuilder::timeline), saves that timeline in `folder` as
    /// `gc-{Unix time in ms}-{pid}-{tracer id}.json`. For `cooldown` after a file was saved, no
    /// other is.
    ///
    /// The file has the steps that led up to the end of the pause, however many came after it.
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
    pub(super) fn start(self, heaps: &SharedHeaps) -> io::Result<impl Job + use<>> {
        let folder = files::writable_folder(&self.folder)?;
        heaps.with(|heaps| heaps.slow_pauses.threshold = Some(self.threshold.into()));
        Ok(Saver { heaps: Arc::clone(heaps), folder, cooldown: self.cooldown, last_saved: None })
    }
}

/// One heap's timeline, and how far its pauses have been checked.
pub(super) struct PauseWatch {
    timeline: Timeline,
    seen: [u64; 2],
    /// The recorder's count of bank switches at the last check.
    switches: u64,
}

/// A timeline with a slow pause in it. Dropping this releases the events held for the pause.
struct UnsavedPause {
    timeline: Timeline,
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
    threshold: Option<Nanos>,
    unsaved: Vec<UnsavedPause>,
}

impl SlowPauses {
    pub(super) fn watch(&self, tracer: &Tracer) -> Option<PauseWatch> {
        let (threshold, timeline) = (self.threshold?, tracer.timeline()?);
        timeline.flight().hold_pauses_over(threshold);
        Some(PauseWatch { timeline, seen: [0; 2], switches: 0 })
    }

    pub(super) fn check(&mut self, watch: &mut PauseWatch) {
        let flight = watch.timeline.flight();
        // Read first, so that we never release a pause that the search below did not see.
        let switches = flight.switches();
        let has_switched = mem::replace(&mut watch.switches, switches) != switches;
        let longest = flight.pauses.unseen(&mut watch.seen).map(|pause| pause.length).max();
        if longest > self.threshold {
            self.unsaved.push(UnsavedPause { timeline: watch.timeline.clone(), switches });
        } else if has_switched {
            flight.release(switches);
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
}

impl Saver {
    fn save(&self, timeline: &Timeline) -> io::Result<()> {
        // Something that tidies old files may have removed the folder since the start.
        fs::create_dir_all(&self.folder).map_err(|error| cannot_write(&self.folder, &error))?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let name = format!("gc-{now}-{}-{}.json", std::process::id(), timeline.tracer_id());
        files::replace(&self.folder.join(name), |file| timeline.write_with_held_events(file))
    }
}

impl Job for Saver {
    fn after_look(&mut self) -> io::Result<()> {
        let unsaved = self.heaps.with(|heaps| mem::take(&mut heaps.slow_pauses.unsaved));
        for pause in unsaved.into_iter().flatten() {
            if self.last_saved.is_none_or(|saved| saved.elapsed() >= self.cooldown) {
                self.save(&pause.timeline)?;
                self.last_saved = Some(Instant::now());
            }
        }
        Ok(())
    }
}
