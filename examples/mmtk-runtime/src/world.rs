//! Stopping and resuming the mutators.

use crate::thread::ThreadState;
use crate::{faults, glue};
use mmtk::util::{Address, OpaquePointer, VMMutatorThread, VMThread};
use parking_lot::{Condvar, Mutex};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

struct World {
    mutators: Vec<VMMutatorThread>,
    parked: usize,
    pauses_ended: u64,
}

static WORLD: Mutex<World> = Mutex::new(World { mutators: Vec::new(), parked: 0, pauses_ended: 0 });
static CHANGED: Condvar = Condvar::new();
/// Reasons to leave the fast path of allocation. `STOP` is only a hint to come and take the lock,
/// which orders everything else.
static SLOW_PATH: AtomicU8 = AtomicU8::new(0);
const STOP: u8 = 1;
pub const PROFILE: u8 = 2;
pub const FAULT: u8 = 4;

pub fn thread_of(state: *mut ThreadState) -> VMMutatorThread {
    VMMutatorThread(VMThread(OpaquePointer::from_address(Address::from_mut_ptr(state))))
}

pub fn state_of(thread: VMMutatorThread) -> *mut ThreadState {
    thread.0.0.to_address().to_mut_ptr()
}

/// Every mutator joins before any allocates, so none joins during a pause.
pub fn join(thread: VMMutatorThread) {
    WORLD.lock().mutators.push(thread);
}

pub fn leave(thread: VMMutatorThread) {
    WORLD.lock().mutators.retain(|&other| other != thread);
    CHANGED.notify_all();
}

pub fn mutators() -> Vec<VMMutatorThread> {
    WORLD.lock().mutators.clone()
}

pub fn want_slow_path(reason: u8, is_wanted: bool) {
    match is_wanted {
        true => SLOW_PATH.fetch_or(reason, Relaxed),
        false => SLOW_PATH.fetch_and(!reason, Relaxed),
    };
}

pub fn is_fault_waiting() -> bool {
    SLOW_PATH.load(Relaxed) & FAULT != 0
}

pub fn pauses_ended() -> u64 {
    WORLD.lock().pauses_ended
}

/// Lets go of whatever the mutators built for a fault. They must all be parked.
pub fn drop_fault_roots() {
    for thread in mutators() {
        // SAFETY: its thread is parked.
        unsafe { &mut *state_of(thread) }.roots[0] = None;
    }
}

#[inline]
pub fn needs_slow_path() -> bool {
    SLOW_PATH.load(Relaxed) != 0
}

pub fn is_stop_requested() -> bool {
    SLOW_PATH.load(Relaxed) & STOP != 0
}

/// Parks this mutator until the coming pause has ended, which it cannot before this call.
pub fn park() {
    faults::before_parking();
    glue::parking();
    let mut world = WORLD.lock();
    let pauses_ended = world.pauses_ended;
    world.parked += 1;
    CHANGED.notify_all();
    CHANGED.wait_while(&mut world, |world| world.pauses_ended == pauses_ended);
}

pub fn stop() {
    SLOW_PATH.fetch_or(STOP, Relaxed);
    CHANGED.wait_while(&mut WORLD.lock(), |world| world.parked < world.mutators.len());
}

pub fn resume() {
    let mut world = WORLD.lock();
    SLOW_PATH.fetch_and(!STOP, Relaxed);
    world.parked = 0;
    world.pauses_ended += 1;
    CHANGED.notify_all();
}
