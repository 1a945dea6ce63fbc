//! Writes the records of a spool as one Parquet file.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use super::FileSchema;
use super::arrays::ArrayBuilder;
use crate::format::avro::Codec;
use crate::format::columnar::{GROWS_KEY, SCHEMA_KEY, UNSET_KEY};
use crate::format::write::spool::{Spool, place};
use crate::record::time::Zone;

const BATCH_BYTES: usize = 1 << 20;
const ROW_GROUP_BYTES: usize = 32 << 20;

pub fn write(
    rows: &Spool,
    file_schema: &FileSchema,
    zone: &Zone,
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let names = file_schema.names();
    let mut builders: Vec<_> = file_schema.types().map(ArrayBuilder::new).collect();
    let mut fields = Vec::new();
    for (name, builder) in names.iter().zip(&mut builders) {
        fields.push(Field::new(name, builder.finish()?.data_type().clone(), true));
    }
    let schema = Arc::new(Schema::new(fields));
    let mut footer = vec![KeyValue::new(SCHEMA_KEY.to_owned(), file_schema.schema.encode())];
    if file_schema.grows {
        footer.push(KeyValue::new(GROWS_KEY.to_owned(), "true".to_owned()));
    }
    if !file_schema.unset.is_empty() {
        footer.push(KeyValue::new(UNSET_KEY.to_owned(), serde_json::to_string(&file_schema.unset)?));
    }
    let compression = match file_schema.codec {
        Codec::Null => Compression::UNCOMPRESSED,
        Codec::Deflate => Compression::GZIP(Default::default()),
        Codec::Snappy => Compression::SNAPPY,
        Codec::Zstandard => Compression::ZSTD(Default::default()),
    };
    let properties =
        WriterProperties::builder().set_compression(compression).set_key_value_metadata(Some(footer)).build();
    let mut writer = ArrowWriter::try_new(out, schema.clone(), Some(properties))?;

    let mut flush = |builders: &mut [ArrayBuilder]| {
        let arrays = builders.iter_mut().map(ArrayBuilder::finish).collect::<Result<_>>()?;
        writer.write(&RecordBatch::try_new(schema.clone(), arrays)?)?;
        if writer.memory_size() > ROW_GROUP_BYTES {
            writer.flush()?;
        }
        anyhow::Ok(())
    };
    let mut held_bytes = 0;
    rows.for_each(|record| {
        for ((builder, value), name) in builders.iter_mut().zip(place(record, names)).zip(names.iter()) {
            let text = value.text();
            held_bytes += 8 + text.as_ref().map_or(0, |text| text.len());
            builder
                .append(text.as_deref(), zone)
                .with_context(|| format!("the column \"{name}\"; see ?types="))?;
        }
        if held_bytes > BATCH_BYTES {
            held_bytes = 0;
            flush(&mut builders)?;
        }
        Ok(())
    })?;
    if held_bytes > 0 {
        flush(&mut builders)?;
    }
    writer.close()?;
    Ok(())
}
