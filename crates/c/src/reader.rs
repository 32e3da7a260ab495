//! Totals and estimates.

use crate::arguments::{give, handles, need, write_struct};
use crate::builder::Phases;
use crate::results::{Failure, Result, gct_result, guard, release};
use crate::tracer::gct_tracer;
use crate::values::{CAUSES, gct_allocated, gct_cause, gct_heap_size, gct_phase, gct_steps};
use crate::values::{nanos, nanos_if_known, of_phase};
use gc_tracer::{Estimates, Kind, Rate, Reader, Snapshot, Space};
use std::mem::MaybeUninit;

/// Reads a tracer's figures, as of its last `gct_sample` or end of a pause. It never delays the
/// collector. Each thread that reads needs its own, and the collector can have one too.
#[derive(Clone)]
pub struct gct_reader {
    reader: Reader,
    phases: Phases,
}

handles!(gct_reader from "gct_reader_new");

pub(crate) fn latest(reader: Option<&mut gct_reader>) -> Result<&Snapshot> {
    Ok(need(reader)?.reader.read())
}

/// A tracer's lifetime figures, all from one moment.
#[repr(C)]
pub struct gct_totals {
    /// The time since the tracer was built.
    pub elapsed_ns: u64,
    pub allocated: gct_allocated,
    pub young_collections: u64,
    pub full_collections: u64,
    /// The pauses that have ended or were abandoned.
    pub pauses: u64,
    pub paused_ns: u64,
    pub longest_pause_ns: u64,
    /// The median pause. This and the next three are within 1%, or `GCT_UNKNOWN` before any pause.
    pub pause_p50_ns: u64,
    pub pause_p90_ns: u64,
    pub pause_p99_ns: u64,
    pub pause_p999_ns: u64,
    /// The part of `paused_ns` before the world was stopped.
    pub time_to_safepoint_ns: u64,
    /// The mutators' time on steps outside pauses, or waiting for memory.
    pub mutator_step_ns: u64,
    /// The heap after the last collection that gave each size.
    pub heap_size: gct_heap_size,
    /// Calls out of order and steps back of the clock. Assert in your tests that there are none.
    pub misuses: u64,
}

impl From<&Snapshot> for gct_totals {
    fn from(snapshot: &Snapshot) -> Self {
        let (totals, percentiles) = (snapshot.totals(), snapshot.pause_percentiles());
        Self {
            elapsed_ns: nanos(totals.elapsed),
            allocated: totals.allocated.into(),
            young_collections: totals.young_collections,
            full_collections: totals.full_collections,
            pauses: totals.pauses,
            paused_ns: nanos(totals.paused),
            longest_pause_ns: nanos(totals.longest_pause),
            pause_p50_ns: nanos_if_known(percentiles.map(|pauses| pauses.p50)),
            pause_p90_ns: nanos_if_known(percentiles.map(|pauses| pauses.p90)),
            pause_p99_ns: nanos_if_known(percentiles.map(|pauses| pauses.p99)),
            pause_p999_ns: nanos_if_known(percentiles.map(|pauses| pauses.p999)),
            time_to_safepoint_ns: nanos(totals.time_to_safepoint),
            mutator_step_ns: nanos(totals.mutator_step_time),
            heap_size: totals.heap_size.into(),
            misuses: totals.anomalies.total(),
        }
    }
}

/// One phase over a tracer's life.
#[repr(C)]
pub struct gct_phase_totals {
    pub steps: gct_steps,
    /// Bytes per ms of thread time over the latest collections that used it, or NaN.
    pub speed: f64,
}

/// What the next value will be like. Both are NaN without data. This struct never grows.
#[repr(C)]
pub struct gct_forecast {
    /// The real value is about as often above this as below.
    pub expected: f64,
    /// The real value is worse than this about once in twenty times.
    pub cautious: f64,
}

/// Figures of the latest collections, which the manual's page on the estimators defines under the
/// same names. Rates and speeds are in bytes per ms. No data is NaN or `GCT_UNKNOWN`, and never 0.
#[repr(C)]
pub struct gct_estimates {
    pub allocation_rate: f64,
    pub young_allocation_rate: f64,
    pub old_allocation_rate: f64,
    pub external_allocation_rate: f64,
    /// From 0 to 1.
    pub mutator_utilization: f64,
    pub survival_percent: f64,
    pub young_speed: f64,
    pub young_survivor_speed: f64,
    pub full_speed: f64,
    pub full_survivor_speed: f64,
    pub final_pause_speed: f64,
    pub marking_speed: f64,
    pub pooled_marking_speed: f64,
    pub parallel_marking_speed: f64,
    pub mean_marking_step_ns: u64,
    pub longest_marking_step_ns: u64,
    pub mean_young_pause_ns: u64,
    pub longest_young_pause_ns: u64,
    pub mean_full_pause_ns: u64,
    pub longest_full_pause_ns: u64,
    pub allocation_forecast: gct_forecast,
    pub marking_speed_forecast: gct_forecast,
    pub young_pause_forecast_ns: gct_forecast,
    pub full_pause_forecast_ns: gct_forecast,
}

fn per_ms(rate: Option<Rate>) -> f64 {
    rate.map_or(f64::NAN, Rate::bytes_per_ms)
}

fn forecast<T>(forecast: Option<gc_tracer::Forecast<T>>, unit: fn(T) -> f64) -> gct_forecast {
    let values = forecast.map(|forecast| [forecast.expected, forecast.cautious].map(unit));
    let [expected, cautious] = values.unwrap_or([f64::NAN; 2]);
    gct_forecast { expected, cautious }
}

impl From<&Estimates> for gct_estimates {
    fn from(from: &Estimates) -> Self {
        let pause_forecast = |kind| forecast(from.pause_forecast(kind), |time| nanos(time) as f64);
        Self {
            allocation_rate: per_ms(from.allocation_rate()),
            young_allocation_rate: per_ms(from.allocation_rate_in(Space::Young)),
            old_allocation_rate: per_ms(from.allocation_rate_in(Space::Old)),
            external_allocation_rate: per_ms(from.allocation_rate_in(Space::External)),
            mutator_utilization: from.mutator_utilization().unwrap_or(f64::NAN),
            survival_percent: from.survival_percent().unwrap_or(f64::NAN),
            young_speed: per_ms(from.young_speed()),
            young_survivor_speed: per_ms(from.young_survivor_speed()),
            full_speed: per_ms(from.full_speed()),
            full_survivor_speed: per_ms(from.full_survivor_speed()),
            final_pause_speed: per_ms(from.final_pause_speed()),
            marking_speed: per_ms(from.marking_speed()),
            pooled_marking_speed: per_ms(from.pooled_marking_speed()),
            parallel_marking_speed: per_ms(from.parallel_marking_speed()),
            mean_marking_step_ns: nanos_if_known(from.mean_marking_step()),
            longest_marking_step_ns: nanos_if_known(from.longest_marking_step()),
            mean_young_pause_ns: nanos_if_known(from.mean_pause(Kind::Young)),
            longest_young_pause_ns: nanos_if_known(from.longest_pause(Kind::Young)),
            mean_full_pause_ns: nanos_if_known(from.mean_pause(Kind::Full)),
            longest_full_pause_ns: nanos_if_known(from.longest_pause(Kind::Full)),
            allocation_forecast: forecast(from.allocation_forecast(), Rate::bytes_per_ms),
            marking_speed_forecast: forecast(from.marking_speed_forecast(), Rate::bytes_per_ms),
            young_pause_forecast_ns: pause_forecast(Kind::Young),
            full_pause_forecast_ns: pause_forecast(Kind::Full),
        }
    }
}

/// Makes a reader. This uses the tracer, so hold the lock that you keep that under.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_reader_new(
    tracer: Option<&mut gct_tracer>,
    out: Option<&mut MaybeUninit<*mut gct_reader>>,
) -> gct_result {
    let new =
        |from: &mut gct_tracer| gct_reader { reader: from.tracer.reader(), phases: from.phases };
    guard(|| give(out, || need(tracer).map(new)))
}

/// Makes another reader of the same tracer, from one that no thread is reading through.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_reader_clone(
    reader: Option<&gct_reader>,
    out: Option<&mut MaybeUninit<*mut gct_reader>>,
) -> gct_result {
    guard(|| give(out, || need(reader).cloned()))
}

/// Frees a reader.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_reader_free(reader: Option<Box<gct_reader>>) {
    release(reader);
}

/// Gives the lifetime figures.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gct_read_totals(
    reader: Option<&mut gct_reader>,
    out: *mut gct_totals,
    size: usize,
) -> gct_result {
    // SAFETY: the header's rules ask that of `out`.
    guard(|| unsafe { write_struct(&latest(reader)?.into(), out, size) })
}

/// Gives the rates, speeds, pauses and forecasts.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gct_read_estimates(
    reader: Option<&mut gct_reader>,
    out: *mut gct_estimates,
    size: usize,
) -> gct_result {
    // SAFETY: the header's rules ask that of `out`.
    guard(|| unsafe { write_struct(&latest(reader)?.estimates().into(), out, size) })
}

/// Gives one phase's totals and speed.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gct_read_phase(
    reader: Option<&mut gct_reader>,
    phase: gct_phase,
    out: *mut gct_phase_totals,
    size: usize,
) -> gct_result {
    guard(|| {
        let gct_reader { reader, phases } = need(reader)?;
        let snapshot = reader.read();
        let totals = gct_phase_totals {
            steps: of_phase(&snapshot.totals().phases, phase)?.1.into(),
            speed: per_ms(snapshot.estimates().phase_speed(phases.get(phase)?)),
        };
        // SAFETY: the header's rules ask that of `out`.
        unsafe { write_struct(&totals, out, size) }
    })
}

/// Gives the number of collections that had a slow pause with this cause.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_read_slow_pauses(
    reader: Option<&mut gct_reader>,
    cause: gct_cause,
    out: Option<&mut MaybeUninit<u64>>,
) -> gct_result {
    guard(|| {
        let known = CAUSES.iter().find(|&&(number, _)| number == cause);
        let message = c"there is no such cause: pass a GCT_CAUSE_ constant";
        let &(_, cause) = known.ok_or_else(|| Failure::invalid(message))?;
        need(out)?.write(latest(reader)?.totals().slow_pauses(cause));
        Ok(())
    })
}
