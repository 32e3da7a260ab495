//! Adds a file to a folder of live files, and keeps the folder bounded.
//!
//! A forked child does this in a sample. So it takes nothing from `malloc`, and calls the kernel
//! directly, where no thread can be cancelled.

use super::liveness::is_kept;
use super::{Ending, SUFFIX, Source};
use crate::profile::pages::Pages;
use crate::profile::table::format::{Field, MAGIC, Peak};
use crate::profile::table::now_nanos;
use arrayvec::ArrayString;
use rustix::fd::{AsFd, BorrowedFd};
use rustix::fs::{self, AtFlags, Mode, OFlags, RawDir};
use rustix::io::{Errno, Result, pread};
use std::ffi::CStr;
use std::fmt::Write;
use std::mem::MaybeUninit;

/// With this many files in the folder, those of ended processes make room.
const MOST_FILES: usize = 64;
/// This many of those stay. It is fewer, so that most processes start without opening any.
const ENDED_FILES_KEPT: usize = 48;

const PREFIX: &str = "heap-";
type Name = ArrayString<80>;

pub(super) fn name(started_at_nanos: u64, process_id: u32, source: Source) -> Name {
    let mut name = Name::new();
    // There is room for the longest numbers.
    let _ = write!(name, "{PREFIX}{}-{process_id}-{source}{SUFFIX}", started_at_nanos / 1_000_000);
    name
}

/// Gives a new, empty file to `map`, and removes it again if that fails. It also returns the time
/// that is in the file's name.
pub(super) fn add_file<M>(
    folder: &CStr,
    source: Source,
    map: impl FnOnce(BorrowedFd<'_>) -> Result<M>,
) -> Result<(M, u64)> {
    let folder = fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    prune(folder.as_fd());
    // Processes in two containers can have one id.
    for started_at in (now_nanos()..).step_by(1_000_000).take(100) {
        let name = name(started_at, std::process::id(), source);
        // Without the right to write, its owner cannot truncate it by accident, which would kill us.
        match fs::openat(
            &folder,
            &*name,
            OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
            Mode::RUSR,
        ) {
            Ok(file) => {
                return map(file.as_fd())
                    .map(|mapped| (mapped, started_at))
                    .inspect_err(|_| _ = fs::unlinkat(&folder, &*name, AtFlags::empty()));
            }
            Err(Errno::EXIST) => {}
            Err(error) => return Err(error),
        }
    }
    Err(Errno::EXIST)
}

/// The file of a process that has ended. Those that compare less go first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ended {
    was_killed: bool,
    started_at: u64,
    peak_bytes: u64,
    name: Name,
}

/// Removes the oldest files of processes that exited, and then the oldest of those that were killed.
/// The file with the highest peak stays, since it is the one that a build of many processes is about.
fn prune(folder: BorrowedFd<'_>) {
    let (mut names, mut ended) = (Vec::new_in(Pages), Vec::new_in(Pages));
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let name = entry.file_name().to_str().ok().and_then(|name| Name::from(name).ok());
        if let Some(name) = name.filter(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
            && names.try_reserve(MOST_FILES).is_ok()
        {
            names.push(name);
        }
    }
    if names.len() < MOST_FILES || ended.try_reserve(names.len()).is_err() {
        return;
    }
    ended.extend(names.iter().filter_map(|&name| inspect(folder, name)));
    ended.sort_unstable();
    let highest = ended.iter().max_by_key(|file| file.peak_bytes).map(|file| file.name);
    for file in ended
        .iter()
        .filter(|file| Some(file.name) != highest)
        .take(ended.len().saturating_sub(ENDED_FILES_KEPT))
    {
        let _ = fs::unlinkat(folder, &*file.name, AtFlags::empty());
    }
}

/// `None` for a file that must stay: a running process's, another user's, or one that is not ours.
fn inspect(folder: BorrowedFd<'_>, name: Name) -> Option<Ended> {
    let flags = OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
    // A kill can leave a file without its header. So can a process that is only now making it,
    // which is why its name, and not its contents, says whose it is and how old.
    let mut numbers = name[PREFIX.len()..].split('-');
    let (started_at, process_id) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
    let file = fs::openat(folder, &*name, flags, Mode::empty()).ok();
    let file = file.filter(|file| !is_kept(file.as_fd(), &name, || [process_id]))?;
    let mut header = [0_u64; Field::Peak as usize + 1];
    pread(&file, bytemuck::cast_slice_mut::<_, u8>(&mut header), 0).ok()?;
    let field = |field| header[field as usize];
    [MAGIC, 0].contains(&field(Field::Magic)).then(|| Ended {
        was_killed: field(Field::Ending) == Ending::None as u64,
        started_at,
        peak_bytes: Peak(field(Field::Peak)).bytes(),
        name,
    })
}
