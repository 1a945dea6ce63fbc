//! Operators make and drop millions of small values on more than one thread, which mimalloc does fastest.

use std::ffi::{c_int, c_long};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the crate has no name.
const PURGE_DELAY_MS: c_int = 15;

unsafe extern "C" {
    safe fn mi_option_set(option: c_int, value: c_long);
}

/// Left to itself, mimalloc holds 50 MB more than is in use: it keeps freed pages for a second, and rounds the
/// others up to huge pages. Neither makes a view faster.
pub fn hold_only_what_is_used() {
    mi_option_set(PURGE_DELAY_MS, 10);
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer, and changes only how this process's memory is backed.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_u64, 0_u64, 0_u64, 0_u64);
    }
}
