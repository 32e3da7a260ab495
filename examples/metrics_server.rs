//! Serves a simulated heap's metrics to Prometheus, and the program's own heap profile, on loopback.
//!
//! ```text
//! cargo run --example metrics_server --features profile,prometheus -- 9464 60
//! curl 127.0.0.1:9464/metrics
//! go tool pprof -top http://127.0.0.1:9464/debug/pprof/heap
//! ```
//!
//! The arguments are the port, or 0 for any, and the seconds to run. Every 50 ms the heap
//! allocates 1 MB and pauses for 4 ms: 20 MB/s, and 8% of the time.

use gc_tracer::monitor::{Metrics, MonitorBuilder};
use gc_tracer::profile::{DEFAULT_INTERVAL, ProfilingAllocator};
use gc_tracer::{ManualClock, Outcome, Space, Tracer};
use std::time::{Duration, Instant};
use std::{alloc::System, error::Error, hint::black_box, io, thread};
use tiny_http::{Header, Request, Response, Server};

#[global_allocator]
static HEAP: ProfilingAllocator<System> = ProfilingAllocator::new(System);

const CYCLE: Duration = Duration::from_millis(50);
const PAUSE: Duration = Duration::from_millis(4);

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let argument =
        |place, default| std::env::args().nth(place).map_or(Ok(default), |text| text.parse());
    let (port, seconds): (u16, u16) = (argument(1, 9464)?, argument(2, 60)?);

    HEAP.start_sampling(DEFAULT_INTERVAL);
    let _cache = fill_cache();

    // A manual clock makes each pause exactly as long as it says.
    let clock = ManualClock::new();
    let mut tracer = Tracer::builder().name("simulated").clock(clock.clone()).build();
    let monitor = MonitorBuilder::from_env()?.start()?;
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

/// Something for the heap profile to show.
#[inline(never)]
fn fill_cache() -> Vec<u8> {
    black_box(Vec::with_capacity(16 << 20))
}

fn serve(server: &Server, metrics: &Metrics) {
    for request in server.incoming_requests() {
        if let Err(error) = answer(request, metrics) {
            eprintln!("a scrape failed: {error}");
        }
    }
}

fn answer(request: Request, metrics: &Metrics) -> io::Result<()> {
    let (body, content_type) = match request.url().split('?').next() {
        Some("/metrics") => (metrics.text().into_bytes(), Metrics::CONTENT_TYPE),
        Some("/debug/pprof/heap") => {
            // The gzip is part of the format, so it is not declared as an encoding.
            let mut profile = Vec::new();
            HEAP.write_profile(&mut profile)?;
            (profile, "application/octet-stream")
        }
        _ => return request.respond(Response::empty(404)),
    };
    let content_type = Header::from_bytes("Content-Type", content_type).expect("ASCII");
    request.respond(Response::from_data(body).with_header(content_type))
}
