//! Plain facts about this machine, found without starting a process.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

/// What a scheduler wants to know of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host {
    /// The width of the widest vectors in bytes: 16, 32 or 64.
    pub vector_bytes: usize,
    /// The size of one core's first-level data cache.
    pub l1_bytes: usize,
    /// The size of the second-level cache.
    pub l2_bytes: usize,
    /// The size of the third-level cache.
    pub l3_bytes: usize,
    /// How many threads this process can run at once.
    pub cores: usize,
}

/// This machine, with common values for whatever the system does not tell.
pub fn host() -> Host {
    let [l1, l2, l3] = [0, 2, 3].map(cache_size);
    Host {
        vector_bytes: vector_bytes(),
        l1_bytes: l1.unwrap_or(32 << 10),
        l2_bytes: l2.unwrap_or(512 << 10),
        l3_bytes: l3.unwrap_or(8 << 20),
        cores: std::thread::available_parallelism().map_or(1, Into::into),
    }
}

fn vector_bytes() -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        return 64;
    } else if is_x86_feature_detected!("avx") {
        return 32;
    }
    16
}

/// Linux knows what one core can reach, where `sysconf` reports a whole AMD package. It lists the first-level data and
/// instruction caches, and then the outer levels.
fn cache_size(index: usize) -> Option<usize> {
    let text = fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size")).ok()?;
    text.trim_end().strip_suffix('K')?.parse::<usize>().ok()?.checked_mul(1024).filter(|&bytes| bytes > 0)
}

#[expect(unsafe_code, reason = "std does not wrap sysconf")]
fn configuration(name: libc::c_int) -> libc::c_long {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(name) }
}

/// How much memory this process can hope to fill: the machine's, or its container's if that is less.
pub fn memory_bytes() -> Option<u64> {
    let [pages, page] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| u64::try_from(configuration(name)).ok());
    let container = fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| text.trim().parse().ok());
    pages.zip(page).map(|(pages, page)| pages * page).into_iter().chain(container).min()
}

/// Text that differs between machines for which `-march=native` may differ.
pub(crate) fn identity() -> String {
    const KEYS: [&str; 7] = ["vendor_id", "cpu family", "model", "flags", "Features", "CPU ", "isa"];
    let lines = File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
    let first_processor = lines.map_while(Result::ok).take_while(|line| !line.is_empty());
    let facts: Vec<_> = first_processor.filter(|line| KEYS.iter().any(|key| line.starts_with(key))).collect();
    format!("{} {} {} {facts:?}", std::env::consts::OS, std::env::consts::ARCH, vector_bytes())
}
