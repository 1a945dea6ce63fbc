//! A row's fields as the capture spells them, each as `,"name":value`, for the few tables whose rows are spelt twice.

use anyhow::Result;

use crate::record::{Record, Scanner, write_string};

#[derive(Default)]
pub struct Respeller {
    object: Vec<u8>,
    scanner: Scanner,
}

impl Respeller {
    pub fn read(&mut self, fields: &[u8]) -> Result<Record<'_>> {
        self.object.clear();
        self.object.push(b'{');
        self.object.extend_from_slice(fields.get(1..).unwrap_or_default());
        self.object.push(b'}');
        self.scanner.scan_bytes(&self.object)
    }
}

/// Starts a field. The caller appends its value.
pub fn begin(name: &str, out: &mut Vec<u8>) {
    out.push(b',');
    write_string(name, out);
    out.push(b':');
}
