//! What a table stores for one key at one effective time.
//!
//! The bytes are a state, the time of writing, then a frame of the order (JSON, or empty) and the row.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::record::time::Millis;
use crate::state::frame;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Live,
    /// A tombstone: it keeps an older change from reviving the row, or ends a version.
    Deleted,
    /// Stands in for versions that expired, so that asking for one is an error and not a miss.
    Expired,
}

/// What places the entry among the changes to its key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Order {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted: Option<String>,
    /// For the engines that merge column by column.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, String>,
    /// Set on a key's oldest version if that also covers older facts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_first_load: bool,
    /// When the change happened, if the version is placed by that and not by its row's own time.
    /// A change that happened later must then come behind it, whatever its row says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub happened: Option<Millis>,
    /// Set on a tombstone whose true time is unknown.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_guessed: bool,
}

impl Order {
    #[inline]
    pub fn is_blank(&self) -> bool {
        let Order { row, deleted, columns, is_first_load, happened, is_guessed } = self;
        row.is_none()
            && deleted.is_none()
            && columns.is_empty()
            && !is_first_load
            && happened.is_none()
            && !is_guessed
    }

    pub fn has_same_sequences(&self, other: &Order) -> bool {
        self.row == other.row && self.deleted == other.deleted && self.columns == other.columns
    }
}

#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub state: State,
    pub order: Order,
    pub row: Cow<'a, [u8]>,
}

impl<'a> Entry<'a> {
    pub fn without_row(state: State, order: Order) -> Entry<'a> {
        Entry { state, order, row: Cow::Borrowed(b"") }
    }

    pub fn into_owned(self) -> Entry<'static> {
        Entry { state: self.state, order: self.order, row: Cow::Owned(self.row.into_owned()) }
    }

    pub fn live_row(&self) -> Option<&[u8]> {
        (self.state == State::Live).then_some(&self.row)
    }

    pub fn encode(&self, written: Millis, out: &mut Vec<u8>) -> Result<()> {
        out.push(self.state as u8);
        out.extend_from_slice(&written.to_le_bytes());
        let order = if self.order.is_blank() { Vec::new() } else { serde_json::to_vec(&self.order)? };
        frame::push(out, &order, &self.row);
        Ok(())
    }
}

/// An entry whose order is not decoded, since readers have no use for it.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub state: State,
    pub written: Millis,
    order: &'a [u8],
    pub row: &'a [u8],
}

impl<'a> Stored<'a> {
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<Stored<'a>> {
        let decode = || {
            let (&state, rest) = bytes.split_first()?;
            let (written, rest) = rest.split_first_chunk()?;
            let (order, row, _) = frame::split(rest)?;
            let state = *[State::Live, State::Deleted, State::Expired].get(usize::from(state))?;
            Some(Stored { state, written: Millis::from_le_bytes(*written), order, row })
        };
        decode().context("a stored row is damaged")
    }

    /// What stands in for a key's expired versions, of which this was the oldest.
    pub fn expired(self) -> Result<Entry<'static>> {
        let order = Order { is_first_load: self.entry()?.order.is_first_load, ..Order::default() };
        Ok(Entry::without_row(State::Expired, order))
    }

    pub fn entry(self) -> Result<Entry<'a>> {
        let order =
            if self.order.is_empty() { Order::default() } else { serde_json::from_slice(self.order)? };
        Ok(Entry { state: self.state, order, row: Cow::Borrowed(self.row) })
    }
}
