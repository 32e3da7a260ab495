//! The program that is measured. `--cfg allocator="…"` chooses its global allocator.
//!
//! The arguments are the sampling interval in bytes, a task, and the task's number.
//! `GC_TRACER_LIVE` names a folder for a live file.

mod cache;
mod heap;
mod live;
mod parts;

use profilers as programs;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [interval, task, number] = &arguments[..] else { panic!("expected three arguments") };
    let (interval, number) = (interval.parse().unwrap(), number.parse().unwrap());
    heap::start_sampling(interval);
    match task.as_str() {
        "serde_json" => programs::serde_json(number),
        "syn" => programs::syn(number),
        "axum" => programs::axum(number),
        "sample" => parts::sample(number),
        // At an eighth of their size, all but one in 3,000 of the other blocks are samples.
        "small-block-with-samples" => parts::small_block(number, number as u64 / 8, interval),
        "small-block" => parts::small_block(number, u64::MAX, interval),
        _ if let Some(allocator) = task.strip_prefix("cache-") => {
            cache::run(allocator, number, interval)
        }
        "long-run" => live::long_run(number),
        "many-stacks" => live::many_stacks(number),
        "spike" => live::spike(number),
        "level" => live::level(number),
        "write" => parts::write(number),
        _ => panic!("no task is called {task}"),
    }
}
