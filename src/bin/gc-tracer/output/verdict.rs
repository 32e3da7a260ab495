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
    /// Worst first, and ready to print.
    Findings(Vec<(Id, String)>),
}

impl Verdict {
    pub(crate) fn of(summary: &Summary) -> Self {
        let heaps = summary.heaps.iter();
        let mut all: Vec<_> =
            heaps.flat_map(|heap| heap.stories.iter().map(move |one| (heap, one))).collect();
        if all.is_empty() {
            return Self::Healthy(healthy(summary));
        }
        all.sort_by_key(|(_, story)| story.id());
        let shown = all.iter().take(MOST_FINDINGS).map(|(heap, story)| {
            let text = printable(&story.text()).into_owned();
            match summary.heaps.len() {
                1 => (story.id(), text),
                _ => (story.id(), format!("Heap {}: {text}", tables::title(heap))),
            }
        });
        let more = all.get(MOST_FINDINGS).map(|(_, worst)| {
            (worst.id(), format!("And {} more, which --json lists.", all.len() - MOST_FINDINGS))
        });
        Self::Findings(shown.chain(more).collect())
    }

    /// A line for each story, or the all-clear.
    pub(crate) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Healthy(text) => writeln!(out, "{text}"),
            Self::Findings(findings) => {
                writeln!(out, "Findings")?;
                findings.iter().try_for_each(|(_, text)| writeln!(out, "  - {text}"))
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
