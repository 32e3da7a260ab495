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
/// Work is usually shared if its busiest thread does no more than this part of it.
const SHARED: f32 = 0.8;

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
    /// The medians.
    usual: PhaseFigures,
    /// The part of the phase's time that its busiest thread usually takes.
    usual_share: f32,
}

impl PhaseChange {
    fn excess(&self) -> f32 {
        self.now.busiest - self.usual.busiest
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
                bytes: median(earlier, |phase| phase.bytes),
                time: median(earlier, |phase| phase.time),
                busiest: median(earlier, |phase| phase.busiest),
            };
            let usual_share = median(earlier, |phase| phase.busiest / phase.time);
            PhaseChange { slot, name, now: PhaseFigures::of(self.record, slot), usual, usual_share }
        })
    }

    fn imbalance(&self) -> Option<Explanation> {
        self.phases().find_map(|phase| {
            let (share, roles) = (phase.now.busiest / phase.now.time, &self.record.roles);
            // Without a name, the busiest buffer may have had several threads.
            let thread = *roles.thread(roles.phase(phase.slot).busiest)?;
            // Two threads can at best halve the time, so a quarter of the excess must do.
            let avoidable = phase.now.time * (share - phase.usual_share);
            let fell_to_fewer = phase.usual_share <= SHARED
                && 1.0 - share <= (1.0 - phase.usual_share) / 2.0
                || share >= 2.0 * phase.usual_share;
            (fell_to_fewer && self.is_most(phase.excess()) && self.is_most(2.0 * avoidable)).then(
                || Explanation {
                    thread: Some(thread),
                    phase: Some(phase.name),
                    ..self.because(Cause::Imbalance, share, phase.usual_share)
                },
            )
        })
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
            return Some(match is_mostly(now.bytes / usual.bytes, now.time / usual.time) {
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
            && is_mostly(bytes * least_cost / usual_paused, self.paused() / usual_paused))
        .then(|| self.because(Cause::MoreWork, bytes, usual))
    }
}

/// Whether one factor of a product is at least as large as all the others together.
fn is_mostly(factor: f32, product: f32) -> bool {
    factor > 1.0 && factor * factor >= product
}
