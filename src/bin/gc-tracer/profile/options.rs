//! The options of `gc-tracer profile`.

use crate::period::Bound;
use crate::units::show;
use gc_tracer::profile::reading::SAMPLE_TYPES;
use std::path::PathBuf;

#[derive(Default, clap::Args)]
pub(crate) struct Options {
    /// A heap profile in pprof's format or a live file, a folder of either, or - for standard input
    #[arg(required_unless_present = "pid")]
    pub(super) profile: Option<PathBuf>,
    /// Read the live file of this running process
    #[arg(long, conflicts_with = "profile")]
    pub(super) pid: Option<u32>,
    #[command(flatten)]
    pub(super) selection: Selection,
    /// Show what has changed since this earlier profile
    #[arg(long, value_name = "PROFILE")]
    pub(super) base: Option<PathBuf>,
    /// Count only the stacks that pass through a function whose name has this text, or matches
    /// this regular expression
    #[arg(long, value_name = "PATTERN")]
    pub(super) focus: Option<String>,
    /// Take missing names from this unstripped program or library, or its debug file. It can be
    /// repeated
    #[arg(long, value_name = "FILE")]
    pub(super) binary: Vec<PathBuf>,
    /// What to count
    #[arg(long, value_enum, default_value = "inuse_space")]
    pub(super) sample: SampleType,
    /// How many functions to print
    #[arg(long, value_name = "COUNT", default_value = "8", conflicts_with = "json")]
    pub(super) top: usize,
    /// Also write a self-contained page with a flame graph
    #[arg(long, value_name = "FILE")]
    pub(super) html: Option<PathBuf>,
    /// Also write what is shown as gzipped pprof, with its names
    #[arg(long, value_name = "FILE")]
    pub(super) save: Option<PathBuf>,
    /// Print every function's figures as JSON
    #[arg(long)]
    pub(super) json: bool,
}

/// Which samples to show.
#[derive(Clone, Copy, Default, clap::Args)]
pub(super) struct Selection {
    /// From a live file, show what was in use when the heap was largest
    #[arg(long)]
    pub peak: bool,
    /// From a live file, count only what was allocated since this: a time in the heap's life, such
    /// as 90s or 1h30m, or a date, such as 2027-01-04T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = Bound::parse)]
    pub from: Option<Bound>,
}

impl Selection {
    pub(super) fn is_made(self) -> bool {
        self.peak || self.from.is_some()
    }
}

/// These have pprof's names, and the order of [`SAMPLE_TYPES`].
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub(super) enum SampleType {
    /// All objects that were ever allocated
    AllocObjects,
    /// All bytes that were ever allocated
    AllocSpace,
    /// Objects that are still in use
    InuseObjects,
    /// Bytes that are still in use
    #[default]
    InuseSpace,
}

impl SampleType {
    /// Its place among a sample's values.
    pub(super) fn column(self) -> usize {
        self as usize
    }

    pub(super) fn name(self) -> &'static str {
        SAMPLE_TYPES[self.column()].0
    }

    pub(super) fn is_in_use(self) -> bool {
        matches!(self, Self::InuseSpace | Self::InuseObjects)
    }

    pub(super) fn is_bytes(self) -> bool {
        matches!(self, Self::InuseSpace | Self::AllocSpace)
    }

    pub(super) fn show(self, value: i128) -> String {
        if self.is_bytes() { show::size(value as f64) } else { value.to_string() }
    }

    /// Takes a count of objects and their bytes.
    pub(super) fn among(self, [objects, bytes]: [i64; 2]) -> i64 {
        if self.is_bytes() { bytes } else { objects }
    }

    /// A value for a sentence.
    pub(super) fn describe(self, value: i128) -> String {
        let words = ["objects allocated", "allocated", "objects in use", "in use"];
        format!("{} {}", self.show(value), words[self.column()])
    }
}
