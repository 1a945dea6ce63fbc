//! Work that the thread pool does while its caller goes on.

use std::sync::mpsc::{Receiver, sync_channel};

pub struct Ahead<T>(Receiver<T>);

impl<T: Send + 'static> Ahead<T> {
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> Ahead<T> {
        let (sender, result) = sync_channel(1);
        rayon::spawn_fifo(move || drop(sender.send(work())));
        Ahead(result)
    }

    /// No thread of the pool may call this, since the work might be waiting for that very thread.
    pub fn wait(self) -> T {
        self.0.recv().expect("a panic ends the process")
    }
}
