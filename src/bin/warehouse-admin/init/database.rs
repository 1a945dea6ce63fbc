//! Checks that the server can be captured, and settles a name for each table's mirror.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rtdw::io::{Address, Reading, Server, Settings};
use rtdw::record::schema::Schema;
use rtdw::systems::mysql;
use rtdw::systems::mysql::binlog::schema::Name;
use rtdw::systems::mysql::capture::{Capture, Options, Origin, Routes, Selection};

use super::shards;
use super::sibling::Siblings;

#[derive(clap::Args)]
#[group(id = "database_flags")]
#[command(next_help_heading = "A MySQL or MariaDB server")]
pub struct Flags {
    /// The server, as mysql://USER@HOST:PORT
    #[arg(long, value_name = "ADDRESS", requires = "tables")]
    mysql: Option<String>,
    /// The tables to mirror, as in 'shop.*,!shop.secret'
    #[arg(long, value_name = "DB.TABLE,...", requires = "mysql")]
    tables: Option<String>,
    /// Mirror these shards as one table [default: like tables whose names differ only in a last _NUMBER]
    #[arg(long, value_name = "SHARDS=DB.TABLE", requires = "mysql")]
    route: Vec<String>,
    /// Take no tables for shards
    #[arg(long, requires = "mysql", conflicts_with = "route")]
    no_shards: bool,
}

impl Flags {
    pub fn is_given(&self) -> bool {
        self.mysql.is_some()
    }
}

pub struct Mirror {
    /// As it stands in the names of its stream and its table.
    pub name: String,
    /// Of its table, or of its first shard.
    pub schema: Schema,
    /// How many tables a route gives it. 0 if it has none.
    pub shard_count: usize,
}

pub struct Database {
    /// Without a password.
    pub address: String,
    pub tables: String,
    pub routes: Vec<String>,
    /// What stands for a table in the name of its stream.
    pub name_template: &'static str,
    pub mirrors: Vec<Mirror>,
    has_inline_password: bool,
}

impl Database {
    pub fn survey(flags: &Flags, settings: &Settings) -> Result<Option<Database>> {
        let Some((address, tables)) = flags.mysql.as_deref().zip(flags.tables.as_deref()) else {
            return Ok(None);
        };
        Database::read(address, tables, flags, settings).context("--mysql").map(Some)
    }

    fn read(address: &str, tables: &str, flags: &Flags, settings: &Settings) -> Result<Database> {
        let server = Server::parse_whole(address, &mysql::SCHEME)?;
        for option in ["password-file", "ssl-ca"] {
            let is_full = server.option(option).is_none_or(|path| Path::new(path).is_absolute());
            ensure!(is_full, "give ?{option}= a path that starts with /, since cron runs in another folder");
        }
        let login = address.rsplit_once('@').map_or("", |(login, _)| login);
        let has_inline_password = login.matches(':').count() > 1;
        let saved = if has_inline_password { server.saved_whole() } else { address.to_owned() };

        let schemas = captured_tables(server, tables, settings)?;
        ensure!(!schemas.is_empty(), "--tables matches no table that the user can see");
        let routes = if flags.route.is_empty() && !flags.no_shards {
            shards::find(&schemas)
        } else {
            flags.route.clone()
        };
        let groups = by_written_name(schemas, &routes)?;
        let shares_name =
            |name: &Name| groups.keys().any(|other| other.table == name.table && other.db != name.db);
        let name_template = if groups.keys().any(shares_name) { "{db}_{table}" } else { "{table}" };

        let template = Address::parse(&format!("stream:{name_template}"))?;
        let mut mirrors: Vec<Mirror> = Vec::new();
        for (written, (schema, shard_count)) in groups {
            let name = template.for_table(&written.db, &written.table).name();
            Address::parse(&format!("stream:cdc_{name}")).with_context(|| {
                format!("leave {written} out of --tables, or give it a name with --route")
            })?;
            ensure!(
                mirrors.iter().all(|other| other.name != name),
                "{written} would share table:ods_{name} with another table; give it a name with --route"
            );
            mirrors.push(Mirror { name, schema, shard_count });
        }
        let address = saved.trim_end_matches('?').to_owned();
        Ok(Database {
            address,
            tables: tables.to_owned(),
            routes,
            name_template,
            mirrors,
            has_inline_password,
        })
    }

    /// A capture creates a stream with its first record, and the readers of an empty table would fail until then.
    pub fn create_streams(&self, siblings: &Siblings, home: &str) -> Result<()> {
        for Mirror { name, .. } in &self.mirrors {
            siblings
                .run("stream-copy", &["/dev/null", "--home", home, "--to", &format!("stream:cdc_{name}")])?;
        }
        Ok(())
    }

    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for Mirror { name, schema, shard_count } in &self.mirrors {
            let source = Name::new(&schema.db, &schema.table);
            let shards = if *shard_count > 1 {
                format!(" and its like, {shard_count} shards in all")
            } else {
                String::new()
            };
            let key = if schema.key.is_empty() { ", which has no primary key" } else { "" };
            lines.push(format!("table:ods_{name} mirrors {source}{shards}{key}."));
        }
        if self.has_inline_password {
            lines.push(
                "The password is not saved. Put it into a file of mode 600, and add ?password-file=PATH to RTDW_MYSQL in config.sh."
                    .to_owned(),
            );
        }
        lines
    }
}

/// Begins a capture, which checks the server's settings and the user's privileges, and reads nothing from it.
fn captured_tables(server: Server, tables: &str, settings: &Settings) -> Result<Vec<Schema>> {
    let options = Options {
        origin: Origin::Server(server.into()),
        tables: Selection::parse(tables).context("--tables")?,
        snapshot: None,
        start: None,
        server_id: None,
        schemas: Vec::new(),
        emits_ddl: false,
        on_ddl: None,
        takes_as_logged: false,
        destination: Address::parse("stream:{db}.{table}")?,
    };
    Capture::open(options, &Reading::default(), settings)?.tables()
}

/// For each name that the capture writes, the first table that gets it, and the number of those that are routed there.
fn by_written_name(schemas: Vec<Schema>, routes: &[String]) -> Result<BTreeMap<Name, (Schema, usize)>> {
    let routes = Routes::parse(routes)?;
    let mut groups = BTreeMap::new();
    for schema in schemas {
        let own = Name::new(&schema.db, &schema.table);
        let target = routes.target(&own);
        let (_, shard_count) = groups.entry(target.unwrap_or(&own).clone()).or_insert((schema, 0));
        *shard_count += usize::from(target.is_some());
    }
    Ok(groups)
}
