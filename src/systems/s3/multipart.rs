//! Uploads and copies objects of any size. A large one goes in parts, each of which is tried again by itself.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use serde::Deserialize;
use ureq::http::Method;

use super::client::{Client, Fault, Request, header};

const PART_BYTES: u64 = 8 << 20;
const COPIED_PART_BYTES: u64 = 256 << 20;
const MAX_PARTS: u64 = 10_000;

#[derive(Deserialize)]
struct Begun {
    #[serde(rename = "UploadId")]
    id: String,
}

#[derive(Deserialize)]
struct Tagged {
    #[serde(rename = "ETag")]
    tag: String,
}

impl Client {
    pub fn upload(&self, key: &str, file: &File) -> Result<()> {
        let size = file.metadata()?.len();
        let put = |part: Range<u64>, query: &[(&str, &str)]| {
            let mut body = vec![0; (part.end - part.start) as usize];
            file.read_exact_at(&mut body, part.start)?;
            let request = Request { query, body: &body, ..Request::new(Method::PUT, key) };
            let response = self.retry(|| self.send(&request))?;
            Ok(header(&response, "etag").context("the server names no ETag")?.to_owned())
        };
        self.in_parts(key, size, PART_BYTES, put)
    }

    pub fn copy(&self, from: &str, key: &str, size: u64) -> Result<()> {
        let source = self.copy_source(from);
        let copy = |part: Range<u64>, query: &[(&str, &str)]| {
            let range = format!("bytes={}-{}", part.start, part.end.saturating_sub(1));
            let headers = [("x-amz-copy-source", &*source), ("x-amz-copy-source-range", &range)];
            let headers = if query.is_empty() { &headers[..1] } else { &headers };
            Ok(self.ask_for::<Tagged>(&Request { query, headers, ..Request::new(Method::PUT, key) })?.tag)
        };
        self.in_parts(key, size, COPIED_PART_BYTES, copy)
    }

    /// `send` gets a range of the object and the query of its request, and returns the part's ETag.
    fn in_parts(
        &self,
        key: &str,
        size: u64,
        part_bytes: u64,
        send: impl Fn(Range<u64>, &[(&str, &str)]) -> Result<String>,
    ) -> Result<()> {
        if size <= part_bytes {
            return send(0..size, &[]).map(drop);
        }
        let part_bytes = part_bytes.max(size.div_ceil(MAX_PARTS));
        let begun: Begun =
            self.ask_for(&Request { query: &[("uploads", "")], ..Request::new(Method::POST, key) })?;
        let query = [("uploadId", &*begun.id)];
        let send_all = || {
            let mut parts = String::new();
            for (number, start) in (1_u32..).zip((0..size).step_by(part_bytes as usize)) {
                let number = number.to_string();
                let tag = send(start..size.min(start + part_bytes), &[query[0], ("partNumber", &number)])?;
                let tag = quick_xml::escape::escape(tag);
                parts += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>");
            }
            let body = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>");
            let request = Request { query: &query, body: body.as_bytes(), ..Request::new(Method::POST, key) };
            match self.ask_for::<Tagged>(&request) {
                // An attempt whose answer was lost may have completed it.
                Err(error)
                    if error.downcast_ref().is_some_and(|fault: &Fault| fault.code == "NoSuchUpload") =>
                {
                    let object = self.retry(|| self.send(&Request::new(Method::HEAD, key)));
                    let is_whole = |object| header(object, "content-length") == Some(&size.to_string());
                    if object.as_ref().is_ok_and(is_whole) { Ok(()) } else { Err(error) }
                }
                completed => completed.map(drop),
            }
        };
        // The parts of an upload that is left open cost money, though no listing shows them.
        send_all()
            .inspect_err(|_| drop(self.send(&Request { query: &query, ..Request::new(Method::DELETE, key) })))
    }
}
