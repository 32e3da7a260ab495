//! Files that a reader never sees half written.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Replaces the file at `path` in one step, or leaves it as it was. An error names the path.
pub(super) fn replace(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    // A link, a pipe or a device must stay what it is, so those are written through.
    let written = if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        File::create(path).and_then(|mut file| write(&mut file))
    } else {
        let mut draft = path.as_os_str().to_owned();
        draft.push(format!(".{}.tmp", std::process::id()));
        let written = File::create(&draft).and_then(|mut file| write(&mut file));
        written
            .and_then(|()| fs::rename(&draft, path))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    };
    written.map_err(|error| cannot_write(path, &error))
}

pub(super) fn cannot_write(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
