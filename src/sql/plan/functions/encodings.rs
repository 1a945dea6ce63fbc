//! Digests, and text or numbers in other spellings.

use std::net::Ipv4Addr;

use anyhow::{Result, bail};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::Digest;

use super::{Bound, Site};
use crate::record::spell::hex;
use crate::sql::value::{Datum, Type};

const TEXT: Type = Type::Text;

/// Like Java's, it does without the padding.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

fn bytes_of(value: &Datum) -> Vec<u8> {
    BASE64_STANDARD.decode(value.text()).unwrap_or_default()
}

fn sha2(text: &str, bits: i64) -> Result<String> {
    Ok(match bits {
        224 => hex(&sha2::Sha224::digest(text)),
        256 => hex(&sha2::Sha256::digest(text)),
        384 => hex(&sha2::Sha384::digest(text)),
        512 => hex(&sha2::Sha512::digest(text)),
        _ => bail!("SHA2 has 224, 256, 384 or 512 bits, not {bits}"),
    })
}

pub fn bind(site: &mut Site) -> Bound {
    let name = site.name;
    match name {
        "MD5" => site
            .takes(&[TEXT], 0)?
            .gives(TEXT, |args| hex(&<md5::Md5 as md5::Digest>::digest(args[0].text()))),
        "SHA1" => site.takes(&[TEXT], 0)?.gives(TEXT, |args| hex(&sha1::Sha1::digest(args[0].text()))),
        "SHA2" => site.takes(&[TEXT, Type::INT], 0)?.tries(TEXT, |args| sha2(args[0].text(), args[1].int())),
        "SHA224" | "SHA256" | "SHA384" | "SHA512" => {
            let bits = name[3..].parse()?;
            site.takes(&[TEXT], 0)?.tries(TEXT, move |args| sha2(args[0].text(), bits))
        }
        // Bytes are held as Base64.
        "TO_BASE64" if site.ty(0) == Type::Binary && site.is_current() => {
            site.count(1..=1)?.gives(TEXT, |args| args[0].clone())
        }
        "TO_BASE64" => site.takes(&[TEXT], 0)?.gives(TEXT, |args| BASE64_STANDARD.encode(args[0].text())),
        "FROM_BASE64" => site
            .takes(&[TEXT], 0)?
            .tries(TEXT, |args| Ok(String::from_utf8_lossy(&BASE64.decode(args[0].text())?).into_owned())),
        "BIN" => site.takes(&[Type::BIGINT], 0)?.gives(TEXT, |args| format!("{:b}", args[0].int())),
        "HEX" if matches!(site.ty(0), Type::Int(_)) => {
            site.count(1..=1)?.gives(TEXT, |args| format!("{:X}", args[0].int()))
        }
        "HEX" if site.ty(0) == Type::Binary => {
            site.count(1..=1)?.gives(TEXT, |args| hex(&bytes_of(&args[0])).to_uppercase())
        }
        "HEX" => site.takes(&[TEXT], 0)?.gives(TEXT, |args| hex(args[0].text().as_bytes()).to_uppercase()),
        "UNHEX" => site.takes(&[TEXT], 0)?.gives(Type::Binary, |args| unhex(args[0].text())),
        "INET_ATON" => site.takes(&[TEXT], 0)?.gives(Type::BIGINT, |args| address_number(args[0].text())),
        "INET_NTOA" => site.takes(&[Type::BIGINT], 0)?.gives(TEXT, |args| {
            u32::try_from(args[0].int()).ok().map(|number| Ipv4Addr::from(number).to_string())
        }),
        "ENCODE" => {
            let charset = site.takes(&[TEXT, TEXT], 0)?.prepare(1, Charset::named)?;
            site.tries(Type::Binary, move |args| {
                charset.with(args, |charset| BASE64_STANDARD.encode(charset.encode(args[0].text())))
            })
        }
        "DECODE" => {
            let charset = site.takes(&[Type::Binary, TEXT], 0)?.prepare(1, Charset::named)?;
            site.tries(TEXT, move |args| charset.with(args, |charset| charset.decode(&bytes_of(&args[0]))))
        }
        _ => Ok(None),
    }
}

/// As in Flink, a first digit that has no partner gives a zero.
fn unhex(text: &str) -> Option<String> {
    let digits = text.chars().map(|digit| digit.to_digit(16)).collect::<Option<Vec<_>>>()?;
    let byte = |pair: &[u32]| if let [high, low] = pair { (high * 16 + low) as u8 } else { 0 };
    Some(BASE64_STANDARD.encode(Vec::from_iter(digits.rchunks(2).rev().map(byte))))
}

/// As in MySQL, `127.1` is `127.0.0.1`.
fn address_number(text: &str) -> Option<i64> {
    let part = |part: &str| part.parse::<u8>().ok().filter(|_| !part.starts_with('+'));
    let parts = text.split('.').map(part).collect::<Option<Vec<_>>>()?;
    let (last, first) = parts.split_last().filter(|_| parts.len() <= 4)?;
    Some(
        first.iter().zip([24, 16, 8]).map(|(&part, shift)| i64::from(part) << shift).sum::<i64>()
            + i64::from(*last),
    )
}

enum Charset {
    /// It has the characters below this code, each as one byte.
    Bytes(u32),
    /// Whether it is big-endian, and whether it starts with a byte order mark.
    Utf16(bool, bool),
    Other(&'static encoding_rs::Encoding),
}

impl Charset {
    fn named(name: &str) -> Result<Charset> {
        Ok(match &*name.to_uppercase().replace(['-', '_'], "") {
            "USASCII" | "ASCII" => Charset::Bytes(0x80),
            "ISO88591" | "LATIN1" => Charset::Bytes(0x100),
            "UTF16" => Charset::Utf16(true, true),
            "UTF16BE" => Charset::Utf16(true, false),
            "UTF16LE" => Charset::Utf16(false, false),
            "UTF8" => Charset::Other(encoding_rs::UTF_8),
            "GBK" | "GB2312" | "GB18030" => Charset::Other(encoding_rs::GB18030),
            _ => bail!("the charset {name} is not supported; try UTF-8"),
        })
    }

    fn encode(&self, text: &str) -> Vec<u8> {
        match *self {
            Charset::Bytes(end) => {
                text.chars().map(|c| if u32::from(c) < end { c as u8 } else { b'?' }).collect()
            }
            Charset::Utf16(is_big_endian, has_mark) => {
                let mark = (has_mark && !text.is_empty()).then_some(0xfeff);
                let units = mark.into_iter().chain(text.encode_utf16());
                units.flat_map(if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect()
            }
            Charset::Other(encoding) => encoding.encode(text).0.into_owned(),
        }
    }

    fn decode(&self, bytes: &[u8]) -> String {
        let encoding = match *self {
            Charset::Bytes(end) => {
                let of_byte = |&byte: &u8| {
                    if u32::from(byte) < end { byte.into() } else { char::REPLACEMENT_CHARACTER }
                };
                return bytes.iter().map(of_byte).collect();
            }
            Charset::Utf16(_, true) => return encoding_rs::UTF_16BE.decode(bytes).0.into_owned(),
            Charset::Utf16(true, _) => encoding_rs::UTF_16BE,
            Charset::Utf16(false, _) => encoding_rs::UTF_16LE,
            Charset::Other(encoding) => encoding,
        };
        encoding.decode_without_bom_handling(bytes).0.into_owned()
    }
}
