//! Progress: a signal stops a thread at an arbitrary instruction, and whole pauses run meanwhile.
//! A pause that waited for the thread would hang the test.
#![cfg(target_os = "linux")]

use gc_tracer::*;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

// SAFETY: all zeros is a valid `sem_t`, which is plain data.
static mut SEMAPHORES: [libc::sem_t; 2] = unsafe { std::mem::zeroed() };
const FROZEN: usize = 0;
const THAW: usize = 1;

fn semaphore(which: usize) -> *mut libc::sem_t {
    (&raw mut SEMAPHORES).cast::<libc::sem_t>().wrapping_add(which)
}

fn post(which: usize) {
    // SAFETY: initialised before any signal is sent.
    unsafe { libc::sem_post(semaphore(which)) };
}

fn wait(which: usize) {
    // SAFETY: initialised before any signal is sent.
    while unsafe { libc::sem_wait(semaphore(which)) } != 0 {}
}

extern "C" fn freeze(_: i32) {
    post(FROZEN);
    wait(THAW);
}

/// Step `n`'s duration and bytes, from which any torn mixture stands out.
fn step(n: u64) -> (Duration, u64) {
    let hash = n.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (Duration::from_nanos(hash >> 44), hash >> 20 & 0xFFFF)
}

#[derive(Default)]
struct Progress {
    rounds: AtomicU64,
    stop: AtomicBool,
}

/// Records, registers and reads until told to stop, holding up to `peak` recorders.
fn victim(recorders: Recorders, mut reader: Reader, peak: usize, progress: &Progress) {
    let mut held = Vec::with_capacity(peak);
    let (mut recorder, mut round) = (recorders.mutator(), 0);
    while !progress.stop.load(SeqCst) {
        let (duration, bytes) = step(round);
        recorder.marking_step(duration, bytes);
        recorder.allocated(Space::Young, 8);
        if round % 8 == 0 {
            if held.len() == peak {
                held.clear();
            }
            held.push(std::mem::replace(&mut recorder, recorders.mutator()));
        }
        if round % 32 == 1 {
            let totals = reader.read().totals();
            assert_eq!(totals.pauses, totals.full_collections, "a torn snapshot");
            assert!(totals.marking.steps - totals.allocated_bytes / 8 <= 1, "a torn snapshot");
        }
        round += 1;
        progress.rounds.store(round, SeqCst);
    }
}

struct Trial {
    tracer: Tracer,
    thread: JoinHandle<()>,
    progress: Arc<Progress>,
    steps_seen: u64,
}

impl Trial {
    fn start(peak: usize) -> Self {
        let (mut tracer, progress) = (Tracer::new(), Arc::<Progress>::default());
        let (recorders, reader, shared) = (tracer.recorders(), tracer.reader(), progress.clone());
        let thread = thread::spawn(move || victim(recorders, reader, peak, &shared));
        Self { tracer, thread, progress, steps_seen: 0 }
    }

    /// Freezes the thread once it has done more than `rounds`.
    fn freeze_after(&self, rounds: u64) {
        while self.progress.rounds.load(SeqCst) <= rounds {
            assert!(!self.thread.is_finished());
            thread::yield_now();
        }
        // SAFETY: the thread has not been joined.
        assert_eq!(unsafe { libc::pthread_kill(self.thread.as_pthread_t(), libc::SIGUSR1) }, 0);
        wait(FROZEN);
    }

    /// Runs a whole pause, and checks its record against the steps that the thread has made.
    fn collect(&mut self) -> u64 {
        self.tracer.begin_pause();
        self.tracer.world_stopped();
        let marking = self.tracer.end_pause(Outcome::full()).unwrap().marking;
        let (totals, rounds) = (self.tracer.totals(), self.progress.rounds.load(SeqCst));
        assert!((rounds..=rounds + 1).contains(&totals.marking.steps));
        assert!((rounds * 8..=totals.marking.steps * 8).contains(&totals.allocated_bytes));
        assert_eq!(
            totals.anomalies.get(Anomaly::DeferredSteps)
                + totals.anomalies.get(Anomaly::LongestIsBound),
            0
        );

        let mut expected = Steps::default();
        for (duration, bytes) in (self.steps_seen..totals.marking.steps).map(step) {
            expected.steps += 1;
            expected.bytes += bytes;
            expected.duration += duration;
            expected.longest = expected.longest.max(duration);
        }
        assert_eq!(marking, expected);
        self.steps_seen = totals.marking.steps;
        rounds
    }
}

#[test]
fn pauses_neither_wait_for_nor_tear_a_frozen_thread() {
    // SAFETY: this is the program's only test, and the handler only uses the semaphores.
    unsafe {
        libc::sem_init(semaphore(FROZEN), 0, 0);
        libc::sem_init(semaphore(THAW), 0, 0);
        libc::signal(libc::SIGUSR1, freeze as *const () as usize);
    }
    // Fresh tracers, so that some freezes fall inside the making of buffers and chunks.
    for _ in 0..1000 {
        let (mut trial, mut rounds) = (Trial::start(200), 0);
        for _ in 0..100 {
            trial.freeze_after(rounds);
            rounds = trial.collect();
            post(THAW);
        }
        trial.progress.stop.store(true, SeqCst);
        while !trial.thread.is_finished() {
            thread::yield_now();
        }
        assert_eq!(trial.collect(), trial.steps_seen);
        trial.thread.join().unwrap();
    }
    // These are never resumed. They are past allocating, so they hold no lock of the test's.
    for _ in 0..20 {
        let mut trial = Trial::start(2);
        trial.freeze_after(100);
        for _ in 0..10 {
            drop(trial.tracer.recorder());
            trial.collect();
        }
    }
}
