//! Serves a simulated heap's metrics to Prometheus, on loopback.
//!
//! ```text
//! cargo run --example metrics_server --features prometheus -- 9464 60
//! curl 127.0.0.1:9464/metrics
//! ```
//!
//! The arguments are the port, or 0 for any, and the seconds to run. Every 50 ms the heap
//! allocates 1 MB and pauses for 4 ms: 20 MB/s, and 8% of the time.

use gc_tracer::monitor::{Metrics, Monitor};
use gc_tracer::{ManualClock, Outcome, Space, Tracer};
use std::time::{Duration, Instant};
use std::{error::Error, thread};
use tiny_http::{Header, Response, Server};

const CYCLE: Duration = Duration::from_millis(50);
const PAUSE: Duration = Duration::from_millis(4);

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let argument =
        |place, default| std::env::args().nth(place).map_or(Ok(default), |text| text.parse());
    let (port, seconds): (u16, u16) = (argument(1, 9464)?, argument(2, 60)?);

    // A manual clock makes each pause exactly as long as it says.
    let clock = ManualClock::new();
    let mut tracer = Tracer::builder().name("simulated").clock(clock.clone()).build();
    let monitor = Monitor::builder().start()?;
    monitor.watch(&mut tracer);

    let (server, metrics) = (Server::http(("127.0.0.1", port))?, monitor.metrics());
    println!("serving on {}", server.server_addr());
    thread::spawn(move || serve(&server, &metrics));

    let (mut recorder, start) = (tracer.recorder(), Instant::now());
    for cycle in 1..=u32::from(seconds) * 20 {
        thread::sleep((CYCLE * cycle).saturating_sub(start.elapsed()));
        recorder.allocated(Space::Young, 1_000_000);
        clock.advance(CYCLE - PAUSE);
        tracer.begin_pause();
        clock.advance(PAUSE);
        tracer.end_pause(Outcome::young());
    }
    Ok(())
}

fn serve(server: &Server, metrics: &Metrics) {
    let content_type = Header::from_bytes("Content-Type", Metrics::CONTENT_TYPE).expect("ASCII");
    for request in server.incoming_requests() {
        let response = Response::from_string(metrics.text()).with_header(content_type.clone());
        if let Err(error) = request.respond(response) {
            eprintln!("a scrape failed: {error}");
        }
    }
}
