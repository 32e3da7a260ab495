//! A stack of our own, for the rare parts of a sample that need more than the host's can spare.

use std::arch::asm;
use std::mem::{ManuallyDrop, MaybeUninit};

/// Reading a rule takes about 20 KiB in a debug build. Only the pages that are used are resident.
const BYTES: usize = 128 << 10;

#[repr(C, align(16))]
pub(in crate::profile) struct OwnStack(MaybeUninit<[u8; BYTES]>);

/// Holds the work, and then its result.
union Call<W, R> {
    work: ManuallyDrop<W>,
    result: ManuallyDrop<R>,
}

impl OwnStack {
    /// Runs `work` on this stack. It must not unwind.
    ///
    /// Signals are blocked meanwhile. A collector that stops a thread by a signal scans from the
    /// interrupted stack pointer, and a handler on an alternate stack would overwrite our caller.
    #[inline(always)]
    pub(in crate::profile) fn run<W: FnOnce() -> R, R>(&mut self, work: W) -> R {
        unsafe extern "C" fn enter<W: FnOnce() -> R, R>(call: *mut u8) {
            // SAFETY: `run` passes its own `Call`, which still holds the work.
            let call = unsafe { &mut *call.cast::<Call<W, R>>() };
            // SAFETY: as above.
            call.result = ManuallyDrop::new(unsafe { ManuallyDrop::take(&mut call.work) }());
        }
        let mut call = Call::<W, R> { work: ManuallyDrop::new(work) };
        // SAFETY: `enter` gets the `Call` that it expects, and leaves the result there.
        unsafe {
            self.switch(enter::<W, R>, (&raw mut call).cast());
            ManuallyDrop::into_inner(call.result)
        }
    }

    /// # Safety
    /// It must be sound to call `enter` with `call`.
    #[inline(never)]
    unsafe fn switch(&mut self, enter: unsafe extern "C" fn(*mut u8), call: *mut u8) {
        // The kernel kills a process that faults, or breaks a sandbox's rule, with that signal blocked.
        const BLOCKED: u64 = !(1 << (libc::SIGSEGV - 1)
            | 1 << (libc::SIGBUS - 1)
            | 1 << (libc::SIGSYS - 1)
            | 1 << (libc::SIGTRAP - 1));
        let top = self.0.as_mut_ptr().wrapping_add(1);
        let mut mask = 0_u64;
        // SAFETY: the masks are the kernel's size. We call the kernel ourselves, since the C
        // library's masks alone would take a third of the stack that we may use. The assembly calls
        // a C function on an aligned stack that is ours alone, and restores the old stack pointer
        // from a register that the function preserves.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigprocmask,
                libc::SIG_BLOCK,
                &BLOCKED,
                &raw mut mask,
                size_of::<u64>(),
            );
            #[cfg(target_arch = "x86_64")]
            asm!(
                "mov r12, rsp", "mov rsp, rdx", "call rsi", "mov rsp, r12",
                in("rdi") call, in("rsi") enter, in("rdx") top, out("r12") _, clobber_abi("C"),
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "mov x20, sp", "mov sp, x2", "blr x1", "mov sp, x20",
                in("x0") call, in("x1") enter, in("x2") top, out("x20") _, clobber_abi("C"),
            );
            libc::syscall(
                libc::SYS_rt_sigprocmask,
                libc::SIG_SETMASK,
                &raw const mask,
                0_usize,
                size_of::<u64>(),
            );
        }
    }
}
