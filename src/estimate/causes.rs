//! Finds why a pause was slow. `docs/causes.md` has the rules in words.
//!
//! An unknown figure is NaN here. Every comparison with one is false, so a rule that lacks its
//! figures never applies.

use super::usual::{PauseFigures, PhaseFigures, Usual, float, median, quantile};
use crate::values::{Cause, Collection, Explanation, Nanos};

/// A pause is compared with at least this many earlier ones.
const FEWEST_EARLIER: usize = 3;
const MILLISECOND: f32 = 1e6;
/// The longest that reading one page from disk is taken to need.
const LONGEST_FAULT: f32 = 5.0 * MILLISECOND;
/// Two ticks of Linux's usual scheduler. A thread that has lost its CPU can wait this long for it.
/// CPU time is added up at each tick, so it says nothing about a shorter delay.
const TWO_TICKS: f32 = 8.0 * MILLISECOND;
/// On a busy machine, a wait for a CPU can be this many times as long as those of recent pauses.
const LONGEST_WAIT: f32 = 10.0;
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
            .or_else(|| self.imbalance().filter(|_| self.had_the_cpu()))
            .or_else(|| self.work().filter(|found| self.has_run_for(found)))
            .or_else(|| self.sleeping_phase())
            .or_else(|| self.cpu_starved())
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
        self.is_most(self.figures.idle - self.usual(|figures| figures.idle))
    }

    /// Whether a delay is one that a wait for a CPU may cause, on a machine as busy as this one
    /// has lately been. Such a wait makes whichever thread or phase it hits look slow.
    fn may_be_the_scheduler(&self, delay: f32) -> bool {
        let idle = |share| quantile(self.usual.figures(), share, |it| it.unexplained_idle);
        delay < LONGEST_WAIT * (idle(0.85) - idle(0.0))
            || self.figures.preemptions > 0.0 && delay < TWO_TICKS
    }

    /// Whether the times of the pause's steps can be taken for time spent running.
    fn had_the_cpu(&self) -> bool {
        !self.was_idle() && !self.may_be_the_scheduler(self.excess)
    }

    /// Whether the process ran for long enough to bear out a verdict about its work. On a busy
    /// machine, even real work gets only a share of the time.
    fn has_run_for(&self, found: &Explanation) -> bool {
        let extra_cpu_time = self.figures.cpu_time - self.usual(|figures| figures.cpu_time);
        match found.cause {
            Cause::MoreWork => !self.was_idle() || extra_cpu_time >= TWO_TICKS,
            _ => self.had_the_cpu() || extra_cpu_time >= (2.0 * TWO_TICKS).max(self.excess / 3.0),
        }
    }

    fn page_faults(&self) -> Option<Explanation> {
        let (faults, usual) =
            (self.figures.major_faults, self.usual(|figures| figures.major_faults));
        (self.was_idle() && self.is_most((faults - usual) * LONGEST_FAULT))
            .then(|| self.because(Cause::PageFaults, faults, usual))
    }

    fn late_thread(&self) -> Option<Explanation> {
        let (roles, usual) = (&self.record.roles, self.usual(|figures| figures.wait));
        let (late, alone, usual) = match roles.last_to_stop {
            Some(last) => (float(last.late.0), float(last.alone.0), usual.max(0.0)),
            None => {
                let pauses = self.record.pauses as f32;
                (self.figures.wait * pauses, f32::NAN, usual * pauses)
            }
        };
        let known = |time: Option<Nanos>| time.map_or(f32::NAN, |time| float(time.0));
        let own_cpu_time = known(roles.scheduling.late_cpu_time);
        // The process's CPU time can show that the thread did not run, but not that it did.
        let most_cpu_time = own_cpu_time.min(known(roles.scheduling.stopping_cpu_time));
        // Its clock counts whole ticks, and one may have caught it on its way.
        let has_run = own_cpu_time > 0.75 * TWO_TICKS;
        // If several were late and none ran, it is the process that was held up.
        let were_several = alone < self.excess / 2.0 && self.was_idle();
        let is_to_blame = has_run || !were_several && !self.may_be_the_scheduler(late - usual);
        let ran = match has_run {
            true => (own_cpu_time >= late / 2.0).then_some(true),
            false => (late >= TWO_TICKS && most_cpu_time < late / 2.0).then_some(false),
        };
        (self.is_most(late - usual) && is_to_blame).then(|| Explanation {
            thread: roles.last_to_stop.and_then(|last| roles.thread(last.who)).copied(),
            ran,
            ..self.because(Cause::LateThread, late, usual)
        })
    }

    /// A phase that was long while the process was idle, though it was neither stopped nor preempted.
    fn sleeping_phase(&self) -> Option<Explanation> {
        let usual_sleeps = |share| quantile(self.usual.figures(), share, |it| it.net_sleeps);
        let scheduling = self.record.roles.scheduling;
        // Stopping a process puts each running thread to sleep once, and each sleeping one twice.
        let threads = scheduling.threads? as f32;
        let if_stopped = usual_sleeps(0.0) + threads + 1.0..=usual_sleeps(1.0) + 3.0 * threads;
        let has_slept =
            scheduling.sleeps > Some(0) && !if_stopped.contains(&self.figures.net_sleeps);
        let phase = self.most_grown(self.phases()).filter(|phase| {
            has_slept
                && self.was_idle()
                && self.figures.preemptions <= self.usual(|figures| figures.preemptions)
                && !self.may_be_the_scheduler(phase.excess())
        })?;
        Some(Explanation { ran: Some(false), ..self.slow_phase(&phase) })
    }

    fn cpu_starved(&self) -> Option<Explanation> {
        let cpu_time = Nanos::from(self.record.cpu_time?).0 as f32;
        (self.was_idle() && self.excess >= TWO_TICKS)
            .then(|| self.because(Cause::CpuStarved, cpu_time, 0.0))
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

    /// Of the phases that account for most of the excess, the one that has grown by the largest
    /// factor. Where phases enclose each other, that is the innermost.
    fn most_grown(&self, phases: impl Iterator<Item = PhaseChange>) -> Option<PhaseChange> {
        let growth = |phase: &PhaseChange| phase.now.busiest / phase.usual.busiest.max(1.0);
        let culprits = phases.filter(|phase| self.is_most(phase.excess()));
        culprits.max_by(|a, b| growth(a).total_cmp(&growth(b)))
    }

    /// Tells more bytes from a lower speed.
    fn work(&self) -> Option<Explanation> {
        let has_bytes = |phase: &PhaseChange| phase.now.bytes > 0.0 && phase.usual.bytes > 0.0;
        if let Some(phase) = self.most_grown(self.phases().filter(has_bytes)) {
            let (now, usual) = (phase.now, phase.usual);
            // What the steps of far more work took beyond the process's CPU time was spent waiting.
            let time =
                if phase.work() >= 1.5 { now.time.min(self.figures.cpu_time) } else { now.time };
            return Some(match is_due_to_bytes(now.bytes / usual.bytes, time / usual.time) {
                true => self.because(Cause::MoreWork, now.bytes, usual.bytes),
                false => self.slow_phase(&phase),
            });
        }
        self.more_survivors().or_else(|| Some(self.slow_phase(&self.most_grown(self.phases())?)))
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
