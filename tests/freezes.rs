//! Progress: a signal stops a thread at an arbitrary instruction, and whole pauses run meanwhile.
//! A pause that waited for the thread would hang the test.
#![cfg(target_os = "linux")]

use gc_tracer::*;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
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

thread_local! {
    static TIMER: Cell<libc::timer_t> = const { Cell::new(std::ptr::null_mut()) };
}

extern "C" fn freeze(_: i32) {
    post(FROZEN);
    wait(THAW);
    freeze_soon();
}

/// Runs `work`, which a timer's signal freezes again and again. Unlike a signal from the other
/// thread, a timer needs no second core, and gives no long turns on a busy machine.
fn freezing(work: impl FnOnce()) {
    // SAFETY: the event names this thread, which deletes the timer before it exits.
    unsafe {
        let mut event: libc::sigevent = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGUSR1);
        event.sigev_notify_thread_id = libc::gettid();
        assert_eq!(
            libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, TIMER.with(Cell::as_ptr)),
            0
        );
        freeze_soon();
        work();
        libc::timer_delete(TIMER.get());
    }
}

fn freeze_soon() {
    static FREEZES: AtomicU64 = AtomicU64::new(0);
    // SAFETY: plain data, and a timer of this thread's.
    unsafe {
        let mut when: libc::itimerspec = std::mem::zeroed();
        when.it_value.tv_nsec = (10_000 + FREEZES.fetch_add(7919, SeqCst) % 40_000) as _;
        libc::timer_settime(TIMER.get(), 0, &when, std::ptr::null_mut());
    }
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
    stopped: AtomicBool,
}

/// Records, registers and reads until told to stop, holding up to `peak` recorders.
fn victim(recorders: Recorders, mut read: impl FnMut(), peak: usize, progress: &Progress) {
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
            read();
        }
        round += 1;
        progress.rounds.store(round, SeqCst);
    }
}

/// Reads snapshots and, if there are subscribers, takes records from a short queue.
fn reading(tracer: &mut Tracer) -> impl FnMut() + use<> {
    let mut reader = tracer.reader();
    #[cfg(feature = "subscribe")]
    let mut subscriber = tracer.subscribe(1);
    move || {
        let totals = reader.read().totals();
        assert_eq!(totals.pauses, totals.full_collections, "a torn snapshot");
        assert!(totals.marking.steps - totals.allocated_bytes / 8 <= 1, "a torn snapshot");
        #[cfg(feature = "subscribe")]
        if let Some(record) = subscriber.try_recv() {
            assert_eq!(record.phases.get(Phase::MARKING), Some(record.marking), "a torn record");
        }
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
        let (recorders, read, shared) =
            (tracer.recorders(), reading(&mut tracer), progress.clone());
        let thread = thread::spawn(move || {
            let run = AssertUnwindSafe(|| victim(recorders, read, peak, &shared));
            // The collector would wait for ever for the next freeze of a thread that panicked.
            freezing(|| catch_unwind(run).unwrap_or_else(|_| std::process::abort()));
            shared.stopped.store(true, SeqCst);
            post(FROZEN);
        });
        Self { tracer, thread, progress, steps_seen: 0 }
    }

    /// Returns with the thread frozen, after more than `rounds`, or stopped.
    fn freeze_after(&self, rounds: u64) {
        wait(FROZEN);
        while self.progress.rounds.load(SeqCst) <= rounds && !self.progress.stopped.load(SeqCst) {
            post(THAW);
            wait(FROZEN);
        }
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
            // Twice, so that a queue that is frozen in a pop wraps around to that slot.
            trial.collect();
            rounds = trial.collect();
            post(THAW);
        }
        trial.progress.stop.store(true, SeqCst);
        trial.freeze_after(u64::MAX);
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
    #[cfg(feature = "monitor")]
    a_frozen_collector_holds_up_no_other_heap_of_its_monitor();
}

/// The heaps share one queue, and the monitor must get past a record that is half written.
#[cfg(feature = "monitor")]
fn a_frozen_collector_holds_up_no_other_heap_of_its_monitor() {
    let (mut ours, mut theirs) = (Tracer::new(), Tracer::new());
    let (id, (sender, received)) = (ours.id(), std::sync::mpsc::sync_channel(1));
    let monitor = monitor::Monitor::builder()
        .period(Duration::from_millis(1))
        .on_collection(move |record| {
            if record.tracer_id == id {
                sender.send(record.sequence).unwrap();
            }
        })
        .start()
        .unwrap();
    monitor.watch(&mut ours);
    monitor.watch(&mut theirs);
    let collect = |tracer: &mut Tracer| {
        tracer.begin_pause();
        tracer.end_pause(Outcome::young()).unwrap().sequence
    };
    // Like the threads above, this one is left frozen.
    thread::spawn(move || {
        freezing(|| {
            loop {
                collect(&mut theirs);
            }
        })
    });
    wait(FROZEN);
    for _ in 0..2000 {
        post(THAW);
        wait(FROZEN);
        let lost = monitor.status().sums.lost_records;
        let sequence = collect(&mut ours);
        if monitor.status().sums.lost_records == lost {
            assert_eq!(received.recv(), Ok(sequence));
        }
    }
}
