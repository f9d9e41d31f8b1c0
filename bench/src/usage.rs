//! What a process has cost, from Linux's `/proc`. Every row is measured with these.

use std::fs;

pub use gale_tests::peak_mib;

/// `USER_HZ`, which Linux keeps fixed whatever its own timer does.
const TICKS_PER_SECOND: f64 = 100.0;

/// What one run took. Start-up is left out of both times.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Words counted.
    pub words: u64,
    /// From the first line to the last count.
    pub seconds: f64,
    /// User and system time of all its processes.
    pub cpu_seconds: f64,
    /// The sum of the peak resident sizes of the processes that handle words.
    pub peak_mib: f64,
}

/// The user and system time of a process and of the children that it has waited for; `None` once it is gone.
pub fn cpu_seconds(pid: u32) -> Option<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The name in parentheses may hold spaces. After it, utime, stime, cutime and cstime are fields 12 to 15.
    let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
    let ticks: Option<f64> = fields.map(|field| field.parse::<f64>().ok()).sum();
    Some(ticks? / TICKS_PER_SECOND)
}
