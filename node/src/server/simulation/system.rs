//! Gives a simulation's thread its own clocks and random numbers.
//!
//! These functions take the place of the C library's in the test binary. So `Instant::now`, the order of a `HashMap`
//! and openraft's election time-outs follow the seed, and the product needs no seam for any of them. Other threads
//! get the kernel's answers.
#![allow(unsafe_code, reason = "replacing a C function needs it")]

use std::cell::{Cell, OnceCell};
use std::ffi::{c_int, c_uint, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::time::Duration;

/// What both clocks read at the start: 2030-01-01.
const START: Duration = Duration::from_secs(1_893_456_000);

thread_local! {
    /// The steady clock and the time of day.
    static CLOCKS: Cell<Option<(Duration, Duration)>> = const { Cell::new(None) };
    static ENTROPY: Cell<Option<u64>> = const { Cell::new(None) };
    static FIRST_PANIC: OnceCell<String> = const { OnceCell::new() };
}

/// Runs `work` on a new thread, since libraries keep their random state for as long as a thread lives.
///
/// A failure gives the message of the first panic, which tokio would replace with one of its own.
pub fn seeded<T: Send>(seed: u64, work: impl FnOnce() -> T + Send) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            drop(FIRST_PANIC.try_with(|first| first.set(panic.payload_as_str().unwrap_or_default().to_owned())));
            usual(panic);
        }));
    });
    let simulate = || {
        ENTROPY.set(Some(seed));
        fastrand::seed(seed);
        set_time(Duration::ZERO, Duration::ZERO);
        panic::catch_unwind(AssertUnwindSafe(work))
            .map_err(|_| FIRST_PANIC.with(|it| it.get().cloned().unwrap_or_default()))
    };
    let thread = std::thread::Builder::new().name(format!("seed {seed}"));
    std::thread::scope(|scope| thread.spawn_scoped(scope, simulate).unwrap().join().unwrap())
}

/// Sets this thread's clocks. The time of day is `ahead` of the true one.
pub fn set_time(elapsed: Duration, ahead: Duration) {
    CLOCKS.set(Some((START + elapsed, START + elapsed + ahead)));
}

/// The real processor time that this thread has used.
pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    let now = match (clock, CLOCKS.get()) {
        (libc::CLOCK_MONOTONIC, Some((steady, _))) => steady,
        (libc::CLOCK_REALTIME, Some((_, of_day))) => of_day,
        // SAFETY: the arguments are the caller's.
        _ => return unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) as c_int },
    };
    // SAFETY: the caller gives a place that is valid for writing.
    unsafe { time.write(libc::timespec { tv_sec: now.as_secs() as _, tv_nsec: now.subsec_nanos().into() }) };
    0
}

#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: usize, flags: c_uint) -> isize {
    // Each library starts by asking for no bytes, on whichever thread comes first. That must not use up a number.
    let Some(seed) = ENTROPY.get().filter(|_| length > 0) else {
        // SAFETY: the arguments are the caller's.
        return unsafe { libc::syscall(libc::SYS_getrandom, buffer, length, flags) as isize };
    };
    let mut random = fastrand::Rng::with_seed(seed);
    for offset in 0..length {
        // SAFETY: the caller gives `length` bytes that are valid for writing.
        unsafe { buffer.cast::<u8>().add(offset).write(random.u8(..)) };
    }
    ENTROPY.set(Some(random.get_seed()));
    length as isize
}
