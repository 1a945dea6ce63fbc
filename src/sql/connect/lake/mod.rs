//! Paimon's own tables. Their options are the address's, so the table's system honours or refuses each.
//!
//! `placement` tells such a table from an embedded one.

mod placement;

use anyhow::Result;
pub use placement::{Lake, Placement, Placer, Warehouse};

use super::options::Options;
use super::{Connector, Flow, Input, Sink, Source, Style, inert};
use crate::record::same_name;
use crate::sql::syntax::ast::{self, ColumnSource, Name, Setting};
use crate::sql::syntax::refuse;
use crate::sql::value::Length;

/// The key of a table whose rows have none of their own.
pub const ID: &str = "_id";

/// What a query must know of the table in a lake that it writes.
#[derive(Clone)]
pub struct LakeSink {
    /// `None` if the table is yet to be created.
    pub stored_key: Option<Vec<String>>,
    /// Whether it combines rows, rather than keep the last of each key.
    pub merges: bool,
}

impl Lake {
    fn stored_key(&self) -> Option<&[String]> {
        self.stored.as_ref().map(|stored| &stored.schema.key[..])
    }

    /// A declaration with the stored table's columns.
    pub fn declaration(&self, name: &Name) -> ast::Table {
        let fields = self.stored.iter().flat_map(|stored| &stored.schema.fields);
        let is_hidden = |column: &str| column == ID && self.stored_key().is_some_and(|key| key == [ID]);
        let columns = fields.filter(|field| !is_hidden(&field.name)).map(|field| ast::Column {
            name: field.name.clone(),
            source: ColumnSource::Physical(field.type_or_text().clone()),
            length: Length::Any,
            is_required: false,
            at: name.at,
        });
        ast::Table { columns: columns.collect(), ..ast::Table::named(name.clone()) }
    }

    /// Gives a declaration without a key that of its options, or the stored table's if it has those columns.
    pub fn imply_key(&self, table: &mut ast::Table) {
        let named = table.options.iter().rfind(|option| option.key == "primary-key");
        let named = named
            .map(|option| option.value.split(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>());
        let has = |name: &String| table.columns.iter().any(|column| same_name(&column.name, name));
        let stored = self.stored_key().filter(|key| key.iter().all(has)).map(<[String]>::to_vec);
        if table.key.is_empty() {
            table.key = named.or(stored).unwrap_or_default();
        }
    }
}

fn is_for_reading(key: &str) -> bool {
    key.starts_with("scan.") || key == "consumer-id"
}

pub fn table(options: &mut Options, lake: &Lake) -> Result<Connector> {
    let table = options.table;
    let at = table.name.at;
    options.choice("scan.mode", "default latest-full")?;
    options.accept(&["path", "address", "auto-create", "format", "primary-key"]);
    options.accept(inert::ROLLING);
    options.accept_partition_formats();
    for (_, option) in options.take_all("s3.") {
        if option.key == "s3.secret-key" && !table.is_temporary {
            refuse!(
                option.at,
                "a table's definition is saved, so give '{}' to its catalog, or set AWS_SECRET_ACCESS_KEY",
                option.key
            );
        }
    }
    let caching = options.caching()?;
    let own = options.take_all("").into_iter().map(|(_, option)| option);
    let defaults = lake.defaults.iter().filter(|_| lake.stored.is_none()).cloned();
    let settings: Vec<Setting> = defaults.chain(own).collect();

    let mut read = lake.address.clone();
    let mut written = lake.address.clone();
    for Setting { key, value, at } in &settings {
        // As in Flink, IF NOT EXISTS leaves a table as it is.
        let is_settled = lake
            .stored
            .as_ref()
            .is_some_and(|stored| table.may_exist || stored.options.get(key) == Some(value));
        if is_for_reading(key) {
            read = read.with_option(key, value)?;
        } else if !is_settled {
            written = written.with_option(key, value)?;
        }
        written
            .system()
            .check_options(&written)
            .and(read.system().check_options(&read))
            .map_err(|error| error.context(*at))?;
    }
    if !table.key.is_empty() {
        written = written.with_option("primary-key", &table.key.join(","))?;
    }
    if !table.partitions.is_empty() {
        written = written.with_option("partitioned-by", &table.partitions.join(","))?;
    }
    if let Some(stored) = lake.stored_key().filter(|_| !table.key.is_empty()) {
        let is_same = stored.len() == table.key.len()
            && stored.iter().all(|name| table.key.iter().any(|own| same_name(own, name)));
        if !is_same {
            refuse!(at, "{} has the key ({}); declare that one, or none", lake.address, stored.join(", "));
        }
    }

    let option = |key: &str| match &lake.stored {
        Some(stored) => stored.options.get(key).cloned(),
        None => written.folder().and_then(|folder| folder.options.get(key).cloned()),
    };
    let engine = option("merge-engine").unwrap_or_default().to_lowercase();
    let merges = !matches!(&*engine, "" | "deduplicate")
        || option("sequence.field").is_some()
        || option("rowkind.field").is_some();
    let is_keyed =
        !table.key.is_empty() || lake.stored_key().is_some_and(|key| key != [ID] && !key.is_empty());
    let stored_key = lake.stored_key().map(<[String]>::to_vec);
    Ok(Connector {
        lookup: Ok((read.clone(), caching)),
        source: Ok(Source::new(Input::Address(read), if is_keyed { Flow::Updates } else { Flow::Unknown })),
        sink: Ok(Sink { lake: Some(LakeSink { stored_key, merges }), ..Sink::new(written, Style::Changes) }),
        ..Connector::NONE
    })
}
