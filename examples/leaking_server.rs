//! A threaded server that runs for long, then leaks until it is killed, and leaves the evidence.
//!
//! ```text
//! GC_TRACER_LIVE=heaps cargo run --release --example leaking_server --features monitor,profile
//! gc-tracer profile heaps           # in another terminal, or after `kill -9`
//! gc-tracer profile heaps --peak
//! ```
//!
//! It is its own client, on loopback. The first million requests each allocate from a stack of
//! their own, as a recursive parser does. The next holds 1.5 GB for a moment. The later ones leak
//! about 100 MB a second, up to 1 GB.

use gc_tracer::monitor::MonitorBuilder;
use gc_tracer::profile::SamplingAllocator;
use std::alloc::System;
use std::hint::black_box;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Waker};
use std::{thread, time::Duration};

#[global_allocator]
static HEAP: SamplingAllocator<System> = SamplingAllocator::new(System);

const THREADS: usize = 4;
const PARSED_REQUESTS: u32 = 1 << 20;
const LEAKING_REQUESTS: u32 = 1 << 15;

fn main() -> io::Result<()> {
    let _monitor = MonitorBuilder::from_env()?.start()?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (mut connections, mut servers) = (Vec::new(), Vec::new());
    for _ in 0..THREADS {
        connections.push(BufWriter::new(TcpStream::connect(listener.local_addr()?)?));
        let (stream, _) = listener.accept()?;
        servers.push(thread::spawn(|| serve(stream)));
    }
    for request in 0..PARSED_REQUESTS + LEAKING_REQUESTS {
        connections[request as usize % THREADS].write_all(&request.to_be_bytes())?;
    }
    drop(connections);
    servers.into_iter().for_each(|server| server.join().expect("no request panics"));
    Ok(())
}

fn serve(stream: TcpStream) {
    let (mut stream, mut request) = (BufReader::new(stream), [0; 4]);
    while stream.read_exact(&mut request).is_ok() {
        let task: Pin<Box<dyn Future<Output = ()>>> = match u32::from_be_bytes(request) {
            request @ ..PARSED_REQUESTS => Box::pin(async move { parse(request, 20) }),
            PARSED_REQUESTS => Box::pin(async { export_report() }),
            request if request % 3 == 0 => Box::pin(show_page()),
            _ => Box::pin(remember_session()),
        };
        // No task ever waits, so this is all the runtime that they need.
        let _ = black_box(task).as_mut().poll(&mut Context::from_waker(Waker::noop()));
    }
}

/// Recurses through one of two calls for each bit of the request.
#[inline(never)]
fn parse(request: u32, depth: u32) {
    match (depth, request % 2) {
        // It is large enough to be sampled, and is never touched.
        (0, _) => drop(black_box(Vec::<u8>::with_capacity(8 << 20))),
        (_, 0) => black_box((parse(request / 2, depth - 1), 0)).0,
        _ => black_box((parse(black_box(request) / 2, depth - 1), 1.0)).0,
    }
}

/// Its pages are never touched, so the system does not see this peak.
#[inline(never)]
fn export_report() {
    black_box(Vec::from_iter((0..1500).map(|_| black_box(Vec::<u8>::with_capacity(1_000_000)))));
}

static LEAKED: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

async fn remember_session() {
    let session = vec![1; 40_000];
    LEAKED.lock().unwrap().push(session);
    thread::sleep(Duration::from_micros(1500));
}

async fn show_page() {
    log_visit().await;
}

/// It is inlined, so only debug information tells it from its caller.
async fn log_visit() {
    let visit = vec![2; 20_000];
    LEAKED.lock().unwrap().push(visit);
}
