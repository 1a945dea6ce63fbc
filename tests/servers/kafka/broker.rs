//! What an admin or another producer does to the test broker. Kafka's own tools would start a JVM for each step.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};

use crate::support::servers::{server, unique};
use crate::support::wait_until;

const TIMEOUT: Duration = Duration::from_secs(60);

/// `HOST:PORT`.
pub fn broker() -> String {
    server("kafka").trim_start_matches("kafka://").to_owned()
}

fn config() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", broker());
    config
}

fn admin() -> AdminClient<DefaultClientContext> {
    config().create().unwrap()
}

fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    let mut result = None;
    wait_until("the broker answers", || {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            result = Some(value);
        }
        result.is_some()
    });
    result.unwrap()
}

/// Sends a request that librdkafka's wrapper lacks, and returns the answer.
fn request(api_key: i16, version: i16, body: &[u8]) -> Vec<u8> {
    let message = [&api_key.to_be_bytes()[..], &version.to_be_bytes(), &[0; 4], &text("test"), body].concat();
    let mut socket = TcpStream::connect(broker()).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    write_message(&mut socket, &message).unwrap();
    read_message(&mut socket).unwrap()
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

/// A request or an answer, without the length before it.
pub fn read_message(socket: &mut TcpStream) -> std::io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut message = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut message)?;
    Ok(message)
}

pub fn write_message(socket: &mut TcpStream, message: &[u8]) -> std::io::Result<()> {
    socket.write_all(&[&(message.len() as u32).to_be_bytes(), message].concat())
}

/// Gives the user `limited` one right.
pub fn allow(operation: &str, kind: &str, prefix: &str) {
    let code = |codes: &[(&str, u8)], name| codes.iter().find(|code| code.0 == name).unwrap().1;
    let kind = code(&[("topic", 2), ("group", 3), ("transactional id", 5)], kind);
    let operations = [("read", 3), ("write", 4), ("create", 5), ("describe", 8), ("describe configs", 10)];
    let prefixed = 4;
    let allowed = 3;
    let resource = [&[kind][..], &text(prefix), &[prefixed]].concat();
    let entry = [text("User:limited"), text("*"), vec![code(&operations, operation), allowed]].concat();
    let acl = [resource, entry].concat();
    let created = request(30, 1, &[&1i32.to_be_bytes(), &acl[..]].concat());
    assert_eq!(created[12..14], [0, 0], "CreateAcls failed");
    // DescribeAcls, since the broker hears of it from the controller.
    wait_until("the broker has the ACL", || request(29, 1, &acl).ends_with(&acl[acl.len() - 2..]));
}

pub struct Topic {
    pub name: String,
}

impl Topic {
    pub fn new(partitions: i32) -> Topic {
        Topic::named(&unique()).create(partitions, &[])
    }

    pub fn named(name: &str) -> Topic {
        Topic { name: name.to_owned() }
    }

    pub fn create(self, partitions: i32, settings: &[(&str, &str)]) -> Topic {
        let mut new = NewTopic::new(&self.name, partitions, TopicReplication::Fixed(1));
        new.config = settings.to_vec();
        finish(admin().create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.await_partitions(partitions);
        self
    }

    fn await_partitions(&self, partitions: i32) {
        let producer: BaseProducer =
            config().set("topic.metadata.refresh.fast.interval.ms", "10").create().unwrap();
        for partition in 0..partitions {
            wait_until("the partition has a leader", || {
                drop(producer.client().fetch_metadata(Some(&self.name), TIMEOUT));
                producer.client().fetch_watermarks(&self.name, partition, Duration::from_secs(1)).is_ok()
            });
        }
    }

    /// As rtdw spells it, unless the topic does not exist.
    pub fn id(&self) -> Option<String> {
        // Metadata 10, the first with ids. The lengths are one too high, and each part ends with no tags.
        let name = [&[self.name.len() as u8 + 1], self.name.as_bytes()].concat();
        let answer = request(3, 10, &[&[0, 2][..], &[0; 16], &name, &[0; 5]].concat());
        let start = memchr::memmem::find(&answer, &name).unwrap() + name.len();
        let id = u128::from_be_bytes(answer[start..start + 16].try_into().unwrap());
        (id != 0).then(|| format!("{id:x}"))
    }

    /// It may be missing already.
    pub fn delete(&self) {
        finish(admin().delete_topics(&[&self.name], &AdminOptions::new())).unwrap();
        wait_until("the topic is gone", || self.id().is_none());
    }

    pub fn remake(&self, partitions: i32) {
        self.delete();
        Topic::named(&self.name).create(partitions, &[]);
    }

    pub fn grow(&self, partitions: i32) {
        let new = NewPartitions::new(&self.name, partitions as usize);
        finish(admin().create_partitions([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.await_partitions(partitions);
    }

    pub fn setting(&self, name: &str) -> String {
        let topic = ResourceSpecifier::Topic(&self.name);
        let settings = finish(admin().describe_configs([&topic], &AdminOptions::new())).unwrap().remove(0);
        settings.unwrap().get(name).unwrap().value.clone().unwrap()
    }

    /// Leaves it with this one setting.
    pub fn set(&self, name: &str, value: &str) {
        let change = AlterConfig::new(ResourceSpecifier::Topic(&self.name)).set(name, value);
        finish(admin().alter_configs([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_until("the broker has the setting", || self.setting(name) == value);
    }

    /// Removes the messages before an offset of each partition, as retention does.
    pub fn expire(&self, offsets: &[Offset]) {
        finish(admin().delete_records(&self.list(offsets), &AdminOptions::new())).unwrap();
    }

    fn list(&self, offsets: &[Offset]) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (partition, &offset) in (0..).zip(offsets) {
            list.add_partition_offset(&self.name, partition, offset).unwrap();
        }
        list
    }

    /// Commits an offset of each of the first partitions, as another consumer does.
    pub fn commit(&self, group: &str, offsets: &[i64]) {
        let consumer: BaseConsumer = config().set("group.id", group).create().unwrap();
        let offsets = self.list(&offsets.iter().map(|&offset| Offset::Offset(offset)).collect::<Vec<_>>());
        wait_until("the group takes offsets", || consumer.commit(&offsets, CommitMode::Sync).is_ok());
    }

    pub fn produce(&self, messages: impl IntoIterator<Item = Message>) {
        let producer: BaseProducer = config().set("enable.idempotence", "true").create().unwrap();
        for message in messages {
            let record: BaseRecord<String, String> = BaseRecord {
                key: message.key.as_ref(),
                payload: message.value.as_ref(),
                timestamp: message.time,
                ..BaseRecord::to(&self.name).partition(message.partition)
            };
            producer.send(record).unwrap();
        }
        producer.flush(TIMEOUT).unwrap();
    }

    /// Sends `{"id":N}` for each id.
    /// The last value and the partition of each key, and every value that has no key.
    pub fn latest_messages(&self, partitions: i32) -> BTreeSet<String> {
        let consumer: BaseConsumer = config()
            .set("group.id", unique())
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10")
            .create()
            .unwrap();
        let mut all = TopicPartitionList::new();
        all.add_partition_range(&self.name, 0, partitions - 1);
        all.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&all).unwrap();
        let mut latest = BTreeMap::new();
        let mut ended = 0;
        while ended < partitions {
            let Ok(message) = consumer.poll(TIMEOUT).unwrap() else {
                ended += 1;
                continue;
            };
            let value = format!("{:?}", message.payload().map(|value| value.escape_ascii().to_string()));
            let key = message.key().map(|key| format!("{} in {}", key.escape_ascii(), message.partition()));
            latest.insert(key.unwrap_or(value.clone()), value);
        }
        // One writer may send nothing for a key that has come and gone.
        latest.retain(|_, value| value != "None");
        latest.into_iter().map(|(key, value)| format!("{key}: {value}")).collect()
    }

    pub fn produce_ids(&self, partition: i32, ids: std::ops::Range<u64>) {
        self.produce(ids.map(|id| Message::new(partition, format!(r#"{{"id":{id}}}"#))));
    }

    /// Where each partition ends, with open transactions.
    pub fn ends(&self, partitions: i32) -> Vec<i64> {
        let consumer: BaseConsumer = config().set("isolation.level", "read_uncommitted").create().unwrap();
        (0..partitions)
            .map(|partition| consumer.fetch_watermarks(&self.name, partition, TIMEOUT).unwrap().1)
            .collect()
    }
}

/// Its address.
impl std::fmt::Display for Topic {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", server("kafka"), self.name)
    }
}

#[derive(Default)]
pub struct Message {
    pub partition: i32,
    pub key: Option<String>,
    pub value: Option<String>,
    pub time: Option<i64>,
}

impl Message {
    pub fn new(partition: i32, value: impl ToString) -> Message {
        Message { partition, value: Some(value.to_string()), ..Message::default() }
    }

    pub fn at(self, time: i64) -> Message {
        Message { time: Some(time), ..self }
    }
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
