//! The threads that write the log, the metrics and the other files.

use crate::arguments::{Context, Text, give, handles, need, need_callback, write_text};
use crate::collection::gct_collection;
use crate::profile::gct_profiler;
use crate::results::{Result, gct_result, guard, release};
use crate::tracer::gct_tracer;
use gc_tracer::monitor::{Monitor, MonitorBuilder};
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::mem::{self, MaybeUninit};
use std::time::Duration;

/// A monitor's settings. Paths are checked when it starts.
pub struct gct_monitor_builder(MonitorBuilder);

/// Threads that watch any number of heaps, log their collections and export on a period. They take
/// none of your signals. A forked child stops the monitor that it inherited, and can start its own.
pub struct gct_monitor(Monitor);

handles!(gct_monitor_builder from "gct_monitor_builder_new", gct_monitor from "gct_monitor_start");

/// Takes a record that is valid until it returns. It runs on a thread of the monitor.
pub type gct_collection_callback = Option<extern "C" fn(context: Context, record: &gct_collection)>;

/// Takes a sentence that is valid until it returns. It runs on a thread of the monitor.
pub type gct_message_callback = Option<extern "C" fn(context: Context, message: *const c_char)>;

/// Makes settings with which a monitor exports nothing.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_builder_new(
    out: Option<&mut MaybeUninit<*mut gct_monitor_builder>>,
) -> gct_result {
    guard(|| give(out, || Ok(gct_monitor_builder(Monitor::builder()))))
}

/// Makes settings from `GC_TRACER_LOG`, `GC_TRACER_METRICS`, `GC_TRACER_SLOW_PAUSES`,
/// `GC_TRACER_PROFILES` and `GC_TRACER_LIVE`. In their paths, `%p` is the process id.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_builder_from_env(
    out: Option<&mut MaybeUninit<*mut gct_monitor_builder>>,
) -> gct_result {
    guard(|| give(out, || Ok(gct_monitor_builder(MonitorBuilder::from_env()?))))
}

/// Frees settings that were not given to `gct_monitor_start`.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_builder_free(builder: Option<Box<gct_monitor_builder>>) {
    release(builder);
}

/// `arguments` are checked first, so that a bad one leaves the settings as they were.
fn set<A>(
    builder: Option<&mut gct_monitor_builder>,
    arguments: impl FnOnce() -> Result<A>,
    change: impl FnOnce(MonitorBuilder, A) -> MonitorBuilder,
) -> gct_result {
    guard(|| {
        let (gct_monitor_builder(settings), arguments) = (need(builder)?, arguments()?);
        *settings = change(mem::replace(settings, Monitor::builder()), arguments);
        Ok(())
    })
}

/// Appends each collection's name=value line to a file, which can be rotated and shared.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_log_file(
    builder: Option<&mut gct_monitor_builder>,
    path: Text,
) -> gct_result {
    set(builder, || path.path(), MonitorBuilder::log_file)
}

/// Replaces a Prometheus text file each period, for the node exporter's textfile collector.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_metrics_file(
    builder: Option<&mut gct_monitor_builder>,
    path: Text,
) -> gct_result {
    set(builder, || path.path(), MonitorBuilder::metrics_file)
}

/// Puts a constant label on every series of the metrics.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_metrics_label(
    builder: Option<&mut gct_monitor_builder>,
    name: Text,
    value: Text,
) -> gct_result {
    set(
        builder,
        || Ok((name.utf8()?, value.utf8()?)),
        |settings, (name, value)| settings.metrics_label(name, value),
    )
}

/// Sets how often to export: every 10 s by default, and at most every millisecond.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_period(
    builder: Option<&mut gct_monitor_builder>,
    period_ns: u64,
) -> gct_result {
    set(builder, || Ok(Duration::from_nanos(period_ns)), MonitorBuilder::period)
}

/// Saves a heap's timeline in `folder` after a pause over the threshold, and then none for the
/// cooldown. The heap needs `gct_builder_timeline`.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_save_slow_pauses(
    builder: Option<&mut gct_monitor_builder>,
    folder: Text,
    threshold_ns: u64,
    cooldown_ns: u64,
) -> gct_result {
    let [threshold, cooldown] = [threshold_ns, cooldown_ns].map(Duration::from_nanos);
    set(
        builder,
        || folder.path(),
        |settings, folder| settings.save_slow_pauses(folder, threshold, cooldown),
    )
}

/// Saves each watched profile in `folder`: every period, when the heap has grown, and at the stop.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_save_profiles(
    builder: Option<&mut gct_monitor_builder>,
    folder: Text,
    period_ns: u64,
) -> gct_result {
    set(
        builder,
        || folder.path(),
        |settings, folder| settings.save_profiles(folder, Duration::from_nanos(period_ns)),
    )
}

/// Calls `receive` with each finished collection. If it falls 8,192 behind, records are lost.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_on_collection(
    builder: Option<&mut gct_monitor_builder>,
    receive: gct_collection_callback,
    context: Context,
) -> gct_result {
    set(
        builder,
        || need_callback(receive),
        |settings, receive| {
            settings.on_collection(move |record| {
                receive(context, &gct_collection(Some(record.clone())))
            })
        },
    )
}

fn tell(callback: extern "C" fn(Context, *const c_char), context: Context, message: impl Display) {
    callback(context, CString::new(message.to_string()).unwrap_or_default().as_ptr());
}

/// Calls `report` when a file cannot be written, in place of printing to standard error.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_on_error(
    builder: Option<&mut gct_monitor_builder>,
    report: gct_message_callback,
    context: Context,
) -> gct_result {
    set(
        builder,
        || need_callback(report),
        |settings, report| settings.on_error(move |error| tell(report, context, error)),
    )
}

/// Calls `report` once for a pause that has been open for longer than the threshold, with a sentence
/// that names the mutators it is waiting for. Without this, a monitor that saves slow pauses
/// reports that as an error. The call comes 100 to 200 ms after the threshold, so a pause that ends
/// sooner gets none.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_on_hung_pause(
    builder: Option<&mut gct_monitor_builder>,
    threshold_ns: u64,
    report: gct_message_callback,
    context: Context,
) -> gct_result {
    let threshold = Duration::from_nanos(threshold_ns);
    set(
        builder,
        || need_callback(report),
        |settings, report| {
            settings.on_hung_pause(threshold, move |pause| tell(report, context, pause))
        },
    )
}

/// Starts a monitor. It frees `builder`, whether it succeeds or not.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_start(
    builder: Option<Box<gct_monitor_builder>>,
    out: Option<&mut MaybeUninit<*mut gct_monitor>>,
) -> gct_result {
    guard(|| give(out, || Ok(gct_monitor(need(builder)?.0.start()?))))
}

/// Watches a heap until its tracer is freed. This uses the tracer, so hold the lock that you keep
/// that under.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_watch(
    monitor: Option<&gct_monitor>,
    tracer: Option<&mut gct_tracer>,
) -> gct_result {
    guard(|| {
        need(monitor)?.0.watch(&mut need(tracer)?.tracer);
        Ok(())
    })
}

/// Adds a profile to the metrics and to those that are saved, until it is freed. It also gets a live
/// file, if the settings came from an environment with `GC_TRACER_LIVE`.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_watch_profile(
    monitor: Option<&gct_monitor>,
    profiler: Option<&gct_profiler>,
) -> gct_result {
    guard(|| {
        need(monitor)?.0.watch_profile(&need(profiler)?.0);
        Ok(())
    })
}

/// Writes the metrics of this moment in Prometheus's text format. Their length varies between calls.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gct_monitor_metrics_text(
    monitor: Option<&gct_monitor>,
    buffer: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> gct_result {
    // SAFETY: the header's rules ask that of the buffer.
    guard(|| unsafe {
        write_text(Some(need(monitor)?.0.metrics().text()), buffer, capacity, length)
    })
}

/// Writes the last lines, exports once more, and frees the monitor, which may be null. The result
/// says how that went. Call it before the process ends, or the last 100 ms are missing from the log.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_monitor_stop(monitor: Option<Box<gct_monitor>>) -> gct_result {
    guard(|| Ok(monitor.map_or(Ok(()), |monitor| monitor.0.stop())?))
}
