//! The program that is measured. `--cfg allocator="…"` chooses its global allocator.
//!
//! The arguments are the sampling interval in bytes, a task, and the task's number.

mod heap;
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
        "small-block" => parts::small_block(number, interval),
        "write" => parts::write(number),
        _ => panic!("no task is called {task}"),
    }
}
