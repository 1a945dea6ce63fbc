//! What librdkafka reports on the side, and which of its errors may pass.

use std::sync::Mutex;
use std::time::Instant;

use anyhow::anyhow;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::ProducerContext;
use rdkafka::{ClientContext, Message};

use crate::io::retry::Passing;
use crate::notice;

/// Whether trying again may cure it, as after a broker's restart or a leader's change.
pub fn may_pass(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        AllBrokersDown
            | BrokerTransportFailure
            | Resolve
            | OperationTimedOut
            | TimedOutQueue
            | MessageTimedOut
            | RequestTimedOut
            | NetworkException
            | BrokerNotAvailable
            | LeaderNotAvailable
            | NotLeaderForPartition
            | ReplicaNotAvailable
            | OffsetNotAvailable
            | FencedLeaderEpoch
            | UnknownLeaderEpoch
            | KafkaStorageError
            | NotEnoughReplicas
            | NotEnoughReplicasAfterAppend
            | NotController
            | WaitingForCoordinator
            | CoordinatorLoadInProgress
            | CoordinatorNotAvailable
            | NotCoordinator
            | UnstableOffsetCommit
            | UnknownProducerId
            | InvalidProducerIdMapping
            | OutOfOrderSequenceNumber
    )
}

/// An error that a broker or librdkafka gave, which will not pass by itself.
#[derive(Debug)]
struct Fault {
    code: Code,
    text: String,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Fault {}

/// The code behind an error from [`explain`], unless that may pass.
pub fn code_of(error: &anyhow::Error) -> Option<Code> {
    error.downcast_ref::<Fault>().map(|fault| fault.code)
}

/// Whether the user lacks a right, so that trying again is of no use.
pub fn is_denied(error: &anyhow::Error) -> bool {
    use Code::*;
    matches!(
        code_of(error),
        Some(
            Authentication
                | SaslAuthenticationFailed
                | TopicAuthorizationFailed
                | GroupAuthorizationFailed
                | TransactionalIdAuthorizationFailed
                | ClusterAuthorizationFailed
        )
    )
}

/// An error with `code`, marked as [`Passing`] or given its likely cure.
pub fn explain(code: Code, text: impl std::fmt::Display) -> anyhow::Error {
    use Code::*;
    let advice = match code {
        _ if may_pass(code) => return anyhow!("{text}").context(Passing),
        Authentication | SaslAuthenticationFailed => {
            "; check sasl.mechanism, the user, and the password in RTDW_KAFKA_PASSWORD or sasl.password"
        }
        SSL => "; check -X security.protocol and -X ssl.ca.location",
        TopicAuthorizationFailed => {
            "; a topic ACL is missing: the user needs Read on inputs, Write on outputs, both on _rtdw_commits, and Create for a topic that does not exist"
        }
        GroupAuthorizationFailed => "; a group ACL is missing: the user needs Read on that consumer group",
        TransactionalIdAuthorizationFailed => {
            "; an ACL is missing: the user needs Write on the transactional ids with the prefix rtdw-"
        }
        ClusterAuthorizationFailed => {
            "; a cluster ACL is missing, and docs/reference/kafka.md lists those that a job needs"
        }
        MessageSizeTooLarge | MessageBatchTooLarge => "; raise the topic's max.message.bytes and run again",
        InvalidRecord => {
            "; a compacted topic takes only keyed records, so change its cleanup.policy and run again"
        }
        Fenced | ProducerFenced | InvalidProducerEpoch | FencedInstanceId => {
            "; either a copy of this job's folder runs elsewhere, or this run stalled past its transaction's timeout and can be started again"
        }
        _ => "",
    };
    Fault { code, text: format!("{text}{advice}") }.into()
}

pub fn convert(error: KafkaError) -> anyhow::Error {
    match error {
        // Its `Display` would show the value.
        KafkaError::ClientConfig(_, cause, name, _) => anyhow!("the Kafka property {name}: {cause}"),
        error => explain(error.rdkafka_error_code().unwrap_or(Code::Unknown), error),
    }
}

#[derive(Clone, Default)]
pub struct Complaints {
    /// The latest cause, other than that no broker is left.
    pub last: Option<(Code, String)>,
    pub all_down_since: Option<Instant>,
    /// Why the first message that failed was not delivered, and its topic.
    pub undelivered: Option<(Code, String)>,
    /// The smallest message in the batches that a broker found too large.
    pub too_large: Option<Oversize>,
}

#[derive(Clone)]
pub struct Oversize {
    pub topic: String,
    /// Of its key and value.
    pub bytes: usize,
}

/// A client's context. It hears of trouble whenever the client is polled.
#[derive(Default)]
pub struct Watch(Mutex<Complaints>);

impl Watch {
    pub fn with<T>(&self, look: impl FnOnce(&mut Complaints) -> T) -> T {
        look(&mut self.0.lock().expect("no panic while it is held"))
    }

    pub fn forget(&self) {
        self.with(std::mem::take);
    }

    /// Why no broker can be reached, and since when, if none can.
    pub fn outage(&self) -> Option<(anyhow::Error, Instant)> {
        let Complaints { last, all_down_since, .. } = self.with(|complaints| complaints.clone());
        let (code, text) = last.unwrap_or((Code::AllBrokersDown, "no broker answers".to_owned()));
        Some((explain(code, text), all_down_since?))
    }
}

impl ClientContext for Watch {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        if matches!(level, RDKafkaLogLevel::Debug) {
            notice::warn(format_args!("{facility}: {message}"));
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.with(|complaints| match error.rdkafka_error_code() {
            Some(Code::PartitionEOF) | None => {}
            Some(Code::AllBrokersDown) => _ = complaints.all_down_since.get_or_insert_with(Instant::now),
            Some(code) => complaints.last = Some((code, reason.replace('\n', " "))),
        });
    }
}

impl ProducerContext for Watch {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        let Err((error, message)) = result else { return };
        let Some(code) = error.rdkafka_error_code() else { return };
        if matches!(code, Code::PurgeQueue | Code::PurgeInflight) {
            return;
        }
        self.with(|complaints| {
            complaints.undelivered.get_or_insert_with(|| (code, message.topic().to_owned()));
            let bytes = message.key_len() + message.payload_len();
            if matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
                && complaints.too_large.as_ref().is_none_or(|smallest| bytes < smallest.bytes)
            {
                complaints.too_large = Some(Oversize { topic: message.topic().to_owned(), bytes });
            }
        });
    }
}
