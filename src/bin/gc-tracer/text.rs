//! Text from a log or a profile, made safe to print, and warnings that carry it.

use std::borrow::Cow;
use std::fmt::Arguments;
use std::io::{self, Write};

pub(crate) fn warn(message: Arguments<'_>) {
    let line = format!("warning: {}\n", printable(&message.to_string()));
    // The report is still worth having if standard error is closed.
    let _ = io::stderr().write_all(line.as_bytes());
}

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
