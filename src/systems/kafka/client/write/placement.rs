//! Chooses a message's topic and partition, where its address and key do not.
//!
//! The choice is made while the record is at hand, and travels in front of the frame's key. It is a frame itself, of
//! the topic and of the partition's hash, if there is one. Where the message has `extras`, the hash always has its
//! place, and a byte that says whether it counts comes between the two.

use anyhow::Result;

use super::extras::Extras;
use super::flag;
use crate::bad;
use crate::format::MessageParts;
use crate::format::cdc::Declarations;
use crate::io::template::PerTable;
use crate::io::{Address, Server, Target};
use crate::record::key::DeclaredKey;
use crate::record::{Op, Record, Value, excerpt};
use crate::state::frame;
use crate::systems::kafka::Partitioner;
use crate::systems::kafka::client::headers::SchemaId;
use crate::systems::kafka::selection::Selection;

pub struct Placer {
    topics: Option<PerTable<String>>,
    /// The column that names a record's topic, and the topics that it may name.
    topic_column: Option<(String, Selection)>,
    /// Set if messages have extras.
    parts: Option<MessageParts>,
    partitioner: Option<Partitioner>,
    /// From `?key=`.
    columns: Vec<String>,
    declared: DeclaredKey,
    types: Declarations,
}

/// Java's `String.hashCode`.
fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

impl Placer {
    /// `None` if there is nothing to choose.
    pub fn new(target: &Target, server: &Server) -> Result<Option<Placer>> {
        let mut topic_column = None;
        if let Some(column) = server.option("topic-column") {
            topic_column = Some((column.to_owned(), Selection::of(server)?));
        }
        let parts = &target.address.format.parts;
        // Only a raw key can be empty.
        let has_raw_key = server.option("key-format") == Some("raw")
            || parts.key.as_ref().is_some_and(|key| key.raw.is_some());
        let has_extras = has_raw_key || parts.time_column.is_some() || parts.headers_column.is_some();
        let topics = target.address.is_template().then(|| PerTable::new(&target.address));
        let partitioner = Partitioner::of(&target.address).ok().flatten();
        let columns = target.rules.key.iter().map(|column| column.name().to_owned()).collect();
        let (declared, types) = Default::default();
        let has_work = topics.is_some() || topic_column.is_some() || has_extras || partitioner.is_some();
        Ok(has_work.then(|| Placer {
            topics,
            topic_column,
            parts: has_extras.then(|| parts.clone()),
            partitioner,
            columns,
            declared,
            types,
        }))
    }

    fn hash(&mut self, partitioner: Partitioner, record: &Record) -> Result<i32> {
        let of_field = |name| java_hash(&record.metadata(name).and_then(Value::text).unwrap_or_default());
        let start = match partitioner {
            Partitioner::Canal => of_field("_db"),
            Partitioner::CanalKey => 0,
            Partitioner::Fixed => return Ok(0),
            Partitioner::CanalTable => return Ok(of_field("_table")),
        };
        let types = self.types.of(record);
        let declared = self.declared.of(record)?.unwrap_or_default();
        let text = |name: &String| types.canal_text(name, 0, record.get(name)?);
        let key = if self.columns.is_empty() { declared } else { &self.columns };
        Ok(key.iter().filter_map(text).fold(start, |hash, text| hash ^ java_hash(&text)))
    }

    /// Sets `topic` to the record's, unless that is the address's own.
    pub fn choose_topic(&mut self, record: &Record, topic: &mut String) -> Result<()> {
        if let Some(topics) = &mut self.topics {
            let name =
                |address: Address| Ok(address.server().map(|server| server.path()).unwrap_or_default());
            topic.clone_from(topics.of(record, name)?);
        }
        let Some((column, allowed)) = &self.topic_column else { return Ok(()) };
        match (record.get(column).and_then(Value::text), allowed) {
            (Some(name), _) if allowed.has(&name) => topic.replace_range(.., &name),
            (None, Selection::Listed(names)) if names.len() == 1 => topic.clone_from(&names[0]),
            (name, _) => {
                let name = excerpt(name.as_deref().unwrap_or("NULL"));
                return Err(bad!("\"{column}\" holds {name}, which is not one of the output's topics"));
            }
        }
        Ok(())
    }

    pub fn write(
        &mut self,
        record: &Record,
        op: Op,
        topic: &str,
        has_empty_key: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let hash = self
            .partitioner
            .filter(|_| op.is_row())
            .map(|partitioner| self.hash(partitioner, record))
            .transpose()?;
        let is_routed = self.topics.is_some() || self.topic_column.is_some();
        frame::write(out, if is_routed { topic.as_bytes() } else { b"" }, |out| {
            let Some(parts) = &self.parts else {
                out.extend(hash.into_iter().flat_map(i32::to_le_bytes));
                return Ok(());
            };
            out.extend_from_slice(&hash.unwrap_or(0).to_le_bytes());
            out.push(hash.is_some().into());
            Extras::write(parts, record, has_empty_key, out)
        })
    }
}

/// A frame's key, taken apart.
#[derive(Default)]
pub struct Placement<'a> {
    pub schema: Option<SchemaId>,
    /// Empty for the address's own.
    pub topic: &'a [u8],
    hash: Option<i32>,
    pub extras: &'a [u8],
    pub key: &'a [u8],
}

impl<'a> Placement<'a> {
    #[inline]
    pub fn of(key: &'a [u8], flags: u8) -> Placement<'a> {
        let (schema, key) = match key.split_first_chunk().filter(|_| flags & flag::TYPED != 0) {
            Some((id, rest)) => (Some(SchemaId::from_le_bytes(*id)), rest),
            None => (None, key),
        };
        match frame::split(key).filter(|_| flags & flag::PLACED != 0) {
            Some((topic, choice, key)) => {
                let hash = choice
                    .first_chunk()
                    .filter(|_| choice.get(4) != Some(&0))
                    .copied()
                    .map(i32::from_le_bytes);
                Placement { schema, topic, hash, extras: choice.get(5..).unwrap_or_default(), key }
            }
            None => Placement { schema, key, ..Placement::default() },
        }
    }

    pub fn partition(&self, partitions: i32) -> Option<i32> {
        Some(self.hash?.checked_rem(partitions)?.abs())
    }
}
