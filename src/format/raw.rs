//! Flink's `raw` format: a line or a message is the value of one column, with nothing around it.

use std::borrow::Cow;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::bad;
use crate::record::schema::Type;
use crate::record::schema::exact::write_float;
use crate::record::{Object, Value, excerpt, spell, write_string};

#[derive(Clone, Debug)]
pub struct RawColumn {
    pub name: String,
    /// One that [`RawColumn::can_hold`].
    pub ty: Type,
    pub charset: Charset,
    pub is_little_endian: bool,
}

/// A charset as Java has it. The web's standard, which `encoding_rs` follows, takes the first three for others or
/// cannot write them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Charset {
    /// A character is a byte up to this one.
    Direct(u8),
    Utf16 {
        is_little_endian: bool,
    },
    /// With a byte order mark, or else big-endian.
    MarkedUtf16,
    Other(&'static encoding_rs::Encoding),
}

impl Charset {
    pub const UTF_8: Charset = Charset::Other(&encoding_rs::UTF_8_INIT);

    pub fn named(name: &str) -> Option<Charset> {
        Some(match name.to_lowercase().replace(['-', '_'], "").as_str() {
            "usascii" | "ascii" => Charset::Direct(0x7f),
            "iso88591" | "latin1" => Charset::Direct(0xff),
            "utf16" => Charset::MarkedUtf16,
            "utf16be" => Charset::Utf16 { is_little_endian: false },
            "utf16le" => Charset::Utf16 { is_little_endian: true },
            _ => {
                let encoding = encoding_rs::Encoding::for_label(name.as_bytes());
                Charset::Other(encoding.filter(|encoding| encoding.output_encoding() == *encoding)?)
            }
        })
    }

    /// Whether the byte 10 is always a line end.
    pub fn has_lines(self) -> bool {
        matches!(self, Charset::Direct(_) | Charset::Other(_))
    }

    fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        let (encoding, bytes) = match (self, bytes) {
            (Charset::Direct(last), _) => {
                let chars = bytes.iter().map(|&byte| (byte <= last).then_some(char::from(byte)));
                return chars.collect::<Option<String>>().map(Cow::Owned);
            }
            (Charset::MarkedUtf16, [0xff, 0xfe, rest @ ..]) => (encoding_rs::UTF_16LE, rest),
            (Charset::MarkedUtf16, [0xfe, 0xff, rest @ ..]) => (encoding_rs::UTF_16BE, rest),
            (Charset::Utf16 { is_little_endian: true }, _) => (encoding_rs::UTF_16LE, bytes),
            (Charset::MarkedUtf16 | Charset::Utf16 { .. }, _) => (encoding_rs::UTF_16BE, bytes),
            (Charset::Other(encoding), _) => (encoding, bytes),
        };
        encoding.decode_without_bom_handling_and_without_replacement(bytes)
    }

    /// `None` if it lacks one of the characters.
    fn encode(self, text: &str, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Charset::Direct(last) => {
                for c in text.chars() {
                    out.push(u8::try_from(c).ok().filter(|&byte| byte <= last)?);
                }
            }
            Charset::Utf16 { is_little_endian: true } => {
                out.extend(text.encode_utf16().flat_map(u16::to_le_bytes))
            }
            Charset::Utf16 { .. } | Charset::MarkedUtf16 => {
                if self == Charset::MarkedUtf16 && !text.is_empty() {
                    out.extend_from_slice(&[0xfe, 0xff]);
                }
                out.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
            }
            Charset::Other(encoding) => {
                let (bytes, _, has_losses) = encoding.encode(text);
                if has_losses {
                    return None;
                }
                out.extend_from_slice(&bytes);
            }
        }
        Some(())
    }
}

impl RawColumn {
    pub fn can_hold(ty: &Type) -> bool {
        matches!(ty, Type::Text | Type::Binary | Type::Boolean | Type::Int(_) | Type::Float | Type::Double)
    }

    /// How many bytes a number or a truth value takes.
    fn width(&self) -> usize {
        match self.ty {
            Type::Int(bits) => usize::from(bits / 8),
            Type::Float => 4,
            Type::Double => 8,
            _ => 1,
        }
    }

    /// Appends a record with this one column. A message without a value is NULL.
    pub(super) fn decode(&self, bytes: Option<&[u8]>, out: &mut Vec<u8>) -> Result<()> {
        Object::write(out, |record| match bytes {
            Some(bytes) => self.write_json(bytes, record.named(&self.name)),
            None => {
                record.value(&self.name, Value::NULL);
                Ok(())
            }
        })
    }

    fn write_json(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        match self.ty {
            Type::Text => {
                let Some(text) = self.charset.decode(bytes) else {
                    return Err(bad!(
                        "the text is not in its charset; set 'raw.charset', or declare the column as BYTES: {}",
                        excerpt(bytes)
                    ));
                };
                write_string(&text, out);
            }
            Type::Binary => write_string(&BASE64_STANDARD.encode(bytes), out),
            _ if bytes.len() != self.width() => {
                return Err(bad!(
                    "a raw {} has {} bytes, and this has {}; for digits, declare the column as STRING",
                    self.ty,
                    self.width(),
                    bytes.len()
                ));
            }
            _ => {
                let mut word = [0; 8];
                word[..bytes.len()].copy_from_slice(bytes);
                if self.is_little_endian {
                    word[..bytes.len()].reverse();
                }
                let number = i64::from_be_bytes(word) >> (64 - 8 * bytes.len());
                match self.ty {
                    Type::Boolean => out.extend_from_slice(if number == 0 { b"false" } else { b"true" }),
                    Type::Float => write_float(f32::from_bits(number as u32), out),
                    Type::Double => write_float(f64::from_bits(number as u64), out),
                    _ => spell::signed(number, out),
                }
            }
        }
        Ok(())
    }

    /// Appends the bytes of a value that is not NULL.
    pub(super) fn encode(&self, text: &str, out: &mut Vec<u8>) -> Result<()> {
        self.write_bytes(text, out).ok_or_else(|| {
            let cure = if self.ty == Type::Text { "; choose another 'raw.charset'" } else { "" };
            bad!("\"{}\" holds \"{}\", which does not fit a raw {}{cure}", self.name, excerpt(text), self.ty)
        })
    }

    fn write_bytes(&self, text: &str, out: &mut Vec<u8>) -> Option<()> {
        let bits = match self.ty {
            Type::Text => return self.charset.encode(text, out),
            Type::Binary => return BASE64_STANDARD.decode_vec(text, out).ok(),
            Type::Boolean => text.parse::<bool>().ok()?.into(),
            Type::Float => text.parse::<f32>().ok()?.to_bits().into(),
            Type::Double => text.parse::<f64>().ok()?.to_bits(),
            _ => text.parse::<i64>().ok()? as u64,
        };
        if self.is_little_endian {
            out.extend_from_slice(&bits.to_le_bytes()[..self.width()]);
        } else {
            out.extend_from_slice(&bits.to_be_bytes()[8 - self.width()..]);
        }
        Some(())
    }
}
