//! Native stacks, against the system's unwinder.

use crate::Own;
use crate::decoded::{IN_USE_BYTES, Profile};
use crate::native::branch;
use std::ffi::CString;
use std::hint::black_box;
use std::path::Path;
use std::process::Command;

/// Takes a sample, and checks that the frames above this one are those that the system finds.
#[inline(never)]
extern "C" fn compare_with_system() {
    let mut theirs = Vec::new();
    backtrace::trace(|frame| {
        theirs.extend((frame.ip().addr() as u64).checked_sub(1));
        true
    });
    let is_here = |&call: &u64| {
        let mut is_here = false;
        backtrace::resolve((call + 1) as *mut _, |symbol| {
            is_here = symbol
                .name()
                .is_some_and(|name| format!("{name:#}").ends_with("::compare_with_system"));
        });
        is_here
    };
    let callers = &theirs[theirs.iter().position(is_here).unwrap() + 1..];
    // The second walk finds its rules in the cache.
    for _ in 0..2 {
        let heap = Own::new();
        heap.sample(100);
        let profile = Profile::read(|out| heap.0.write_profile_without_names(out));
        let ours: Vec<_> = profile.stack(&profile.samples[0]).map(|frame| frame.address).collect();
        let ours = &ours[ours.iter().position(is_here).unwrap() + 1..];
        // Only we mark the end of the tables, and give an interrupted instruction's own address.
        let ours = ours.strip_suffix(&[0]).unwrap_or(ours);
        // LLVM's unwinder also leaves out the frame that has no table, which is musl's.
        let ours = &ours[..ours.len() - usize::from(cfg!(target_env = "musl"))];
        let is_same = |(ours, theirs): (&u64, &u64)| ours.wrapping_sub(*theirs) <= 1;
        assert!(
            ours.len() == callers.len() && ours.iter().zip(callers).all(is_same),
            "{ours:x?} {callers:x?}"
        );
    }
}

#[test]
fn stacks_equal_the_system_s_through_plain_and_realigned_frames() {
    #[repr(align(256))]
    struct Aligned(#[allow(dead_code, reason = "it only takes room")] [u8; 300]);
    #[inline(never)]
    fn realigned(then: &mut dyn FnMut()) {
        let mut local = Aligned([0; 300]);
        black_box(&mut local);
        then();
        black_box(&mut local);
    }
    for depth in [0, 20, 150, 450] {
        realigned(&mut || branch(0x5a5a, depth, &mut || realigned(&mut || compare_with_system())));
    }
}

/// Builds `source` into a library, and calls its `enter` with the comparison. Returns `enter`'s address.
pub fn through_library(folder: &Path, source: &str, then: extern "C" fn()) -> usize {
    let (file, library) = (folder.join("plugin.c"), folder.join("plugin.so"));
    std::fs::write(&file, source).unwrap();
    let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    compiler
        .args(["-shared", "-fPIC", "-O1", "-fomit-frame-pointer", "-o"])
        .args([&library, &file]);
    assert!(compiler.status().unwrap().success());
    let path = CString::new(library.to_str().unwrap()).unwrap();
    // SAFETY: each of the tests' libraries has an `enter` of this type, which is not used once closed.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        let enter = libc::dlsym(handle, c"enter".as_ptr());
        assert!(!handle.is_null() && !enter.is_null());
        std::mem::transmute::<*mut libc::c_void, extern "C" fn(extern "C" fn())>(enter)(then);
        assert_eq!(libc::dlclose(handle), 0);
        enter.addr()
    }
}

#[test]
fn stacks_equal_the_system_s_through_a_library_that_replaces_another_at_its_address() {
    crate::processes::in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        // The libraries' code differs only in the size of one frame.
        let addresses = [1000, 2000, 3000, 4000].map(|bytes| {
            let source = format!(
                "void enter(void (*then)(void)) {{ volatile char room[{bytes}]; room[500] = 1; then(); room[500] = 2; }}"
            );
            through_library(folder.path(), &source, compare_with_system)
        });
        let is_reused = addresses.windows(2).any(|pair| pair[0] == pair[1]);
        assert!(is_reused || cfg!(target_env = "musl"), "no address was reused");
    });
}

#[test]
fn a_library_that_was_loaded_later_is_named() {
    extern "C" fn check() {
        let heap = Own::new();
        heap.sample(100);
        assert_eq!(heap.profile().through("in_the_plugin")[IN_USE_BYTES], 100.0);
    }
    let source = "volatile int calls;
        __attribute__((noinline)) static void in_the_plugin(void (*then)(void)) { then(); calls++; }
        void enter(void (*then)(void)) { in_the_plugin(then); calls++; }";
    through_library(tempfile::tempdir().unwrap().path(), source, check);
}

#[test]
fn a_plugin_that_was_unloaded_keeps_its_leak_when_another_takes_its_address() {
    static HEAP: std::sync::LazyLock<Own> = std::sync::LazyLock::new(Own::new);
    extern "C" fn leak<const BYTES: usize>() {
        HEAP.sample(BYTES);
    }
    crate::processes::in_own_process(|| {
        let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let plugins = [
            ("first", leak::<100> as extern "C" fn()),
            ("other", leak::<200>),
            ("third", leak::<300>),
        ];
        let addresses = Vec::from_iter(folders.iter().zip(plugins).map(|(folder, (name, leak))| {
            let source = format!(
                "volatile int calls;
                __attribute__((noinline)) static void in_the_{name}(void (*then)(void)) {{ then(); calls++; }}
                void enter(void (*then)(void)) {{ in_the_{name}(then); calls++; }}"
            );
            through_library(folder.path(), &source, leak)
        }));
        assert!(addresses[1] == addresses[2] || cfg!(target_env = "musl"), "no address was reused");
        let profile = HEAP.profile();
        let leaked =
            plugins.map(|(name, _)| profile.through(&format!("in_the_{name}"))[IN_USE_BYTES]);
        assert_eq!(leaked, [100.0, 200.0, 300.0]);
    });
}

#[test]
#[cfg(all(target_env = "gnu", target_arch = "x86_64"))]
fn stacks_equal_the_system_s_on_a_coroutine_in_a_signal_handler_and_over_alloca() {
    // The coroutine's stack lies between two pages that fault when they are read.
    let source = "#include <alloca.h>
        #include <signal.h>
        #include <sys/mman.h>
        #include <ucontext.h>
        static void (*callback)(void);
        static volatile int bytes = 777;
        static void with_alloca(void) { volatile char *room = alloca(bytes); callback(); room[0] = 1; }
        __attribute__((noinline)) static void realigned(void) {
            volatile char room[bytes], aligned[64] __attribute__((aligned(64)));
            callback();
            room[0] = aligned[0];
        }
        static void on_signal(int number) { with_alloca(); }
        void enter(void (*then)(void)) {
            callback = then;
            with_alloca();
            realigned();
            signal(SIGUSR2, on_signal);
            raise(SIGUSR2);
            signal(SIGUSR2, SIG_DFL);
            char *stack = (char *)mmap(0, 3 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + (1 << 20);
            mprotect(stack, 1 << 20, PROT_READ | PROT_WRITE);
            ucontext_t caller, coroutine;
            getcontext(&coroutine);
            coroutine.uc_stack.ss_sp = stack;
            coroutine.uc_stack.ss_size = 1 << 20;
            coroutine.uc_link = &caller;
            makecontext(&coroutine, with_alloca, 0);
            swapcontext(&caller, &coroutine);
        }";
    through_library(tempfile::tempdir().unwrap().path(), source, compare_with_system);
}

#[test]
fn a_stack_is_whole_to_512_frames_and_keeps_both_ends_beyond() {
    #[inline(never)]
    fn outer_end(depth: u32, heap: &Own) {
        branch(0, depth, &mut || _ = black_box(heap.sample(100)));
        black_box(());
    }
    for depth in [150, 485, 600, 2000] {
        let heap = Own::new();
        outer_end(depth, &heap);
        let profile = heap.profile();
        let names = profile.names(&profile.samples[0]);
        let place = |text: &str| names.iter().position(|name| name.ends_with(text));
        let levels = names.iter().filter(|name| name.ends_with("::branch")).count() as u32;
        assert_eq!(place("Own::sample"), Some(0));
        if depth < 512 {
            assert_eq!((levels, place("[truncated]")), (depth + 1, None));
        } else {
            assert!(
                levels >= 485
                    && (256..place("::outer_end").unwrap())
                        .contains(&place("[truncated]").unwrap())
            );
        }
        // musl's own code has no tables, so there every stack ends with a mark.
        let root = profile.stack(&profile.samples[0]).last().unwrap();
        assert_eq!(root.mapping == 0, cfg!(target_env = "musl"), "{names:?}");
    }
}

#[test]
fn a_mapping_s_offset_leads_to_the_same_code_in_its_file() {
    let heap = Own::new();
    heap.sample(100);
    let profile = Profile::read(|out| heap.0.write_profile_without_names(out));
    let program = &profile.mappings[0];
    assert_eq!(
        Path::new(&profile.strings[program.file as usize]),
        std::env::current_exe().unwrap()
    );
    let code = compare_with_system as *const [u8; 32];
    assert!((program.start..program.limit).contains(&(code.addr() as u64)));
    let offset = (code.addr() as u64 - program.start + program.file_offset) as usize;
    let file = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    // SAFETY: the function is longer than that, and code can be read.
    assert_eq!(file[offset..][..32], unsafe { *code });
}
