//! The findings of all a log's heaps, as they open the summary and the page.

use super::{printable, tables};
use crate::findings::{CHECKED, Id};
use crate::summary::Summary;
use crate::units::show::count;
use std::io::{self, Write};

/// A log of many replicas can have hundreds of findings that are all alike.
const MOST_FINDINGS: usize = 12;

pub(crate) enum Verdict {
    /// One line, which names what was checked.
    Healthy(String),
    /// Worst first.
    Findings(Vec<Line>),
}

pub(crate) struct Line {
    pub id: Id,
    /// It is ready to print.
    pub text: String,
    /// The place of its heap in the summary, and of its story in that heap. The line that counts
    /// the rest has none.
    pub story: Option<(usize, usize)>,
}

impl Verdict {
    pub(crate) fn of(summary: &Summary) -> Self {
        let mut all = Vec::new();
        for (heap, stories) in summary.heaps.iter().map(|heap| &heap.stories).enumerate() {
            all.extend(stories.iter().enumerate().map(|(place, story)| ((heap, place), story)));
        }
        if all.is_empty() {
            return Self::Healthy(healthy(summary));
        }
        all.sort_by_key(|(_, story)| story.id());
        let shown = all.iter().take(MOST_FINDINGS).map(|&(places, story)| {
            let mut text = printable(&story.text()).into_owned();
            if summary.heaps.len() > 1 {
                text = format!("Heap {}: {text}", tables::title(&summary.heaps[places.0]));
            }
            Line { id: story.id(), text, story: Some(places) }
        });
        let more = all.get(MOST_FINDINGS).map(|(_, worst)| {
            let text = format!("And {} more, which --json lists.", all.len() - MOST_FINDINGS);
            Line { id: worst.id(), text, story: None }
        });
        Self::Findings(shown.chain(more).collect())
    }

    /// A line for each story, or the all-clear.
    pub(crate) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Healthy(text) => writeln!(out, "{text}"),
            Self::Findings(findings) => {
                writeln!(out, "Findings")?;
                findings.iter().try_for_each(|line| writeln!(out, "  - {}", line.text))
            }
        }
    }
}

fn healthy(summary: &Summary) -> String {
    let unjudged = summary.heaps.iter().filter(|heap| !heap.can_show_leak).count();
    let whose = match (unjudged, summary.heaps.len()) {
        (0, _) => return format!("This log shows no growth, {CHECKED}."),
        (_, 1) => "it has".to_owned(),
        (1, _) => "1 heap has".to_owned(),
        _ => format!("{} have", count(unjudged as u64, "heap")),
    };
    format!("This log shows no {CHECKED}, but {whose} too few full collections to judge growth.")
}
