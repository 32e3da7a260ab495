//! Writes the metrics to a path, unless what is there belongs to someone else.

use super::errors::cannot_write;
use super::files;
#[cfg(unix)]
use crate::host::output::Descriptor;
use crate::host::{HeldFile, without_write_signals};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{self, Path, PathBuf};

pub(super) struct MetricsFile {
    path: PathBuf,
    /// The host's pipe or terminal that the path names, as `/dev/stdout` may.
    #[cfg(unix)]
    hosts_stream: Option<Descriptor>,
    writer: Option<Writer>,
}

impl MetricsFile {
    /// Checks that writing can be expected to work, and leaves `path` as it is.
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        let checked = path::absolute(path).and_then(|path| {
            #[cfg(unix)]
            let hosts_stream = hosts_stream(&path)?;
            match fs::metadata(&path) {
                Ok(old) if old.is_dir() => Err(io::ErrorKind::IsADirectory)?,
                Ok(old) if !old.is_file() => {}
                _ => files::check_replaceable(&path)?,
            }
            Ok(Self {
                path,
                #[cfg(unix)]
                hosts_stream,
                writer: Writer::living("self"),
            })
        });
        checked.map_err(|error| cannot_write(path, &error))
    }

    /// Fails with `ResourceBusy` if the file is an older process's.
    pub(super) fn write(&self, text: &str) -> io::Result<()> {
        let named = |error| cannot_write(&self.path, &error);
        #[cfg(unix)]
        if let Some(stream) = self.hosts_stream {
            let is_whole = stream.write(text.as_bytes()).map_err(named)? == text.len();
            return if is_whole { Ok(()) } else { Err(named(io::ErrorKind::WouldBlock.into())) };
        }
        if fs::metadata(&self.path).is_ok_and(|old| !old.is_file()) {
            return write_through(&self.path, text).map_err(named);
        }
        if let Some(older) = Writer::of(&self.path).filter(|&other| Some(other) < self.writer) {
            let message = format!("process {} is using it: give each its own file", older.id);
            return Err(named(io::Error::new(io::ErrorKind::ResourceBusy, message)));
        }
        let signed = self.writer.map(Writer::signature).unwrap_or_default() + text;
        files::replace(&self.path, |file| file.write_all(signed.as_bytes()))
    }
}

/// A pipe or a device must stay what it is, so it is not replaced. A pipe with no reader gets nothing.
fn write_through(path: &Path, text: &str) -> io::Result<()> {
    match HeldFile::open(File::options().write(true), path) {
        #[cfg(unix)]
        Err(error) if error.raw_os_error() == Some(libc::ENXIO) => Ok(()),
        stream => without_write_signals(|| stream?.write_all(text.as_bytes())),
    }
}

/// The descriptor that `path` names, if any. Fails if replacing the file would lose the host's output.
#[cfg(unix)]
fn hosts_stream(path: &Path) -> io::Result<Option<Descriptor>> {
    let named = Descriptor::named_by(path);
    let is_hosts = |file| Descriptor::outputs().chain(named).any(|output| output.had(&file));
    if fs::metadata(path).is_ok_and(|file| file.is_file() && is_hosts(file)) {
        let message = "the program's own output goes there: give the metrics a file of their own";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    Ok(named)
}

/// A process that writes a metrics file, and signs it in a comment on the first line.
///
/// Children inherit the path, by `fork` or through the environment. So the file stays with the
/// oldest of its writers for as long as that lives. This needs Linux's `/proc`.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Writer {
    /// In clock ticks since the machine started. It also tells apart two holders of one id.
    started: u64,
    id: u32,
}

impl Writer {
    fn living(process: &str) -> Option<Self> {
        let stat = HeldFile::read_text(format!("/proc/{process}/stat"))?;
        // The second field is the program's name, in brackets, and can hold any character.
        let (id, mut fields) = (stat.split(' ').next()?, stat.rsplit_once(") ")?.1.split(' '));
        let (state, started) = (fields.next()?, fields.nth(18)?);
        (state != "Z").then_some(Self { started: started.parse().ok()?, id: id.parse().ok()? })
    }

    /// The process that signed the file, if it still lives.
    fn of(path: &Path) -> Option<Self> {
        let mut start = String::new();
        HeldFile::open_to_read(path).ok()?.take(100).read_to_string(&mut start).ok()?;
        let id = start.strip_prefix(Self::OPENING)?.split_once(',')?.0;
        Self::living(id).filter(|writer| start.starts_with(&writer.signature()))
    }

    const OPENING: &str = "# Written by process ";

    fn signature(self) -> String {
        format!("{}{}, which started at tick {}.\n", Self::OPENING, self.id, self.started)
    }
}
