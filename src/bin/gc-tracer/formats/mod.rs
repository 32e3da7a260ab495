//! Turns the lines of a saved log into events. `reader` finds the GC lines in it.
//!
//! Every form starts with the same prefix, whose brackets hold the line's *source*: its process
//! and its heap. Each form's module reads the rest, decides which heap the line belongs to and
//! what its interval was, and yields an [`Event`].

mod crash;
mod event;
mod fields;
mod forms;
mod node_pairs;
mod node_short;
mod our_name_value;
mod our_short;
mod overlap;
mod prefix;
mod reader;
mod replicas;
mod sources;
mod survey;
mod wrapping;

pub(crate) use event::{Event, Extras, Finished, HeapLabel, OutOfMemory, Parsed, Trigger};
pub(crate) use reader::LogReader;
pub(crate) use survey::{Stretch, Survey};
