//! An ordinary multithreaded program with a leak, which its in-use profile points at.
//!
//! ```text
//! cargo run --release --example leak --features profile -- heap.pb.gz
//! go tool pprof -top -sample_index=inuse_space heap.pb.gz
//! ```

use gc_tracer::profile::{DEFAULT_INTERVAL, ProfilingAllocator};
use std::{alloc::System, fs::File, hint::black_box, io, sync::Mutex, thread};

#[global_allocator]
static HEAP: ProfilingAllocator<System> = ProfilingAllocator::new(System);

fn main() -> io::Result<()> {
    let path = std::env::args().nth(1).unwrap_or("heap.pb.gz".to_owned());
    HEAP.start_sampling(DEFAULT_INTERVAL);
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(serve))));
    HEAP.write_profile(File::create(&path)?)?;
    println!("{} bytes are still live: see {path}", gc_tracer::allocator::usage().live_bytes());
    Ok(())
}

static SESSIONS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

fn serve() {
    for _ in 0..50_000 {
        parse_request();
        render_page();
        remember_session();
    }
}

/// 1.6 GB in all, in small pieces.
#[inline(never)]
fn parse_request() {
    for _ in 0..100 {
        black_box(Vec::<u8>::with_capacity(80));
    }
}

/// 4 GB in all.
#[inline(never)]
fn render_page() {
    black_box(Vec::<u8>::with_capacity(20_000));
}

/// 200 MB in all, and never freed.
#[inline(never)]
fn remember_session() {
    let session = Vec::with_capacity(1000);
    SESSIONS.lock().unwrap().push(session);
}
