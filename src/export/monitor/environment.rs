//! A monitor's settings from environment variables.

use super::MonitorBuilder;
use super::log_file::LogFile;
use crate::host::environment::expand;
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
#[cfg(any(feature = "profile", feature = "timeline"))]
use {super::files, std::time::Duration};

/// Applies a variable's path, after checking it so that an error can name the variable.
type Setting = fn(MonitorBuilder, PathBuf) -> io::Result<MonitorBuilder>;

pub(super) const LIVE: &str = "GC_TRACER_LIVE";
const VARIABLES: [(&str, Setting); 5] = [
    ("GC_TRACER_LOG", log),
    ("GC_TRACER_METRICS", metrics),
    ("GC_TRACER_SLOW_PAUSES", slow_pauses),
    ("GC_TRACER_PROFILES", profiles),
    (LIVE, live),
];

impl MonitorBuilder {
    /// A builder with what the environment asks for. Nothing else in the crate reads these variables.
    ///
    /// | variable | sets | feature |
    /// |---|---|---|
    /// | `GC_TRACER_LOG` | [`log_file`](Self::log_file) | |
    /// | `GC_TRACER_METRICS` | `metrics_file` | `prometheus` |
    /// | `GC_TRACER_SLOW_PAUSES` | the folder of `save_slow_pauses`: those over 50 ms, at most every ten minutes | `timeline` |
    /// | `GC_TRACER_PROFILES` | the folder of `save_profiles`, with a period of ten minutes. It switches sampling on | `profile` |
    /// | `GC_TRACER_LIVE` | a folder for live files: the global allocator's from now on, and each guest profiler's once it is watched. It switches sampling on | `profile` |
    ///
    /// In a path, `%p` is the process id and `%%` is a percent sign. An empty variable is unset.
    ///
    /// # Errors
    /// If a path cannot be written or has any other `%`, or a variable needs a feature that is off.
    /// The error names the variable.
    pub fn from_env() -> io::Result<Self> {
        VARIABLES.into_iter().try_fold(Self::new(), |builder, (name, _)| {
            builder.with_variable(name, &std::env::var_os(name).unwrap_or_default())
        })
    }

    /// Does for one variable what [`from_env`](Self::from_env) does, for a preloaded library. That
    /// has read the environment earlier, when the host could not be changing it.
    #[doc(hidden)]
    pub fn with_variable(self, name: &str, value: &OsStr) -> io::Result<Self> {
        let setting = VARIABLES.into_iter().find(|&(known, _)| known == name && !value.is_empty());
        let Some((_, set)) = setting else { return Ok(self) };
        let result = expand(value).and_then(|path| set(self, path));
        result.map_err(|error| naming(name, &error))
    }
}

pub(super) fn naming(variable: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{variable}: {error}"))
}

fn log(mut builder: MonitorBuilder, path: PathBuf) -> io::Result<MonitorBuilder> {
    builder.checked_log = Some(LogFile::create(&path)?);
    Ok(builder)
}

#[cfg(feature = "prometheus")]
fn metrics(builder: MonitorBuilder, path: PathBuf) -> io::Result<MonitorBuilder> {
    super::metrics_file::MetricsFile::new(&path).map(|_| builder.metrics_file(path))
}

#[cfg(feature = "timeline")]
fn slow_pauses(builder: MonitorBuilder, folder: PathBuf) -> io::Result<MonitorBuilder> {
    let (threshold, cooldown) = (Duration::from_millis(50), Duration::from_secs(600));
    Ok(builder.save_slow_pauses(files::writable_folder(&folder)?, threshold, cooldown))
}

#[cfg(feature = "profile")]
fn profiles(builder: MonitorBuilder, folder: PathBuf) -> io::Result<MonitorBuilder> {
    Ok(builder.save_profiles(files::writable_folder(&folder)?, Duration::from_secs(600)))
}

#[cfg(feature = "profile")]
fn live(mut builder: MonitorBuilder, folder: PathBuf) -> io::Result<MonitorBuilder> {
    builder.live_files = Some(super::profiles::live::LiveFiles::start(&folder)?);
    Ok(builder)
}

/// Stands in for each setting whose feature is off.
macro_rules! refuse_without {
    ($($feature:literal => $setting:ident),*) => {$(
        #[cfg(not(feature = $feature))]
        fn $setting(_: MonitorBuilder, _: PathBuf) -> io::Result<MonitorBuilder> {
            let message = concat!("this program was built without gc-tracer's feature `", $feature, "`");
            Err(io::Error::new(io::ErrorKind::Unsupported, message))
        }
    )*};
}

refuse_without!("prometheus" => metrics, "timeline" => slow_pauses, "profile" => profiles, "profile" => live);
