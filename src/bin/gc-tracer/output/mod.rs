//! The forms of the report. Text from a log stays text in each.

pub(crate) mod csv;
pub(crate) mod html;
mod plots;
mod tables;
pub(crate) mod terminal;

use std::borrow::Cow;

const MEBIBYTE: f64 = (1 << 20) as f64;

/// Escapes whatever could break a line, steer a terminal, or reorder text.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = |character: char| {
        !character.is_control()
            && !matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.chars().all(is_plain) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        match is_plain(character) {
            true => escaped.push(character),
            false => escaped.extend(character.escape_debug()),
        }
    }
    escaped.into()
}
