//! The estimates and the advice against real collectors. It needs Node.js 26 and `npm`, and for
//! the findings also libgc and Guile.
//!
//! ```text
//! cargo bench --features cli --bench comparisons [-- v8 causes findings forecasts arena heap report]
//! ```

mod causes;
mod findings;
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
        ("findings", findings::compare),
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
