//! A heap's four plots, as SVG. No text from the log goes into them.

use super::MEBIBYTE;
use crate::statistics::Point;
use crate::summary::HeapSummary;
use crate::units::{Nanos, in_ms};
use anyhow::Result;
use gc_tracer::Kind;
use plotters::prelude::*;

const SIZE: (u32, u32) = (600, 250);
/// Each keeps its lowest and its highest point, so that a plot is small and has every outlier.
const COLUMNS: usize = 400;
const BLUE: RGBColor = RGBColor(0x00, 0x72, 0xb2);
const ORANGE: RGBColor = RGBColor(0xd5, 0x5e, 0x00);
const GRID: RGBColor = RGBColor(0xe3, 0xe7, 0xec);

pub(super) struct Series {
    pub name: &'static str,
    colour: RGBColor,
    points: Vec<(f64, f64)>,
}

impl Series {
    pub(super) fn css_colour(&self) -> String {
        let RGBColor(red, green, blue) = self.colour;
        format!("rgb({red} {green} {blue})")
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Lines,
    Dots,
    /// Percentages, against the logarithm of a window's length.
    Windows,
}

pub(super) struct Plot {
    pub title: &'static str,
    pub series: Vec<Series>,
    style: Style,
    x: (f64, f64),
}

pub(super) fn of(heap: &HeapSummary) -> [Plot; 4] {
    let x = (heap.start_ms / 1e3, heap.end_ms.max(heap.start_ms + 1.0) / 1e3);
    let seconds = |time: Nanos| in_ms(time) / 1e3;
    let over_time = |name, colour, figure: fn(&Point) -> Option<f64>| {
        let points = heap
            .points
            .iter()
            .filter_map(|point| Some((seconds(point.time), figure(point)? / MEBIBYTE)));
        Series { name, colour, points: extremes(points, x) }
    };
    let pauses = |kind: Kind, colour| {
        let pauses = heap.single_pauses.iter().filter(|pause| pause.kind == kind);
        Series {
            name: kind.name(),
            colour,
            points: extremes(pauses.map(|pause| (seconds(pause.start), in_ms(pause.each()))), x),
        }
    };
    let windows = heap
        .minimum_utilization
        .iter()
        .map(|row| ((row.window_ms as f64).log10(), 100.0 * row.utilization));
    let windows = Series { name: "worst window", colour: BLUE, points: windows.collect() };
    let widest = windows.points.last().map_or(0.0, |point| point.0).ceil().max(1.0);
    let sizes = vec![
        over_time("before", ORANGE, |point| Some(point.bytes_before? as f64)),
        over_time("after", BLUE, |point| Some(point.bytes_after? as f64)),
    ];
    let rate = over_time("latest collections", BLUE, |point| {
        Some(point.allocation_rate?.bytes_per_second())
    });
    [
        Plot { title: "Heap size, MiB", series: sizes, style: Style::Lines, x },
        Plot {
            title: "Pauses, ms",
            series: vec![pauses(Kind::Young, BLUE), pauses(Kind::Full, ORANGE)],
            style: Style::Dots,
            x,
        },
        Plot { title: "Allocation rate, MiB/s", series: vec![rate], style: Style::Lines, x },
        Plot {
            title: "Minimum mutator utilization, %",
            series: vec![windows],
            style: Style::Windows,
            x: (0.0, widest),
        },
    ]
}

fn extremes(points: impl Iterator<Item = (f64, f64)>, (from, to): (f64, f64)) -> Vec<(f64, f64)> {
    let mut columns: Vec<Option<[(f64, f64); 2]>> = vec![None; COLUMNS];
    // A damaged time can lie far outside, where the plot's arithmetic overflows.
    for point in points.map(|(x, y)| (x.clamp(from, to), y)) {
        let column = ((point.0 - from) / (to - from) * COLUMNS as f64) as usize;
        let [lowest, highest] = columns[column.min(COLUMNS - 1)].get_or_insert([point; 2]);
        if point.1 < lowest.1 {
            *lowest = point;
        } else if point.1 > highest.1 {
            *highest = point;
        }
    }
    let mut kept: Vec<_> = columns.into_iter().flatten().flatten().collect();
    kept.sort_by(|a, b| a.0.total_cmp(&b.0));
    kept.dedup();
    kept
}

impl Plot {
    /// `None` if there is nothing to draw.
    pub(super) fn svg(&self) -> Result<Option<String>> {
        let heights = self.series.iter().flat_map(|series| &series.points).map(|point| point.1);
        let Some(highest) = heights.reduce(f64::max) else { return Ok(None) };
        let mut svg = String::new();
        self.draw(
            &mut svg,
            if self.style == Style::Windows { 100.0 } else { (1.05 * highest).max(0.01) },
        )?;
        Ok(Some(svg))
    }

    fn draw(&self, svg: &mut String, top: f64) -> Result<()> {
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        // A range that is lost in its own rounding would have no ticks to find.
        let x = self.x.0..self.x.1.max(self.x.0 * (1.0 + 1e-6));
        let mut chart = ChartBuilder::on(&area)
            .margin_top(8)
            .margin_right(36)
            .x_label_area_size(40)
            .y_label_area_size(56)
            .build_cartesian_2d(x, 0.0..top)?;
        let (plain, power) = (
            |number: &f64| ((number * 1e6).round() / 1e6).to_string(),
            |power: &f64| format!("{:.0}", 10_f64.powf(*power)),
        );
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0)
            .bold_line_style(GRID)
            .label_style(("sans-serif", 15))
            .y_labels(6)
            .y_label_formatter(&plain);
        match self.style {
            Style::Windows => {
                mesh.x_desc("window, ms").x_labels(self.x.1 as usize + 1).x_label_formatter(&power)
            }
            _ => mesh.x_desc("time, s").x_labels(8).x_label_formatter(&plain),
        }
        .draw()?;
        for Series { colour, points, .. } in &self.series {
            if self.style != Style::Dots {
                chart.draw_series(LineSeries::new(points.iter().copied(), colour))?;
            }
            if self.style != Style::Lines || points.len() < 50 {
                chart.draw_series(
                    points.iter().map(|&point| Circle::new(point, 2, colour.filled())),
                )?;
            }
        }
        Ok(area.present()?)
    }
}
