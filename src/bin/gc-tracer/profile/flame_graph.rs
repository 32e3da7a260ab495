//! A profile as a page with a flame graph, which the inferno library draws.

use super::pprof::Stacks;
use crate::output::{page_file, printable};
use anyhow::Result;
use inferno::flamegraph::{self, Direction, Options, Palette, color::BasicPalette};
use maud::{PreEscaped, html};

/// A frame is drawn if it has at least this percentage of the width, which is about a pixel.
const NARROWEST_PERCENT: f64 = 0.05;

/// Only stacks with a positive value have a width, so against a base this shows what grew.
pub(super) fn page(stacks: &Stacks, headline: &str, unit: &str) -> Result<String> {
    // In the library's input a semicolon parts frames, and Rust has one in each array's type.
    // A full-width one looks the same.
    let name = |name: &String| printable(name).replace(';', "\u{ff1b}");
    let names: Vec<_> = stacks.names.iter().map(name).collect();
    let total: i128 = stacks.values.values().filter(|&&value| value > 0).sum();
    anyhow::ensure!(total <= i64::MAX.into(), "the profile is damaged: its values are too large");
    let lines = stacks.values.iter().filter(|(_, value)| **value > 0).map(|(stack, value)| {
        let frames: Vec<_> = stack.iter().rev().map(|&id| names[id as usize].as_str()).collect();
        let frames = if frames.is_empty() { "<unknown>".to_owned() } else { frames.join(";") };
        // The library would take a last word that is a number for a second value, and a first
        // `#` for a comment. A joiner has no width, and is neither.
        format!("\u{2060}{frames}\u{2060} {value}").replace(';', "\u{2060};\u{2060}")
    });
    let lines: Vec<_> = lines.collect();

    let mut options = Options::default();
    (options.title, options.count_name) = (String::new(), unit.to_owned());
    (options.colors, options.hash) = (Palette::Basic(BasicPalette::Mem), true);
    (options.direction, options.min_width) = (Direction::Inverted, NARROWEST_PERCENT);
    let mut svg = Vec::new();
    if !lines.is_empty() {
        flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    }
    let svg = String::from_utf8(svg)?.replace('\u{2060}', "");
    let body = html! {
        p { (headline) }
        @match svg.find("<svg") {
            // What comes before is the heading of a file of its own. The library escapes the names.
            Some(start) => div.flames { (PreEscaped(&svg[start..])) },
            None => p.empty { "There is nothing to draw." },
        }
    };
    Ok(page_file::frame("Heap profile", true, &body))
}
