//! The profiler's table of sampled blocks. Its table of stacks is made of the registry's boxes.

use crate::{model, spawn};
use gc_tracer::internals::AddressMap;
use loom::sync::Arc;

#[test]
fn a_freed_sample_keeps_its_value_while_its_slot_is_reused() {
    let reused = model(|| {
        let map = Arc::new(AddressMap::new(1));
        assert!(map.insert(0x10, 1));
        let shared = map.clone();
        let free = spawn(move || shared.remove(0x10));
        let reused = map.insert(0x20, 2);
        assert_eq!(free.join().unwrap(), Some(1));
        assert_eq!(map.remove(0x20), reused.then_some(2));
        reused
    });
    assert_eq!(reused, [false, true]);
}
