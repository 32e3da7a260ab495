//! A heap's four plots, as SVG. The only text from the log is in the marks on slow pauses.

use super::printable;
use crate::dates::Date;
use crate::statistics::Point;
use crate::summary::HeapSummary;
use crate::units::{MEBIBYTE, Nanos, from_ms, in_ms};
use anyhow::Result;
use gc_tracer::Kind;
use maud::html;
use plotters::prelude::*;

const SIZE: (u32, u32) = (600, 250);
/// A plot's width is divided into this many columns, and each keeps only its lowest and its highest
/// point. So the page is small however long the log, and still has every outlier.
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
    /// Points that get a ring, each with the text that shows when the pointer is over it.
    pub marks: Vec<((f64, f64), String)>,
    style: Style,
    /// The ends of the horizontal axis.
    x: (f64, f64),
    /// The date at time zero, if that axis is to show the time of day.
    born: Option<Date>,
}

pub(super) fn of(heap: &HeapSummary) -> [Plot; 4] {
    let x = (heap.start_ms / 1e3, heap.end_ms.max(heap.start_ms + 1.0) / 1e3);
    let seconds = |time: Nanos| in_ms(time) / 1e3;
    let over_time = |name, colour, figure: fn(&Point) -> f32| {
        let points = heap
            .points
            .iter()
            .filter(|point| figure(point).is_finite())
            .map(|point| (seconds(point.time), f64::from(figure(point)) / MEBIBYTE));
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
        over_time("before", ORANGE, |point| point.bytes_before),
        over_time("after", BLUE, |point| point.bytes_after),
    ];
    let rate = over_time("latest collections", BLUE, |point| point.allocated_per_second);
    let findings = heap.stories.iter().flat_map(|story| &story.findings);
    let marks = findings.flat_map(|finding| &finding.pauses).map(|slow| {
        let pause = slow.pause;
        let when = match heap.born.map(|born| born.later_by(from_ms(in_ms(pause.end())))) {
            Some(date) => format!("{}{}", date.time.strftime("%F %H:%M:%S%.3f"), date.zone()),
            None => format!("{:.3} s", seconds(pause.end())),
        };
        let text = format!("{} at {when}. {slow}", slow.cause());
        ((seconds(pause.start).clamp(x.0, x.1), in_ms(pause.each())), printable(&text).into_owned())
    });
    let plot =
        |title, series, style| Plot { title, series, marks: Vec::new(), style, x, born: heap.born };
    let pauses = vec![pauses(Kind::Young, BLUE), pauses(Kind::Full, ORANGE)];
    [
        plot("Heap size, MiB", sizes, Style::Lines),
        Plot { marks: marks.collect(), ..plot("Pauses, ms", pauses, Style::Dots) },
        plot("Allocation rate, MiB/s", vec![rate], Style::Lines),
        Plot {
            x: (0.0, widest),
            ..plot("Minimum mutator utilization, %", vec![windows], Style::Windows)
        },
    ]
}

/// The lowest and the highest of the points in each column, from left to right.
fn extremes(points: impl Iterator<Item = (f64, f64)>, (from, to): (f64, f64)) -> Vec<(f64, f64)> {
    let mut columns: Vec<Option<[(f64, f64); 2]>> = vec![None; COLUMNS];
    let columns_per_second = COLUMNS as f64 / (to - from);
    // A damaged time can lie far outside, where the plot's arithmetic overflows.
    for point in points.map(|(x, y)| (x.clamp(from, to), y)) {
        let column = ((point.0 - from) * columns_per_second) as u32 as usize;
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
        let top = if self.style == Style::Windows { 100.0 } else { (1.05 * highest).max(0.01) };
        let places = self.draw(&mut svg, top)?;
        // The plotting library has no tooltips, so the marks are added to what it has drawn.
        // The longest pause comes last, and so lies on top.
        let marks = html! {
            @for ((x, y), (_, text)) in places.iter().zip(&self.marks).rev() {
                circle.slow cx=(x) cy=(y) r="5" { title { (text) } }
            }
        };
        svg.insert_str(svg.rfind("</svg>").unwrap_or(svg.len()), &marks.0);
        Ok(Some(svg))
    }

    /// Draws up to the height `top`, and returns the place of each mark in the picture.
    fn draw(&self, svg: &mut String, top: f64) -> Result<Vec<(i32, i32)>> {
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        // The library would search for ticks without end in a range that is lost in its rounding.
        let x = self.x.0..self.x.1.max(self.x.0 * (1.0 + 1e-6));
        let mut chart = ChartBuilder::on(&area)
            .margin_top(8)
            .margin_right(48)
            .x_label_area_size(40)
            .y_label_area_size(56)
            .build_cartesian_2d(x, 0.0..top)?;
        let (plain, power) = (
            |number: &f64| ((number * 1e6).round() / 1e6).to_string(),
            |power: &f64| format!("{:.0}", 10_f64.powf(*power)),
        );
        let pattern = match self.x.1 - self.x.0 {
            ..10.0 => "%H:%M:%S%.3f",
            ..86_400.0 => "%H:%M:%S",
            _ => "%m-%d %H:%M",
        };
        let date_at = |seconds: f64| self.born.map(|born| born.later_by(from_ms(seconds * 1e3)));
        let time_of_day = |seconds: &f64| {
            date_at(*seconds)
                .map_or_else(String::new, |date| date.time.strftime(pattern).to_string())
        };
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0)
            .bold_line_style(GRID)
            .label_style(("sans-serif", 15))
            .y_labels(6)
            .y_label_formatter(&plain);
        match (self.style, date_at(self.x.0)) {
            (Style::Windows, _) => {
                mesh.x_desc("window, ms").x_labels(self.x.1 as usize + 1).x_label_formatter(&power)
            }
            (_, Some(start)) => mesh
                .x_desc(format!("time{}, from {}", start.zone(), start.time.date()))
                .x_labels(5)
                .x_label_formatter(&time_of_day),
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
        area.present()?;
        Ok(self.marks.iter().map(|(point, _)| chart.backend_coord(point)).collect())
    }
}
