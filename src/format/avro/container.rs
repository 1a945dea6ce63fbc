//! An object container file: a header with the schema, and then compressed blocks of data.
//!
//! Each block ends in the file's own 16 random bytes, which shows whether it is whole. A file that is cut short
//! fails with [`std::io::ErrorKind::UnexpectedEof`], as compressed text does.

use std::io::{BufRead, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use super::Schema;
use super::binary::{read_long, write_bytes, write_items, write_long};
use crate::record::excerpt;

pub const MAGIC: &[u8; 4] = b"Obj\x01";

/// Writers aim at 64 KB or so, and a block may then end in one more record.
const MAX_BLOCK_BYTES: u64 = 256 << 20;
const MAX_HEADER_BYTES: u64 = 64 << 20;
const WRITTEN_BLOCK_BYTES: usize = 128 << 10;

/// How the blocks of an Avro file, or the pages of a Parquet file, are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Codec {
    #[value(alias = "none")]
    Null,
    #[value(alias = "gzip")]
    Deflate,
    #[default]
    Snappy,
    #[value(alias = "zstd")]
    Zstandard,
}

impl Codec {
    fn name(self) -> &'static str {
        ["null", "deflate", "snappy", "zstandard"][self as usize]
    }

    fn compress(self, data: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Codec::Null => data.to_vec(),
            Codec::Deflate => {
                let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::new(3));
                encoder.write_all(data)?;
                encoder.finish()?
            }
            Codec::Snappy => {
                let mut stored = snap::raw::Encoder::new().compress_vec(data)?;
                stored.extend_from_slice(&crc32fast::hash(data).to_be_bytes());
                stored
            }
            Codec::Zstandard => zstd::bulk::compress(data, 1)?,
        })
    }

    fn decompress(self, stored: Vec<u8>) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        let unpacked = match self {
            Codec::Null => return Ok(stored),
            Codec::Deflate => flate2::read::DeflateDecoder::new(&stored[..])
                .take(MAX_BLOCK_BYTES + 1)
                .read_to_end(&mut data),
            Codec::Zstandard => {
                zstd::Decoder::with_buffer(&stored[..])?.take(MAX_BLOCK_BYTES + 1).read_to_end(&mut data)
            }
            Codec::Snappy => {
                let (stored, checksum) = stored.split_last_chunk().context("a block lacks its checksum")?;
                require_small(snap::raw::decompress_len(stored)? as u64)?;
                let data = snap::raw::Decoder::new().decompress_vec(stored)?;
                ensure!(crc32fast::hash(&data).to_be_bytes() == *checksum, "a block fails its checksum");
                return Ok(data);
            }
        };
        // The block is whole, so its early end must not pass for that of a file that is still being written.
        if let Err(cause) = unpacked {
            bail!("a block cannot be unpacked: {cause}");
        }
        require_small(data.len() as u64)?;
        Ok(data)
    }
}

fn require_small(len: u64) -> Result<()> {
    ensure!(len <= MAX_BLOCK_BYTES, "a block is larger than the limit of {} MiB", MAX_BLOCK_BYTES >> 20);
    Ok(())
}

/// Some data, one behind another.
#[derive(Default)]
pub struct Block {
    pub count: u64,
    pub data: Vec<u8>,
}

pub struct BlockReader<R> {
    bytes: R,
    pub schema: Schema,
    codec: Codec,
    sync: [u8; 16],
}

impl<R: BufRead> BlockReader<R> {
    pub fn open(mut bytes: R) -> Result<BlockReader<R>> {
        ensure!(array(&mut bytes)? == *MAGIC, "it does not start as an Avro file does");
        let mut header = bytes.take(MAX_HEADER_BYTES);
        let mut schema = None;
        let mut codec = Codec::Null;
        loop {
            let count = long(&mut header)?;
            if count == 0 {
                break;
            }
            if count < 0 {
                long(&mut header)?;
            }
            for _ in 0..count.unsigned_abs() {
                let key = sized_bytes(&mut header)?;
                let value = sized_bytes(&mut header)?;
                match &key[..] {
                    b"avro.schema" => schema = Some(Schema::parse(str::from_utf8(&value)?)?),
                    b"avro.codec" => codec = codec_named(&value)?,
                    _ => {}
                }
            }
        }
        let mut bytes = header.into_inner();
        let sync = array(&mut bytes)?;
        Ok(BlockReader { bytes, schema: schema.context("its header has no schema")?, codec, sync })
    }

    /// `None` at the end of the file.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        if self.bytes.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let count = long(&mut self.bytes)?;
        let stored = sized_bytes(&mut self.bytes)?;
        ensure!(array(&mut self.bytes)? == self.sync, "a block does not end in the file's marker");
        let data = self.codec.decompress(stored)?;
        // Only records without any field take no bytes.
        let count = u64::try_from(count).ok().filter(|&count| count <= (data.len() as u64).max(1 << 20));
        Ok(Some(Block { count: count.context("a block has a wrong count of records")?, data }))
    }
}

fn codec_named(name: &[u8]) -> Result<Codec> {
    let codec = Codec::value_variants().iter().find(|codec| codec.name().as_bytes() == name);
    codec.copied().with_context(|| {
        format!("its codec {} is not supported, but snappy, deflate and zstandard are", excerpt(name))
    })
}

fn array<const N: usize>(bytes: &mut impl Read) -> Result<[u8; N]> {
    let mut array = [0; N];
    bytes.read_exact(&mut array)?;
    Ok(array)
}

fn long(bytes: &mut impl Read) -> Result<i64> {
    read_long(|| Ok(array::<1>(bytes)?[0]))
}

fn sized_bytes(bytes: &mut impl Read) -> Result<Vec<u8>> {
    let len = u64::try_from(long(bytes)?).ok().context("a length is negative")?;
    require_small(len)?;
    let mut read = Vec::new();
    if bytes.take(len).read_to_end(&mut read)? < len as usize {
        return Err(std::io::Error::new(std::io::ErrorKind::UnexpectedEof, "it ends inside a block").into());
    }
    Ok(read)
}

pub struct BlockWriter<W> {
    out: W,
    codec: Codec,
    sync: [u8; 16],
    block: Block,
}

impl<W: Write> BlockWriter<W> {
    pub fn start(mut out: W, schema: &Schema, codec: Codec, metadata: &[(&str, String)]) -> Result<Self> {
        let mut entries = vec![("avro.schema", schema.json()), ("avro.codec", codec.name())];
        entries.extend(metadata.iter().map(|(key, value)| (*key, value.as_str())));
        let mut header = MAGIC.to_vec();
        write_items(entries.into_iter(), &mut header, |(key, value), out| {
            write_bytes(key.as_bytes(), out);
            write_bytes(value.as_bytes(), out);
            Ok(())
        })?;
        let sync = fastrand::u128(..).to_le_bytes();
        header.extend_from_slice(&sync);
        out.write_all(&header)?;
        Ok(BlockWriter { out, codec, sync, block: Block::default() })
    }

    /// Adds the one datum that `fill` appends.
    pub fn push(&mut self, fill: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        fill(&mut self.block.data)?;
        self.block.count += 1;
        if self.block.data.len() >= WRITTEN_BLOCK_BYTES {
            self.write_block()?;
        }
        Ok(())
    }

    fn write_block(&mut self) -> Result<()> {
        let mut bytes = Vec::new();
        write_long(self.block.count as i64, &mut bytes);
        write_bytes(&self.codec.compress(&self.block.data)?, &mut bytes);
        bytes.extend_from_slice(&self.sync);
        self.block.count = 0;
        self.block.data.clear();
        Ok(self.out.write_all(&bytes)?)
    }

    pub fn finish(mut self) -> Result<W> {
        if self.block.count > 0 {
            self.write_block()?;
        }
        Ok(self.out)
    }
}
