//! What the operating system knows of this process and its threads.
//!
//! Under loom it is asked nothing, since a schedule must replay exactly, and all of a model's
//! threads run on one of the system's.

use crate::values::{Nanos, Thread};

/// The calling thread. It has the name that Rust's standard library knows, or else the system's.
pub(super) fn current_thread() -> Thread {
    match std::thread::current().name().filter(|_| !cfg!(gc_tracer_loom)) {
        Some(name) => Thread::new(name, thread_id()),
        None => Thread::new(&system_name().unwrap_or_default(), thread_id()),
    }
}

pub(super) fn thread_id() -> Option<u64> {
    cfg_select! {
        gc_tracer_loom => None,
        any(target_os = "linux", target_os = "android") => {
            // Linux numbers a thread's CPU clock `!id << 3 | 6`. The C library works that out from
            // the id that it keeps, and renews after `fork`, so this needs no system call.
            let mut clock = 0;
            // SAFETY: the thread is the calling one, and the pointer is to our own variable.
            let error = unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
            u64::try_from(!(clock >> 3)).ok().filter(|_| error == 0)
        }
        target_vendor = "apple" => {
            let mut id = 0;
            // SAFETY: 0 stands for the calling thread, and the pointer is to our own variable.
            (unsafe { libc::pthread_threadid_np(0, &mut id) } == 0).then_some(id)
        }
        windows => {
            #[link(name = "kernel32")]
            unsafe extern "system" {
                safe fn GetCurrentThreadId() -> u32;
            }
            Some(GetCurrentThreadId().into())
        }
        _ => None,
    }
}

fn system_name() -> Option<arrayvec::ArrayString<64>> {
    cfg_select! {
        all(any(target_os = "linux", target_vendor = "apple"), not(gc_tracer_loom)) => {
            let mut name = [0_u8; 64];
            // SAFETY: the call writes no more than the length that it is given.
            unsafe {
                libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len())
            };
            let name = std::ffi::CStr::from_bytes_until_nul(&name).ok()?.to_bytes();
            name.utf8_chunks().next()?.valid().try_into().ok()
        }
        _ => None,
    }
}

/// The CPU time of one of this process's threads, in whole ticks of the scheduler.
pub(super) fn cpu_time_of(_thread_id: u64) -> Option<Nanos> {
    cfg_select! {
        all(target_os = "linux", not(gc_tracer_loom)) => {
            // This is the clock that ticks advance. Reading the exact one, `| 6`, makes the
            // scheduler look at the thread, and may take its CPU just when it should stop.
            let clock = !libc::clockid_t::try_from(_thread_id).ok()? << 3 | 4;
            // SAFETY: the struct is plain data, and the call gets a pointer to our own.
            let time = crate::host::keeping_errno(|| unsafe {
                let mut time: libc::timespec = std::mem::zeroed();
                (libc::clock_gettime(clock, &mut time) == 0).then_some(time)
            })?;
            Some(Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64))
        }
        _ => None,
    }
}

/// How many threads the process has.
pub(super) fn thread_count() -> Option<u64> {
    cfg_select! {
        all(target_os = "linux", not(gc_tracer_loom)) => {
            use std::os::unix::fs::MetadataExt;
            // A folder has a link for each folder in it, and two more. This opens no file.
            let folder = crate::host::keeping_errno(|| std::fs::metadata("/proc/self/task"));
            folder.ok()?.nlink().checked_sub(2).filter(|&threads| threads > 0)
        }
        _ => None,
    }
}

/// What all threads of the process have used, in all or between two readings.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProcessUsage {
    pub cpu_time: Nanos,
    pub major_faults: u64,
    /// Apple's kernel calls a switch voluntary only in its BSD sleeps, and so counts a wait for a
    /// lock or a semaphore as a preemption. There are no figures there.
    pub preemptions: Option<u64>,
    /// The voluntary switches, likewise.
    pub sleeps: Option<u64>,
}

impl ProcessUsage {
    /// One system call, on Unix. Elsewhere there is no reading.
    pub(super) fn now() -> Option<Self> {
        cfg_select! {
            all(unix, not(gc_tracer_loom)) => {
                // SAFETY: the struct is plain data, and the call gets a pointer to our own.
                let usage = unsafe {
                    let mut usage: libc::rusage = std::mem::zeroed();
                    (libc::getrusage(libc::RUSAGE_SELF, &mut usage) == 0).then_some(usage)?
                };
                let nanos = |time: libc::timeval| {
                    time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000
                };
                let switches = |count| cfg!(not(target_vendor = "apple")).then_some(count as u64);
                Some(Self {
                    cpu_time: Nanos(nanos(usage.ru_utime) + nanos(usage.ru_stime)),
                    major_faults: usage.ru_majflt as u64,
                    preemptions: switches(usage.ru_nivcsw),
                    sleeps: switches(usage.ru_nvcsw),
                })
            }
            _ => None,
        }
    }

    pub(super) fn since(self, earlier: Self) -> Self {
        let gain = |now: Option<u64>, earlier: Option<u64>| Some(now?.saturating_sub(earlier?));
        Self {
            cpu_time: self.cpu_time - earlier.cpu_time,
            major_faults: self.major_faults.saturating_sub(earlier.major_faults),
            preemptions: gain(self.preemptions, earlier.preemptions),
            sleeps: gain(self.sleeps, earlier.sleeps),
        }
    }
}
