//! Turns a file or standard input into text, in chunks of whole lines.
//!
//! A thread of its own reads and decompresses each input. The main thread therefore never blocks
//! in a read, and can flush its output and notice Ctrl-C while a live pipe is silent.

pub(crate) mod interrupt;
pub(crate) mod order;
pub(crate) mod profiles;

use crate::text::warn;
use anyhow::{Context, Error, Result, anyhow, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use gc_tracer::profile::live::LiveFile;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fmt::Arguments;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

pub(crate) const STANDARD_INPUT: &str = "-";
const LONGEST_LINE_MIB: usize = 16;
/// This is just under the size from which glibc asks the system for each block anew.
const CHUNK_BYTES: usize = 120 << 10;
/// How many chunks the reading thread may be ahead by.
const QUEUED_CHUNKS: usize = 8;
/// How many opened files may wait for their turn.
const FILES_AHEAD: usize = 2;
/// How often a wait for input looks whether Ctrl-C was pressed.
const PATIENCE: Duration = Duration::from_millis(50);
/// A shorter file is read before a progress bar could be seen.
const LONG_FILE_BYTES: u64 = 32 << 20;

/// Why the reading thread stopped before the end of its input.
enum Failure {
    Read(io::Error),
    LongLine,
    LiveFile,
}

pub(crate) struct Input {
    path: PathBuf,
    bar: ProgressBar,
    chunks: Receiver<Result<Vec<u8>, Failure>>,
    /// What the decompressor said, if it could not reach the end.
    pub damage: Option<io::Error>,
}

impl Input {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let ((bytes, bar), (sender, chunks)) = (open_bytes(path)?, sync_channel(QUEUED_CHUNKS));
        std::thread::Builder::new().spawn(move || {
            if let Err(failure) =
                read_chunks(bytes, |chunk| sender.send(Ok(chunk.to_vec())).is_ok())
            {
                // If nobody listens any more, the failure no longer matters.
                let _ = sender.send(Err(failure));
            }
        })?;
        Ok(Self { path: path.into(), bar, chunks, damage: None })
    }

    /// Gives `each` every line, until the input ends or Ctrl-C is pressed. It gets `None` whenever
    /// the next line has yet to arrive.
    ///
    /// A line keeps its line break, and need not be UTF-8: the program's own output can be anything.
    pub(crate) fn read(
        &mut self,
        mut each: impl FnMut(&Self, Option<(u64, &[u8])>) -> Result<()>,
    ) -> Result<()> {
        let mut number = 0;
        // What has been read before Ctrl-C still counts, but a fast source must not keep us going.
        let mut chunks_after_interrupt = 0;
        while chunks_after_interrupt <= QUEUED_CHUNKS {
            let is_interrupted = interrupt::has_come();
            chunks_after_interrupt += usize::from(is_interrupted);
            let next = match self.chunks.try_recv() {
                Ok(next) => Ok(next),
                Err(_) => each(self, None).map(|()| self.chunks.recv_timeout(PATIENCE))?,
            };
            match next {
                Ok(Ok(chunk)) => {
                    for line in lines(&chunk) {
                        number += 1;
                        each(self, Some((number, line)))?;
                    }
                }
                // An error that is not the system's is the decompressor's.
                Ok(Err(Failure::Read(error))) if error.raw_os_error().is_none() => {
                    self.damage = Some(error);
                }
                Ok(Err(Failure::Read(error))) => {
                    return Err(error)
                        .with_context(|| format!("cannot read {}", name_of(&self.path)));
                }
                Ok(Err(Failure::LongLine)) => bail!(
                    "{}: line {} is longer than the limit of {LONGEST_LINE_MIB} MiB. If this is a \
                     log, keep only its GC lines, as `grep -a ' ms: '` does",
                    name_of(&self.path),
                    number + 1
                ),
                Ok(Err(Failure::LiveFile)) => return Err(not_a_log(&self.path)),
                Err(RecvTimeoutError::Timeout) if !is_interrupted => {}
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// Prints a warning that names this input, above its progress bar.
    pub(crate) fn warn(&self, message: Arguments<'_>) {
        self.bar.suspend(|| warn(format_args!("{}: {message}", name_of(&self.path))));
    }
}

/// Opens each path in turn. Another thread opens the short files a little ahead of their turn, or
/// a log in many files would wait for the start of each. A pipe must not be opened early, and a
/// long file would show its progress bar.
pub(crate) fn open_each<'a>(
    paths: &'a [&Path],
) -> Result<impl Iterator<Item = Result<Input>> + 'a> {
    let is_short_file = |path: &Path| {
        path != STANDARD_INPUT
            && path.metadata().is_ok_and(|file| file.is_file() && file.len() < LONG_FILE_BYTES)
    };
    let (sender, opened) = sync_channel(FILES_AHEAD);
    let owned: Vec<_> = paths.iter().map(PathBuf::from).collect();
    std::thread::Builder::new().spawn(move || {
        let mut early = owned.iter().map(|path| is_short_file(path).then(|| Input::open(path)));
        early.all(|input| sender.send(input).is_ok())
    })?;
    Ok(paths.iter().zip(opened).map(|(path, early)| early.unwrap_or_else(|| Input::open(path))))
}

/// What messages call an input.
pub(crate) fn name_of(path: &Path) -> String {
    match path == STANDARD_INPUT {
        true => "standard input".to_owned(),
        false => path.display().to_string(),
    }
}

/// The error for a heap profile that was given as a log.
pub(crate) fn not_a_log(path: &Path) -> Error {
    let (name, path) = (name_of(path), path.display());
    anyhow!("{name} is a heap profile, and not a GC log. Run `gc-tracer profile {path}`")
}

/// Undoes gzip, bzip2, xz or zstd, whatever the file is called. Other bytes pass through.
fn decompressed<'a>(bytes: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    // The first read comes here, because the decompressor would hide why it failed.
    let mut bytes = BufReader::new(bytes);
    bytes.fill_buf()?;
    match niffler::get_reader(Box::new(bytes)) {
        Ok((reader, _)) => Ok(reader),
        // It has under five bytes, which can hold nothing that we read.
        Err(niffler::Error::FileTooShort) => Ok(Box::new(io::empty())),
        Err(error) => Err(io::Error::other(error)),
    }
}

/// The bytes of an input, and the progress bar that reading them moves.
fn open_bytes(path: &Path) -> Result<(impl Read + Send + use<>, ProgressBar)> {
    let (bytes, length): (Box<dyn Read + Send>, _) = if path == STANDARD_INPUT {
        (Box::new(io::stdin()), 0)
    } else {
        let file = File::open(path).with_context(|| format!("cannot read {}", name_of(path)))?;
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        (Box::new(file), length)
    };
    let bar = match length {
        LONG_FILE_BYTES.. => ProgressBar::new(length)
            .with_style(ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}")?)
            .with_finish(ProgressFinish::AndClear),
        _ => ProgressBar::hidden(),
    };
    Ok((bar.wrap_read(bytes), bar))
}

/// Each line keeps its line break.
fn lines(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
        rest.split_off(..length).filter(|line| !line.is_empty())
    })
}

/// Gives `take` the text in chunks, for as long as it returns true. Each chunk ends with a line
/// break, except the input's last.
fn read_chunks(bytes: impl Read, mut take: impl FnMut(&[u8]) -> bool) -> Result<(), Failure> {
    let bytes = decompressed(bytes).map_err(Failure::Read)?;
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    // The buffer starts with `unended` bytes of a line whose end has yet to come.
    let (mut buffer, mut unended) = (vec![0; CHUNK_BYTES], 0);
    let result = loop {
        if unended == buffer.len() {
            buffer.resize(2 * unended, 0);
        }
        let room = unended..buffer.len().min(unended + CHUNK_BYTES);
        let new = match text.read(&mut buffer[room]) {
            Ok(0) => break Ok(()),
            Ok(length) => &buffer[unended..unended + length],
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => break Err(Failure::Read(error)),
        };
        if unended + memchr::memchr(b'\n', new).unwrap_or(new.len()) > LONGEST_LINE_MIB << 20 {
            return Err(Failure::LongLine);
        }
        let filled = unended + new.len();
        let whole = memchr::memrchr(b'\n', new).map_or(0, |end| unended + end + 1);
        if LiveFile::starts(&buffer[..filled]) {
            return Err(Failure::LiveFile);
        }
        if whole > 0 {
            if !take(&buffer[..whole]) {
                return Ok(());
            }
            buffer.copy_within(whole..filled, 0);
        }
        unended = filled - whole;
    };
    take(&buffer[..unended]);
    result
}
