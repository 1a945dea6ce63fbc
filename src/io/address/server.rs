//! The address of something on a server: `SCHEME://[USER[:PASSWORD]@]HOSTS/PATH`.
//!
//! Invariant: the password leaves this module only through [`Server::password`]. It is in no
//! `Display`, `Debug`, id or saved address, and an error about a malformed address quotes none of it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;

use super::mistyped::{is_plain_name, refuse_stray_password};
use super::scheme::{self, Scheme};
use crate::record::time::parse_duration;

const SHARED_OPTIONS: [&str; 4] = ["password-file", "password-env", "timeout", "retry"];

#[derive(Clone, PartialEq)]
pub struct Server {
    pub scheme: &'static Scheme,
    pub uses_tls: bool,
    pub user: Option<String>,
    password: Option<String>,
    /// Settings of its client library that an SQL table gives. Any may be a password, and is kept like one.
    unsaved_properties: Vec<(String, String)>,
    /// Each with its port. There is none in the local form, `SCHEME:PATH`.
    pub hosts: Vec<(String, u16)>,
    /// What follows the hosts' slash, as it was typed.
    path: String,
    options: BTreeMap<String, String>,
    /// How long the server may stay silent.
    pub timeout: Duration,
    /// For how long a server that was reached, and then lost, is tried again.
    pub retry: Duration,
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Server {
    fn new(scheme: &'static Scheme, path: &str) -> Server {
        Server {
            scheme,
            uses_tls: false,
            user: None,
            password: None,
            unsaved_properties: Vec::new(),
            hosts: Vec::new(),
            path: path.to_owned(),
            options: BTreeMap::new(),
            timeout: Duration::from_secs(60),
            retry: Duration::from_secs(120),
        }
    }

    /// Parses `SCHEME:PATH`, if a system has that form.
    pub(super) fn parse_local(place: &str) -> Option<Server> {
        let (name, path) = place.split_once(':').filter(|(_, path)| !path.is_empty())?;
        let scheme = scheme::find(name).filter(|scheme| scheme.has_local_form)?;
        // With a login, it is a server's address that lacks a slash.
        let has_login = path.rsplit_once('@').is_some_and(|(login, _)| login.contains(':'));
        (!has_login).then(|| Server::new(scheme, &Server::escape_path(path)))
    }

    /// Parses what follows `scheme://`. Returns the options too, which the address then sets one by one.
    pub(super) fn parse<'a>(scheme: &str, rest: &'a str, needs_path: bool) -> Result<(Server, &'a str)> {
        let scheme = scheme.to_lowercase();
        let Some(traits) = scheme::find(&scheme).filter(|traits| !traits.abilities.lies_in_folder) else {
            // What stands before a colon may be a login.
            let scheme = scheme.split_once(':').map_or(scheme.as_str(), |(first, _)| first);
            bail!(
                "{scheme}:// addresses are not supported; the servers are {}",
                scheme::list(|traits| !traits.abilities.lies_in_folder)
            );
        };
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        ensure!(
            !login.contains('/'),
            "a {scheme}:// address has a / before its last @; write / in a password as %2F, and @ in a path as %40"
        );
        let (user, password) = login.split_once(':').map_or((login, None), |(user, rest)| (user, Some(rest)));
        refuse_stray_password(&scheme, rest)?;
        let (rest, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let hosts: Option<Vec<_>> = hosts.split(',').map(|host| parse_host(host, traits.port)).collect();
        let is_bucket = traits.port == 0;
        let hosts = hosts.filter(|hosts| !is_bucket || hosts[0].1 == 0);
        let is_path_right = if traits.has_local_form {
            path.is_empty()
        } else {
            !path.is_empty() || !needs_path || is_bucket
        };
        let hosts = hosts.filter(|hosts| is_path_right && (traits.has_many_hosts || hosts.len() == 1));
        let server = Server {
            uses_tls: scheme != traits.names[0],
            user: Some(decode(user)).filter(|user| !user.is_empty()),
            password: password.map(decode),
            hosts: hosts.with_context(|| format!("a {scheme}:// address has the form {}", traits.form))?,
            ..Server::new(traits, path)
        };
        Ok((server, options))
    }

    /// The same server and login, as an address of `scheme`. Options that it does not take are left out.
    pub fn under(&self, scheme: &'static Scheme) -> Server {
        let mut server = Server { scheme, ..self.clone() };
        server.options.retain(|name, _| {
            scheme.options.contains(&name.as_str()) || SHARED_OPTIONS.contains(&name.as_str())
        });
        server
    }

    /// Takes one `name=value` of the address. False if the name is not one of this server's options.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let duration = || parse_duration(value).map(|millis| Duration::from_millis(millis.unsigned_abs()));
        match name {
            "timeout" => self.timeout = duration()?.max(Duration::from_millis(1)),
            "retry" => self.retry = duration()?,
            _ if self.option_names().any(|known| known == name) => {
                self.options.insert(name.to_owned(), value.to_owned());
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Text from which [`Server::parse_whole`] makes it again, but for a password.
    pub fn saved_whole(&self) -> String {
        let encode = |text| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC);
        let options: Vec<_> =
            self.options.iter().map(|(name, value)| format!("{name}={}", encode(value))).collect();
        format!("{}?{}", self.with_user(), options.join("&"))
    }

    pub(super) fn option_names(&self) -> impl Iterator<Item = &'static str> {
        self.scheme.options.iter().copied().chain(SHARED_OPTIONS)
    }

    /// How long a connection may take to open.
    pub fn connect_timeout(&self) -> Duration {
        self.timeout.min(Duration::from_secs(5))
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse =
            |text: &str| text.parse().ok().with_context(|| format!("{self}: ?{name}= takes a number"));
        self.option(name).map(parse).transpose()
    }

    /// The topic, table or file, with its percent escapes decoded.
    pub fn path(&self) -> String {
        decode(&self.path)
    }

    /// Text as it must stand in the path of an address.
    pub fn escape_path(text: &str) -> String {
        text.replace('%', "%25").replace('?', "%3F").replace('@', "%40")
    }

    pub(super) fn set_path(&mut self, path: &str) {
        self.path = Server::escape_path(path);
    }

    /// The same address with another topic, table or file.
    #[cfg(feature = "kafka")]
    pub(crate) fn with_path(&self, path: &str) -> Server {
        Server { path: Server::escape_path(path), ..self.clone() }
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn without_option(mut self, name: &str) -> Server {
        self.options.remove(name);
        self
    }

    pub(crate) fn add_unsaved_properties(&mut self, properties: Vec<(String, String)>) {
        self.unsaved_properties.extend(properties);
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn unsaved_properties(&self) -> &[(String, String)] {
        &self.unsaved_properties
    }

    /// Takes the password of `other`, if that is the same login. A saved address has none.
    /// It takes `?emptied=` too, which is given only once a saved commit cannot go on without it.
    pub fn borrow_password(&mut self, other: &Server) {
        if (self.scheme, &self.hosts, &self.user) == (other.scheme, &other.hosts, &other.user) {
            self.password.clone_from(&other.password);
            self.unsaved_properties.clone_from(&other.unsaved_properties);
            if let Some(choice) = other.option("emptied") {
                self.options.insert("emptied".to_owned(), choice.to_owned());
            }
        }
    }

    /// `HOST:PORT[,HOST:PORT]`, or a bucket.
    pub fn authority(&self) -> String {
        if let ([(bucket, _)], 0) = (&self.hosts[..], self.scheme.port) {
            return bucket.clone();
        }
        self.hosts.iter().map(|(host, port)| format!("{host}:{port}")).collect::<Vec<_>>().join(",")
    }

    /// Names the topic or table, whichever hosts lead to it.
    pub fn hostless(&self) -> String {
        format!("{}:{}", self.scheme.names[0], self.path())
    }

    /// From the address, or else from the file or variable that it names, or else from the usual variables.
    pub fn password(&self) -> Result<Option<String>> {
        if self.password.is_some() {
            return Ok(self.password.clone());
        }
        // Neither option's value is quoted, since people put the password itself there.
        if let Some(path) = self.option("password-file") {
            let unread = || format!("{self}: cannot read the file that ?password-file= names");
            let text = std::fs::read_to_string(path).with_context(unread)?;
            return Ok(Some(text.trim_end_matches(['\r', '\n']).to_owned()));
        }
        if let Some(name) = self.option("password-env") {
            let unset = || format!("{self}: the variable that ?password-env= names is not set");
            return std::env::var(name).ok().with_context(unset).map(Some);
        }
        Ok(self.scheme.variables.iter().find_map(|name| std::env::var(name).ok()))
    }

    /// Where a password may be given, for the message about a refused one.
    pub fn password_advice(&self) -> String {
        format!("check the user, and the password in {} or ?password-file=", self.scheme.variables[0])
    }

    /// Whether a server's message that names the user may be shown. A slip such as `etl;secret@` puts the
    /// password there.
    pub fn may_show_user(&self) -> bool {
        self.password.is_some() || self.user.as_deref().is_none_or(is_plain_name)
    }

    /// Whether a connection that was made for `other` serves this address too.
    pub fn has_login_of(&self, other: &Server) -> bool {
        let is_same_place = self.uses_tls == other.uses_tls && self.hosts == other.hosts;
        let is_same_user = self.user == other.user && self.password == other.password;
        is_same_place && is_same_user && self.options == other.options && self.timeout == other.timeout
    }

    /// The address with its user, so that a later run can reach the same place.
    pub(super) fn with_user(&self) -> String {
        let encode = |user| percent_encoding::utf8_percent_encode(user, percent_encoding::NON_ALPHANUMERIC);
        let login = self.user.as_deref().map_or(String::new(), |user| format!("{}@", encode(user)));
        self.to_string().replacen("://", &format!("://{login}"), 1)
    }
}

fn parse_host(text: &str, default_port: u16) -> Option<(String, u16)> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()?),
        None => (text, default_port),
    };
    let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._[:]".contains(c));
    is_host.then(|| (host.to_lowercase(), port))
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.hosts.is_empty() {
            return write!(f, "{}:{}", self.scheme.names[0], self.path());
        }
        write!(f, "{}://{}/{}", self.scheme.names[usize::from(self.uses_tls)], self.authority(), self.path)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
