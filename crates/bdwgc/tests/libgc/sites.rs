//! The samples in the live file.

use crate::host::Host;
use gc_tracer::profile::live::{Ending, LiveFile};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Command;

const MIB: f64 = (1 << 20) as f64;

/// A program with fixed addresses, in which each `SITE` has a frame of its own.
fn program(source: &str) -> Host {
    let source = format!("#define SITE __attribute__((noinline)) void\n{source}");
    Host::new("./program").compile(&source, "-no-pie -lgc -o program")
}

/// The oldest comes first.
fn live_files(host: &Host) -> Vec<LiveFile> {
    let paths = fs::read_dir(host.path("live")).unwrap().map(|file| file.unwrap().path());
    let read = |path| LiveFile::read(&File::open(path).unwrap()).unwrap();
    let mut files: Vec<_> = paths.map(read).collect();
    files.sort_by_key(|file| file.summary.started_at);
    files
}

/// The mebibytes allocated and in use, by the innermost function of the program's own.
fn sites(host: &Host, file: &LiveFile) -> BTreeMap<String, (f64, f64)> {
    let (profile, mut sites) = (&file.profile, BTreeMap::<_, (f64, f64)>::new());
    for sample in &profile.samples {
        let mut frames = sample.stack.iter().map(|&place| &profile.locations[place]);
        let own =
            frames.find(|frame| frame.module.is_some_and(|it| profile.modules[it].is_program));
        let mut addr2line = Command::new("addr2line");
        addr2line.arg("-fe").arg(host.path("program")).arg(format!("{:x}", own.unwrap().address));
        let text = String::from_utf8(addr2line.output().unwrap().stdout).unwrap();
        let site = sites.entry(text.lines().next().unwrap().into()).or_default();
        site.0 += sample.values[1] as f64 / MIB;
        site.1 += sample.values[3] as f64 / MIB;
    }
    sites
}

/// At one sample in 512 KiB, this allows six standard deviations.
#[track_caller]
fn assert_near(found_mib: f64, true_mib: f64) {
    assert!(
        (found_mib - true_mib).abs() <= 6.0 * (true_mib / 2.0).sqrt(),
        "{found_mib} for {true_mib}"
    );
}

fn covered_share(file: &LiveFile) -> f64 {
    let sampled: i64 = file.profile.samples.iter().map(|sample| sample.values[1]).sum();
    sampled as f64 / file.summary.allocated_in_all_bytes.unwrap() as f64
}

#[test]
fn a_leak_among_more_garbage_is_named_after_a_kill() {
    let host = program(
        "SITE leak(void) { void **cell = GC_MALLOC(1000); *cell = kept[0], kept[0] = cell; }
        SITE litter(void) { kept[1] = GC_MALLOC_ATOMIC(1000); }
        void *work(void *unused) {
          for (int count = 0; count < 400000; count++) count % 4 ? litter() : leak();
          return unused;
        }
        int main(void) {
          start_libgc();
          pthread_t other = spawn(work, 0);
          for (int count = 0; count < 100000; count++) litter();
          pthread_join(other, NULL), GC_gcollect(), raise(SIGKILL);
        }",
    );
    host.run("GC_TRACER_LIVE=live");
    let [file] = &live_files(&host)[..] else { panic!() };
    let sites = sites(&host, file);
    assert!(sites.keys().eq(["leak", "litter"]) && file.summary.ending == Ending::None);
    assert_near(sites["leak"].0, 97.0);
    assert_near(sites["litter"].0, 388.0);
    assert_eq!(sites["leak"].1, sites["leak"].0);
    assert!(sites["litter"].1 < 2.0, "{sites:?}");
    assert!((0.8..1.2).contains(&covered_share(file)));
}

/// An object of this size is always sampled, and stands only for itself.
const LARGE: &str = "#define LARGE ((16 << 20) - 16)\n";

#[test]
fn each_object_is_counted_once_until_it_is_freed_or_moved() {
    let host = program(&format!(
        "{LARGE}
        SITE plain(void) {{ kept[0] = GC_MALLOC(LARGE); }}
        SITE lasting(void) {{ assert(GC_MALLOC_UNCOLLECTABLE(LARGE)); }}
        SITE aligned(void) {{ kept[1] = GC_memalign(16, LARGE); }}
        SITE from_null(void) {{ kept[2] = GC_REALLOC(NULL, LARGE); }}
        SITE freed(void) {{ GC_FREE(GC_MALLOC_ATOMIC(LARGE)), kept[3] = 0; }}
        SITE moved(void) {{ kept[3] = GC_MALLOC_ATOMIC_IGNORE_OFF_PAGE(LARGE); }}
        SITE grown(void) {{ kept[3] = GC_REALLOC(kept[3], 2 * LARGE); }}
        int main(void) {{
          start_libgc();
          plain(), lasting(), aligned(), from_null(), GC_gcollect(), GC_disable(), freed(), moved(), grown();
          assert(GC_REALLOC(kept[0], LARGE - 100) == kept[0]);
        }}"
    ));
    host.succeed("GC_TRACER_LIVE=live");
    let [file] = &live_files(&host)[..] else { panic!() };
    let sites = sites(&host, file);
    let found = sites.iter().map(|(name, (all, in_use))| format!("{name} {all:.0} {in_use:.0}"));
    assert_eq!(
        found.collect::<Vec<_>>().join(", "),
        "aligned 16 16, freed 16 0, from_null 16 16, grown 32 32, lasting 16 16, moved 16 0, plain 16 16"
    );
    assert_eq!(file.summary.ending, Ending::Exited);
}

/// libgc's own variables can happen to point to an object or two, also without us.
#[test]
fn sampled_objects_are_finalized_and_stay_in_use_if_that_revives_them() {
    let host = program(
        r#"static int finalized;
        void finalize(void *object, void *place) { finalized++; if (place) *(void **)place = object; }
        SITE dies(void) { GC_REGISTER_FINALIZER(GC_MALLOC_ATOMIC(1 << 20), finalize, NULL, 0, 0); }
        SITE revived(void *place) { GC_REGISTER_FINALIZER(GC_MALLOC_ATOMIC(1 << 20), finalize, place, 0, 0); }
        int main(void) {
          start_libgc();
          for (int count = 0; count < 64; count++) revived(&kept[count]), dies();
          for (int round = 0; round < 3; round++) GC_gcollect();
          printf("%d", finalized);
        }"#,
    );
    let finalized: u32 = host.succeed("GC_TRACER_LIVE=live").parse().unwrap();
    let sites = sites(&host, &live_files(&host)[0]);
    assert!(finalized > 118 && sites["dies"].1 < 12.0, "{finalized}, {sites:?}");
    assert_near(sites["revived"].0, 64.0);
    assert_eq!(sites["revived"].1, sites["revived"].0);
}

#[test]
fn bytes_from_the_programs_own_free_lists_lower_the_share_that_is_covered() {
    let host = program(&format!(
        "{LARGE}
        int main(void) {{
          start_libgc(), kept[0] = GC_MALLOC(LARGE);
          while (GC_get_total_bytes() < 64 << 20) kept[1] = GC_malloc_many(24);
        }}"
    ));
    host.succeed("GC_TRACER_LIVE=live");
    assert_eq!((covered_share(&live_files(&host)[0]) * 100.0).round(), 25.0);
}

#[test]
fn a_forked_child_keeps_a_file_of_its_own() {
    let host = program(&format!(
        "{LARGE}
        SITE inherited(void) {{ kept[0] = GC_MALLOC_ATOMIC(LARGE); }}
        SITE in_child(void) {{ GC_FREE(kept[0]), kept[0] = GC_MALLOC_ATOMIC(LARGE); }}
        int main(void) {{
          start_libgc(), inherited();
          if (is_new_child()) in_child(), GC_gcollect(); else wait_for(1);
        }}"
    ));
    host.succeed("GC_TRACER_LIVE=live");
    let holders = |file| {
        let held = sites(&host, file).into_iter().filter(|(_, (_, in_use))| *in_use > 0.0);
        held.map(|(name, _)| name).collect::<Vec<_>>()
    };
    assert_eq!(
        live_files(&host).iter().map(holders).collect::<Vec<_>>(),
        [["inherited"], ["in_child"]]
    );
}
