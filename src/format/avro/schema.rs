//! Parses a schema. A named type may contain itself, so the types are nodes that refer to each other by number.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;

use crate::record::{MAX_FIELDS, excerpt};

const MAX_SCHEMA_BYTES: usize = 8 << 20;
/// Far past any database's decimal, and small enough that spelling one out stays quick.
const MAX_DECIMAL_DIGITS: u64 = 1000;

pub(super) type NodeId = usize;

#[derive(Debug)]
pub struct Schema {
    json: String,
    nodes: Vec<Node>,
    pub(super) root: NodeId,
}

#[derive(Debug)]
pub(super) struct Node {
    pub kind: Kind,
    pub logical: Option<Logical>,
}

#[derive(Debug)]
pub(super) enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(Vec<String>),
    Array(NodeId),
    Map(NodeId),
    Union(Vec<NodeId>),
    Record(Vec<Field>),
}

/// What a number or some bytes stand for. A time has the digits of a second that its unit gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Logical {
    Decimal { precision: u16, scale: u16 },
    Uuid,
    Date,
    Time(u8),
    Timestamp(u8),
    Instant(u8),
}

#[derive(Debug)]
pub(super) struct Field {
    pub name: String,
    pub node: NodeId,
    pub aliases: Vec<String>,
    pub default: Option<Json>,
}

impl Schema {
    pub fn parse(json: &str) -> Result<Schema> {
        Schema::parse_with(json, &[])
    }

    /// `earlier` are schemas whose named types this one may use, each behind those that it uses itself.
    pub(crate) fn parse_with(json: &str, earlier: &[String]) -> Result<Schema> {
        let mut parser = Parser::default();
        for json in earlier {
            parser.text(json)?;
        }
        let root = parser.text(json)?;
        Ok(Schema { json: json.to_owned(), nodes: parser.nodes, root })
    }

    /// The text that it was parsed from.
    pub(crate) fn json(&self) -> &str {
        &self.json
    }

    #[inline]
    pub(super) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }

    /// The type of a union of null and one type. Any other type stands for itself.
    #[inline]
    pub(super) fn without_null(&self, id: NodeId) -> NodeId {
        let Kind::Union(branches) = &self.node(id).kind else { return id };
        let is_null = |branch: NodeId| matches!(self.node(branch).kind, Kind::Null);
        match branches[..] {
            [only] => only,
            [first, second] if is_null(first) => second,
            [first, second] if is_null(second) => first,
            _ => id,
        }
    }

    /// The fields of a record, which may be nullable.
    pub(super) fn fields(&self, id: NodeId) -> Option<&[Field]> {
        match &self.node(self.without_null(id)).kind {
            Kind::Record(fields) => Some(fields),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Parser {
    nodes: Vec<Node>,
    /// By full name.
    named: HashMap<String, NodeId>,
}

impl Parser {
    fn text(&mut self, json: &str) -> Result<NodeId> {
        ensure!(
            json.len() <= MAX_SCHEMA_BYTES,
            "the Avro schema is longer than the limit of {} MiB",
            MAX_SCHEMA_BYTES >> 20
        );
        // This also limits the nesting, to 128.
        let json = serde_json::from_str(json).context("the Avro schema is not JSON")?;
        self.node(&json, "").context("the Avro schema is not valid")
    }

    fn add(&mut self, kind: Kind, json: &Json) -> NodeId {
        let logical = logical(&kind, json);
        self.nodes.push(Node { kind, logical });
        self.nodes.len() - 1
    }

    fn node(&mut self, json: &Json, namespace: &str) -> Result<NodeId> {
        let name = match json {
            Json::String(name) => name,
            Json::Array(branches) => {
                ensure!(!branches.iter().any(Json::is_array), "a union holds another union");
                let branches = branches.iter().map(|branch| self.node(branch, namespace));
                let kind = Kind::Union(branches.collect::<Result<_>>()?);
                return Ok(self.add(kind, json));
            }
            Json::Object(object) => match object.get("type").context("a type lacks \"type\"")? {
                Json::String(name) => name,
                inner => return self.node(inner, namespace),
            },
            other => bail!("{} is not a type", excerpt(other.to_string())),
        };
        let kind = match name.as_str() {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::String,
            "array" if json.is_object() => Kind::Array(self.node(&json["items"], namespace)?),
            "map" if json.is_object() => Kind::Map(self.node(&json["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" if json.is_object() => {
                return self.named_type(name, json, namespace);
            }
            _ => {
                let found = self.named.get(&full_name(name, namespace)).or(self.named.get(name));
                return found.copied().with_context(|| format!("there is no type \"{}\"", excerpt(name)));
            }
        };
        Ok(self.add(kind, json))
    }

    fn named_type(&mut self, class: &str, json: &Json, outer_namespace: &str) -> Result<NodeId> {
        let name = json["name"].as_str().with_context(|| format!("a {class} lacks its name"))?;
        let name = full_name(name, json["namespace"].as_str().unwrap_or(outer_namespace));
        let lacks = |what: &str| format!("the {class} \"{}\" lacks its {what}", excerpt(&name));
        // Its place is taken first, since a record's fields may refer to it.
        let id = self.add(Kind::Null, json);
        self.named.insert(name.clone(), id);
        let kind = match class {
            "enum" => Kind::Enum(texts(&json["symbols"]).with_context(|| lacks("symbols"))?),
            "fixed" => Kind::Fixed(json["size"].as_u64().with_context(|| lacks("size"))?.try_into()?),
            _ => {
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                let fields = json["fields"].as_array().with_context(|| lacks("fields"))?;
                Kind::Record(self.fields(fields, namespace)?)
            }
        };
        self.nodes[id] = Node { logical: logical(&kind, json), kind };
        Ok(id)
    }

    fn fields(&mut self, declared: &[Json], namespace: &str) -> Result<Vec<Field>> {
        ensure!(declared.len() <= MAX_FIELDS, "a record has more than the limit of {MAX_FIELDS} fields");
        let mut names = std::collections::HashSet::new();
        let mut fields = Vec::new();
        for field in declared {
            let name = field["name"].as_str().context("a field lacks its name")?;
            ensure!(names.insert(name), "two fields are named \"{}\"", excerpt(name));
            fields.push(Field {
                name: name.to_owned(),
                node: self.node(&field["type"], namespace)?,
                aliases: texts(&field["aliases"]).unwrap_or_default(),
                default: field.get("default").cloned(),
            });
        }
        Ok(fields)
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn texts(json: &Json) -> Option<Vec<String>> {
    json.as_array()?.iter().map(|item| Some(item.as_str()?.to_owned())).collect()
}

/// As the specification asks, a logical type that is unknown or out of place leaves the plain type.
/// Debezium has names of its own for times.
fn logical(kind: &Kind, json: &Json) -> Option<Logical> {
    let name = json["logicalType"].as_str().or(json["connect.name"].as_str())?;
    Some(match (kind, name) {
        (Kind::Bytes | Kind::Fixed(_), "decimal") => {
            let precision = json["precision"].as_u64().filter(|&digits| digits <= MAX_DECIMAL_DIGITS)?;
            let scale = json["scale"].as_u64().unwrap_or(0);
            if precision == 0 || scale > precision {
                return None;
            }
            Logical::Decimal { precision: precision as u16, scale: scale as u16 }
        }
        (Kind::Fixed(16), "uuid") => Logical::Uuid,
        (Kind::Int, "date" | "io.debezium.time.Date") => Logical::Date,
        (Kind::Int, "time-millis" | "io.debezium.time.Time") => Logical::Time(3),
        (Kind::Long, "time-micros" | "io.debezium.time.MicroTime") => Logical::Time(6),
        (Kind::Long, "io.debezium.time.NanoTime") => Logical::Time(9),
        (Kind::Long, "local-timestamp-millis" | "io.debezium.time.Timestamp") => Logical::Timestamp(3),
        (Kind::Long, "local-timestamp-micros" | "io.debezium.time.MicroTimestamp") => Logical::Timestamp(6),
        (Kind::Long, "local-timestamp-nanos" | "io.debezium.time.NanoTimestamp") => Logical::Timestamp(9),
        (Kind::Long, "timestamp-millis") => Logical::Instant(3),
        (Kind::Long, "timestamp-micros") => Logical::Instant(6),
        (Kind::Long, "timestamp-nanos") => Logical::Instant(9),
        _ => return None,
    })
}
