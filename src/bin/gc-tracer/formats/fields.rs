//! The parts of Node's lines: numbers, pairs, and their keys.

use super::event::{Damage, Parsed};
use foldhash::HashMap;
use gc_tracer::log::{LineError, Names};

struct Known<Meaning> {
    name: &'static str,
    meaning: Meaning,
    /// The key that last came after this one. Lines repeat their order, which saves the look-up.
    next: usize,
    /// The number of the last line that had it, which shows a key that comes twice in a line.
    last_line: u64,
}

/// The keys seen so far, each with what it means.
pub(super) struct Dictionary<Meaning> {
    interpret: fn(&'static str) -> Meaning,
    /// Each key's place in `keys`.
    places: HashMap<&'static str, usize>,
    /// The first stands for the start of a line.
    keys: Vec<Known<Meaning>>,
    /// The place of the latest key, and the number of its line.
    current: usize,
    line: u64,
}

impl<Meaning: Copy> Dictionary<Meaning> {
    pub(super) fn new(interpret: fn(&'static str) -> Meaning) -> Self {
        let start = Known { name: "", meaning: interpret(""), next: 0, last_line: 0 };
        Self { interpret, places: HashMap::default(), keys: vec![start], current: 0, line: 0 }
    }

    pub(super) fn start_line(&mut self) {
        (self.current, self.line) = (0, self.line + 1);
    }

    /// The meaning of the line's next key, which the line must not have had before.
    #[inline]
    pub(super) fn key(&mut self, name: &str) -> Parsed<Meaning> {
        let expected = self.keys[self.current].next;
        let place = if self.keys[expected].name == name { expected } else { self.look_up(name)? };
        self.move_to(place)
    }

    /// Takes `key=` off the front of `rest`.
    #[inline]
    pub(super) fn take_key(&mut self, rest: &mut &str) -> Parsed<Meaning> {
        let expected = self.keys[self.current].next;
        let after =
            rest.strip_prefix(self.keys[expected].name).and_then(|after| after.strip_prefix('='));
        let place;
        (place, *rest) = match after {
            Some(after) => (expected, after),
            None => {
                let (name, after) = rest.split_once('=').ok_or(Damage::GARBLED)?;
                (self.look_up(name)?, after)
            }
        };
        self.move_to(place)
    }

    pub(super) fn last_key(&self) -> &'static str {
        self.keys[self.current].name
    }

    #[inline]
    fn move_to(&mut self, place: usize) -> Parsed<Meaning> {
        self.current = place;
        let key = &mut self.keys[place];
        let is_repeated = std::mem::replace(&mut key.last_line, self.line) == self.line;
        if is_repeated { Err(Damage::GARBLED) } else { Ok(key.meaning) }
    }

    fn look_up(&mut self, name: &str) -> Parsed<usize> {
        let is_in_key = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.');
        let place = match self.places.get(name) {
            Some(&place) => place,
            None if name.is_empty() || !name.bytes().all(is_in_key) => return Err(Damage::GARBLED),
            None => {
                let name = Names::default().keep(name).ok_or(LineError::TooManyNames)?;
                self.places.insert(name, self.keys.len());
                let meaning = (self.interpret)(name);
                self.keys.push(Known { name, meaning, next: 0, last_line: 0 });
                self.keys.len() - 1
            }
        };
        self.keys[self.current].next = place;
        Ok(place)
    }
}

/// Takes a number that is finite and not negative off the front of `rest`.
#[inline]
pub(super) fn take_number(rest: &mut &str) -> Option<f64> {
    // Nearly every number is a few digits and a point. Those digits and their power of ten are both
    // exact as floats, so one division gives what the general parser would, in a third of its time.
    const MOST_DIGITS: usize = 15;
    let (bytes, mut digits, mut length, mut scale) = (rest.as_bytes(), 0_u64, 0, 1_u64);
    let digit_at = |place: usize| {
        bytes.get(place).map(|byte| byte.wrapping_sub(b'0')).filter(|&digit| digit < 10)
    };
    while let Some(digit) = digit_at(length) {
        (digits, length) = (digits.wrapping_mul(10).wrapping_add(digit.into()), length + 1);
    }
    let has_whole_part = length > 0;
    if bytes.get(length) == Some(&b'.') {
        length += 1;
        while let Some(digit) = digit_at(length) {
            (digits, length) = (digits.wrapping_mul(10).wrapping_add(digit.into()), length + 1);
            scale = scale.wrapping_mul(10);
        }
    }
    if !has_whole_part || length > MOST_DIGITS || matches!(bytes.get(length), Some(b'e' | b'E')) {
        return take_any_number(rest);
    }
    *rest = &rest[length..];
    Some(digits as i64 as f64 / scale as i64 as f64)
}

#[cold]
fn take_any_number(rest: &mut &str) -> Option<f64> {
    let (number, length) = fast_float2::parse_partial(*rest).ok()?;
    *rest = rest.get(length..)?;
    (0.0..f64::INFINITY).contains(&number).then_some(number)
}

#[inline]
pub(super) fn number(mut text: &str) -> Option<f64> {
    take_number(&mut text).filter(|_| text.is_empty())
}

/// `str::split_once` for an ASCII byte, without std's slower search.
#[inline]
pub(super) fn split_at_byte(text: &str, byte: u8) -> Option<(&str, &str)> {
    memchr::memchr(byte, text.as_bytes()).map(|place| (&text[..place], &text[place + 1..]))
}

/// Takes a value and the space after it off the front of `rest`.
#[inline]
pub(super) fn take_value<'a>(rest: &mut &'a str) -> &'a str {
    // Values are too short for a vector search to pay.
    let (value, after) =
        rest.split_at(rest.bytes().position(|byte| byte == b' ').unwrap_or(rest.len()));
    *rest = after.trim_ascii_start();
    value
}
