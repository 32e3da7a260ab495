//! The process's memory as the system sees it: what is resident, and its cgroup's limit.
//!
//! The figures come from Linux's files. Where those are missing, there are none.

use std::fs;
use std::path::{Path, PathBuf};

/// Version 1 writes "no limit" as a number near 2^63.
const NO_LIMIT_BYTES: u64 = 1 << 62;

fn read_text(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// The number after `key` on a line of `text`.
fn figure(text: &str, key: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == key).then(|| words.next()?.parse().ok())?)
}

pub(super) fn resident_bytes() -> Option<u64> {
    Some(figure(&read_text("/proc/self/status")?, "VmRSS:")? << 10)
}

/// What a version of cgroups calls its files, and its two figures for cached files' pages.
struct FileNames {
    limit: &'static str,
    charged: &'static str,
    cached: [&'static str; 2],
}

const VERSION_1: FileNames = FileNames {
    limit: "memory.limit_in_bytes",
    charged: "memory.usage_in_bytes",
    cached: ["total_active_file", "total_inactive_file"],
};
const VERSION_2: FileNames = FileNames {
    limit: "memory.max",
    charged: "memory.current",
    cached: ["active_file", "inactive_file"],
};

/// A cgroup's limit, and how near to it the group is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limit {
    pub limit_bytes: u64,
    /// The memory of all the group's processes, without the cached files that the system can drop.
    pub used_bytes: u64,
}

impl Limit {
    pub(super) fn free_bytes(self) -> u64 {
        self.limit_bytes.saturating_sub(self.used_bytes)
    }

    fn is_used_to(self, fraction: f64) -> bool {
        self.used_bytes as f64 >= fraction * self.limit_bytes as f64
    }
}

/// The memory cgroup that the process was in when this was made. Its limits are read afresh.
pub(super) struct Cgroup {
    /// Its own folder, then those of its ancestors, whose limits bind it too.
    folders: Vec<PathBuf>,
    names: &'static FileNames,
}

impl Cgroup {
    pub(super) fn of_this_process() -> Option<Self> {
        Self::find(&read_text("/proc/self/cgroup")?, &read_text("/proc/self/mountinfo")?)
    }

    fn find(memberships: &str, mounts: &str) -> Option<Self> {
        let has = |list: &str, item| list.split(',').any(|listed| listed == item);
        // A line is `number:controllers:path`, and version 2's has no controllers.
        let group_of = |controller| {
            let mut groups =
                memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
            groups.find(|(controllers, _)| has(controllers, controller)).map(|(_, path)| path)
        };
        let version_1 = group_of("memory");
        let group = Path::new(version_1.or_else(|| group_of(""))?);
        // A mount shows the hierarchy from some root down, as a container's does. Later ones hide
        // earlier ones.
        mounts.lines().rev().find_map(|line| {
            let (places, system) = line.split_once(" - ")?;
            let mut places = places.split(' ').skip(3).map(|path| path.replace("\\040", " "));
            let (root, mount_point) = (places.next()?, PathBuf::from(places.next()?));
            let names = match system.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup", _, options] if has(options, "memory") => {
                    version_1.map(|_| &VERSION_1)?
                }
                ["cgroup2", ..] if version_1.is_none() => &VERSION_2,
                _ => return None,
            };
            let groups = group.strip_prefix(root).ok()?.ancestors();
            Some(Self { folders: groups.map(|group| mount_point.join(group)).collect(), names })
        })
    }

    /// The limit that has the least room left, if there is any limit.
    pub(super) fn tightest_limit(&self) -> Option<Limit> {
        self.limits_used_to(0.0).min_by_key(|limit| limit.free_bytes())
    }

    /// Whether this fraction of any limit is used.
    #[cfg_attr(not(feature = "profile"), allow(dead_code))]
    pub(super) fn is_used_to(&self, fraction: f64) -> bool {
        self.limits_used_to(fraction).next().is_some()
    }

    fn limits_used_to(&self, fraction: f64) -> impl Iterator<Item = Limit> {
        self.folders.iter().filter_map(move |folder| {
            let number = |name| read_text(folder.join(name))?.trim().parse::<u64>().ok();
            let limit_bytes = number(self.names.limit).filter(|&bytes| bytes < NO_LIMIT_BYTES)?;
            let mut limit = Limit { limit_bytes, used_bytes: number(self.names.charged)? };
            // The statistics cost the kernel far more than the two numbers, so they come last.
            if limit.is_used_to(fraction) {
                let statistics = read_text(folder.join("memory.stat")).unwrap_or_default();
                let cached = self.names.cached.iter().filter_map(|key| figure(&statistics, key));
                limit.used_bytes = cached.fold(limit.used_bytes, u64::saturating_sub);
            }
            limit.is_used_to(fraction).then_some(limit)
        })
    }
}

#[cfg(all(test, unix))]
pub(super) mod tests {
    use super::*;

    /// A version 2 group whose files are those in `folder`.
    pub fn cgroup_in(folder: &Path, group: &str) -> Cgroup {
        let mounts =
            format!("30 23 0:26 / {} rw shared:4 - cgroup2 cgroup2 rw\n", folder.display());
        Cgroup::find(&format!("0::{group}\n"), &mounts).unwrap()
    }

    pub fn write_files(folder: &Path, files: &[(&str, &str)]) {
        for (name, text) in files {
            fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            fs::write(folder.join(name), format!("{text}\n")).unwrap();
        }
    }

    #[test]
    fn an_ancestor_s_limit_binds_and_cached_files_do_not_count() {
        let root = tempfile::tempdir().unwrap();
        let cgroup = cgroup_in(root.path(), "/pod/app");
        write_files(
            root.path(),
            &[("pod/app/memory.max", "max"), ("pod/app/memory.current", "50")],
        );
        assert_eq!(cgroup.tightest_limit(), None);
        let statistics = "anon 1\ninactive_file 300\nactive_file 90";
        let pod = [("memory.max", "1000"), ("memory.current", "990"), ("memory.stat", statistics)];
        write_files(&root.path().join("pod"), &pod);
        assert_eq!(cgroup.tightest_limit(), Some(Limit { limit_bytes: 1000, used_bytes: 600 }));
        assert!(cgroup.is_used_to(0.6) && !cgroup.is_used_to(0.9));
        write_files(root.path(), &[("pod/app/memory.max", "100")]);
        assert_eq!(cgroup.tightest_limit(), Some(Limit { limit_bytes: 100, used_bytes: 50 }));
    }

    #[test]
    fn version_1_is_found_in_a_container_beside_version_2() {
        let root = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
        let mounts = format!(
            "33 32 0:30 /docker/1f /cpu rw - cgroup cgroup rw,cpu\n\
             36 32 0:33 /docker/1f {} rw - cgroup cgroup rw,memory\n\
             42 32 0:39 / /unified rw - cgroup2 cgroup2 rw\n",
            root.path().display().to_string().replace(' ', "\\040")
        );
        let cgroup =
            Cgroup::find("4:memory:/docker/1f\n1:cpu:/docker/1f\n0::/\n", &mounts).unwrap();
        let unlimited = ("memory.limit_in_bytes", "9223372036854771712");
        write_files(root.path(), &[unlimited, ("memory.usage_in_bytes", "700")]);
        assert_eq!(cgroup.tightest_limit(), None);
        let statistics = ("memory.stat", "inactive_file 1\ntotal_inactive_file 200");
        write_files(root.path(), &[("memory.limit_in_bytes", "1000"), statistics]);
        assert_eq!(cgroup.tightest_limit(), Some(Limit { limit_bytes: 1000, used_bytes: 500 }));
    }
}
