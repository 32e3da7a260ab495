//! What the operating system knows of this thread and this process.

use crate::values::{Nanos, Thread};

/// The calling thread. It has the name that Rust's standard library knows, or else the system's.
pub(super) fn current_thread() -> Thread {
    // All of a loom model's threads run on one of the system's, whose name says nothing of them.
    match std::thread::current().name().filter(|_| !cfg!(gc_tracer_loom)) {
        Some(name) => Thread::new(name, thread_id()),
        None => Thread::new(&system_name().unwrap_or_default(), thread_id()),
    }
}

#[allow(unreachable_code, reason = "each system returns from its own block")]
pub(super) fn thread_id() -> Option<u64> {
    #[cfg(all(any(target_os = "linux", target_os = "android"), not(gc_tracer_loom)))]
    {
        // Linux numbers a thread's CPU clock `!id << 3 | 6`. The C library works that out from the
        // id that it keeps, and renews after `fork`, so this needs no system call.
        let mut clock = 0;
        // SAFETY: the thread is the calling one, and the pointer is to our own variable.
        let error = unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        return u64::try_from(!(clock >> 3)).ok().filter(|_| error == 0);
    }
    #[cfg(all(target_vendor = "apple", not(gc_tracer_loom)))]
    {
        let mut id = 0;
        // SAFETY: 0 stands for the calling thread, and the pointer is to our own variable.
        return (unsafe { libc::pthread_threadid_np(0, &mut id) } == 0).then_some(id);
    }
    #[cfg(windows)]
    {
        #[link(name = "kernel32")]
        unsafe extern "system" {
            safe fn GetCurrentThreadId() -> u32;
        }
        return Some(GetCurrentThreadId().into());
    }
    None
}

#[allow(unreachable_code, reason = "each system returns from its own block")]
fn system_name() -> Option<arrayvec::ArrayString<64>> {
    #[cfg(all(any(target_os = "linux", target_vendor = "apple"), not(gc_tracer_loom)))]
    {
        let mut name = [0_u8; 64];
        // SAFETY: the call writes no more than the length that it is given.
        unsafe {
            libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len())
        };
        let name = std::ffi::CStr::from_bytes_until_nul(&name).ok()?.to_bytes();
        return name.utf8_chunks().next()?.valid().try_into().ok();
    }
    None
}

/// What all threads of the process have used, in all or between two readings.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProcessUsage {
    pub cpu_time: Nanos,
    pub major_faults: u64,
    pub preemptions: u64,
}

impl ProcessUsage {
    /// One system call, on Unix. Elsewhere there is no reading.
    #[allow(unreachable_code, reason = "each system returns from its own block")]
    pub(crate) fn now() -> Option<Self> {
        #[cfg(all(unix, not(gc_tracer_loom)))]
        {
            // SAFETY: the struct is plain data, and the call gets a pointer to our own.
            let usage = unsafe {
                let mut usage: libc::rusage = std::mem::zeroed();
                (libc::getrusage(libc::RUSAGE_SELF, &mut usage) == 0).then_some(usage)?
            };
            let nanos = |time: libc::timeval| {
                time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000
            };
            let cpu_time = Nanos(nanos(usage.ru_utime) + nanos(usage.ru_stime));
            return Some(Self {
                cpu_time,
                major_faults: usage.ru_majflt as u64,
                preemptions: usage.ru_nivcsw as u64,
            });
        }
        None
    }

    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            cpu_time: self.cpu_time - earlier.cpu_time,
            major_faults: self.major_faults.saturating_sub(earlier.major_faults),
            preemptions: self.preemptions.saturating_sub(earlier.preemptions),
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.cpu_time += other.cpu_time;
        self.major_faults = self.major_faults.saturating_add(other.major_faults);
        self.preemptions = self.preemptions.saturating_add(other.preemptions);
    }
}
