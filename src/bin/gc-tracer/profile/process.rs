//! A running process, as Linux's `/proc` shows it from outside. It can be in a container.

use anyhow::{Context, Result};
use gc_tracer::profile::live::SUFFIX;
use gc_tracer::profile::reading::Module;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub(super) struct Process {
    /// Its id as we see it, which in a container is not the one that it sees itself.
    pub id: u32,
    /// Each mapping of a file: its name in `map_files`, and the file's path.
    mappings: Vec<(String, String)>,
}

impl Process {
    pub(super) fn new(id: u32) -> Result<Self> {
        let maps = std::fs::read(format!("/proc/{id}/maps"));
        let maps = maps.with_context(|| match Path::new(&format!("/proc/{id}")).exists() {
            true => format!("cannot look at process {id}: try as its user"),
            false => {
                format!("there is no process {id}: if it has ended, give its live file's folder")
            }
        })?;
        let mapping = |line: &str| {
            let (start, end) = line.split_once(' ')?.0.split_once('-')?;
            let [start, end] = [start, end].map(|address| address.trim_start_matches('0'));
            let path = line[line.find('/')?..].trim_end_matches(" (deleted)");
            Some((format!("{start}-{end}"), path.to_owned()))
        };
        Ok(Self {
            id,
            mappings: String::from_utf8_lossy(&maps).lines().filter_map(mapping).collect(),
        })
    }

    /// The process that keeps the live file at `path`, and has `own_id` in its own namespace.
    pub(super) fn keeping(path: &Path, own_id: u32) -> Option<Self> {
        let all = Path::new("/proc").read_dir().ok()?.flatten();
        let ids = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let namesakes = ids.filter(|&id| last_figure(id, "NSpid:") == Some(own_id.into()));
        let path = path.canonicalize().ok()?;
        let mut processes =
            [own_id].into_iter().chain(namesakes).filter_map(|id| Self::new(id).ok());
        processes.find(|process| {
            process
                .mappings
                .iter()
                .any(|(_, mapped)| Path::new(mapped).file_name() == path.file_name())
        })
    }

    /// Where its `/` is seen from here.
    pub(super) fn root(&self) -> PathBuf {
        format!("/proc/{}/root", self.id).into()
    }

    /// For each of its live files, a path that opens it from here.
    pub(super) fn live_files(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.mappings.iter().map(|(_, path)| path).collect();
        paths.retain(|path| path.ends_with(SUFFIX));
        paths.sort();
        paths.dedup();
        let openable = |path: &String| {
            let ways = self.ways_to(path);
            ways.iter().find(|way| way.exists()).unwrap_or(&ways[0]).clone()
        };
        paths.into_iter().map(openable).collect()
    }

    /// Paths that may open the file that `module` was loaded from, best first.
    pub(super) fn files_of(&self, module: &Module) -> Vec<PathBuf> {
        let program = module.is_program.then(|| format!("/proc/{}/exe", self.id).into());
        program.into_iter().chain(self.ways_to(&module.path)).collect()
    }

    /// After a `chroot`, the path is still one of ours. Only the last way reaches a file that was
    /// deleted or replaced, and it needs a privilege.
    fn ways_to(&self, path: &str) -> Vec<PathBuf> {
        let mapped = self.mappings.iter().find(|(_, mapped)| mapped == path);
        let mapped = mapped.map(|(range, _)| format!("/proc/{}/map_files/{range}", self.id).into());
        [self.root().join(path.trim_start_matches('/')), path.into()]
            .into_iter()
            .chain(mapped)
            .collect()
    }

    /// What it has resident now, and the most that it has had.
    pub(super) fn resident_bytes(&self) -> [Option<u64>; 2] {
        ["VmRSS:", "VmHWM:"].map(|key| Some(last_figure(self.id, key)? << 10))
    }
}

/// The last number on a line of a process's status.
fn last_figure(id: u32, key: &str) -> Option<u64> {
    let status = std::fs::read(format!("/proc/{id}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let figures = status.lines().find_map(|line| line.strip_prefix(key))?;
    figures.split_whitespace().rev().find_map(|word| word.parse().ok())
}
