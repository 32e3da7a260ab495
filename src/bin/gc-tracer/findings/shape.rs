//! What survives a heap's full collections, in one word and one sentence.

use super::FEW;
use super::growth::{Growth, LEAST_GROWTH_BYTES, SWING, median};
use crate::memory::Level;
use crate::units::show::{rough_time, size};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ShapeKind {
    Level,
    Growing,
    Cycling,
    Unknown,
}

#[derive(Serialize)]
pub(crate) struct Shape {
    pub kind: ShapeKind,
    /// What survives at the end.
    pub live_bytes: Option<u64>,
    pub text: String,
}

impl Shape {
    /// `latest` is the heap after its last collection of any kind.
    pub(super) fn of(levels: &[Level], latest: Level, growth: Option<&Growth>) -> Self {
        let (kind, text) = match growth {
            Some(growth) => {
                let (rate, end) = (rate(growth), ending(growth.to, latest));
                (ShapeKind::Growing, format!("The heap is growing by {rate}, and is at {end}."))
            }
            None => {
                cycling(levels).or_else(|| level(levels)).unwrap_or_else(|| unknown(levels, latest))
            }
        };
        Self { kind, live_bytes: levels.last().map(|last| last.bytes as u64), text }
    }
}

/// Such as `4.0 MiB a second`, in a unit of time that the growth has lasted for.
pub(super) fn rate(growth: &Growth) -> String {
    let (unit, unit_ms) = match growth.to.time_ms - growth.from.time_ms {
        ..60e3 => ("a second", 1e3),
        ..7200e3 => ("a minute", 60e3),
        ..172_800e3 => ("an hour", 3600e3),
        _ => ("a day", 86_400e3),
    };
    format!("{} {unit}", size(growth.bytes_per_ms * unit_ms))
}

/// The lowest and the highest of some sizes.
#[derive(Clone, Copy)]
struct Band(f64, f64);

impl Band {
    const EMPTY: Self = Self(f64::INFINITY, 0.0);

    fn with(self, level: &Level) -> Self {
        Self(self.0.min(level.bytes), self.1.max(level.bytes))
    }

    fn is_narrow(self) -> bool {
        self.0 >= SWING * self.1 || self.1 - self.0 < LEAST_GROWTH_BYTES
    }
}

/// After the first quarter of its work, which may be start-up, the heap both rises and falls.
fn cycling(levels: &[Level]) -> Option<(ShapeKind, String)> {
    let (first, last) = (levels.first()?.work, levels.last()?.work);
    let later =
        &levels[levels.partition_point(|level| level.work < first + (last - first) / 4.0)..];
    let (mut band, mut rises, mut falls) = (Band::EMPTY, false, false);
    for level in later {
        band = band.with(level);
        rises |= !Band(band.0, level.bytes).is_narrow();
        falls |= !Band(level.bytes, band.1).is_narrow();
    }
    let text = format!("The heap is cycling between {} and {}.", size(band.0), size(band.1));
    (rises && falls).then_some((ShapeKind::Cycling, text))
}

/// The last few sizes, or more, lie in a narrow band.
fn level(levels: &[Level]) -> Option<(ShapeKind, String)> {
    let mut band = Band::EMPTY;
    let in_band = levels.iter().rev().take_while(|level| {
        band = band.with(level);
        band.is_narrow()
    });
    let level =
        Some(&levels[levels.len() - in_band.count()..]).filter(|level| level.len() >= FEW)?;
    let about = size(median(level.iter().map(|level| level.bytes))?);
    let since = rough_time(level[0].time_ms);
    Some((ShapeKind::Level, format!("The heap is level at about {about}, since {since}.")))
}

fn unknown(levels: &[Level], latest: Level) -> (ShapeKind, String) {
    let text = match levels.last() {
        None => "The heap has too few full collections to tell whether it grows.".to_owned(),
        Some(&last) => format!(
            "The heap has too few full collections at one size to tell whether it grows: the last \
             left {}.",
            ending(last, latest)
        ),
    };
    (ShapeKind::Unknown, text)
}

/// The size after the last full collection. Those can be rare, and the heap far larger by now.
fn ending(last: Level, latest: Level) -> String {
    let [survived, left] = [last.bytes, latest.bytes].map(size);
    match Band(last.bytes, latest.bytes).is_narrow() {
        true => survived,
        false => {
            format!("{survived}. Young collections have since left {left}, which may be garbage")
        }
    }
}
