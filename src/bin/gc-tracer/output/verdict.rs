//! The findings of all a log's heaps, as they open the summary and the page.

use super::{printable, tables};
use crate::findings::Id;
use crate::summary::Summary;
use crate::units::show::count;

/// A log of many replicas can have hundreds of findings that are all alike.
const MOST_FINDINGS: usize = 12;

pub(super) enum Verdict {
    /// One line, which says that nothing is wrong.
    Healthy(String),
    /// Worst first, and ready to print.
    Findings(Vec<(Id, String)>),
}

impl Verdict {
    pub(super) fn of(summary: &Summary) -> Self {
        let heaps = summary.heaps.iter();
        let mut all: Vec<_> =
            heaps.flat_map(|heap| heap.findings.iter().map(move |one| (heap, one))).collect();
        if all.is_empty() {
            return Self::Healthy(healthy(summary));
        }
        all.sort_by_key(|(_, finding)| finding.id);
        let shown = all.iter().take(MOST_FINDINGS).map(|(heap, finding)| {
            let text = printable(&finding.text);
            match summary.heaps.len() {
                1 => (finding.id, text.into_owned()),
                _ => (finding.id, format!("Heap {}: {text}", tables::title(heap))),
            }
        });
        let more = all.get(MOST_FINDINGS).map(|(_, worst)| {
            (worst.id, format!("And {} more, which --json lists.", all.len() - MOST_FINDINGS))
        });
        Self::Findings(shown.chain(more).collect())
    }
}

fn healthy(summary: &Summary) -> String {
    let unjudged = summary.heaps.iter().filter(|heap| !heap.can_show_leak).count();
    let whose = match (unjudged, summary.heaps.len()) {
        (0, _) => return "Nothing is wrong in this log.".to_owned(),
        (_, 1) => "it has".to_owned(),
        (1, _) => "1 heap has".to_owned(),
        _ => format!("{} have", count(unjudged as u64, "heap")),
    };
    format!("Nothing is wrong in this log, but {whose} too few full collections to judge growth.")
}
