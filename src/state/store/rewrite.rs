//! Copies a store's pairs into a new file. A page that LMDB has freed keeps its bytes, and only this is rid of them.

use std::borrow::Cow;

use anyhow::Result;
use heed::EnvFlags;

use super::map::Map;
use super::{Store, View, cache};
use crate::state::crash;
use crate::state::durable::{self, At};

/// What one transaction of the copy takes.
const BATCH_BYTES: usize = 32 << 20;

/// What a pair's value becomes, or `None` if it is to go.
pub type Reviser<'r> = dyn for<'v> FnMut(&[u8], &'v [u8]) -> Result<Option<Cow<'v, [u8]>>> + 'r;

impl Store {
    /// Nothing may use this store afterwards, in any process. It needs as much free disk as its content takes.
    pub fn rewrite(self, revise: &mut Reviser) -> Result<()> {
        let staged = self.folder.dir.join("data.mdb.new");
        // The transaction changes nothing, and keeps other writers out until the file is replaced.
        self.update(|old| {
            durable::remove(&staged)?;
            let file = durable::open_or_create_in_home(&staged)?;
            let explain = |error| self.folder.explain("write to", error);
            let flags = EnvFlags::NO_SUB_DIR | EnvFlags::NO_LOCK | EnvFlags::NO_SYNC;
            let map = Map::open_env(&staged, cache::MAP_BYTES, 1, flags)
                .and_then(Map::for_reading)
                .map_err(explain)?;
            let mut new = map.env.write_txn().map_err(explain)?;
            let mut bytes = 0;
            // LMDB cannot seek to an empty key.
            for pair in old.scan(b"", b"\0")? {
                let (key, value) = pair?;
                let Some(value) = revise(key, value)? else { continue };
                map.db.put(&mut new, key, &value).map_err(explain)?;
                bytes += key.len() + value.len();
                if bytes > BATCH_BYTES {
                    new.commit().map_err(explain)?;
                    new = map.env.write_txn().map_err(explain)?;
                    bytes = 0;
                }
            }
            new.commit().map_err(explain)?;
            file.set_permissions(self.folder.data_path().metadata()?.permissions()).at("write", &staged)?;
            file.sync_data().at("write", &staged)?;
            crash::point("store-rewritten");
            durable::rename(&staged, &self.folder.data_path())
        })
    }
}
