//! A tracer's clock, in the form that is cheapest to read.

use crate::Clock;
use crate::host::fork::ForkSafeMutex;
use crate::lockfree::sync::unmodelled::Arc;
use crate::values::Nanos;
use bytemuck::{Pod, Zeroable};
use std::time::{Duration, Instant, SystemTime};

/// A raw reading, in its clock's own unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Ticks(pub(super) u64);

impl Ticks {
    /// This is later than every reading.
    pub(super) const NEVER: Self = Self(u64::MAX);
}

const SCALE_BITS: u32 = 32;
const ONE_NANO_PER_TICK: u64 = 1 << SCALE_BITS;

pub(crate) struct Timebase {
    /// Nanoseconds per tick, in fixed point. Anything but one means that ticks come from the
    /// processor's time-stamp counter, read in line.
    scale: u64,
    clock: Arc<dyn Clock>,
}

impl Timebase {
    pub(crate) fn from_clock(clock: Arc<dyn Clock>) -> Self {
        Self { scale: ONE_NANO_PER_TICK, clock }
    }

    pub(crate) fn uncalibrated() -> Self {
        Self::from_clock(Arc::new(UncalibratedClock(Instant::now())))
    }

    /// The default clock. The first call in a process calibrates it, for up to 200 ms.
    pub(crate) fn system() -> Self {
        if cfg!(gc_tracer_loom) {
            return Self::from_clock(Arc::new(SteppingClock::default()));
        }
        // Making one asks the processor for its features, which a hypervisor answers slowly.
        static CLOCK: ForkSafeMutex<Option<quanta::Clock>> = ForkSafeMutex::new(None);
        let Some(clock) = CLOCK.with(|clock| clock.get_or_insert_with(quanta::Clock::new).clone())
        else {
            // quanta would wait for ever for a calibration that a fork has cut short.
            return Self::uncalibrated();
        };
        // quanta scales only when it has found a counter that it trusts. Its own read of that
        // counter is a function call, so we take its scale and read the counter ourselves.
        let scale = match cfg!(target_arch = "x86_64") {
            true => clock.delta_as_nanos(0, ONE_NANO_PER_TICK),
            false => ONE_NANO_PER_TICK,
        };
        Self { scale, clock: Arc::new(SystemClock(clock)) }
    }

    #[inline]
    pub(crate) fn now(&self) -> Ticks {
        #[cfg(target_arch = "x86_64")]
        if self.scale != ONE_NANO_PER_TICK {
            // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
            return Ticks(unsafe { std::arch::x86_64::_rdtsc() });
        }
        self.ask_clock()
    }

    #[cfg_attr(target_arch = "x86_64", cold)]
    fn ask_clock(&self) -> Ticks {
        Ticks(Nanos::from(self.clock.now()).0)
    }

    /// The time between two readings, or `None` if the clock went back.
    #[inline]
    pub(crate) fn between(&self, start: Ticks, end: Ticks) -> Option<Nanos> {
        let ticks = u128::from(end.0.checked_sub(start.0)?);
        Some(Nanos(((ticks * u128::from(self.scale)) >> SCALE_BITS) as u64))
    }

    pub(crate) fn wall_clock(&self) -> SystemTime {
        self.clock.wall_clock()
    }
}

struct SystemClock(quanta::Clock);

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        self.0.delta(0, self.0.raw())
    }
}

/// The operating system's clock, which is slower to read than the processor's counter.
struct UncalibratedClock(Instant);

impl Clock for UncalibratedClock {
    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}

/// The default under loom, where a schedule must replay exactly: each read takes 1 ms.
#[derive(Default)]
struct SteppingClock(crate::ManualClock);

impl Clock for SteppingClock {
    fn now(&self) -> Duration {
        self.0.advance(Duration::from_millis(1));
        self.0.now()
    }

    fn wall_clock(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }
}
