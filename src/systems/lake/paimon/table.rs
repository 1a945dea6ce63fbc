//! An open table: its folder, and what has been read of its files, which never change.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};

use super::meta::index::{VECTORS, Vectors};
use super::meta::{
    Bucket, Contents, Definition, FileMeta, IndexFile, Listed, ManifestMeta, Options, Snapshot, features,
};
use crate::format::Format;
use crate::io::Address;
use crate::systems::lake::avro;
use crate::systems::lake::files::DataFile;
use crate::systems::lake::folder::{self, Folder, Gone, damaged};

pub struct Table {
    /// Its address, for messages.
    pub name: String,
    pub folder: Folder,
    /// The address's options.
    pub given: Options,
    definitions: Mutex<HashMap<i64, Arc<Definition>>>,
    /// Those of the contents that were read last.
    manifests: Mutex<HashMap<String, Arc<[Listed]>>>,
    /// The files of those contents that keys were looked up in. From a server, each is partly fetched.
    searched_files: Mutex<HashMap<String, Arc<DataFile>>>,
}

/// Each takes a descriptor.
const MOST_SEARCHED_FILES: usize = 64;

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}

impl Table {
    /// The table need not exist.
    pub fn open(address: &Address) -> Result<Arc<Table>> {
        let given = Options(folder::options_of(address).clone());
        features::require_known(&given)?;
        Ok(Arc::new(Table {
            name: address.to_string(),
            folder: Folder::of(address)?,
            given,
            definitions: Mutex::default(),
            manifests: Mutex::default(),
            searched_files: Mutex::default(),
        }))
    }

    /// The latest, unless there is no table.
    pub fn find_definition(&self) -> Result<Option<Arc<Definition>>> {
        let Some(&id) = self.folder.numbers_in("schema", "schema-")?.last() else { return Ok(None) };
        // Read afresh, since the table may have been dropped and made again.
        lock(&self.definitions).remove(&id);
        let definition = self.definition(id)?;
        features::require_readable(&definition.options)?;
        features::require_agreement(&self.given, &definition.options)?;
        Ok(Some(definition))
    }

    pub fn latest_definition(&self) -> Result<Arc<Definition>> {
        self.find_definition()?.context(
            "no Paimon table exists there, since the folder has no schema/schema-0; name the table's own folder, as in WAREHOUSE/DB.db/TABLE, or run the job that writes it first",
        )
    }

    pub fn definition(&self, id: i64) -> Result<Arc<Definition>> {
        if let Some(known) = lock(&self.definitions).get(&id) {
            return Ok(known.clone());
        }
        let name = format!("schema/schema-{id}");
        let path = self.folder.path_of(&name);
        let json = self.folder.find_json(&name)?.ok_or_else(|| Gone(path.clone()))?;
        let definition = Arc::new(Definition::parse(json).with_context(|| path.display().to_string())?);
        lock(&self.definitions).insert(id, definition.clone());
        Ok(definition)
    }

    pub fn snapshot(&self, id: i64) -> Result<Option<Snapshot>> {
        self.snapshot_in(&Snapshot::path(id))
    }

    /// A tag's file is a snapshot too.
    pub fn snapshot_in(&self, name: &str) -> Result<Option<Snapshot>> {
        let snapshot: Option<Snapshot> = self.folder.find_json(name)?;
        let version = snapshot.as_ref().and_then(|snapshot| snapshot.version).unwrap_or(1);
        ensure!(version <= Snapshot::VERSION, damaged(&self.folder.path_of(name)));
        let names = snapshot.iter().flat_map(|snapshot| snapshot.lists().chain(&snapshot.index_manifest));
        ensure!(!{ names }.any(|name| name.contains('/')), damaged(&self.folder.path_of(name)));
        Ok(snapshot)
    }

    /// The snapshot that a hint names. The hint may be missing, stale or half written.
    fn hinted(&self, hint: &str) -> Result<Option<Snapshot>> {
        let text = self.folder.find(&format!("snapshot/{hint}"))?.unwrap_or_default();
        String::from_utf8_lossy(&text).trim().parse().map_or(Ok(None), |id| self.snapshot(id))
    }

    pub fn snapshot_ids(&self) -> Result<Vec<i64>> {
        self.folder.numbers_in("snapshot", "snapshot-")
    }

    pub fn latest(&self) -> Result<Option<Snapshot>> {
        let mut latest = self.hinted("LATEST")?;
        while latest.is_none() {
            let Some(&id) = self.snapshot_ids()?.last() else { return Ok(None) };
            latest = self.snapshot(id)?;
            // If it has just expired, a later one has come.
            ensure!(
                latest.is_some() || self.snapshot_ids()?.last() != Some(&id),
                Gone(self.folder.path_of(&Snapshot::path(id)))
            );
        }
        while let Some(next) = self.snapshot(latest.as_ref().map_or(0, |known| known.id) + 1)? {
            latest = Some(next);
        }
        Ok(latest)
    }

    /// 0 before the first commit.
    pub fn latest_id(&self) -> Result<i64> {
        Ok(self.latest()?.map_or(0, |latest| latest.id))
    }

    pub fn earliest_id(&self) -> Result<Option<i64>> {
        match self.hinted("EARLIEST")? {
            Some(hinted) => Ok(Some(hinted.id)),
            None => Ok(self.snapshot_ids()?.first().copied()),
        }
    }

    pub fn manifest_list(&self, name: &str) -> Result<Vec<ManifestMeta>> {
        self.read_manifest(name, ManifestMeta::read)
    }

    fn read_manifest<T>(&self, name: &str, parse: impl FnMut(avro::Record) -> Result<T>) -> Result<Vec<T>> {
        let path = self.folder.path_of(&format!("manifest/{name}"));
        avro::read(&self.folder.read_at(&path)?, &path, parse)
    }

    fn manifest(&self, meta: &ManifestMeta, definition: &Definition) -> Result<Arc<[Listed]>> {
        if let Some(known) = lock(&self.manifests).get(&meta.name) {
            return Ok(known.clone());
        }
        let entries = self.read_manifest(&meta.name, |entry| Listed::read(entry, definition))?;
        // A file that is cut at the end of a block is still Avro.
        let path = self.folder.path_of(&format!("manifest/{}", meta.name));
        ensure!(entries.len() as i64 == meta.added + meta.removed, damaged(&path));
        Ok(entries.into())
    }

    /// All entries of the manifests in one list.
    pub fn entries(&self, list: &str, definition: &Definition) -> Result<Vec<Listed>> {
        let mut entries = Vec::new();
        for meta in self.manifest_list(list)? {
            entries.extend_from_slice(&self.manifest(&meta, definition)?);
        }
        Ok(entries)
    }

    pub fn index_files(&self, snapshot: &Snapshot, definition: &Definition) -> Result<Vec<Arc<IndexFile>>> {
        let read = |name: &String| self.read_manifest(name, |entry| IndexFile::read(entry, definition));
        Ok(snapshot.index_manifest.as_ref().map(read).transpose()?.unwrap_or_default())
    }

    pub fn contents(&self, snapshot: Option<Snapshot>, definition: &Definition) -> Result<Contents> {
        let Some(snapshot) = snapshot else { return Ok(Contents::default()) };
        let mut manifests = self.manifest_list(&snapshot.base_manifest_list)?;
        manifests.extend(self.manifest_list(&snapshot.delta_manifest_list)?);
        let read = manifests.iter().map(|meta| Ok((meta.name.clone(), self.manifest(meta, definition)?)));
        let read: Vec<_> = read.collect::<Result<_>>()?;
        let indexes = self.index_files(&snapshot, definition)?;
        let entries = read.iter().flat_map(|(_, entries)| entries.iter());
        let contents = Contents::new(snapshot, manifests, entries, &indexes);
        *lock(&self.manifests) = read.into_iter().collect();
        let mut searched = lock(&self.searched_files);
        *searched = contents.files().filter_map(|file| searched.remove_entry(&file.name)).collect();
        Ok(contents)
    }

    pub fn latest_contents(&self, definition: &Definition) -> Result<Contents> {
        self.contents(self.latest()?, definition)
    }

    pub fn index_bytes(&self, index: &IndexFile, definition: &Definition) -> Result<Vec<u8>> {
        let name = definition.index_path(&index.place.folder(definition)?, &index.name);
        let bytes = self.folder.read(&name)?;
        ensure!(bytes.len() as i64 == index.size, damaged(&self.folder.path_of(&name)));
        Ok(bytes)
    }

    pub fn vectors(&self, bucket: &Bucket, definition: &Definition) -> Result<Vectors> {
        let mut vectors = Vectors::new();
        for index in bucket.indexes_of(VECTORS) {
            let read = index.read_vectors(&self.index_bytes(index, definition)?, &mut vectors);
            read.with_context(|| damaged(&self.folder.path_of(&format!("index/{}", index.name))))?;
        }
        Ok(vectors)
    }

    pub fn open_file(&self, file: &FileMeta, definition: &Definition) -> Result<Arc<DataFile>> {
        if let Some(open) = lock(&self.searched_files).get(&file.name) {
            return Ok(open.clone());
        }
        let format = match file.name.rsplit('.').next().unwrap_or_default() {
            "parquet" => Format::Parquet,
            "orc" => Format::Orc,
            other => bail!(
                "the table has files of file.format={other}, which is not supported; it takes parquet and orc"
            ),
        };
        let path = self.folder.path_of(&format!("{}/{}", file.place.folder(definition)?, file.name));
        let open = DataFile::open(&self.folder.volume, &path, file.size, format)?;
        ensure!(open.groups.last().map_or(0, |last| last.end) == file.rows, damaged(&path));
        Ok(open)
    }

    /// Opens a file that is likely to be wanted again.
    pub fn open_for_search(&self, file: &FileMeta, definition: &Definition) -> Result<Arc<DataFile>> {
        let open = self.open_file(file, definition)?;
        let mut searched = lock(&self.searched_files);
        if self.folder.volume.is_remote() && searched.len() < MOST_SEARCHED_FILES {
            searched.insert(file.name.clone(), open.clone());
        }
        Ok(open)
    }
}
