//! What `--json` prints, so a field keeps its name and meaning.

use super::heap::Heap;
use super::stacks::Stacks;
use super::view::View;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Figures<'a> {
    /// The file that was read.
    profile: &'a str,
    sample_type: &'static str,
    total: i128,
    base_total: Option<i128>,
    resident_bytes: Option<u64>,
    /// Sentences on where it comes from, and on what it lacks.
    notes: Vec<&'a String>,
    /// With the highest `flat` first. Against a base, their figures are changes.
    functions: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    flat: i128,
    cumulative: i128,
}

impl<'a> Figures<'a> {
    pub(super) fn of(heap: &'a Heap, stacks: &'a Stacks, view: &'a View) -> Self {
        let functions = view.holders.iter().map(|holder| {
            let function = stacks.function(holder.call.function);
            Function {
                name: &function.name,
                file: Some(&*function.file).filter(|file| !file.is_empty()),
                line: Some(holder.call.line).filter(|&line| line > 0),
                flat: holder.flat,
                cumulative: holder.cumulative,
            }
        });
        Self {
            profile: &heap.name,
            sample_type: view.sample_type.name(),
            total: view.total,
            base_total: view.base_total,
            resident_bytes: heap.moment.resident_bytes,
            notes: (heap.history.iter().map(|history| &history.process))
                .chain(view.unexplained.iter().chain(&view.caveat).chain(&heap.notes))
                .collect(),
            functions: functions.collect(),
        }
    }
}
