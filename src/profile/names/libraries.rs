//! The one list of frames that are not the program's own.
//!
//! A stack starts at its first frame that is not plumbing, so that a profile ranks the program's
//! call sites and not the allocator. The command then leads past libraries to the program's code.

use super::short::without_generics;
use crate::profile::Frame;
use Origin::{Library, Own, Plumbing};

/// Whose code a frame is, from the nearest to the program's author to the farthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The program's, as far as can be told.
    Own,
    /// A dependency's, the language's or the system's.
    Library,
    /// An allocator's, a profiler's or a standard container's, which only passes an allocation on.
    Plumbing,
}

/// For pprof to apply once it has found the names of a profile that lacks them. It cuts a stack at
/// the outermost match, so this has only functions that never call the program back.
pub(in crate::profile) const DROP_FRAMES: &str = "(__rustc::)?__rust_(alloc|alloc_zeroed|realloc)\
    |<?(gc_tracer::profile::native|gc_tracer_malloc|alloc::alloc|alloc::raw_vec)::.*";

/// Lists of words that are parted by spaces. The first list with a match decides.
type Rules = [(Origin, &'static str)];

/// Parts of the paths of source files.
const FILES: &Rules = &[
    // A closure can be inlined into the shim that calls it.
    (Library, "/ops/function.rs /bits/std_function.h"),
    (
        Plumbing,
        "/library/alloc/ /library/core/ /library/std/src/collections/ /library/std/src/alloc.rs \
         /library/std/src/thread/local.rs /hashbrown-0. /src/profile/native/ /tikv-jemalloc \
         /include/c++/ /crystal/lib/gc /crystal/src/gc /crystal/lib/pointer.cr \
         /crystal/src/pointer.cr",
    ),
    (
        Library,
        "/rustc/ /rust/deps/ /rustlib/src/ /registry/src/ /git/checkouts/ /sysdeps/ /usr/include/ \
         /pkg/mod/ /vendor/ /node_modules/ /node: /site-packages/ /crystal/lib/ /crystal/src/",
    ),
];

/// Functions' names. A `*` at the end stands for any text.
const NAMES: &Rules = &[
    (Library, "core::ops::function::* std::_Function_handler* __rust_begin_short_backtrace"),
    (
        Plumbing,
        "gc_tracer::profile::* gc_tracer::allocator::* gc_tracer_malloc::* gc_tracer_bdwgc::* \
         __rust* alloc::* core::* hashbrown::* std::alloc::* std::collections::* \
         std::thread::local::* \
         malloc calloc realloc reallocarray memalign posix_memalign aligned_alloc valloc \
         strdup strndup __strdup __strndup xmalloc xcalloc xrealloc xstrdup GC_malloc* GC_realloc \
         __gnu_cxx::* std::_* std::allocator* std::basic_string* std::vector::* std::deque::* \
         std::map::* std::set::* std::unordered_* std::make_shared std::make_unique \
         tikv_jemallocator::* _rjem_* je_* mallocx rallocx imalloc* prof_backtrace* \
         prof_tctx_create prof_alloc_prep",
    ),
    // Without a file, only the crates that lie on nearly every stack of a server can be told.
    (
        Library,
        "std::* actix_http::* actix_rt::* axum::* futures_core::* futures_util::* hyper::* \
         hyper_util::* rayon_core::* tokio::* tower::* tower_http::* serde* \
         _start __libc_start* start_thread __clone* clone clone3",
    ),
];

/// Parts of the paths of shared libraries.
const SHARED_LIBRARIES: &Rules = &[
    (Plumbing, "/libgc_tracer_ /libgc.so /libjemalloc /libmimalloc /libtcmalloc"),
    (Library, "/usr/lib/ /usr/lib64/ /lib/x86_64- /lib/aarch64- /libc.so /ld-linux /ld-musl"),
];

/// The first parts of the import paths of Go's standard library, which can be installed anywhere.
const GO_PACKAGES: &str = "archive bufio bytes compress container context crypto database debug \
    embed encoding errors expvar flag fmt go hash html image index internal io iter log maps math \
    mime net os path reflect regexp runtime slices sort strconv strings sync syscall testing text \
    time unicode unique";

fn look_up(rules: &Rules, matches: impl Fn(&str) -> bool) -> Origin {
    let rule = rules.iter().find(|(_, words)| words.split(' ').any(&matches));
    rule.map_or(Own, |&(origin, _)| origin)
}

impl Origin {
    /// With `debug = "line-tables-only"` an inlined frame's name has no path, so the file comes first.
    pub fn of(frame: &Frame) -> Self {
        let file = format!("/{}", frame.file.replace('\\', "/"));
        if file.ends_with(".go") || file.ends_with(".s") {
            let package = frame.function.split(['/', '.']).next();
            if GO_PACKAGES.split(' ').any(|standard| Some(standard) == package) {
                return Library;
            }
        }
        match look_up(FILES, |part| file.contains(part)) {
            Own => Self::of_name(&without_generics(&frame.function)),
            origin => origin,
        }
    }

    /// The origin of all the code in the shared library at `path`.
    pub(in crate::profile) fn of_shared_library(path: &str) -> Self {
        look_up(SHARED_LIBRARIES, |part| path.contains(part))
    }

    fn of_name(name: &str) -> Self {
        let of_path = |path: &str| {
            look_up(NAMES, |word| match word.strip_suffix('*') {
                Some(start) => path.starts_with(start),
                None => path == word,
            })
        };
        if name.starts_with("operator new") {
            return Plumbing;
        }
        let qualified = name.strip_prefix('<').filter(|rest| rest.contains(">::"));
        let Some(qualified) = qualified else { return of_path(name) };
        let Some((its_type, its_trait)) = qualified.rsplit_once(" as ") else {
            // Only the standard library has methods on types such as `[u8]`.
            return qualified.strip_prefix("dyn ").map_or(Plumbing, of_path);
        };
        let its_type = its_type.trim_start_matches(['<', '&', '[', '(']).trim_start_matches("mut ");
        // The code is in the type's crate or in the trait's. A type without a path is generic or
        // built in, and `alloc` implements its own traits, such as `ToString`, for everyone.
        match (of_path(its_type), of_path(its_trait)) {
            (_, origin) if !its_type.contains("::") || its_trait.starts_with("alloc::") => origin,
            (Plumbing, _) if its_trait.starts_with("std::") => Plumbing,
            (of_type, of_trait) => of_type.min(of_trait),
        }
    }
}

/// How many of a call's frames, from the innermost inlined one out, are plumbing.
pub(in crate::profile) fn leading_plumbing(frames: &[Frame]) -> usize {
    frames.iter().take_while(|frame| Origin::of(frame) == Plumbing).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_names_and_short_ones_have_the_same_origin() {
        for (name, file, origin) in [
            ("<alloc::vec::Vec<app::Job>>::push", "", Plumbing),
            ("alloc::vec::Vec<T,A>::push", "", Plumbing),
            ("<app::Queue<alloc::string::String>>::push", "", Own),
            ("app::keep::<alloc::vec::Vec<u8>>", "", Own),
            ("<alloc::vec::Vec<u8> as std::io::Write>::write", "", Plumbing),
            ("<alloc::vec::Vec<u8> as codec::Decode>::decode", "", Own),
            ("<app::Job as core::clone::Clone>::clone", "", Own),
            ("<app::Job as alloc::string::SpecToString>::spec_to_string", "", Plumbing),
            ("<[app::Job]>::to_vec", "", Plumbing),
            ("<F as core::ops::function::FnOnce<()>>::call_once", "", Library),
            ("<app::main::{closure#0} as core::ops::function::FnOnce<()>>::call_once", "", Own),
            ("<tokio::task::Task<app::Job>>::poll", "", Library),
            ("push<u8>", "/rustc/0a1b/library/alloc/src/vec/mod.rs", Plumbing),
            ("<alloc::string::String as serde::De>::de", "/c/registry/src/x/serde/de.rs", Library),
            ("backtrace::capture::Backtrace::new", "/c/registry/src/x/backtrace-0.3/a.rs", Library),
            ("std::vector<int>::push_back", "", Plumbing),
            ("operator new[]", "", Plumbing),
            ("malloc_stats_of_mine", "", Own),
            ("encoding/json.Marshal", "/opt/go/src/encoding/json/encode.go", Library),
            ("runtime.systemstack", "/opt/go/src/runtime/asm_amd64.s", Library),
            ("*GC::malloc_atomic", "/usr/lib/crystal/lib/gc/boehm.cr", Plumbing),
            ("*String#*", "/usr/share/crystal/src/string.cr", Library),
            ("<module>", "shop.py", Own),
            ("<dyn app::Store>::put", "", Own),
            ("shop/cart.Add", "/home/shop/cart/add.go", Own),
            ("readFileSync", "node:fs", Library),
        ] {
            for name in [name, &without_generics(name)] {
                assert_eq!(Origin::of(&Frame::new(name, file, 1)), origin, "{name}");
            }
        }
    }

    #[test]
    fn pprof_drops_the_allocator_by_whole_names_and_by_short_ones() {
        let pattern = regex::Regex::new(&format!("^({DROP_FRAMES})$")).unwrap();
        for (name, is_dropped) in [
            ("__rustc::__rust_alloc", true),
            ("<alloc::raw_vec::RawVec<app::Job>>::grow_one", true),
            ("alloc::raw_vec::RawVec<T,A>::grow_one", true),
            ("<gc_tracer::profile::native::A<B> as core::alloc::GlobalAlloc>::alloc", true),
            ("<app::Pool<alloc::alloc::Global>>::take", false),
            ("app::keep::<alloc::raw_vec::RawVec<u8>>", false),
        ] {
            for name in [name, &without_generics(name)] {
                assert_eq!(pattern.is_match(name), is_dropped, "{name}");
            }
        }
    }
}
