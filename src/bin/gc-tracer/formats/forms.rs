//! Tells a GC line from the other messages that have its prefix, and which form it has.

use super::event::{Damage, Event, Parsed};
use super::node_pairs::{self, JSON_START, PAIRS_START};
use super::prefix::{GcLine, Prefix};
use super::sources::Directory;
use super::{node_short, our_name_value, our_short};
use aho_corasick::AhoCorasick;

/// Text that only GC lines have. A line that has one of these and no proper start was damaged.
const MARKS: [&str; 6] = [
    " total_size_after=",
    " end_object_size=",
    "\"end_object_size\":",
    " gc.end=",
    "(average mu = ",
    " steps since ",
];

pub(super) struct Forms {
    marks: AhoCorasick,
    our_name_value: our_name_value::OurNameValue,
    our_short: our_short::OurShort,
    node_pairs: node_pairs::NodePairs,
    node_short: node_short::NodeShort,
}

impl Forms {
    pub(super) fn new() -> Self {
        Self {
            marks: AhoCorasick::new(MARKS).expect("a few short patterns"),
            our_name_value: our_name_value::OurNameValue::new(),
            our_short: our_short::OurShort::new(),
            node_pairs: node_pairs::NodePairs::new(),
            node_short: node_short::NodeShort::new(),
        }
    }

    pub(super) fn has_mark(&self, text: &[u8]) -> bool {
        self.marks.is_match(text)
    }

    /// Returns `None` for V8's other messages under the same prefix.
    pub(super) fn gc_line<'a>(
        &self,
        prefix: &Prefix<'a>,
        body: &[u8],
        is_ended: bool,
    ) -> Option<Parsed<GcLine<'a>>> {
        let starts =
            || node_short::NAMES.iter().map(|&(name, _)| name).chain([PAIRS_START, JSON_START]);
        if !starts().any(|start| body.starts_with(start.as_bytes())) {
            let is_cut = starts().any(|start| start.as_bytes().starts_with(body));
            return (is_cut || self.has_mark(body)).then_some(Err(Damage::GARBLED));
        }
        let body_start = prefix.whole.len() - prefix.after.len();
        let bytes = &prefix.whole[..body_start + body.len()];
        // A GC line is UTF-8, so any other bytes are the program's, and the line was cut there.
        let (text, is_ended) = match str::from_utf8(bytes) {
            Ok(text) => (text, is_ended),
            Err(_) => (bytes.utf8_chunks().next()?.valid(), false),
        };
        let (source, time) = (prefix.source, prefix.time);
        Some(Ok(GcLine { text, source, time, body: text.get(body_start..)?, is_ended }))
    }

    pub(super) fn read(
        &mut self,
        line: &GcLine<'_>,
        directory: &mut Directory,
    ) -> Parsed<Event<'_>> {
        if our_name_value::wrote(line.body) {
            self.our_name_value.read(line, directory)
        } else if line.body.starts_with(PAIRS_START) || line.body.starts_with(JSON_START) {
            self.node_pairs.read(line, directory)
        } else if our_short::wrote(line.body) {
            self.our_short.read(line, directory)
        } else {
            self.node_short.read(line, directory)
        }
    }
}
