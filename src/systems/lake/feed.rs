//! Carries a table's rows from the thread that reads its files to a tool's chunks.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::{Result, anyhow};

use super::rows::{Page, Spelling};
use crate::format::block::{Cells, Columns};
use crate::format::{Chunk, Layout, Origin};
use crate::record::Op;
use crate::record::schema::Schema;

/// `None` is the end.
type Message = Result<Option<Page>>;

pub struct Feed {
    pages: Receiver<Message>,
    spelling: Arc<Spelling>,
    origin: Arc<Origin>,
    next_row: u64,
}

pub struct Outlet {
    pages: SyncSender<Message>,
    page: Page,
    page_bytes: usize,
}

impl Feed {
    /// `produce` runs a few pages ahead, and ends early if the feed is dropped.
    pub fn start(
        name: String,
        schema: Schema,
        spelling: Spelling,
        chunk_bytes: usize,
        produce: impl FnOnce(&mut Outlet) -> Result<()> + Send + 'static,
    ) -> Feed {
        let (sender, pages) = sync_channel(4);
        std::thread::spawn(move || {
            // Rows grow when they are spelt.
            let mut outlet = Outlet { pages: sender, page: Page::default(), page_bytes: chunk_bytes / 2 };
            // The last page goes even if it is empty, since its chunk carries the schema.
            let ending = produce(&mut outlet).and_then(|()| outlet.flush()).map(|()| None);
            _ = outlet.pages.send(ending);
        });
        let origin = Origin { name, layout: Layout::Columns, schemas: schema.into(), ..Origin::default() };
        Feed { pages, spelling: Arc::new(spelling), origin: Arc::new(origin), next_row: 1 }
    }

    /// At the end it leaves `chunk` empty, and returns false.
    pub fn fill(&mut self, chunk: &mut Chunk) -> Result<bool> {
        let Some(page) = self.pages.recv()?? else {
            chunk.refill(&self.origin, self.next_row, |_| ());
            return Ok(false);
        };
        let first_row = self.next_row;
        self.next_row += page.len() as u64;
        chunk.refill_with_rows(&self.origin, first_row, Box::new(Unspelt(page, self.spelling.clone())));
        Ok(true)
    }

    /// The next rows as JSON.
    pub fn next_lines(&mut self) -> Result<Option<Vec<Vec<u8>>>> {
        self.pages.recv()??.map(|page| self.spelling.lines(&page)).transpose()
    }
}

impl Outlet {
    #[inline]
    pub fn push(&mut self, op: Op, row: &[u8]) -> Result<()> {
        self.page.push_row(op, row);
        if self.page.memory_bytes() >= self.page_bytes { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let next = Page::like(&self.page);
        let page = std::mem::replace(&mut self.page, next);
        self.pages.send(Ok(Some(page))).map_err(|_| anyhow!("nobody reads the rows any more"))
    }
}

/// The worker that gets the chunk spells its values.
struct Unspelt(Page, Arc<Spelling>);

impl Columns for Unspelt {
    fn row_count(&self) -> usize {
        self.0.len()
    }

    fn spell(&self) -> Result<Cells> {
        self.1.cells(&self.0)
    }

    fn whole_rows(&self) -> Result<Vec<Vec<u8>>> {
        self.1.lines(&self.0)
    }
}
