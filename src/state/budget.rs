//! How `--memory` is divided.
//!
//! Whatever grows with the data takes its size from here. The shares that one tool holds at once add up to
//! less than the whole, which leaves room for chunks, buffers and the program itself.

#[derive(Clone, Copy)]
pub struct Budget(usize);

impl Budget {
    pub fn new(memory_bytes: usize) -> Budget {
        Budget(memory_bytes)
    }

    fn percent(self, percent: usize) -> usize {
        self.0 / 100 * percent
    }

    /// The cache of a view's keyed state, for all its operators.
    pub fn keyed_state(self) -> usize {
        self.percent(40)
    }

    /// The rows that a view's operators have put off.
    pub fn inboxes(self) -> usize {
        self.percent(30)
    }

    /// What the threads hold while they work through those rows.
    pub fn shards(self) -> usize {
        self.percent(20)
    }

    /// The state of a tool that has only one, such as the visitors of `uv-dedupe` or the rows that `table-query`
    /// sorts.
    pub fn sole_state(self) -> usize {
        self.percent(60)
    }

    /// A list that a tool keeps beside its main work, such as the repairs of a check.
    pub fn side_list(self) -> usize {
        self.percent(12)
    }

    /// The keys and fingerprints of one side of a diff or check.
    pub fn fingerprints(self) -> usize {
        self.percent(35)
    }

    /// One bucket of those, while a thread compares it.
    pub fn bucket(self, threads: usize) -> usize {
        self.percent(10) / threads
    }

    /// The rows that a check has fetched again.
    pub fn unpaired_rows(self) -> usize {
        self.percent(20)
    }

    /// The rows of a dimension that `dim-join` has looked up, or those that wait for one.
    pub fn dimension_rows(self) -> usize {
        self.percent(25)
    }

    /// The changes that are gathered into sorted runs, for all embedded tables or for one in a lake.
    pub fn table_runs(self) -> usize {
        self.percent(10)
    }

    /// The pages that one transaction of an embedded table changes.
    pub fn table_pages(self) -> usize {
        self.percent(25)
    }
}
