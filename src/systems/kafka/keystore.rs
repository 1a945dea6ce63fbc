//! Reads Java's stores of certificates and keys, which librdkafka cannot: JKS, PKCS12 and PEM.
//!
//! A file's content tells its type, as it does for Java, whose `JKS` also opens PKCS12.
//!
//! Invariant: no message holds a password or any part of a key.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use regex::Regex;
use sha1::{Digest, Sha1};

use crate::state::durable::At;

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];

/// What a store holds, as PEM.
#[derive(Default)]
pub struct Keystore {
    pub key: Option<String>,
    /// The key's certificate, and then those that have signed it.
    pub chain: String,
    /// The certificates that belong to no key.
    others: String,
}

impl Keystore {
    /// A key is opened with `key_password`, or else with the store's.
    pub fn open(path: &str, password: Option<&str>, key_password: Option<&str>) -> Result<Keystore> {
        let bytes = std::fs::read(path).at("read", path.as_ref())?;
        let store = match str::from_utf8(&bytes) {
            _ if bytes.starts_with(&JKS_MAGIC) => {
                Keystore::of_jks(&bytes, password, key_password.or(password))
            }
            Ok(text) => Keystore::of_pem(text, key_password),
            Err(_) => Keystore::of_pkcs12(&bytes, password.unwrap_or_default()),
        };
        store.with_context(|| format!("cannot open {path}"))
    }

    /// The certificates to trust.
    pub fn certificates(&self) -> Result<String> {
        let all = format!("{}{}", self.chain, self.others);
        ensure!(!all.is_empty(), "the truststore holds no certificate");
        Ok(all)
    }

    /// In an option's value, the lines of a block are often joined with spaces.
    pub fn of_pem(text: &str, key_password: Option<&str>) -> Result<Keystore> {
        let block = Regex::new(r"-----BEGIN ([A-Z0-9 ]+)-----([A-Za-z0-9+/=\s\\]*)-----END")?;
        let mut store = Keystore::default();
        for found in block.captures_iter(text) {
            let (_, [label, body]) = found.extract();
            let body: String = body.replace("\\n", "").replace('\\', "").split_whitespace().collect();
            let block =
                pem(label, &BASE64_STANDARD.decode(body).ok().context("a block of PEM is not Base64")?);
            if label.ends_with("PRIVATE KEY") {
                let password = key_password.unwrap_or_default().as_bytes();
                let key = PKey::private_key_from_pem_passphrase(block.as_bytes(), password);
                let key = key.ok().context("its key does not open; check ssl.key.password")?;
                store.key = Some(String::from_utf8(key.private_key_to_pem_pkcs8()?)?);
            } else if label == "CERTIFICATE" {
                store.chain += &block;
            }
        }
        ensure!(store.key.is_some() || !store.chain.is_empty(), "it is not PEM, PKCS12 or JKS");
        Ok(store)
    }

    fn of_pkcs12(bytes: &[u8], password: &str) -> Result<Keystore> {
        let archive = Pkcs12::from_der(bytes).ok().context("it is not PEM, PKCS12 or JKS")?;
        let parsed = archive.parse2(password).ok().context(
            "its password is wrong, or it has the ciphers of Java 8; write it again with a newer keytool -importkeystore",
        )?;
        let mut store = Keystore::default();
        if let Some(key) = parsed.pkey {
            store.key = Some(String::from_utf8(key.private_key_to_pem_pkcs8()?)?);
        }
        for certificate in parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()) {
            store.chain += &pem("CERTIFICATE", &certificate.to_der()?);
        }
        Ok(store)
    }

    /// As for Java, a store without its password is read unchecked, and its key stays closed.
    fn of_jks(bytes: &[u8], password: Option<&str>, key_password: Option<&str>) -> Result<Keystore> {
        let (content, digest) = bytes.split_last_chunk::<20>().context(CUT_SHORT)?;
        if let Some(password) = password {
            let expected = sha1(password, &[b"Mighty Aphrodite", content]);
            ensure!(expected == *digest, "its password is wrong, or it is damaged");
        }
        let mut input = Input(content);
        input.take(JKS_MAGIC.len())?;
        let has_certificate_types = input.number(4)? > 1;
        let mut store = Keystore::default();
        for _ in 0..input.number(4)? {
            let is_key = input.number(4)? == 1;
            // The entry's alias and date.
            input.sized(2)?;
            input.take(8)?;
            let sealed_key = if is_key { Some(input.sized(4)?) } else { None };
            let mut certificates = String::new();
            for _ in 0..if is_key { input.number(4)? } else { 1 } {
                if has_certificate_types {
                    input.sized(2)?;
                }
                certificates += &pem("CERTIFICATE", input.sized(4)?);
            }
            match sealed_key {
                Some(sealed) if store.chain.is_empty() => {
                    let key = key_password.and_then(|password| open_jks_key(sealed, password));
                    store.key = key.map(|key| pem("PRIVATE KEY", &key));
                    store.chain = certificates;
                }
                _ => store.others += &certificates,
            }
        }
        Ok(store)
    }
}

const CUT_SHORT: &str = "it is cut short";

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(len).context(CUT_SHORT)?;
        self.0 = rest;
        Ok(taken)
    }

    fn number(&mut self, len: usize) -> Result<usize> {
        Ok(self.take(len)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Bytes behind a count of them, which has `len` bytes itself.
    fn sized(&mut self, len: usize) -> Result<&'a [u8]> {
        let count = self.number(len)?;
        self.take(count)
    }

    /// The content of the next value in DER, whatever its tag.
    fn der(&mut self) -> Result<&'a [u8]> {
        self.take(1)?;
        match self.number(1)? {
            short @ ..0x80 => self.take(short),
            long => self.sized(long - 0x80),
        }
    }
}

/// JKS hides a key under a chain of hashes that starts with a salt. A last hash tells whether the password was right.
fn open_jks_key(sealed: &[u8], password: &str) -> Option<Vec<u8>> {
    let mut info = Input(Input(sealed).der().ok()?);
    let _algorithm = info.der().ok()?;
    let (salt, rest) = info.der().ok()?.split_first_chunk::<20>()?;
    let (hidden, check) = rest.split_last_chunk::<20>()?;
    let mut pad = *salt;
    let mut key = Vec::new();
    for part in hidden.chunks(pad.len()) {
        pad = sha1(password, &[&pad]);
        key.extend(part.iter().zip(pad).map(|(byte, pad)| byte ^ pad));
    }
    (sha1(password, &[&key]) == *check).then_some(key)
}

fn sha1(password: &str, parts: &[&[u8]]) -> [u8; 20] {
    let mut hash = Sha1::new();
    for unit in password.encode_utf16() {
        hash.update(unit.to_be_bytes());
    }
    for part in parts {
        hash.update(part);
    }
    hash.finalize().into()
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}
