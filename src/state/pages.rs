//! Frames that another thread puts in order, a few pages ahead of their reader.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::{Result, anyhow};

use super::frame;

/// Frames, and where each starts, in the order in which they are to be read.
#[derive(Default)]
pub struct Page {
    pub frames: Vec<u8>,
    pub starts: Vec<u32>,
}

impl Page {
    pub fn clear(&mut self) {
        self.frames.clear();
        self.starts.clear();
    }

    /// The key and value of the frame that comes `at`th.
    #[inline(always)]
    pub fn frame(&self, at: usize) -> (&[u8], &[u8]) {
        let (key, value, _) =
            frame::split(&self.frames[self.starts[at] as usize..]).expect("only whole frames are listed");
        (key, value)
    }

    #[inline]
    pub fn key_at(&self, start: u32) -> Option<&[u8]> {
        frame::split(&self.frames[start as usize..]).map(|(key, ..)| key)
    }

    #[inline]
    pub fn prefetch_after(&self, at: usize) {
        if let Some(&start) = self.starts.get(at + frame::LOOK_AHEAD) {
            frame::prefetch(&self.frames[start as usize..]);
        }
    }
}

/// The writer's end.
pub struct Pages {
    pub page: Page,
    full: SyncSender<Result<Page>>,
    /// Pages come back once they are read, since fresh memory costs more than filling it.
    used: Receiver<Page>,
}

impl Pages {
    /// Adds the next frame, and passes the page on once it has `page_bytes`.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8], page_bytes: usize) -> Result<()> {
        self.page.starts.push(self.page.frames.len() as u32);
        frame::push(&mut self.page.frames, key, value);
        if self.page.frames.len() >= page_bytes { self.pass() } else { Ok(()) }
    }

    /// Passes the page on, unless it is empty, and begins another.
    pub fn pass(&mut self) -> Result<()> {
        if !self.page.starts.is_empty() {
            self.full.send(Ok(std::mem::take(&mut self.page))).map_err(|_| anyhow!("the reader has left"))?;
            self.page = self.used.try_recv().unwrap_or_default();
            self.page.clear();
        }
        Ok(())
    }
}

/// The reader's end. It starts before the first frame.
pub struct Paged {
    page: Page,
    /// How many of the page's frames it has moved to.
    passed: usize,
    full: Receiver<Result<Page>>,
    used: SyncSender<Page>,
}

impl Paged {
    /// The most pages that exist at once.
    pub const PAGES: usize = 4;

    pub fn spawn(write: impl FnOnce(&mut Pages) -> Result<()> + Send + 'static) -> Paged {
        let (send_full, full) = sync_channel(Paged::PAGES - 2);
        let (used, get_used) = sync_channel(Paged::PAGES);
        std::thread::spawn(move || {
            let mut pages = Pages { page: Page::default(), full: send_full, used: get_used };
            if let Err(error) = write(&mut pages).and_then(|()| pages.pass()) {
                drop(pages.full.send(Err(error)));
            }
        });
        Paged { page: Page::default(), passed: 0, full, used }
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        if self.passed >= self.page.starts.len() {
            self.turn()?;
        }
        self.page.prefetch_after(self.passed);
        self.passed += 1;
        Ok(())
    }

    #[cold]
    fn turn(&mut self) -> Result<()> {
        drop(self.used.try_send(std::mem::take(&mut self.page)));
        self.page = self.full.recv().ok().transpose()?.unwrap_or_default();
        self.passed = 0;
        Ok(())
    }

    #[inline]
    pub fn current(&self) -> Option<(&[u8], &[u8])> {
        let start = *self.page.starts.get(self.passed.wrapping_sub(1))?;
        frame::split(&self.page.frames[start as usize..]).map(|(key, value, _)| (key, value))
    }
}
