//! Draws a plot as SVG. The only text from the log is in its rings.

use super::{Plot, Series, Subject};
use crate::units::{from_ms, show::unit_of};
use anyhow::Result;
use maud::html;
use plotters::prelude::*;

const SIZE: (u32, u32) = (600, 250);
/// The style sheet knows the grid by this colour, and the text by black, and gives both the theme's.
const GRID: RGBColor = RGBColor(0xe3, 0xe7, 0xec);
/// A span is drawn this much wider on each side, so that a single pause's can be seen.
const SPAN_MARGIN: i32 = 8;

/// These can be told apart on white and on black, and by the colour-blind.
#[derive(Clone, Copy)]
pub(in crate::output) enum Colour {
    Blue = 0x1f86c9,
    Orange = 0xe06c10,
    Green = 0x009e73,
    Pink = 0xcc79a7,
}

impl Colour {
    pub(in crate::output) fn css(self) -> String {
        format!("#{:06x}", self as u32)
    }

    fn rgb(self) -> RGBColor {
        let [_, red, green, blue] = (self as u32).to_be_bytes();
        RGBColor(red, green, blue)
    }
}

impl Plot {
    /// `None` if there is nothing to draw.
    pub(in crate::output) fn svg(&self) -> Result<Option<String>> {
        let heights = self.series.iter().flat_map(|series| &series.points).map(|point| point.1);
        let Some(highest) = heights.reduce(f64::max) else { return Ok(None) };
        let top = if self.subject == Subject::Windows { 100.0 } else { (1.05 * highest).max(0.01) };
        let mut svg = String::new();
        let additions = self.draw(&mut svg, top)?;
        svg.insert_str(svg.rfind("</svg>").unwrap_or(svg.len()), &additions);
        Ok(Some(svg))
    }

    /// Draws up to the height `top`. The plotting library has no links, so it returns the spans and
    /// the rings, to be added to what that has drawn.
    fn draw(&self, svg: &mut String, top: f64) -> Result<String> {
        let is_windows = self.subject == Subject::Windows;
        let (unit, unit_ms, _) = unit_of(if is_windows { 0.0 } else { self.x.1 });
        let scaled = |(x, y): (f64, f64)| (x.clamp(self.x.0, self.x.1) / unit_ms, y);
        // The library would search for ticks without end in a range that is lost in its rounding.
        let x = self.x.0 / unit_ms..self.x.1.max(self.x.0 * (1.0 + 1e-6)) / unit_ms;
        let born = self.born.filter(|_| !is_windows);
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin_top(10)
            .margin_right(48)
            .top_x_label_area_size(if born.is_some() { 26 } else { 0 })
            .x_label_area_size(46)
            .y_label_area_size(56)
            .build_cartesian_2d(x.clone(), 0.0..top)?
            .set_secondary_coord(x, 0.0..top);
        let plain = |number: &f64| ((number * 1e6).round() / 1e6).to_string();
        let power = |power: &f64| format!("{:.0}", 10_f64.powf(*power));
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).bold_line_style(GRID).y_labels(6).y_label_formatter(&plain);
        match is_windows {
            true => {
                mesh.x_desc("window, ms").x_labels(self.x.1 as usize + 1).x_label_formatter(&power)
            }
            false => mesh.x_desc(format!("time, {unit}")).x_labels(7).x_label_formatter(&plain),
        }
        .draw()?;
        if let Some(born) = born {
            let pattern = match self.x.1 - self.x.0 {
                ..10e3 => "%T%.3f",
                ..86_400e3 => "%T",
                _ => "%m-%d %R",
            };
            let date =
                |x: &f64| born.later_by(from_ms(x * unit_ms)).time.strftime(pattern).to_string();
            chart.configure_secondary_axes().x_labels(4).x_label_formatter(&date).draw()?;
        }
        for Series { colour, points, .. } in &self.series {
            let (colour, has_dots) = (colour.rgb(), self.subject == Subject::Pauses);
            let scaled = || points.iter().copied().map(scaled);
            if !has_dots {
                chart.draw_series(LineSeries::new(scaled(), colour))?;
            }
            if has_dots || points.len() < 50 {
                chart.draw_series(scaled().map(|point| Circle::new(point, 2, colour.filled())))?;
            }
        }
        area.present()?;

        let place = |point| chart.backend_coord(&scaled(point));
        let additions = html! {
            @for span in &self.spans {
                @let ((left, upper), (right, lower)) = (place((span.ends_ms[0], top)), place((span.ends_ms[1], 0.0)));
                rect.span id=(span.id) x=(left - SPAN_MARGIN) y=(upper) width=((right - left).max(0) + 2 * SPAN_MARGIN) height=(lower - upper) {}
            }
            @for ring in &self.rings {
                @let (x, y) = place(ring.point);
                a id={ (ring.id) "-ring" } href={ "#" (ring.id) } aria-label=(ring.text) {
                    circle.slow cx=(x) cy=(y) r="7" { title { (ring.text) } }
                }
            }
        };
        Ok(additions.0)
    }
}
