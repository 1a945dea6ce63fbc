//! The TLS properties of Kafka's Java client, as certificates and a key in PEM.

use anyhow::{Context, Result};

use super::keystore::Keystore;
use crate::io::Property;

/// Those that librdkafka does not know.
const JAVA_ONLY: [&str; 7] = [
    "ssl.truststore.location",
    "ssl.truststore.password",
    "ssl.truststore.certificates",
    "ssl.truststore.type",
    "ssl.keystore.type",
    "ssl.keystore.key",
    "ssl.keystore.certificate.chain",
];

#[derive(Default)]
pub struct Tls {
    /// In place of the machine's own.
    pub trusted: Option<String>,
    /// The client's certificates, and its key.
    pub identity: Option<(String, String)>,
}

impl Tls {
    /// Later properties override earlier ones.
    pub fn of(properties: &[Property]) -> Result<Tls> {
        let get = |name: &str| properties.iter().rfind(|own| own.name == name).map(|own| own.value.as_str());
        let mut tls = Tls::default();
        if let Some(text) = get("ssl.truststore.certificates") {
            tls.trusted =
                Some(Keystore::of_pem(text, None).context("ssl.truststore.certificates")?.certificates()?);
        } else if let Some(path) = get("ssl.truststore.location") {
            let store = Keystore::open(path, get("ssl.truststore.password"), None);
            tls.trusted = Some(store.context("ssl.truststore.location")?.certificates()?);
        }
        let key_password = get("ssl.key.password");
        let store = match (
            get("ssl.keystore.key"),
            get("ssl.keystore.certificate.chain"),
            get("ssl.keystore.location"),
        ) {
            (None, None, None) => return Ok(tls),
            (None, None, Some(path)) => Keystore::open(path, get("ssl.keystore.password"), key_password)
                .context("ssl.keystore.location")?,
            (key, chain, _) => {
                let (key, chain) = key
                    .zip(chain)
                    .context("ssl.keystore.key and ssl.keystore.certificate.chain need each other")?;
                Keystore::of_pem(&format!("{key}\n{chain}"), key_password).context("ssl.keystore.key")?
            }
        };
        let key = store.key.context(
            "the keystore has no key that opens; check ssl.keystore.password and ssl.key.password",
        )?;
        tls.identity = Some((store.chain, key));
        Ok(tls)
    }
}

/// Replaces Java's properties with librdkafka's.
pub fn translate(mut properties: Vec<Property>) -> Result<Vec<Property>> {
    // librdkafka opens a keystore in PKCS12 itself, and knows more of its ciphers.
    let location = properties.iter().rfind(|own| own.name == "ssl.keystore.location");
    let head = location.and_then(|location| std::fs::read(&location.value).ok());
    let is_pkcs12 = head.is_some_and(|bytes| bytes.starts_with(&[0x30]));
    let is_keystore =
        |own: &mut Property| ["ssl.keystore.location", "ssl.keystore.password"].contains(&&*own.name);
    let mut java: Vec<_> = properties
        .extract_if(.., |own| JAVA_ONLY.contains(&own.name.as_str()) || (is_keystore(own) && !is_pkcs12))
        .collect();
    java.extend(properties.iter().filter(|own| own.name == "ssl.key.password").cloned());

    let tls = Tls::of(&java)?;
    let mut add = |name: &str, value| properties.insert(0, Property { name: name.to_owned(), value });
    if let Some(trusted) = tls.trusted {
        add("ssl.ca.pem", trusted);
    }
    if let Some((chain, key)) = tls.identity {
        add("ssl.certificate.pem", chain);
        add("ssl.key.pem", key);
    }
    Ok(properties)
}
