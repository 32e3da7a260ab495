//! Times and sizes: as the command keeps them, reads them from its arguments, and shows them.

use std::num::Saturating;
use std::time::Duration;

/// A duration in nanoseconds. A long log has millions of pauses, so each time takes one word.
pub(crate) type Nanos = Saturating<u64>;

pub(crate) const NO_TIME: Nanos = Saturating(0);
pub(crate) const MEBIBYTE: f64 = (1 << 20) as f64;
/// A delay of this length can be felt. A busy machine adds less to any pause.
pub(crate) const FELT_MS: f64 = 20.0;

#[inline]
pub(crate) fn nanos(time: Duration) -> Nanos {
    Saturating(time.as_secs()) * Saturating(1_000_000_000) + Saturating(time.subsec_nanos().into())
}

pub(crate) fn in_ms(time: Nanos) -> f64 {
    time.0 as f64 / 1e6
}

pub(crate) fn to_ms(time: Duration) -> f64 {
    in_ms(nanos(time))
}

#[inline]
pub(crate) fn from_ms(millis: f64) -> Duration {
    Duration::from_nanos((millis * 1e6 + 0.5) as u64)
}

pub(crate) fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|time| time.try_into().ok());
    duration.ok_or("give a time with its unit, such as 50ms, 1.5s or 1h30m")
}

/// Figures as text for people.
pub(crate) mod show {
    use super::MEBIBYTE;

    pub(crate) fn time(ms: f64) -> String {
        match ms {
            ..1.0 => format!("{ms:.3} ms"),
            ..10_000.0 => format!("{ms:.2} ms"),
            _ => format!("{:.1} s", ms / 1e3),
        }
    }

    /// The unit that suits a time: its name, its milliseconds, and the decimals that it needs.
    pub(crate) fn unit_of(ms: f64) -> (&'static str, f64, usize) {
        match ms {
            ..1e3 => ("ms", 1.0, 0),
            ..120e3 => ("s", 1e3, 1),
            ..7200e3 => ("minutes", 60e3, 0),
            ..172_800e3 => ("hours", 3600e3, 1),
            _ => ("days", 86_400e3, 1),
        }
    }

    /// A time for a sentence, with few digits.
    pub(crate) fn rough_time(ms: f64) -> String {
        let (unit, unit_ms, decimals) = unit_of(ms);
        format!("{:.decimals$} {unit}", ms / unit_ms)
    }

    pub(crate) fn size(bytes: f64) -> String {
        match bytes.abs() {
            ..1024.0 => format!("{bytes:.0} B"),
            ..MEBIBYTE => format!("{:.1} KiB", bytes / 1024.0),
            _ => format!("{:.1} MiB", bytes / MEBIBYTE),
        }
    }

    pub(crate) fn rate(bytes_per_ms: f64) -> String {
        format!("{:.1} MiB/s", bytes_per_ms * 1e3 / MEBIBYTE)
    }

    /// Takes a share from 0 to 1.
    pub(crate) fn share(share: f64) -> String {
        format!("{:.1}%", 100.0 * share)
    }

    /// A count with its noun, which is in the plural unless the count is 1.
    pub(crate) fn count(count: u64, noun: &str) -> String {
        format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
    }

    pub(crate) fn optional<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
        value.map_or_else(|| "-".to_owned(), show)
    }
}
