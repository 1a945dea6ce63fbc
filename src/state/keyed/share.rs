//! The memory that all tables of keyed state share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct Pool {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
    tables: AtomicUsize,
}

impl Pool {
    pub fn new(limit_bytes: usize) -> Pool {
        Pool { limit_bytes, used_bytes: AtomicUsize::new(0), tables: AtomicUsize::new(0) }
    }

    pub fn limit_bytes(&self) -> usize {
        self.limit_bytes
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }

    /// What each table would have if all needed the same.
    pub fn even_share(&self) -> usize {
        self.limit_bytes / self.tables.load(Relaxed).max(1)
    }
}

/// One table's part of the pool. It reports in steps, so that most changes touch nothing shared.
pub struct Share {
    pool: Arc<Pool>,
    reported_bytes: usize,
    next_report: usize,
}

impl Share {
    pub fn new(pool: &Arc<Pool>) -> Share {
        pool.tables.fetch_add(1, Relaxed);
        Share { pool: pool.clone(), reported_bytes: 0, next_report: 0 }
    }

    pub fn report(&mut self, bytes: usize) {
        self.pool.used_bytes.fetch_add(bytes.wrapping_sub(self.reported_bytes), Relaxed);
        self.reported_bytes = bytes;
        self.next_report = bytes + self.pool.even_share() / 32;
    }

    /// Whether a table that has grown to `bytes` must be evicted. A small one is spared, since that would free little.
    #[inline]
    pub fn is_exceeded_by(&mut self, bytes: usize) -> bool {
        if bytes <= self.next_report {
            return false;
        }
        self.report(bytes);
        self.pool.used_bytes() > self.pool.limit_bytes && bytes > self.pool.even_share() / 4
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.report(0);
        self.pool.tables.fetch_sub(1, Relaxed);
    }
}
