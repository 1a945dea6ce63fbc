//! The options of Flink's `avro`, `avro-confluent` and `debezium-avro-confluent` formats.

use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use regex::Regex;

use super::options::{FormatOptions, Options};
use crate::format::Format;
use crate::format::avro::types::{Column, Timestamps};
use crate::format::avro::{self, Schema};
use crate::sql::syntax::ast::Setting;
use crate::sql::syntax::refuse;
use crate::sql::value::Type;

/// What a table with these `columns` says of Avro.
pub fn options(
    own: &mut FormatOptions,
    format: Format,
    columns: &[Column],
    is_topic: bool,
) -> Result<avro::Options> {
    let mut avro = avro::Options { is_of_table: true, ..avro::Options::default() };
    let mut timestamps = Timestamps::Legacy;
    if format == Format::Avro {
        own.choice("encoding", "binary")?;
        if own.choice("timestamp_mapping.legacy", "true false")? == 1 {
            timestamps = Timestamps::Local;
        }
    } else if is_topic {
        registry(own, &mut avro)?;
    } else {
        refuse!(own.options.table.name.at, "a schema registry is for Kafka; for files, use the format avro");
    }
    let schema = match own.take("schema") {
        Some(option) => given_schema(&option, format, columns)?,
        None => {
            if format == Format::Avro && is_topic {
                require_nullable_items(own.options, columns)?;
                require_milliseconds(own.options, columns)?;
            }
            let schema = if format.is_changes() {
                Schema::of_changes(columns, &[], timestamps)
            } else {
                Schema::of_rows(columns, timestamps)
            };
            schema.map_err(|error| error.context(own.options.table.name.at))?
        }
    };
    avro.schema = Some(Arc::new(schema));
    Ok(avro)
}

fn given_schema(option: &Setting, format: Format, columns: &[Column]) -> Result<Schema> {
    let schema = Schema::parse(&option.value)
        .map_err(|error| error.context(format!("{}: '{}'", option.at, option.key)))?;
    let fields = schema.columns(format.is_changes().then_some("after"));
    if fields.is_none() && columns.len() == 1 && !format.is_changes() {
        return Ok(schema);
    }
    for column in columns {
        if fields.as_ref().is_none_or(|fields| fields.lacks(&column.name)) {
            refuse!(option.at, "'{}' has no field for the column {}", option.key, column.name);
        }
    }
    Ok(schema)
}

/// Flink writes milliseconds even where its schema says microseconds, and other writers keep to the schema.
fn require_milliseconds(options: &Options, columns: &[Column]) -> Result<()> {
    fn has_finer_time(ty: &Type) -> bool {
        match ty {
            Type::Timestamp(4..) | Type::Instant(4..) => true,
            Type::Array(item) => has_finer_time(item),
            Type::Map(pair) => has_finer_time(&pair.1),
            Type::Row(fields) => fields.iter().any(|(_, ty)| has_finer_time(ty)),
            _ => false,
        }
    }
    if let Some(column) = columns.iter().find(|column| has_finer_time(&column.ty)) {
        refuse!(
            options.table.name.at,
            "Flink's avro messages hold only milliseconds, so give {} 3 digits of a second; for another writer's, set 'avro.schema'",
            column.name
        );
    }
    Ok(())
}

/// A NOT NULL changes the bytes of a message, and inside a type it is not kept. A message that names no schema
/// would then be misread.
fn require_nullable_items(options: &Options, columns: &[Column]) -> Result<()> {
    if !columns.iter().any(|column| column.ty.has_items()) {
        return Ok(());
    }
    let token = Regex::new(
        r"(?is)'[^']*'|`[^`]*`|--[^\n]*|/\*.*?\*/|\b(?:ARRAY|MAP|MULTISET|ROW)\s*[<(]|[()>]|\bNOT\s+NULL\b",
    )?;
    // For each bracket that is open, whether it is that of a type with items.
    let mut open = Vec::new();
    let mut has_required_item = false;
    for token in token.find_iter(&options.table.text).map(|token| token.as_str()) {
        match token.as_bytes() {
            [b'\'' | b'`' | b'-' | b'/', ..] => {}
            b"(" => open.push(false),
            [.., b'<' | b'('] => open.push(true),
            b")" => drop(open.pop()),
            b">" => drop(open.pop_if(|is_type| *is_type)),
            _ => has_required_item |= open.contains(&true),
        }
    }
    if has_required_item || options.table.like.is_some() {
        refuse!(
            options.table.name.at,
            "in avro messages, an ARRAY, MAP or ROW that has a NOT NULL inside or comes from LIKE needs the writer's schema; give it as 'avro.schema'"
        );
    }
    Ok(())
}

/// No message may repeat the value of any of these options.
fn registry(own: &mut FormatOptions, avro: &mut avro::Options) -> Result<()> {
    let Some(urls) = own.take("url").or(own.take("schema-registry.url")) else {
        refuse!(own.options.table.name.at, "the table needs the option '{}url'", own.starts[0]);
    };
    let mut login = None;
    let mut plain_urls = Vec::new();
    for url in urls.value.split(',') {
        let Some((scheme @ ("http" | "https"), rest)) = url.trim().split_once("://") else {
            refuse!(urls.at, "'{}' takes a URL, such as http://registry:8081", urls.key);
        };
        let mut place = rest;
        if let Some((user_info, behind)) = rest.rsplit_once('@') {
            login = Some(percent_decode_str(user_info).decode_utf8_lossy().into_owned());
            place = behind;
        }
        plain_urls.push(format!("{scheme}://{place}"));
    }
    avro.registry = Some(plain_urls.join(","));
    avro.subject = own.take("subject").or(own.take("schema-registry.subject")).map(|subject| subject.value);

    avro.never_registers = own.choice("properties.auto.register.schemas", "true false")? == 1;

    let mut either =
        |name: &str| own.take(name).or(own.take(&format!("properties.{}", name.replace('-', "."))));
    for (name, choices) in [("basic-auth", "USER_INFO URL"), ("bearer-auth", "STATIC_TOKEN")] {
        if let Some(source) = either(&format!("{name}.credentials-source")) {
            source.choice(choices)?;
        }
    }
    let login = either("basic-auth.user-info").map(|user_info| user_info.value).or(login);
    avro.login.authorization = match (login, either("bearer-auth.token")) {
        (Some(_), Some(token)) => refuse!(token.at, "the registry takes a login or a token; remove one"),
        (Some(login), None) => Some(format!("Basic {}", BASE64_STANDARD.encode(login))),
        (None, token) => token.map(|token| format!("Bearer {}", token.value)),
    };
    for name in [
        "ssl.truststore.location",
        "ssl.truststore.password",
        "ssl.keystore.location",
        "ssl.keystore.password",
    ] {
        if let Some(option) = own.take(name) {
            avro.login.tls.push((name.to_owned(), option.value));
        }
    }
    Ok(())
}
