//! Kafka: a topic is a stream that copies of a job can split.
//!
//! Its addresses and `partitioner`s are known to every build. The `client` and its `properties` are librdkafka's,
//! and a build without the feature `kafka` has only a stand-in that says so.

#[cfg(feature = "kafka")]
mod client;
#[cfg(feature = "kafka")]
mod keystore;
mod partitioner;
#[cfg(feature = "kafka")]
mod properties;
#[cfg(feature = "kafka")]
mod selection;
#[cfg(feature = "kafka")]
mod tls;

use anyhow::Result;
pub use partitioner::Partitioner;

use crate::io::{
    Abilities, Address, Holds, NamedSource, Reading, Scheme, Server, Settings, Sink, System, Target, Writer,
};
#[cfg(feature = "kafka")]
use crate::io::{Positions, Standing};

pub static SCHEME: Scheme = Scheme {
    names: &["kafka"],
    mistaken_names: &[],
    listed: "kafka://",
    form: "kafka://HOST:PORT[,HOST:PORT]/TOPIC",
    port: 9092,
    has_many_hosts: true,
    has_local_form: false,
    options: &[
        "changes",
        "commits",
        "config",
        "end",
        "group",
        "headers",
        "isolation",
        "key",
        "key-format",
        "match",
        "partitioner",
        "partitions",
        "properties",
        "replicas",
        "reset",
        "start",
        "tombstones",
        "topic-column",
    ],
    variables: &["RTDW_KAFKA_PASSWORD"],
    abilities: Abilities {
        routes_tables: true,
        needs_ascii_names: true,
        seeks_by_time: true,
        has_partitions: true,
        takes_records_back: false,
        ..Abilities::of(Holds::Stream)
    },
};

pub struct Kafka;

fn topic(address: &Address) -> &Server {
    address.server().expect("it owns no other address")
}

#[cfg(feature = "kafka")]
impl System for Kafka {
    fn scheme(&self) -> Option<&'static Scheme> {
        Some(&SCHEME)
    }

    fn check_settings(&self, settings: &Settings) -> Result<()> {
        properties::check_flags(&settings.client_properties)
    }

    fn open_source(
        &self,
        addresses: &[Address],
        reading: &Reading,
        settings: &Settings,
    ) -> Result<NamedSource> {
        let address = &addresses[0];
        if selection::is_plural(topic(address)) {
            let (id, source) = client::TopicsSource::open(address, topic(address), reading, settings)?;
            return Ok((id, Box::new(source)));
        }
        let (id, source) = client::KafkaSource::open(address, topic(address), reading, false, settings)?;
        Ok((id, Box::new(source)))
    }

    fn open_sink(&self, target: &Target, writer: &Writer, settings: &Settings) -> Result<Box<dyn Sink>> {
        Ok(Box::new(client::KafkaSink::open(target, topic(&target.address), writer, settings)?))
    }

    fn standing(
        &self,
        address: &Address,
        positions: &Positions,
        settings: &Settings,
    ) -> Result<Option<Standing>> {
        client::standing(topic(address), positions, settings).map(Some)
    }

    fn reread(
        &self,
        address: &Address,
        job_dir: &std::path::Path,
        positions: &mut Positions,
        since: Option<crate::record::time::Millis>,
        settings: &Settings,
    ) -> Result<Option<crate::io::Reread>> {
        client::reread(topic(address), job_dir, positions, since, settings).map(Some)
    }

    fn can_keep_offsets_of(&self, input: &Address, output: &Address, settings: &Settings) -> Result<bool> {
        // A group deals out the partitions of one topic.
        let is_one_topic = self.owns(input) && !selection::is_plural(topic(input));
        Ok(is_one_topic && client::same_cluster(topic(input), topic(output), settings)?)
    }
}

#[cfg(not(feature = "kafka"))]
impl System for Kafka {
    fn scheme(&self) -> Option<&'static Scheme> {
        Some(&SCHEME)
    }

    fn open_source(&self, addresses: &[Address], _: &Reading, _: &Settings) -> Result<NamedSource> {
        Err(crate::notice::missing_feature(topic(&addresses[0]), "kafka"))
    }

    fn open_sink(&self, target: &Target, _: &Writer, _: &Settings) -> Result<Box<dyn Sink>> {
        Err(crate::notice::missing_feature(topic(&target.address), "kafka"))
    }
}
