//! Text from a log or a profile, made safe to print, and the messages that carry it.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

/// Writes one line to standard error. If that is closed, the output and the exit code still count.
pub(crate) fn tell(label: &str, message: impl Display) {
    let line = format!("{label}: {}\n", printable(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

pub(crate) fn warn(message: impl Display) {
    tell("warning", message);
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
