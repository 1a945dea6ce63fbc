//! How a system's addresses are spelt.

use std::sync::OnceLock;

use super::Abilities;

#[derive(Debug)]
pub struct Scheme {
    /// The plain spelling, then the one that asks for TLS, if there is one.
    pub names: &'static [&'static str],
    /// Other words that people start its addresses with.
    pub mistaken_names: &'static [&'static str],
    /// How a list of all schemes shows it.
    pub listed: &'static str,
    /// What an error shows of a whole address.
    pub form: &'static str,
    /// 0 if what stands for the host is a bucket. That has no port, and needs no path.
    pub port: u16,
    pub has_many_hosts: bool,
    /// Whether `NAME://HOST` takes no path, and `NAME:PATH` stands for local files.
    pub has_local_form: bool,
    /// Those beyond the options that every server takes.
    pub options: &'static [&'static str],
    /// Where the password is looked for when the address gives none.
    pub variables: &'static [&'static str],
    pub abilities: Abilities,
}

impl PartialEq for Scheme {
    fn eq(&self, other: &Scheme) -> bool {
        self.names[0] == other.names[0]
    }
}

static SCHEMES: OnceLock<Vec<&'static Scheme>> = OnceLock::new();

pub fn register_schemes(schemes: Vec<&'static Scheme>) {
    SCHEMES.get_or_init(|| schemes);
}

fn all() -> &'static [&'static Scheme] {
    SCHEMES.get().map_or(&[], Vec::as_slice)
}

pub fn find(name: &str) -> Option<&'static Scheme> {
    all().iter().copied().find(|scheme| scheme.names.contains(&name))
}

/// `a://, b:// and c://`, of the schemes that are `wanted`.
pub fn list(wanted: impl Fn(&Scheme) -> bool) -> String {
    let listed: Vec<_> = all().iter().filter(|scheme| wanted(scheme)).map(|scheme| scheme.listed).collect();
    match listed.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => listed.concat(),
    }
}

/// Whether people start a server's address with this word, rightly or not.
pub fn is_scheme_name(word: &str) -> bool {
    let word = word.to_lowercase();
    find(&word).is_some() || all().iter().any(|scheme| scheme.mistaken_names.contains(&word.as_str()))
}
