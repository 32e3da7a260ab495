//! A tracer's settings.

use crate::arguments::{Context, Text, give, handles, need, need_callback};
use crate::results::{Failure, GCT_ERROR_INVALID, Result, gct_result, guard, release};
use crate::values::{gct_phase, no_such_phase};
use gc_tracer::{Clock, Phase, PhaseClass, Tracer, TracerBuilder};
use std::mem::MaybeUninit;
use std::time::Duration;

/// The settings and phases for any number of tracers.
pub struct gct_builder {
    pub(crate) settings: TracerBuilder,
    pub(crate) phases: Phases,
}

handles!(gct_builder from "gct_builder_new");

impl Default for gct_builder {
    fn default() -> Self {
        let phases = Phases { count: 1, by_number: [Phase::MARKING; Phase::LIMIT + 1] };
        Self { settings: Tracer::builder(), phases }
    }
}

/// The phases behind the numbers that C has. Handles hold a copy, to spare a step the pointer.
#[derive(Clone, Copy)]
pub(crate) struct Phases {
    count: gct_phase,
    by_number: [Phase; Phase::LIMIT + 1],
}

impl Phases {
    #[inline]
    pub(crate) fn get(&self, phase: gct_phase) -> Result<Phase> {
        if phase >= self.count {
            return Err(no_such_phase());
        }
        // SAFETY: `count` grows only after the entry at it was written. A second check would cost
        // every step two instructions.
        Ok(unsafe { *self.by_number.get_unchecked(phase as usize) })
    }
}

/// Which collection a phase's steps are credited to.
pub type gct_phase_class = u32;
/// The one whose pause is open. Outside a pause, the one that is sweeping, or else the next.
pub const GCT_CLASS_PAUSE: gct_phase_class = 0;
/// The next full collection to finish.
pub const GCT_CLASS_CYCLE: gct_phase_class = 1;

/// Reads a clock that never goes back, in nanoseconds.
pub type gct_clock_callback = Option<extern "C" fn(context: Context) -> u64>;

/// Makes a builder with the default settings.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_builder_new(out: Option<&mut MaybeUninit<*mut gct_builder>>) -> gct_result {
    guard(|| give(out, || Ok(gct_builder::default())))
}

/// Frees a builder. Its tracers live on.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_builder_free(builder: Option<Box<gct_builder>>) {
    release(builder);
}

/// Declares a phase, of which there can be 32. Its name has 1 to 64 ASCII letters, digits, `_` or
/// `.`, and is registered as a reason is.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_builder_phase(
    builder: Option<&mut gct_builder>,
    name: Text,
    phase_class: gct_phase_class,
    out: Option<&mut MaybeUninit<gct_phase>>,
) -> gct_result {
    guard(|| {
        let (gct_builder { settings, phases }, out) = (need(builder)?, need(out)?);
        let class = match phase_class {
            GCT_CLASS_PAUSE => PhaseClass::Pause,
            GCT_CLASS_CYCLE => PhaseClass::Cycle,
            _ => {
                return Err(Failure::invalid(
                    c"there is no such class: pass a GCT_CLASS_ constant",
                ));
            }
        };
        phases.by_number[phases.count as usize] =
            settings.phase(name.registered()?, class).map_err(|error| {
                let in_c = error.to_string().replace("Phase::MARKING", "GCT_PHASE_MARKING");
                Failure::formatted(GCT_ERROR_INVALID, in_c.replace("`Phase`", "`gct_phase`"))
            })?;
        out.write(phases.count);
        phases.count += 1;
        Ok(())
    })
}

fn set(
    builder: Option<&mut gct_builder>,
    change: impl FnOnce(&mut TracerBuilder) -> Result<&mut TracerBuilder>,
) -> gct_result {
    guard(|| change(&mut need(builder)?.settings).map(drop))
}

/// Names the heap of each tracer that is built from now on, with up to 63 bytes of `name`. Its
/// metrics, log lines and timeline carry the name.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_builder_name(builder: Option<&mut gct_builder>, name: Text) -> gct_result {
    set(builder, |settings| Ok(settings.name(name.utf8()?)))
}

/// Sets how many collections the estimates cover: 10 by default, and kept within 1 to 10,000.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_builder_history(
    builder: Option<&mut gct_builder>,
    entries: usize,
) -> gct_result {
    set(builder, |settings| Ok(settings.history(entries)))
}

/// Says that collections re-enter, so that only the outermost begin and end of a pause count.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_builder_reentrant(
    builder: Option<&mut gct_builder>,
    is_on: bool,
) -> gct_result {
    set(builder, |settings| Ok(settings.reentrant(is_on)))
}

/// Records the process's CPU time and major page faults during each pause, by which a starved or
/// swapping process is told from a slow collector. That takes two system calls a pause.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_builder_cpu_usage(
    builder: Option<&mut gct_builder>,
    is_on: bool,
) -> gct_result {
    set(builder, |settings| Ok(settings.cpu_usage(is_on)))
}

/// Turns the flight recorder on. It keeps the latest `events` steps of each thread, and as many
/// pauses. The number is kept within 1 to 1,048,576.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_builder_timeline(
    builder: Option<&mut gct_builder>,
    events: usize,
) -> gct_result {
    set(builder, |settings| Ok(settings.timeline(events)))
}

/// Replaces the clock, as for a test. `now` is called on any thread, wherever these functions are,
/// for as long as a handle of the builder's tracers lives.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_builder_clock(
    builder: Option<&mut gct_builder>,
    now: gct_clock_callback,
    context: Context,
) -> gct_result {
    struct HostClock(extern "C" fn(Context) -> u64, Context);

    impl Clock for HostClock {
        fn now(&self) -> Duration {
            Duration::from_nanos(self.0(self.1))
        }
    }

    set(builder, |settings| Ok(settings.clock(HostClock(need_callback(now)?, context))))
}
