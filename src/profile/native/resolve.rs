//! Names the addresses of a profile later, from the files that the program was built as.

use super::modules::Module;
use super::symbols::{self, SymbolFile};
use crate::profile::Frame;
use crate::profile::pprof::read::invalid;
use crate::profile::pprof::whole::Profile;
use flate2::read::GzDecoder;
use std::io::{self, Read, Write};
use std::path::Path;

const LARGEST_PROFILE_BYTES: u64 = 1 << 30;
const LINK_WITH_ID: &str = "Link with `-Wl,--build-id`, and take a new profile of that build";

/// Copies a native profile to `out`, with the names and lines that `files` have for its addresses.
///
/// Each file is an unstripped program or library, or its debug file, and is matched to the profile
/// by its build id. The result is what `write_profile` would have written with those files at hand.
/// Addresses in other modules keep the names that they have.
///
/// # Errors
/// Those of reading and writing, and [`InvalidData`](io::ErrorKind::InvalidData) if the profile is
/// not a gzipped native heap profile of up to 1 GiB unpacked, or a file is not a build that it
/// refers to, or has been stripped of its names. Nothing is written unless all the input is good.
pub fn resolve_names(
    profile: impl Read,
    files: &[impl AsRef<Path>],
    out: impl Write,
) -> io::Result<()> {
    let mut profile = Profile::decode(&unpack(profile)?)?;
    files.iter().try_for_each(|path| profile.name_from(path.as_ref()))?;
    profile.trim_plumbing();
    profile.write(out)
}

fn unpack(gzipped: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match GzDecoder::new(gzipped).take(LARGEST_PROFILE_BYTES + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 > LARGEST_PROFILE_BYTES => {
            Err(invalid("the profile is over 1 GiB"))
        }
        Ok(_) => Ok(bytes),
        Err(error) if error.raw_os_error().is_some() => Err(error),
        Err(error) => Err(invalid(format!("not a whole gzipped profile: {error}"))),
    }
}

impl Profile {
    /// Takes names from each module's [`files`](Module::files), or from their debug files. `root`
    /// is where the process's own `/` is seen from here.
    pub fn find_names(&mut self, root: &Path) {
        for module in 0..self.modules.len() {
            self.name_calls(module, |module, calls| {
                symbols::frames_under(root, module, calls, u64::MAX)
            });
        }
    }

    /// Takes names from an unstripped program or library, or from its debug file.
    ///
    /// # Errors
    /// If the file cannot be read, is none of the profile's modules, or has no names.
    pub fn name_from(&mut self, path: &Path) -> io::Result<()> {
        let named = SymbolFile::open(path).and_then(|file| self.name_from_file(&file));
        named.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    fn name_from_file(&mut self, file: &SymbolFile) -> io::Result<()> {
        let build_id = file.build_id();
        if self.modules.is_empty() {
            return Err(invalid(
                "the profile is not a native heap profile, so it has no addresses",
            ));
        }
        if build_id.is_empty() {
            return Err(invalid(format!("it has no build id to match it by. {LINK_WITH_ID}")));
        }
        if self.modules.iter().all(|module| module.build_id != build_id) {
            return Err(other_build(&build_id, &self.modules[0]));
        }
        let mut has_names = !file.is_stripped();
        for place in 0..self.modules.len() {
            let module = &mut self.modules[place];
            if module.build_id == build_id {
                let address = file.linked_address(module);
                module.linked_address =
                    address.ok_or_else(|| invalid("its code has another size"))?;
                // A stripped library still has the names that it exports.
                has_names |=
                    self.name_calls(place, |module, calls| file.frames(module, calls, u64::MAX));
            }
        }
        let stripped = "it is the right build, but has been stripped of its names. Give the file \
            that it was stripped from, or its debug file";
        if has_names { Ok(()) } else { Err(invalid(stripped)) }
    }

    /// Gives the calls in one module whatever frames `look_up` finds for their sorted addresses, and
    /// returns whether it found any.
    fn name_calls(
        &mut self,
        place: usize,
        look_up: impl FnOnce(&Module, &[u64]) -> Vec<Vec<Frame>>,
    ) -> bool {
        let module = &self.modules[place];
        let mut locations: Vec<_> = (self.locations.iter_mut())
            .filter(|one| one.module == Some(place) && module.code.contains(&one.address))
            .collect();
        locations.sort_unstable_by_key(|location| location.address);
        let calls: Vec<_> = locations.iter().map(|location| location.address).collect();
        let found = if calls.is_empty() { Vec::new() } else { look_up(module, &calls) };
        let mut has_any = false;
        for (location, frames) in locations.into_iter().zip(found) {
            if !frames.is_empty() {
                (location.frames, has_any) = (frames, true);
            }
        }
        has_any
    }
}

/// The error for a file that is none of the profile's modules.
fn other_build(build_id: &str, program: &Module) -> io::Error {
    let cause = format!("the profile is not of this build, whose id is {build_id}");
    let Module { path, build_id, .. } = program;
    invalid(match build_id.is_empty() {
        true => format!("{cause}. Its program, {path}, had no build id. {LINK_WITH_ID}"),
        false => format!(
            "{cause}. Its program was {path}, with the id {build_id}. Give the file that this was \
             stripped from, or its debug file: `readelf -n` shows a file's id. Building again \
             with other settings, even just `strip`, changes the id"
        ),
    })
}
