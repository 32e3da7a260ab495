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
    instrumenting = "instrumenting.md",
    causes = "causes.md",
    loom = "loom.md",
    #[cfg(any(not(doctest), all(feature = "profile", feature = "prometheus", feature = "timeline")))]
    production = "production.md",
    #[cfg(any(not(doctest), all(feature = "monitor", feature = "profile")))]
    profiling = "profiling.md",
    run = "run.md",
    reading_profiles = "reading-profiles.md",
    c = "c.md",
    libgc = "libgc.md",
    promises = "promises.md",
    report = "report.md",
    estimators = "estimators.md",
    log_format = "log-format.md",
    memory_model = "memory-model.md",
    performance = "performance.md",
    accuracy = "accuracy.md",
    code_map = "code-map.md",
}
