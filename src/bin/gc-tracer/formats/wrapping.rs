//! Takes off what a log shipper, a terminal or a web page has put around a line.

use memchr::memmem;
use std::borrow::Cow;

/// Each line that we read has one of these: a GC line's unit of time, or words of a crash.
const SIGNS: [&str; 4] = [" ms:", "Last few GCs", "out of memory", "heap limit"];
/// A shipper may wrap another's JSON in its own, but not this many times over.
const DEEPEST: usize = 4;

/// Gives `each` the plain text of the line, which is several lines if a wrapper holds several.
///
/// Shippers agree on no key for the message, nor on what stands around their JSON. So any quoted
/// string that holds one of our lines is taken for it. That covers logfmt and quoted CSV too.
#[inline]
pub(super) fn unwrap<E>(
    line: &[u8],
    each: &mut dyn FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    unwrap_within(DEEPEST, line, each)
}

fn unwrap_within<E>(
    depth: usize,
    line: &[u8],
    each: &mut dyn FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    const ESCAPE: u8 = 0x1b;
    const NO_BREAK_SPACE: &str = "\u{a0}";
    if memchr::memchr3(b'"', ESCAPE, NO_BREAK_SPACE.as_bytes()[0], line).is_none() {
        return each(line);
    }
    let messages = if depth > 0 { messages(line) } else { Vec::new() };
    if !messages.is_empty() {
        let mut lines = messages.iter().flat_map(|message| message.split_inclusive('\n'));
        return lines.try_for_each(|line| unwrap_within(depth - 1, line.as_bytes(), each));
    }
    let plain: Cow<'_, [u8]> = match memchr::memchr2(ESCAPE, NO_BREAK_SPACE.as_bytes()[0], line) {
        None => line.into(),
        Some(_) => {
            let colourless = anstream::adapter::strip_bytes(line).into_vec();
            String::from_utf8_lossy(&colourless).replace(NO_BREAK_SPACE, " ").into_bytes().into()
        }
    };
    each(&plain)
}

fn has_sign(text: &[u8]) -> bool {
    SIGNS.iter().any(|sign| memmem::find(text, sign.as_bytes()).is_some())
}

/// The quoted strings in `line` that hold our lines, each ending with a line break.
fn messages(line: &[u8]) -> Vec<String> {
    let (mut messages, mut rest) = (Vec::<String>::new(), line);
    while let Some(quote) = memchr::memchr(b'"', rest) {
        let (before, quoted) = rest.split_at(quote);
        // A GC line that stands outside quotes is not wrapped, though it may be JSON itself.
        if before.len() > SIGNS[0].len() && has_sign(before) {
            break;
        }
        let mut strings = serde_json::Deserializer::from_slice(quoted).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else { break };
        rest = &quoted[strings.byte_offset()..];
        // A stray quote of the program's can pair up with the first one in a GC line.
        let is_closed = rest.first().is_none_or(|byte| !byte.is_ascii_alphanumeric());
        // Some shippers keep the original beside the message.
        let is_copy =
            |last: &String| text.contains(last.trim_ascii()) || last.contains(text.trim_ascii());
        if is_closed && has_sign(text.as_bytes()) && !messages.last().is_some_and(is_copy) {
            messages.push(if text.ends_with('\n') { text } else { text + "\n" });
        }
    }
    messages
}
