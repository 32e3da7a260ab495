//! One way to weigh a heap's stacks, such as by what is in use or by what has grown.

use super::Options;
use super::heap::Heap;
use super::holders::{self, Holder, Weighted};
use super::stacks::Stacks;
use crate::output::printable;
use crate::units::show;
use gc_tracer::profile::reading::SAMPLE_TYPES;
use std::ops::Range;

/// A program's code, stacks and allocator can take this much, so a smaller gap says nothing.
const NOTABLE_GAP_BYTES: f64 = (32 << 20) as f64;
/// A total of fewer samples than this is off by over 20%.
const FEW_SAMPLES: i128 = 25;

/// These have pprof's names, and the order of [`SAMPLE_TYPES`].
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub(super) enum SampleType {
    /// All objects that were ever allocated
    AllocObjects,
    /// All bytes that were ever allocated
    AllocSpace,
    /// Objects that are still in use
    InuseObjects,
    /// Bytes that are still in use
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

    pub(super) fn is_bytes(self) -> bool {
        matches!(self, Self::InuseSpace | Self::AllocSpace)
    }

    pub(super) fn show(self, value: i128) -> String {
        if self.is_bytes() { show::size(value as f64) } else { value.to_string() }
    }

    /// A value for a sentence.
    fn describe(self, value: i128) -> String {
        let words = ["objects allocated", "allocated", "objects in use", "in use"];
        format!("{} {}", self.show(value), words[self.column()])
    }
}

pub(super) struct View {
    /// What a tab or a column calls it.
    pub label: &'static str,
    /// Says what is shown, and is ready to print.
    pub headline: String,
    /// Sentences on how far to trust it, likewise.
    pub cautions: Vec<String>,
    /// The heap's samples that it is made of.
    pub samples: Range<usize>,
    /// Those that have a value and are in focus.
    pub weighted: Vec<Weighted>,
    /// What the heap has in focus, without its base.
    pub total: i128,
    /// What the base has in focus. If there is one, the holders' figures are changes.
    pub base_total: Option<i128>,
    pub holders: Vec<Holder>,
    sample_type: SampleType,
}

impl View {
    /// The first is the one that the options ask for.
    pub(super) fn all(heap: &Heap, stacks: &Stacks, options: &Options) -> Vec<Self> {
        let end = heap.profile.samples.len();
        let own = |end| Self::of_own(heap, stacks, options, 0..end);
        match &heap.base {
            None => vec![own(end)],
            Some(base) => {
                let own = own(base.first_sample);
                let growth = Self::of_growth(heap, stacks, options, &base.name, own.total);
                if base.is_asked_for { vec![growth] } else { vec![own, growth] }
            }
        }
    }

    fn new(heap: &Heap, stacks: &Stacks, sample_type: SampleType, samples: Range<usize>) -> Self {
        let value = |place: usize| heap.profile.samples[place].values[sample_type.column()].into();
        let in_focus = samples.clone().filter(|&place| stacks.is_in_focus(place));
        let weighted: Vec<Weighted> =
            in_focus.map(|place| (place, value(place))).filter(|&(_, value)| value != 0).collect();
        Self {
            label: "",
            headline: String::new(),
            cautions: Vec::new(),
            samples,
            total: weighted.iter().map(|(_, value)| value).sum(),
            base_total: None,
            holders: holders::all(stacks, &weighted),
            weighted,
            sample_type,
        }
    }

    fn of_own(heap: &Heap, stacks: &Stacks, options: &Options, samples: Range<usize>) -> Self {
        let sample_type = options.sample;
        let values = heap.profile.samples[samples.clone()].iter();
        let whole: i128 = values.map(|one| i128::from(one.values[sample_type.column()])).sum();
        let mut view = Self::new(heap, stacks, sample_type, samples);
        let is_in_use = matches!(sample_type, SampleType::InuseSpace | SampleType::InuseObjects);
        view.label = if is_in_use { "in use" } else { "allocated" };
        let resident = heap.resident_bytes.filter(|_| sample_type == SampleType::InuseSpace);
        let explained = resident.map(|resident| view.compare_with_resident(whole, resident));
        view.headline =
            format!("{}{}.", sample_type.describe(whole), explained.unwrap_or_default());
        if let Some(focus) = &options.focus {
            let (part, focus) = (sample_type.show(view.total), printable(focus));
            view.headline +=
                &format!(" Shown here: the {part} under functions that match {focus}.");
        }
        let period = i128::from(heap.profile.header.period);
        if sample_type.is_bytes() && period > 1024 && view.total < FEW_SAMPLES * period {
            let period = show::size(period as f64);
            view.cautions
                .push(format!("With one sample in {period}, figures this small are rough."));
        }
        view
    }

    /// Returns the end of the headline, and adds a caution if much is left unexplained.
    fn compare_with_resident(&mut self, in_use: i128, resident: u64) -> String {
        let (in_use, resident) = (in_use as f64, resident.max(1) as f64);
        let (size, gap) = (show::size(resident), resident - in_use);
        if gap < 0.0 {
            return format!(", which is more than the process's {size} of resident memory");
        }
        if gap > in_use.max(NOTABLE_GAP_BYTES) {
            self.cautions.push(format!(
                "The other {} is not in this profile, so the functions below may not be the cause. \
                 It can be another allocator's (a C library's malloc, or mmap), older than the \
                 sampling, or freed and kept by the allocator.",
                show::size(gap)
            ));
        }
        let share = show::share(in_use / resident);
        format!(", which explains {share} of the process's {size} of resident memory")
    }

    fn of_growth(heap: &Heap, stacks: &Stacks, options: &Options, base: &str, total: i128) -> Self {
        let view = Self::new(heap, stacks, options.sample, 0..heap.profile.samples.len());
        let (change, direction) = (view.total, if view.total < 0 { "less" } else { "more" });
        let focus =
            options.focus.as_ref().map(|focus| format!(" under functions that match {focus}"));
        let headline = format!(
            "{}{}, which is {} {direction} than in {base}.",
            options.sample.describe(total),
            focus.unwrap_or_default(),
            options.sample.show(change.abs())
        );
        let (headline, base_total) = (printable(&headline).into_owned(), Some(total - change));
        Self { label: "growth", headline, total, base_total, ..view }
    }

    /// One of its values, with a sign if it is a change.
    pub(super) fn show(&self, value: i128) -> String {
        let sign = if self.base_total.is_some() && value > 0 { "+" } else { "" };
        format!("{sign}{}", self.sample_type.show(value))
    }

    /// A value's share of the total.
    pub(super) fn share(&self, value: i128) -> String {
        show::optional((self.total != 0).then(|| value as f64 / self.total as f64), show::share)
    }

    /// The functions that allocated, largest first.
    pub(super) fn allocators(&self) -> &[Holder] {
        &self.holders[..self.holders.partition_point(|holder| holder.flat != 0)]
    }
}
