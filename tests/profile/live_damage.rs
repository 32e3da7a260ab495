//! Live files that are old, cut, damaged or from the future.

use crate::live::{at_peak, in_use};
use gc_tracer::profile::live::{Ending, LiveFile, Source};
use std::io::{self, Read};

/// These are files of format 1, which must always read as they do here. They never change.
fn stored(name: &str) -> Vec<u8> {
    let path = format!("{}/tests/profile/samples/{name}", env!("CARGO_MANIFEST_DIR"));
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap())
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

const GUEST: &str = "format-1-guest.live.gz";
const NATIVE: &str = "format-1-native.live.gz";

#[test]
fn a_guest_s_file_of_format_1_reads_whole() {
    let file = LiveFile::from_bytes(&stored(GUEST)).unwrap();
    assert_eq!(in_use(&file), [("leaks", 30_000)]);
    assert_eq!(at_peak(&file), [("leaks", 10_000), ("spikes", 500_000)]);
    let stack = &file.profile.samples[file.samples[0].stack].stack;
    let frames = stack.iter().map(|&place| &file.profile.locations[place].frames[0]);
    assert!(
        frames
            .map(|frame| (&*frame.function, &*frame.file, frame.line))
            .eq([("leaks", "app.lua", 12), ("main", "app.lua", 40)])
    );
    assert_eq!(
        (file.summary.ending, file.summary.peak_bytes, &*file.program),
        (Ending::Exited, 509_984, "/tmp/app")
    );
    assert_eq!(file.gaps, [""; 0]);
}

#[test]
fn a_native_file_of_format_1_reads_whole() {
    let file = LiveFile::from_bytes(&stored(NATIVE)).unwrap();
    assert_eq!((in_use(&file), at_peak(&file)), (vec![("", 30_000)], vec![("", 510_000)]));
    assert_eq!((file.summary.source, file.profile.header.period), (Source::Allocator, 1));
    let [program, libc] = &file.profile.modules[..] else { panic!("not two modules") };
    assert_eq!(
        (&*program.path, program.is_program, program.build_id.len()),
        ("/tmp/app", true, 40)
    );
    assert!(libc.path.ends_with("/libc.so.6"));
    for location in &file.profile.locations {
        assert!(file.profile.modules[location.module.unwrap()].code.contains(&location.address));
    }
    assert_eq!(file.gaps, [""; 0]);
}

#[test]
fn a_cut_file_is_marked_and_a_newer_one_is_refused() {
    let mut bytes = stored(GUEST);
    let gaps = LiveFile::from_bytes(&bytes[..5000]).unwrap().gaps;
    assert_eq!(gaps[0], "The file is cut off after 5000 bytes, so samples are missing.");
    let refusal = |bytes: &[u8]| LiveFile::from_bytes(bytes).unwrap_err().to_string();
    assert_eq!(refusal(&bytes[..100]), "it is cut off in its header");
    assert!(refusal(b"").starts_with("it is not a live file"));
    bytes[8] = 2;
    assert!(
        refusal(&bytes)
            .starts_with("it is a live file of format 2, and this gc-tracer reads format 1")
    );
}

/// `FUZZ_RUNS` sets the number of damaged files.
#[test]
fn a_damaged_file_never_crashes_the_reader_and_never_gains_a_sample() {
    let runs = std::env::var("FUZZ_RUNS").map_or(1500, |runs| runs.parse().unwrap());
    let (mut random, mut marked) = (fastrand::Rng::with_seed(5), 0);
    let originals = [GUEST, NATIVE].map(|name| stored(name)[..64 << 10].to_vec());
    for run in 0..runs {
        let mut bytes = originals[run % 2].clone();
        for _ in 0..random.usize(1..8) {
            // Only the start of a file is in use.
            let place = random.usize(..[256, 2048, 8192][run % 3]) / 8 * 8;
            match random.u8(..5) {
                0 => bytes[place + random.usize(..8)] ^= 1 << random.u8(..8),
                1 => bytes[place..][..8].fill(0xff),
                2 => bytes[place..][..8]
                    .copy_from_slice(&(random.u64(..200) << 32 | random.u64(..7)).to_ne_bytes()),
                3 => bytes
                    .copy_within(place / 64 * 64..place / 64 * 64 + 64, 64 * random.usize(..128)),
                _ => bytes[place..][..random.usize(..512)].fill(0),
            }
        }
        if let Ok(file) = LiveFile::from_bytes(&bytes) {
            assert!(
                file.samples.iter().map(|sample| sample.weight.bytes).sum::<f64>() <= 530_000.0
            );
            file.profile.write(io::sink()).unwrap();
            marked += usize::from(!file.gaps.is_empty());
        }
    }
    assert!(marked > runs / 4, "{marked}");
}
