//! The address of a table that lies in a folder: `SCHEME:PLACE`, where the place is a path or on a server of files.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};

use super::mistyped::refuse_server_like;
use super::scheme::{self, Scheme};
use super::{Address, Holds, Place, Server, split_scheme};

#[derive(Clone, Debug, PartialEq)]
pub struct TableFolder {
    pub scheme: &'static Scheme,
    pub place: Place,
    /// The table's own options. Only its system knows them, and refuses the unknown ones when it opens the table.
    pub options: BTreeMap<String, String>,
}

impl TableFolder {
    /// Also returns the options, which the address then sets one by one.
    pub(super) fn parse(text: &str) -> Result<Option<(TableFolder, &str)>> {
        let Some((name, rest)) = text.split_once(':') else { return Ok(None) };
        let Some(scheme) = scheme::find(name).filter(|scheme| scheme.abilities.lies_in_folder) else {
            return Ok(None);
        };
        let misspelt = || format!("a table's address has the form {}", scheme.form);
        let rest = rest.strip_prefix("file://").or(rest.strip_prefix("file:")).unwrap_or(rest);
        let (place, options) = if let Some((inner, rest)) = split_scheme(rest) {
            let (mut server, options) = Server::parse(inner, rest, true)?;
            ensure!(server.scheme.abilities.holds == Holds::Files, misspelt());
            server.set_path(server.path().trim_end_matches('/'));
            (Place::Server(Box::new(server)), options)
        } else {
            let (path, options) = rest.split_once('?').unwrap_or((rest, ""));
            refuse_server_like(path)?;
            ensure!(!path.is_empty() && !path.starts_with("//"), misspelt());
            (Place::Path(Path::new(path).components().collect()), options)
        };
        Ok(Some((TableFolder { scheme, place, options: BTreeMap::new() }, options)))
    }

    /// The folder, as an address of files.
    pub fn address(&self) -> Address {
        Address::of(self.place.clone())
    }

    /// Its address, with the folder spelt as `place`.
    pub(super) fn spelt(&self, place: impl std::fmt::Display) -> String {
        format!("{}:{place}", self.scheme.names[0])
    }
}
