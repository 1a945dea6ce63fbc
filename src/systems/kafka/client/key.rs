//! The format of a message's key: a table's `key.format`, or an address's `?key-format=`.

use anyhow::{Context, Result, bail, ensure};

use crate::format::{Charset, Format, Options, RawColumn};
use crate::io::Server;
use crate::record::schema::Type;

/// `None` for the default, which is JSON. `value` is the format of the message's value.
pub fn format_of(server: &Server, value: &Options) -> Result<Option<Options>> {
    let name = server.option("key-format").unwrap_or("json");
    ensure!(
        value.avro.registry.is_none()
            || name == "avro-confluent"
            || value.format.is_some_and(Format::has_registry),
        "?registry= needs the format avro-confluent or debezium-avro-confluent"
    );
    ensure!(
        value.avro.subject.is_none() || value.format.is_some_and(Format::has_registry),
        "?subject= needs the format avro-confluent or debezium-avro-confluent"
    );
    if let Some(key) = &value.parts.key {
        return Ok(Some(Options { zone: value.zone.clone(), ..Options::clone(key) }));
    }
    let columns = server.option("key").map(|names| names.split(',').map(str::to_owned).collect());
    let mut key = Options { columns, zone: value.zone.clone(), ..Options::default() };
    match name {
        "json" => return Ok(None),
        "avro-confluent" => {
            key.format = Some(Format::AvroConfluent);
            key.avro.registry.clone_from(&value.avro.registry);
        }
        "csv" => {
            key.columns.as_ref().context("?key-format=csv needs the key's columns, as in ?key=a,b")?;
            key.format = Some(Format::Csv);
            key.headerless = true;
        }
        "raw" => {
            let Some([name]) = key.columns.as_deref() else {
                bail!("?key-format=raw needs the key's one column, as in ?key=id");
            };
            key.format = Some(Format::RawValue);
            key.raw = Some(RawColumn {
                name: name.clone(),
                ty: Type::Text,
                charset: Charset::UTF_8,
                is_little_endian: false,
            });
        }
        _ => bail!("?key-format= takes json, raw, csv or avro-confluent"),
    }
    Ok(Some(key))
}
