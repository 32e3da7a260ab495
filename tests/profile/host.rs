//! The sampler's promises to its host.

use crate::Own;
use crate::decoded::{IN_USE_BYTES, IN_USE_OBJECTS, Profile};
use crate::guest::guest;
use crate::native::branch;
use crate::processes::{from_forked_child, in_own_process, resident_bytes};
use crate::stacks::through_library;
use gc_tracer::profile::{DEFAULT_INTERVAL, SamplingAllocator};
use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, LazyLock};
use std::{fs, mem, ptr, thread};

/// Hands out addresses that nobody touches, so that only the sampler's own needs are measured.
pub struct Addresses(AtomicUsize);

// SAFETY: it is not sound as an allocator, and the tests never use its blocks.
unsafe impl GlobalAlloc for Addresses {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        ptr::without_provenance_mut(self.0.fetch_add(64, Relaxed))
    }
    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

pub fn bare_sampler() -> SamplingAllocator<Addresses> {
    SamplingAllocator::new(Addresses(AtomicUsize::new(4096)))
}

/// Allocates from `depth` frames down, and frees again unless `keep` is set.
pub fn churn(heap: &impl GlobalAlloc, path: u32, depth: u32, bytes: usize, keep: bool) {
    let layout = Layout::array::<u8>(bytes).unwrap();
    // SAFETY: the size is not zero, and the block is freed with its layout.
    branch(path, depth, &mut || unsafe {
        let block = black_box(heap.alloc(layout));
        if !keep {
            heap.dealloc(block, layout);
        }
    });
}

/// Changes one of the process's soft limits, and returns the old one.
pub fn set_limit(resource: impl Into<i64>, value: libc::rlim_t) -> libc::rlim_t {
    let (resource, mut old) = (resource.into(), libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    // SAFETY: the calls only write and read the limits that they are given.
    unsafe {
        libc::getrlimit(resource as _, &mut old);
        assert_eq!(libc::setrlimit(resource as _, &libc::rlimit { rlim_cur: value, ..old }), 0);
    }
    old.rlim_cur
}

/// Enough to read new rules, grow the table and its live file, sweep, and fold.
fn every_kind_of_sample(heap: &impl GlobalAlloc) {
    (0..9000).for_each(|path| churn(heap, path, 40, 100, path % 4 == 0));
}

#[test]
fn a_cache_takes_no_more_memory_under_sampling() {
    in_own_process(|| {
        let resident_with = |interval| {
            from_forked_child(|| {
                let heap = SamplingAllocator::new(System);
                heap.start_sampling(interval);
                let (layout, mut random) =
                    (Layout::new::<[u8; 512]>(), fastrand::Rng::with_seed(1));
                // SAFETY: each block is written within its layout, and freed with it.
                unsafe {
                    let entry = || {
                        let block = heap.alloc(layout);
                        block.write_bytes(1, 512);
                        block
                    };
                    let mut cache: Vec<_> = (0..49_152).map(|_| entry()).collect();
                    for _ in 0..2_000_000 {
                        heap.dealloc(
                            mem::replace(&mut cache[random.usize(..49_152)], entry()),
                            layout,
                        );
                    }
                }
                resident_bytes() as u64
            })
        };
        let (without, with) = (resident_with(u64::MAX), resident_with(DEFAULT_INTERVAL / 8));
        assert!(with < without + without / 50 + (8 << 20), "{with} against {without}");
    });
}

#[test]
#[cfg(target_env = "gnu")]
fn a_sample_takes_nothing_from_malloc() {
    in_own_process(|| {
        let (heap, profiler, folder) = (bare_sampler(), guest(1), tempfile::tempdir().unwrap());
        let mut sampler = profiler.sampler();
        heap.keep_live_file(&folder).unwrap();
        heap.start_sampling(1);
        // A child has one thread, and makes its own live file in a sample.
        let is_unchanged = from_forked_child(|| {
            // SAFETY: it only reads the allocator's statistics.
            let malloc_bytes = || unsafe { libc::mallinfo2().uordblks + libc::mallinfo2().hblkhd };
            let before = (malloc_bytes(), gc_tracer::allocator::usage());
            every_kind_of_sample(&heap);
            assert!(!sampler.passes(100));
            let token = sampler.sample_with(100, |frames| _ = frames.push(b"function", b"file", 1));
            (token.is_some() && before == (malloc_bytes(), gc_tracer::allocator::usage())).into()
        });
        assert_eq!((is_unchanged, fs::read_dir(&folder).unwrap().count()), (1, 2));
    });
}

/// The most stack that `work` uses on a new thread, with some frames above it.
fn stack_bytes(work: &(dyn Fn() + Sync)) -> usize {
    const PAINT: u8 = 0xa5;
    extern "C" fn run(work: *mut c_void) -> *mut c_void {
        // The thread's start and end then go less deep than the work.
        let mut padding = [0_u8; 32 << 10];
        black_box(&mut padding);
        // SAFETY: it is the pointer that was passed below.
        unsafe { (*work.cast::<&(dyn Fn() + Sync)>())() };
        black_box(&mut padding);
        ptr::null_mut()
    }
    let mut stack = vec![u128::from_ne_bytes([PAINT; 16]); 32 << 10];
    // SAFETY: the stack and the work outlive the thread, which is joined.
    unsafe {
        let (mut attributes, mut thread) = (mem::zeroed(), mem::zeroed());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstack(
            &mut attributes,
            stack.as_mut_ptr().cast(),
            size_of_val(&stack[..]),
        );
        assert_eq!(
            libc::pthread_create(
                &mut thread,
                &attributes,
                run,
                (&raw const work).cast_mut().cast()
            ),
            0
        );
        libc::pthread_join(thread, ptr::null_mut());
    }
    16 * stack.iter().skip_while(|&&word| word.to_ne_bytes() == [PAINT; 16]).count()
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn a_sample_adds_at_most_a_kibibyte_to_the_stack() {
    in_own_process(|| {
        let (heap, folder) = (bare_sampler(), tempfile::tempdir().unwrap());
        heap.keep_live_file(&folder).unwrap();
        let without = stack_bytes(&|| every_kind_of_sample(&Addresses(AtomicUsize::new(4096))));
        heap.start_sampling(1);
        let with = || stack_bytes(&|| every_kind_of_sample(&heap)) as u64;
        let added = with().max(from_forked_child(with)) - without as u64;
        println!("a sample adds {added} bytes");
        let profile = Profile::read(|out| heap.write_profile_without_names(out));
        assert_eq!(profile.totals()[IN_USE_OBJECTS], 2250.0);
        // A debug build inlines nothing, so it needs more before it reaches a stack of our own.
        assert!(added <= if cfg!(debug_assertions) { 3072 } else { 1024 }, "{added}");
    });
}

#[test]
fn a_sample_goes_on_while_another_thread_holds_the_loader_s_lock() {
    static STEPS: Barrier = Barrier::new(2);
    extern "C" fn hold(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        STEPS.wait();
        STEPS.wait();
        1
    }
    extern "C" fn check() {
        let heap = Own::new();
        // SAFETY: the callback ignores its arguments.
        let holder =
            thread::spawn(|| unsafe { libc::dl_iterate_phdr(Some(hold), ptr::null_mut()) });
        STEPS.wait();
        let in_child = from_forked_child(|| {
            heap.sample(100);
            Profile::read(|out| heap.0.write_profile_without_names(out)).totals()[IN_USE_BYTES]
                as u64
        });
        STEPS.wait();
        assert_eq!((in_child, holder.join().unwrap()), (100, 1));
    }
    in_own_process(|| {
        let source = "volatile int calls; void enter(void (*then)(void)) { then(); calls++; }";
        through_library(tempfile::tempdir().unwrap().path(), source, check);
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_frame_that_cannot_be_unwound_ends_its_stack_with_a_mark() {
    extern "C" fn check() {
        let heap = Own::new();
        heap.sample(100);
        let profile = heap.profile();
        let names = profile.names(&profile.samples[0]);
        assert!(names.iter().any(|name| name.ends_with("::check")), "{names:?}");
        assert_eq!(names.last().unwrap(), "[cannot unwind]");
        CHECKS.fetch_add(1, Relaxed);
    }
    static CHECKS: AtomicUsize = AtomicUsize::new(0);
    // A JIT's code that cannot be read, a table that leads 1 GB away, and a frame pointer of 16.
    let source = r#"#include <string.h>
        #include <sys/mman.h>
        void wrong_distance(void (*)(void)), wrong_frame_pointer(void (*)(void));
        __asm__(".text\n"
            "wrong_distance: .cfi_startproc; push %rax; .cfi_def_cfa_offset 0x40000000\n"
            "call *%rdi; pop %rax; ret; .cfi_endproc\n"
            "wrong_frame_pointer: .cfi_startproc; push %rbp; mov $16, %rbp; .cfi_def_cfa %rbp, 16\n"
            "call *%rdi; pop %rbp; ret; .cfi_endproc\n"
            ".hidden wrong_distance, wrong_frame_pointer");
        void enter(void (*then)(void)) {
            char *code = mmap(0, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, "\x50\xff\xd7\x58\xc3", 5);
            mprotect(code, 4096, PROT_EXEC);
            ((void (*)(void (*)(void)))code)(then);
            wrong_distance(then);
            wrong_frame_pointer(then);
        }"#;
    in_own_process(|| {
        through_library(tempfile::tempdir().unwrap().path(), source, check);
        assert_eq!(CHECKS.load(Relaxed), 3);
    });
}

#[test]
fn a_sample_leaves_errno_the_floating_point_flags_the_signal_mask_and_the_descriptors() {
    unsafe extern "C" {
        fn feclearexcept(flags: c_int) -> c_int;
        fn fetestexcept(flags: c_int) -> c_int;
    }
    in_own_process(|| {
        let (heap, folder) = (bare_sampler(), tempfile::tempdir().unwrap());
        let counts = || {
            ["fd", "task"].map(|kind| fs::read_dir(format!("/proc/self/{kind}")).unwrap().count())
        };
        let before = counts();
        heap.keep_live_file(&folder).unwrap();
        heap.start_sampling(1);
        // SAFETY: the calls only read and set this thread's own state.
        let after = unsafe {
            let mut mask = mem::zeroed();
            libc::sigaddset(&mut mask, libc::SIGUSR1);
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
            feclearexcept(-1);
            *libc::__errno_location() = libc::EDOM;
            every_kind_of_sample(&heap);
            let (errno, flags) = (*libc::__errno_location(), fetestexcept(-1));
            libc::pthread_sigmask(libc::SIG_SETMASK, ptr::null(), &mut mask);
            (
                errno,
                flags,
                Vec::from_iter((1..32).filter(|&signal| libc::sigismember(&mask, signal) == 1)),
            )
        };
        assert_eq!((after, counts()), ((libc::EDOM, 0, vec![libc::SIGUSR1]), before));
    });
}

#[test]
fn a_signal_handler_may_allocate_in_the_middle_of_a_sample() {
    static HEAP: LazyLock<SamplingAllocator<Addresses>> = LazyLock::new(bare_sampler);
    static HANDLED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn on_signal(_: c_int) {
        churn(&*HEAP, 0, 3, 77, false);
        HANDLED.fetch_add(1, Relaxed);
    }
    in_own_process(|| {
        LazyLock::force(&HEAP);
        let (done, mut kept) = (AtomicBool::new(false), 0);
        // SAFETY: the handler calls only what is under test, and this thread outlives the signals.
        unsafe {
            libc::signal(libc::SIGUSR1, on_signal as *const () as usize);
            let sampling = libc::pthread_self() as usize;
            thread::scope(|scope| {
                scope.spawn(|| {
                    while !done.load(Relaxed) {
                        libc::pthread_kill(sampling as _, libc::SIGUSR1);
                        thread::sleep(std::time::Duration::from_micros(50));
                    }
                });
                HEAP.start_sampling(1);
                while HANDLED.load(Relaxed) < 500 {
                    churn(&*HEAP, kept, 8, 100, true);
                    kept += 1;
                }
                done.store(true, Relaxed);
            });
        }
        // A handler that comes just before a sample takes that sample's turn.
        let in_use =
            Profile::read(|out| HEAP.write_profile_without_names(out)).totals()[IN_USE_OBJECTS];
        assert!((f64::from(kept) - HANDLED.load(Relaxed) as f64..=kept.into()).contains(&in_use));
    });
}

#[test]
fn a_child_of_a_fork_that_runs_no_handlers_samples_while_the_parent_s_threads_did() {
    in_own_process(|| {
        let (heap, folder, done) =
            (bare_sampler(), tempfile::tempdir().unwrap(), AtomicBool::new(false));
        heap.keep_live_file(&folder).unwrap();
        heap.start_sampling(1);
        let statuses = thread::scope(|scope| {
            scope.spawn(|| {
                (0..)
                    .take_while(|_| !done.load(Relaxed))
                    .for_each(|path| churn(&heap, path, 20, 100, false))
            });
            // SAFETY: the child runs only what is under test, and an alarm ends it if that hangs.
            let statuses = [(); 10].map(|()| unsafe {
                let (pid, mut status) =
                    (libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0), -1);
                if pid == 0 {
                    libc::alarm(60);
                    (0..2000).for_each(|path| churn(&heap, path, 20, 100, false));
                    libc::_exit(0);
                }
                libc::waitpid(pid as _, &mut status, 0);
                status
            });
            done.store(true, Relaxed);
            statuses
        });
        assert_eq!((statuses, fs::read_dir(&folder).unwrap().count()), ([0; 10], 11));
    });
}

#[test]
#[cfg(target_env = "gnu")]
fn without_memory_to_map_samples_are_lost_and_the_host_goes_on() {
    in_own_process(|| {
        let heap = bare_sampler();
        heap.start_sampling(1);
        let old_limit = set_limit(libc::RLIMIT_AS, 0);
        (0..100).for_each(|path| churn(&heap, path, 5, 100, true));
        set_limit(libc::RLIMIT_AS, old_limit);
        churn(&heap, 0, 5, 100, true);
        let profile = Profile::read(|out| heap.write_profile_without_names(out));
        assert!(profile.comments().any(|text| text.starts_with("100 samples are missing")));
        assert_eq!(profile.totals()[IN_USE_BYTES], 100.0);
    });
}
