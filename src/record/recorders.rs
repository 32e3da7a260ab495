//! The handle from which any thread gets a recorder, and sees what the others are doing.

use super::buffer::{Buffer, Role};
use super::pause_state::PauseState;
use super::{Recorder, Shared};
use crate::lockfree::StepTotals;
use crate::lockfree::sync::Arc;
use crate::values::{Allocated, Name, Nanos, PhaseSteps, Tally, Thread, TracerId};
use std::fmt;
use std::time::Duration;

/// A cheap, cloneable handle from which any thread gets a [`Recorder`].
///
/// Getting one is **lock-free**. It may allocate, but reuses the buffers of dropped recorders.
/// None of the handle's methods ever delays a pause or a recorder.
///
/// ```
/// let mut tracer = gc_tracer::Tracer::new();
/// let recorders = tracer.recorders();
/// std::thread::spawn(move || recorders.mutator().allocated(gc_tracer::Space::Old, 32))
///     .join()
///     .unwrap();
/// tracer.sample();
/// assert_eq!(tracer.totals().allocated_bytes, 32);
/// ```
#[derive(Clone)]
pub struct Recorders(pub(crate) Arc<Shared>);

/// What one live recorder has recorded, drained or not. It is from [`Recorders::list`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecorderTotals {
    /// Whose it is.
    pub thread: Thread,
    /// Whether it is a mutator's, and not a worker's.
    pub is_mutator: bool,
    /// The bytes that it has counted.
    pub allocated: Allocated,
    /// Its steps in each phase. Their `longest` is not kept, and is zero.
    pub phases: PhaseSteps,
}

/// A pause that has begun and not ended, from [`Recorders::open_pause`]. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenPause {
    /// The tracer that it belongs to.
    pub tracer_id: TracerId,
    /// That tracer's name, if it has one.
    pub heap_name: Option<Name>,
    /// How many pauses came before it.
    pub number: u64,
    /// How long it has lasted so far.
    pub length: Duration,
    /// The live mutators that have not called [`at_safepoint`](Recorder::at_safepoint) for it.
    /// There are none once the host has called [`world_stopped`](crate::Tracer::world_stopped).
    pub not_stopped: Vec<Thread>,
}

impl Recorders {
    /// A recorder for a thread that runs the program. Its steps outside pauses also count as
    /// [`mutator_step_time`](crate::Totals::mutator_step_time).
    pub fn mutator(&self) -> Recorder {
        Recorder::new(&self.0, Role::Mutator)
    }

    /// A recorder for a background thread of the collector.
    pub fn worker(&self) -> Recorder {
        Recorder::new(&self.0, Role::Worker)
    }

    /// The bytes that all recorders have ever counted, drained or not, wrapping at 2^64 in each
    /// space. It has every count that happens-before it. **Wait-free.**
    pub fn allocated(&self) -> Allocated {
        let totals = self.0.all_buffers().map(|(_, buffer)| buffer.running_allocation());
        totals.fold(Allocated::default(), Allocated::wrapping_add)
    }

    /// Each live recorder's own totals, mutators first. One that is being made or renamed at this
    /// moment may be left out.
    pub fn list(&self) -> Vec<RecorderTotals> {
        self.0.all_buffers().filter_map(|(role, buffer)| self.totals_of(role, buffer)).collect()
    }

    /// The pause that is open now, if there is one. Ask this to find who is holding it up.
    pub fn open_pause(&self) -> Option<OpenPause> {
        let (shared, pause) = (&self.0, self.0.pause.open_pause()?);
        let length =
            shared.timebase.between(pause.began, shared.timebase.now()).unwrap_or_default();
        let not_stopped = match shared.awaited_threads {
            _ if pause.stage != PauseState::STOPPING => Vec::new(),
            Some(list) => list(),
            None => self.mutators_not_stopped(&pause).collect(),
        };
        let open = OpenPause {
            tracer_id: shared.id,
            heap_name: shared.name,
            number: pause.number,
            length: length.into(),
            not_stopped,
        };
        // If it ended meanwhile, its threads may already have stopped for the next one.
        shared.pause.open_pause().filter(|now| now.number == pause.number).map(|_| open)
    }

    fn mutators_not_stopped(&self, pause: &PauseState) -> impl Iterator<Item = Thread> {
        self.0.buffers(Role::Mutator).all().filter_map(|buffer| {
            buffer.owner.read(|owner| {
                let stamp = buffer.arrival.at(pause);
                let has_stopped = stamp.is_some_and(|stamp| stamp.is_by(owner.epoch()));
                (buffer.owner.is_still(owner.epoch()) && !has_stopped).then(|| owner.thread())
            })
        })
    }

    fn totals_of(&self, role: Role, buffer: &Buffer) -> Option<RecorderTotals> {
        buffer.owner.read(|owner| {
            if !buffer.owner.is_still(owner.epoch()) {
                return None;
            }
            let own =
                buffer.steps.totals().map(|(phase, StepTotals { steps, bytes, nanos, .. })| {
                    Tally {
                        steps: steps.saturating_sub(phase.inherited.steps.get()),
                        bytes: bytes.wrapping_sub(phase.inherited.bytes.get()),
                        time: Nanos(nanos.wrapping_sub(phase.inherited.nanos.get())),
                        longest: Nanos::ZERO,
                    }
                });
            let mut phases = PhaseSteps::default();
            self.0.phases.label_into(
                &mut phases,
                own.map(|own| if own.steps == 0 { Tally::default() } else { own }),
            );
            let allocated =
                buffer.running_allocation().wrapping_sub(buffer.owner.inherited_bytes());
            Some(RecorderTotals {
                thread: owner.thread(),
                is_mutator: role == Role::Mutator,
                allocated,
                phases,
            })
        })
    }
}

impl fmt::Debug for Recorders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Recorders").field(&self.0.id).finish()
    }
}

impl fmt::Display for OpenPause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_SHOWN: usize = 16;
        f.write_str("A pause")?;
        self.heap_name.iter().try_for_each(|name| write!(f, " of the heap {name:?}"))?;
        write!(f, " has been open for {:.1} ms", self.length.as_secs_f64() * 1e3)?;
        for (place, thread) in self.not_stopped.iter().take(MOST_SHOWN).enumerate() {
            write!(f, ", {}{thread}", if place == 0 { "and is waiting for " } else { "" })?;
        }
        match self.not_stopped.len() {
            0 => f.write_str(", and every mutator has stopped."),
            1..=MOST_SHOWN => f.write_str("."),
            all => write!(f, " and {} more.", all - MOST_SHOWN),
        }
    }
}
