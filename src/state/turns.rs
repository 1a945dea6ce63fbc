//! Lets threads work side by side on tasks whose results must be handed on in order.
//!
//! A thread takes the next task, works on it, and waits for its turn before it touches what all of them share.
//! So the result is that of one thread, however many there are. It also carries its own task through all three
//! steps, so the bytes stay in its cache.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard};

use anyhow::{Error, Result, ensure};

const POISONED: &str = "a panic ends the process";

/// What only the thread whose turn it is may touch.
struct Front<S> {
    shared: S,
    ticket: u64,
    failure: Option<Error>,
}

/// One task's place in line.
pub struct Turn<'a, S> {
    front: &'a Mutex<Front<S>>,
    has_moved: &'a Condvar,
    ticket: u64,
    guard: Option<MutexGuard<'a, Front<S>>>,
}

impl<S> Turn<'_, S> {
    fn front(&mut self) -> &mut Front<S> {
        self.guard.get_or_insert_with(|| {
            let front = self.front.lock().expect(POISONED);
            self.has_moved.wait_while(front, |front| front.ticket != self.ticket).expect(POISONED)
        })
    }

    /// Waits until all earlier tasks are done. The turn then lasts until this one is.
    pub fn wait(&mut self) -> Result<&mut S> {
        let front = self.front();
        ensure!(front.failure.is_none(), "an earlier task has failed");
        Ok(&mut front.shared)
    }
}

/// Has one thread for each of `workers` do `work` on the tasks that `next` gives. Of several failures, it
/// returns that of the earliest task.
pub fn take_turns<W: Send, T, S: Send>(
    workers: &mut [W],
    next: impl FnMut(&mut W) -> Result<Option<T>> + Send,
    shared: S,
    work: impl Fn(&mut W, T, &mut Turn<S>) -> Result<()> + Sync,
) -> Result<()> {
    let tasks = Mutex::new((next, 0));
    let front = Mutex::new(Front { shared, ticket: 0, failure: None });
    let has_moved = Condvar::new();
    let has_failed = AtomicBool::new(false);
    let take_task = |worker: &mut W| {
        let (next, tickets) = &mut *tasks.lock().expect(POISONED);
        if has_failed.load(Relaxed) {
            return None;
        }
        let task = next(worker).transpose()?;
        has_failed.fetch_or(task.is_err(), Relaxed);
        *tickets += 1;
        Some((*tickets - 1, task))
    };
    let run = |worker: &mut W| {
        while let Some((ticket, task)) = take_task(worker) {
            let mut turn = Turn { front: &front, has_moved: &has_moved, ticket, guard: None };
            let result = task.and_then(|task| work(worker, task, &mut turn));
            let front = turn.front();
            if let Err(error) = result {
                front.failure.get_or_insert(error);
                has_failed.store(true, Relaxed);
            }
            front.ticket += 1;
            drop(turn);
            has_moved.notify_all();
        }
    };
    // These are plain threads, since they block. Rayon's pool stays free for the sorts that a task starts.
    std::thread::scope(|scope| {
        let (own, others) = workers.split_first_mut().expect("there is at least one thread");
        for worker in others {
            scope.spawn(|| run(worker));
        }
        run(own);
    });
    front.into_inner().expect(POISONED).failure.map_or(Ok(()), Err)
}
