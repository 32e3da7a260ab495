//! The paths in our environment variables.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;

/// The path that a variable's value means in this process: `%p` is its id, and `%%` a percent sign.
///
/// # Errors
/// If the value has any other `%`.
pub fn expand(value: &OsStr) -> io::Result<PathBuf> {
    let (mut path, mut bytes) = (Vec::new(), value.as_encoded_bytes().iter());
    while let Some(&byte) = bytes.next() {
        match (byte == b'%').then(|| bytes.next()) {
            None | Some(Some(b'%')) => path.push(byte),
            Some(Some(b'p')) => path.extend(std::process::id().to_string().bytes()),
            Some(_) => {
                let message = format!("in {value:?}, write %p for the process id or %% for %");
                return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
            }
        }
    }
    // SAFETY: these are an `OsStr`'s bytes, with only ASCII replaced by other ASCII.
    Ok(unsafe { OsString::from_encoded_bytes_unchecked(path) }.into())
}
