//! A stop-the-world handshake, checked to credit every byte to the right collection.
//!
//! ```text
//! RUSTFLAGS="--cfg gc_tracer_loom" cargo test --release -p loom-handshake
//! ```
#![cfg(all(test, gc_tracer_loom))]

use gc_tracer::{Outcome, Recorder, Space, Tracer};
use loom::sync::atomic::{AtomicBool, Ordering, Ordering::*};
use loom::{sync::Arc, thread};
use std::time::Duration;

#[derive(Default)]
struct Safepoint {
    requested: AtomicBool,
    parked: AtomicBool,
    resumed: AtomicBool,
}

fn wait_for(flag: &AtomicBool) {
    while !flag.load(Acquire) {
        thread::yield_now();
    }
}

fn mutator(safepoint: &Safepoint, mut recorder: Recorder, parking: Ordering) {
    recorder.allocated(Space::Young, 100);
    wait_for(&safepoint.requested);
    // The half-used allocation buffer is retired on the way to the safepoint.
    recorder.allocated(Space::Young, 20);
    safepoint.parked.store(true, parking);
    wait_for(&safepoint.resumed);
    recorder.allocated(Space::Young, 3);
}

/// A debug build needs more than the 32 KiB that loom gives a thread. The size is in words.
pub fn on_a_larger_stack<T: Send + 'static>(run: impl FnOnce() -> T + Send + 'static) -> T {
    thread::Builder::new().stack_size(0x4000).spawn(run).unwrap().join().unwrap()
}

fn check_handshake(parking: Ordering) {
    let handshake = move || {
        let (mut tracer, safepoint) = (Tracer::new(), Arc::new(Safepoint::default()));
        let (shared, recorder) = (safepoint.clone(), tracer.recorder());
        let mutator = thread::spawn(move || mutator(&shared, recorder, parking));

        tracer.begin_pause();
        safepoint.requested.store(true, Release);
        wait_for(&safepoint.parked);
        tracer.world_stopped();
        let first = tracer.end_pause(Outcome::young()).unwrap();
        safepoint.resumed.store(true, Release);

        mutator.join().unwrap();
        tracer.begin_pause();
        let second = tracer.end_pause(Outcome::young()).unwrap();
        let credited = [first.allocated.total(), second.allocated.total()];
        assert_eq!(credited, [120, 3], "bytes went to the wrong collection");
        // Under loom, each read of the default clock takes 1 ms.
        assert_eq!(first.pause, Duration::from_millis(2));
    };
    loom::model(move || on_a_larger_stack(handshake));
}

#[test]
fn every_byte_goes_to_the_right_collection() {
    check_handshake(Release);
}

/// With this ordering, the collector can see the thread parked before it sees its last bytes.
#[test]
#[should_panic(expected = "bytes went to the wrong collection")]
fn loom_catches_a_handshake_that_parks_with_a_relaxed_store() {
    check_handshake(Relaxed);
}
