//! A small multithreaded runtime on MMTk, measured by gc-tracer. `glue.rs` joins the two.

mod audit;
mod binding;
mod exports;
mod faults;
mod glue;
mod heap;
mod object;
mod output;
mod profiling;
mod thread;
mod workload;
mod world;

use clap::{Parser, ValueEnum, value_parser};
use exports::ExportOptions;
use mmtk::MMTKBuilder;
use output::Trace;
use std::io::{self, Write};
use std::sync::Barrier;
use workload::{Share, Workload};

/// `--cfg untraced` compiles the tracer's calls out, to measure what they cost.
const TRACED: bool = !cfg!(untraced);

const PLANS: [&str; 6] =
    ["Immix", "GenImmix", "StickyImmix", "SemiSpace", "MarkSweep", "ConcurrentImmix"];

/// Runs a workload on an MMTk collector, and prints what gc-tracer saw
#[derive(Parser)]
struct Options {
    /// The collector
    #[arg(long, default_value = "GenImmix", value_parser = PLANS)]
    plan: String,
    /// Threads that allocate
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u16).range(1..=256))]
    mutators: u16,
    /// Threads that collect
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u16).range(1..=256))]
    workers: u16,
    /// The form of each collection's line on standard output
    #[arg(long, value_enum, default_value = "line")]
    trace: Trace,
    /// What the mutators do
    #[arg(long, value_enum, default_value = "phases")]
    workload: Workload,
    /// The heap's limit: fixed[:MIB], MMTk's dynamic[:LEAST_MIB], or gc-tracer's advice[:COST]
    ///
    /// Advice follows MemBalancer's rule. COST is 3e-10 by default, and a higher one saves memory.
    #[arg(long, default_value = "fixed:96")]
    heap: heap::Sizing,
    /// How long they do it: a round is about ten milliseconds
    #[arg(long, default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// Plant these faults, or all if none is named, at random collections, and check the cause
    /// that the tracer finds for each. They stand out best with `--workload requests`
    #[arg(long, value_enum, num_args = 0.., value_delimiter = ',', value_name = "FAULTS")]
    fault: Option<Vec<faults::Fault>>,
    #[command(flatten)]
    exports: ExportOptions,
}

fn main() {
    let options = Options::parse();
    // The other threads would wait for ever for one that panicked.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::exit(101);
    }));
    output::TRACE.get_or_init(|| options.trace);

    let tracer = TRACED
        .then(|| glue::init(&mut options.exports.tracer_builder(), options.heap.most_bytes()));
    let monitor = tracer.as_ref().and_then(|tracer| {
        options.heap.start(&mut tracer.lock());
        options.exports.start(&mut tracer.lock()).unwrap_or_else(|error| output::fail(error))
    });
    if let Some(named) = &options.fault {
        faults::start(if named.is_empty() { faults::Fault::value_variants() } else { named });
    }
    binding::start(&collector(&options));
    run_mutators(&options);
    binding::shut_down();

    let Some(tracer) = tracer else { return };
    let mut tracer = tracer.lock();
    tracer.sample();
    output::exit_if_unwritten(output::summary(&mut io::stdout(), &tracer));
    audit::check(&tracer.totals()).unwrap_or_else(|mismatch| output::fail(mismatch));
    let verdict = "The heap is intact, and the tracer's totals equal the runtime's own.";
    output::exit_if_unwritten(writeln!(io::stdout(), "\n{verdict}"));
    options.exports.finish(&tracer, monitor).unwrap_or_else(|error| output::fail(error));
}

fn collector(options: &Options) -> MMTKBuilder {
    let mut builder = MMTKBuilder::new_no_env_vars();
    let (workers, trigger) = (options.workers.to_string(), options.heap.trigger());
    let settings = [
        ("plan", options.plan.as_str()),
        ("threads", &workers),
        ("concurrent_threads", &workers),
        // By default it takes the whole heap, and a phase of the load sees hardly a collection.
        ("nursery", "Bounded:2097152,8388608"),
        ("gc_trigger", &trigger),
    ];
    for (name, value) in settings {
        assert!(builder.set_option(name, value), "MMTk refused {name}={value}");
    }
    builder
}

fn run_mutators(options: &Options) {
    let share = Share { mutators: options.mutators.into(), rounds: options.rounds as usize };
    let all_attached = &Barrier::new(share.mutators);
    std::thread::scope(|scope| {
        for index in 0..options.mutators {
            let run = move || {
                let mut thread = thread::Thread::attach();
                all_attached.wait();
                thread.call("main", |thread| options.workload.run(thread, share, index.into()));
            };
            let builder = std::thread::Builder::new().name(format!("mutator {index}"));
            builder.spawn_scoped(scope, run).expect("a new thread");
        }
    });
}
