//! The allocation profile, with the workload's own calls as its stacks.

use gc_tracer::profile::{Frame, GuestProfiler, GuestSampler, SampleToken};
use mmtk::util::ObjectReference;
use parking_lot::Mutex;
use std::panic::Location;
use std::sync::OnceLock;

pub static PROFILER: OnceLock<GuestProfiler> = OnceLock::new();
/// Weak references to the sampled objects.
static SAMPLED: Mutex<Vec<(ObjectReference, SampleToken)>> = Mutex::new(Vec::new());

pub type Call = (&'static str, &'static Location<'static>);

pub fn offer(sampler: &mut GuestSampler, object: ObjectReference, calls: &[Call]) {
    let frame = |&(name, place): &Call| Frame::new(name, place.file(), place.line());
    let bytes = crate::object::bytes(object) as u64;
    if let Some(token) = sampler.allocated(bytes, || calls.iter().rev().map(frame)) {
        SAMPLED.lock().push((object, token));
    }
}

/// Releases the samples whose objects died, and follows those that moved.
pub fn sweep_samples() {
    SAMPLED.lock().retain_mut(|(object, _)| {
        let is_live = object.is_live();
        if is_live {
            *object = object.get_forwarded_object().unwrap_or(*object);
        }
        is_live
    });
}
