//! Whether each output takes the same time an item at ten times its usual size.

use crate::programs::{report, scratch, stdout_of};
use crate::races::collecting::TimedHeap;
use crate::table::{Goal::AtMost, row};
use gc_tracer::monitor::Monitor;
use gc_tracer::profile::{Frame, GuestProfiler};
use gc_tracer::{Collection, Outcome, Tracer};
use std::hint::black_box;
use std::io::{self, Write};
use std::time::{Duration, Instant};

/// Prepares an output of so many items, and returns the work of writing it.
type Output = fn(usize) -> Box<dyn FnMut()>;

pub fn scale() {
    let outputs: [(&str, &str, usize, Output); 6] = [
        ("short log lines", "line", 1000, short_lines),
        ("name=value log lines", "line", 1000, name_value_lines),
        ("metrics", "heap", 100, metrics),
        ("a profile", "stack", 1000, profile),
        ("the timeline", "event", 10_000, timeline),
        ("the report, with its page", "collection", 10_000, report_of),
    ];
    for (work, item, usual, output) in outputs {
        let mut sizes = [usual, 10 * usual].map(|items| (items, output(items), f64::INFINITY));
        for _ in 0..7 {
            for (items, write, best) in &mut sizes {
                let start = Instant::now();
                write();
                *best = best.min(start.elapsed().as_secs_f64() * 1e6 / *items as f64);
            }
        }
        let [small, large] = sizes.map(|(_, _, micros)| micros);
        let text = format!(
            "× the time per {item} ({large:.2} µs for each of {}, against {small:.2} µs for each of {usual})",
            10 * usual
        );
        row(work, large / small, text, AtMost(1.5));
    }
}

fn collections(count: usize) -> impl Iterator<Item = Collection> {
    let mut heap = TimedHeap::new(2, 4);
    (0..count).map(move |_| {
        heap.tracer.begin_pause();
        heap.step_in_every_phase();
        heap.tracer.end_pause(Outcome::young()).unwrap()
    })
}

fn lines(count: usize, write: fn(&mut Vec<u8>, &Collection) -> io::Result<()>) -> Box<dyn FnMut()> {
    let (records, mut log) = (collections(count).collect::<Vec<_>>(), Vec::new());
    Box::new(move || {
        log.clear();
        records.iter().for_each(|record| write(black_box(&mut log), record).unwrap());
    })
}

fn short_lines(count: usize) -> Box<dyn FnMut()> {
    lines(count, |log, record| writeln!(log, "{record}"))
}

fn name_value_lines(count: usize) -> Box<dyn FnMut()> {
    lines(count, |log, record| writeln!(log, "{}", record.name_value_line()))
}

fn metrics(heaps: usize) -> Box<dyn FnMut()> {
    let monitor = Monitor::builder().start().unwrap();
    let mut heaps: Vec<_> = (0..heaps).map(|_| TimedHeap::new(2, 4)).collect();
    for heap in &mut heaps {
        monitor.watch(&mut heap.tracer);
        heap.step_in_every_phase();
        heap.pause();
    }
    Box::new(move || {
        assert!(monitor.metrics().text().contains(&format!("gc_heaps {}\n", heaps.len())))
    })
}

fn profile(stacks: usize) -> Box<dyn FnMut()> {
    let profiler = GuestProfiler::new(Tracer::new().id());
    profiler.start_sampling(1);
    let mut sampler = profiler.sampler();
    for line in 0..stacks as u32 {
        drop(sampler.allocated(4096, || {
            (0..20).map(move |depth| Frame::new("function", "file", line >> depth))
        }));
    }
    Box::new(move || profiler.write_profile(io::sink()).unwrap())
}

fn timeline(events: usize) -> Box<dyn FnMut()> {
    let tracer = Tracer::builder().timeline(events).build();
    let mut recorder = tracer.recorder();
    (0..events).for_each(|_| recorder.marking_step(Duration::from_nanos(1), 64));
    Box::new(move || _ = tracer.timeline().unwrap().write_chrome_trace(io::sink()).unwrap())
}

fn report_of(count: usize) -> Box<dyn FnMut()> {
    let log = scratch(&format!("{count}.log"));
    std::fs::write(
        &log,
        collections(count)
            .map(|record| format!("{}\n", record.name_value_line()))
            .collect::<String>(),
    )
    .unwrap();
    Box::new(move || {
        assert!(
            stdout_of(report().arg(&log).arg("--html").arg(scratch("page.html")))
                .contains(&format!("\n{count} collections"))
        )
    })
}
