//! A pprof file as a [`Heap`].

use super::heap::{Heap, date, file_name};
use crate::input::profiles::is_pprof;
use anyhow::{Result, anyhow, bail, ensure};
use gc_tracer::profile::reading::{Profile, RESIDENT};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

const MOST_COMMENTS: usize = 5;

/// How the files of other heap profilers start, with what they are and what to do about it.
const OTHER_FORMATS: [(&[u8], &str); 6] = [
    (
        b"\xff\xfe",
        "UTF-16 text. PowerShell's `>` does that to a profile, which cannot be undone: save it again, \
         as with `curl -o FILE`",
    ),
    (
        b"heap_v2/",
        "a heap dump of jemalloc's, in its own format. Convert it to pprof with the crate \
         pprof_util, or have the crate jemalloc_pprof write pprof. `jeprof --text PROGRAM FILE` \
         reads it as it is",
    ),
    (
        b"heap profile:",
        "a heap profile in the text format of gperftools or Go. Convert it with \
         `go tool pprof -proto PROGRAM FILE > heap.pb.gz`",
    ),
    (
        b"{\"head\":",
        "a .heapprofile of Chrome's or Node's. To convert a program's profiles to pprof, take \
         them with the npm package @datadog/pprof. Chrome's DevTools read it as it is, under Memory",
    ),
    (b"{\"snapshot\":", "a heap snapshot of Chrome's or Node's. Open it in DevTools, under Memory"),
    (b"desc: ", "a profile of Valgrind's massif. Read it with `ms_print FILE`"),
];

/// Reads an unpacked pprof file. `name` is what messages call it.
pub(super) fn read(name: String, bytes: &[u8]) -> Result<Heap> {
    let profile = decode(bytes)?;
    let mut heap = Heap { name, ..Heap::default() };
    let mut subject = profile.modules.first().and_then(|one| file_name(&one.path)).map(Into::into);
    for comment in &profile.header.comments {
        if let Some(bytes) = comment.strip_suffix(RESIDENT) {
            heap.moment.resident_bytes = bytes.parse().ok();
        } else if comment.starts_with("tracer ") {
            subject = Some(format!("the heap of {comment}"));
        } else if heap.notes.len() < MOST_COMMENTS {
            heap.notes.push(format!("Its file says: {}.", comment.trim_end_matches('.')));
        }
    }
    let subject = subject.map(|subject: String| format!(" of {subject}"));
    let time = Some(Duration::from_nanos(profile.header.time_nanos)).filter(|time| !time.is_zero());
    let time = time.and_then(|time| date(UNIX_EPOCH + time)).map(|date| format!(" at {date}"));
    if subject.is_some() || time.is_some() {
        let (subject, time) = (subject.unwrap_or_default(), time.unwrap_or_default());
        heap.notes.insert(0, format!("This is a profile{subject}{time}."));
    }
    Ok(Heap { profile, ..heap })
}

fn decode(bytes: &[u8]) -> Result<Profile> {
    if let Some((_, what)) = OTHER_FORMATS.iter().find(|(start, _)| bytes.starts_with(start)) {
        bail!("it is {what}");
    }
    Profile::decode(bytes).map_err(|error| match first_words(bytes) {
        Some(words) => anyhow!("it is not a pprof profile, but text that starts {words:?}"),
        None => error.into(),
    })
}

/// How a file starts if it is text, as the error page that `curl` saved in a profile's place is.
fn first_words(bytes: &[u8]) -> Option<String> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(40)]);
    let is_text = !start.contains(|one: char| one.is_control() && !one.is_whitespace());
    start.lines().next().filter(|line| is_text && !line.is_empty()).map(str::to_owned)
}

/// With `--save folder/*`, the shell puts some other file where the profile's name should be.
pub(super) fn check_destination(path: &Path) -> Result<()> {
    let has_contents = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    ensure!(
        !has_contents || is_pprof(path),
        "--save would overwrite {}, which is not a pprof file",
        path.display()
    );
    Ok(())
}
