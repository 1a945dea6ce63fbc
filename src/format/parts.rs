//! Which columns of a row stand where in a message: in its key, its value, its headers or its time.

use super::Options;
use crate::record::time::Zone;

/// What an SQL table says about its messages beyond the format of their values.
#[derive(Clone, Debug, Default)]
pub struct MessageParts {
    /// The format of the key, unless that is JSON whose numbers may as well be text.
    pub key: Option<Box<Options>>,
    /// What the names of the key's columns have in front, and lack inside the key.
    pub key_prefix: String,
    /// The columns that the value leaves out.
    pub omitted: Vec<String>,
    /// Writing: the column that gives a message its time, and the zone of a time that has no offset.
    pub time_column: Option<(String, Zone)>,
    /// Writing: the column whose map gives a message its headers, and whether that holds bytes rather than text.
    pub headers_column: Option<(String, bool)>,
    /// Reading: whether each chunk is to have its messages' [`Details`](super::Details).
    pub needs_details: bool,
}
