//! S3, and the stores that speak its protocol. It is a `volume`, so objects are listed, read and written as files are.
//!
//! The `client` sends requests, which `signing` signs with the `credentials` that it finds where AWS's own tools
//! look for their `settings`. A large object goes up in a `multipart` upload.

mod client;
mod credentials;
mod multipart;
mod settings;
mod signing;
mod volume;

use anyhow::Result;

use crate::io::volume::Location;
use crate::io::{
    Abilities, Address, Holds, NamedSource, Reading, Scheme, Settings, Sink, System, Target, Writer, files,
};

pub static SCHEME: Scheme = Scheme {
    names: &["s3"],
    mistaken_names: &["s3a", "s3n"],
    listed: "s3://",
    form: "s3://BUCKET/PATH, with any other server in ?endpoint=http://HOST:PORT",
    port: 0,
    has_many_hosts: false,
    has_local_form: false,
    options: &["endpoint", "region", "path-style", "credentials"],
    variables: &["AWS_SECRET_ACCESS_KEY"],
    abilities: Abilities::of(Holds::Files),
};

pub struct S3;

impl System for S3 {
    fn scheme(&self) -> Option<&'static Scheme> {
        Some(&SCHEME)
    }

    fn locate(&self, address: &Address) -> Result<Location> {
        volume::locate(address.server().expect("it owns no other address"))
    }

    fn can_ask(&self, address: &Address) -> bool {
        let server = address.server().expect("it owns no other address");
        let source =
            settings::Profile::load().and_then(|profile| credentials::Source::find(server, &profile));
        !source.is_err_and(|error| error.is::<credentials::Missing>())
    }

    fn open_source(
        &self,
        addresses: &[Address],
        reading: &Reading,
        settings: &Settings,
    ) -> Result<NamedSource> {
        files::open_source(addresses, reading, settings)
    }

    fn open_sink(&self, target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
        files::open_sink(target, writer, settings)
    }
}
