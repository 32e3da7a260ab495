//! The allocator wrapper. Its counts are the process's, so the checks run one after another with
//! no test harness, against a plain counter underneath it.

#[cfg(not(feature = "profile"))]
use gc_tracer::TracingAllocator as Wrapper;
use gc_tracer::allocator::{RateMeter, usage};
#[cfg(feature = "profile")]
use gc_tracer::profile::ProfilingAllocator as Wrapper;
use std::alloc::{self, GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

const REFUSED_SIZE: usize = 777_777;
static ALLOCATED: AtomicU64 = AtomicU64::new(0);
static FREED: AtomicU64 = AtomicU64::new(0);

struct Reference;

// SAFETY: every call that is not refused goes on to `System`.
unsafe impl GlobalAlloc for Reference {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() == REFUSED_SIZE {
            return std::ptr::null_mut();
        }
        ALLOCATED.fetch_add(layout.size() as u64, SeqCst);
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        FREED.fetch_add(layout.size() as u64, SeqCst);
        // SAFETY: the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Aborts if the wrapper calls the global allocator.
struct NotReentered(Wrapper<Reference>);

fn once_at_a_time<R>(call: impl FnOnce() -> R) -> R {
    thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });
    if INSIDE.replace(true) {
        std::process::abort();
    }
    (call(), INSIDE.set(false)).0
}

// SAFETY: every call goes on to the wrapper.
#[allow(clippy::undocumented_unsafe_blocks, reason = "each has its caller's contract")]
unsafe impl GlobalAlloc for NotReentered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        once_at_a_time(|| unsafe { self.0.alloc(layout) })
    }
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        once_at_a_time(|| unsafe { self.0.alloc_zeroed(layout) })
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        once_at_a_time(|| unsafe { self.0.dealloc(block, layout) })
    }
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        once_at_a_time(|| unsafe { self.0.realloc(block, layout, size) })
    }
}

#[global_allocator]
static HEAP: NotReentered = NotReentered(Wrapper::new(Reference));

fn assert_exact() {
    let usage = usage();
    assert_eq!(
        (usage.allocated_bytes, usage.freed_bytes),
        (ALLOCATED.load(SeqCst), FREED.load(SeqCst))
    );
}

fn reallocation_and_failure() {
    let before = usage();
    let layout = |size| Layout::from_size_align(size, 8).unwrap();
    // SAFETY: each block is used with the layout that it has.
    unsafe {
        let grown = black_box(alloc::realloc(
            black_box(alloc::alloc_zeroed(layout(100))),
            layout(100),
            300,
        ));
        assert!(black_box(alloc::alloc(layout(REFUSED_SIZE))).is_null());
        assert!(black_box(alloc::realloc(grown, layout(300), REFUSED_SIZE)).is_null());
        assert_eq!(usage().allocated_bytes - before.allocated_bytes, 400);
        assert_eq!(usage().live_bytes() - before.live_bytes(), 300);
        alloc::dealloc(grown, layout(300));
    }
    assert_eq!(usage().live_bytes(), before.live_bytes());
}

fn frees_on_other_threads_and_in_destructors() {
    struct AllocatesOnDrop;
    impl Drop for AllocatesOnDrop {
        fn drop(&mut self) {
            black_box(vec![1_u8; 1234]);
        }
    }
    thread_local!(static LOCAL: RefCell<Option<AllocatesOnDrop>> = const { RefCell::new(None) });
    for _ in 0..50 {
        let spawn = |_| {
            let from_here = vec![0_u8; 500];
            thread::spawn(move || {
                LOCAL.set(Some(AllocatesOnDrop));
                from_here.repeat(3)
            })
        };
        let wave: Vec<_> = (0..70).map(spawn).collect();
        wave.into_iter().for_each(|thread| drop(thread.join().unwrap()));
    }
}

fn rate() {
    let (outside, mut meter) = (Instant::now(), RateMeter::new());
    black_box(vec![0_u8; 1_000_000]);
    thread::sleep(Duration::from_millis(10));
    let rate = meter.sample().unwrap().bytes_per_second();
    assert!((1e6 / outside.elapsed().as_secs_f64()..1.01e8).contains(&rate));
}

/// Runs after `main`, once its thread-locals are gone.
#[cfg(target_os = "linux")]
extern "C" fn after_main() {
    reallocation_and_failure();
    assert_exact();
}

fn main() {
    // cargo-nextest asks for a list first.
    if std::env::args().any(|argument| argument == "--list") {
        return if std::env::args().all(|argument| argument != "--ignored") {
            println!("all: test")
        };
    }
    let checks = [reallocation_and_failure, frees_on_other_threads_and_in_destructors, rate];
    for check in checks {
        check();
        assert_exact();
        // Samples take other paths through the wrapper.
        #[cfg(feature = "profile")]
        for interval in [64 << 10, 1] {
            HEAP.0.start_sampling(interval);
            check();
            assert_exact();
            HEAP.0.stop_sampling();
        }
    }
    #[cfg(feature = "profile")]
    HEAP.0.start_sampling(1);
    #[cfg(target_os = "linux")]
    // SAFETY: a plain function, which lives as long as the program.
    assert_eq!(unsafe { libc::atexit(after_main) }, 0);
    println!("allocator: {} passed, 0 failed", checks.len());
}
