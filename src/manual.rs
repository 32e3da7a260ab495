//! The manual. Its code is tested.
#![allow(
    rustdoc::redundant_explicit_links,
    reason = "the pages' links must also work as plain Markdown"
)]

macro_rules! pages {
    ($($(#[$only:meta])? $name:ident = $file:literal,)*) => {$(
        $(#[$only])?
        #[doc = concat!(include_str!("manual_links.md"), include_str!(concat!("../docs/", $file)))]
        pub mod $name {}
    )*};
}

pages! {
    // The tasks.
    instrumenting = "instrumenting.md",
    c = "c.md",
    slow_pauses = "slow-pauses.md",
    #[cfg(any(not(doctest), feature = "profile"))]
    leaks = "leaks.md",
    #[cfg(any(not(doctest), all(feature = "profile", feature = "prometheus", feature = "timeline")))]
    production = "production.md",
    loom = "loom.md",

    // The reference.
    report = "report.md",
    reading_profiles = "reading-profiles.md",
    run = "run.md",
    monitor = "monitor.md",
    profiling = "profiling.md",
    libgc = "libgc.md",
    estimators = "estimators.md",
    causes = "causes.md",
    log_format = "log-format.md",
    promises = "promises.md",
    memory_model = "memory-model.md",
    performance = "performance.md",
    accuracy = "accuracy.md",
    code_map = "code-map.md",
}
