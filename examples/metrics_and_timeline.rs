//! Writes the metrics of a short run for a node exporter, and its timeline for Chrome's DevTools.
//! The run is staged on a manual clock, so its timeline is the same each time.
//!
//! ```text
//! cargo run --example metrics_and_timeline --features prometheus,timeline -- gc.prom gc.json
//! ```

use gc_tracer::monitor::Monitor;
use gc_tracer::{ManualClock, Outcome, PhaseClass, Tracer};
use std::{error::Error, fs::File, time::Duration};

fn main() -> Result<(), Box<dyn Error>> {
    let path = |place| std::env::args_os().nth(place).ok_or("give two files: metrics and timeline");
    let (metrics, timeline) = (path(1)?, File::create(path(2)?)?);
    let monitor = Monitor::builder().metrics_file(metrics).metrics_label("zone", "test").start()?;
    let (clock, mut builder) = (ManualClock::new(), Tracer::builder());
    let sweep = builder.phase("sweep", PhaseClass::Cycle)?;
    let mut tracer = builder.name("main").clock(clock.clone()).timeline(4096).build();
    monitor.watch(&mut tracer);
    let (mut marker, mut sweeper) = (tracer.recorders().worker(), tracer.recorders().worker());
    marker.set_name("marker");
    sweeper.set_name("sweeper");

    // The marker times its own steps, and reports them together when it is done.
    tracer.begin_pause();
    let steps = [Duration::from_micros(200); 100];
    clock.advance(steps.iter().sum());
    for time in steps {
        clock.advance(Duration::from_nanos(40));
        marker.marking_step(time, 4096);
    }
    tracer.end_pause(Outcome::full().still_sweeping());

    // The sweeper reads the clock once a page.
    sweeper.start_lap();
    for _page in 0..1000 {
        clock.advance(Duration::from_nanos(750));
        sweeper.lap(sweep, 4096);
    }
    tracer.finish_sweeping(Outcome::full());

    tracer.timeline().ok_or("no flight recorder")?.write_chrome_trace(timeline)?;
    Ok(monitor.stop()?)
}
