//! Keeps our arithmetic apart from the host's floating-point flags, traps and rounding.
//!
//! Rust code assumes the default environment: no traps, and rounding to nearest. A C host may have
//! changed that, and may test its flags afterwards.

/// Runs `work` in the default floating-point environment, and then restores the host's, with its
/// flags as they were. `work` must not unwind.
#[inline(always)]
pub fn with_default_floats<R>(work: impl FnOnce() -> R) -> R {
    // The compiler takes arithmetic to have no side effects, and could move it across the changes
    // of environment. It cannot move it out of a call whose target it does not know.
    fn call<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    let saved = registers::replace_with_default();
    let result = std::hint::black_box(call as fn(_) -> R)(work);
    registers::restore(saved);
    result
}

cfg_select! {
    // Rust does not use the x87 unit here, so `mxcsr` is the whole environment.
    target_arch = "x86_64" => {
        mod registers {
            use std::arch::asm;

            const ALL_TRAPS_MASKED: u32 = 0x1f80;
            const FLAGS: u32 = 0x3f;

            /// Writing the register is slow, so both functions do that only if they must.
            #[inline(always)]
            pub(super) fn replace_with_default() -> u32 {
                let saved = read();
                if saved & !FLAGS != ALL_TRAPS_MASKED {
                    write(ALL_TRAPS_MASKED);
                }
                saved
            }

            #[inline(always)]
            pub(super) fn restore(saved: u32) {
                if read() != saved {
                    write(saved);
                }
            }

            #[inline(always)]
            fn read() -> u32 {
                let mut value = 0_u32;
                // SAFETY: it stores four bytes into a variable of that size.
                unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut value, options(nostack, preserves_flags)) };
                value
            }

            #[inline(always)]
            fn write(value: u32) {
                // SAFETY: the value is Rust's default, or the one with which the host called us.
                unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const value, options(nostack)) };
            }
        }
    }
    target_arch = "aarch64" => {
        mod registers {
            use std::arch::asm;

            /// Returns the control register and the status register.
            #[inline(always)]
            pub(super) fn replace_with_default() -> [u64; 2] {
                let (control, status): (u64, u64);
                // SAFETY: it reads both registers, and gives the first Rust's default.
                unsafe {
                    asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack));
                    if control != 0 {
                        asm!("msr fpcr, xzr", options(nostack));
                    }
                }
                [control, status]
            }

            #[inline(always)]
            pub(super) fn restore([control, status]: [u64; 2]) {
                // SAFETY: the values are those with which the host called us.
                unsafe {
                    asm!("msr fpsr, {}", in(reg) status, options(nostack));
                    if control != 0 {
                        asm!("msr fpcr, {}", in(reg) control, options(nostack));
                    }
                }
            }
        }
    }
    _ => {
        mod registers {
            use std::ffi::c_int;

            /// Larger than any C library's `fenv_t`.
            type Environment = [u64; 16];
            const TO_NEAREST: c_int = 0;

            unsafe extern "C" {
                fn feholdexcept(saved: *mut Environment) -> c_int;
                fn fesetround(mode: c_int) -> c_int;
                fn fesetenv(saved: *const Environment) -> c_int;
            }

            pub(super) fn replace_with_default() -> Environment {
                let mut saved = Environment::default();
                // SAFETY: there is room for the environment, and the new one is Rust's default.
                unsafe {
                    feholdexcept(&mut saved);
                    fesetround(TO_NEAREST);
                }
                saved
            }

            pub(super) fn restore(saved: Environment) {
                // SAFETY: it is the environment that `feholdexcept` saved.
                unsafe { fesetenv(&saved) };
            }
        }
    }
}
