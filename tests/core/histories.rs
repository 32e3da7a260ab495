//! Random histories, against a naive model that keeps every event and searches them.

use crate::common::*;
use gc_tracer::*;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
enum Event {
    Wait(Duration),
    Allocate(u64),
    Step {
        phase: Phase,
        time: Duration,
        bytes: u64,
        on_mutator: bool,
    },
    Begin,
    Stopped,
    /// `None` for a pause of a cycle that continues.
    End(Option<Kind>),
}
use Event::*;

#[derive(Default)]
struct Model(Vec<Event>);

impl Model {
    /// The place of the last event before `end` that passes the test, or 0.
    fn last(&self, end: usize, test: impl Fn(Event) -> bool) -> usize {
        self.0[..end].iter().rposition(|&event| test(event)).unwrap_or(0)
    }

    /// How the pause around an event ended, or `None` if the event is outside every pause.
    fn pause_around(&self, at: usize) -> Option<Option<Kind>> {
        self.0[at..].iter().find_map(|event| match *event {
            Begin => Some(None),
            End(kind) => Some(Some(kind)),
            _ => None,
        })?
    }

    fn time(&self, from: usize, keep: impl Fn(usize) -> bool) -> Duration {
        let wait = |at| if let Wait(time) = self.0[at] { time } else { Duration::ZERO };
        (from..self.0.len()).filter(|&at| keep(at)).map(wait).sum()
    }

    fn bytes(&self, from: usize, to: usize) -> u64 {
        self.0[from..to]
            .iter()
            .map(|event| if let Allocate(bytes) = event { *bytes } else { 0 })
            .sum()
    }

    fn steps(
        &self,
        from: usize,
        keep: impl Fn(usize, Phase, bool) -> bool,
    ) -> (u64, u64, Duration, Duration) {
        (from..self.0.len()).fold(figures(Steps::default()), |sum, at| match self.0[at] {
            Step { phase, time, bytes, on_mutator } if keep(at, phase, on_mutator) => {
                (sum.0 + 1, sum.1 + bytes, sum.2 + time, sum.3.max(time))
            }
            _ => sum,
        })
    }

    /// Whether a step of marking belongs to a full collection, and not to a young one.
    fn joins_cycle(&self, at: usize) -> bool {
        let begins_cycle = |at: usize| match self.0[at] {
            Step { phase: Phase::MARKING, .. } => self.pause_around(at).is_none(),
            event => event == End(None),
        };
        let previous_full = self.last(at, |event| event == End(Some(Kind::Full)));
        self.pause_around(at) != Some(Some(Kind::Young)) || (previous_full..at).any(begins_cycle)
    }

    /// Checks the record of the collection that the last event ended.
    fn check(&self, record: &Collection, rig: &Rig) {
        let end = self.0.len() - 1;
        let previous = self.last(end, |event| matches!(event, End(Some(_))));
        let previous_full = self.last(end, |event| event == End(Some(Kind::Full)));
        let stop_before = |end| self.last(end, |event| matches!(event, Begin | Stopped));
        let is_young = record.kind == Kind::Young;
        let since = if is_young { previous } else { previous_full };
        let outside = |at| self.pause_around(at).is_none();
        let in_own_pause =
            |at| self.pause_around(at).is_some_and(|kind| (kind == Some(Kind::Young)) == is_young);

        assert_eq!(record.allocated.total(), self.bytes(stop_before(previous), stop_before(end)));
        assert_eq!(record.mutator_time, self.time(previous, outside));
        assert_eq!(record.pause, self.time(since, in_own_pause));
        assert_eq!(
            record.mutator_step_time,
            self.steps(previous, |at, _, on_mutator| on_mutator && outside(at)).2
        );
        let marking = |keep: &dyn Fn(usize) -> bool| {
            self.steps(since, |at, phase, _| phase == Phase::MARKING && keep(at))
        };
        assert_eq!(figures(record.marking), marking(&|at| is_young || self.joins_cycle(at)));
        assert_eq!(
            figures(record.credited_marking),
            marking(&|at| is_young != self.joins_cycle(at))
        );
        let elsewhere = marking(&|at| self.joins_cycle(at) && !in_own_pause(at));
        assert_eq!(record.incremental, !is_young && elsewhere.0 > 0);
        // A step outside a pause goes with the next pause.
        let with_own_pause = |at: usize| {
            let end = self.0[at..].iter().find(|event| matches!(event, End(_)));
            (end == Some(&End(Some(Kind::Young)))) == is_young
        };
        let of = |phase| figures(record.phases.get(phase).unwrap());
        assert_eq!(
            of(rig.roots),
            self.steps(since, |at, phase, _| phase == rig.roots && with_own_pause(at))
        );
        assert_eq!(of(rig.sweep), self.steps(since, |_, phase, _| phase == rig.sweep && !is_young));
    }
}

#[test]
fn records_and_totals_match_the_naive_model() {
    let mut checked = 0;
    for seed in 0..300 {
        let (mut rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(seed));
        let recorders = rig.tracer.recorders();
        let new_thread = |on_mutator| {
            (if on_mutator { recorders.mutator() } else { recorders.worker() }, on_mutator)
        };
        let mut threads = [true, true, false].map(new_thread);
        let (mut model, mut boundary) = (Model(vec![Wait(Duration::ZERO)]), End(None));
        for _ in 0..250 {
            let (time, bytes) =
                (Duration::from_nanos(random.u64(..2_000_000)), random.u64(..1 << 40));
            let thread = &mut threads[random.usize(..3)];
            match random.u8(..10) {
                0 => rig.tracer.sample(),
                1 => *thread = new_thread(random.bool()),
                2 | 3 => {
                    rig.clock.advance(time);
                    model.0.push(Wait(time));
                }
                4 | 5 => {
                    thread.0.allocated(
                        [Space::Young, Space::Old, Space::External][random.usize(..3)],
                        bytes,
                    );
                    model.0.push(Allocate(bytes));
                }
                6 | 7 => {
                    let phase = [Phase::MARKING, rig.roots, rig.sweep][random.usize(..3)];
                    // Sometimes more than a ring holds.
                    for divisor in 1..=[1, 1, 2, 20][random.usize(..4)] {
                        thread.0.step(phase, time / divisor, bytes);
                        model.0.push(Step {
                            phase,
                            time: time / divisor,
                            bytes,
                            on_mutator: thread.1,
                        });
                    }
                }
                _ => {
                    boundary = match boundary {
                        End(_) => Begin,
                        Begin if random.bool() => Stopped,
                        _ => End([None, Some(Kind::Young), Some(Kind::Full)][random.usize(..3)]),
                    };
                    model.0.push(boundary);
                    match boundary {
                        Begin => rig.tracer.begin_pause(),
                        End(None) => {
                            assert_eq!(rig.tracer.end_pause(Outcome::cycle_continues()), None)
                        }
                        End(Some(kind)) => {
                            let outcome = if kind == Kind::Young {
                                Outcome::young()
                            } else {
                                Outcome::full()
                            };
                            let record = rig.tracer.end_pause(outcome).unwrap();
                            model.check(&record, &rig);
                            checked += 1;
                        }
                        _ => rig.tracer.world_stopped(),
                    }
                }
            }
        }
        rig.tracer.sample();
        let totals = rig.tracer.totals();
        assert_eq!(totals.allocated_bytes, model.bytes(0, model.0.len()), "seed {seed}");
        for wanted in [Phase::MARKING, rig.roots, rig.sweep] {
            let expected = model.steps(0, |_, phase, _| phase == wanted);
            assert_eq!(figures(totals.phases.get(wanted).unwrap()), expected, "seed {seed}");
        }
        assert_eq!(rig.anomalies(), [], "seed {seed}");
    }
    assert!(checked > 3000);
}
