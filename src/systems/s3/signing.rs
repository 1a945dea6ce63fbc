//! AWS's Signature Version 4.

use std::collections::BTreeMap;

use hmac::{Hmac, Mac};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::credentials::Keys;
use crate::record::spell::hex;

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

/// Names in lower case.
pub type Headers = BTreeMap<&'static str, String>;

pub fn encode_path(path: &str) -> String {
    utf8_percent_encode(path, IN_PATH).to_string()
}

/// In the order that a signature needs.
pub fn encode_query(params: &[(&str, &str)]) -> String {
    let mut params = params.to_vec();
    params.sort_unstable();
    let pair = |(name, value): &(&str, &str)| format!("{name}={}", utf8_percent_encode(value, IN_QUERY));
    params.iter().map(pair).collect::<Vec<_>>().join("&")
}

/// A request as it is sent. Its path and query are encoded.
pub struct Unsigned<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub body: &'a [u8],
}

fn mac(key: &[u8], text: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

/// Signs all `headers`, which include `host`, and adds those that carry the signature.
pub fn sign(request: &Unsigned, headers: &mut Headers, keys: &Keys, region: &str, time: Timestamp) {
    let Unsigned { method, path, query, body } = request;
    let time = time.strftime("%Y%m%dT%H%M%SZ").to_string();
    let body_digest = hex(&Sha256::digest(body));
    headers.insert("x-amz-date", time.clone());
    headers.insert("x-amz-content-sha256", body_digest.clone());
    if let Some(token) = &keys.token {
        headers.insert("x-amz-security-token", token.clone());
    }
    let names = headers.keys().copied().collect::<Vec<_>>().join(";");
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{}\n", value.trim())).collect();
    let canonical = format!("{method}\n{path}\n{query}\n{lines}\n{names}\n{body_digest}");

    let scope = [&time[..8], region, "s3", "aws4_request"];
    let mut key = format!("AWS4{}", keys.secret).into_bytes();
    for part in scope {
        key = mac(&key, part);
    }
    let scope = scope.join("/");
    let signed = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hex(&Sha256::digest(canonical)));
    let signature = hex(&mac(&key, &signed));
    headers.insert(
        "authorization",
        format!(
            "AWS4-HMAC-SHA256 Credential={}/{scope},SignedHeaders={names},Signature={signature}",
            keys.id
        ),
    );
}
