//! Why a pause was slow, as a value and as a sentence.

use super::{Kind, Nanos, Thread};
use std::fmt;

/// What mostly made a pause longer than its kind usually is. It displays in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// One thread was slow to stop.
    LateThread,
    /// Work that is usually shared fell to fewer threads.
    Imbalance,
    /// There were more bytes to process, at about the usual speed.
    MoreWork,
    /// One phase was slower for its bytes, or waited.
    SlowPhase,
    /// The process had little CPU time.
    CpuStarved,
    /// The process waited for pages from disk.
    PageFaults,
    /// Nothing that was recorded explains the time.
    Unknown,
    /// It was not slow: nothing stands out, or there is nothing yet to compare it with.
    Usual,
}

impl Cause {
    pub(crate) const COUNT: usize = 7;
    /// Every cause but [`Usual`](Self::Usual).
    pub const OF_SLOW_PAUSES: &[Self] = &[
        Self::LateThread,
        Self::Imbalance,
        Self::MoreWork,
        Self::SlowPhase,
        Self::CpuStarved,
        Self::PageFaults,
        Self::Unknown,
    ];

    /// The name in snake case, as reports and metrics have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::LateThread => "late_thread",
            Self::Imbalance => "imbalance",
            Self::MoreWork => "more_work",
            Self::SlowPhase => "slow_phase",
            Self::CpuStarved => "cpu_starved",
            Self::PageFaults => "page_faults",
            Self::Unknown => "unknown",
            Self::Usual => "usual",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The verdict on a collection's longest pause. It displays as a sentence with the figures:
///
/// ```text
/// The young pause took 437.2 ms, where 2.1 ms is usual: thread "http pool/3" (id 4251) took 434.9 ms to stop.
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Explanation {
    /// Why it was slow, or [`Cause::Usual`] if it was not.
    pub cause: Cause,
    /// The thread that was late, or to which the work fell, if it can be named.
    pub thread: Option<Thread>,
    /// The phase that was slow, or whose work was not shared.
    pub phase: Option<&'static str>,
    /// Whether the late thread or the slow phase was running for most of its delay, or else asleep
    /// or waiting for a CPU. It is `None` where the figures do not tell.
    pub ran: Option<bool>,
    pub(crate) kind: Kind,
    pub(crate) pause: Nanos,
    /// The median of the earlier ones. It is worked out only for a slow pause.
    pub(crate) usual_pause: Nanos,
    /// The figure that shows the cause, and its usual value: bytes for `MoreWork`, a count for
    /// `PageFaults`, a number of threads for `Imbalance`, and otherwise nanoseconds.
    pub(crate) evidence: [f64; 2],
}

impl Explanation {
    pub(crate) const fn usual(kind: Kind, pause: Nanos) -> Self {
        let (usual_pause, evidence) = (Nanos::ZERO, [0.0; 2]);
        Self {
            cause: Cause::Usual,
            thread: None,
            phase: None,
            ran: None,
            kind,
            pause,
            usual_pause,
            evidence,
        }
    }
}

fn time(nanos: f64) -> impl fmt::Display {
    fmt::from_fn(move |f| write!(f, "{:.*} ms", if nanos < 1e6 { 2 } else { 1 }, nanos / 1e6))
}

fn size(bytes: f64) -> impl fmt::Display {
    fmt::from_fn(move |f| match bytes / 1024.0 {
        kibibytes @ ..1024.0 => write!(f, "{kibibytes:.0} KiB"),
        kibibytes => write!(f, "{:.1} MiB", kibibytes / 1024.0),
    })
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The {} pause took {}", self.kind, time(self.pause.0 as f64))?;
        if self.cause != Cause::Usual {
            write!(f, ", where {} is usual: ", time(self.usual_pause.0 as f64))?;
        }
        let ([now, usual], phase) = (self.evidence, self.phase.unwrap_or_default());
        match (self.cause, &self.thread) {
            (Cause::Usual, _) => f.write_str(", which does not stand out."),
            (Cause::LateThread, thread) => {
                let thread =
                    thread.as_ref().map_or(&"the last thread" as &dyn fmt::Display, |it| it);
                let how = match self.ran {
                    Some(true) => ", and ran for most of that",
                    Some(false) => ", and was not running for most of that",
                    None => "",
                };
                write!(f, "{thread} took {} to stop{how}.", time(now))
            }
            (Cause::Imbalance, thread) => write!(
                f,
                "the phase {phase} kept {now:.1} threads busy, of {usual:.1} that it could, and fell most to {}.",
                thread.as_ref().map_or(&"one of them" as &dyn fmt::Display, |thread| thread),
            ),
            (Cause::MoreWork, _) => {
                write!(f, "it had {} to process, against {}.", size(now), size(usual))
            }
            (Cause::SlowPhase, _) => {
                let how = if self.ran == Some(false) { ", and mostly waited" } else { "" };
                write!(f, "the phase {phase} took {}, against {}{how}.", time(now), time(usual))
            }
            (Cause::CpuStarved, _) => write!(f, "the process had only {} of CPU time.", time(now)),
            (Cause::PageFaults, _) => write!(f, "it waited for {now:.0} pages from disk."),
            (Cause::Unknown, _) => f.write_str("nothing that was recorded explains that."),
        }
    }
}
