//! Checks what C passes in, and writes what it gets back.

use crate::results::{Failure, GCT_ERROR_IO, GCT_ERROR_NULL, GCT_ERROR_TOO_SMALL, Result};
use gc_tracer::host::{Interner, without_write_signals};
use std::ffi::{CStr, c_char, c_void};
use std::fmt::{self, Display, Write};
use std::fs::File;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::{io, ptr, slice};

/// A type that C holds by pointer.
pub(crate) trait Handle {
    const IF_NULL: &'static CStr;
}

impl<T: Handle> Handle for &T {
    const IF_NULL: &'static CStr = T::IF_NULL;
}

impl<T: Handle> Handle for &mut T {
    const IF_NULL: &'static CStr = T::IF_NULL;
}

impl<T: Handle> Handle for Box<T> {
    const IF_NULL: &'static CStr = T::IF_NULL;
}

impl<T> Handle for MaybeUninit<T> {
    const IF_NULL: &'static CStr =
        c"the place for the result is null: pass the address of a variable";
}

/// Gives each handle the message that says where to get one.
macro_rules! handles {
    ($($type:ident from $source:literal),* $(,)?) => {$(
        impl $crate::arguments::Handle for $type {
            const IF_NULL: &std::ffi::CStr = {
                let text = concat!("the ", stringify!($type), " is null: get one from ", $source, "\0");
                match std::ffi::CStr::from_bytes_with_nul(text.as_bytes()) {
                    Ok(text) => text,
                    Err(_) => unreachable!(),
                }
            };
        }
    )*};
}
pub(crate) use handles;

/// Refuses a null pointer.
#[inline]
pub(crate) fn need<T: Handle>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(|| Failure::new(GCT_ERROR_NULL, T::IF_NULL))
}

/// Gives C a new handle, or null if `make` fails.
pub(crate) fn give<T>(
    out: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce() -> Result<T>,
) -> Result {
    let out = need(out)?.write(ptr::null_mut());
    *out = Box::into_raw(Box::new(make()?));
    Ok(())
}

/// A `const char *`. Only C makes one, and promises that it is null or ends in a zero byte.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub(crate) const NULL: Self = Self(ptr::null());

    fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: see the type.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    fn needed(&self) -> Result<&[u8]> {
        let message = c"a string is null: pass text that ends in a zero byte";
        self.bytes().ok_or_else(|| Failure::new(GCT_ERROR_NULL, message))
    }

    pub(crate) fn utf8(&self) -> Result<&str> {
        str::from_utf8(self.needed()?)
            .map_err(|_| Failure::invalid(c"a string is not UTF-8: convert it first"))
    }

    /// For text that must not be refused. Null is empty.
    pub(crate) fn or_empty(&self) -> &[u8] {
        self.bytes().unwrap_or_default()
    }

    pub(crate) fn path(&self) -> Result<PathBuf> {
        #[cfg(unix)]
        return Ok(
            <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(self.needed()?).into()
        );
        #[cfg(not(unix))]
        Ok(self.utf8()?.into())
    }

    /// A copy that lasts as long as the process. Each text is copied only once.
    pub(crate) fn registered(&self) -> Result<&'static &'static str> {
        const LONGEST: usize = 1024;
        static COPIES: Interner = Interner::new(4096, 4096 * LONGEST);
        let text = self.utf8()?;
        (text.len() <= LONGEST).then(|| COPIES.intern(text)).flatten().ok_or_else(|| {
            Failure::invalid(
                c"a process can register 4,096 reasons and phase names, of 1,024 bytes each: \
                  use short, fixed texts, with no figures in them",
            )
        })
    }
}

/// Creates or empties the file at `path`, and has `write` fill it.
pub(crate) fn write_file(path: &Text, write: impl FnOnce(File) -> io::Result<()>) -> Result {
    let path = path.path()?;
    without_write_signals(|| File::create(&path).and_then(write)).map_err(|error| {
        Failure::formatted(GCT_ERROR_IO, format_args!("cannot write {}: {error}", path.display()))
    })
}

/// The `void *` that C wants back in its callback.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Context(*mut c_void);

// SAFETY: we never look behind it, and the header says on which threads each callback runs.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

pub(crate) fn need_callback<F>(callback: Option<F>) -> Result<F> {
    callback.ok_or_else(|| Failure::new(GCT_ERROR_NULL, c"the callback is null: pass a function"))
}

/// Every struct that can grow is longer than this, and no pointer is.
const LEAST_STRUCT_BYTES: usize = 16;

/// Fills the caller's version of a struct. What only that version has gets all bits set, which
/// reads as `GCT_UNKNOWN` or NaN.
///
/// # Safety
/// `out` must be null, or have room for `size` bytes.
pub(crate) unsafe fn write_struct<T>(value: &T, out: *mut T, size: usize) -> Result {
    if out.is_null() {
        return Err(Failure::new(GCT_ERROR_NULL, MaybeUninit::<T>::IF_NULL));
    } else if size < LEAST_STRUCT_BYTES {
        return Err(Failure::invalid(
            c"the size is too small: pass sizeof the struct, not of a pointer",
        ));
    }
    let (out, common) = (out.cast::<u8>(), size.min(size_of::<T>()));
    // SAFETY: both writes lie within `size` bytes.
    unsafe {
        out.copy_from_nonoverlapping(ptr::from_ref(value).cast(), common);
        out.add(common).write_bytes(0xff, size - common);
    }
    Ok(())
}

/// Reads the caller's version of a struct over `value`, which keeps what that version lacks.
///
/// # Safety
/// `from` must have `size` readable bytes, whose fields are valid for `T`.
pub(crate) unsafe fn read_struct<T>(from: *const T, size: usize, mut value: T) -> Result<T> {
    if size < LEAST_STRUCT_BYTES || !size.is_multiple_of(align_of::<T>()) {
        return Err(Failure::invalid(c"the struct's size is not set: start from gct_outcome_of"));
    }
    // SAFETY: the copy lies within both, and ends between two fields.
    unsafe { from.cast::<u8>().copy_to((&raw mut value).cast(), size.min(size_of::<T>())) };
    Ok(value)
}

/// Writes `text` and a zero byte, without allocating. If they do not fit, the buffer is left empty,
/// since half a log line would be taken for a damaged one.
///
/// # Safety
/// `buffer` must be null, or have room for `capacity` bytes.
pub(crate) unsafe fn write_text(
    text: Option<impl Display>,
    buffer: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Result {
    /// It goes on counting once the buffer is full.
    struct Filler<'a> {
        buffer: &'a mut [MaybeUninit<u8>],
        length: usize,
    }

    impl Write for Filler<'_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            if let Some(room) = self.buffer.get_mut(self.length..self.length + text.len()) {
                room.write_copy_of_slice(text.as_bytes());
            }
            self.length += text.len();
            Ok(())
        }
    }

    let buffer = match (buffer.is_null(), capacity) {
        (_, 0) => &mut [],
        (true, _) => {
            return Err(Failure::new(
                GCT_ERROR_NULL,
                c"the buffer is null: pass one, or a capacity of 0",
            ));
        }
        // SAFETY: the caller vouches for the room.
        (false, _) => unsafe { slice::from_raw_parts_mut(buffer.cast(), capacity) },
    };
    let mut filler = Filler { buffer, length: 0 };
    let _ = text.as_ref().map(|text| write!(filler, "{text}"));
    length.map(|length| length.write(filler.length));
    let fits = filler.length < capacity;
    filler.buffer.get_mut(if fits { filler.length } else { 0 }).map(|end| end.write(0));
    match text {
        None => Err(Failure::NONE),
        Some(_) if fits => Ok(()),
        Some(_) => Err(Failure::new(
            GCT_ERROR_TOO_SMALL,
            c"the buffer is too small: call again with room for the length and a zero byte",
        )),
    }
}
