//! Reads any address from start to end, one record at a time.

use anyhow::{Context, Result};
use rtdw::format::Decoder;
use rtdw::io::{Address, Inputs, Settings};
use rtdw::record::Record;

pub fn for_each(
    address: &Address,
    settings: &Settings,
    mut each: impl FnMut(&Record) -> Result<()>,
) -> Result<()> {
    let mut decoder = Decoder::default();
    Inputs::for_each_chunk(address, settings, |chunk| {
        for piece in chunk.pieces() {
            let record = decoder.decode(chunk, None, &piece);
            let done = record.and_then(|record| record.iter().try_for_each(&mut each));
            done.with_context(|| format!("{}:{}", chunk.origin.name, piece.line))?;
        }
        Ok(true)
    })
}
