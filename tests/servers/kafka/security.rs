//! TLS, SASL and ACLs.

use super::broker::{Topic, allow};
use super::{QUICK, flink};
use crate::servers::{all, ids_at, numbered};
use crate::support::Dir;
use crate::support::servers::{address_on, server, unique};

#[test]
#[ignore = "needs a server"]
fn tls_and_sasl_come_from_a_file_or_flags() {
    let dir = Dir::new();
    let topic = address_on("kafka_sasl");
    let settings = format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username=rtdw\nssl.ca.location={}\n",
        server("kafka_ca")
    );
    dir.write("kcat.conf", settings);
    dir.write("in.jsonl", numbered(0..3));
    let line = |password: &str| {
        format!("stream-copy in.jsonl --job j --to '{topic}?config=kcat.conf' -X sasl.password={password}")
    };
    let refused = dir.fail(&line("wrong-secret"), 2, "uthentication");
    assert!(refused.stderr.lines().count() == 1 && !refused.stderr.contains("wrong-secret"), "{refused}");
    dir.run(&line("rtdw-secret"));
    let read = dir
        .command(&format!("stream-copy '{topic}?config=kcat.conf'"))
        .env("RTDW_KAFKA_PASSWORD", "rtdw-secret")
        .run();
    assert_eq!(read.exits(0).records().len(), 3);
    dir.command("grep -r rtdw-secret warehouse").run().exits(1);
}

/// A folder whose `kcat.conf` logs in as the user that has only the rights which a test gives it.
fn as_limited_user() -> Dir {
    let dir = Dir::new();
    let login = "sasl.mechanism=SCRAM-SHA-512\nsasl.username=limited\nsasl.password=rtdw-secret";
    dir.write(
        "kcat.conf",
        format!("security.protocol=SASL_SSL\n{login}\nssl.ca.location={}\n", server("kafka_ca")),
    );
    dir
}

#[track_caller]
fn lacks(dir: &Dir, line: &str, right: &str, resource: &str) {
    let ran = dir.fail(line, 2, right).says("ACL is missing").says(resource);
    assert!(!ran.stderr.contains("unavailable"), "{ran}");
}

/// Gives the rights that the docs list one at a time, apart from that to transactional ids, which outlasts a test.
#[test]
#[ignore = "needs a server"]
fn each_missing_acl_is_named_and_those_in_the_docs_suffice() {
    let dir = as_limited_user();
    let input = Topic::new(1);
    let job = unique();
    let output = Topic::named(&unique());
    let commits = unique();
    let sasl = server("kafka_sasl");
    input.produce_ids(0, 0..5);
    allow("write", "transactional id", "rtdw-");
    let read = format!("stream-copy {sasl}/{} -F kcat.conf {QUICK}", input.name);
    lacks(&dir, &read, "topic ACL", &input.name);
    allow("describe", "topic", &input.name);
    lacks(&dir, &read, "topic ACL", &input.name);
    allow("read", "topic", &input.name);
    assert_eq!(dir.run(&read).records().len(), 5);

    let local = format!("{read} --job {job}-local --to stream:out");
    let copy = format!("{read} --job {job}-copy --to '{sasl}/{}?commits={commits}'", output.name);
    lacks(&dir, &copy, "topic ACL", &output.name);
    allow("describe", "topic", &output.name);
    for line in [&local, &copy] {
        lacks(&dir, line, "group ACL", &job);
    }
    allow("describe", "group", &job);
    for line in [&local, &copy] {
        lacks(&dir, line, "group ACL", &job);
    }
    allow("read", "group", &job);
    dir.run(&local);

    lacks(&dir, &copy, "topic ACL", &format!("cannot create the topic {}", output.name));
    allow("create", "topic", &output.name);
    lacks(&dir, &copy, "topic ACL", &commits);
    allow("write", "topic", &commits);
    lacks(&dir, &copy, "topic ACL", "an admin can create");
    allow("create", "topic", &commits);
    lacks(&dir, &copy, "topic ACL", "DescribeConfigs");
    allow("describe configs", "topic", &commits);
    allow("write", "topic", &output.name);
    // A job that cannot read its marks must not take them as none.
    let unmarked = dir.command(&copy).run();
    if !unmarked.status.success() {
        unmarked.says("topic ACL");
    }
    input.produce_ids(0, 5..9);
    lacks(&dir, &copy, "topic ACL", &format!("cannot read {commits}"));
    allow("read", "topic", &commits);
    assert_eq!(dir.run(&copy).stderr, "");
    assert_eq!(ids_at(&dir, &output.to_string()), all(0..9));
}

#[test]
#[ignore = "needs a server"]
fn a_flink_table_logs_in_with_its_own_properties() {
    let dir = Dir::new();
    let topic = Topic::new(1);
    topic.produce_ids(0, 0..3);
    allow("read", "topic", &topic.name);
    allow("read", "group", &topic.name);
    let options = "properties.security.protocol=SASL_SSL properties.sasl.mechanism=SCRAM-SHA-512 properties.sasl.jaas.config=JAAS";
    let table = flink::table(server("kafka_sasl").trim_start_matches("kafka://"), &topic.name, options);
    let line = format!("view-refresh job.sql --job {} -X ssl.ca.location={}", topic.name, server("kafka_ca"));
    let write = |password: &str| {
        let module = "org.apache.kafka.common.security.scram.ScramLoginModule";
        let jaas = format!(r#"{module} required username="limited" password="{password}";"#);
        dir.write("job.sql", table.replace("JAAS", &jaas) + "SELECT id FROM t");
    };
    write("wrong-secret");
    let refused = dir.fail(&line, 2, "uthentication");
    assert!(!refused.stderr.contains("wrong-secret"), "{refused}");
    write("rtdw-secret");
    assert_eq!(dir.run(&line).records().len(), 3);
    dir.command("grep -rE 'rtdw(-|%2D)secret' warehouse").run().exits(1);
}

#[test]
#[ignore = "needs a server"]
fn javas_stores_open_in_each_of_their_types() {
    let dir = Dir::new();
    let ca = server("kafka_ca");
    let own = ca.replace("ca.pem", "broker.p12");
    for kind in ["JKS", "PKCS12"] {
        dir.run(&format!("keytool -importcert -noprompt -file {ca} -keystore trust.{kind} -storetype {kind} -storepass hidden"));
    }
    dir.run(&format!(
        "keytool -importkeystore -srckeystore {own} -srcstorepass rtdw-secret -alias broker -destkeystore key.JKS \
         -deststoretype JKS -deststorepass hidden -destkeypass hidden2"
    ));
    dir.run(&format!("openssl pkcs12 -in {own} -passin pass:rtdw-secret -out key.pem -passout pass:hidden"));
    let one_line = |path: &str| dir.read(path).replace('\n', " ");
    let topic = Topic::new(1);
    topic.produce_ids(0, 0..3);
    let read = |properties: &[(&str, &str)]| {
        let tls = server("kafka_tls");
        let table =
            flink::table(tls.trim_start_matches("kafka://"), &topic.name, "properties.security.protocol=SSL");
        let more: String =
            properties.iter().map(|(name, value)| format!("'properties.ssl.{name}' = '{value}', ")).collect();
        dir.write("job.sql", table.replace("WITH (", &format!("WITH ({more}")) + "SELECT id FROM t");
        let ran = dir.command(&format!("view-refresh job.sql --job {}", unique())).run();
        assert!(!ran.stderr.contains("hidden"), "{ran}");
        ran
    };
    let jks =
        [("keystore.location", "key.JKS"), ("keystore.password", "hidden"), ("key.password", "hidden2")];
    let pkcs12 = [
        ("keystore.location", own.as_str()),
        ("keystore.password", "rtdw-secret"),
        ("keystore.type", "PKCS12"),
    ];
    let pem = [
        ("keystore.location", "key.pem"),
        ("key.password", "hidden"),
        ("endpoint.identification.algorithm", ""),
    ];
    let text = one_line("key.pem");
    let inline = [
        ("keystore.key", text.as_str()),
        ("keystore.certificate.chain", &one_line(&ca)),
        ("key.password", "hidden"),
    ];
    for (key, trust) in [
        (jks, [("truststore.location", "trust.JKS"), ("truststore.password", "hidden")]),
        (pkcs12, [("truststore.location", "trust.PKCS12"), ("truststore.password", "hidden")]),
        (pem, [("truststore.location", &ca), ("truststore.type", "PEM")]),
        (inline, [("truststore.certificates", &one_line(&ca)), ("truststore.type", "PEM")]),
    ] {
        assert_eq!(read(&[&key[..], &trust].concat()).exits(0).records().len(), 3, "{trust:?}");
    }
    dir.command("grep -r -e hidden -e rtdw-secret -e PRIVATE warehouse").run().exits(1);
    read(&[("truststore.location", "trust.JKS"), ("truststore.password", "hidden3")])
        .exits(2)
        .says("password is wrong");
    read(&[jks[0], jks[1]]).exits(2).says("ssl.key.password");
    read(&jks).exits(2).says("certificate");
}
