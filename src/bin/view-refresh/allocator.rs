//! Operators make and drop millions of small values on more than one thread, which mimalloc does fastest.

use std::ffi::{c_int, c_long};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the crate has no name.
const PURGE_DELAY_MS: c_int = 15;

unsafe extern "C" {
    safe fn mi_option_set(option: c_int, value: c_long);
}

/// Under a larger `--memory`, what mimalloc holds beside it does not matter.
const SMALL_MEMORY_BYTES: usize = 512 << 20;

/// For speed, mimalloc holds some 50 MB more than is in use: it keeps freed pages for a second, and rounds the
/// others up to huge pages. A small `--memory` has no room for that.
pub fn keep_within(memory_bytes: usize) {
    if memory_bytes >= SMALL_MEMORY_BYTES {
        return;
    }
    mi_option_set(PURGE_DELAY_MS, 10);
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer, and changes only how this process's memory is backed.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_u64, 0_u64, 0_u64, 0_u64);
    }
}
