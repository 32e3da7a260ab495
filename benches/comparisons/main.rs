//! The estimates and the advice against real collectors. It needs `node` and `npm`.
//!
//! ```text
//! cargo bench --features cli --bench comparisons [-- v8 causes forecasts arena heap report]
//! ```

mod causes;
mod forecasts;
mod heap;
mod hindsight;
mod logs;
#[path = "../programs/mod.rs"]
mod programs;
#[cfg(target_os = "linux")]
mod reading;
mod v8;

use programs::{cargo, is_wanted, stdout_of};

fn main() {
    let arena = || {
        print!(
            "{}",
            stdout_of(cargo().args("run --quiet --release --example arena_pacing".split(' ')))
        )
    };
    let sections: &[(_, fn())] = &[
        ("v8", v8::compare),
        ("causes", causes::compare),
        ("forecasts", forecasts::compare),
        ("arena", arena),
        ("heap", heap::compare),
        #[cfg(target_os = "linux")]
        ("report", reading::compare),
    ];
    for (name, compare) in sections.iter().filter(|(name, _)| is_wanted(name)) {
        println!("\n## {name}\n");
        compare();
    }
}
