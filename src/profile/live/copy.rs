//! Keeps a table's live file equal to the table.
//!
//! Each change is copied by the thread that made it. A chunk that the file gains, whether the file is
//! new, has grown or has found room again, is copied whole while the other threads go on.

use super::mapping::Mapping;
use super::{Ending, Fact, Source, folder};
use crate::host::fork::Generation;
use crate::lockfree::sync::{Arc, AtomicU64, Relaxed};
use crate::lockfree::{Mirror, OnceBox, Published, TreiberStack};
use crate::profile::pages::Pages;
use crate::profile::samples::Samples;
use crate::profile::table::format::{CHUNK_CELLS, Field, Kind, MAGIC, VERSION, hash};
use crate::profile::table::{Cell, Table};
use crate::profile::workspace::Workspace;
use std::alloc::Global;
use std::ffi::CString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path};
use std::sync::Weak;
use std::{array, env, fs, io, iter, ptr};

/// The file grows this far ahead of the table, so that a sample seldom finds its cell missing.
const SPARE_CELLS: usize = CHUNK_CELLS / 4;

/// Making a file takes as long as hundreds of samples, so a full disk must not mean one for each.
const SAMPLES_BETWEEN_ATTEMPTS: u64 = 256;

/// The tables that have files, for the sake of `exit`.
static WITH_FILES: TreiberStack<Weak<Table>> = TreiberStack::new();

struct Settings {
    folder: CString,
    source: Source,
    /// A forked child may choose another folder than its parent's.
    later: OnceBox<Settings, Global>,
}

/// See the loom model `a_copy_that_appears_during_a_change_ends_up_with_it`.
pub(in crate::profile) struct LiveCopy {
    settings: OnceBox<Settings, Global>,
    /// The generation of the last process that began to make a file, which elects one thread for that.
    maker: AtomicU64,
    /// The samples that are to pass before another attempt, after there was no room for a file.
    samples_to_wait: AtomicU64,
    born_in: Generation,
    /// Null, or a box from [`Pages`] that lives as long as the table. It may be an ancestor's.
    mapping: Published<Mapping>,
}

impl Default for LiveCopy {
    fn default() -> Self {
        Self {
            settings: OnceBox::new(),
            maker: AtomicU64::new(0),
            samples_to_wait: AtomicU64::new(0),
            born_in: Generation::current(),
            mapping: Published::new(ptr::null_mut()),
        }
    }
}

impl Samples {
    pub(in crate::profile) fn keep_live_file(
        &self,
        folder: &Path,
        source: Source,
    ) -> io::Result<()> {
        let start = || {
            // The host may change its current folder before a child makes its own file.
            let folder = path::absolute(folder)?;
            fs::create_dir_all(&folder)?;
            let folder = CString::new(folder.into_os_string().into_vec())?;
            match self.live.settings() {
                Some(settings) if settings.folder == folder => Ok(()),
                _ => self.live.start(&self.0, Settings { folder, source, later: OnceBox::new() }),
            }
        };
        start().map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot keep a live file in {}: {error}", folder.display()),
            )
        })
    }
}

impl LiveCopy {
    fn start(&self, table: &Arc<Table>, settings: Settings) -> io::Result<()> {
        if !self.elect_maker() {
            return Err(io::Error::new(
                io::ErrorKind::AlreadyExists,
                "the profiler has one elsewhere",
            ));
        }
        let program = env::current_exe().unwrap_or_default();
        let program = program.as_os_str().as_bytes();
        table.add_record(Kind::Program, hash(program), program);
        match self.make_file(table, &settings) {
            // Lack of room is no error for the host. The samples that follow try again.
            Ok(()) => {}
            Err(error) if Mapping::is_lack_of_room(error) => self.maker.store(0, Relaxed),
            Err(error) => {
                self.maker.store(0, Relaxed);
                return Err(match error {
                    rustix::io::Errno::INVAL => io::Error::new(
                        io::ErrorKind::Unsupported,
                        "that needs Linux 5.14, and a file system that can be mapped",
                    ),
                    _ => error.into(),
                });
            }
        }
        self.settings().map_or(&self.settings, |earlier| &earlier.later).get_or_init(|| settings);
        note_exit_in(table);
        Ok(())
    }

    #[inline]
    fn settings(&self) -> Option<&Settings> {
        iter::successors(self.settings.get(), |settings| settings.later.get()).last()
    }

    fn elect_maker(&self) -> bool {
        let ours = Generation::current().to_bits().into();
        self.maker.load(Relaxed) != ours && self.maker.swap(ours, Relaxed) != ours
    }

    /// It takes nothing from `malloc`, since a forked child calls it in a sample.
    fn make_file(&self, table: &Table, settings: &Settings) -> rustix::io::Result<()> {
        let (mapping, started_at) =
            folder::add_file(&settings.folder, settings.source, Mapping::new)?;
        let [source, heap] = settings.source.to_words();
        let header = [
            (Field::Version, VERSION),
            (Field::ProcessId, std::process::id().into()),
            (Field::StartedAt, started_at),
            (Field::Source, source),
            (Field::Heap, heap),
            (Field::Magic, MAGIC),
        ];
        header.into_iter().for_each(|(field, value)| mapping.set(field, value));
        let mapping = Box::into_raw_with_allocator(mapping).0;
        self.mapping.replace(self.mapping.get(), mapping);
        // A child's peak is its own.
        if !self.born_in.is_current() {
            table.peak.store(0, Relaxed);
            table.raise_peak();
        }
        let fields = [
            (Field::Peak, &table.peak),
            (Field::Period, &table.switch.period),
            (Field::FoldedObjects, &table.folded[0]),
            (Field::FoldedBytes, &table.folded[1]),
            (Field::TruncatedSamples, &table.truncated),
            (Field::LostSamples, &table.lost),
        ];
        fields.into_iter().for_each(|(field, word)| self.copy_field(field, word));
        self.keep_up(table);
        Ok(())
    }

    /// This process's own file.
    #[inline]
    fn mapping(&self) -> Option<&Mapping> {
        // SAFETY: it is null or a box that lives as long as we do.
        unsafe { self.mapping.get().as_ref() }.filter(|mapping| mapping.is_ours())
    }

    #[inline]
    pub fn copy_cell(&self, number: u32, cell: &Cell) {
        Mirror::update(&cell.words, || self.mapping()?.cell(number));
    }

    #[inline]
    pub fn copy_word(&self, number: u32, cell: &Cell, place: usize) {
        Mirror::update(array::from_ref(&cell.words[place]), || {
            Some(array::from_ref(&self.mapping()?.cell(number)?[place]))
        });
    }

    #[inline]
    pub fn copy_field(&self, field: Field, word: &AtomicU64) {
        Mirror::update(array::from_ref(word), || self.mapping()?.field(field).map(array::from_ref));
    }

    #[inline]
    pub fn after_sample(&self, table: &Table) {
        match self.mapping() {
            Some(_) => self.keep_up(table),
            None if let Some(settings) = self.settings() => {
                self.make_file_in_sample(table, settings)
            }
            None => {}
        }
    }

    /// A child makes its file only when it needs one, so that `fork` and `exec` leave none.
    #[cold]
    #[inline(never)]
    fn make_file_in_sample(&self, table: &Table, settings: &Settings) {
        if self.samples_to_wait.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err()
            && self.elect_maker()
            && let Some(mut workspace) = Workspace::borrow()
            && workspace
                .own_stack
                .run(|| self.make_file(table, settings))
                .is_err_and(Mapping::is_lack_of_room)
        {
            self.samples_to_wait.store(SAMPLES_BETWEEN_ATTEMPTS, Relaxed);
            self.maker.store(0, Relaxed);
        }
    }

    #[inline(never)]
    fn keep_up(&self, table: &Table) {
        let Some(mapping) = self.mapping() else { return };
        // Every thread that finds the file short fills it, so none depends on one that is stopped.
        let wanted = (table.cells.len() + SPARE_CELLS).div_ceil(CHUNK_CELLS);
        while let chunk = mapping.whole_chunks.load(Relaxed) as usize
            && chunk < wanted
            && mapping.map(chunk)
        {
            self.copy_chunk(table, mapping, chunk);
        }
        self.copy_field(Field::InUse, &table.in_use_bytes);
        self.copy_field(Field::Cells, &table.cells.count);
        mapping.note_resident_memory();
    }

    #[inline(never)]
    fn copy_chunk(&self, table: &Table, mapping: &Mapping, chunk: usize) {
        // This fences, so a cell that the loop misses is one whose writer sees the new chunk.
        self.copy_field(Field::WholeChunks, &mapping.whole_chunks);
        table.cells.in_chunk(chunk).for_each(|(number, cell)| self.copy_cell(number, cell));
        mapping.whole_chunks.fetch_max(chunk as u64 + 1, Relaxed);
        self.copy_field(Field::WholeChunks, &mapping.whole_chunks);
    }

    pub fn note(&self, fact: Fact) {
        let Some(mapping) = self.mapping() else { return };
        match fact {
            // A child of `vfork` shares our memory, and its end is not ours.
            Fact::Ending(ending) if mapping.is_of_this_process_id() => {
                mapping.note_resident_memory();
                mapping.set(Field::Ending, ending as u64);
            }
            Fact::Ending(_) => {}
            Fact::AllocatedInAll(bytes) => mapping.set(Field::AllocatedInAll, bytes),
        }
    }
}

impl Drop for LiveCopy {
    fn drop(&mut self) {
        if let Some(mapping) = self.mapping().map(ptr::from_ref) {
            // SAFETY: it is the box from `make_file`, and nobody can use it any more.
            drop(unsafe { Box::from_raw_in(mapping.cast_mut(), Pages) });
        }
    }
}

/// Has `exit` mark the table's file, so that it is not taken for a killed process's.
fn note_exit_in(table: &Arc<Table>) {
    extern "C" fn at_exit() {
        WITH_FILES.retain(|table| {
            table.upgrade().inspect(|table| table.live.note(Fact::Ending(Ending::Exited)));
            false
        });
    }
    /// It publishes nothing, so it needs no loom model.
    static IS_INSTALLED: AtomicU64 = AtomicU64::new(0);
    if IS_INSTALLED.swap(1, Relaxed) == 0 {
        // SAFETY: the handler is a plain function, which does not unwind.
        unsafe { libc::atexit(at_exit) };
    }
    WITH_FILES.retain(|table| table.strong_count() > 0);
    WITH_FILES.push(Arc::downgrade(table));
}
