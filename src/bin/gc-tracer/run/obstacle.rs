//! What, in a program's file, keeps a preloaded library from seeing its allocations.

use object::elf::PT_INTERP;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{FileKind, NativeEndian, Object, ObjectSymbol, ReadCache};
use rustix::fs::{Access, access};
use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub(super) enum Obstacle {
    Static,
    SetId,
    OwnMalloc,
    OtherMachine,
    Musl,
}

impl Obstacle {
    /// A file that we cannot read has none that we know of.
    pub(super) fn in_program(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        let changes = |bit, id, ours| metadata.mode() & bit != 0 && id != ours;
        if changes(libc::S_ISUID, metadata.uid(), rustix::process::getuid().as_raw())
            || changes(libc::S_ISGID, metadata.gid(), rustix::process::getgid().as_raw())
        {
            return Some(Self::SetId);
        }
        let data = &ReadCache::new(File::open(path).ok()?);
        if FileKind::parse(data).ok()? == FileKind::Elf32 {
            return Some(Self::OtherMachine);
        }
        let program = ElfFile64::<NativeEndian, _>::parse(data).ok()?;
        let ours = if cfg!(target_arch = "x86_64") {
            object::elf::EM_X86_64
        } else {
            object::elf::EM_AARCH64
        };
        if program.elf_header().e_machine(NativeEndian) != ours {
            return Some(Self::OtherMachine);
        }
        let mut headers = program.elf_program_headers().iter();
        let Some(loader) = headers.find(|header| header.p_type(NativeEndian) == PT_INTERP) else {
            // The loader has no loader of its own, and can be run by hand.
            let is_loader = path.file_name()?.as_bytes().starts_with(b"ld-linux");
            return (!is_loader).then_some(Self::Static);
        };
        if memchr::memmem::find(loader.data(NativeEndian, data).ok()?, b"/ld-musl").is_some() {
            return Some(Self::Musl);
        }
        let mut defined = program.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        defined.any(|symbol| symbol.name() == Ok("malloc")).then_some(Self::OwnMalloc)
    }

    /// The others would refuse to start with our libraries, or complain of them.
    pub(super) fn allows_preloading(self) -> bool {
        matches!(self, Self::Static | Self::SetId | Self::OwnMalloc)
    }

    pub(super) fn describe(self, program: &Path) -> String {
        let reason = match self {
            Self::Static => "it is statically linked",
            Self::SetId => "it is setuid or setgid, so the loader ignores LD_PRELOAD",
            Self::OwnMalloc => "its allocator is linked in, and comes before any preloaded one",
            Self::OtherMachine => "it was built for another kind of processor",
            Self::Musl => "it was built for musl, and our libraries need glibc",
        };
        format!("we cannot see what {} allocates: {reason}.", program.display())
    }
}

/// The file that the kernel will load for this command. For a script, that is its interpreter.
pub(super) fn program_behind(name: &Path) -> Option<PathBuf> {
    /// The kernel reads this much of a script's first line.
    const FIRST_LINE_BYTES: u64 = 256;

    let can_run = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let path = match name.as_os_str().as_bytes().contains(&b'/') {
        true => Some(name.to_owned()).filter(can_run)?,
        false => env::split_paths(&env::var_os("PATH")?).map(|one| one.join(name)).find(can_run)?,
    };
    let mut start = Vec::new();
    // A program that can be run may still not be readable.
    let _ = File::open(&path).and_then(|file| file.take(FIRST_LINE_BYTES).read_to_end(&mut start));
    let interpreter = start.strip_prefix(b"#!").and_then(|line| {
        line.trim_ascii_start().split(u8::is_ascii_whitespace).next().map(OsStr::from_bytes)
    });
    interpreter.map_or(&*path, Path::new).canonicalize().ok()
}
