//! The live file, as its writer leaves it.

use crate::common::assert_near;
use crate::decoded::{ALLOCATED_OBJECTS, IN_USE_BYTES};
use crate::guest::{bulky_stack, guest, stack};
use crate::host::{bare_sampler, churn, set_limit};
use crate::processes::{from_forked_child, in_own_process};
use crate::{HEAP, Own};
use gc_tracer::Tracer;
use gc_tracer::profile::GuestProfiler;
use gc_tracer::profile::live::{Ending, LiveFile, LiveSample, Summary};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{mem, ptr, thread};
use tempfile::{TempDir, tempdir};

/// From the oldest to the newest.
pub fn files(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut files =
        Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    files.sort();
    files
}

fn read(path: &Path) -> LiveFile {
    LiveFile::read(&File::open(path).unwrap()).unwrap()
}

fn file_of(folder: &TempDir, pid: u64) -> LiveFile {
    read(
        files(folder)
            .iter()
            .find(|path| path.to_str().unwrap().contains(&format!("-{pid}-")))
            .unwrap(),
    )
}

/// The bytes of some samples, by their innermost functions.
pub fn bytes_by_name(file: &LiveFile, has: fn(&LiveSample) -> bool) -> Vec<(&str, u64)> {
    let mut sums = BTreeMap::new();
    for sample in file.samples.iter().filter(|sample| has(sample)) {
        let innermost = file.profile.samples[sample.stack].stack.first();
        let frame = innermost.and_then(|&place| file.profile.locations[place].frames.first());
        *sums.entry(frame.map_or("", |frame| &*frame.function)).or_default() +=
            sample.weight.bytes as u64;
    }
    sums.into_iter().collect()
}

pub fn in_use(file: &LiveFile) -> Vec<(&str, u64)> {
    bytes_by_name(file, |sample| sample.in_use)
}

pub fn at_peak(file: &LiveFile) -> Vec<(&str, u64)> {
    bytes_by_name(file, |sample| sample.at_peak)
}

fn live_guest() -> (GuestProfiler, TempDir) {
    let (profiler, folder) = (guest(1), tempdir().unwrap());
    profiler.keep_live_file(&folder).unwrap();
    (profiler, folder)
}

/// A child that has run `work` up to its call of `ready`. Dropping this kills it.
struct Child(libc::pid_t);

impl Child {
    fn start(work: impl FnOnce(&mut dyn FnMut())) -> Self {
        let (mut reader, mut writer) = io::pipe().unwrap();
        // SAFETY: the child runs only what is under test, until it is killed.
        unsafe {
            let pid = libc::fork();
            if pid == 0 {
                libc::alarm(120);
                work(&mut || writer.write_all(&[0]).unwrap());
                loop {
                    libc::pause();
                }
            }
            drop(writer);
            reader.read_exact(&mut [0]).unwrap();
            Self(pid)
        }
    }

    fn signal_and_wait(&self, signal: libc::c_int) {
        // SAFETY: the process is our child.
        unsafe {
            libc::kill(self.0, signal);
            libc::waitpid(self.0, ptr::null_mut(), libc::WUNTRACED);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal_and_wait(libc::SIGKILL);
    }
}

#[test]
fn a_file_has_what_was_sampled_before_it_and_a_dropped_token_leaves_it_at_once() {
    let (profiler, folder) = (guest(1), tempdir().unwrap());
    let mut sampler = profiler.sampler();
    let early: Vec<_> = (0..5000).map(|_| sampler.allocated(100, stack("early"))).collect();
    profiler.keep_live_file(folder.path().join("made/for it")).unwrap();
    let _late = sampler.allocated(700, stack("late"));
    let [path] = &files(folder.path().join("made/for it"))[..] else { panic!("not one file") };
    assert_eq!(in_use(&read(path)), [("early", 500_000), ("late", 700)]);
    drop(early);
    let file = read(path);
    assert_eq!(
        (in_use(&file), at_peak(&file)),
        (vec![("late", 700)], vec![("early", 500_000), ("late", 700)])
    );
    assert_eq!(
        (file.summary.is_alive, file.summary.process_id, file.gaps),
        (true, std::process::id(), vec![])
    );
    assert_eq!(Path::new(&file.program), std::env::current_exe().unwrap());
    assert_eq!(fs::metadata(path).unwrap().mode() & 0o777, 0o400);
}

#[test]
fn a_file_switches_sampling_on_and_a_bad_folder_is_an_error_that_names_it() {
    let (profiler, folder) = (GuestProfiler::new(Tracer::new().id()), tempdir().unwrap());
    let error = profiler.keep_live_file("/dev/null/heaps").unwrap_err().to_string();
    assert!(error.starts_with("cannot keep a live file in /dev/null/heaps: "), "{error}");
    assert!(profiler.keep_live_file("/proc").is_err());
    assert!(profiler.sampler().allocated(1 << 30, stack("off")).is_none());
    [(); 2].into_iter().for_each(|()| profiler.keep_live_file(&folder).unwrap());
    assert!(profiler.sampler().allocated(1 << 30, stack("on")).is_some());
    assert_eq!(files(&folder).len(), 1);
    assert_eq!(
        profiler.keep_live_file(tempdir().unwrap()).unwrap_err().kind(),
        io::ErrorKind::AlreadyExists
    );
}

#[test]
fn the_peak_outlives_its_samples_until_there_is_a_higher_one() {
    let (profiler, folder) = live_guest();
    let mut sampler = profiler.sampler();
    let mut spike = |name, count| {
        drop(Vec::from_iter((0..count).map(|_| sampler.allocated(1000, stack(name)))));
        (0..20_000).for_each(|site| drop(sampler.allocated(100, stack(&site.to_string()))));
    };
    spike("first", 300);
    spike("lower", 299);
    assert_eq!(at_peak(&read(&files(&folder)[0])), [("first", 300_000)]);
    spike("higher", 301);
    let file = read(&files(&folder)[0]);
    assert_eq!((at_peak(&file), in_use(&file)), (vec![("higher", 301_000)], vec![]));
    assert_eq!(file.peak_time, file.samples.last().map(|sample| sample.time));
}

#[test]
fn a_brief_spike_is_named_after_a_kill() {
    #[inline(never)]
    fn spikes() {
        black_box(Vec::from_iter(
            (0..3000).map(|_| black_box(Vec::<u8>::with_capacity(100 << 10))),
        ));
    }
    in_own_process(|| {
        let folder = tempdir().unwrap();
        drop(Child::start(|ready| {
            HEAP.keep_live_file(&folder).unwrap();
            spikes();
            ready();
        }));
        let mut file = read(&files(&folder)[0]);
        assert_eq!((file.summary.is_alive, file.summary.ending), (false, Ending::None));
        file.profile.find_names(Path::new("/"));
        file.profile.trim_plumbing();
        let spike = at_peak(&file).into_iter().filter(|(name, _)| name.contains("::spikes"));
        // It rests on 530 samples, so this is five standard errors.
        assert_near(spike.map(|(_, bytes)| bytes as f64).sum(), 3000.0 * 102_400.0, 0.2);
        assert!(in_use(&file).iter().all(|(name, _)| !name.contains("::spikes")));
    });
}

#[test]
fn a_process_that_is_stopped_or_killed_at_any_moment_leaves_a_whole_file() {
    in_own_process(|| {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..25 {
            let folder = tempdir().unwrap();
            let child = Child::start(|ready| {
                let profiler = guest(1);
                profiler.keep_live_file(&folder).unwrap();
                let _leak = profiler.sampler().allocated(12_345, stack("leak"));
                let churn = || {
                    let (mut sampler, mut ring) = (profiler.sampler(), [const { None }; 50]);
                    for site in 0..=u32::MAX {
                        ring[site as usize % 50] = sampler.allocated(100, bulky_stack(site % 3000));
                    }
                };
                thread::scope(|scope| {
                    (0..3).for_each(|_| drop(scope.spawn(churn)));
                    ready();
                });
            });
            let check = |is_alive| {
                let file = read(&files(&folder)[0]);
                let found = in_use(&file);
                assert_eq!(
                    (file.summary.is_alive, found.last()),
                    (is_alive, Some(&("leak", 12_345)))
                );
                // Each thread has 50 samples, and one more while it replaces one.
                assert!(
                    matches!(found[..], [("churn", ..=15_300), _] | [_]),
                    "{found:?} {:?}",
                    file.gaps
                );
                assert!(file.gaps.iter().all(|gap| !gap.contains("damaged")), "{:?}", file.gaps);
            };
            thread::sleep(Duration::from_micros(random.u64(..40_000)));
            child.signal_and_wait(libc::SIGSTOP);
            check(true);
            // SAFETY: the process is our child.
            unsafe { libc::kill(child.0, libc::SIGCONT) };
            thread::sleep(Duration::from_micros(random.u64(..40_000)));
            drop(child);
            check(false);
        }
    });
}

#[test]
fn a_file_that_starts_while_threads_sample_ends_up_equal_to_the_table() {
    let (profiler, folder, done) = (guest(1), tempdir().unwrap(), AtomicBool::new(false));
    let sample = || {
        let (mut sampler, mut ring) = (profiler.sampler(), Vec::from_iter((0..1000).map(|_| None)));
        let sites = (0..).take_while(|&site| site < 1000 || !done.load(Relaxed));
        let count =
            sites.map(|site| ring[site % 1000] = sampler.allocated(100, stack("ring"))).count();
        (count as i64, ring)
    };
    let threads = thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(sample));
        thread::sleep(Duration::from_millis(20));
        profiler.keep_live_file(&folder).unwrap();
        done.store(true, Relaxed);
        threads.map(|thread| thread.join().unwrap())
    });
    let file = read(&files(&folder)[0]);
    let total =
        |place: usize| file.profile.samples.iter().map(|sample| sample.values[place]).sum::<i64>();
    assert_eq!(
        (total(ALLOCATED_OBJECTS), total(IN_USE_BYTES)),
        (threads.iter().map(|thread| thread.0).sum(), 300_000)
    );
}

#[test]
fn a_child_has_its_own_file_with_what_it_inherited_once_it_samples() {
    in_own_process(|| {
        let (profiler, folder) = live_guest();
        let mut sampler = profiler.sampler();
        drop(sampler.allocated(1 << 20, stack("the parent's peak")));
        let mut tokens = ["kept", "dropped"].map(|name| sampler.allocated(100, stack(name)));
        let _idle = Child::start(|ready| ready());
        let pid = from_forked_child(|| {
            tokens[1] = None;
            mem::forget(sampler.allocated(200, stack("child")));
            std::process::id().into()
        });
        assert_eq!(files(&folder).len(), 2);
        let (parent, child) = (file_of(&folder, std::process::id().into()), file_of(&folder, pid));
        assert_eq!(in_use(&parent), [("dropped", 100), ("kept", 100)]);
        assert_eq!([in_use(&child), at_peak(&child)], [[("child", 200), ("kept", 100)]; 2]);
        // The idle child does not keep its parent's file alive.
        drop((tokens, sampler, profiler));
        let parent = file_of(&folder, std::process::id().into()).summary;
        assert_eq!((parent.is_alive, parent.ending), (false, Ending::Dropped));
    });
}

#[test]
fn the_folder_keeps_the_running_then_the_killed_and_the_highest_peak() {
    in_own_process(|| {
        let folder = tempdir().unwrap();
        fs::write(folder.path().join("heap-1-1-notes.live"), "someone's own file").unwrap();
        let start = |bytes, exits: bool| {
            Child::start(|ready| {
                let profiler = guest(1);
                profiler.keep_live_file(&folder).unwrap();
                let _token = profiler.sampler().allocated(bytes, stack("held"));
                ready();
                if exits {
                    std::process::exit(0);
                }
                mem::forget(profiler);
            })
        };
        let run_to_exit = |bytes| {
            let child = mem::ManuallyDrop::new(start(bytes, true));
            child.signal_and_wait(0);
        };
        let _running = start(101, false);
        drop(start(102, false));
        run_to_exit(9000);
        (0..150).for_each(|_| run_to_exit(100));
        let summaries = || {
            Vec::from_iter(
                files(&folder)
                    .iter()
                    .filter_map(|path| Summary::read(&File::open(path).unwrap()).ok()),
            )
        };
        let special = || {
            Vec::from_iter(
                summaries()
                    .iter()
                    .filter(|one| one.peak_bytes > 100)
                    .map(|one| (one.peak_bytes, one.is_alive, one.ending)),
            )
        };
        assert_eq!(
            special(),
            [(101, true, Ending::None), (102, false, Ending::None), (9000, false, Ending::Exited)]
        );
        assert!((48..=64).contains(&files(&folder).len()));
        (0..100).for_each(|_| drop(start(100, false)));
        assert_eq!(special(), [(101, true, Ending::None), (9000, false, Ending::Exited)]);
        assert!(files(&folder).len() <= 64 && folder.path().join("heap-1-1-notes.live").exists());
    });
}

#[test]
fn a_limit_on_the_size_of_files_costs_only_data_and_the_reader_is_told() {
    in_own_process(|| {
        let (profiler, folder) = (guest(1), tempdir().unwrap());
        let mut sampler = profiler.sampler();
        set_limit(libc::RLIMIT_FSIZE, 1000);
        profiler.keep_live_file(&folder).unwrap();
        let _first = sampler.allocated(100, stack("held"));
        assert!(files(&folder).is_empty());
        set_limit(libc::RLIMIT_FSIZE, 200_000);
        let _tokens = Vec::from_iter((0..9999).map(|_| sampler.allocated(100, stack("held"))));
        let file = read(&files(&folder)[0]);
        assert!(matches!(in_use(&file)[..], [("held", 300_000..310_000)]));
        let gap = "The file had no room to grow, so it has only 30% of the profile. At the last sample, 1000000 bytes were in use.";
        assert_eq!(file.gaps, [gap]);
    });
}

#[test]
fn the_file_grows_without_its_folder_or_a_free_descriptor() {
    in_own_process(|| {
        let (profiler, folder) = live_guest();
        let file = File::open(&files(&folder)[0]).unwrap();
        drop(folder);
        set_limit(libc::RLIMIT_NOFILE, 0);
        let mut sampler = profiler.sampler();
        let _tokens = Vec::from_iter((0..10_000).map(|_| sampler.allocated(100, stack("held"))));
        assert_eq!(in_use(&LiveFile::read(&file).unwrap()), [("held", 1_000_000)]);
    });
}

#[test]
fn a_long_run_of_new_stacks_takes_under_four_mebibytes_of_disk() {
    let (heap, folder) = (bare_sampler(), tempdir().unwrap());
    heap.keep_live_file(&folder).unwrap();
    heap.start_sampling(1);
    (0..100_000).for_each(|path| churn(&heap, path, 17, 100 + path as usize % 1000, false));
    let path = &files(&folder)[0];
    assert!(fs::metadata(path).unwrap().blocks() * 512 < 4 << 20);
    let file = read(path);
    let objects = file.profile.samples.iter().map(|sample| sample.values[ALLOCATED_OBJECTS]);
    assert_eq!((objects.sum::<i64>(), file.gaps), (100_000, vec![]));
}

#[test]
fn a_file_holds_neither_a_block_s_contents_nor_its_address() {
    let (heap, folder) = (Own::new(), tempdir().unwrap());
    heap.0.keep_live_file(&folder).unwrap();
    let block = heap.sample(100);
    // SAFETY: the block has room for it.
    unsafe { block.copy_from(b"password".as_ptr(), 8) };
    heap.sample(100);
    let bytes = fs::read(&files(&folder)[0]).unwrap();
    assert_eq!(LiveFile::from_bytes(&bytes).unwrap().samples.len(), 2);
    let secrets = [&b"password"[..], &block.addr().to_le_bytes()[..size_of::<usize>().min(6)]];
    assert!(
        secrets
            .iter()
            .all(|secret| !bytes[..1 << 17].windows(secret.len()).any(|bytes| bytes == *secret))
    );
}

#[test]
fn dropping_a_token_makes_no_system_call() {
    in_own_process(|| {
        let folder = tempdir().unwrap();
        // SAFETY: the child runs only what is under test. The filter is a whole program, which
        // allows `exit_group` and kills for any other call.
        let status = unsafe {
            let (pid, mut status) = (libc::fork(), -1);
            if pid == 0 {
                let profiler = guest(1);
                profiler.keep_live_file(&folder).unwrap();
                let token = profiler.sampler().allocated(100, stack("dies"));
                let mut program = [
                    libc::BPF_STMT((libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, 0),
                    libc::BPF_JUMP(
                        (libc::BPF_JMP | libc::BPF_JEQ) as u16,
                        libc::SYS_exit_group as u32,
                        0,
                        1,
                    ),
                    libc::BPF_STMT(libc::BPF_RET as u16, libc::SECCOMP_RET_ALLOW),
                    libc::BPF_STMT(libc::BPF_RET as u16, libc::SECCOMP_RET_KILL_PROCESS),
                ];
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
                let filter = libc::sock_fprog { len: 4, filter: program.as_mut_ptr() };
                let error =
                    libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const filter);
                drop(token);
                libc::_exit(error);
            }
            libc::waitpid(pid, &mut status, 0);
            status
        };
        let file = read(&files(&folder)[0]);
        assert_eq!((status, in_use(&file), at_peak(&file)), (0, vec![], vec![("dies", 100)]));
    });
}

#[test]
fn a_process_that_samples_as_fast_as_it_can_is_read_without_a_gap() {
    let ((profiler, folder), done) = (live_guest(), AtomicBool::new(false));
    // This peak is never passed, and the ring's stacks are all new, so they are folded as we read.
    drop(profiler.sampler().allocated(1 << 20, stack("peak")));
    let readings = thread::scope(|scope| {
        scope.spawn(|| {
            let (mut sampler, mut ring) = (profiler.sampler(), [const { None }; 50]);
            for site in (0..).take_while(|_| !done.load(Relaxed)) {
                ring[site as usize % 50] = sampler.allocated(100, bulky_stack(site));
            }
        });
        let readings = Vec::from_iter((0..30).map(|_| read(&files(&folder)[0])));
        done.store(true, Relaxed);
        readings
    });
    for file in readings {
        assert!(matches!(in_use(&file)[..], [] | [("churn", _)]), "{:?}", in_use(&file));
        assert_eq!((at_peak(&file), &file.gaps), (vec![("peak", 1 << 20)], &vec![]));
    }
}

#[test]
fn a_child_may_choose_its_own_folder() {
    in_own_process(|| {
        let ((profiler, parent_s), own) = (live_guest(), tempdir().unwrap());
        from_forked_child(|| {
            profiler.keep_live_file(&own).unwrap();
            from_forked_child(|| {
                profiler.sampler().allocated(100, stack("grandchild")).is_some().into()
            })
        });
        assert_eq!([parent_s, own].map(|folder| files(&folder).len()), [1, 2]);
    });
}

#[test]
fn a_peak_from_before_the_file_is_in_it() {
    let (profiler, folder) = (guest(1), tempdir().unwrap());
    drop(profiler.sampler().allocated(5000, stack("spike")));
    let _token = profiler.sampler().allocated(100, stack("later"));
    profiler.keep_live_file(&folder).unwrap();
    assert_eq!(at_peak(&read(&files(&folder)[0])), [("spike", 5000)]);
}

#[test]
fn many_running_workers_do_not_push_out_those_that_were_killed() {
    in_own_process(|| {
        let (profiler, folder) = live_guest();
        let worker = || {
            Child::start(|ready| {
                let _token = profiler.sampler().allocated(100, stack("worker"));
                ready();
            })
        };
        (0..5).for_each(|_| drop(worker()));
        let _running = Vec::from_iter((0..70).map(|_| worker()));
        assert_eq!(files(&folder).len(), 76);
    });
}
