//! The one spelling of every input and output: `PLACE[?name=value&...]`.
//!
//! A place is stdio, a path, a name under `--home`, something on a `server`, or a table in a `folder`. Each system
//! registers the `scheme` that its addresses are spelt with, and that says what `abilities` they have.
//!
//! Invariant: an address that parses can be shown and saved, since neither spelling holds a password.

mod abilities;
pub mod alias;
mod folder;
mod mistyped;
pub mod partitions;
mod period;
mod scheme;
mod server;
pub mod template;

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

pub use abilities::{Abilities, Holds};
use anyhow::{Context, Result, ensure};
pub use folder::TableFolder;
use percent_encoding::{AsciiSet, CONTROLS};
pub use period::{PeriodOptions, is_day};
pub use scheme::{Scheme, list as list_schemes, register_schemes};
pub use server::Server;

use self::mistyped::{is_plain_name, refuse_server_like};
use self::partitions::Partitions;
use crate::format;
use crate::record::schema::split_outside_brackets;
use crate::record::time::{Millis, parse_duration};

/// The longest name of a job, stream or table.
const MAX_NAME_BYTES: usize = 200;

/// What must be escaped in an option's name or value.
const IN_OPTIONS: &AsciiSet = &CONTROLS.add(b'%').add(b'&').add(b'=').add(b'@').add(b'?');

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Stdio,
    /// A file, a glob or a directory.
    Path(PathBuf),
    Stream(String),
    Table(String),
    Server(Box<Server>),
    Folder(Box<TableFolder>),
}

#[derive(Clone, Debug)]
pub struct Address {
    pub place: Place,
    pub format: format::Options,
    pub partitions: Partitions,
    /// How long a stream keeps records, or a table its old versions and tombstones.
    pub keep: Option<Millis>,
    /// Lets a job go on although records that it had not read have expired.
    pub skip_expired: bool,
    pub period: PeriodOptions,
    options: String,
}

impl Address {
    pub fn parse(text: &str) -> Result<Address> {
        let (place, mut options) = split_options(text);
        let place = if let Some((folder, own_options)) = TableFolder::parse(text)? {
            options = own_options;
            Place::Folder(Box::new(folder))
        } else if let Some((scheme, rest)) = split_scheme(text) {
            let server;
            (server, options) = Server::parse(scheme, rest, true)?;
            Place::Server(Box::new(server))
        } else if let Some(server) = Server::parse_local(place) {
            Place::Server(Box::new(server))
        } else if place == "-" {
            Place::Stdio
        } else if let Some(name) = place.strip_prefix("stream:") {
            Place::Stream(check_template("stream", name)?)
        } else if let Some(name) = place.strip_prefix("table:") {
            let name = check_template("table", name)?;
            if let Some(elsewhere) = alias::find(&name)? {
                let separator = if elsewhere.contains('?') { '&' } else { '?' };
                return Address::parse(&format!("{elsewhere}{separator}{options}"));
            }
            Place::Table(name)
        } else {
            ensure!(!place.is_empty(), "an address is empty; use -, a path, stream:NAME or table:NAME");
            refuse_server_like(text)?;
            Place::Path(place.into())
        };
        let mut address = Address::of(place);
        for (name, value) in pairs(options) {
            address.set(name, &value).with_context(|| format!("option {} of {address}", shown(name)))?;
        }
        address.options = options.trim_end_matches('&').to_owned();
        Ok(address)
    }

    /// A local path as it stands, in which `?` starts no options.
    pub fn of_path(text: &str) -> Result<Address> {
        refuse_server_like(text)?;
        Ok(Address::of(Place::Path(text.into())))
    }

    /// A table of a system that is known to be registered, in a local folder whose name may have a `?`.
    pub fn of_table_folder(scheme: &str, path: &Path) -> Address {
        let scheme = scheme::find(scheme).expect("the scheme is registered");
        let place = Place::Path(path.components().collect());
        Address::of(Place::Folder(Box::new(TableFolder { scheme, place, options: Default::default() })))
    }

    pub fn of(place: Place) -> Address {
        let (format, partitions, options) = Default::default();
        Address {
            place,
            format,
            partitions,
            keep: None,
            skip_expired: false,
            period: PeriodOptions::default(),
            options,
        }
    }

    /// The same address with one more option.
    pub fn with_option(mut self, name: &str, value: &str) -> Result<Address> {
        self.set(name, value)?;
        let separator = if self.options.is_empty() { "" } else { "&" };
        let [name, value] = [name, value].map(|text| percent_encoding::utf8_percent_encode(text, IN_OPTIONS));
        self.options += &format!("{separator}{name}={value}");
        Ok(self)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        if let Some(server) = self.host_mut()
            && server.set(name, value)?
        {
            if name == "types" {
                // The server's own types only name an encoding. A size asks for more, and is checked as anywhere.
                let sized: Vec<_> = split_outside_brackets(value, ',')
                    .into_iter()
                    .filter(|item| item.ends_with(')'))
                    .collect();
                if !sized.is_empty() {
                    self.format.set(name, &sized.join(","))?;
                }
            }
            return Ok(());
        }
        if let Place::Folder(folder) = &mut self.place
            && name != "types"
        {
            let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
            folder.options.insert(name.into_owned(), value.to_owned());
            return Ok(());
        }
        let has_events = self.is_stream() || self.is_files();
        match name {
            "keep" if self.is_stream() || self.is_table() => self.keep = Some(parse_duration(value)?),
            "expired" if self.is_stream() => {
                ensure!(value == "skip", "expected expired=skip");
                self.skip_expired = true;
            }
            "from" if has_events => self.period.from = Some(value.to_owned()),
            "until" if has_events => self.period.until = Some(value.to_owned()),
            "time" if has_events => self.period.time = Some(value.to_owned()),
            "partitions" if self.is_files() => self.partitions = Partitions::parse(value)?,
            _ => ensure!(
                self.format.set(name, value)?,
                "unknown here; {}formats take {}, a directory partitions, a stream keep and expired, either from, until and time, a table keep",
                self.server().map_or(String::new(), |server| {
                    format!("this server takes {}; ", server.option_names().collect::<Vec<_>>().join(", "))
                }),
                format::Options::NAMES
            ),
        }
        Ok(())
    }

    /// This address, with the flags' format options wherever it gives none of its own.
    pub fn with_defaults(mut self, defaults: &format::Options) -> Address {
        self.format = self.format.or(defaults);
        self
    }

    pub fn server(&self) -> Option<&Server> {
        match &self.place {
            Place::Server(server) => Some(server),
            _ => None,
        }
    }

    pub fn folder(&self) -> Option<&TableFolder> {
        match &self.place {
            Place::Folder(folder) => Some(folder),
            _ => None,
        }
    }

    /// The server that it is on, or that its folder is on.
    pub fn host(&self) -> Option<&Server> {
        match self.folder().map_or(&self.place, |folder| &folder.place) {
            Place::Server(server) => Some(server),
            _ => None,
        }
    }

    pub fn host_mut(&mut self) -> Option<&mut Server> {
        match self.inner_place() {
            Place::Server(server) => Some(server),
            _ => None,
        }
    }

    /// The place of its folder, if it has one, and otherwise its own.
    fn inner_place(&mut self) -> &mut Place {
        match &mut self.place {
            Place::Folder(folder) => &mut folder.place,
            place => place,
        }
    }

    /// Names the place whatever the working directory is. Job state is filed under it.
    pub fn id(&self) -> String {
        match &self.place {
            Place::Path(path) => {
                std::path::absolute(path).unwrap_or_else(|_| path.clone()).display().to_string()
            }
            Place::Folder(folder) => folder.spelt(folder.address().id()),
            _ => self.to_string(),
        }
    }

    /// Text that a later run can parse to reach the same place in the same way.
    pub fn saved(&self) -> String {
        let place = match &self.place {
            Place::Server(server) => server.with_user(),
            Place::Folder(folder) => folder.spelt(folder.address().saved()),
            _ => self.id(),
        };
        if self.options.is_empty() { place } else { format!("{place}?{}", self.options) }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.place {
            Place::Stdio => f.write_str("-"),
            Place::Path(path) => path.display().fmt(f),
            Place::Stream(name) => write!(f, "stream:{name}"),
            Place::Table(name) => write!(f, "table:{name}"),
            Place::Server(server) => server.fmt(f),
            Place::Folder(folder) => f.write_str(&folder.spelt(folder.address())),
        }
    }
}

impl Server {
    /// Parses the address of a whole server, which has no path.
    pub fn parse_whole(text: &str, wanted: &Scheme) -> Result<Server> {
        let name = wanted.names[0];
        let (scheme, rest) = split_scheme(text)
            .with_context(|| format!("a server's address starts with its scheme, as in {name}://"))?;
        let (mut server, options) = Server::parse(scheme, rest, false)?;
        ensure!(server.scheme == wanted, "{server} is not a {name}:// server");
        ensure!(
            server.path().is_empty(),
            "{server}: name the server alone, and its tables with --tables '{}.*'",
            server.path()
        );
        for (name, value) in pairs(options) {
            let known = server.option_names().collect::<Vec<_>>().join(", ");
            ensure!(server.set(name, &value)?, "{server} has no option {}; it takes {known}", shown(name));
        }
        Ok(server)
    }
}

fn shown(option: &str) -> String {
    if is_plain_name(option) { format!("\"{option}\"") } else { "with a name that is not plain".to_owned() }
}

fn pairs(options: &str) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
    options.split('&').filter(|option| !option.is_empty()).map(|option| {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        (name, percent_encoding::percent_decode_str(value).decode_utf8_lossy())
    })
}

fn check_template(kind: &str, name: &str) -> Result<String> {
    check_name(kind, &template::fill(name, "db", "table", true)).map(|_| name.to_owned())
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+:".contains(c));
    text.trim_start().split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

/// `?` is also a glob's wildcard, so it starts the options only where `name=` follows it.
fn split_options(text: &str) -> (&str, &str) {
    let starts_options = |&(at, _): &(usize, &str)| {
        let name = text[at + 1..].split_once('=').map_or("", |(name, _)| name);
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
    };
    match text.match_indices('?').find(starts_options) {
        Some((at, _)) if !Path::new(text).exists() => (&text[..at], &text[at + 1..]),
        _ => (text, ""),
    }
}

/// The name of a job, stream or table becomes the name of a folder under `--home`.
pub fn check_name(kind: &str, name: &str) -> Result<String> {
    ensure!(
        !name.contains('@'),
        "the name of a {kind} has no @; is it a server's address in the wrong place?"
    );
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_-.$".contains(c));
    ensure!(
        is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('.'),
        "\"{name}\" cannot name a {kind}; use up to {MAX_NAME_BYTES} letters, digits, _, - and ., with no . at the start"
    );
    Ok(name.to_owned())
}
