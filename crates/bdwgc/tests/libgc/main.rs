//! Programs on libgc, run under the adapter: `cargo test -p gc-tracer-bdwgc --test libgc`.

mod figures;
mod harmless;
mod host;
mod monitor;
mod processes;
mod runtimes;
mod sites;
