//! A live file as a [`Heap`]: what is in use at its end, and what was at its peak.

use super::heap::{Heap, History, Moment, date, file_name};
use super::options::{SampleType, Selection};
use super::process::Process;
use crate::dates::Date;
use crate::units::{show, to_ms};
use anyhow::{Result, ensure};
use gc_tracer::profile::live::{Ending, LiveFile, LiveSample, Source, Summary, Weight};
use gc_tracer::profile::reading::RESIDENT;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

/// A live file that has been read, and has no names yet.
pub(super) struct Candidate {
    pub name: String,
    /// `None` if it came through a pipe.
    pub path: Option<PathBuf>,
    pub file: LiveFile,
    /// Whether we saw a signal end its process. The file cannot tell that from `_exit`.
    pub had_signal: bool,
}

impl Candidate {
    /// What it has in use, or had at its peak.
    pub(super) fn bytes(&self, at_peak: bool) -> f64 {
        self.weight(at_peak).bytes
    }

    fn weight(&self, at_peak: bool) -> Weight {
        let mut sum = Weight::default();
        self.samples(at_peak).for_each(|sample| sum += sample.weight);
        sum
    }

    fn samples(&self, at_peak: bool) -> impl Iterator<Item = &LiveSample> {
        self.file.samples.iter().filter(move |one| if at_peak { one.at_peak } else { one.in_use })
    }

    /// Its line in a list of heaps.
    pub(super) fn describe(&self) -> String {
        let [in_use, peak] = [false, true].map(|at_peak| show::size(self.bytes(at_peak)));
        let (program, state) = (self.program(), self.state());
        let started = date(self.file.summary.started_at).unwrap_or_default();
        format!(
            "{}: {program}, started at {started}, {state}: {in_use} in use, {peak} at its peak",
            self.name
        )
    }

    pub(super) fn was_killed(&self) -> bool {
        !self.file.summary.is_alive && self.file.summary.ending == Ending::None
    }

    /// Takes how its process ended, from the parent that waited for it.
    pub(super) fn note_end(&mut self, status: ExitStatus) {
        self.had_signal = status.code().is_none();
        if self.was_killed() && !self.had_signal {
            self.file.summary.ending = Ending::Exited;
        }
    }

    fn state(&self) -> &'static str {
        match self.file.summary.ending {
            _ if self.file.summary.is_alive => "is running",
            Ending::Exited => "has exited",
            Ending::Dropped => "has dropped this profiler",
            Ending::Replaced => "has gone on to run another program",
            Ending::None if self.had_signal => "was killed",
            Ending::None => "was killed, or ended in some other way that we could not see",
        }
    }

    fn program(&self) -> &str {
        file_name(&self.file.program).unwrap_or("a program")
    }

    fn age_at(&self, time: SystemTime) -> Duration {
        time.duration_since(self.file.summary.started_at).unwrap_or_default()
    }

    /// `process` is the one that keeps it, if that is known already.
    pub(super) fn into_heap(
        self,
        process: Option<Process>,
        selection: Selection,
        sample_type: SampleType,
    ) -> Result<Heap> {
        ensure!(
            sample_type.is_in_use() || !selection.is_made(),
            "--peak and --from choose among what is in use, so they cannot count {}",
            sample_type.name()
        );
        let Summary { is_alive, process_id, started_at, .. } = self.file.summary;
        let path = self.path.as_ref().filter(|_| is_alive);
        let process = process.or_else(|| Process::keeping(path?, process_id));
        let from = selection.from.and_then(|from| from.age(Date::of(started_at)));
        let last_sample = self.file.samples.iter().map(|sample| sample.time).max();
        let end = if is_alive { SystemTime::now() } else { last_sample.unwrap_or(started_at) };
        let [mut shown, mut other] = self.moments(process.as_ref(), from.unwrap_or_default());
        if selection.peak {
            (shown, other) = (other, shown);
        }
        let held = self.samples(false).map(|one| (one.stack, self.age_at(one.time), one.weight));
        let history = History {
            process: self.describe_process(process.as_ref()),
            other,
            held: held.filter(|&(_, age, _)| Some(age) >= from).collect(),
            age: self.age_at(end),
            from,
        };
        let remarks = self.remarks();

        let Self { name, file: LiveFile { mut profile, peak_time, summary, .. }, .. } = self;
        for module in &mut profile.modules {
            let own_path = || vec![PathBuf::from(&module.path)];
            module.files = process.as_ref().map_or_else(own_path, |one| one.files_of(module));
        }
        profile.find_names(&process.map_or_else(|| Path::new("/").into(), |one| one.root()));
        // The profile becomes what is shown, and says all that we know, since `--save` writes it.
        for (sample, in_use) in profile.samples.iter_mut().zip(&shown.in_use) {
            sample.values[SampleType::InuseObjects.column()..].copy_from_slice(in_use);
        }
        profile.has_values[..SampleType::InuseObjects.column()].fill(!selection.is_made());
        let time = peak_time.filter(|_| selection.peak).unwrap_or(end);
        let header = &mut profile.header;
        header.time_nanos = time.duration_since(SystemTime::UNIX_EPOCH)?.as_nanos() as u64;
        header.comments.extend(remarks);
        let notes = header.comments.iter().map(|text| format!("{}.", text.trim_end_matches('.')));
        let notes = notes.collect();
        header.comments.extend(shown.resident_bytes.map(|bytes| format!("{bytes}{RESIDENT}")));
        if let Source::Guest(tracer) = summary.source {
            header.comments.push(format!("tracer {tracer}"));
        }
        Ok(Heap { name, profile, moment: shown, notes, history: Some(history), ..Heap::default() })
    }

    /// The end and the peak, with the samples from the age `from` on.
    fn moments(&self, process: Option<&Process>, from: Duration) -> [Moment; 2] {
        let LiveFile { summary, peak_time, profile, .. } = &self.file;
        let [resident, most_resident] = process.map(Process::resident_bytes).unwrap_or_default();
        let rounded = |weight: Weight| [weight.objects, weight.bytes].map(|one| one.round() as i64);
        let moment = |at_peak, label: &'static str, resident_bytes| {
            let mut in_use = vec![Weight::default(); profile.samples.len()];
            let counted = self.samples(at_peak).filter(|one| self.age_at(one.time) >= from);
            counted.for_each(|sample| in_use[sample.stack] += sample.weight);
            let time = peak_time.filter(|_| at_peak).map(|time| {
                let age = show::rough_time(to_ms(self.age_at(time)));
                format!(" ({age} after the start, at {})", date(time).unwrap_or_default())
            });
            Moment {
                label: Some(label),
                time: time.unwrap_or_default(),
                in_use: in_use.into_iter().map(rounded).collect(),
                all_in_use: Some(rounded(self.weight(at_peak))),
                resident_bytes,
                is_peak: at_peak,
            }
        };
        [
            moment(false, if summary.is_alive { "now" } else { "at the end" }, resident),
            moment(true, "at the peak", most_resident.or(summary.most_resident_bytes)),
        ]
    }

    fn describe_process(&self, process: Option<&Process>) -> String {
        let Summary { process_id, source, .. } = self.file.summary;
        let id = match process.map(|process| process.id) {
            Some(outside) if outside != process_id => {
                format!("{outside}, {process_id} in its container")
            }
            _ => process_id.to_string(),
        };
        let heap = match source {
            Source::Allocator => "its Rust allocator".to_owned(),
            Source::Guest(tracer) => format!("its tracer {tracer}"),
            Source::Malloc => "its malloc".to_owned(),
            Source::Libgc => "its libgc".to_owned(),
        };
        format!("{} (pid {id}) {}. This is the heap of {heap}.", self.program(), self.state())
    }

    /// Sentences on what it lacks.
    fn remarks(&self) -> Vec<String> {
        let LiveFile { summary, gaps, profile, .. } = &self.file;
        let gaps = gaps.iter().map(|gap| format!("This answer is partial. {gap}"));
        let column = SampleType::AllocSpace.column();
        let seen: f64 = profile.samples.iter().map(|sample| sample.values[column] as f64).sum();
        // Below this, the sampling error alone could explain a gap.
        let least_bytes = profile.header.period.saturating_mul(100);
        let all = summary.allocated_in_all_bytes.filter(|&all| all > least_bytes);
        let coverage = all.map(|all| all as f64).map(|all| {
            let (share, all) = (show::share((seen / all).min(1.0)), show::size(all));
            format!("The samples cover about {share} of the {all} that this heap has allocated.")
        });
        gaps.chain(coverage).collect()
    }
}
