//! The promises, in every interleaving that loom can reach. Here a step ring has 4 entries, a
//! registry's chunk has 2 slots, and a reader tries twice, so that short models reach each edge.

extern crate modelled_gc_tracer as gc_tracer;

#[path = "../../examples/loom-handshake/src/lib.rs"]
mod handshake;
mod mailbox;
mod owners;
mod phases;
mod readers;
mod registration;
mod samples;
mod steps;

use gc_tracer::Tracer;
use loom::thread::{self, JoinHandle};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

thread_local! {
    static CHILDREN_LEAD: Cell<bool> = const { Cell::new(false) };
}

/// Explores the schedules with up to three preemptions, or `LOOM_MAX_PREEMPTIONS`, and returns
/// every distinct result, so that a model can assert that it reached the race that it is about.
///
/// loom remembers only the last access to each atomic, and so misses races that depend on who
/// starts. Each model is therefore explored twice: with the spawned threads last, and first.
fn model<T: Ord + Send + 'static>(run: impl Fn() -> T + Clone + Send + Sync + 'static) -> Vec<T> {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.max_branches = 10_000;
    let results = Arc::new(Mutex::new(BTreeSet::new()));
    for children_lead in [false, true] {
        CHILDREN_LEAD.set(children_lead);
        let (run, results) = (run.clone(), results.clone());
        builder.check(move || {
            let result = handshake::on_a_larger_stack(run.clone());
            results.lock().unwrap().insert(result);
        });
    }
    std::mem::take(&mut *results.lock().unwrap()).into_iter().collect()
}

fn spawn<T: 'static>(run: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    let child = thread::spawn(run);
    if CHILDREN_LEAD.get() {
        thread::yield_now();
    }
    child
}

fn allocated_now(tracer: &mut Tracer) -> u64 {
    tracer.sample();
    tracer.totals().allocated_bytes
}
