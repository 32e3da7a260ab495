//! A chart of when the memory that is still held was allocated. A leak shows as bars up to the end,
//! and a cache that has filled as bars near the start.

use super::super::heap::History;
use super::super::stacks::{FunctionId, Stacks};
use super::super::view::View;
use crate::units::{show::rough_time, to_ms};
use maud::{Markup, html};

const BARS: usize = 40;
/// The largest holders get a colour each, and all others share one more.
const COLOURED: usize = 4;

/// `view` is that of the heap's end.
pub(super) fn chart(history: &History, stacks: &Stacks, view: &View) -> Markup {
    let sample = view.sample_type;
    let largest = view.allocators().iter().take(COLOURED);
    let holders: Vec<FunctionId> = largest.map(|holder| holder.call.function).collect();
    let start_ms = to_ms(history.from.unwrap_or_default());
    let bar_ms = (to_ms(history.age) - start_ms).max(1.0) / BARS as f64;
    let mut bars = [[0.0; COLOURED + 1]; BARS];
    for &(stack, age, weight) in &history.held {
        let Some(call) = stacks.calls(stack).first() else { continue };
        let colour = holders.iter().position(|&id| id == call.function).unwrap_or(COLOURED);
        let bar = ((to_ms(age) - start_ms) / bar_ms) as usize;
        bars[bar.min(BARS - 1)][colour] +=
            if sample.is_bytes() { weight.bytes } else { weight.objects };
    }
    let totals = bars.map(|parts| parts.iter().sum::<f64>());
    let highest = totals.into_iter().fold(0.0, f64::max);
    let name = |colour: usize| {
        holders.get(colour).map_or_else(|| "others".to_owned(), |&id| stacks.name(id))
    };
    let time = |bar: usize| rough_time(start_ms + bar as f64 * bar_ms);
    let show = |value: f64| sample.show(value.round() as i128);
    html! {
        @if highest > 0.0 {
            figure.ages {
                figcaption {
                    h2 { "When it was allocated" }
                    p.note {
                        "Of what is still held, " (show(totals[BARS / 2..].iter().sum())) " dates from after "
                        (time(BARS / 2)) ". The highest bar is " (show(highest)) "."
                    }
                    div.legend {
                        @for colour in (0..=COLOURED).filter(|&colour| bars.iter().any(|bar| bar[colour] > 0.0)) {
                            span { i class={ "holder-" (colour) } {} (name(colour)) } " "
                        }
                    }
                }
                div.bars {
                    @for (bar, parts) in bars.iter().enumerate() {
                        div {
                            @for (colour, &value) in parts.iter().enumerate().filter(|(_, value)| **value > 0.0) {
                                i class={ "holder-" (colour) } style=(format!("height: {:.1}%", 100.0 * value / highest))
                                    title={ (name(colour)) ": " (show(value)) " from " (time(bar)) " to " (time(bar + 1)) } {}
                            }
                        }
                    }
                }
                div.axis { @for bar in [0, BARS / 2, BARS] { small { (time(bar)) } } }
            }
        }
    }
}
