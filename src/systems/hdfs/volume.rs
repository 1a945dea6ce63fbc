//! The volume of an HDFS cluster, reached through WebHDFS.
//!
//! Output is gathered in `$TMPDIR`, uploaded under a hidden name when it is sealed, and published by a
//! rename, which the NameNode makes atomic.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use ureq::http::Method;
use xxhash_rust::xxh3::xxh3_64;

use super::client::Client;
use super::fault::Fault;
use crate::io::retry::Passing;
use crate::io::staging::{Staged, Staging};
use crate::io::volume::{Entries, Inode, Location, Opened, Stamp, Status, Volume, file_name};
use crate::io::{Server, Writer};
use crate::record::time;
use crate::state::durable::{self, At};
use crate::systems::http::download::{Download, Listed, Replaced};

/// A client knows whether its server was ever reached, so all that read one address share one.
static CLIENTS: Mutex<Vec<Arc<Client>>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub struct HdfsVolume {
    pub client: Arc<Client>,
    /// `webhdfs://HOSTS`, which starts every path of this volume.
    root: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileStatus {
    path_suffix: String,
    r#type: String,
    length: u64,
    modification_time: i64,
    /// Some gateways leave it out.
    #[serde(default)]
    file_id: u64,
}

/// The shapes of the answers that are read.
#[derive(Deserialize)]
struct Holding<T> {
    #[serde(rename = "FileStatus", alias = "FileStatuses")]
    inner: T,
}

pub fn locate(server: &Server) -> Location {
    let mut clients = CLIENTS.lock().expect("a panic ends the process");
    let client = clients.iter().find(|client| client.server == *server).cloned().unwrap_or_else(|| {
        clients.push(Arc::new(Client::new(server)));
        clients[clients.len() - 1].clone()
    });
    let root = format!("{}://{}", if server.uses_tls { "swebhdfs" } else { "webhdfs" }, server.authority());
    Location {
        path: format!("{root}/{}", server.path()).into(),
        volume: Arc::new(HdfsVolume { client, root }),
    }
}

pub fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.downcast_ref().is_some_and(Fault::is_missing_file) => Ok(None),
        result => result.map(Some),
    }
}

impl HdfsVolume {
    /// The path as the cluster knows it. `None` if it is on another volume.
    fn inner(&self, path: &Path) -> Option<String> {
        let parts = path.strip_prefix(&self.root).ok()?.iter().map(|part| part.to_string_lossy());
        Some(format!("/{}", parts.collect::<Vec<_>>().join("/")))
    }

    pub fn own(&self, path: &Path) -> String {
        self.inner(path).expect("a volume is given paths below its own root")
    }

    fn status_of(&self, path: &Path, status: &FileStatus) -> Status {
        let number = if status.file_id > 0 { status.file_id } else { xxh3_64(self.own(path).as_bytes()) };
        let modified_ns = status.modification_time.saturating_mul(1_000_000);
        Status {
            is_dir: status.r#type == "DIRECTORY",
            is_link: false,
            inode: Inode { device: xxh3_64(self.root.as_bytes()), number, created_ns: 0 },
            stamp: Stamp { size: status.length, modified_ns, changed_ns: 0 },
        }
    }

    /// Makes a change whose answer is either empty or says whether it was made.
    fn change(&self, method: Method, path: &Path, op: &str, params: &[(&str, &str)]) -> Result<bool> {
        let answer = self.client.ask(&method, &self.own(path), op, params)?;
        Ok(answer.is_empty() || serde_json::from_slice::<serde_json::Value>(&answer)?["boolean"] == true)
    }

    fn create_dir(&self, dir: &Path) -> Result<()> {
        let is_made = self.change(Method::PUT, dir, "MKDIRS", &[]).at("create the folder", dir)?;
        ensure!(is_made, "cannot create the folder {}: the server refuses", dir.display());
        Ok(())
    }

    /// Returns the name that `file` has in `dir`. Each attempt takes a new one, since an attempt that
    /// seemed lost may yet reach the server.
    fn upload_hidden(&self, staging: &Staging, dir: &Path, mut file: &File) -> Result<String> {
        let mut names = Vec::new();
        self.client.retry(|| {
            names.push(staging.new_name());
            let path = dir.join(&names[names.len() - 1]);
            file.rewind()?;
            self.client.upload(&self.own(&path), file)?;
            let sent = file.metadata()?.len();
            let kept = self.status(&path)?.map(|status| status.stamp.size);
            ensure!(kept == Some(sent), "the server kept {} of {sent} bytes", kept.unwrap_or(0));
            Ok(())
        })?;
        let name = names.pop().expect("there was an attempt");
        for abandoned in &names {
            self.remove(&dir.join(abandoned))?;
        }
        Ok(name)
    }

    /// Uploads `file` under a hidden name beside `path`.
    fn upload_beside(&self, path: &Path, file: &File) -> Result<PathBuf> {
        let dir = durable::parent(path);
        Ok(dir.join(self.upload_hidden(&Staging::private(&Writer::Once)?, dir, file).at("write", path)?))
    }
}

fn file_of(bytes: &[u8]) -> Result<File> {
    let mut file = durable::spill_file()?;
    file.write_all(bytes).with_context(durable::spill_advice)?;
    Ok(file)
}

struct ListedFile {
    hdfs: HdfsVolume,
    path: PathBuf,
    inode: Inode,
}

impl Listed for ListedFile {
    /// WebHDFS opens by name, so after each opening the NameNode is asked whether the name still stands for that file.
    fn connect(&self, range: &Range<u64>) -> Result<Box<dyn Read + Send>> {
        let body =
            self.hdfs.client.download(&self.hdfs.own(&self.path), range.start, range.end - range.start);
        let body = match unless_gone(body) {
            Err(error) if error.is::<Passing>() && range.start == 0 => return Err(error),
            body => body,
        };
        // An offset past the end of a file that has replaced this one is refused as if that might pass.
        match self.hdfs.status(&self.path)? {
            Some(now) if now.inode == self.inode && now.stamp.size >= range.end => body?.context(Replaced),
            _ => bail!(Replaced),
        }
    }

    fn retry(&self, attempt: &mut dyn FnMut() -> Result<usize>) -> Result<usize> {
        self.hdfs.client.retry(attempt)
    }
}

impl Volume for HdfsVolume {
    fn is_remote(&self) -> bool {
        true
    }

    fn status(&self, path: &Path) -> Result<Option<Status>> {
        let Some(inner) = self.inner(path) else { return Ok(None) };
        let answer = unless_gone(self.client.get::<Holding<FileStatus>>(&inner, "GETFILESTATUS"));
        Ok(answer.at("open", path)?.map(|answer| self.status_of(path, &answer.inner)))
    }

    fn entries(&self, dir: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<Entries> {
        let answer = self.client.get::<Holding<Holding<Vec<FileStatus>>>>(&self.own(dir), "LISTSTATUS");
        let listed = unless_gone(answer).at("list", dir)?.map_or(Vec::new(), |answer| answer.inner.inner);
        let mut entries = Entries::default();
        // A file lists as itself, without a name.
        for entry in listed.into_iter().filter(|entry| !entry.path_suffix.is_empty()) {
            if is_wanted(&entry.path_suffix) {
                let path = dir.join(&entry.path_suffix);
                let status = self.status_of(&path, &entry);
                entries.found.push((path, status));
            } else {
                entries.unwanted.push(entry.path_suffix);
            }
        }
        Ok(entries)
    }

    fn open(&self, path: &Path, inode: Inode, size: u64) -> Result<Option<Box<dyn Opened>>> {
        let file = ListedFile { hdfs: self.clone(), path: path.to_owned(), inode };
        Ok(Download::start(file, path, size)?.map(|download| Box::new(download) as _))
    }

    fn staging(&self, dir: &Path, writer: &Writer) -> Result<Staging> {
        self.create_dir(dir)?;
        // Otherwise the first to refuse would be a DataNode, after all the work. Not every gateway can tell.
        match self.client.ask(&Method::GET, &self.own(dir), "CHECKACCESS", &[("fsaction", "rwx")]) {
            Err(error) if error.downcast_ref().is_some_and(Fault::is_denial) => {
                Err(error).at("write in", dir)
            }
            _ => Staging::private(writer),
        }
    }

    fn seal(&self, staging: &Staging, dir: &Path, files: Vec<Staged>) -> Result<Vec<String>> {
        let upload = |staged: &Staged| self.upload_hidden(staging, dir, &File::open(staged.path())?);
        files.iter().map(|staged| upload(staged).at("write in", dir)).collect()
    }

    fn publish(&self, sealed: &Path, path: &Path) -> Result<()> {
        let sealed_size = self.status(sealed)?.map(|status| status.stamp.size);
        self.create_dir(durable::parent(path))?;
        let destination = self.own(path);
        let params = [("destination", &*destination), ("renameoptions", "OVERWRITE")];
        let is_renamed =
            unless_gone(self.change(Method::PUT, sealed, "RENAME", &params)).at("create", path)?;
        if is_renamed == Some(true) {
            return Ok(());
        }
        // A rename whose answer was lost is sent again, and then finds nothing to rename.
        ensure!(
            self.status(sealed)?.is_none(),
            "cannot create {}: the server refuses the rename",
            path.display()
        );
        let size = self.status(path)?.map(|status| status.stamp.size);
        ensure!(
            size.is_some() && size == sealed_size,
            "cannot create {}: its staged file {} is gone; run again",
            path.display(),
            sealed.display()
        );
        Ok(())
    }

    fn remove_dir(&self, dir: &Path) -> Result<()> {
        self.change(Method::DELETE, dir, "DELETE", &[("recursive", "true")]).map(drop).at("remove", dir)
    }

    fn remove_if_empty(&self, dir: &Path) -> Result<bool> {
        let is_empty = self.children(dir, &|_| true)?.is_empty();
        is_empty.then(|| self.remove(dir)).transpose().map(|_| is_empty)
    }

    fn sweep(&self, staging: &Staging, dir: &Path) -> Result<()> {
        staging.sweep()?;
        for (path, status) in self.children(dir, &Staging::is_staged)? {
            let age = (time::now() - status.stamp.modified_ns / 1_000_000).max(0);
            staging
                .sweep_file(&file_name(&path), Duration::from_millis(age as u64), || self.remove(&path))?;
        }
        Ok(())
    }

    fn read(&self, path: &Path, part: Option<Range<u64>>) -> Result<Option<Vec<u8>>> {
        let part = part.unwrap_or(0..i64::MAX as u64);
        let read = self.client.retry(|| {
            let mut body = self.client.download(&self.own(path), part.start, part.end - part.start)?;
            let mut bytes = Vec::new();
            body.read_to_end(&mut bytes).context(Passing)?;
            Ok(bytes)
        });
        unless_gone(read).at("read", path)
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let hidden = self.upload_beside(path, &file_of(bytes)?)?;
        let params = [("destination", &*self.own(path)), ("renameoptions", "OVERWRITE")];
        // A rename whose answer was lost is sent again, and then finds nothing to rename.
        let is_renamed =
            unless_gone(self.change(Method::PUT, &hidden, "RENAME", &params)).at("create", path)?;
        ensure!(
            is_renamed == Some(true) || self.status(&hidden)?.is_none(),
            "cannot create {}: the server refuses the rename",
            path.display()
        );
        Ok(())
    }

    fn create(&self, path: &Path, bytes: &[u8]) -> Result<bool> {
        let hidden = self.upload_beside(path, &file_of(bytes)?)?;
        let renamed = self.change(Method::PUT, &hidden, "RENAME", &[("destination", &self.own(path))]);
        if unless_gone(renamed).at("create", path)? == Some(true) {
            return Ok(true);
        }
        self.remove(&hidden)?;
        ensure!(
            self.status(path)?.is_some(),
            "cannot create {}: the server refuses the rename",
            path.display()
        );
        Ok(false)
    }

    fn upload(&self, path: &Path, file: &File) -> Result<()> {
        self.publish(&self.upload_beside(path, file)?, path)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.change(Method::DELETE, path, "DELETE", &[]).map(drop).at("remove", path)
    }
}
