//! Profiles of the guest heap.

use crate::arguments::{Context, Text, give, handles, need, need_callback, write_file};
use crate::results::{Failure, gct_result, guard, light_guard, release};
use crate::tracer::gct_tracer;
use gc_tracer::profile::{DEFAULT_INTERVAL, GuestProfiler, GuestSampler, SampleToken};
use std::mem::{self, MaybeUninit};

/// The allocation profile of one heap, with the stacks of the language that it runs.
pub struct gct_profiler(pub(crate) GuestProfiler);

/// Picks the samples among one thread's allocations.
pub struct gct_sampler(GuestSampler);

handles!(gct_profiler from "gct_profiler_new", gct_sampler from "gct_sampler_new");

/// Keeps a sampled object in the in-use figures until `gct_token_release`. It is null for no sample.
pub struct gct_token {
    _never_made: (),
}

/// A pointer to a `gct_token` is really the bits of this. A box would have to be freed in a pause.
/// The transmutes check its size, and so that `None` takes no room of its own.
type TokenBits = Option<SampleToken>;

/// The usual number of bytes that one sample stands for: 512 KiB.
pub const GCT_DEFAULT_INTERVAL: u64 = 524288;
const _: () = assert!(GCT_DEFAULT_INTERVAL == DEFAULT_INTERVAL);

/// One frame of a guest stack. Its strings are copied before the next frame is asked for.
#[repr(C)]
pub struct gct_frame {
    pub function: Text,
    /// It may stay null.
    pub file: Text,
    pub line: u32,
}

/// Fills in the frame at `depth`, or returns false if the stack is not that deep. The depths come in
/// order from 0, which is the innermost.
pub type gct_frame_callback =
    Option<extern "C" fn(context: Context, depth: usize, frame: &mut gct_frame) -> bool>;

/// Makes a profiler for a tracer's heap, with sampling off.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_profiler_new(
    tracer: Option<&gct_tracer>,
    out: Option<&mut MaybeUninit<*mut gct_profiler>>,
) -> gct_result {
    guard(|| give(out, || Ok(gct_profiler(GuestProfiler::new(need(tracer)?.tracer.id())))))
}

/// Frees a profiler. Its samplers and tokens stay valid.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_profiler_free(profiler: Option<Box<gct_profiler>>) {
    release(profiler);
}

/// Samples once per `interval_bytes` on average, or changes that interval.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_profiler_start(
    profiler: Option<&gct_profiler>,
    interval_bytes: u64,
) -> gct_result {
    guard(|| need(profiler).map(|handle| handle.0.start_sampling(interval_bytes)))
}

/// Keeps the samples in a live file in `folder` too, from which `gc-tracer profile` reads them at any
/// time, even after a kill. It needs no monitor, and starts sampling at the default interval unless
/// that was started before. The folder is created if need be. Lack of room there is no error.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_profiler_keep_live_file(
    profiler: Option<&gct_profiler>,
    folder: Text,
) -> gct_result {
    guard(|| Ok(need(profiler)?.0.keep_live_file(folder.path()?)?))
}

/// Takes no more samples. Those already taken count until their tokens are released.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_profiler_stop(profiler: Option<&gct_profiler>) -> gct_result {
    guard(|| need(profiler).map(|handle| handle.0.stop_sampling()))
}

/// Writes all samples so far to a file as gzipped pprof, while the program runs on.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_profiler_write(profiler: Option<&gct_profiler>, path: Text) -> gct_result {
    guard(|| {
        let profiler = &need(profiler)?.0;
        write_file(&path, |file| profiler.write_profile(file))
    })
}

/// Makes a sampler for one thread.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_sampler_new(
    profiler: Option<&gct_profiler>,
    out: Option<&mut MaybeUninit<*mut gct_sampler>>,
) -> gct_result {
    guard(|| give(out, || Ok(gct_sampler(need(profiler)?.0.sampler()))))
}

/// Frees a sampler.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_sampler_free(sampler: Option<Box<gct_sampler>>) {
    release(sampler);
}

/// Offers one object. Nearly always, the result is `GCT_NONE` and the token is null. Otherwise this
/// has asked `frame_at` for the stack, and you keep the token with the object.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_sampler_allocated(
    sampler: Option<&mut gct_sampler>,
    bytes: u64,
    frame_at: gct_frame_callback,
    context: Context,
    out: Option<&mut MaybeUninit<*mut gct_token>>,
) -> gct_result {
    light_guard(|| {
        let out = need(out)?.write(std::ptr::null_mut());
        let (frame_at, sampler) = (need_callback(frame_at)?, &mut need(sampler)?.0);
        if sampler.passes(bytes) {
            return Err(Failure::NONE);
        }
        let token = sample(sampler, bytes, frame_at, context).ok_or(Failure::NONE)?;
        // SAFETY: a token is one pointer that is never null, and only `gct_token_release` reads it.
        *out = unsafe { mem::transmute::<TokenBits, *mut gct_token>(Some(token)) };
        Ok(())
    })
}

/// The sampler itself keeps `errno` and the floating-point environment, and is never cancelled.
#[cold]
fn sample(
    sampler: &mut GuestSampler,
    bytes: u64,
    frame_at: extern "C" fn(Context, usize, &mut gct_frame) -> bool,
    context: Context,
) -> Option<SampleToken> {
    sampler.sample_with(bytes, |frames| {
        (0..).all(|depth| {
            let mut frame = gct_frame { function: Text::NULL, file: Text::NULL, line: 0 };
            frame_at(context, depth, &mut frame)
                && frames.push(frame.function.or_empty(), frame.file.or_empty(), frame.line)
        });
    })
}

/// Says that a sampled object has died. It is one store, and does nothing for null.
///
/// Threads: any. Signal handler: yes. GC lock: yes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gct_token_release(token: *mut gct_token) {
    if !token.is_null() {
        // SAFETY: it is what `gct_sampler_allocated` gave, and is released only once.
        drop(unsafe { mem::transmute::<*mut gct_token, TokenBits>(token) });
    }
}
