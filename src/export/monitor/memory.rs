//! The memory limit of the process's cgroup, and how near to it the group is.
//!
//! The figures come from Linux's files. Where those are missing, there are none.

use crate::host::{HeldFile, resident::figure};
use std::path::{Path, PathBuf};

/// Version 1 writes "no limit" as a number near 2^63.
const NO_LIMIT_BYTES: u64 = 1 << 62;

/// What a version of cgroups calls its figures.
struct Names {
    /// The files of the limits. The lowest binds.
    limits: &'static [&'static str],
    /// The statistic with the lowest limit of all ancestors, even of those that we cannot see.
    inherited_limit: Option<&'static str>,
    charged: &'static str,
    /// The statistics of what is charged, but can be dropped.
    reclaimable: &'static [&'static str],
    /// The file of the kernel's own memory, where no statistic says how much of it is caches. When
    /// there is much of it, nearly all is, so we leave it out whole.
    kernel: Option<&'static str>,
}

const VERSION_1: Names = Names {
    limits: &["memory.limit_in_bytes"],
    inherited_limit: Some("hierarchical_memory_limit"),
    charged: "memory.usage_in_bytes",
    reclaimable: &["total_active_file", "total_inactive_file"],
    kernel: Some("memory.kmem.usage_in_bytes"),
};
const VERSION_2: Names = Names {
    limits: &["memory.max", "memory.high"],
    inherited_limit: None,
    charged: "memory.current",
    reclaimable: &["active_file", "inactive_file", "slab_reclaimable"],
    kernel: None,
};

/// A cgroup's limit, and how near to it the group is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limit {
    pub limit_bytes: u64,
    /// The memory of all the group's processes, without the caches that the system can drop.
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
    names: &'static Names,
}

impl Cgroup {
    pub(super) fn of_this_process() -> Option<Self> {
        Self::find(
            &HeldFile::read_text("/proc/self/cgroup")?,
            &HeldFile::read_text("/proc/self/mountinfo")?,
        )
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
        self.limits().into_iter().filter_map(move |(folder, limit_bytes)| {
            let mut limit = Limit { limit_bytes, used_bytes: number(folder, self.names.charged)? };
            // The statistics cost the kernel far more than the two numbers, so they come last.
            if limit.is_used_to(fraction) {
                let statistics = statistics(folder);
                let caches = self.names.reclaimable.iter().map(|key| figure(&statistics, key));
                let kernel = self.names.kernel.map(|name| number(folder, name));
                let reclaimable = caches.chain(kernel).flatten();
                limit.used_bytes = reclaimable.fold(limit.used_bytes, u64::saturating_sub);
            }
            limit.is_used_to(fraction).then_some(limit)
        })
    }

    /// Each limit's bytes, with the group whose use counts towards it.
    fn limits(&self) -> Vec<(&Path, u64)> {
        let lowest_in =
            |folder: &Path| self.names.limits.iter().filter_map(|name| number(folder, name)).min();
        let visible =
            self.folders.iter().filter_map(|folder| Some((&**folder, lowest_in(folder)?)));
        let mut limits: Vec<_> = visible.collect();
        // A lower limit than those is a hidden ancestor's. Of its use, we see our topmost group's.
        let inherited =
            self.names.inherited_limit.and_then(|key| figure(&statistics(&self.folders[0]), key));
        let hidden = inherited.filter(|&bytes| limits.iter().all(|&(_, seen)| bytes < seen));
        limits.extend(self.folders.last().map(PathBuf::as_path).zip(hidden));
        limits.retain(|&(_, bytes)| bytes < NO_LIMIT_BYTES);
        limits
    }
}

fn number(group: &Path, name: &str) -> Option<u64> {
    HeldFile::read_text(group.join(name))?.trim().parse().ok()
}

fn statistics(group: &Path) -> String {
    HeldFile::read_text(group.join("memory.stat")).unwrap_or_default()
}

#[cfg(all(test, unix))]
pub(super) mod tests {
    use super::*;
    use std::fs;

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

    /// The limit and the use that are read from these files, in a container with no visible parent.
    fn limit_from(names: &'static Names, files: &[(&str, &str)]) -> (u64, u64) {
        let root = tempfile::tempdir().unwrap();
        write_files(root.path(), files);
        let limit = Cgroup { folders: vec![root.path().into()], names }.tightest_limit().unwrap();
        (limit.limit_bytes, limit.used_bytes)
    }

    #[test]
    fn the_lower_of_memory_high_and_memory_max_is_the_limit() {
        for (high, max) in [("800", "max"), ("800", "900"), ("900", "800"), ("max", "800")] {
            let files = [("memory.high", high), ("memory.max", max), ("memory.current", "5")];
            assert_eq!(limit_from(&VERSION_2, &files), (800, 5));
        }
    }

    #[test]
    fn the_limit_of_a_hidden_parent_binds_in_version_1() {
        for own in ["9223372036854771712", "2000"] {
            let inherited = ("memory.stat", "hierarchical_memory_limit 1000");
            let files = [("memory.limit_in_bytes", own), ("memory.usage_in_bytes", "5"), inherited];
            assert_eq!(limit_from(&VERSION_1, &files), (1000, 5));
        }
    }

    #[test]
    fn the_kernel_s_caches_do_not_count() {
        let slab = ("memory.stat", "slab_reclaimable 700\nslab_unreclaimable 20\nslab 720");
        let files = [("memory.max", "1000"), ("memory.current", "990"), slab];
        assert_eq!(limit_from(&VERSION_2, &files), (1000, 290));
        let kernel = ("memory.kmem.usage_in_bytes", "720");
        let files = [("memory.limit_in_bytes", "1000"), ("memory.usage_in_bytes", "990"), kernel];
        assert_eq!(limit_from(&VERSION_1, &files), (1000, 270));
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
