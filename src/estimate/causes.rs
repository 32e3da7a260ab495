//! Finds why a pause was slow. `docs/causes.md` has the rules in words.
//!
//! An unknown figure is NaN here. Every comparison with one is false, so a rule that lacks its
//! figures never applies.

use super::usual::{PauseFigures, PhaseFigures, Usual, median, quantile};
use crate::values::{Cause, Collection, Explanation, Nanos};

/// A pause is compared with at least this many earlier ones.
const FEWEST_EARLIER: usize = 3;
const MILLISECOND: f32 = 1e6;
/// The longest that reading one page from disk is taken to need.
const LONGEST_FAULT: f32 = 5.0 * MILLISECOND;
/// A thread that has lost its CPU can wait this long for it: two ticks of Linux's usual scheduler.
const SCHEDULER_DELAY: f32 = 8.0 * MILLISECOND;
/// Work is usually shared if it keeps at least this many threads busy.
const SHARED: f32 = 1.25;
/// Bytes are processed at about the usual speed if each takes no more than this many times as long.
const ABOUT_AS_FAST: f32 = 3.0;

/// Compares a record with the usual ones of its kind.
#[inline]
pub(super) fn explain(record: &Collection, usual: &Usual) -> Explanation {
    let ordinary = Explanation::usual(record.kind, record.longest_pause.into());
    let (pause, earlier) = (ordinary.pause.0 as f32, usual.pauses());
    // Nearly all pauses leave here, without the cost of finding the median.
    let exceeded =
        earlier.iter().filter(|&&other| pause >= 1.5 * other && pause - other >= MILLISECOND);
    if earlier.len() < FEWEST_EARLIER || 2 * exceeded.count() < earlier.len() {
        return ordinary;
    }
    let [middle, high] = [0.5, 0.85].map(|share| quantile(earlier, share, |&pause| pause));
    let excess = pause - middle;
    // The allowance makes up for rounding, so that exactly three times the usual counts.
    if pause < 2.99999 * middle && excess < (3.0 * (high - middle)).max(10.0 * MILLISECOND) {
        return ordinary;
    }
    let slow = Explanation { cause: Cause::Unknown, usual_pause: Nanos(middle as u64), ..ordinary };
    SlowPause { record, usual, figures: PauseFigures::of(record), excess, slow }.explain()
}

struct SlowPause<'a> {
    record: &'a Collection,
    usual: &'a Usual,
    figures: PauseFigures,
    /// By how many nanoseconds it exceeds the usual pause.
    excess: f32,
    /// The verdict so far, which has no cause yet.
    slow: Explanation,
}

/// A phase of the slow pause, beside its usual figures.
#[derive(Clone, Copy)]
struct PhaseChange {
    slot: usize,
    name: &'static str,
    now: PhaseFigures,
    /// The medians, except that `at_once` is among the highest, as it shows what the phase can do.
    usual: PhaseFigures,
    /// The phase's usual time over its busiest thread's: how many threads share it, in effect.
    usual_sharers: f32,
}

impl PhaseChange {
    fn excess(&self) -> f32 {
        self.now.busiest - self.usual.busiest
    }

    /// By what factor its work has grown.
    fn work(&self) -> f32 {
        let (now, usual) = (self.now, self.usual);
        if usual.bytes > 0.0 { now.bytes / usual.bytes } else { now.steps / usual.steps }
    }
}

impl SlowPause<'_> {
    #[cold]
    fn explain(&self) -> Explanation {
        // A thread that sleeps on its way to the safepoint also leaves the CPU idle, and a process
        // that is stopped also makes some phase long. So the order of the rules matters.
        self.page_faults()
            .or_else(|| self.late_thread())
            .or_else(|| self.cpu_starved())
            .or_else(|| self.imbalance())
            .or_else(|| self.work())
            .filter(|found| found.phase.is_none() || !self.may_be_the_scheduler())
            .unwrap_or(self.slow)
    }

    fn because(&self, cause: Cause, now: f32, usual: f32) -> Explanation {
        Explanation { cause, evidence: [now.into(), usual.into()], ..self.slow }
    }

    /// Whether this many nanoseconds are most of the excess.
    fn is_most(&self, time: f32) -> bool {
        time >= self.excess / 2.0
    }

    fn usual(&self, figure: impl Fn(&PauseFigures) -> f32) -> f32 {
        median(self.usual.figures(), figure)
    }

    fn paused(&self) -> f32 {
        Nanos::from(self.record.pause).0 as f32
    }

    /// Whether most of the excess is time in which not even one thread of the process ran.
    fn was_idle(&self) -> bool {
        let usual_share = self.usual(|figures| figures.cpu_share).clamp(0.0, 1.0);
        self.is_most(self.paused() * (1.0 - self.figures.cpu_share / usual_share))
    }

    /// A thread that was preempted makes whichever phase it was in look slow, or poorly shared.
    fn may_be_the_scheduler(&self) -> bool {
        self.record.preemptions > Some(0) && self.excess < SCHEDULER_DELAY
    }

    fn page_faults(&self) -> Option<Explanation> {
        let (faults, usual) =
            (self.figures.major_faults, self.usual(|figures| figures.major_faults));
        (self.was_idle() && self.is_most((faults - usual) * LONGEST_FAULT))
            .then(|| self.because(Cause::PageFaults, faults, usual))
    }

    fn late_thread(&self) -> Option<Explanation> {
        let usual = self.usual(|figures| figures.wait);
        let Some(last) = self.record.roles.last_to_stop else {
            let pauses = self.record.pauses as f32;
            return self
                .is_most((self.figures.wait - usual) * pauses)
                .then(|| self.because(Cause::LateThread, self.figures.wait * pauses, usual));
        };
        // If several were late and none ran, it is the process that was held up.
        let (late, usual) = (last.late.0 as f32, usual.max(0.0));
        let is_to_blame = self.is_most(last.alone.0 as f32) || !self.was_idle();
        (self.is_most(late - usual) && is_to_blame).then(|| Explanation {
            thread: self.record.roles.thread(last.who).copied(),
            ..self.because(Cause::LateThread, late, usual)
        })
    }

    fn cpu_starved(&self) -> Option<Explanation> {
        let cpu_time = self.figures.cpu_share * self.paused();
        self.was_idle().then(|| self.because(Cause::CpuStarved, cpu_time, 0.0))
    }

    fn phases(&self) -> impl Iterator<Item = PhaseChange> {
        self.record.phases.slots.iter().enumerate().map(|(slot, &(name, _))| {
            let earlier = self.usual.phase(name);
            let usual = PhaseFigures {
                steps: median(earlier, |phase| phase.steps),
                bytes: median(earlier, |phase| phase.bytes),
                time: median(earlier, |phase| phase.time),
                busiest: median(earlier, |phase| phase.busiest),
                at_once: quantile(earlier, 0.85, |phase| phase.at_once),
            };
            let usual_sharers = median(earlier, |phase| phase.time / phase.busiest);
            PhaseChange {
                slot,
                name,
                now: PhaseFigures::of(self.record, slot),
                usual,
                usual_sharers,
            }
        })
    }

    fn imbalance(&self) -> Option<Explanation> {
        self.phases().find_map(|phase| {
            // Without a name, the busiest buffer may have had several threads.
            let roles = &self.record.roles;
            let thread = Some(*roles.thread(roles.phase(phase.slot).busiest)?);
            let (now, usual) = self.left_to_few(&phase).or_else(|| self.taken_in_turns(&phase))?;
            Some(Explanation {
                thread,
                phase: Some(phase.name),
                ..self.because(Cause::Imbalance, now, usual)
            })
        })
    }

    /// If the busiest thread had far more than its part, returns how many shared the phase in
    /// effect, and how many usually do.
    fn left_to_few(&self, phase: &PhaseChange) -> Option<(f32, f32)> {
        let (now, usual) = (phase.now.time / phase.now.busiest, phase.usual_sharers);
        // One step that is held up also makes its thread the busiest, but no work moved.
        let has_only_slowed = phase.now.time >= 2.5 * phase.usual.time && phase.work() < 1.5;
        let are_fewer = usual >= SHARED && now - 1.0 <= (usual - 1.0) / 2.0;
        // Two threads can at best halve the time, so a quarter of the excess must do.
        let avoidable = phase.now.busiest - phase.now.time / usual;
        (are_fewer
            && !has_only_slowed
            && self.is_most(phase.excess())
            && self.is_most(2.0 * avoidable))
        .then_some((now, usual))
    }

    /// Work that only one thread can do at a time, such as a list, may still pass from one to the
    /// next. If so, returns how many were in the phase at once, and how many can be.
    fn taken_in_turns(&self, phase: &PhaseChange) -> Option<(f32, f32)> {
        let (now, growth) = (phase.now.at_once, phase.now.time / phase.usual.time);
        let could_be = match phase.usual.at_once {
            usual @ SHARED.. => usual,
            _ if is_due_to_bytes(phase.work(), growth) => return None,
            // The threads that took part show that it could have been shared.
            _ => self.record.roles.phase(phase.slot).threads as f32,
        };
        (could_be >= SHARED
            && (0.7..=1.0).contains(&now)
            && phase.work() >= 1.5
            && self.is_most(phase.now.time - phase.usual.time))
        .then_some((now, could_be))
    }

    /// Tells more bytes from a lower speed.
    fn work(&self) -> Option<Explanation> {
        // Phases can enclose each other, and then the innermost has grown by the largest factor.
        let growth = |phase: &PhaseChange| phase.now.busiest / phase.usual.busiest.max(1.0);
        let most_grown = |phases: &mut dyn Iterator<Item = PhaseChange>| {
            let culprits = phases.filter(|phase| self.is_most(phase.excess()));
            culprits.max_by(|a, b| growth(a).total_cmp(&growth(b)))
        };
        let has_bytes = |phase: &PhaseChange| phase.now.bytes > 0.0 && phase.usual.bytes > 0.0;
        if let Some(phase) = most_grown(&mut self.phases().filter(has_bytes)) {
            let (now, usual) = (phase.now, phase.usual);
            return Some(match is_due_to_bytes(now.bytes / usual.bytes, now.time / usual.time) {
                true => self.because(Cause::MoreWork, now.bytes, usual.bytes),
                false => self.slow_phase(&phase),
            });
        }
        self.more_survivors().or_else(|| Some(self.slow_phase(&most_grown(&mut self.phases())?)))
    }

    fn slow_phase(&self, phase: &PhaseChange) -> Explanation {
        let slow = self.because(Cause::SlowPhase, phase.now.busiest, phase.usual.busiest);
        Explanation { phase: Some(phase.name), ..slow }
    }

    fn more_survivors(&self) -> Option<Explanation> {
        let (bytes, usual) = (self.figures.live_bytes, self.usual(|figures| figures.live_bytes));
        // Part of every pause is fixed, so the lowest cost seen is the nearest to that of a byte.
        let least_cost = quantile(self.usual.figures(), 0.0, |figures| figures.cost_per_byte);
        let usual_paused = self.paused() - self.excess;
        (bytes >= 1.5 * usual
            && is_due_to_bytes(bytes * least_cost / usual_paused, self.paused() / usual_paused))
        .then(|| self.because(Cause::MoreWork, bytes, usual))
    }
}

/// Whether the growth of the bytes accounts for that of the time, at about the usual speed.
fn is_due_to_bytes(bytes_growth: f32, time_growth: f32) -> bool {
    bytes_growth > 1.0 && time_growth / bytes_growth <= bytes_growth.min(ABOUT_AS_FAST)
}
