//! Saving the flight recorder after a slow pause.

use super::{MonitorBuilder, files};
use crate::Timeline;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

impl MonitorBuilder {
    /// After a pause longer than `threshold` in a heap that has a
    /// [`timeline`](crate::TracerBuilder::timeline), saves that timeline in `folder` as
    /// `gc-{Unix time in ms}-{pid}-{tracer id}.json`. For `cooldown` after that, nothing is saved.
    pub fn save_slow_pauses(
        mut self,
        folder: impl Into<PathBuf>,
        threshold: Duration,
        cooldown: Duration,
    ) -> Self {
        let folder = folder.into();
        self.jobs.slow_pauses =
            Some(SlowPauses { folder: folder.clone(), threshold, cooldown, last_saved: None });
        self.jobs.at_start.push(Box::new(move |_| {
            std::fs::create_dir_all(&folder).map_err(|error| files::cannot_write(&folder, &error))
        }));
        self
    }
}

pub(super) struct Watched {
    timeline: Timeline,
    pauses_seen: u64,
}

impl Watched {
    pub(super) fn new(timeline: Timeline) -> Self {
        Self { timeline, pauses_seen: 0 }
    }
}

pub(super) struct SlowPauses {
    folder: PathBuf,
    threshold: Duration,
    cooldown: Duration,
    last_saved: Option<Instant>,
}

impl SlowPauses {
    pub(super) fn check(
        &mut self,
        Watched { timeline, pauses_seen }: &mut Watched,
    ) -> io::Result<()> {
        let is_slow = timeline.longest_pause_since(pauses_seen) > Some(self.threshold.into());
        if !is_slow || self.last_saved.is_some_and(|saved| saved.elapsed() < self.cooldown) {
            return Ok(());
        }
        self.last_saved = Some(Instant::now());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let name = format!("gc-{now}-{}-{}.json", std::process::id(), timeline.tracer_id());
        files::replace(&self.folder.join(name), |file| timeline.write_chrome_trace(file).map(drop))
    }
}
