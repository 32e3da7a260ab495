//! Keeps apart the heaps that share a log.

use super::parse::{Entry, Form};
use super::replay::{Emit, Replay};
use super::statistics::Statistics;
use anyhow::Result;
use foldhash::HashMap;

/// What only some outputs need, and the others need not pay for.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub points: bool,
    pub forecasts: bool,
}

pub(super) struct Heaps {
    /// In the order of their first lines.
    replays: Vec<Replay>,
    /// By source: the place of the latest replay of each form, and which run that is.
    places: HashMap<String, Vec<(Form, usize, u64)>>,
    needs: Needs,
}

impl Heaps {
    pub(super) fn new(needs: Needs) -> Self {
        Self { replays: Vec::new(), places: HashMap::default(), needs }
    }

    pub(super) fn add(&mut self, entry: Entry<'_>, emit: &mut impl Emit) -> Result<()> {
        let known = self
            .places
            .get(entry.source)
            .and_then(|forms| forms.iter().find(|place| place.0 == entry.form));
        let run = match known {
            Some(&(_, place, _)) if !self.replays[place].is_restarted_by(&entry) => {
                return self.replays[place].add(entry, emit);
            }
            // A container's next process has the same id, and a new worker the same address.
            Some(&(_, place, run)) => {
                self.replays[place].flush(emit)?;
                run + 1
            }
            None => 1,
        };
        let forms = self.places.entry(entry.source.to_owned()).or_default();
        forms.retain(|place| place.0 != entry.form);
        forms.push((entry.form, self.replays.len(), run));
        let name =
            if run == 1 { entry.source.to_owned() } else { format!("{} run {run}", entry.source) };
        let mut replay = Replay::new(
            &entry,
            Statistics::new(name, entry.form, self.needs.points),
            self.needs.forecasts,
        );
        replay.add(entry, emit)?;
        self.replays.push(replay);
        Ok(())
    }

    pub(super) fn finish(mut self, emit: &mut impl Emit) -> Result<Vec<Replay>> {
        self.replays.iter_mut().try_for_each(|replay| replay.flush(emit))?;
        Ok(self.replays)
    }
}
