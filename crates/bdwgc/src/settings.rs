//! The environment variables.

use gc_tracer::host::preload::path_variable;
use std::ffi::OsString;
use std::sync::LazyLock;

pub(crate) const LOG: &str = "GC_TRACER_LOG";
pub(crate) const LIVE: &str = "GC_TRACER_LIVE";
pub(crate) const METRICS: &str = "GC_TRACER_METRICS";
pub(crate) const SLOW_PAUSES: &str = "GC_TRACER_SLOW_PAUSES";

/// The variables that were set when the program was loaded, with their paths made absolute.
pub(crate) static SETTINGS: LazyLock<Vec<(&str, OsString)>> = LazyLock::new(|| {
    let names = [LOG, LIVE, METRICS, SLOW_PAUSES].into_iter();
    names.filter_map(|name| Some((name, path_variable(name)?))).collect()
});

pub(crate) fn get(name: &str) -> Option<&'static OsString> {
    SETTINGS.iter().find(|(set, _)| *set == name).map(|(_, path)| path)
}
