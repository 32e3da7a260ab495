//! The queue through which all of a monitor's heaps send it their records.

use crate::{model, spawn};
use gc_tracer::internals::Mailbox;
use loom::sync::Arc;

#[test]
fn a_senders_records_arrive_whole_and_in_order() {
    let early = model(|| {
        let mailbox = Arc::new(Mailbox::new(2));
        let shared = mailbox.clone();
        let receiver = spawn(move || shared.receive().collect::<Vec<_>>());
        assert!(mailbox.send(|| 1) && mailbox.send(|| 2));
        let mut received = receiver.join().unwrap();
        let early = received.len();
        received.extend(mailbox.receive());
        assert_eq!(received, [1, 2]);
        early
    });
    assert_eq!(early, [0, 1, 2]);
}

#[test]
fn a_record_is_not_overwritten_while_it_is_received() {
    let reused = model(|| {
        let mailbox = Arc::new(Mailbox::new(2));
        assert!(mailbox.send(|| 1) && mailbox.send(|| 2));
        let shared = mailbox.clone();
        let receiver = spawn(move || shared.receive().next());
        let reused = mailbox.send(|| 3);
        assert_eq!(receiver.join().unwrap(), Some(1));
        assert!(mailbox.receive().eq(2..=2 + i32::from(reused)));
        reused
    });
    assert_eq!(reused, [false, true]);
}

#[test]
fn racing_senders_get_a_slot_each() {
    let orders = model(|| {
        let mailbox = Arc::new(Mailbox::new(2));
        let shared = mailbox.clone();
        let other = spawn(move || shared.send(|| 1));
        assert!(mailbox.send(|| 2) && other.join().unwrap());
        mailbox.receive().collect::<Vec<_>>()
    });
    assert_eq!(orders, [[1, 2], [2, 1]]);
}
