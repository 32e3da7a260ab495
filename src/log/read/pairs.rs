//! Splits a name=value line into its pairs, and says what each key means.

use super::LineError;
use super::names::Names;
use crate::log::keys::{self, Family, Key};

/// A line of ours has far fewer pairs. Those past this many are read, but not remembered.
const MOST_REMEMBERED: usize = 512;

#[derive(Clone, Copy, Debug)]
pub(super) enum Meaning {
    Fixed(Key),
    Member(Family),
    /// The key is a phase's name. The three below follow it, and are about that phase.
    PhaseTime,
    PhaseSteps,
    PhaseBytes,
    PhaseLongest,
    /// A later version added the key.
    Later,
}

/// The keys of the previous line, in order. The next line mostly has the same, and then no key
/// needs to be looked up.
#[derive(Debug, Default)]
pub(super) struct KeyOrder(Vec<(&'static str, Meaning)>);

impl KeyOrder {
    /// Takes the line's pair number `place` off the front of `rest`, as key, meaning and value.
    #[inline]
    pub(super) fn take_pair<'a>(
        &mut self,
        place: usize,
        rest: &mut &'a str,
        names: &mut Names,
    ) -> Result<(&'static str, Meaning, &'a str), LineError> {
        let as_expected = self.0.get(place).and_then(|&(name, meaning)| {
            Some((name, meaning, rest.strip_prefix(name)?.strip_prefix('=')?))
        });
        let (name, meaning, after) = match as_expected {
            Some(found) => found,
            None => self.look_up(place, rest, names)?,
        };
        // Values are too short for a vector search to pay.
        let length = after.bytes().position(|byte| byte == b' ').unwrap_or(after.len());
        let (value, after) = after.split_at(length);
        *rest = after.trim_ascii_start();
        Ok((name, meaning, value))
    }

    fn look_up<'a>(
        &mut self,
        place: usize,
        rest: &'a str,
        names: &mut Names,
    ) -> Result<(&'static str, Meaning, &'a str), LineError> {
        let (name, after) = rest.split_once('=').ok_or(LineError::Garbled)?;
        let key = match Key::named(name.as_bytes()) {
            Some(key) => (key.name(), Meaning::Fixed(key)),
            None if !keys::can_carry(name) => return Err(LineError::Garbled),
            None => (names.keep(name).ok_or(LineError::TooManyNames)?, meaning_of(name)),
        };
        if let Some(expected) = self.0.get_mut(place) {
            *expected = key;
        } else if place < MOST_REMEMBERED {
            self.0.push(key);
        }
        Ok((key.0, key.1, after))
    }
}

fn meaning_of(name: &str) -> Meaning {
    if let Some(&family) = Family::ALL.iter().find(|family| name.starts_with(family.prefix())) {
        Meaning::Member(family)
    } else if name.starts_with(keys::OUR_PREFIX) {
        Meaning::Later
    } else if name.ends_with(keys::STEPS_SUFFIX) {
        Meaning::PhaseSteps
    } else if name.ends_with(keys::BYTES_SUFFIX) {
        Meaning::PhaseBytes
    } else if name.ends_with(keys::LONGEST_SUFFIX) {
        Meaning::PhaseLongest
    } else {
        Meaning::PhaseTime
    }
}
