//! One heap's profile, with what is known about its process.

use super::options::SampleType;
use crate::dates::Date;
use crate::output::warn;
use anyhow::{Context, Result, bail};
use foldhash::HashMap;
use gc_tracer::profile::live::Weight;
use gc_tracer::profile::reading::{Location, Profile, SAMPLE_TYPES, Sample};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

#[derive(Default)]
pub(super) struct Heap {
    /// What messages call its file.
    pub name: String,
    pub profile: Profile,
    pub moment: Moment,
    pub history: Option<History>,
    /// Sentences on where it comes from and on what it lacks.
    pub notes: Vec<String>,
    /// A line for each other heap that could have been shown.
    pub others: Vec<String>,
    pub base: Option<Base>,
}

/// A time in a heap's life. For a saved profile, only its resident memory is known.
#[derive(Default)]
pub(super) struct Moment {
    /// Such as "at the peak".
    pub label: Option<&'static str>,
    /// What follows that in a sentence.
    pub time: String,
    /// The objects and bytes that each stack had in use, without those that `--from` leaves out.
    pub in_use: Vec<[i64; 2]>,
    /// Their sums, with those too.
    pub all_in_use: Option<[i64; 2]>,
    /// The process's resident memory. For the peak, it is the most that the process ever had.
    pub resident_bytes: Option<u64>,
    pub is_peak: bool,
}

/// What only a live file tells.
pub(super) struct History {
    /// A sentence on the process, and on whether it is alive.
    pub process: String,
    /// The peak if the end is shown, and the other way round.
    pub other: Moment,
    /// The samples that are still in use: each one's stack, the heap's age at its birth, and its weight.
    pub held: Vec<(usize, Duration, Weight)>,
    /// The heap's age now, or at its last sample if it has ended.
    pub age: Duration,
    /// The age from which samples count, if some are left out.
    pub from: Option<Duration>,
}

/// An earlier profile. Its parts follow the heap's own in [`Heap::profile`], with negated values.
pub(super) struct Base {
    pub name: String,
    pub first_sample: usize,
    pub first_location: usize,
    /// Whether `--base` named it. Otherwise it is the oldest in a folder.
    pub is_asked_for: bool,
}

impl Heap {
    /// Gives it the names that `binaries` have, and starts its stacks where the program allocated.
    pub(super) fn prepare(&mut self, binaries: &[PathBuf], sample: SampleType) -> Result<()> {
        let Self { name, profile, .. } = self;
        if !profile.has_values[sample.column()] {
            let types = SAMPLE_TYPES.iter().zip(profile.has_values).filter(|(_, has)| *has);
            let types: Vec<_> = types.map(|((name, _), _)| *name).collect();
            bail!("{name} has no {}, but {}: see --sample", sample.name(), types.join(", "));
        }
        for binary in binaries {
            let named = profile.name_from(binary);
            named.with_context(|| format!("--binary cannot give {name} its names"))?;
        }
        profile.trim_plumbing();
        if let Some(file) = file_without_names(profile, sample) {
            warn(format_args!(
                "{name} lacks names: give --binary the unstripped build of {file}, or its debug file"
            ));
        }
        Ok(())
    }

    pub(super) fn subtract(&mut self, base: Self, is_asked_for: bool) {
        let (Self { name, profile: earlier, .. }, profile) = (base, &mut self.profile);
        let (first_sample, first_location) = (profile.samples.len(), profile.locations.len());
        let first_module = profile.modules.len();
        profile.modules.extend(earlier.modules);
        profile.locations.extend(earlier.locations.into_iter().map(|location| Location {
            module: location.module.map(|place| first_module + place),
            ..location
        }));
        profile.samples.extend(earlier.samples.into_iter().map(|Sample { stack, values }| {
            Sample {
                stack: stack.into_iter().map(|place| first_location + place).collect(),
                values: values.map(i64::saturating_neg),
            }
        }));
        if profile.drop_frames.is_empty() {
            (profile.drop_frames, profile.keep_frames) = (earlier.drop_frames, earlier.keep_frames);
        }
        self.base = Some(Base { name, first_sample, first_location, is_asked_for });
    }

    /// Takes each sample's place.
    pub(super) fn keep_samples(&mut self, is_kept: impl Fn(usize) -> bool) {
        let mut places = 0..;
        self.profile.samples.retain(|_| places.next().is_some_and(&is_kept));
    }
}

/// If most was allocated from code that has no names, the file that has most of that code.
fn file_without_names(profile: &Profile, sample: SampleType) -> Option<&str> {
    let (mut total, mut nameless) = (0, HashMap::<_, i128>::default());
    for Sample { stack, values } in &profile.samples {
        let value = i128::from(values[sample.column()]);
        total += value;
        if let Some(start) = stack.first().map(|&place| &profile.locations[place])
            && start.frames.is_empty()
        {
            *nameless.entry(start.module).or_default() += value;
        }
    }
    let lacks_names = 2 * nameless.values().sum::<i128>() > total;
    let (module, _) = nameless.into_iter().max_by_key(|&(module, value)| (value, module))?;
    let file = module.and_then(|place| file_name(&profile.modules[place].path));
    lacks_names.then_some(file.unwrap_or("the program"))
}

/// The last part of a path from any system.
pub(super) fn file_name(path: &str) -> Option<&str> {
    path.rsplit(['/', '\\']).next().filter(|name| !name.is_empty())
}

pub(super) fn date(time: SystemTime) -> Option<String> {
    Date::of(time).map(|date| format!("{}{}", date.time.strftime("%F %T"), date.zone()))
}
