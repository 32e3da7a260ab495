//! How much memory the process has.

/// The process's resident memory, where Linux's `/proc` tells it.
pub fn resident_bytes() -> Option<u64> {
    let status = super::HeldFile::read_text("/proc/self/status")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(kibibytes.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
