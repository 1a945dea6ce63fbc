//! A bucket as a volume. A folder is the keys that start with its path, so an empty one is not there.
//!
//! Output is gathered in `$TMPDIR` and uploaded under a hidden name when it is sealed. S3 has no rename, so it is
//! published by a copy, which shows the whole object at once.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use ureq::http::Method;
use xxhash_rust::xxh3::xxh3_64;

use super::client::{Client, Request, has_status, header, unless_gone};
use crate::io::staging::{Staged, Staging};
use crate::io::volume::{Entries, Inode, Location, Opened, Stamp, Status, Volume, file_name};
use crate::io::{Server, Writer};
use crate::record::time;
use crate::state::durable::At;
use crate::systems::http::download::{Download, Listed, Replaced};

/// A client knows whether its server was ever reached, so all that use one bucket in one way share one.
static BUCKETS: Mutex<Vec<Arc<Bucket>>> = Mutex::new(Vec::new());

struct Bucket {
    client: Arc<Client>,
    /// `s3://BUCKET`, which starts every path of this volume.
    root: String,
    /// Whether the server has been seen to refuse a conditional PUT.
    honours_conditions: AtomicBool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    is_truncated: bool,
    next_continuation_token: Option<String>,
    encoding_type: Option<String>,
    #[serde(default)]
    contents: Vec<Object>,
    #[serde(default)]
    common_prefixes: Vec<Prefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Object {
    key: String,
    size: u64,
    last_modified: String,
    #[serde(rename = "ETag", default)]
    tag: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Prefix {
    prefix: String,
}

pub fn locate(server: &Server) -> Result<Location> {
    let mut buckets = BUCKETS.lock().expect("a panic ends the process");
    let root = format!("s3://{}", server.authority());
    let path = format!("{root}/{}", server.path()).into();
    let known = buckets.iter().find(|bucket| bucket.client.server.has_login_of(server));
    if let Some(bucket) = known.filter(|bucket| bucket.client.server.retry == server.retry) {
        return Ok(Location { volume: bucket.clone(), path });
    }
    let client = Arc::new(Client::new(server).with_context(|| server.to_string())?);
    let bucket = Arc::new(Bucket { client, root, honours_conditions: AtomicBool::new(false) });
    buckets.push(bucket.clone());
    Ok(Location { volume: bucket, path })
}

impl Bucket {
    /// `None` if the path is on another volume.
    fn key_if_own(&self, path: &Path) -> Option<String> {
        let parts = path.strip_prefix(&self.root).ok()?.iter().map(|part| part.to_string_lossy());
        Some(parts.collect::<Vec<_>>().join("/"))
    }

    fn key(&self, path: &Path) -> String {
        self.key_if_own(path).expect("a volume is given paths below its own root")
    }

    fn prefix(&self, dir: &Path) -> String {
        let key = self.key(dir);
        if key.is_empty() { key } else { key + "/" }
    }

    /// `object` is its size, time and ETag, unless it is a folder.
    fn status_of(&self, key: &str, object: Option<(u64, Timestamp, &str)>) -> Status {
        let (size, modified, tag) = object.unwrap_or_default();
        Status {
            is_dir: object.is_none(),
            is_link: false,
            inode: Inode {
                device: xxh3_64(self.root.as_bytes()),
                number: xxh3_64(key.as_bytes()),
                created_ns: 0,
            },
            stamp: Stamp {
                size,
                // A listing has finer times than a HEAD.
                modified_ns: modified.as_second().saturating_mul(1_000_000_000),
                changed_ns: xxh3_64(tag.trim_matches('"').as_bytes()) as i64,
            },
        }
    }

    /// The object's status and ETag.
    fn head(&self, key: &str) -> Result<Option<(Status, String)>> {
        let response = match self.client.retry(|| self.client.send(&Request::new(Method::HEAD, key))) {
            Err(error) if has_status(&error, 404) => return Ok(None),
            // Only the answer to another request has room for the cause.
            Err(error) if has_status(&error, 403) || has_status(&error, 400) => {
                return Err(self.page(key, &[("max-keys", "1")]).err().unwrap_or(error));
            }
            response => response?,
        };
        let size = header(&response, "content-length").and_then(|size| size.parse().ok());
        let modified =
            header(&response, "last-modified").and_then(|time| jiff::fmt::rfc2822::parse(time).ok());
        let tag = header(&response, "etag");
        let (Some(size), Some(modified), Some(tag)) = (size, modified, tag) else {
            bail!("the answer is not S3's; check ?endpoint=");
        };
        Ok(Some((self.status_of(key, Some((size, modified.timestamp(), tag))), tag.to_owned())))
    }

    fn page(&self, prefix: &str, more: &[(&str, &str)]) -> Result<Listing> {
        // XML cannot carry every character of a key.
        let query = [&[("list-type", "2"), ("encoding-type", "url"), ("prefix", prefix)], more].concat();
        let mut page: Listing =
            self.client.ask_for(&Request { query: &query, ..Request::new(Method::GET, "") })?;
        if page.encoding_type.is_some() {
            let keys = page.contents.iter_mut().map(|object| &mut object.key);
            for key in keys.chain(page.common_prefixes.iter_mut().map(|folder| &mut folder.prefix)) {
                *key = percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned();
            }
        }
        Ok(page)
    }

    fn for_pages(
        &self,
        prefix: &str,
        more: &[(&str, &str)],
        mut each: impl FnMut(&Listing) -> Result<()>,
    ) -> Result<()> {
        let mut page = self.page(prefix, more)?;
        each(&page)?;
        while page.is_truncated {
            let token =
                page.next_continuation_token.context("the server cuts a listing short, with no way on")?;
            page = self.page(prefix, &[more, &[("continuation-token", &token)]].concat())?;
            each(&page)?;
        }
        Ok(())
    }

    /// What `dir` holds under names that begin with `start`.
    fn list(&self, dir: &Path, start: &str) -> Result<Vec<(String, Status)>> {
        let prefix = self.prefix(dir);
        let mut found = Vec::new();
        let listed = self.for_pages(&format!("{prefix}{start}"), &[("delimiter", "/")], |page| {
            for object in &page.contents {
                let facts = (object.size, object.last_modified.parse()?, &*object.tag);
                found.push((object.key.clone(), self.status_of(&object.key, Some(facts))));
            }
            for folder in &page.common_prefixes {
                let key = folder.prefix.strip_suffix('/').unwrap_or(&folder.prefix);
                found.push((key.to_owned(), self.status_of(key, None)));
            }
            Ok(())
        });
        listed.at("list", dir)?;
        let mut named = Vec::new();
        for (key, status) in found {
            let name = key.strip_prefix(&prefix).unwrap_or_default();
            ensure!(
                !status.is_dir || !matches!(name, "" | "." | ".."),
                "{} holds keys with an empty part, such as a//b, which no path can name; rename them",
                dir.display()
            );
            // Consoles and Hadoop mark a folder by an empty object.
            if !name.is_empty() && !name.ends_with("_$folder$") {
                named.push((name.to_owned(), status));
            }
        }
        Ok(named)
    }

    fn holds_anything(&self, dir: &Path) -> Result<bool> {
        Ok(!self.page(&self.prefix(dir), &[("max-keys", "1")])?.contents.is_empty())
    }

    fn remove_key(&self, key: &str) -> Result<()> {
        unless_gone(self.client.ask(&Request::new(Method::DELETE, key))).map(drop)
    }

    fn put_if_absent(&self, key: &str, body: &[u8]) -> Result<bool> {
        let request = Request { headers: &[("if-none-match", "*")], body, ..Request::new(Method::PUT, key) };
        match self.client.ask(&request) {
            Err(error) if has_status(&error, 412) => Ok(false),
            put => put.map(|_| true),
        }
    }

    /// An older server passes over the condition, and would let two writers overwrite each other's commits.
    fn require_conditions(&self, beside: &Path) -> Result<()> {
        if self.honours_conditions.load(Relaxed) {
            return Ok(());
        }
        let trial = self.key(&beside.with_file_name(Staging::private(&Writer::Once)?.new_name()));
        self.put_if_absent(&trial, b"")?;
        let is_overwritten = self.put_if_absent(&trial, b"")?;
        self.remove_key(&trial)?;
        ensure!(!is_overwritten, "the server ignores If-None-Match, so no commit would be safe; upgrade it");
        self.honours_conditions.store(true, Relaxed);
        Ok(())
    }
}

struct ListedObject {
    client: Arc<Client>,
    key: String,
    tag: String,
}

impl Listed for ListedObject {
    fn connect(&self, range: &Range<u64>) -> Result<Box<dyn Read + Send>> {
        let headers = [("range", &*header_of(range)), ("if-match", &self.tag)];
        match self.client.send(&Request { headers: &headers, ..Request::new(Method::GET, &self.key) }) {
            Err(error) if has_status(&error, 412) || has_status(&error, 404) => bail!(Replaced),
            response => Ok(Box::new(response?.into_body().into_reader())),
        }
    }

    fn retry(&self, attempt: &mut dyn FnMut() -> Result<usize>) -> Result<usize> {
        self.client.retry(attempt)
    }
}

fn header_of(range: &Range<u64>) -> String {
    format!("bytes={}-{}", range.start, range.end.saturating_sub(1))
}

impl Volume for Bucket {
    fn is_remote(&self) -> bool {
        true
    }

    fn status(&self, path: &Path) -> Result<Option<Status>> {
        let Some(key) = self.key_if_own(path) else { return Ok(None) };
        if !key.is_empty()
            && let Some((status, _)) = self.head(&key).at("open", path)?
        {
            return Ok(Some(status));
        }
        let is_folder = self.holds_anything(path).at("open", path)? || key.is_empty();
        Ok(is_folder.then(|| self.status_of(&key, None)))
    }

    fn entries(&self, dir: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<Entries> {
        let mut entries = Entries::default();
        for (name, status) in self.list(dir, "")? {
            if is_wanted(&name) {
                entries.found.push((dir.join(name), status));
            } else {
                entries.unwanted.push(name);
            }
        }
        Ok(entries)
    }

    fn open(&self, path: &Path, _: Inode, size: u64) -> Result<Option<Box<dyn Opened>>> {
        let key = self.key(path);
        let found = self.head(&key).at("open", path)?;
        let Some((_, tag)) = found.filter(|(status, _)| status.stamp.size == size) else { return Ok(None) };
        let object = ListedObject { client: self.client.clone(), key, tag };
        Ok(Download::start(object, path, size)?.map(|download| Box::new(download) as _))
    }

    fn staging(&self, dir: &Path, writer: &Writer) -> Result<Staging> {
        // Otherwise a wrong bucket or key would show only after all the work.
        self.holds_anything(dir).at("write in", dir)?;
        Staging::private(writer)
    }

    fn seal(&self, staging: &Staging, dir: &Path, files: Vec<Staged>) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for staged in &files {
            let name = staging.new_name();
            self.upload(&dir.join(&name), &File::open(staged.path())?)?;
            names.push(name);
        }
        Ok(names)
    }

    fn publish(&self, sealed: &Path, path: &Path) -> Result<()> {
        let from = self.key(sealed);
        let Some((status, _)) = self.head(&from).at("open", sealed)? else {
            bail!(
                "cannot create {}: its staged file {} is gone; run again",
                path.display(),
                sealed.display()
            );
        };
        self.client.copy(&from, &self.key(path), status.stamp.size).at("create", path)?;
        self.remove(sealed)
    }

    fn remove_dir(&self, dir: &Path) -> Result<()> {
        let remove =
            |page: &Listing| page.contents.iter().try_for_each(|object| self.remove_key(&object.key));
        self.for_pages(&self.prefix(dir), &[], remove).at("remove", dir)
    }

    fn remove_if_empty(&self, dir: &Path) -> Result<bool> {
        Ok(!self.holds_anything(dir).at("list", dir)?)
    }

    fn sweep(&self, staging: &Staging, dir: &Path) -> Result<()> {
        staging.sweep()?;
        for (name, status) in self.list(dir, Staging::START)? {
            let path: PathBuf = dir.join(name);
            let age = (time::now() - status.stamp.modified_ns / 1_000_000).max(0);
            staging
                .sweep_file(&file_name(&path), Duration::from_millis(age as u64), || self.remove(&path))?;
        }
        Ok(())
    }

    fn read(&self, path: &Path, part: Option<Range<u64>>) -> Result<Option<Vec<u8>>> {
        let range = part.as_ref().map(header_of);
        let headers = range.as_deref().map(|range| ("range", range));
        let key = self.key(path);
        let request = Request { headers: headers.as_slice(), ..Request::new(Method::GET, &key) };
        unless_gone(self.client.ask(&request)).at("read", path)
    }

    fn replace(&self, path: &Path, body: &[u8]) -> Result<()> {
        self.client
            .ask(&Request { body, ..Request::new(Method::PUT, &self.key(path)) })
            .map(drop)
            .at("write", path)
    }

    fn create(&self, path: &Path, bytes: &[u8]) -> Result<bool> {
        self.require_conditions(path)
            .and_then(|()| self.put_if_absent(&self.key(path), bytes))
            .at("create", path)
    }

    fn upload(&self, path: &Path, file: &File) -> Result<()> {
        self.client.upload(&self.key(path), file).at("write", path)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.remove_key(&self.key(path)).at("remove", path)
    }
}
