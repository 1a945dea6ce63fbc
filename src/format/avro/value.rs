//! A datum as a tree of values, for the small files in which a lake lists its data.

use anyhow::{Context, Result, bail, ensure};

use super::binary::{Input, write_bytes, write_items, write_long};
use super::container::{BlockReader, BlockWriter};
use super::schema::{Kind, Logical, NodeId};
use super::{Codec, Schema};
use crate::record::MAX_DEPTH;

/// A null takes no bytes, so only this bounds the memory of one datum.
const MAX_VALUES: usize = 1 << 22;

/// The value of a union is that of its branch.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    Int(i32),
    Long(i64),
    /// A number that stands for a date or a time. It is only read: the schema says as much of one that is written.
    Time(Logical, i64),
    Double(f64),
    Bytes(Vec<u8>),
    String(String),
    Array(Vec<Value>),
    /// Also a map.
    Record(Vec<(String, Value)>),
}

/// Gives `each` the values of a container file.
pub fn read_file(bytes: &[u8], mut each: impl FnMut(Value)) -> Result<()> {
    let mut blocks = BlockReader::open(bytes)?;
    while let Some(block) = blocks.next_block()? {
        let mut reader = ValueReader { schema: &blocks.schema, input: Input(&block.data), values_left: 0 };
        for _ in 0..block.count {
            reader.values_left = MAX_VALUES;
            each(reader.value(blocks.schema.root, 0)?);
        }
        ensure!(reader.input.0.is_empty(), "a block is longer than its records");
    }
    Ok(())
}

pub fn write_file(
    schema: &Schema,
    codec: Codec,
    metadata: &[(&str, String)],
    values: impl IntoIterator<Item = Value>,
) -> Result<Vec<u8>> {
    let mut blocks = BlockWriter::start(Vec::new(), schema, codec, metadata)?;
    for value in values {
        blocks.push(|out| write(schema, schema.root, &value, out))?;
    }
    blocks.finish()
}

struct ValueReader<'a> {
    schema: &'a Schema,
    input: Input<'a>,
    values_left: usize,
}

impl ValueReader<'_> {
    fn value(&mut self, id: NodeId, depth: usize) -> Result<Value> {
        ensure!(depth <= MAX_DEPTH, "a record is nested deeper than the limit of {MAX_DEPTH}");
        self.values_left = self.values_left.checked_sub(1).context("a record has too many values")?;
        let node = self.schema.node(id);
        Ok(match (&node.kind, node.logical) {
            (Kind::Int | Kind::Long, Some(logical)) => Value::Time(logical, self.input.long()?),
            (Kind::Null, _) => Value::Null,
            (Kind::Boolean, _) => Value::Boolean(self.input.boolean()?),
            (Kind::Int, _) => Value::Int(self.input.int()?),
            (Kind::Long, _) => Value::Long(self.input.long()?),
            (Kind::Float, _) => Value::Double(f32::from_le_bytes(self.input.array()?).into()),
            (Kind::Double, _) => Value::Double(f64::from_le_bytes(self.input.array()?)),
            (Kind::Bytes, _) => Value::Bytes(self.input.bytes()?.to_vec()),
            (&Kind::Fixed(len), _) => Value::Bytes(self.input.take(len)?.to_vec()),
            (Kind::String, _) => Value::String(self.input.text()?.to_owned()),
            (Kind::Enum(symbols), _) => Value::String(self.input.choice(symbols)?.clone()),
            (Kind::Union(branches), _) => {
                let branch = *self.input.choice(branches)?;
                self.value(branch, depth + 1)?
            }
            (&Kind::Array(item), _) => Value::Array(self.items(|reader| reader.value(item, depth + 1))?),
            (&Kind::Map(item), _) => Value::Record(
                self.items(|reader| Ok((reader.input.text()?.to_owned(), reader.value(item, depth + 1)?)))?,
            ),
            (Kind::Record(fields), _) => {
                let mut values = Vec::with_capacity(fields.len());
                for field in fields {
                    values.push((field.name.clone(), self.value(field.node, depth + 1)?));
                }
                Value::Record(values)
            }
        })
    }

    fn items<T>(&mut self, read: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let len = self.input.block_len()?;
            if len == 0 {
                return Ok(items);
            }
            for _ in 0..len {
                items.push(read(self)?);
            }
        }
    }
}

/// A union must be of null and one type.
fn write(schema: &Schema, id: NodeId, value: &Value, out: &mut Vec<u8>) -> Result<()> {
    match (&schema.node(id).kind, value) {
        (Kind::Union(branches), _) => {
            let is_null = |&branch: &NodeId| matches!(schema.node(branch).kind, Kind::Null);
            let index = branches.iter().position(|branch| is_null(branch) == (*value == Value::Null));
            let index = index.with_context(|| format!("a union has no branch for {value:?}"))?;
            write_long(index as i64, out);
            write(schema, branches[index], value, out)?;
        }
        (Kind::Null, Value::Null) => {}
        (Kind::Boolean, &Value::Boolean(truth)) => out.push(truth.into()),
        (Kind::Int, &Value::Int(number)) => write_long(number.into(), out),
        (Kind::Long, &Value::Long(number)) => write_long(number, out),
        (Kind::Bytes, Value::Bytes(bytes)) => write_bytes(bytes, out),
        (Kind::String, Value::String(text)) => write_bytes(text.as_bytes(), out),
        (&Kind::Array(item), Value::Array(items)) => {
            write_items(items.iter(), out, |value, out| write(schema, item, value, out))?;
        }
        (Kind::Record(fields), Value::Record(values)) => {
            for (name, _) in values {
                ensure!(fields.iter().any(|field| field.name == *name), "the schema has no field {name}");
            }
            for field in fields {
                let value = values.iter().find(|(name, _)| *name == field.name);
                let value = value.map_or(&Value::Null, |(_, value)| value);
                write(schema, field.node, value, out).with_context(|| field.name.clone())?;
            }
        }
        (kind, value) => bail!("{value:?} does not fit the Avro type {kind:?}"),
    }
    Ok(())
}
