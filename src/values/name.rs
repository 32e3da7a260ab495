//! The name of a heap or a thread.

use bytemuck::{Pod, Zeroable};
use std::fmt;
use std::ops::Deref;

/// Up to 63 bytes of text, held in place so that a pause can copy it without allocating.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(pub(crate) NameWords);

/// A [`Name`] as plain words that atomics can carry. It keeps bytemuck out of the public API.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C, align(8))]
pub(crate) struct NameWords {
    length: u8,
    /// UTF-8 up to `length`, and zeros after it.
    bytes: [u8; Name::LONGEST],
}

impl Name {
    /// The most bytes that a name keeps.
    const LONGEST: usize = 63;

    /// Keeps as many whole characters of `text` as fit.
    pub(crate) fn new(text: &str) -> Self {
        Self(NameWords::new(text))
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        self.0.text()
    }
}

impl NameWords {
    pub(crate) fn new(text: &str) -> Self {
        let mut name = Self::zeroed();
        let length = text.floor_char_boundary(Name::LONGEST);
        name.bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
        Self { length: length as u8, ..name }
    }

    pub(crate) fn text(&self) -> &str {
        let bytes = self.bytes.get(..self.length.into()).unwrap_or_default();
        str::from_utf8(bytes).unwrap_or_default()
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
