//! Heap profiles as input. Unlike a log, each is read whole.

use super::decompressed;
use anyhow::{Context, Result, ensure};
use gc_tracer::profile::reading::Profile;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Unpacked, a profile may be this large.
const LARGEST_MIB: u64 = 256;

/// Undoes any compression.
pub(crate) fn unpack(packed: impl Read) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), LARGEST_MIB << 20);
    // A web server may have compressed it once more.
    let unpacked = decompressed(decompressed(packed)?);
    let read = unpacked.and_then(|unpacked| unpacked.take(limit + 1).read_to_end(&mut bytes));
    let length = read.context("it is cut or damaged")? as u64;
    ensure!(length <= limit, "unpacked, it is over the limit of {LARGEST_MIB} MiB");
    Ok(bytes)
}

pub(crate) fn is_pprof(path: &Path) -> bool {
    let is_whole = |file| unpack(file).is_ok_and(|bytes| Profile::decode(&bytes).is_ok());
    path.is_file() && File::open(path).is_ok_and(is_whole)
}
