//! How much memory the process has, by the kernel's statistics.

/// The process's resident memory, where Linux's `/proc` tells it.
pub(crate) fn resident_bytes() -> Option<u64> {
    Some(figure(&super::HeldFile::read_text("/proc/self/status")?, "VmRSS:")? << 10)
}

/// The number after `key` on a line of `text`.
pub(crate) fn figure(text: &str, key: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == key).then(|| words.next()?.parse().ok())?)
}
