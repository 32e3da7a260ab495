//! Each collection's own figures. From how they scatter, a comparison learns a log's noise.

use crate::formats::Extras;
use crate::units::to_ms;
use foldhash::HashMap;
use gc_tracer::{Collection, Kind};
use std::time::Duration;

/// A figure that each collection may have a sample of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Figure {
    /// The share of an interval that was paused.
    Paused,
    /// Stalled thread time per time.
    Stalled,
    HeapBefore,
    AllocationRate,
    Speed(Kind),
    MarkingSpeed,
    Survival,
    /// A phase's thread time in a collection that had it.
    Phase(&'static str),
}

/// A sample is a fraction, so that several are pooled by summing each part: bytes over
/// milliseconds for a rate, and a value over 1 for a plain mean.
pub(crate) type Fraction = [f32; 2];

#[derive(Default)]
pub(crate) struct Samples {
    /// In the order of the log.
    pub by_figure: HashMap<Figure, Vec<Fraction>>,
    /// What survived each full collection. It is filled in at the end, since it can come late.
    pub live: Vec<Fraction>,
    /// When the previous collection's last pause ended.
    previous_end: Option<Duration>,
}

impl Samples {
    pub(crate) fn add(&mut self, record: &Collection, extras: Extras) {
        let since = self.previous_end.replace(record.last_pause_end).unwrap_or(extras.covers_from);
        let elapsed = to_ms(record.last_pause_end.saturating_sub(since).max(record.pause));
        let bytes = |bytes: Option<u64>| bytes.map(|bytes| bytes as f64);
        let marking = record.credited_marking;
        let collected = match record.kind {
            Kind::Full => record.before.object_bytes,
            _ => record.young_bytes_before,
        };
        let work = to_ms(record.pause.saturating_add(record.marking_outside_pauses));
        for (figure, numerator, denominator) in [
            (Figure::Paused, Some(to_ms(record.pause)), elapsed),
            (Figure::Stalled, Some(to_ms(record.mutator_step_time)), elapsed),
            (Figure::HeapBefore, bytes(record.before.object_bytes), 1.0),
            (
                Figure::AllocationRate,
                Some(record.allocated.total() as f64),
                to_ms(record.mutator_time),
            ),
            (Figure::Speed(record.kind), bytes(collected), work),
            (Figure::MarkingSpeed, Some(marking.bytes as f64), to_ms(marking.duration)),
            (Figure::Survival, record.survival_percent, 1.0),
        ] {
            if let Some(numerator) = numerator.filter(|_| denominator > 0.0) {
                self.push(figure, [numerator as f32, denominator as f32]);
            }
        }
        if !marking.duration.is_zero() {
            self.add_phase("marking", marking.duration);
        }
    }

    pub(crate) fn add_phase(&mut self, name: &'static str, time: Duration) {
        self.push(Figure::Phase(name), [to_ms(time) as f32, 1.0]);
    }

    fn push(&mut self, figure: Figure, sample: Fraction) {
        self.by_figure.entry(figure).or_default().push(sample);
    }
}
