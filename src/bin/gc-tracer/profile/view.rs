//! One way to weigh a heap's stacks, such as by what is in use or by what has grown.

use super::heap::{Heap, History, Moment};
use super::holders::{self, Holder, Weighted};
use super::options::{Options, SampleType};
use super::stacks::Stacks;
use crate::output::printable;
use crate::units::{show, to_ms};
use std::ops::Range;

/// A program's code, stacks and allocator can take this much, so a smaller gap says nothing.
const NOTABLE_GAP_BYTES: f64 = (32 << 20) as f64;
/// A total of fewer samples than this is off by over 20%.
const FEW_SAMPLES: i128 = 25;

#[derive(Default)]
pub(super) struct View {
    /// What a tab or a column calls it.
    pub label: &'static str,
    /// Says what is shown, and is ready to print.
    pub headline: String,
    /// The same for a moment whose holders are not listed.
    pub mention: String,
    /// Says so if much of the resident memory is not in the profile.
    pub unexplained: Option<String>,
    /// Says so if it rests on few samples, or `--from` leaves it none.
    pub caveat: Option<String>,
    /// Whether it is of a live file's peak.
    pub is_peak: bool,
    /// The heap's samples that it is made of.
    pub samples: Range<usize>,
    /// Those that have a value and are in focus.
    pub weighted: Vec<Weighted>,
    /// What the heap has in focus, without its base.
    pub total: i128,
    /// What the base has in focus. If there is one, the holders' figures are changes.
    pub base_total: Option<i128>,
    pub holders: Vec<Holder>,
    pub sample_type: SampleType,
}

impl View {
    /// The first is the one that the options ask for.
    pub(super) fn all(heap: &Heap, stacks: &Stacks, options: &Options) -> Vec<Self> {
        let column = options.sample.column();
        let values: Vec<_> = heap.profile.samples.iter().map(|one| one.values[column]).collect();
        let own_count = heap.base.as_ref().map_or(values.len(), |base| base.first_sample);
        let own = Self::at(&heap.moment, &values[..own_count], heap, stacks, options);
        match (&heap.base, &heap.history) {
            (Some(base), _) => {
                let changes = Self::new(stacks, options.sample, &values);
                let growth = changes.into_growth(options, &base.name, own.total);
                if base.is_asked_for { vec![growth] } else { vec![own, growth] }
            }
            (None, Some(History { other, .. })) if options.sample.is_in_use() => {
                let values: Vec<_> =
                    other.in_use.iter().map(|&both| options.sample.among(both)).collect();
                vec![own, Self::at(other, &values, heap, stacks, options)]
            }
            _ => vec![own],
        }
    }

    /// Takes the values of the heap's first samples.
    fn new(stacks: &Stacks, sample_type: SampleType, values: &[i64]) -> Self {
        let weighted = values.iter().map(|&value| i128::from(value)).enumerate();
        let weighted: Vec<Weighted> =
            weighted.filter(|&(place, value)| value != 0 && stacks.is_in_focus(place)).collect();
        Self {
            samples: 0..values.len(),
            total: weighted.iter().map(|(_, value)| value).sum(),
            holders: holders::all(stacks, &weighted),
            weighted,
            sample_type,
            ..Self::default()
        }
    }

    fn at(
        moment: &Moment,
        values: &[i64],
        heap: &Heap,
        stacks: &Stacks,
        options: &Options,
    ) -> Self {
        let sample_type = options.sample;
        let mut view = Self { is_peak: moment.is_peak, ..Self::new(stacks, sample_type, values) };
        let from = heap.history.as_ref().and_then(|history| history.from);
        let whole = match moment.all_in_use.filter(|_| from.is_some()) {
            Some(all) => sample_type.among(all).into(),
            None => values.iter().map(|&value| i128::from(value)).sum(),
        };
        view.headline = sample_type.describe(whole);
        view.label = if sample_type.is_in_use() { "in use" } else { "allocated" };
        if let Some(label) = moment.label.filter(|_| sample_type.is_in_use()) {
            view.label = label;
            view.headline += &format!(" {label}{}", moment.time);
        }
        if let (SampleType::InuseSpace, Some(resident)) = (sample_type, moment.resident_bytes) {
            view.compare_with_resident(whole as f64, resident.max(1) as f64);
        }
        view.headline.push('.');
        let since = from.map(|age| format!(" allocated after {}", show::rough_time(to_ms(age))));
        let limits = since.unwrap_or_default() + &describe_focus(options);
        view.mention = view.headline.clone();
        if !limits.is_empty() {
            let part = sample_type.show(view.total) + &limits;
            view.headline += &format!(" Shown here: the {part}.");
            view.mention += &format!(" That includes {part}.");
        }
        view.caveat = view.caveat(heap);
        view
    }

    fn caveat(&self, heap: &Heap) -> Option<String> {
        if let Some(history) = heap.history.as_ref().filter(|one| one.from > Some(one.age)) {
            let age = show::rough_time(to_ms(history.age));
            return Some(format!(
                "This profile covers only {age}, so --from leaves out everything."
            ));
        }
        let period = i128::from(heap.profile.header.period);
        let is_rough =
            self.sample_type.is_bytes() && period > 1024 && self.total < FEW_SAMPLES * period;
        let period = show::size(period as f64);
        is_rough.then(|| format!("With one sample in {period}, figures this small are rough."))
    }

    fn compare_with_resident(&mut self, in_use: f64, resident: f64) {
        let gap = resident - in_use;
        let relation = match gap {
            ..0.0 => "is more than".to_owned(),
            _ => format!("explains {} of", show::share(in_use / resident)),
        };
        let (size, highest) =
            (show::size(resident), if self.is_peak { " at its highest" } else { "" });
        self.headline +=
            &format!(", which {relation} the process's {size} of resident memory{highest}");
        self.unexplained = (gap > in_use.max(NOTABLE_GAP_BYTES)).then(|| {
            format!(
                "The other {} is not in this profile, so the functions below may not be the cause. \
                 It can be another allocator's (a C library's malloc, or mmap), older than the \
                 sampling, or freed and kept by the allocator.",
                show::size(gap)
            )
        });
    }

    /// For a view of changes. `total` is what the heap has without its base.
    fn into_growth(self, options: &Options, base: &str, total: i128) -> Self {
        let (change, direction) = (self.total, if self.total < 0 { "less" } else { "more" });
        let headline = format!(
            "{}{}, which is {} {direction} than in {}.",
            options.sample.describe(total),
            describe_focus(options),
            options.sample.show(change.abs()),
            printable(base)
        );
        Self { label: "growth", headline, total, base_total: Some(total - change), ..self }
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

fn describe_focus(options: &Options) -> String {
    let focus = options.focus.as_deref().map(printable);
    focus.map(|focus| format!(" under functions that match {focus}")).unwrap_or_default()
}
